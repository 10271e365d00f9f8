"""Split Hamiltonian Monte Carlo around a Gaussian (Shahbaba, Lan, Johnson and Neal 2014), for any row-wise likelihood.

The log likelihood is a fixed quadratic stand-in, Σ pull·eta - curvature·eta²/2, plus a remainder. Given the prior
variances, the stand-in and the prior make a Gaussian, under which θ moves exactly, by rotation. The remainder gives
kicks between rotations, in the order of Casas, Sanz-Serna and Shaw (2022), and a Metropolis test makes it exact.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.likelihoods.base import Kernel, derivatives, log_likelihood
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, solve_lower, solve_lower_transposed
from priorlens.priors.mixture import Mixture, draw_local, log_width, variance
from priorlens.priors.normal import NoMixture
from priorlens.samplers.cholesky import try_factor
from priorlens.samplers.hyper import Hyper, log_hyperprior, slice_step
from priorlens.samplers.spectrum import weighted_gram

# With more terms than rows, this many cheap sweeps in eta share one n²p product.
INNER_SWEEPS = 6


class Target(NamedTuple):
    """The rows and the stand-in. The log posterior also has -`damping`·Σ weight·eta²/2."""

    y: Vector
    weights: Vector
    damping: float
    curvature: Vector
    pull: Vector


class Columns(NamedTuple):
    """`x` has a column of the design in each row, the free ones first. `gram` and `pull` are the stand-in's.

    `follow` gives the change in the free coefficients that best undoes a change in the others.
    """

    x: Matrix
    gram: Matrix
    pull: Vector
    follow: Matrix


class Tuning(NamedTuple):
    """The kicks in a trajectory at the `usual` tau; the sd of a stretch's logarithm; and the stretches in a sweep."""

    steps: int
    usual: float
    stretch: float
    stretches: float


class Tally(NamedTuple):
    """While `watching`, sums over the sweeps: by row, eta and its two derivatives; and in `counts`, the sweeps, their
    chances of acceptance, and the stand-in's curvature along a stretch.
    """

    watching: bool
    eta: Vector
    slope: Vector
    curvature: Vector
    counts: Vector


@compiled
def columns_of(x: Matrix, free: int, target: Target) -> Columns:
    scaled = x * np.sqrt(target.curvature)
    gram = scaled @ scaled.T
    follow = np.zeros((free, len(x) - free))
    lower, column = gram[:free, :free].copy(), np.empty(free)
    if free > 0 and cholesky(lower):
        for j in range(len(x) - free):
            copy(column, gram[free + j, :free])
            solve_lower(lower, column)
            solve_lower_transposed(lower, column)
            for k in range(free):
                follow[k, j] = -column[k]
    return Columns(x, gram, x @ target.pull, follow)


