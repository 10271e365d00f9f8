"""A sweep of the additive prior's sampler: under Normal noise, and then under any other likelihood.

Under Normal noise every move in `additive_blocks` is exact. Otherwise they run on a fixed quadratic approximation, and
since they are reversible, each batch of them is accepted by the ratio of the true likelihood to that approximation.
This is the surrogate transition method of Liu (2001, section 9.4.3). The joint draw becomes split Hamiltonian Monte
Carlo (Shahbaba, Lan, Johnson and Neal 2014), which the true gradient steers.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from priorlens.distributions.likelihood_glm import (
    CompiledLikelihood,
    Observed,
    derivatives,
    log_likelihood,
    log_prior,
)
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, dispatched, lean
from priorlens.numerics.linalg import add_multiple, copy, dot
from priorlens.samplers.additive_blocks import (
    Blocks,
    Joint,
    Quadratic,
    State,
    colour,
    draw_blocks,
    draw_typical,
    gradient,
    joint_of,
    log_scale_prior,
    move_terms,
    nearby,
    penalty,
    set_term,
    towards_mean,
    whiten,
)
from priorlens.samplers.chains import Trace, record

# The share of the live blocks that a corrected sweep tries to rescale.
RESCALED = 0.3


class Noise(Protocol):
    """The true density of all the rows."""

    def log_density(self, eta: Vector, aux_params: Vector) -> float:
        """With the prior of the auxiliary parameters' logarithms."""

    def fill_slopes(self, eta: Vector, aux_params: Vector, out: Vector) -> None:
        """Its gradient in eta, times sigma²."""


log_density = dispatched(Noise.log_density)
fill_slopes = dispatched(Noise.fill_slopes)


class Independent(NamedTuple):
    likelihood: CompiledLikelihood
    rows: Observed

    def log_density(self, eta: Vector, aux_params: Vector) -> float:
        return log_likelihood(self.likelihood, self.rows, eta, aux_params) + log_prior(self.likelihood, aux_params)

    def fill_slopes(self, eta: Vector, aux_params: Vector, out: Vector) -> None:
        y, weights, precisions = self.rows
        for i in range(len(eta)):
            out[i] = weights[i] * derivatives(self.likelihood, y[i], eta[i], precisions[i], aux_params)[0]


class Serial(NamedTuple):
    """AR(1) noise, whose parameters are sigma and the odds (1 + rho)/(1 - rho). `roots` are those of the precisions."""

    y: Vector
    roots: Vector
    steps: Indices

    def log_density(self, eta: Vector, aux_params: Vector) -> float:
        rho = (aux_params[1] - 1) / (aux_params[1] + 1)
        stationary, before, squares = 1 - rho * rho, 0.0, 0.0
        total = math.log(stationary) - len(eta) * math.log(aux_params[0])
        for i in range(len(eta)):
            noise, r = self.roots[i] * (self.y[i] - eta[i]), rho ** self.steps[i] if i else 0.0
            squares += (noise - r * before) ** 2 * stationary / (1 - r * r)
            total, before = total + (math.log(stationary / (1 - r * r)) / 2 if r != rho else 0.0), noise
        return float(total - squares / (2 * aux_params[0] ** 2))

    def fill_slopes(self, eta: Vector, aux_params: Vector, out: Vector) -> None:
        rho, before = (aux_params[1] - 1) / (aux_params[1] + 1), 0.0
        for i in range(len(eta)):
            noise, r = self.roots[i] * (self.y[i] - eta[i]), rho ** self.steps[i] if i else 0.0
            shock, before = (noise - r * before) * (1 - rho * rho) / (1 - r * r), noise
            out[i] = self.roots[i] * shock
            if i:
                out[i - 1] -= self.roots[i - 1] * r * shock


class Terms(NamedTuple):
    """Zᵀ: the dense terms, and the three parts of a CSR array of the sparse ones."""

    dense: Matrix
    starts: Indices
    rows: Indices
    values: Vector


