"""Split Hamiltonian Monte Carlo around a Gaussian (Shahbaba, Lan, Johnson and Neal 2014), for any GLM.

Given the prior's variances, it and a fixed quadratic approximation of the log likelihood make a Gaussian. In that
Gaussian's standard coordinates q, with momentum v, the Hamiltonian splits as

    H = (‖q‖² + ‖v‖²)/2 + R(q),    R(q) = -log posterior - ‖q‖²/2.

The first part moves (q, v) exactly, by a rotation. The remainder gives kicks, v ← v - angle·∇R, between rotations, in
the order of Casas, Sanz-Serna and Shaw (2022). A Metropolis test on H makes the whole exact.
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
from priorlens.samplers.chains import Trace, one_draw, record
from priorlens.samplers.hyperparameters import Hyperprior, acceptance_probability, log_hyperprior, slice_step
from priorlens.samplers.prior_gram import prior_gram
from priorlens.samplers.quadratic_approx import (
    Columns,
    GaussianFactor,
    Position,
    PriorPrecisions,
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
from priorlens.samplers.split_hmc_aux import (
    AuxProposal,
    damped_log_likelihood,
    fill_precision,
    group_precision,
    move_aux_params,
    unit_of,
)
from priorlens.samplers.term_priors import draw_precisions, log_term_priors


class Tuning(NamedTuple):
    """The kicks in a trajectory at the `usual` tau; the sd of a rescaling's logarithm; and the rescalings in a sweep.

    In `sweep_wide`, so many `inner` sweeps in eta share one n²p product, and take a `diagonal` Gaussian or a full one.
    """

    steps: int
    usual: float
    rescale_sd: float
    rescalings: float
    inner: int
    diagonal: bool


class Tally(NamedTuple):
    """Sums over the sweeps of a round of warm-up. Afterwards `by_row` is empty, and nothing is tallied.

    `by_row` has eta and the log likelihood's two derivatives. `counts` has the sweeps, their chances of acceptance, and
    the approximation's curvature along a rescaling.
    """

    by_row: Matrix
    counts: Vector


def empty_tally(rows: int) -> Tally:
    return Tally(np.zeros((3, rows)), np.zeros(3))


class HMCState(NamedTuple):
    """θ, the groups' intercepts and the prior's local variables; and what warm-up has tallied."""

    theta: Vector
    u: Vector
    local: Vector
    tally: Tally


@compiled
def sweep_tall(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    mixture: Mixture,
    tuning: Tuning,
    proposal: AuxProposal,
    state: HMCState,
    aux_params: Vector,
    scale: float,
    thin: int,
    trace: Trace,
) -> None:
    """Fill `trace` with every `thin`-th state of the chain that starts at `state`, `aux_params` and `scale`."""
    theta, u, local, tally = state
    size, free = len(theta), len(columns.follow)
    gaussian, precision, w = empty_gaussian(columns), np.zeros(size), theta[free:]
    at = Position(theta, u, theta @ columns.x + target.offset)
    if len(u):
        for i in range(len(at.eta)):
            at.eta[i] += u[target.group[i]]
    new = Position(theta.copy(), u.copy(), at.eta.copy())
    workspace = np.empty((3, max(size + len(u), 2 * len(aux_params))))
    logp = damped_log_likelihood(likelihood, target, at.eta, aux_params)
    for step in range(thin * len(trace.scale)):
        # 1. θ and u given the prior's variances, by one trajectory.
        unit, accepted = unit_of(proposal, aux_params), 0.0
        fill_precision(mixture, local, unit * scale, precision)
        draw_precisions(rng, target.priors, theta[:free], 1.0, precision)
        if fill_gaussian(columns, precision, unit**-2, aux_params[-1] if len(u) else 0.0, gaussian):
            # Some trajectories are finer, so that a chain can leave a place where the approximation is poor.
            # A wider prior makes a separating likelihood's edge sharper, so they are finer there too.
            steps = tuning.steps
            if hyperprior.tau_is_learned and tuning.rescalings > 1 and not proposal.has_sigma:
                steps = int(steps * min(max(scale / tuning.usual, 1.0), 8.0))
            steps = max(3 * steps, 2) if rng.random() < 0.05 else steps
            prior = PriorPrecisions(precision, group_precision(at, aux_params))
            logp, accepted = _trajectory(
                rng, likelihood, target, columns, gaussian, prior, steps, aux_params, unit, at, new, logp, workspace
            )
            # 2. The auxiliary parameters.
            if len(proposal.moving) > 0:
                current = (gaussian, precision, at, new, local, aux_params, scale, logp, workspace)
                logp, scale = move_aux_params(rng, likelihood, target, columns, hyperprior, mixture, proposal, *current)
                unit = unit_of(proposal, aux_params)
        # 3. tau given w, and then tau with w/tau held (Yu and Meng 2011).
        if hyperprior.tau_is_learned:
            given = (hyperprior, mixture, w, local, unit, scale)
            scale = math.exp(slice_step(rng, _scale_given_w, math.log(scale), 4 / math.sqrt(len(w)), given))
            for _ in range(int(tuning.rescalings + rng.random())):
                alike = tuning.rescalings > 1 and not proposal.has_sigma and rng.random() < 0.6
                logp, scale = _rescale(
                    rng, likelihood, target, columns, hyperprior, tuning, alike, aux_params, at, new, logp, scale
                )
        # 4. The local variables given w.
        for j in range(size - free):
            local[j] = draw_local(mixture, rng, w[j], unit * scale, local[j])
        if tally.by_row.size > 0:
            _add_to_tally(likelihood, target, columns, at, aux_params, unit, accepted, tally)
        record(trace, step, thin, theta, scale, aux_params, u)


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
    proposal: AuxProposal,
    state: HMCState,
    aux_params: Vector,
    scale: float,
    thin: int,
    trace: Trace,
) -> None:
    """`sweep_tall` for wide data. `basis` has the free columns and then U, in rows, where Z = U `loadings`ᵀ.

    With A = `loadings`ᵀ and A Λ Aᵀ = LLᵀ, v = L⁻¹Aw is Normal(0, width²) given the local variables. So β, v and tau are
    a small Ridge posterior on the columns UL, and w is drawn afterwards given v. Λ must not change with sigma.
    """
    (terms, rank), (theta, u, local, tally) = loadings.shape, state
    free = len(basis) - rank
    w, norms, steepest = theta[free:], np.empty(terms), target.curvature.max()
    for j in range(terms):
        norms[j] = math.sqrt(dot(loadings[j], loadings[j]))
    small, x = HMCState(np.empty(free + rank), u, np.ones(rank), tally), basis.copy()
    inner = one_draw(small.theta, len(aux_params))
    for step in range(thin * len(trace.scale)):
        variances, lower = prior_gram(
            loadings, norms, mixture, local, unit_of(proposal, aux_params) * scale, scale**2 * steepest
        )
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
            given = (hyperprior, NoMixture(), tuning, proposal, small, aux_params, scale, tuning.inner, inner)
            sweep_tall(rng, likelihood, target, columns_of(x, free, target, tuning.diagonal), *given)
            scale = inner.scale[0]
            copy(theta, small.theta[:free])
            # w = z + ΛAᵀL⁻ᵀ(v - L⁻¹Az), with z from the prior.
            width = unit_of(proposal, aux_params) * scale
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
        width = unit_of(proposal, aux_params) * scale
        for j in range(terms):
            local[j] = draw_local(mixture, rng, w[j], width, local[j])
        record(trace, step, thin, theta, scale, aux_params, u)


@lean
def _trajectory(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    gaussian: GaussianFactor,
    prior: PriorPrecisions,
    steps: int,
    aux_params: Vector,
    unit: float,
    at: Position,
    new: Position,
    logp: float,
    workspace: Matrix,
) -> tuple[float, float]:
    """Update `at`, whose log likelihood is `logp`. Gives the new log likelihood, and the chance of acceptance."""
    size = len(at.theta) + len(at.u)
    q, v, kick = workspace[0, :size], workspace[1, :size], workspace[2, :size]
    to_standard(columns, gaussian, at, q)
    for i in range(len(v)):
        v[i] = rng.standard_normal()
    energy = dot(v, v) / 2 + prior_energy(prior, at) - logp
    angle = math.pi / 2 * (0.85 + 0.3 * rng.random()) / max(steps, 0.5)  # all the turns make about a quarter
    for step in range(steps + 1):
        turn = angle if 0 < step < steps else angle / 2
        cos, sin = math.cos(turn), math.sin(turn)
        for i in range(len(q)):
            q[i], v[i] = cos * q[i] + sin * v[i], cos * v[i] - sin * q[i]
        from_standard(target, columns, gaussian, q, new)
        if step < steps:
            _slope(likelihood, target, aux_params, unit**-2, new.eta)
            standard_gradient(target, columns, gaussian, prior, new, new.eta, kick)
            for i in range(len(v)):
                v[i] += angle * (kick[i] + q[i])
    new_logp = damped_log_likelihood(likelihood, target, new.eta, aux_params)
    log_ratio = energy - (dot(v, v) / 2 + prior_energy(prior, new) - new_logp)
    if log_ratio > -rng.standard_exponential():
        move(at, new)
        logp = new_logp
    return logp, acceptance_probability(log_ratio)


@lean
def _rescale(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    tuning: Tuning,
    alike: bool,
    aux_params: Vector,
    at: Position,
    new: Position,
    logp: float,
    scale: float,
) -> tuple[float, float]:
    """Multiply tau and w by one factor. In a scale family, the change in w's prior density cancels the Jacobian.

    The free coefficients follow w or, since near separation their range grows with it, are multiplied `alike`.
    """
    free, theta = len(columns.follow), at.theta
    factor = math.exp(tuning.rescale_sd * rng.standard_normal() * (4 if rng.random() < 0.1 else 1))
    _fixed_part(target, at, new.eta)
    for i in range(len(at.eta)):
        new.eta[i] = at.eta[i] + (factor - 1) * new.eta[i]
    for j in range(len(theta)):
        new.theta[j] = factor * theta[j]
    if not alike:
        for k in range(free):
            new.theta[k] = theta[k] + (factor - 1) * dot(columns.follow[k], theta[free:])
            add_multiple(new.eta, new.theta[k] - factor * theta[k], columns.x[k])
    new_logp = damped_log_likelihood(likelihood, target, new.eta, aux_params)
    log_ratio = new_logp - logp + log_hyperprior(hyperprior, factor * scale) - log_hyperprior(hyperprior, scale)
    log_ratio += log_term_priors(target.priors, new.theta[:free]) - log_term_priors(target.priors, theta[:free])
    if not log_ratio + alike * free * math.log(factor) > -rng.standard_exponential():
        return logp, scale
    copy(theta, new.theta)
    copy(at.eta, new.eta)
    return new_logp, factor * scale


@lean
def _fixed_part(target: Target, at: Position, out: Vector) -> None:
    """Xθ."""
    for i in range(len(out)):
        out[i] = at.eta[i] - target.offset[i]
    if target.groups:
        for i in range(len(out)):
            out[i] -= at.u[target.group[i]]


@vectorised
def _add_to_tally(
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    at: Position,
    aux_params: Vector,
    unit: float,
    accepted: float,
    tally: Tally,
) -> None:
    (y, weights, precisions), free, along = target.rows, len(columns.follow), np.empty(len(at.eta))
    _fixed_part(target, at, along)
    for k in range(free):
        add_multiple(along, dot(columns.follow[k], at.theta[free:]) - at.theta[k], columns.x[k])
    eta, damping, total = at.eta, target.damping, 0.0
    new_slopes, new_curvatures = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        new_slopes[i], new_curvatures[i] = derivatives(likelihood, y[i], eta[i], precisions[i], aux_params)
    for i in range(len(y)):
        total += weights[i] * (new_curvatures[i] + damping) * along[i] ** 2
    add_multiple(tally.by_row[0], 1.0, eta)
    add_multiple(tally.by_row[1], 1.0, new_slopes)
    add_multiple(tally.by_row[2], 1.0, new_curvatures)
    tally.counts[2] += total / unit**2
    tally.counts[0] += 1
    tally.counts[1] += accepted


@vectorised
def _slope(likelihood: CompiledLikelihood, target: Target, aux_params: Vector, k: float, eta: Vector) -> None:
    """Overwrite eta with the log likelihood's derivative."""
    (y, weights, precisions), damping = target.rows, target.damping
    for i in range(len(eta)):
        eta[i] = (
            k * weights[i] * (derivatives(likelihood, y[i], eta[i], precisions[i], aux_params)[0] - damping * eta[i])
        )


@lean
def _scale_given_w(log_scale: float, given: tuple[Hyperprior, Mixture, Vector, Vector, float, float]) -> float:
    hyperprior, mixture, w, local, unit, current = given
    scale = math.exp(log_scale)
    return log_hyperprior(hyperprior, scale) + log_width(mixture, w, local, unit * current, unit * scale)