@compiled
def sweep_tall(
    rng: np.random.Generator,
    kernel: Kernel,
    target: Target,
    columns: Columns,
    hyper: Hyper,
    mixture: Mixture,
    tuning: Tuning,
    theta: Vector,
    local: Vector,
    scale: float,
    thin: int,
    kept: Matrix,
    kept_scale: Vector,
    tally: Tally,
) -> None:
    """Go on from `theta`, `local` and `scale`, and keep every `thin`-th θ and tau.

    Each sweep moves θ given the variances; tau given w; tau with w stretching along; and the local variables.
    """
    size, free = len(theta), len(columns.follow)
    lower, precision = np.zeros((size, size)), np.zeros(size)
    w, eta, spare = theta[free:], theta @ columns.x, np.empty(len(target.y))
    height = _log_likelihood(kernel, target, eta)
    for step in range(thin * len(kept_scale)):
        for j in range(size - free):
            precision[free + j] = 1 / (scale * scale * variance(mixture, local[j], scale))
        accepted = 0.0
        if try_factor(columns.gram, precision, lower):
            # Some trajectories are finer, so that a chain can leave a place where the stand-in is poor.
            # A wider prior makes a separating likelihood's edge sharper, so they are finer there too.
            wider = min(max(scale / tuning.usual, 1.0), 8.0) if tuning.stretches > 1 else 1.0
            steps = int(tuning.steps * wider) * (3 if rng.random() < 0.05 else 1)
            height, accepted = _trajectory(rng, kernel, target, columns, lower, steps, theta, eta, height, spare)
        if hyper.scale == 0:
            given = (hyper, mixture, w, local, scale)
            scale = math.exp(slice_step(rng, _scale_given_w, math.log(scale), 4 / math.sqrt(len(w)), given))
            for _ in range(int(tuning.stretches + rng.random())):
                height, scale = _stretch(rng, kernel, target, columns, hyper, tuning, theta, eta, height, scale, spare)
        for j in range(size - free):
            local[j] = draw_local(mixture, rng, w[j], scale, local[j])
        if tally.watching:
            _watch(kernel, target, columns, theta, eta, accepted, tally)
        if (step + 1) % thin == 0:
            copy(kept[step // thin], theta)
            kept_scale[step // thin] = scale


@compiled
def sweep_wide(
    rng: np.random.Generator,
    kernel: Kernel,
    target: Target,
    basis: Matrix,
    loadings: Matrix,
    hyper: Hyper,
    mixture: Mixture,
    tuning: Tuning,
    theta: Vector,
    local: Vector,
    scale: float,
    thin: int,
    kept: Matrix,
    kept_scale: Vector,
    tally: Tally,
) -> None:
    """The same with more terms than rows. `basis` has the free columns and then U, in rows, where Z = U `loadings`ᵀ.

    With A = `loadings`ᵀ and A Λ Aᵀ = LLᵀ, u = L⁻¹Aw is Normal(0, tau²) given the local variables. So β, u and tau are
    a small Ridge posterior on the columns UL, and w is drawn afterwards given u.
    """
    terms, rank = loadings.shape
    free = len(basis) - rank
    w, variances, lower = theta[free:], np.empty(terms), np.empty((rank, rank))
    small, x, inner, inner_scale = np.empty(free + rank), basis.copy(), np.empty((1, free + rank)), np.empty(1)
    for step in range(thin * len(kept_scale)):
        for j in range(terms):
            variances[j] = variance(mixture, local[j], scale)
        weighted_gram(loadings, variances, lower)
        for i in range(rank):
            lower[i, i] *= 1 + 1e-12
            for k in range(i + 1, rank):
                lower[i, k] = 0.0
        if cholesky(lower):
            copy(small, theta[:free])
            copy(small[free:], w @ loadings)
            solve_lower(lower, small[free:])
            np.dot(lower.T, basis[free:], x[free:])
            columns = columns_of(x, free, target)
            given = (hyper, NoMixture(), tuning, small, np.ones(rank), scale, INNER_SWEEPS, inner, inner_scale, tally)
            sweep_tall(rng, kernel, target, columns, *given)
            scale = inner_scale[0]
            copy(theta, small[:free])
            # w = v + ΛAᵀL⁻ᵀ(u - L⁻¹Av), with v from the prior.
            for j in range(terms):
                w[j] = scale * math.sqrt(variances[j]) * rng.standard_normal()
            shortfall = w @ loadings
            solve_lower(lower, shortfall)
            for i in range(rank):
                shortfall[i] = small[free + i] - shortfall[i]
            solve_lower_transposed(lower, shortfall)
            correction = loadings @ shortfall
            for j in range(terms):
                w[j] += variances[j] * correction[j]
        for j in range(terms):
            local[j] = draw_local(mixture, rng, w[j], scale, local[j])
        if (step + 1) % thin == 0:
            copy(kept[step // thin], theta)
            kept_scale[step // thin] = scale


@compiled
def _trajectory(
    rng: np.random.Generator,
    kernel: Kernel,
    target: Target,
    columns: Columns,
    lower: Matrix,
    steps: int,
    theta: Vector,
    eta: Vector,
    height: float,
    new_eta: Vector,
) -> tuple[float, float]:
    """Update θ and eta, whose log likelihood is `height`. Gives the new height, and the chance of acceptance.

    With P = LLᵀ the Gaussian's precision, q = Lᵀθ - L⁻¹·pull is standard Normal under it.
    """
    size = len(theta)
    centre, q, v, new = columns.pull.copy(), np.zeros(size), np.empty(size), np.empty(size)
    solve_lower(lower, centre)
    for i in range(size):
        add_multiple(q[: i + 1], theta[i], lower[i])
        v[i] = rng.standard_normal()
    add_multiple(q, -1.0, centre)
    energy = (dot(q, q) + dot(v, v)) / 2 - height + _stand_in(target, eta)
    angle = math.pi / 2 * (0.85 + 0.3 * rng.random()) / steps
    for step in range(steps + 1):
        turn = angle if 0 < step < steps else angle / 2
        cos, sin = math.cos(turn), math.sin(turn)
        for i in range(size):
            q[i], v[i] = cos * q[i] + sin * v[i], cos * v[i] - sin * q[i]
            new[i] = q[i] + centre[i]
        solve_lower_transposed(lower, new)
        np.dot(new, columns.x, new_eta)
        if step < steps:
            _remainder_slope(kernel, target, new_eta)
            np.dot(columns.x, new_eta, new)
            solve_lower(lower, new)
            add_multiple(v, angle, new)
    new_height = _log_likelihood(kernel, target, new_eta)
    gain = energy - ((dot(q, q) + dot(v, v)) / 2 - new_height + _stand_in(target, new_eta))
    if gain > -rng.standard_exponential():
        copy(theta, new)
        copy(eta, new_eta)
        height = new_height
    return height, math.exp(min(gain, 0.0)) if gain > -50 else 0.0


@compiled
def _stretch(
    rng: np.random.Generator,
    kernel: Kernel,
    target: Target,
    columns: Columns,
    hyper: Hyper,
    tuning: Tuning,
    theta: Vector,
    eta: Vector,
    height: float,
    scale: float,
    new_eta: Vector,
) -> tuple[float, float]:
    """Multiply tau and w by one factor. In a scale family, the change in w's prior density cancels the Jacobian.

    The free coefficients follow w or, since near separation their range grows with it, are multiplied too.
    """
    free = len(columns.follow)
    factor = math.exp(tuning.stretch * rng.standard_normal() * (4 if rng.random() < 0.1 else 1))
    new_free, alike = factor * theta[:free], tuning.stretches > 1 and rng.random() < 0.6
    for i in range(len(eta)):
        new_eta[i] = factor * eta[i]
    for k in range(0 if alike else free):
        new_free[k] = theta[k] + (factor - 1) * dot(columns.follow[k], theta[free:])
        add_multiple(new_eta, new_free[k] - factor * theta[k], columns.x[k])
    new_height = _log_likelihood(kernel, target, new_eta)
    gain = new_height - height + log_hyperprior(hyper, factor * scale) - log_hyperprior(hyper, scale)
    if not gain + alike * free * math.log(factor) > -rng.standard_exponential():
        return height, scale
    for j in range(len(theta)):
        theta[j] = new_free[j] if j < free else factor * theta[j]
    copy(eta, new_eta)
    return new_height, factor * scale


@compiled
def _watch(
    kernel: Kernel, target: Target, columns: Columns, theta: Vector, eta: Vector, accepted: float, tally: Tally
) -> None:
    free, along = len(columns.follow), eta.copy()
    for k in range(free):
        add_multiple(along, dot(columns.follow[k], theta[free:]) - theta[k], columns.x[k])
    for i in range(len(eta)):
        slope, curvature = derivatives(kernel, target.y[i], eta[i])
        tally.eta[i] += eta[i]
        tally.slope[i] += slope
        tally.curvature[i] += curvature
        tally.counts[2] += target.weights[i] * (curvature + target.damping) * along[i] ** 2
    tally.counts[0] += 1
    tally.counts[1] += accepted


@compiled
def _log_likelihood(kernel: Kernel, target: Target, eta: Vector) -> float:
    total = log_likelihood(kernel, target.y, target.weights, eta)
    if target.damping > 0:
        for i in range(len(eta)):
            total -= target.damping * target.weights[i] * eta[i] ** 2 / 2
    return total


@vectorised
def _remainder_slope(kernel: Kernel, target: Target, eta: Vector) -> None:
    """Overwrites eta."""
    y, weights, damping, curvature, pull = target
    for i in range(len(eta)):
        slope = derivatives(kernel, y[i], eta[i])[0] - damping * eta[i]
        eta[i] = weights[i] * slope - pull[i] + curvature[i] * eta[i]


@vectorised
def _stand_in(target: Target, eta: Vector) -> float:
    total, pull, curvature = 0.0, target.pull, target.curvature
    for i in range(len(eta)):
        total += (pull[i] - curvature[i] * eta[i] / 2) * eta[i]
    return total


@compiled
def _scale_given_w(log_scale: float, given: tuple[Hyper, Mixture, Vector, Vector, float]) -> float:
    hyper, mixture, w, local, current = given
    return log_hyperprior(hyper, math.exp(log_scale)) + log_width(mixture, w, local, current, math.exp(log_scale))
