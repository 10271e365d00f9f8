"""Metropolis moves of a row-wise model's own parameters: sigma, nu or theta, and the groups' sd.

Sigma and the groups' sd set how far θ and u spread. So those are carried along, with their standard coordinates q held.
Were the stand-in exact, that would be the same as integrating them out.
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
    Gaussian,
    Position,
    Precisions,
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


class Own(NamedTuple):
    """A chain's vector `own` has the likelihood's parameters, sigma first if it `has_sigma`; and last, group_sd.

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
def unit_of(about: Own, own: Vector) -> float:
    return float(own[0]) if about.has_sigma else 1.0


@lean
def height_at(likelihood: CompiledLikelihood, target: Target, eta: Vector, own: Vector) -> float:
    """The log likelihood, with any damping."""
    total = log_likelihood(likelihood, target.rows, eta, own)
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
def group_precision(at: Position, own: Vector) -> float:
    return float(own[-1] ** -2) if len(at.u) else 0.0


@lean
def move_own(
    rng: np.random.Generator,
    likelihood: CompiledLikelihood,
    target: Target,
    columns: Columns,
    hyperprior: Hyperprior,
    mixture: Mixture,
    about: Own,
    gaussian: Gaussian,
    precision: Vector,
    at: Position,
    new: Position,
    local: Vector,
    own: Vector,
    scale: float,
    height: float,
    work: Matrix,
) -> tuple[float, float]:
    """Gives the new height and tau. `gaussian` and `precision` must be the present ones, and are overwritten."""
    carried, now = about.has_sigma or target.groups > 0, height + log_prior(likelihood, own)
    q, proposal = work[0], work[1, : len(own)]
    copy(proposal, own)
    if carried:
        to_standard(columns, gaussian, at, q)
        now += _log_rest(hyperprior, mixture, about, gaussian, precision, at, local, own, scale)
    for _ in range(about.tries):
        gain, new_scale = _propose(rng, about, own, proposal, work[2]), scale
        if gain == -np.inf:
            continue
        unit = unit_of(about, proposal)
        if about.has_sigma and hyperprior.scale == 0:  # a learned tau moves so as to hold the prior's width
            new_scale = scale * own[0] / unit if hyperprior.cauchy > 0 else unit / hyperprior.tie
        then = log_prior(likelihood, proposal)
        if carried:
            fill_precision(mixture, local, unit * new_scale, precision)
            if not fill_gaussian(columns, precision, unit**-2, proposal[-1], gaussian):
                continue
            from_standard(target, columns, gaussian, q, new)
            then += _log_rest(hyperprior, mixture, about, gaussian, precision, new, local, proposal, new_scale)
        new_height = height_at(likelihood, target, new.eta if carried else at.eta, proposal)
        if gain + then + new_height - now > -rng.standard_exponential():
            height, scale, now = new_height, new_scale, then + new_height
            copy(own, proposal)
            if carried:
                move(at, new)
    return height, scale


@lean
def _propose(rng: np.random.Generator, about: Own, own: Vector, proposal: Vector, work: Vector) -> float:
    """Mostly without regard to where the chain is. Gives log q(present) - log q(proposed)."""
    size = len(about.moving)
    z, present = work[:size], work[size : 2 * size]
    for k in range(size):
        z[k], present[k] = rng.standard_normal(), math.log(own[about.moving[k]])
    independent = about.known and rng.random() < 0.5 + 0.8 / about.tries
    length = math.sqrt(TAIL / (2 * rng.standard_gamma(TAIL / 2))) if independent else math.exp(3 * rng.random() - 1)
    for k in range(size):
        drawn = (about.centre[k] if independent else present[k]) + length * dot(about.root[k], z)
        if abs(drawn - about.origin[k]) > FARTHEST:
            return -np.inf
        proposal[about.moving[k]] = math.exp(drawn)
        present[k] -= about.centre[k]
    if not independent:
        return 0.0
    solve_lower(about.root, present)
    return (TAIL + size) / 2 * math.log((TAIL + length * length * dot(z, z)) / (TAIL + dot(present, present)))


@lean
def _log_rest(
    hyperprior: Hyperprior,
    mixture: Mixture,
    about: Own,
    gaussian: Gaussian,
    precision: Vector,
    at: Position,
    local: Vector,
    own: Vector,
    scale: float,
) -> float:
    """The priors of tau, w, u and the groups' sd, and the Jacobian from q."""
    unit = unit_of(about, own)
    total = (
        log_hyperprior(hyperprior, scale)
        - log_product(gaussian.root)
        - prior_energy(Precisions(precision, group_precision(at, own)), at)
    )
    for j in range(len(precision)):
        gaussian.gram[0, j] = gaussian.lower[j, j]
    total -= log_product(gaussian.gram[0])
    if about.has_sigma and hyperprior.cauchy == 0 and scale < np.inf:
        total += log_product(precision[len(precision) - len(local) :]) / 2 + log_locals(mixture, local, unit * scale)
    if len(at.u) > 0:
        total += log_group_prior(own[-1] * math.sqrt(about.precision) / unit, about.has_sigma)
        total -= len(at.u) * math.log(own[-1])
    return total
