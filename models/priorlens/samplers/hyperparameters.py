"""The pieces with which compiled samplers draw sigma and the scale tau."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture, log_width
from priorlens.distributions.scale_prior import Fixed, Learned, ScalePrior, Tied
from priorlens.numerics.arrays import Vector
from priorlens.numerics.jit import inlined, lean


class Hyperprior(NamedTuple):
    """A `ScalePrior` as compiled code takes it.

    Tau is learned, with the prior that `Learned` describes; or is fixed; or else is tied, as sigma/`tie`. Sigma is
    free, or tied, or else is fixed at `sigma`. A number that does not apply is 0.
    """

    tau_is_learned: bool
    tau_is_fixed: bool
    is_tied: bool
    sigma_is_free: bool
    sigma: float
    tie: float
    cauchy: float
    outsized: float
    tail_scale: float
    tail_power: float

    @staticmethod
    def of(scale_prior: ScalePrior) -> "Hyperprior":
        tau = scale_prior.tau
        learned = tau if isinstance(tau, Learned) else Learned(0.0, tail_scale=0.0)
        return Hyperprior(
            tau_is_learned=isinstance(tau, Learned),
            tau_is_fixed=isinstance(tau, Fixed),
            is_tied=isinstance(tau, Tied),
            sigma_is_free=scale_prior.sigma_is_free,
            sigma=float(scale_prior.sigma or 0),
            tie=float(tau.ratio) if isinstance(tau, Tied) else 0.0,
            cauchy=float(learned.cauchy),
            outsized=float(learned.outsized),
            tail_scale=float(learned.tail_scale),
            tail_power=float(learned.tail_power),
        )


@lean
def log_hyperprior(hyperprior: Hyperprior, scale: float) -> float:
    """The density of log tau. When tau is tied to sigma it is flat, as that of log sigma is."""
    if not hyperprior.tau_is_learned:
        return 0.0
    density = math.log(2 / math.pi / (scale / hyperprior.cauchy + hyperprior.cauchy / scale))
    k = hyperprior.outsized
    if k > 0:
        density += math.lgamma(k / 2 + 1) - math.lgamma(k / 2 + 0.5) + math.log(math.pi) / 2
        density -= k * math.log(math.hypot(1, hyperprior.cauchy / scale))
    if hyperprior.tail_power > 0:  # not normalised, since no evidence is computed with it
        density -= hyperprior.tail_power * math.log(math.hypot(1, scale / hyperprior.tail_scale))
    return density


@lean
def log_likelihood(dof: float, rss: float, sigma: float) -> float:
    """The Normal log likelihood, up to a constant. Sigma is integrated out if it is given as 0."""
    if sigma == 0:
        return -dof / 2 * math.log(rss)
    return -dof * math.log(sigma) - rss / (2 * sigma * sigma)


@lean
def log_likelihood_ratio(dof: float, sigma: float, growth: float, rss: float, fall: float) -> float:
    """The change in the log likelihood with w integrated out, when det(I + tau²·AΛAᵀ) is multiplied by `growth`.

    The least penalised `rss` then drops by `fall`. Sigma is integrated out if it is given as 0. Where rounding has made
    either negative the result is NaN, which fails every Metropolis test.
    """
    misfit = -fall / sigma**2 if sigma > 0 else dof * math.log1p(-fall / rss)
    return -(math.log(growth) + misfit) / 2


@lean
def draw_sigma(rng: np.random.Generator, hyperprior: Hyperprior, scale: float, dof: float, rss: float) -> float:
    """Sigma given tau, with w integrated out, where `rss` is the least penalised RSS."""
    if not hyperprior.sigma_is_free:
        return hyperprior.tie * scale if hyperprior.is_tied else hyperprior.sigma
    return math.sqrt(rss / (2 * rng.standard_gamma(dof / 2)))


@lean
def acceptance_probability(log_ratio: float) -> float:
    """min(1, ratio), for a Metropolis proposal. It is 0 if the ratio is NaN."""
    return math.exp(min(log_ratio, 0.0)) if log_ratio > -50 else 0.0


class GivenW(NamedTuple):
    """What sigma and tau are conditional on, and their present values."""

    hyperprior: Hyperprior
    mixture: Mixture
    w: Vector
    local: Vector
    dof: float
    rss: float
    sigma: float
    scale: float


@lean
def draw_given_w(rng: np.random.Generator, at: GivenW, of_sigma: int, of_scale: int) -> tuple[float, float]:
    """Sigma and tau, each multiplied by its own power of one factor."""
    information = of_sigma * at.dof + (of_sigma + of_scale) * len(at.w) / 2
    t = slice_step(rng, _log_given_w, 0.0, 3 / math.sqrt(information), (at, of_sigma, of_scale))
    return at.sigma * math.exp(of_sigma * t), at.scale * math.exp(of_scale * t)


@lean
def _log_given_w(t: float, given: tuple[GivenW, int, int]) -> float:
    at, of_sigma, of_scale = given
    factor = math.exp(t)
    sigma, scale = at.sigma * factor**of_sigma, at.scale * factor**of_scale
    density = log_hyperprior(at.hyperprior, scale)
    if of_sigma:
        density += log_likelihood(at.dof, at.rss, sigma)
    if of_sigma + of_scale:
        density += log_width(at.mixture, at.w, at.local, at.sigma * at.scale, sigma * scale)
    return density


@inlined
def slice_step(
    rng: np.random.Generator, density: Callable[[float, Any], float], x: float, width: float, given: Any
) -> float:
    """One update of x under the log density `density(x, given)`, by stepping out and shrinking (Neal 2003)."""
    logp = density(x, given) - rng.standard_exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = int(32 * rng.random())
    steps_right = 31 - steps_left
    while steps_left > 0 and density(left, given) > logp:
        left, steps_left = left - width, steps_left - 1
    while steps_right > 0 and density(right, given) > logp:
        right, steps_right = right + width, steps_right - 1
    result = x
    while right - left > 1e-15 * width:
        proposal = left + (right - left) * rng.random()
        if density(proposal, given) > logp:
            result = proposal
            break
        if proposal < x:
            left = proposal
        elif proposal > x:
            right = proposal
        else:
            break
    return result
