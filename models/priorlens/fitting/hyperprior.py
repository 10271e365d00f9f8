"""From what the user said of the prior's strength to what samplers take."""

from dataclasses import replace

import numpy as np

from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import Fixed, Learned, ScalePrior, Tied
from priorlens.errors import InputError
from priorlens.fitting.settings import Settings
from priorlens.numerics.design import Design

# The sd of eta beyond which a learned or heavy-tailed prior falls away, so that separable classes have a posterior.
REACH = 20.0


def learned_on(design: Design, prior: Prior) -> Learned:
    return Learned(prior.cauchy_width(design), int(design.outsized.sum()))


def strength_of(design: Design, settings: Settings, alpha: float | None, sigma: float | None) -> ScalePrior:
    """`sigma` is as in `ScalePrior`."""
    if settings.scale is not None:
        return ScalePrior(Fixed(settings.scale), sigma)
    if alpha is None:
        return ScalePrior(learned_on(design, settings.prior), sigma)
    constant, power = settings.prior.penalised().scale(alpha, design.factor.weight) if alpha else (np.inf, 0)
    tau = Tied(1 / constant) if power and sigma is None else Fixed(float(constant * (sigma or 1.0) ** power))
    return ScalePrior(tau, sigma)


def bounded_strength(design: Design, settings: Settings, alpha: float | None, free: int) -> ScalePrior:
    """For a likelihood that has no sigma, with so many `free` coefficients."""
    tau = strength_of(design, settings, alpha, 1.0).tau
    if isinstance(tau, Learned):
        # Each free coefficient has a range that grows with tau. This leaves tau a finite variance even so.
        tau = replace(tau, reach=REACH * settings.prior.unit_width(design), fall=free + 3)
    return ScalePrior(tau, 1.0, settings.prior.heavy_tailed / (design.factor.weight * REACH**2))


def require_sampler(prior: Prior, likelihood: Likelihood) -> None:
    if prior.sparse and not likelihood.takes_subsets:
        raise InputError(
            f'The {likelihood.name} likelihood has no spike-and-slab sampler. Its sparse prior is "horseshoe".'
        )


def require_residuals(design: Design, alpha: float | None, sigma: float | None) -> None:
    problem = design.problem
    if alpha == 0 and problem.saturates and (problem.wide or sigma is None):
        raise InputError(
            f"With alpha 0, {problem.size:,} terms can fit these rows exactly whatever the "
            "target is, so there is no posterior. Give a positive alpha, or leave it out to have it learned."
        )


def is_noiseless(design: Design) -> bool:
    return design.fits_exactly() and not design.problem.saturates
