"""The spike and slab under the logistic likelihood, by way of weighted least squares.

Given Pólya-Gamma weights (Polson, Scott and Windle 2013) the rows are a least-squares problem, on which the collapsed
sampler takes an exact sweep. Those weights overstate what rare events say, and then mix slowly. So, with many rows, the
weights are mostly those of a fixed quadratic approximation, and a Metropolis test on the true likelihood makes that
exact. The weights themselves come from a truncated series, whose remainder has the right mean and variance.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.dependence_groups import log_group_prior
from priorlens.distributions.likelihood_glm import CompiledLikelihood, log_likelihood
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.linalg import add_multiple, copy, dot, orthogonalise, solve_lower_transposed
from priorlens.samplers import spike_slab
from priorlens.samplers.chains import Trace, one_draw, record
from priorlens.samplers.hyperparameters import Hyperprior, acceptance_probability, slice_step
from priorlens.samplers.quadratic_approx import Position, Target, move, quadratic_approx
from priorlens.samplers.sweep_operator import Cross, Subset, cross_of, list_members

RESCALINGS = 4


class WeightedProblem(NamedTuple):
    """The problem in w, with the free coefficients and the groups integrated out; and the way back, as in
    `orthogonalise`.
    """

    data: Cross
    follow: Matrix
    lower: Matrix


class Moves(NamedTuple):
    """How a sweep is made up.

    free: how many of θ, at its start, are unpenalised.
    share: the share of the sweeps that use the quadratic approximation. The rest draw Pólya-Gamma weights.
    jumps, tries: how many jumps in size those offer, and how many moves of one term on the true likelihood.
    chance, cumulative: each term's probability of being picked for such a move, and their running sum.
    sign: the sign of each term's correlation with y, by which one term's coefficient passes to another.
    """

    free: int
    share: float
    jumps: int
    tries: int
    chance: Vector
    cumulative: Vector
    sign: Vector


@compiled
def polya_gamma(rng: np.random.Generator, count: float, eta: float) -> float:
    """Σ Gamma(count)/(2π²(k - ½)² + eta²/2). Past the first terms, the rest is one Gamma of their mean and variance."""
    c = max(abs(eta), 1e-2)
    tanh = math.tanh(c / 2)
    mean, variance, total = tanh / (2 * c), (2 * tanh - c * (1 - tanh * tanh)) / (4 * c**3), 0.0
    for k in range(4 + int(min(c, 60.0) / 3)):
        weight = 1 / (2 * (math.pi * (k + 0.5)) ** 2 + c * c / 2)
        total += weight * rng.standard_gamma(count)
        mean, variance = mean - weight, variance - weight * weight
    return total + variance / mean * rng.standard_gamma(count * mean * mean / variance)


@vectorised
def weighted(
    x: Matrix, free: int, target: Target, weights: Vector, working: Vector, group_sd: float
) -> WeightedProblem:
    """For the response `working`. `x` has a column of the design in each row."""
    size, count = x.shape
    columns, roots, group = np.empty((size + 1, count)), np.sqrt(weights), target.group
    shares, means = np.zeros(target.groups), np.empty(target.groups)
    if target.groups:
        for i in range(count):
            shares[group[i]] += weights[i]
    for g in range(len(shares)):
        shares[g] = (1 - 1 / math.sqrt(1 + shares[g] * group_sd**2)) / shares[g]
    for j in range(size + 1):
        source, column = x[j] if j < size else working, columns[j]
        for i in range(count):
            column[i] = roots[i] * source[i]
        if target.groups:
            means.fill(0.0)
            for i in range(count):
                means[group[i]] += weights[i] * source[i]
            for i in range(count):
                column[i] -= roots[i] * shares[group[i]] * means[group[i]]
    follow, lower = np.empty((size + 1 - free, free)), np.zeros((free, free))
    orthogonalise(columns, follow, lower)
    return WeightedProblem(
        cross_of(columns[free:-1], columns[-1], 0.0, 0.0, size - free <= min(count, 40)), follow, lower
    )


@compiled
def sweep(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    x: Matrix,
    fixed: WeightedProblem,
    hyperprior: Hyperprior,
    moves: Moves,
    subset: Subset,
    at: Position,
    aux_params: Vector,
    scale: float,
    thin: int,
    trace: Trace,
) -> float:
    """Fill `trace` with every `thin`-th state of the chain that starts at `at`.

    `fixed` is the approximation's problem, and `aux_params` has any groups' sd. Gives the approximation's mean chance
    of acceptance.
    """
    (y, counts, precisions), free, (theta, u, eta) = target.rows, moves.free, at
    new, slots = Position(theta.copy(), u.copy(), eta.copy()), subset.slot.copy()
    weights, working, w = np.empty(len(y)), np.empty(len(y)), theta[free:]
    one, offered, accepted = one_draw(w, 1), 0, 0.0
    logp = log_likelihood(likelihood, target.rows, eta, aux_params)
    for step in range(thin * len(trace.scale)):
        if rng.random() < moves.share:
            # Either propose a subset and θ under the approximation. Each of these moves is reversible under it, so the
            # Metropolis test needs only the remainder.
            slots[:] = subset.slot
            order = 0  # swaps, or else flips forwards or backwards
            if rng.random() >= 0.2:
                order = 1 if rng.random() < 0.5 else -1
            spike_slab.change_few(rng, fixed.data, hyperprior, subset, scale, order, order == 0, len(fixed.data.b))
            spike_slab.draw_coefficients(rng, fixed.data, hyperprior, subset, scale, new.theta[free:])
            _complete(rng, target, x, fixed, new)
            new_logp = log_likelihood(likelihood, target.rows, new.eta, aux_params)
            log_ratio = new_logp - quadratic_approx(target, new.eta) - logp + quadratic_approx(target, eta)
            offered += 1
            accepted += acceptance_probability(log_ratio)
            if log_ratio > -rng.standard_exponential():
                move(at, new)
                logp = new_logp
            else:
                subset.slot[:] = slots
            scale = spike_slab.draw_scale(rng, hyperprior, w, 1.0, scale)
        else:
            # Or draw the Pólya-Gamma weights, and take an exact sweep of the least-squares problem that they make.
            for i in range(len(y)):
                root, count = math.sqrt(precisions[i]), counts[i] * precisions[i]
                weights[i] = precisions[i] * polya_gamma(rng, count, root * eta[i])
                working[i] = root * count * (y[i] - 0.5) / weights[i] - target.offset[i]
            problem = weighted(x, free, target, weights, working, aux_params[0] if target.groups else 1.0)
            spike_slab.sweep(rng, problem.data, hyperprior, subset, scale, moves.jumps, 1, one)
            _complete(rng, target, x, problem, at)
            if target.groups:
                aux_params[0] = _draw_groups(rng, target, weights, working, at, aux_params[0])
            logp, scale = log_likelihood(likelihood, target.rows, eta, aux_params), one.scale[0]
            # Then moves on the true likelihood, which mix where the classes are nearly separable.
            logp = _try_terms(
                rng, likelihood, target, x, hyperprior, moves, subset, at, new.eta, aux_params, logp, scale
            )
            if hyperprior.tau_is_learned:
                for _ in range(RESCALINGS):
                    logp, scale = _rescale(
                        rng, likelihood, target, hyperprior, free, at, new.eta, aux_params, logp, scale
                    )
        record(trace, step, thin, theta, scale, aux_params, u)
    return accepted / max(offered, 1)


@compiled
def _complete(rng: np.random.Generator, target: Target, x: Matrix, problem: WeightedProblem, at: Position) -> None:
    """Given w, draw the free coefficients, and write eta without the groups."""
    free = len(problem.lower)
    for k in range(free):
        at.theta[k] = rng.standard_normal() + problem.follow[-1, k] - dot(problem.follow[:-1, k], at.theta[free:])
    solve_lower_transposed(problem.lower, at.theta[:free])
    copy(at.eta, target.offset)
    for j in range(len(x)):
        if at.theta[j] != 0:
            add_multiple(at.eta, at.theta[j], x[j])


@compiled
def _draw_groups(
    rng: np.random.Generator, target: Target, weights: Vector, working: Vector, at: Position, sd: float
) -> float:
    """Their sd with their intercepts integrated out, and then those, which are added to eta."""
    totals, sums, group = np.zeros(target.groups), np.zeros(target.groups), target.group
    for i in range(len(weights)):
        totals[group[i]] += weights[i]
        sums[group[i]] += weights[i] * (working[i] + target.offset[i] - at.eta[i])
    sd = math.exp(slice_step(rng, _sd_given_residuals, math.log(sd), 1.0, (totals, sums)))
    for g in range(len(sums)):
        information = totals[g] + sd**-2
        at.u[g] = sums[g] / information + rng.standard_normal() / math.sqrt(information)
    for i in range(len(weights)):
        at.eta[i] += at.u[group[i]]
    return sd


@compiled
def _sd_given_residuals(log_sd: float, given: tuple[Vector, Vector]) -> float:
    (totals, sums), sd = given, math.exp(log_sd)
    density = log_group_prior(sd, False)
    for g in range(len(sums)):
        growth = 1 + totals[g] * sd * sd
        density += ((sums[g] * sd) ** 2 / growth - math.log(growth)) / 2
    return density


@lean
def _try_terms(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    x: Matrix,
    hyperprior: Hyperprior,
    moves: Moves,
    subset: Subset,
    at: Position,
    new_eta: Vector,
    aux_params: Vector,
    logp: float,
    scale: float,
) -> float:
    """Drop a term, add one with a coefficient from the slab, or pass a member's to it. Gives the new log likelihood.

    Near separation the weights pin eta, though the likelihood would allow any that splits the classes.
    """
    w = at.theta[moves.free :]
    columns = x[moves.free :]
    slot = subset.slot
    terms = subset.terms
    size = list_members(subset)
    entering, leaving = spike_slab.odds(hyperprior, size, len(w), scale)
    for _ in range(moves.tries):
        j, old = min(int(np.searchsorted(moves.cumulative, rng.random())), len(w) - 1), -1
        value, log_ratio = (0.0, leaving) if slot[j] >= 0 else (scale * rng.standard_normal(), entering)
        copy(new_eta, at.eta)
        if rng.random() < 0.5:
            if size == 0 or slot[j] >= 0:
                continue
            old = terms[int(size * rng.random())]
            value, log_ratio = w[old] * moves.sign[old] * moves.sign[j], math.log(moves.chance[old] / moves.chance[j])
            add_multiple(new_eta, -w[old], columns[old])
        add_multiple(new_eta, value - w[j], columns[j])
        new_logp = log_likelihood(likelihood, target.rows, new_eta, aux_params)
        if log_ratio + new_logp - logp > -rng.standard_exponential():
            copy(at.eta, new_eta)
            logp, w[j], slot[j] = new_logp, value, -1 if slot[j] >= 0 else 0
            if old >= 0:
                w[old], slot[old] = 0.0, -1
            size = list_members(subset)
            entering, leaving = spike_slab.odds(hyperprior, size, len(w), scale)
    return logp


@compiled
def _rescale(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    hyperprior: Hyperprior,
    free: int,
    at: Position,
    new_eta: Vector,
    aux_params: Vector,
    logp: float,
    scale: float,
) -> tuple[float, float]:
    """Multiply tau, θ, and any u and their sd, by one factor. Near separation the weights pin their size."""
    log_factor = math.exp(3 * rng.random() - 3) * rng.standard_normal()
    size = int(np.count_nonzero(at.theta[free:]))
    factor = math.exp(log_factor)
    for i in range(len(new_eta)):
        new_eta[i] = target.offset[i] + factor * (at.eta[i] - target.offset[i])
    new_logp = log_likelihood(likelihood, target.rows, new_eta, aux_params)
    log_ratio = spike_slab.log_scale_prior(hyperprior, size, factor * scale) - spike_slab.log_scale_prior(
        hyperprior, size, scale
    )
    if target.groups:
        log_ratio += log_group_prior(factor * aux_params[0], False) - log_group_prior(aux_params[0], False)
    if not log_ratio + new_logp - logp + free * log_factor > -rng.standard_exponential():
        return logp, scale
    for values in (at.theta, at.u, aux_params):
        add_multiple(values, factor - 1, values)
    copy(at.eta, new_eta)
    return new_logp, factor * scale
