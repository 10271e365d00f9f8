"""How sigma and the scale tau are set, and their posterior with the coefficients integrated out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorlens.base.arrays import Array, Matrix, Vector
from priorlens.base.jit import compiled, inlined
from priorlens.base.linalg import copy


class Hyper(NamedTuple):
    """Exactly one of the first three is positive, and says what sets tau.

    cauchy: tau ~ HalfCauchy(cauchy).
    scale: tau is this number. It is infinite for a flat prior.
    tie: sigma = tie·tau, which holds an L1 penalty fixed while sigma varies.
    sigma: its fixed value, or 0 for p(sigma) ∝ 1/sigma.
    """

    cauchy: float = 0.0
    scale: float = 0.0
    tie: float = 0.0
    sigma: float = 0.0


class Draws(NamedTuple):
    """Posterior draws on the fitted scale, by chain and draw."""

    w: Array
    sigma: Array
    scale: Array

    @staticmethod
    def empty(chains: int, draws: int, size: int) -> "Draws":
        return Draws(np.empty((chains, draws, size)), np.empty((chains, draws)), np.empty((chains, draws)))


class Spectrum(NamedTuple):
    """The data b in a basis where A Λ Aᵀ is tridiagonal. Their covariance is sigma² (I + tau² A Λ Aᵀ).

    That form takes a fraction of the time of an eigendecomposition, and each tau still costs only O(n).
    """

    diagonal: Vector
    beside: Vector
    b: Vector
    floor: float
    dof: float


@compiled
def log_hyperprior(hyper: Hyper, scale: float) -> float:
    """The density of log tau. When tau is tied to sigma it is flat, as that of log sigma is."""
    if hyper.cauchy == 0:
        return 0.0
    return math.log(2 / math.pi / (scale / hyper.cauchy + hyper.cauchy / scale))


@compiled
def determinant_and_rss(spectrum: Spectrum, scale: float) -> tuple[float, float]:
    """With M = I + tau² A Λ Aᵀ: log det M, and floor + bᵀM⁻¹b, which is the least penalised RSS."""
    log_determinant, product, rss = 0.0, 1.0, spectrum.floor
    pivot, link, carried = 1.0, 0.0, 0.0
    for i in range(len(spectrum.b)):
        carried = spectrum.b[i] - link / pivot * carried
        pivot = next_pivot(scale * scale * spectrum.diagonal[i], link, pivot)
        link = scale * scale * spectrum.beside[i]
        rss += carried * carried / pivot
        product *= pivot
        if product > 1e100:  # one logarithm serves many factors
            log_determinant, product = log_determinant + math.log(product), 1.0
    return log_determinant + math.log(product), rss


@compiled
def next_pivot(diagonal: float, link: float, pivot: float) -> float:
    """A step of the LDLᵀ factorisation of I + T. Only rounding could take a pivot below 1."""
    return 1 + max(diagonal - link * link / pivot, 0.0)


@compiled
def log_marginal(log_scale: float, given: tuple[Hyper, Spectrum]) -> float:
    """The posterior of log tau, up to a constant, with w and any free sigma integrated out."""
    hyper, spectrum = given
    scale = math.exp(log_scale)
    log_determinant, rss = determinant_and_rss(spectrum, scale)
    density = log_hyperprior(hyper, scale) - log_determinant / 2
    sigma = hyper.sigma + hyper.tie * scale
    if sigma == 0:
        return density - spectrum.dof / 2 * math.log(rss)
    return density + log_likelihood(spectrum.dof, rss, sigma)


@compiled
def log_likelihood(dof: float, rss: float, sigma: float) -> float:
    return -dof * math.log(sigma) - rss / (2 * sigma * sigma)


@compiled
def draw_sigma(rng: np.random.Generator, hyper: Hyper, scale: float, dof: float, rss: float) -> float:
    """Sigma given tau, with w integrated out, where `rss` is the least penalised RSS."""
    if hyper.sigma + hyper.tie > 0:
        return hyper.sigma + hyper.tie * scale
    return math.sqrt(rss / (2 * rng.standard_gamma(dof / 2)))


@compiled
def keep(kept: tuple[Matrix, Vector, Vector], step: int, thin: int, w: Vector, sigma: float, scale: float) -> None:
    """Store the state after every `thin`-th sweep."""
    if (step + 1) % thin == 0:
        copy(kept[0][step // thin], w)
        kept[1][step // thin], kept[2][step // thin] = sigma, scale


@inlined
def slice_step(
    rng: np.random.Generator, density: Callable[[float, Any], float], x: float, width: float, given: Any
) -> float:
    """One update of x under the log density `density(x, given)`, by stepping out and shrinking (Neal 2003)."""
    height = density(x, given) - rng.standard_exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = int(32 * rng.random())
    steps_right = 31 - steps_left
    while steps_left > 0 and density(left, given) > height:
        left, steps_left = left - width, steps_left - 1
    while steps_right > 0 and density(right, given) > height:
        right, steps_right = right + width, steps_right - 1
    result = x
    while right - left > 1e-15 * width:
        proposal = left + (right - left) * rng.random()
        if density(proposal, given) > height:
            result = proposal
            break
        if proposal < x:
            left = proposal
        elif proposal > x:
            right = proposal
        else:
            break
    return result
