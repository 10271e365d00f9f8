"""Collapsed Gibbs for a Normal scale mixture, when there are more rows than terms. A sweep costs p³/3."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled
from priorlens.base.linalg import copy, dot, solve_lower, solve_lower_transposed
from priorlens.data.problem import Problem
from priorlens.inference.cholesky import factor_precision
from priorlens.inference.hyper import Hyper, draw_sigma, keep, log_hyperprior, log_likelihood, slice_step
from priorlens.priors.mixture import Mixture, draw_local, log_density


class Tall(NamedTuple):
    a: Matrix
    b: Vector
    gram: Matrix
    pull: Vector
    floor: float
    dof: float


def prepare(problem: Problem) -> Tall:
    a, b = problem.a, problem.b
    return Tall(a, b, a.T @ a, a.T @ b, problem.floor, float(problem.dof))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Tall,
    hyper: Hyper,
    mixture: Mixture,
    local: Vector,
    scale: float,
    thin: int,
    kept: tuple[Matrix, Vector, Vector],
) -> None:
    """Fill `kept` (w, sigma, tau) with every `thin`-th state of the chain that starts at `local` and `scale`.

    Each sweep draws sigma with w integrated out; w in one block; tau twice, with the local variances
    integrated out; and the local variances. Tau given w mixes well when the data are strong, and tau with
    w/width held mixes well when they are weak, so it gets both (Yu and Meng 2011).
    """
    size = len(local)
    lower, precision = np.zeros((size, size)), np.empty(size)
    w, work = np.empty(size), np.empty(size)
    for step in range(thin * len(kept[1])):
        for j in range(size):
            precision[j] = 1 / (scale * scale * local[j])
        factor_precision(data.a, data.gram, precision, lower)
        copy(w, data.pull)
        solve_lower(lower, w)
        solve_lower_transposed(lower, w)
        # Summed from residuals: bᵀb minus the explained part would cancel when there is little noise.
        least = _fit(data, w)[0]
        for j in range(size):
            least += precision[j] * w[j] ** 2
            work[j] = rng.standard_normal()
        sigma = draw_sigma(rng, hyper, scale, data.dof, least)
        solve_lower_transposed(lower, work)
        for j in range(size):
            w[j] += sigma * work[j]

        if hyper.scale == 0:
            fit = _fit(data, w)
            centred = (hyper, mixture, w, sigma, data.dof, fit[0])
            scale = math.exp(slice_step(rng, _given_w, math.log(scale), 4 / math.sqrt(size), centred))
            sigma = _sigma_at(hyper, sigma, scale)
            width = sigma * scale
            scaled = (hyper, width, sigma, data.dof, fit)
            scale = math.exp(slice_step(rng, _given_shape, math.log(scale), 1.0, scaled))
            sigma = _sigma_at(hyper, sigma, scale)
            for j in range(size):
                w[j] *= sigma * scale / width
        draw_local(mixture, rng, w, sigma * scale, local)
        keep(kept, step, thin, w, sigma, scale)


@compiled
def _fit(data: Tall, w: Vector) -> tuple[float, float, float]:
    """With f = Aw and r = b - f: the RSS, rᵀf and fᵀf."""
    rss, cross, square = data.floor, 0.0, 0.0
    for i in range(len(w)):
        fitted = dot(data.a[i, i:], w[i:])
        residual = data.b[i] - fitted
        rss += residual * residual
        cross += residual * fitted
        square += fitted * fitted
    return rss, cross, square


@compiled
def _sigma_at(hyper: Hyper, sigma: float, scale: float) -> float:
    return hyper.tie * scale if hyper.tie > 0 else sigma


@compiled
def _given_w(log_scale: float, given: tuple[Hyper, Mixture, Vector, float, float, float]) -> float:
    hyper, mixture, w, sigma, dof, rss = given
    scale = math.exp(log_scale)
    sigma = _sigma_at(hyper, sigma, scale)
    density = log_hyperprior(hyper, scale) + log_density(mixture, w, sigma * scale)
    return density + log_likelihood(dof, rss, sigma) if hyper.tie > 0 else density


@compiled
def _given_shape(log_scale: float, given: tuple[Hyper, float, float, float, tuple[float, float, float]]) -> float:
    hyper, width, sigma, dof, (rss, cross, square) = given
    scale = math.exp(log_scale)
    sigma = _sigma_at(hyper, sigma, scale)
    growth = sigma * scale / width - 1
    return log_hyperprior(hyper, scale) + log_likelihood(dof, rss - growth * (2 * cross - growth * square), sigma)
