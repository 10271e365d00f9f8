"""Switching terms between shrunk and free, with every coefficient and a free sigma integrated out.

Under a heavy-tailed prior a shrunk coefficient keeps its variance small and a small variance keeps it shrunk.
Gibbs steps alone take hundreds of sweeps to let a term in, or to pass an effect to a correlated neighbour. These
Metropolis moves do either in one step, at n² each, by keeping up M⁻¹ = (I + tau² A Λ Aᵀ)⁻¹.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture, draw_heavy_tail, log_local
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.lapack import invert
from priorlens.numerics.linalg import add_multiple, dot, largest
from priorlens.samplers.hyperparameters import Hyperprior, log_likelihood_ratio

# A term is free if its prior variance exceeds its sampling variance. The log of that ratio is proposed from
# an Exponential of mean REACH. Past LARGEST, taking the variance back out would cancel too many digits.
REACH, LARGEST = 2.0, 1e6
# The share of plainly shrunk terms that are offered a large variance in each sweep.
OFFERED = 0.125
NEIGHBOURS, LEADERS, SWAPS = 10, 12, 120


class Wide(NamedTuple):
    """`columns` holds a column of A in each row. `neighbours` caches each one's most correlated others, or is -1."""

    columns: Matrix
    b: Vector
    rss_offset: float
    dof: float
    norms: Vector
    neighbours: Indices


def no_neighbours(size: int) -> Indices:
    """An empty cache of `neighbours`."""
    return np.full((size, min(NEIGHBOURS, size)), -1, dtype=np.intp)


@compiled
def jump_locals(
    rng: np.random.Generator,
    data: Wide,
    hyperprior: Hyperprior,
    mixture: Mixture,
    scale: float,
    local: Vector,
    gram: Matrix,
) -> None:
    """Update `local`, which must be the variances Λ themselves, and `gram` = A Λ Aᵀ with it."""
    inverse = scale * scale * gram
    for i in range(len(gram)):
        inverse[i, i] += 1.0
    if invert(inverse):
        rss = data.rss_offset + _product(inverse, data.b, np.empty(len(gram)))
        rss = _enter_and_leave(rng, data, hyperprior, mixture, scale * scale, local, gram, inverse, rss)
        _swap(rng, data, hyperprior, scale * scale, local, gram, inverse, rss)


@compiled
def _enter_and_leave(
    rng: np.random.Generator,
    data: Wide,
    hyperprior: Hyperprior,
    mixture: Mixture,
    square: float,
    local: Vector,
    gram: Matrix,
    inverse: Matrix,
    rss: float,
) -> float:
    """Offer shrunk terms a large variance, and free ones a draw from the prior. Gives the new penalised RSS."""
    solved = np.empty(len(gram))
    for j in range(len(local)):
        chance = _chance_of_offer(square * local[j], data.norms[j])
        if rng.random() > chance:
            continue
        information = _product(inverse, data.columns[j], solved)
        shrinkage = 1 - square * local[j] * information
        if not (shrinkage > 0.1 / LARGEST and information > 0):
            continue
        unit = square * information / shrinkage  # makes a local variance a multiple of the sampling variance
        entering = local[j] * unit < 1
        proposal = math.exp(REACH * rng.standard_exponential()) / unit if entering else draw_heavy_tail(mixture, rng)
        large = proposal if entering else local[j]
        if (proposal * unit < 1) == entering or large * unit > LARGEST:
            continue
        change = square * (proposal - local[j])
        growth = 1 + change * information
        new_rss = rss - change * dot(solved, data.b) ** 2 / growth
        odds = log_local(mixture, large, 1.0) + math.log(REACH) + math.log(large * unit) / REACH
        log_ratio = log_likelihood_ratio(data.dof, hyperprior.sigma, growth, rss, rss - new_rss)
        log_ratio += odds if entering else -odds
        if (
            log_ratio + math.log(_chance_of_offer(square * proposal, data.norms[j]) / chance)
            > -rng.standard_exponential()
        ):
            _add_outer(inverse, -change / growth, solved)
            _add_outer(gram, proposal - local[j], data.columns[j])
            local[j], rss = proposal, new_rss
    return rss


@compiled
def _swap(
    rng: np.random.Generator,
    data: Wide,
    hyperprior: Hyperprior,
    square: float,
    local: Vector,
    gram: Matrix,
    inverse: Matrix,
    rss: float,
) -> None:
    """Exchange one of the largest variances with that of a mutual neighbour. The prior is the same either way."""
    leaders = largest(local, min(LEADERS, (len(local) + 1) // 2))
    least = local[leaders[-1]]
    leaving, coming = np.empty(len(gram)), np.empty(len(gram))
    for _ in range(SWAPS):
        slot = int(len(leaders) * rng.random())
        j = leaders[slot]
        k = _neighbours(data, j)[int(data.neighbours.shape[1] * rng.random())]
        if local[k] >= least or j not in _neighbours(data, k):
            continue
        change = square * (local[j] - local[k])
        added = 1 + change * _product(inverse, data.columns[k], coming)
        _product(inverse, data.columns[j], leaving)
        add_multiple(leaving, -change * dot(coming, data.columns[j]) / added, coming)
        removed = 1 - change * dot(leaving, data.columns[j])
        if added > LARGEST or removed < 1 / LARGEST:
            continue
        new_rss = rss - change * (dot(coming, data.b) ** 2 / added - dot(leaving, data.b) ** 2 / removed)
        log_ratio = log_likelihood_ratio(data.dof, hyperprior.sigma, added * removed, rss, rss - new_rss)
        if log_ratio > -rng.standard_exponential():
            _add_outer(inverse, -change / added, coming)
            _add_outer(inverse, change / removed, leaving)
            _add_outer(gram, local[j] - local[k], data.columns[k])
            _add_outer(gram, local[k] - local[j], data.columns[j])
            local[j], local[k], leaders[slot], rss = local[k], local[j], k, new_rss


@compiled
def _chance_of_offer(variance: float, norm: float) -> float:
    return 1.0 if variance * norm * norm >= 1 else OFFERED


@compiled
def _neighbours(data: Wide, term: int) -> Indices:
    """Chains share the cache. They can only ever write the same numbers into it, so they need no lock."""
    known: Indices = data.neighbours[term]
    if known.min() < 0:
        likeness = data.columns @ data.columns[term]
        for j in range(len(likeness)):
            likeness[j] = abs(likeness[j]) / data.norms[j] if j != term and data.norms[j] > 0 else -1.0
        for place, neighbour in enumerate(largest(likeness, len(known))):
            known[place] = neighbour
    return known


@vectorised
def _product(matrix: Matrix, x: Vector, out: Vector) -> float:
    """Overwrite `out` with Mx, and give xᵀMx."""
    np.dot(matrix, x, out)
    return dot(out, x)


@vectorised
def _add_outer(matrix: Matrix, factor: float, x: Vector) -> None:
    for i in range(len(x)):
        multiple = factor * x[i]
        for k in range(len(x)):
            matrix[i, k] += multiple * x[k]
