"""The quadratic stand-in for a row-wise likelihood, and the Gaussian that it makes with the prior.

With d = eta - anchor, the stand-in for the log likelihood is k·Σ (slope·d - curvature·d²/2), where k is 1/sigma² or 1.
The groups' intercepts u are a diagonal block of the Gaussian's precision, so they are eliminated first:

    u_g | θ ~ Normal(shift_g - link_g·x̄_gᵀθ, 1/root_g),    θ ~ Normal(L⁻ᵀ·centre, (LLᵀ)⁻¹).

Then q = (Lᵀθ - centre, root·(u - its mean)) is standard Normal under it.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.likelihoods.row_wise import Observed
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, product, solve_lower, solve_lower_transposed
from priorlens.samplers.cholesky import try_factor
from priorlens.samplers.spectrum import weighted_gram


class Target(NamedTuple):
    """The rows, in so many `groups`, and the weighted stand-in. The density has exp(-`damping`·Σ weight·eta²/2)."""

    rows: Observed
    offset: Vector
    group: Indices
    groups: int
    damping: float
    anchor: Vector
    slope: Vector
    curvature: Vector


class Columns(NamedTuple):
    """`x` has a column of the design in each row, the free ones first. `gram` and `pull` are the stand-in's, within
    groups. Each group has its `means` of x, its total curvature and its total pull.

    `follow` gives the change in the free coefficients that best undoes a change in the others.
    """

    x: Matrix
    gram: Matrix
    pull: Vector
    follow: Matrix
    means: Matrix
    totals: Vector
    pulls: Vector


class Gaussian(NamedTuple):
    """`gram` and `spare` are room to work in, of θ's size squared and of u's."""

    lower: Matrix
    centre: Vector
    root: Vector
    link: Vector
    shift: Vector
    gram: Matrix
    spare: Vector


class Position(NamedTuple):
    theta: Vector
    u: Vector
    eta: Vector


@compiled
def columns_of(x: Matrix, free: int, target: Target) -> Columns:
    size, count = x.shape
    pull = target.slope + target.curvature * (target.anchor - target.offset)
    scaled = x * np.sqrt(target.curvature)
    gram = scaled @ scaled.T
    follow = np.zeros((free, size - free))
    lower, column = gram[:free, :free].copy(), np.empty(free)
    if free > 0 and cholesky(lower):
        for j in range(size - free):
            copy(column, gram[free + j, :free])
            solve_lower(lower, column)
            solve_lower_transposed(lower, column)
            for k in range(free):
                follow[k, j] = -column[k]
    means, totals, pulls = np.zeros((target.groups, size)), np.zeros(target.groups), np.zeros(target.groups)
    within = x @ pull
    if target.groups > 0:
        for i in range(count):
            totals[target.group[i]] += target.curvature[i]
            pulls[target.group[i]] += pull[i]
        for j in range(size):
            for i in range(count):
                means[target.group[i], j] += target.curvature[i] / totals[target.group[i]] * x[j, i]
            for i in range(count):
                scaled[j, i] = math.sqrt(target.curvature[i]) * (x[j, i] - means[target.group[i], j])
        gram = scaled @ scaled.T
        add_multiple(within, -1.0, pulls @ means)
    return Columns(x, gram, within, follow, means, totals, pulls)


@compiled
def empty_gaussian(size: int, groups: int) -> Gaussian:
    square, by_group = np.zeros((2, size, size)), np.empty((4, groups))
    return Gaussian(square[0], np.empty(size), by_group[0], by_group[1], by_group[2], square[1], by_group[3])


@lean
def fill_gaussian(columns: Columns, precision: Vector, k: float, group_sd: float, out: Gaussian) -> bool:
    """Given the prior's precisions. Says whether there is a factor."""
    gram, size = columns.gram, len(precision)
    for j in range(size):
        out.centre[j] = k * columns.pull[j]
    if k != 1 or len(out.root) > 0:
        gram, between = out.gram, out.spare
        gram.fill(0.0)
        if len(out.root) > 0:
            for g in range(len(between)):
                information = k * columns.totals[g] + group_sd**-2
                out.root[g] = math.sqrt(information)
                out.link[g], out.shift[g] = k * columns.totals[g] / information, k * columns.pulls[g] / information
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
def to_standard(columns: Columns, gaussian: Gaussian, at: Position, q: Vector) -> None:
    size = len(at.theta)
    for i in range(size):
        q[i] = -gaussian.centre[i]
        add_multiple(q[: i + 1], at.theta[i], gaussian.lower[i])
    for g in range(len(at.u)):
        mean = gaussian.shift[g] - gaussian.link[g] * dot(columns.means[g], at.theta)
        q[size + g] = gaussian.root[g] * (at.u[g] - mean)


@lean
def from_standard(target: Target, columns: Columns, gaussian: Gaussian, q: Vector, out: Position) -> None:
    theta, u, eta = out
    for i in range(len(theta)):
        theta[i] = q[i] + gaussian.centre[i]
    solve_lower_transposed(gaussian.lower, theta)
    product(theta, columns.x, eta)
    add_multiple(eta, 1.0, target.offset)
    if len(u) > 0:
        product(columns.means, theta, u)
        for g in range(len(u)):
            u[g] = gaussian.shift[g] - gaussian.link[g] * u[g] + q[len(theta) + g] / gaussian.root[g]
        for i in range(len(eta)):
            eta[i] += u[target.group[i]]


@lean
def standard_gradient(target: Target, columns: Columns, gaussian: Gaussian, slope: Vector, out: Vector) -> None:
    """In q, from the gradient in eta."""
    size = len(columns.x)
    product(columns.x, slope, out[:size])
    if target.groups > 0:
        sums = gaussian.spare
        sums.fill(0.0)
        for i in range(len(slope)):
            sums[target.group[i]] += slope[i]
        for g in range(len(sums)):
            out[size + g] = sums[g] / gaussian.root[g]
            add_multiple(out, -sums[g] * gaussian.link[g], columns.means[g])
    solve_lower(gaussian.lower, out[:size])


@lean
def move(to: Position, source: Position) -> None:
    copy(to.theta, source.theta)
    copy(to.u, source.u)
    copy(to.eta, source.eta)


@vectorised
def stand_in(target: Target, eta: Vector) -> float:
    """At k = 1."""
    total, anchor, slope, curvature = 0.0, target.anchor, target.slope, target.curvature
    for i in range(len(eta)):
        distance = eta[i] - anchor[i]
        total += (slope[i] - curvature[i] * distance / 2) * distance
    return total
