"""Collapsed Gibbs for a Normal scale mixture, when there are more rows than terms. A sweep costs p³/3."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import (
    Mixture,
    draw_local,
    is_scale_family,
    log_locals,
    log_width,
    spread,
    variance,
)
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.linalg import copy, solve_lower, solve_lower_transposed
from priorlens.numerics.problem import Problem
from priorlens.samplers.cholesky import factor_precision
from priorlens.samplers.hyperparameters import (
    GivenW,
    Hyperprior,
    Kept,
    draw_given_w,
    draw_sigma,
    keep,
    log_hyperprior,
    log_likelihood,
    slice_step,
)
from priorlens.samplers.mode_jumping import Peaks, propose

# Over-relaxation (Adler 1981), by about as much as cancels the memory that the local variables give w.
RELAXATION = 0.3


class Tall(NamedTuple):
    a: Matrix
    b: Vector
    gram: Matrix
    pull: Vector
    rss_offset: float
    dof: float


def prepare(problem: Problem) -> Tall:
    a, b = problem.a, problem.b
    return Tall(a, b, problem.gram, a.T @ b, problem.rss_offset, float(problem.dof))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Tall,
    hyperprior: Hyperprior,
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
    _sweep(rng, data, hyperprior, peaks, mixture, local, sigma, scale, thin, kept, np.zeros((2, size + 2, size)))


@lean
def _sweep(
    rng: np.random.Generator,
    data: Tall,
    hyperprior: Hyperprior,
    peaks: Peaks,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    kept: Kept,
    room: Array,
) -> None:
    size, has_w = len(local), False
    lower, spare, mean, work = room[0, :size], room[1, :size], room[0, -1], room[1, -1]
    w, precision = room[0, -2], room[1, -2]
    for step in range(thin * len(kept.sigma)):
        least = _condition(data, mixture, local, sigma, scale, precision, lower, mean)
        if rng.random() < peaks.chance:
            new_scale, gain = propose(rng, peaks, scale)
            new_sigma = _sigma_at(hyperprior, sigma, new_scale)
            gain -= _collapsed(data, hyperprior, mixture, local, sigma, scale, precision, lower, least)
            new_least = _condition(data, mixture, local, new_sigma, new_scale, precision, spare, work)
            gain += _collapsed(data, hyperprior, mixture, local, new_sigma, new_scale, precision, spare, new_least)
            if gain > -rng.standard_exponential():
                sigma, scale, least = new_sigma, new_scale, new_least
                lower, spare, mean, work = spare, lower, work, mean
            has_w = False  # whether or not the jump was taken, since it did not see w
        beyond, old_sigma = RELAXATION * has_w, sigma
        if is_scale_family(mixture):
            sigma = draw_sigma(rng, hyperprior, scale, data.dof, least)
        for j in range(size):
            work[j] = math.sqrt(1 - beyond * beyond) * rng.standard_normal()
        solve_lower_transposed(lower, work)
        for j in range(size):
            w[j] = mean[j] + sigma * (work[j] - beyond * (w[j] - mean[j]) / old_sigma)
        (rss, cross, square), has_w = _fit(data, w), True
        if not is_scale_family(mixture) and hyperprior.sigma + hyperprior.tie == 0:
            sigma, scale = draw_given_w(rng, GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale), 1, 0)
        if hyperprior.scale == 0:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, int(hyperprior.tie > 0), 1)
            at, before = (
                GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale),
                spread(mixture, sigma * scale),
            )
            scale = math.exp(slice_step(rng, _scale_given_shape, math.log(scale), 1.0, (at, cross, square, work)))
            sigma = _sigma_at(hyperprior, sigma, scale)
            stretch = spread(mixture, sigma * scale) / before
            for j in range(size):
                w[j] *= stretch
        for j in range(size):
            local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])
        keep(kept, step, thin, w, local, sigma, scale)


@lean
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


@lean
def _collapsed(
    data: Tall,
    hyperprior: Hyperprior,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    precision: Vector,
    lower: Matrix,
    least: float,
) -> float:
    """The posterior of log tau given the local variables, with w and any free sigma integrated out."""
    density = log_hyperprior(hyperprior, scale) + log_locals(mixture, local, sigma * scale)
    for j in range(len(local)):
        density += math.log(math.sqrt(precision[j]) / lower[j, j])
    return density + log_likelihood(data.dof, least, hyperprior.sigma + hyperprior.tie * scale)


@vectorised
def _fit(data: Tall, w: Vector) -> tuple[float, float, float]:
    """With f = Aw and r = b - f: the RSS, rᵀf and fᵀf."""
    a, b = data.a, data.b
    rss, cross, square = data.rss_offset, 0.0, 0.0
    for i in range(len(b)):
        fitted = 0.0
        for j in range(len(w)):
            fitted += a[i, j] * w[j]
        residual = b[i] - fitted
        rss += residual * residual
        cross += residual * fitted
        square += fitted * fitted
    return rss, cross, square


@lean
def _sigma_at(hyperprior: Hyperprior, sigma: float, scale: float) -> float:
    return hyperprior.tie * scale if hyperprior.tie > 0 else sigma


@lean
def _scale_given_shape(log_scale: float, given: tuple[GivenW, float, float, Vector]) -> float:
    """With f = Aw and r = b - f, it is also given rᵀf, fᵀf and room for another w."""
    (hyperprior, mixture, w, local, dof, rss, old_sigma, old_scale), cross, square, stretched = given
    scale = math.exp(log_scale)
    sigma = _sigma_at(hyperprior, old_sigma, scale)
    stretch = spread(mixture, sigma * scale) / spread(mixture, old_sigma * old_scale)
    rss -= (stretch - 1) * (2 * cross - (stretch - 1) * square)
    density = log_hyperprior(hyperprior, scale) + log_likelihood(dof, rss, sigma)
    if is_scale_family(mixture):  # then the change in w's prior density cancels the Jacobian
        return density
    for j in range(len(w)):
        stretched[j] = stretch * w[j]
    return (
        density
        + len(w) * math.log(stretch)
        + log_width(mixture, stretched, local, old_sigma * old_scale, sigma * scale)
    )
