"""Collapsed Gibbs for a Normal scale mixture, when there are more rows than terms. A sweep costs p³/3."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.linalg import copy, solve_lower, solve_lower_transposed
from priorlens.priors.mixture import Mixture, draw_local, is_scale_family, log_locals, log_width, spread, variance
from priorlens.quadratic.problem import Problem
from priorlens.samplers.cholesky import factor_precision
from priorlens.samplers.hyper import (
    GivenW,
    Hyper,
    Kept,
    draw_given_w,
    draw_sigma,
    keep,
    log_hyperprior,
    log_likelihood,
    slice_step,
)
from priorlens.samplers.peaks import Peaks, propose


class Tall(NamedTuple):
    a: Matrix
    b: Vector
    gram: Matrix
    pull: Vector
    floor: float
    dof: float


class State(NamedTuple):
    """What tau's updates are conditional on. With f = Aw and r = b - f, `cross` is rᵀf and `square` is fᵀf."""

    w: Vector
    local: Vector
    sigma: float
    scale: float
    dof: float
    rss: float
    cross: float
    square: float


def prepare(problem: Problem) -> Tall:
    a, b = problem.a, problem.b
    return Tall(a, b, a.T @ a, a.T @ b, problem.floor, float(problem.dof))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Tall,
    hyper: Hyper,
    peaks: Peaks,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    kept: Kept,
) -> None:
    """Fill `kept` with every `thin`-th state of the chain that starts at `local`, `sigma` and `scale`.

    Each sweep may offer tau a jump, and draws sigma, with w integrated out; then w in one block; tau twice; and the
    local variables. Tau given w mixes well when the data are strong, and tau with w stretching along mixes well
    when they are weak, so it gets both (Yu and Meng 2011).
    """
    size = len(local)
    lower, spare = np.zeros((size, size)), np.zeros((size, size))
    w, work, precision = np.empty(size), np.empty(size), np.empty(size)
    for step in range(thin * len(kept.sigma)):
        least = _condition(data, mixture, local, sigma, scale, precision, lower, w)
        if rng.random() < peaks.chance:
            new_scale, gain = propose(rng, peaks, scale)
            new_sigma = _sigma_at(hyper, sigma, new_scale)
            gain -= _collapsed(data, hyper, mixture, local, sigma, scale, precision, lower, least)
            new_least = _condition(data, mixture, local, new_sigma, new_scale, precision, spare, work)
            gain += _collapsed(data, hyper, mixture, local, new_sigma, new_scale, precision, spare, new_least)
            if gain > -rng.standard_exponential():
                sigma, scale, least = new_sigma, new_scale, new_least
                lower, spare, w, work = spare, lower, work, w
        if is_scale_family(mixture):
            sigma = draw_sigma(rng, hyper, scale, data.dof, least)
        for j in range(size):
            work[j] = rng.standard_normal()
        solve_lower_transposed(lower, work)
        for j in range(size):
            w[j] += sigma * work[j]

        rss, cross, square = _fit(data, w)
        if not is_scale_family(mixture) and hyper.sigma + hyper.tie == 0:
            sigma, scale = draw_given_w(rng, GivenW(hyper, mixture, w, local, data.dof, rss, sigma, scale), 1, 0)
        if hyper.scale == 0:
            given_w = GivenW(hyper, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, given_w, int(hyper.tie > 0), 1)
            given = (hyper, mixture, State(w, local, sigma, scale, data.dof, rss, cross, square))
            before = spread(mixture, sigma * scale)
            scale = math.exp(slice_step(rng, _scale_given_shape, math.log(scale), 1.0, given))
            sigma = _sigma_at(hyper, sigma, scale)
            stretch = spread(mixture, sigma * scale) / before
            for j in range(size):
                w[j] *= stretch
        for j in range(size):
            local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])
        keep(kept, step, thin, w, local, sigma, scale)


@compiled
def _condition(
    data: Tall,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    precision: Vector,
    lower: Matrix,
    w: Vector,
) -> float:
    """Write the prior precisions P, the factor of AᵀA + P, and w's conditional mean. Gives the least penalised RSS."""
    for j in range(len(w)):
        precision[j] = 1 / (scale * scale * variance(mixture, local[j], sigma * scale))
    factor_precision(data.a, data.gram, precision, lower)
    copy(w, data.pull)
    solve_lower(lower, w)
    solve_lower_transposed(lower, w)
    # Summed from residuals: bᵀb minus the explained part would cancel when there is little noise.
    least = _fit(data, w)[0]
    for j in range(len(w)):
        least += precision[j] * w[j] ** 2
    return least


@compiled
def _collapsed(
    data: Tall,
    hyper: Hyper,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    precision: Vector,
    lower: Matrix,
    least: float,
) -> float:
    """The posterior of log tau given the local variables, with w and any free sigma integrated out."""
    density = log_hyperprior(hyper, scale) + log_locals(mixture, local, sigma * scale)
    for j in range(len(local)):
        density += math.log(math.sqrt(precision[j]) / lower[j, j])
    return density + log_likelihood(data.dof, least, hyper.sigma + hyper.tie * scale)


@vectorised
def _fit(data: Tall, w: Vector) -> tuple[float, float, float]:
    """With f = Aw and r = b - f: the RSS, rᵀf and fᵀf."""
    a, b = data.a, data.b
    rss, cross, square = data.floor, 0.0, 0.0
    for i in range(len(b)):
        fitted = 0.0
        for j in range(len(w)):
            fitted += a[i, j] * w[j]
        residual = b[i] - fitted
        rss += residual * residual
        cross += residual * fitted
        square += fitted * fitted
    return rss, cross, square


@compiled
def _sigma_at(hyper: Hyper, sigma: float, scale: float) -> float:
    return hyper.tie * scale if hyper.tie > 0 else sigma


@compiled
def _scale_given_shape(log_scale: float, given: tuple[Hyper, Mixture, State]) -> float:
    hyper, mixture, at = given
    scale = math.exp(log_scale)
    sigma = _sigma_at(hyper, at.sigma, scale)
    stretch = spread(mixture, sigma * scale) / spread(mixture, at.sigma * at.scale)
    rss = at.rss - (stretch - 1) * (2 * at.cross - (stretch - 1) * at.square)
    density = log_hyperprior(hyper, scale) + log_likelihood(at.dof, rss, sigma)
    if is_scale_family(mixture):  # then the change in w's prior density cancels the Jacobian
        return density
    jacobian = len(at.w) * math.log(stretch)
    return density + jacobian + log_width(mixture, stretch * at.w, at.local, at.sigma * at.scale, sigma * scale)
