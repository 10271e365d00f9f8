"""Split Hamiltonian Monte Carlo around a Gaussian (Shahbaba, Lan, Johnson and Neal 2014), for any row-wise likelihood.

Given the prior's variances, a fixed quadratic stand-in for the log likelihood and the prior make a Gaussian, under
which θ moves exactly, by rotation. What the posterior differs from it by gives kicks between rotations, in the order of
Casas, Sanz-Serna and Shaw (2022), and a Metropolis test makes it exact.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.likelihood_glm import CompiledLikelihood, derivatives
from priorlens.distributions.prior_normal import NoMixture
from priorlens.distributions.scale_mixture import Mixture, draw_local, log_width
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, solve_lower, solve_lower_transposed
from priorlens.samplers.hyperparameters import Hyperprior, log_hyperprior, slice_step
from priorlens.samplers.prior_gram import prior_gram
from priorlens.samplers.quadratic_approx import (
    Columns,
    Gaussian,
    Position,
    Precisions,
    Target,
    columns_of,
    empty_gaussian,
    fill_gaussian,
    from_standard,
    move,
    prior_energy,
    standard_gradient,
    to_standard,
)
from priorlens.samplers.split_hmc_aux import Own, fill_precision, group_precision, height_at, move_own, unit_of


class Tuning(NamedTuple):
    """The kicks in a trajectory at the `usual` tau; the sd of a stretch's logarithm; and the stretches in a sweep.

    In `sweep_wide`, so many `inner` sweeps in eta share one n²p product, and take a `diagonal` Gaussian or a full one.
    """

    steps: int
    usual: float
    stretch: float
    stretches: float
    inner: int
    diagonal: bool


class Tally(NamedTuple):
    """While `watching`, sums over the sweeps: by row, eta and its two derivatives; and in `counts`, the sweeps, their
    chances of acceptance, and the stand-in's curvature along a stretch.
    """

    watching: bool
    eta: Vector
    slope: Vector
    curvature: Vector
    counts: Vector


class Chain(NamedTuple):
    """The state of one, apart from tau."""

    theta: Vector
    u: Vector
    local: Vector
    own: Vector


class Kept(NamedTuple):
    """Where it stores its draws, which are numbered from `first`. Only one in `every` has its u stored."""

    theta: Matrix
    scale: Vector
    own: Matrix
    u: Matrix
    first: int
    every: int


@compiled
def sweep_tall(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    mixture: Mixture,
    tuning: Tuning,
    about: Own,
    chain: Chain,
    scale: float,
    thin: int,
    kept: Kept,
    tally: Tally,
) -> None:
    """Go on from `chain` and `scale`, and keep every `thin`-th state.

    Each sweep moves θ and u given the variances; the model's own parameters; tau given w; tau with w stretching
    along; and the local variables.
    """
    theta, u, local, own = chain
    size, free = len(theta), len(columns.follow)
    gaussian, precision, w = empty_gaussian(columns), np.zeros(size), theta[free:]
    at = Position(theta, u, theta @ columns.x + target.offset)
    for i in range(len(at.eta) if len(u) else 0):
        at.eta[i] += u[target.group[i]]
    new, work = Position(theta.copy(), u.copy(), at.eta.copy()), np.empty((3, max(size + len(u), 2 * len(own))))
    height = height_at(likelihood, target, at.eta, own)
    for step in range(thin * len(kept.scale)):
        unit, accepted = unit_of(about, own), 0.0
        fill_precision(mixture, local, unit * scale, precision)
        if fill_gaussian(columns, precision, unit**-2, own[-1] if len(u) else 0.0, gaussian):
            # Some trajectories are finer, so that a chain can leave a place where the stand-in is poor.
            # A wider prior makes a separating likelihood's edge sharper, so they are finer there too.
            wider = min(max(scale / tuning.usual, 1.0), 8.0) if tuning.stretches > 1 and not about.has_sigma else 1.0
            steps = int(tuning.steps * wider)
            steps = max(3 * steps, 2) if rng.random() < 0.05 else steps
            prior = Precisions(precision, group_precision(at, own))
            height, accepted = _trajectory(
                rng, likelihood, target, columns, gaussian, prior, steps, own, unit, at, new, height, work
            )
            if len(about.moving) > 0:
                state = (gaussian, precision, at, new, local, own, scale, height, work)
                height, scale = move_own(rng, likelihood, target, columns, hyperprior, mixture, about, *state)
                unit = unit_of(about, own)
        if hyperprior.cauchy > 0:
            given = (hyperprior, mixture, w, local, unit, scale)
            scale = math.exp(slice_step(rng, _scale_given_w, math.log(scale), 4 / math.sqrt(len(w)), given))
            for _ in range(int(tuning.stretches + rng.random())):
                alike = tuning.stretches > 1 and not about.has_sigma and rng.random() < 0.6
                height, scale = _stretch(
                    rng, likelihood, target, columns, hyperprior, tuning, alike, own, at, new, height, scale
                )
        for j in range(size - free):
            local[j] = draw_local(mixture, rng, w[j], unit * scale, local[j])
        if tally.watching:
            _watch(likelihood, target, columns, at, own, unit, accepted, tally)
        if (step + 1) % thin == 0:
            keep(kept, step // thin, theta, u, own, scale)


@compiled
def sweep_wide(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    basis: Matrix,
    loadings: Matrix,
    hyperprior: Hyperprior,
    mixture: Mixture,
    tuning: Tuning,
    about: Own,
    chain: Chain,
    scale: float,
    thin: int,
    kept: Kept,
    tally: Tally,
) -> None:
    """The same with more terms than rows. `basis` has the free columns and then U, in rows, where Z = U `loadings`ᵀ.

    With A = `loadings`ᵀ and A Λ Aᵀ = LLᵀ, v = L⁻¹Aw is Normal(0, width²) given the local variables. So β, v and tau are
    a small Ridge posterior on the columns UL, and w is drawn afterwards given v. Λ must not change with sigma.
    """
    (terms, rank), (theta, u, local, own) = loadings.shape, chain
    free = len(basis) - rank
    w, norms, steepest = theta[free:], np.empty(terms), target.curvature.max()
    for j in range(terms):
        norms[j] = math.sqrt(dot(loadings[j], loadings[j]))
    small, x = Chain(np.empty(free + rank), u, np.ones(rank), own), basis.copy()
    inner = Kept(np.empty((1, free + rank)), np.empty(1), np.empty((1, len(own))), np.empty((1, len(u))), 0, 1)
    for step in range(thin * len(kept.scale)):
        variances, lower = prior_gram(loadings, norms, mixture, local, unit_of(about, own) * scale, scale**2 * steepest)
        for i in range(rank):
            lower[i, i] *= 1 + 1e-12
            for k in range(i + 1, rank):
                lower[i, k] = 0.0
        if cholesky(lower):
            v = small.theta[free:]
            copy(small.theta, theta[:free])
            copy(v, w @ loadings)
            solve_lower(lower, v)
            np.dot(lower.T, basis[free:], x[free:])
            given = (hyperprior, NoMixture(), tuning, about, small, scale, tuning.inner, inner, tally)
            sweep_tall(rng, likelihood, target, columns_of(x, free, target, tuning.diagonal), *given)
            scale = inner.scale[0]
            copy(theta, small.theta[:free])
            # w = z + ΛAᵀL⁻ᵀ(v - L⁻¹Az), with z from the prior.
            width = unit_of(about, own) * scale
            for j in range(terms):
                w[j] = width * math.sqrt(variances[j]) * rng.standard_normal()
            shortfall = w @ loadings
            solve_lower(lower, shortfall)
            for i in range(rank):
                shortfall[i] = v[i] - shortfall[i]
            solve_lower_transposed(lower, shortfall)
            correction = loadings @ shortfall
            for j in range(terms):
                w[j] += variances[j] * correction[j]
        width = unit_of(about, own) * scale
        for j in range(terms):
            local[j] = draw_local(mixture, rng, w[j], width, local[j])
        if (step + 1) % thin == 0:
            keep(kept, step // thin, theta, u, own, scale)


@lean
def keep(kept: Kept, draw: int, theta: Vector, u: Vector, own: Vector, scale: float) -> None:
    copy(kept.theta[draw], theta)
    copy(kept.own[draw], own)
    kept.scale[draw] = scale
    if (kept.first + draw) % kept.every == 0:
        copy(kept.u[(kept.first + draw) // kept.every], u)


@lean
def _trajectory(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    gaussian: Gaussian,
    prior: Precisions,
    steps: int,
    own: Vector,
    unit: float,
    at: Position,
    new: Position,
    height: float,
    work: Matrix,
) -> tuple[float, float]:
    """Update `at`, whose log likelihood is `height`. Gives the new height, and the chance of acceptance."""
    size = len(at.theta) + len(at.u)
    q, v, kick = work[0, :size], work[1, :size], work[2, :size]
    to_standard(columns, gaussian, at, q)
    for i in range(len(v)):
        v[i] = rng.standard_normal()
    energy = dot(v, v) / 2 + prior_energy(prior, at) - height
    angle = math.pi / 2 * (0.85 + 0.3 * rng.random()) / max(steps, 0.5)  # all the turns make about a quarter
    for step in range(steps + 1):
        turn = angle if 0 < step < steps else angle / 2
        cos, sin = math.cos(turn), math.sin(turn)
        for i in range(len(q)):
            q[i], v[i] = cos * q[i] + sin * v[i], cos * v[i] - sin * q[i]
        from_standard(target, columns, gaussian, q, new)
        if step < steps:
            _slope(likelihood, target, own, unit**-2, new.eta)
            standard_gradient(target, columns, gaussian, prior, new, new.eta, kick)
            for i in range(len(v)):
                v[i] += angle * (kick[i] + q[i])
    new_height = height_at(likelihood, target, new.eta, own)
    gain = energy - (dot(v, v) / 2 + prior_energy(prior, new) - new_height)
    if gain > -rng.standard_exponential():
        move(at, new)
        height = new_height
    return height, math.exp(min(gain, 0.0)) if gain > -50 else 0.0


@lean
def _stretch(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    tuning: Tuning,
    alike: bool,
    own: Vector,
    at: Position,
    new: Position,
    height: float,
    scale: float,
) -> tuple[float, float]:
    """Multiply tau and w by one factor. In a scale family, the change in w's prior density cancels the Jacobian.

    The free coefficients follow w or, since near separation their range grows with it, are multiplied `alike`.
    """
    free, theta = len(columns.follow), at.theta
    factor = math.exp(tuning.stretch * rng.standard_normal() * (4 if rng.random() < 0.1 else 1))
    _fixed_part(target, at, new.eta)
    for i in range(len(at.eta)):
        new.eta[i] = at.eta[i] + (factor - 1) * new.eta[i]
    for j in range(len(theta)):
        new.theta[j] = factor * theta[j]
    for k in range(0 if alike else free):
        new.theta[k] = theta[k] + (factor - 1) * dot(columns.follow[k], theta[free:])
        add_multiple(new.eta, new.theta[k] - factor * theta[k], columns.x[k])
    new_height = height_at(likelihood, target, new.eta, own)
    gain = new_height - height + log_hyperprior(hyperprior, factor * scale) - log_hyperprior(hyperprior, scale)
    if not gain + alike * free * math.log(factor) > -rng.standard_exponential():
        return height, scale
    copy(theta, new.theta)
    copy(at.eta, new.eta)
    return new_height, factor * scale


@lean
def _fixed_part(target: Target, at: Position, out: Vector) -> None:
    """Xθ."""
    for i in range(len(out)):
        out[i] = at.eta[i] - target.offset[i]
    for i in range(len(out) if target.groups else 0):
        out[i] -= at.u[target.group[i]]


@vectorised
def _watch(
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    at: Position,
    own: Vector,
    unit: float,
    accepted: float,
    tally: Tally,
) -> None:
    (y, weights, precisions), free, along = target.rows, len(columns.follow), np.empty(len(at.eta))
    _fixed_part(target, at, along)
    for k in range(free):
        add_multiple(along, dot(columns.follow[k], at.theta[free:]) - at.theta[k], columns.x[k])
    (_, etas, slopes, curvatures, _), eta, damping, total = tally, at.eta, target.damping, 0.0
    new_slopes, new_curvatures = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        new_slopes[i], new_curvatures[i] = derivatives(likelihood, y[i], eta[i], precisions[i], own)
    for i in range(len(y)):
        total += weights[i] * (new_curvatures[i] + damping) * along[i] ** 2
    add_multiple(etas, 1.0, eta)
    add_multiple(slopes, 1.0, new_slopes)
    add_multiple(curvatures, 1.0, new_curvatures)
    tally.counts[2] += total / unit**2
    tally.counts[0] += 1
    tally.counts[1] += accepted


@vectorised
def _slope(likelihood: CompiledLikelihood, target: Target, own: Vector, k: float, eta: Vector) -> None:
    """Overwrite eta with the log likelihood's derivative."""
    (y, weights, precisions), damping = target.rows, target.damping
    for i in range(len(eta)):
        eta[i] = k * weights[i] * (derivatives(likelihood, y[i], eta[i], precisions[i], own)[0] - damping * eta[i])


@lean
def _scale_given_w(log_scale: float, given: tuple[Hyperprior, Mixture, Vector, Vector, float, float]) -> float:
    hyperprior, mixture, w, local, unit, current = given
    scale = math.exp(log_scale)
    return log_hyperprior(hyperprior, scale) + log_width(mixture, w, local, unit * current, unit * scale)
