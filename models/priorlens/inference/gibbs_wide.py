"""Collapsed Gibbs for a Normal scale mixture, when there are more terms than rows. A sweep costs n²p."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled
from priorlens.data.problem import Problem
from priorlens.inference.hyper import Hyper, Kept, draw_sigma, keep, slice_step
from priorlens.inference.jumps import RIVALS, Wide, jump_locals
from priorlens.inference.spectrum import (
    Spectrum,
    determinant_and_rss,
    log_joint,
    log_marginal,
    reduce,
    solve,
    weighted_gram,
)
from priorlens.priors.mixture import (
    Mixture,
    draw_heavy_tail,
    draw_local,
    is_scale_family,
    log_local,
    log_normaliser,
    variance,
)


class Reduced(NamedTuple):
    """The variances Λ at some width, and A Λ Aᵀ as `reduce` leaves it."""

    variances: Vector
    gram: Matrix
    betas: Vector
    spectrum: Spectrum


def prepare(problem: Problem) -> Wide:
    rivals = np.full((problem.size, min(RIVALS, problem.size)), -1, dtype=np.intp)
    columns = np.ascontiguousarray(problem.a.T)
    return Wide(columns, problem.b, problem.floor, float(problem.dof), problem.column_norms, rivals)


@compiled
def sweep(
    rng: np.random.Generator,
    data: Wide,
    hyper: Hyper,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    kept: Kept,
) -> None:
    """Fill `kept` with every `thin`-th state of the chain that starts at `local`, `sigma` and `scale`.

    Each sweep takes one reduction of the n×n matrix A Λ Aᵀ. From it come tau and sigma with w integrated
    out, and w by Bhattacharya, Chakraborty and Mallick (2016). Then come the local variables.
    """
    size, rows = data.columns.shape
    w = np.empty(size)
    for step in range(thin * len(kept.sigma)):
        variances, gram = _variances_and_gram(data, mixture, local, sigma * scale)
        if draw_heavy_tail(mixture, rng) > 0:
            jump_locals(rng, data, hyper, mixture, scale, local, gram)
            variances = local
        at = _reduced(data, variances, gram)
        if is_scale_family(mixture):
            if hyper.scale == 0:
                scale = math.exp(slice_step(rng, log_marginal, math.log(scale), 2.0, (hyper, at.spectrum)))
            sigma = draw_sigma(rng, hyper, scale, data.dof, determinant_and_rss(at.spectrum, scale)[1])
        else:
            sigma, scale, at = _move_width(rng, data, hyper, mixture, local, sigma, scale, at)

        # Simulate data from the prior, then correct that w by the regression of what its data fall short.
        for j in range(size):
            w[j] = sigma * scale * math.sqrt(at.variances[j]) * rng.standard_normal()
        shortfall = w @ data.columns
        for i in range(rows):
            shortfall[i] = data.b[i] - shortfall[i] - sigma * rng.standard_normal()
        solve(at.gram, at.betas, at.spectrum, scale, shortfall)
        pull = data.columns @ shortfall
        for j in range(size):
            w[j] += scale * scale * at.variances[j] * pull[j]
            local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])
        keep(kept, step, thin, w, local, sigma, scale)


@compiled
def _variances_and_gram(data: Wide, mixture: Mixture, local: Vector, width: float) -> tuple[Vector, Matrix]:
    variances, gram = np.empty(len(local)), np.empty((len(data.b), len(data.b)))
    for j in range(len(local)):
        variances[j] = variance(mixture, local[j], width)
    weighted_gram(data.columns, variances, gram)
    return variances, gram


@compiled
def _reduced(data: Wide, variances: Vector, gram: Matrix) -> Reduced:
    betas = np.empty(len(gram))
    return Reduced(variances, gram, betas, reduce(gram, betas, data.b, data.floor, data.dof))


@compiled
def _move_width(
    rng: np.random.Generator,
    data: Wide,
    hyper: Hyper,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    at: Reduced,
) -> tuple[float, float, Reduced]:
    """Sigma and tau for a prior whose shape changes with its width.

    Each new width needs a reduction of its own, so the width takes one Metropolis step. Then, if both are
    free, sigma and tau trade off at that width.
    """
    if hyper.sigma > 0 and hyper.scale > 0:
        return sigma, scale, at
    # The width is known to about 1/√n when the data are strong, and hardly at all when they are weak.
    factor = math.exp(rng.standard_normal() * 2 / data.dof ** (0.5 if rng.random() < 0.7 else 0.1))
    new_scale = scale if hyper.scale > 0 else scale * factor
    new_sigma = sigma * factor if hyper.scale + hyper.tie > 0 else sigma
    width, new_width = sigma * scale, new_sigma * new_scale
    variances, gram = _variances_and_gram(data, mixture, local, new_width)
    proposed = _reduced(data, variances, gram)
    gain = log_joint(hyper, proposed.spectrum, new_sigma, new_scale) - log_joint(hyper, at.spectrum, sigma, scale)
    gain -= len(local) * (log_normaliser(mixture, new_width) - log_normaliser(mixture, width))
    for value in local:
        gain += log_local(mixture, value, new_width) - log_local(mixture, value, width)
    if gain > -rng.standard_exponential():
        sigma, scale, width, at = new_sigma, new_scale, new_width, proposed
    if hyper.cauchy > 0 and hyper.sigma == 0:
        scale = math.exp(slice_step(rng, _at_width, math.log(scale), 2.0, (hyper, at.spectrum, width)))
        sigma = width / scale
    return sigma, scale, at


@compiled
def _at_width(log_scale: float, given: tuple[Hyper, Spectrum, float]) -> float:
    hyper, spectrum, width = given
    scale = math.exp(log_scale)
    return log_joint(hyper, spectrum, width / scale, scale)