class Tuning(NamedTuple):
    """Where each batch of blocks starts; the kicks in a trajectory; and the auxiliary parameters' steps, by row."""

    batches: Indices
    kicks: int
    aux_steps: Matrix


@compiled
def sweep_normal(
    rng: np.random.Generator,
    problem: Quadratic,
    blocks: Blocks,
    state: State,
    sigma: float,
    rows: float,
    thin: int,
    trace: Trace,
) -> None:
    """`rows` is their number, or 0 if sigma is fixed.

    Sigma is drawn with the joint terms integrated out, unless some have priors of their own, which do not scale with
    it.
    """
    workspace, is_collapsed = np.empty(len(state.theta)), len(blocks.priors.scales) == 0
    for sweep in range(thin * len(trace.scale)):
        draw_blocks(rng, problem, blocks, state, range(len(state.scales)), sigma, True, workspace)
        draw_typical(rng, blocks, state)
        total, count = penalty(blocks, state)
        if rows and not is_collapsed:
            sigma = math.sqrt((state.rss[0] + total) / (2 * rng.standard_gamma((rows + count) / 2)))
        joint, is_factored = joint_of(rng, problem, blocks, state, sigma)
        if is_factored:
            step = workspace[: len(joint.terms)]
            towards_mean(problem, state, joint, step)
            if rows and is_collapsed:
                least = state.rss[0] + total - dot(step, step)
                sigma = math.sqrt(least / (2 * rng.standard_gamma(max(rows + count - len(step), 1.0) / 2)))
            for k in range(len(step)):
                step[k] += sigma * rng.standard_normal()
            colour(joint, step)
            move_terms(problem, state, joint, step)
        record(trace, sweep, thin, state.values, _size(state), (sigma,), workspace)


