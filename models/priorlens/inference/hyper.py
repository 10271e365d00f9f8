"""How sigma and the scale tau are set, and the pieces that every sampler uses to draw them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorlens.base.arrays import Array, Matrix, Vector
from priorlens.base.jit import compiled, inlined
from priorlens.base.linalg import copy
from priorlens.data.design import Design


class Hyper(NamedTuple):
    """Exactly one of the first three is positive, and says what sets tau.

    cauchy: tau ~ HalfCauchy(cauchy).
    scale: tau is this number. It is infinite for a flat prior.
    tie: sigma = tie·tau, which holds an L1 penalty fixed while sigma varies.
    sigma: its fixed value, or 0 for p(sigma) ∝ 1/sigma.
    outsized: the number k of columns in outsized units. Their coefficients are tiny, and each would pull tau
        down by a factor 1/tau, to where it switches off every other term. The half-Cauchy density is
        multiplied by (tau/√(tau² + cauchy²))^k, which cancels that pull.
    """

    cauchy: float = 0.0
    scale: float = 0.0
    tie: float = 0.0
    sigma: float = 0.0
    outsized: float = 0.0

    @staticmethod
    def learned(design: Design, cauchy: float, sigma: float | None = None) -> "Hyper":
        return Hyper(cauchy=cauchy, sigma=sigma or 0.0, outsized=float(design.outsized.sum()))


class Draws(NamedTuple):
    """Posterior draws on the fitted scale, by chain and draw."""

    w: Array
    sigma: Array
    scale: Array

    @staticmethod
    def empty(chains: int, draws: int, size: int) -> "Draws":
        return Draws(np.empty((chains, draws, size)), np.empty((chains, draws)), np.empty((chains, draws)))


class Kept(NamedTuple):
    """Where one chain stores its draws. `vectors` takes the local variables if `local`, and otherwise w."""

    vectors: Matrix
    sigma: Vector
    scale: Vector
    local: bool


@compiled
def log_hyperprior(hyper: Hyper, scale: float) -> float:
    """The density of log tau. When tau is tied to sigma it is flat, as that of log sigma is."""
    if hyper.cauchy == 0:
        return 0.0
    density = math.log(2 / math.pi / (scale / hyper.cauchy + hyper.cauchy / scale))
    k = hyper.outsized
    if k > 0:
        density += math.lgamma(k / 2 + 1) - math.lgamma(k / 2 + 0.5) + math.log(math.pi) / 2
        density -= k * math.log(math.hypot(1, hyper.cauchy / scale))
    return density


@compiled
def log_likelihood(dof: float, rss: float, sigma: float) -> float:
    """Up to a constant. Sigma is integrated out if it is given as 0."""
    if sigma == 0:
        return -dof / 2 * math.log(rss)
    return -dof * math.log(sigma) - rss / (2 * sigma * sigma)


@compiled
def draw_sigma(rng: np.random.Generator, hyper: Hyper, scale: float, dof: float, rss: float) -> float:
    """Sigma given tau, with w integrated out, where `rss` is the least penalised RSS."""
    if hyper.sigma + hyper.tie > 0:
        return hyper.sigma + hyper.tie * scale
    return math.sqrt(rss / (2 * rng.standard_gamma(dof / 2)))


@compiled
def keep(kept: Kept, step: int, thin: int, w: Vector, local: Vector, sigma: float, scale: float) -> None:
    """Store the state after every `thin`-th sweep."""
    if (step + 1) % thin == 0:
        copy(kept.vectors[step // thin], local if kept.local else w)
        kept.sigma[step // thin], kept.scale[step // thin] = sigma, scale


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
