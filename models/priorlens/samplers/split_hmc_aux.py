"""Metropolis moves of a GLM's auxiliary parameters: sigma, nu or theta, and the groups' sd.

Sigma and the groups' sd set how far θ and u spread. So the move is non-centred: it holds their standard coordinates q.
Were the approximation exact, that would be the same as integrating them out.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.dependence_groups import log_group_prior
from priorlens.distributions.likelihood_glm import CompiledLikelihood, log_likelihood, log_prior
from priorlens.distributions.scale_mixture import Mixture, log_locals, variance
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import lean
from priorlens.numerics.linalg import copy, dot, log_product, solve_lower
from priorlens.samplers.hyperparameters import Hyperprior, log_hyperprior
from priorlens.samplers.quadratic_approx import (
    Columns,
    GaussianFactor,
    Position,
    PriorPrecisions,
    Target,
    fill_gaussian,
    from_standard,
    move,
    prior_energy,
    to_standard,
)

# Of the Student-t proposal.
TAIL = 4.0
# A logarithm this far from where it started has found that there is no posterior.
FARTHEST = 25.0


class AuxProposal(NamedTuple):
    """A chain's vector `aux_params` has the likelihood's parameters, sigma first if it `has_sigma`; and last, group_sd.

    The logarithms of those that are `moving` began at `origin`, and have about this `centre` and covariance
    `root`·`root`ᵀ.
    Until that is `known`, moves are random walks of every size. `precision` is the average row's.
    """

    has_sigma: bool
    precision: float
    moving: Indices
    origin: Vector
    centre: Vector
    root: Matrix
    known: bool
    tries: int


@lean
def unit_of(proposal: AuxProposal, aux_params: Vector) -> float:
    return float(aux_params[0]) if proposal.has_sigma else 1.0


@lean
def damped_log_likelihood(likelihood: CompiledLikelihood, target: Target, eta: Vector, aux_params: Vector) -> float:
    """The log likelihood, with any damping."""
    total = log_likelihood(likelihood, target.rows, eta, aux_params)
    if target.damping > 0:
        for i in range(len(eta)):
            total -= target.damping * target.rows.weights[i] * eta[i] ** 2 / 2
    return total


@lean
def fill_precision(mixture: Mixture, local: Vector, width: float, precision: Vector) -> None:
    """The prior's, on θ."""
    free = len(precision) - len(local)
    for j in range(len(local)):
        precision[free + j] = 1 / (width * width * variance(mixture, local[j], width))


@lean
def group_precision(at: Position, aux_params: Vector) -> float:
    return float(aux_params[-1] ** -2) if len(at.u) else 0.0


@lean
def move_aux_params(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    mixture: Mixture,
    proposal: AuxProposal,
    gaussian: GaussianFactor,
    precision: Vector,
    at: Position,
    new: Position,
    local: Vector,
    aux_params: Vector,
    scale: float,
    logp: float,
    workspace: Matrix,
) -> tuple[float, float]:
    """Gives the new log likelihood and tau. It overwrites `gaussian` and `precision`, which must be current."""
    noncentred, now = proposal.has_sigma or target.groups > 0, logp + log_prior(likelihood, aux_params)
    q, proposed = workspace[0], workspace[1, : len(aux_params)]
    copy(proposed, aux_params)
    if noncentred:
        to_standard(columns, gaussian, at, q)
        now += _log_rest(hyperprior, mixture, proposal, gaussian, precision, at, local, aux_params, scale)
    for _ in range(proposal.tries):
        log_ratio, new_scale = _propose(rng, proposal, aux_params, proposed, workspace[2]), scale
        if log_ratio == -np.inf:
            continue
        unit = unit_of(proposal, proposed)
        if proposal.has_sigma and not hyperprior.tau_is_fixed:  # a learned tau moves so as to hold the prior's width
            new_scale = scale * aux_params[0] / unit if hyperprior.tau_is_learned else unit / hyperprior.tie
        then = log_prior(likelihood, proposed)
        if noncentred:
            fill_precision(mixture, local, unit * new_scale, precision)
            if not fill_gaussian(columns, precision, unit**-2, proposed[-1], gaussian):
                continue
            from_standard(target, columns, gaussian, q, new)
            then += _log_rest(hyperprior, mixture, proposal, gaussian, precision, new, local, proposed, new_scale)
        new_logp = damped_log_likelihood(likelihood, target, new.eta if noncentred else at.eta, proposed)
        if log_ratio + then + new_logp - now > -rng.standard_exponential():
            logp, scale, now = new_logp, new_scale, then + new_logp
            copy(aux_params, proposed)
            if noncentred:
                move(at, new)
    return logp, scale


@lean
def _propose(
    rng: np.random.Generator, proposal: AuxProposal, aux_params: Vector, proposed: Vector, workspace: Vector
) -> float:
    """Mostly without regard to where the chain is. Gives log q(present) - log q(proposed)."""
    size = len(proposal.moving)
    z, present = workspace[:size], workspace[size : 2 * size]
    for k in range(size):
        z[k], present[k] = rng.standard_normal(), math.log(aux_params[proposal.moving[k]])
    independent = proposal.known and rng.random() < 0.5 + 0.8 / proposal.tries
    length = math.sqrt(TAIL / (2 * rng.standard_gamma(TAIL / 2))) if independent else math.exp(3 * rng.random() - 1)
    for k in range(size):
        drawn = (proposal.centre[k] if independent else present[k]) + length * dot(proposal.root[k], z)
        if abs(drawn - proposal.origin[k]) > FARTHEST:
            return -np.inf
        proposed[proposal.moving[k]] = math.exp(drawn)
        present[k] -= proposal.centre[k]
    if not independent:
        return 0.0
    solve_lower(proposal.root, present)
    return (TAIL + size) / 2 * math.log((TAIL + length * length * dot(z, z)) / (TAIL + dot(present, present)))


@lean
def _log_rest(
    hyperprior: Hyperprior,
    mixture: Mixture,
    proposal: AuxProposal,
    gaussian: GaussianFactor,
    precision: Vector,
    at: Position,
    local: Vector,
    aux_params: Vector,
    scale: float,
) -> float:
    """The priors of tau, w, u and the groups' sd, and the Jacobian from q."""
    unit = unit_of(proposal, aux_params)
    total = (
        log_hyperprior(hyperprior, scale)
        - log_product(gaussian.root)
        - prior_energy(PriorPrecisions(precision, group_precision(at, aux_params)), at)
    )
    for j in range(len(precision)):
        gaussian.gram[0, j] = gaussian.lower[j, j]
    total -= log_product(gaussian.gram[0])
    if proposal.has_sigma and not hyperprior.tau_is_learned and scale < np.inf:
        total += log_product(precision[len(precision) - len(local) :]) / 2 + log_locals(mixture, local, unit * scale)
    if len(at.u) > 0:
        total += log_group_prior(aux_params[-1] * math.sqrt(proposal.precision) / unit, proposal.has_sigma)
        total -= len(at.u) * math.log(aux_params[-1])
    return total
