"""The quadratic approximation for a GLM's likelihood, and the Gaussian that it makes with the prior.

With d = eta - anchor, the approximation for the log likelihood is k·Σ (slope·d - curvature·d²/2), where k is 1/sigma²
or 1. The groups' intercepts u are a diagonal block of the Gaussian's precision, so they are eliminated first:

    u_g | θ ~ Normal(shift_g - link_g·x̄_gᵀθ, 1/root_g),    θ ~ Normal(L⁻ᵀ·centre, (LLᵀ)⁻¹).

Then q = (Lᵀθ - centre, root·(u - its mean)) is standard Normal under it. If only the diagonal of the approximation's
curvature is taken, L is kept as one row.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.likelihood_glm import Observed
from priorlens.numerics.arrays import Indices, Matrix, Single, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, product, solve_lower, solve_lower_transposed
from priorlens.numerics.term_priors import NO_TERM_PRIORS, TermPriors
from priorlens.samplers.cholesky import try_factor
from priorlens.samplers.prior_gram import weighted_gram


class Target(NamedTuple):
    """The rows, in so many `groups`, and the weighted approximation.

    The density also has the factor exp(-`damping`·Σ weight·eta²/2). The last of the free coefficients may have
    `priors`, whose curvature is about (`sigma`/scale)² on the approximation's scale.
    """

    rows: Observed
    offset: Vector
    group: Indices
    groups: int
    damping: float
    anchor: Vector
    slope: Vector
    curvature: Vector
    priors: TermPriors = NO_TERM_PRIORS
    sigma: float = 1.0


class Columns(NamedTuple):
    """`x` has a column of the design in each row, the free ones first. `gram` and `xty` are the approximation's, within
    groups. Each group has its `means` of x, its total curvature and its total xty.

    `follow` gives the change in the free coefficients that best undoes a change in the others. If `diagonal`, `gram`
    is one row, and there are no groups. `single` is x in single precision, or is empty.
    """

    x: Matrix
    gram: Matrix
    xty: Vector
    follow: Matrix
    means: Matrix
    totals: Vector
    group_xty: Vector
    diagonal: bool
    single: Single


class GaussianFactor(NamedTuple):
    """`gram` and `spare` are workspace, of θ's size squared and of u's; and so are the last two."""

    lower: Matrix
    centre: Vector
    root: Vector
    link: Vector
    shift: Vector
    gram: Matrix
    spare: Vector
    by_term: Single
    by_row: Single


class Position(NamedTuple):
    theta: Vector
    u: Vector
    eta: Vector


class PriorPrecisions(NamedTuple):
    """The prior's, on each coefficient and on every group's intercept."""

    theta: Vector
    u: float


@compiled
def columns_of(x: Matrix, free: int, target: Target, diagonal: bool) -> Columns:
    (size, count), group, curvature = x.shape, target.group, target.curvature
    scaled = np.empty(x.shape)
    roots = np.sqrt(curvature)
    xty = np.empty(count)
    within = np.empty(size)
    for i in range(count):
        xty[i] = target.slope[i] + curvature[i] * (target.anchor[i] - target.offset[i])
    for j in range(size):
        within[j] = dot(x[j], xty)
        for i in range(count):
            scaled[j, i] = roots[i] * x[j, i]
    follow = _follow(scaled, free, target)
    means = np.zeros((target.groups, size))
    totals = np.zeros(target.groups)
    group_xty = np.zeros(target.groups)
    if target.groups > 0:
        for i in range(count):
            totals[group[i]] += curvature[i]
            group_xty[group[i]] += xty[i]
        for j in range(size):
            for i in range(count):
                means[group[i], j] += curvature[i] / totals[group[i]] * x[j, i]
            for i in range(count):
                scaled[j, i] -= roots[i] * means[group[i], j]
        for g in range(target.groups):
            add_multiple(within, -group_xty[g], means[g])
    gram = np.empty((1 if diagonal else size, size))
    if diagonal:
        for j in range(size):
            gram[0, j] = dot(scaled[j], scaled[j])
    else:
        product(scaled, scaled.T, gram)
    return Columns(x, gram, within, follow, means, totals, group_xty, diagonal, np.empty((0, 0), np.float32))


@compiled
def _follow(scaled: Matrix, free: int, target: Target) -> Matrix:
    follow = np.zeros((free, len(scaled) - free))
    lower = np.empty((free, free))
    column = np.empty(free)
    if free:
        for j in range(len(scaled)):
            if j == free and not cholesky(lower):
                break
            for k in range(free):
                column[k] = dot(scaled[j], scaled[k])
            if j < free:
                copy(lower[j], column)
                if free - j <= len(target.priors.scales):
                    lower[j, j] += (target.sigma / target.priors.scales[j - free]) ** 2
            else:
                solve_lower(lower, column)
                solve_lower_transposed(lower, column)
                for k in range(free):
                    follow[k, j - free] = -column[k]
    return follow


@compiled
def empty_gaussian(columns: Columns) -> GaussianFactor:
    lower, gram = np.zeros(columns.gram.shape), np.zeros(columns.gram.shape)
    by_group = np.empty((4, len(columns.totals)))
    centre = np.empty(len(columns.x))
    by_term = np.empty(columns.single.shape[0], np.float32)
    by_row = np.empty(columns.single.shape[1], np.float32)
    return GaussianFactor(lower, centre, by_group[0], by_group[1], by_group[2], gram, by_group[3], by_term, by_row)


@lean
def fill_gaussian(columns: Columns, precision: Vector, k: float, group_sd: float, out: GaussianFactor) -> bool:
    """Factor LLᵀ = k·gram + diag(`precision`), with any groups eliminated. Says whether there is a factor."""
    gram, size = columns.gram, len(precision)
    for j in range(size):
        out.centre[j] = k * columns.xty[j]
    if columns.diagonal:
        for j in range(size):
            out.lower[0, j] = math.sqrt(k * gram[0, j] + precision[j])
        _solve(columns, out.lower, out.centre, False)
        return True
    if k != 1 or len(out.root) > 0:
        gram, between = out.gram, out.spare
        gram.fill(0.0)
        if len(out.root) > 0:
            for g in range(len(between)):
                information = k * columns.totals[g] + group_sd**-2
                out.root[g] = math.sqrt(information)
                out.link[g], out.shift[g] = k * columns.totals[g] / information, k * columns.group_xty[g] / information
                between[g] = out.link[g] / group_sd**2
            weighted_gram(columns.means, between, gram)
            for g in range(len(between)):
                add_multiple(out.centre, out.shift[g] / group_sd**2, columns.means[g])
        for j in range(size):
            add_multiple(gram[j], k, columns.gram[j])
    if not try_factor(gram, precision, out.lower):
        return False
    solve_lower(out.lower, out.centre)
    return True


@lean
def _solve(columns: Columns, lower: Matrix, x: Vector, transposed: bool) -> None:
    """Overwrite x with L⁻¹x, or L⁻ᵀx."""
    if columns.diagonal:
        for j in range(len(x)):
            x[j] /= lower[0, j]
    elif transposed:
        solve_lower_transposed(lower, x)
    else:
        solve_lower(lower, x)


@lean
def to_standard(columns: Columns, gaussian: GaussianFactor, at: Position, q: Vector) -> None:
    size = len(at.theta)
    for i in range(size):
        q[i] = -gaussian.centre[i]
        if columns.diagonal:
            q[i] += at.theta[i] * gaussian.lower[0, i]
        else:
            add_multiple(q[: i + 1], at.theta[i], gaussian.lower[i])
    for g in range(len(at.u)):
        mean = gaussian.shift[g] - gaussian.link[g] * dot(columns.means[g], at.theta)
        q[size + g] = gaussian.root[g] * (at.u[g] - mean)


@lean
def from_standard(target: Target, columns: Columns, gaussian: GaussianFactor, q: Vector, out: Position) -> None:
    theta, u, eta = out
    for i in range(len(theta)):
        theta[i] = q[i] + gaussian.centre[i]
    _solve(columns, gaussian.lower, theta, True)
    if len(columns.single):
        copy(gaussian.by_term, theta)
        product(gaussian.by_term, columns.single, gaussian.by_row)
        for i in range(len(eta)):
            eta[i] = gaussian.by_row[i] + target.offset[i]
    else:
        product(theta, columns.x, eta)
        add_multiple(eta, 1.0, target.offset)
    if len(u) > 0:
        product(columns.means, theta, u)
        for g in range(len(u)):
            u[g] = gaussian.shift[g] - gaussian.link[g] * u[g] + q[len(theta) + g] / gaussian.root[g]
        for i in range(len(eta)):
            eta[i] += u[target.group[i]]


@lean
def standard_gradient(
    target: Target,
    columns: Columns,
    gaussian: GaussianFactor,
    prior: PriorPrecisions,
    at: Position,
    slope: Vector,
    out: Vector,
) -> None:
    """Write the log posterior's gradient in q, from the likelihood's `slope` in eta."""
    size, sums = len(columns.x), gaussian.spare
    if len(columns.single):
        copy(gaussian.by_row, slope)
        product(columns.single, gaussian.by_row, gaussian.by_term)
        copy(out, gaussian.by_term)
    else:
        product(columns.x, slope, out[:size])
    for j in range(size):
        out[j] -= prior.theta[j] * at.theta[j]
    for g in range(len(sums)):
        sums[g] = -prior.u * at.u[g]
    if target.groups:
        for i in range(len(slope)):
            sums[target.group[i]] += slope[i]
    for g in range(len(sums)):
        out[size + g] = sums[g] / gaussian.root[g]
        add_multiple(out, -sums[g] * gaussian.link[g], columns.means[g])
    _solve(columns, gaussian.lower, out[:size], False)


@vectorised
def prior_energy(prior: PriorPrecisions, at: Position) -> float:
    total = prior.u * dot(at.u, at.u)
    for j in range(len(at.theta)):
        total += prior.theta[j] * at.theta[j] ** 2
    return total / 2


@lean
def move(to: Position, source: Position) -> None:
    copy(to.theta, source.theta)
    copy(to.u, source.u)
    copy(to.eta, source.eta)


@vectorised
def quadratic_approx(target: Target, eta: Vector) -> float:
    """The approximation's log likelihood, at k = 1."""
    total, anchor, slope, curvature = 0.0, target.anchor, target.slope, target.curvature
    for i in range(len(eta)):
        distance = eta[i] - anchor[i]
        total += (slope[i] - curvature[i] * distance / 2) * distance
    return total
