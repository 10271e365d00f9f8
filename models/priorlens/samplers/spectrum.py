"""The likelihood with w integrated out, b ~ Normal(0, sigma² (I + tau² A Λ Aᵀ)), at O(n) for each tau."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.lapack import rotate, tridiagonalise
from priorlens.numerics.linalg import copy
from priorlens.numerics.problem import Problem
from priorlens.samplers.hyperparameters import Hyperprior, log_hyperprior, log_likelihood


class Spectrum(NamedTuple):
    """The data b in a basis where A Λ Aᵀ is tridiagonal, which is much quicker to reach than diagonal."""

    diagonal: Vector
    off_diagonal: Vector
    b: Vector
    rss_offset: float
    dof: float


def spectrum_of(problem: Problem) -> Spectrum:
    """The spectrum under the Normal prior, Λ = I."""
    u, s, _ = problem.svd
    return Spectrum(s**2, np.zeros(len(s)), u.T @ problem.b, problem.least_rss, float(problem.dof))


@compiled
def reduce(gram: Matrix, betas: Vector, b: Vector, rss_offset: float, dof: float) -> Spectrum:
    """The spectrum of `gram`. The change of basis is left in `gram` and `betas`, for `solve`."""
    spectrum = Spectrum(np.empty(len(b)), np.zeros(len(b)), np.empty(len(b)), rss_offset, dof)
    tridiagonalise(gram, spectrum.diagonal, spectrum.off_diagonal, betas)
    return with_response(spectrum, gram, betas, b, rss_offset)


@compiled
def with_response(spectrum: Spectrum, gram: Matrix, betas: Vector, b: Vector, rss_offset: float) -> Spectrum:
    """It overwrites the spectrum's own."""
    copy(spectrum.b, b)
    rotate(gram, betas, spectrum.b, True)
    return Spectrum(spectrum.diagonal, spectrum.off_diagonal, spectrum.b, rss_offset, spectrum.dof)


@compiled
def solve(gram: Matrix, betas: Vector, spectrum: Spectrum, scale: float, x: Vector) -> None:
    """Overwrite x with (I + tau² A Λ Aᵀ)⁻¹ x."""
    rotate(gram, betas, x, True)
    square = scale * scale
    pivots = np.empty(len(x))
    pivots[0] = 1 + square * spectrum.diagonal[0]
    for i in range(1, len(x)):
        link = square * spectrum.off_diagonal[i - 1]
        x[i] -= link / pivots[i - 1] * x[i - 1]
        pivots[i] = _next_pivot(square * spectrum.diagonal[i], link, pivots[i - 1])
    x[-1] /= pivots[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - square * spectrum.off_diagonal[i] * x[i + 1]) / pivots[i]
    rotate(gram, betas, x, False)


@compiled
def determinant_and_rss(spectrum: Spectrum, scale: float) -> tuple[float, float]:
    """With M = I + tau² A Λ Aᵀ: log det M, and rss_offset + bᵀM⁻¹b, which is the least penalised RSS."""
    log_determinant, product, rss = 0.0, 1.0, spectrum.rss_offset
    pivot, link, solved = 1.0, 0.0, 0.0
    for i in range(len(spectrum.b)):
        solved = spectrum.b[i] - link / pivot * solved
        pivot = _next_pivot(scale * scale * spectrum.diagonal[i], link, pivot)
        link = scale * scale * spectrum.off_diagonal[i]
        rss += solved * solved / pivot
        product *= pivot
        if product > 1e100:  # one logarithm serves many factors
            log_determinant, product = log_determinant + math.log(product), 1.0
    return log_determinant + math.log(product), rss


@compiled
def _next_pivot(diagonal: float, link: float, pivot: float) -> float:
    """A step of the LDLᵀ factorisation of I + T. Only rounding could take a pivot below 1."""
    return 1 + max(diagonal - link * link / pivot, 0.0)


@compiled
def log_joint(hyperprior: Hyperprior, spectrum: Spectrum, sigma: float, scale: float) -> float:
    """The posterior of log tau and log sigma, up to a constant. Sigma is integrated out if given as 0."""
    log_determinant, rss = determinant_and_rss(spectrum, scale)
    return log_hyperprior(hyperprior, scale) - log_determinant / 2 + log_likelihood(spectrum.dof, rss, sigma)


@compiled
def log_marginal(log_scale: float, given: tuple[Hyperprior, Spectrum]) -> float:
    """The posterior of log tau, up to a constant, with any free sigma integrated out."""
    hyperprior, spectrum = given
    scale = math.exp(log_scale)
    return log_joint(hyperprior, spectrum, hyperprior.sigma + hyperprior.tie * scale, scale)


@compiled
def on_grid(log_scales: Vector, hyperprior: Hyperprior, spectrum: Spectrum) -> Vector:
    density = np.empty(len(log_scales))
    for i in range(len(log_scales)):
        density[i] = log_marginal(log_scales[i], (hyperprior, spectrum))
    return density