@compiled
def sweep_corrected(
    rng: np.random.Generator,
    noise: Noise,
    terms: Terms,
    tuning: Tuning,
    problem: Quadratic,
    blocks: Blocks,
    state: State,
    eta: Vector,
    aux_params: Vector,
    floor: float,
    thin: int,
    trace: Trace,
    accepted: Vector,
) -> None:
    """`accepted` sums the acceptance of each batch, and last of the trajectories. `floor` keeps sigma off zero."""
    workspace, proposed = np.empty(len(state.theta) + len(aux_params)), np.empty(len(eta))
    values, live, residual = np.empty(len(state.values)), np.empty(len(state.live)), np.empty(len(state.residual))
    logp = log_density(noise, eta, aux_params)
    for sweep in range(thin * len(trace.scale)):
        sigma = aux_params[0] if blocks.has_sigma else 1.0

        # 1. The blocks, a batch at a time and in either direction.
        copy(values, state.values)
        for batch in range(len(tuning.batches) - 1):
            first, last, rss = tuning.batches[batch], tuning.batches[batch + 1], state.rss[0]
            copy(live, state.live)
            copy(residual, state.residual)
            start, stop = blocks.starts[first], blocks.starts[last]
            order = range(last - 1, first - 1, -1) if rng.random() < 0.5 else range(first, last)
            draw_blocks(rng, problem, blocks, state, order, sigma, start < blocks.dense, workspace)
            copy(proposed, eta)
            for term in range(start, stop):
                if state.theta[term] != values[term]:
                    _add_term(terms, term, state.theta[term] - values[term], proposed)
            new = logp if state.rss[0] == rss else log_density(noise, proposed, aux_params)
            if new - logp + (state.rss[0] - rss) / (2 * sigma * sigma) > -rng.standard_exponential():
                logp, accepted[batch] = new, accepted[batch] + 1
                copy(eta, proposed)
            else:
                copy(state.theta[start:stop], values[start:stop])
                copy(state.scales[first:last], values[len(state.theta) :][first:last])
                copy(state.live, live)
                copy(state.residual, residual)
                state.rss[0] = rss
        _draw_centred_scales(rng, blocks, state, sigma)
        for block in range(len(state.scales)):
            if state.scales[block] > 0 and rng.random() < RESCALED:
                logp = _rescale(rng, noise, terms, problem, blocks, state, block, eta, aux_params, logp, proposed)
        draw_typical(rng, blocks, state)

        # 2. The live blocks together.
        joint, is_factored = joint_of(rng, problem, blocks, state, sigma)
        if is_factored:
            step = workspace[: len(joint.terms)]
            gain = _trajectory(rng, noise, terms, tuning, problem, state, joint, eta, aux_params, sigma, step, proposed)
            new = log_density(noise, proposed, aux_params)
            if gain + new - logp > -rng.standard_exponential():
                logp, accepted[-1] = new, accepted[-1] + 1
                copy(eta, proposed)
                move_terms(problem, state, joint, step)

        # 3. The auxiliary parameters.
        for turn in range(2 * len(tuning.aux_steps)):
            direction = tuning.aux_steps[turn // 2]
            logp = _move_aux(
                rng, noise, blocks, state, eta, aux_params, direction, turn % 2 == 0, floor, logp, workspace
            )
        record(trace, sweep, thin, state.values, _size(state), aux_params, workspace)


@compiled
def _trajectory(
    rng: np.random.Generator,
    noise: Noise,
    terms: Terms,
    tuning: Tuning,
    problem: Quadratic,
    state: State,
    joint: Joint,
    eta: Vector,
    aux_params: Vector,
    sigma: float,
    step: Vector,
    proposed: Vector,
) -> float:
    """Write a proposed `step` in the joint terms, and its eta. Gives the fall in the energy, but for the likelihood's.

    In white coordinates q the approximation turns (q, p) through a quarter of a circle. What it misses gives kicks.
    """
    size, kicks = len(step), tuning.kicks
    mean, q, p, force, slopes = np.empty(size), np.empty(size), np.empty(size), np.empty(size), np.empty(len(eta))
    towards_mean(problem, state, joint, mean)
    for k in range(size):
        q[k], p[k] = -mean[k], sigma * rng.standard_normal()
    fall, time = dot(p, p), math.pi / 2 * (1.1 - 0.6 * rng.random() ** 2)
    for turn in range(kicks + 1):
        angle = time / max(kicks, 1) / (2 if kicks and turn in (0, kicks) else 1)
        cos, sin = math.cos(angle), math.sin(angle)
        for k in range(size):
            q[k], p[k] = cos * q[k] + sin * p[k], cos * p[k] - sin * q[k]
            step[k] = mean[k] + q[k]
        colour(joint, step)
        copy(proposed, eta)
        for k, term in enumerate(joint.terms):
            _add_term(terms, term, step[k], proposed)
        if turn < kicks:
            fill_slopes(noise, proposed, aux_params, slopes)
            for k, term in enumerate(joint.terms):
                force[k] = _times_term(terms, term, slopes) - joint.precision[k] * (state.theta[term] + step[k])
            whiten(joint, force)
            for k in range(size):
                p[k] += time / kicks * (force[k] + q[k])
    for k, term in enumerate(joint.terms):
        fall -= joint.precision[k] * step[k] * (2 * state.theta[term] + step[k])
    return (fall - dot(p, p)) / (2 * sigma * sigma)


@lean
def _move_aux(
    rng: np.random.Generator,
    noise: Noise,
    blocks: Blocks,
    state: State,
    eta: Vector,
    aux_params: Vector,
    direction: Vector,
    hold_widths: bool,
    floor: float,
    logp: float,
    workspace: Vector,
) -> float:
    """A Metropolis step of the auxiliary parameters' logarithms, which gives the new log density.

    Sigma is also in each block's width, sigma·s. The step holds either that or s.
    """
    proposed, length, gain = workspace[: len(aux_params)], rng.standard_normal(), 0.0
    for k in range(len(aux_params)):
        proposed[k] = aux_params[k] * math.exp(length * direction[k])
    factor = aux_params[0] / proposed[0] if blocks.has_sigma else 1.0
    if blocks.has_sigma:
        total, count = (0.0, 0) if hold_widths else penalty(blocks, state)
        gain = count * math.log(factor) - (total + floor) * (proposed[0] ** -2 - aux_params[0] ** -2) / 2
        for block in range(len(state.scales) if hold_widths else 0):
            scale = state.scales[block]
            if scale > 0:
                gain += log_scale_prior(blocks, state, block, factor * scale) - log_scale_prior(
                    blocks, state, block, scale
                )
    new = log_density(noise, eta, proposed)
    if not gain + new - logp > -rng.standard_exponential():
        return logp
    copy(aux_params, proposed)
    for block in range(len(state.scales) if hold_widths else 0):
        state.scales[block] *= factor
    return new


@lean
def _draw_centred_scales(rng: np.random.Generator, blocks: Blocks, state: State, sigma: float) -> None:
    """Each live scale given its coefficients, which needs no likelihood and moves where the approximation is poor."""
    for block in range(len(state.scales)):
        scale = state.scales[block]
        if scale > 0:
            theta = state.theta[blocks.starts[block] : blocks.starts[block + 1]]
            proposed = nearby(rng, scale, len(theta))
            log_ratio = log_scale_prior(blocks, state, block, proposed) - log_scale_prior(blocks, state, block, scale)
            log_ratio -= len(theta) * math.log(proposed / scale)
            log_ratio -= dot(theta, theta) / (2 * sigma * sigma) * (proposed**-2 - scale**-2)
            if log_ratio > -rng.standard_exponential():
                state.scales[block] = proposed


@lean
def _rescale(
    rng: np.random.Generator,
    noise: Noise,
    terms: Terms,
    problem: Quadratic,
    blocks: Blocks,
    state: State,
    block: int,
    eta: Vector,
    aux_params: Vector,
    logp: float,
    proposed: Vector,
) -> float:
    """Multiply a block's scale and coefficients by one factor, and give the new log density.

    Where a level has no events its effect has a long tail, which the approximation's short steps would crawl along.
    """
    start, stop, scale = blocks.starts[block], blocks.starts[block + 1], state.scales[block]
    factor = math.exp(rng.standard_normal() * 0.1 ** rng.random())
    copy(proposed, eta)
    for term in range(start, stop):
        _add_term(terms, term, (factor - 1) * state.theta[term], proposed)
    new = log_density(noise, proposed, aux_params)
    log_ratio = log_scale_prior(blocks, state, block, factor * scale) - log_scale_prior(blocks, state, block, scale)
    if not log_ratio + new - logp > -rng.standard_exponential():
        return logp
    state.scales[block] *= factor
    for term in range(start, stop):
        set_term(problem, state, term, factor * state.theta[term], gradient(problem, state, term))
    copy(eta, proposed)
    return new


@lean
def _size(state: State) -> float:
    """The scale of all the blocks together."""
    return math.sqrt(dot(state.scales, state.scales))


@lean
def _add_term(terms: Terms, term: int, amount: float, eta: Vector) -> None:
    if amount == 0:
        return
    if term < len(terms.dense):
        add_multiple(eta, amount, terms.dense[term])
        return
    for k in range(terms.starts[term - len(terms.dense)], terms.starts[term - len(terms.dense) + 1]):
        eta[terms.rows[k]] += amount * terms.values[k]


@lean
def _times_term(terms: Terms, term: int, values: Vector) -> float:
    if term < len(terms.dense):
        return dot(terms.dense[term], values)
    total = 0.0
    for k in range(terms.starts[term - len(terms.dense)], terms.starts[term - len(terms.dense) + 1]):
        total += terms.values[k] * values[terms.rows[k]]
    return total
