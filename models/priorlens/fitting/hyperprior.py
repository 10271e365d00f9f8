"""From the alpha, scale or sigma that the user gave to the prior of tau and sigma."""

from dataclasses import replace

from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import FLAT, Fixed, Learned, ScalePrior, Tied
from priorlens.errors import InputError
from priorlens.fitting.model import Model
from priorlens.fitting.settings import Settings
from priorlens.numerics.design import Design

# The sd of eta beyond which a learned or heavy-tailed prior falls away, so that separable classes have a posterior.
LARGEST_ETA_SD = 20.0


def learned_on(design: Design, prior: Prior) -> Learned:
    return Learned(prior.cauchy_width(design), int(design.outsized.sum()))


def scale_prior_for(model: Model, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
    """The prior of tau and sigma, given any alpha, and what the user must know. Refuses an improper posterior."""
    design, likelihood, prior = model.design, model.likelihood, settings.prior
    if prior.sparse and not likelihood.takes_subsets:
        raise InputError(
            f'The {likelihood.name} likelihood has no spike-and-slab sampler. Its sparse prior is "horseshoe".'
        )
    if prior.sparse and model.layout.priors.size:
        raise InputError('The spike and slab takes no term_priors. The sparse priors "additive" and "horseshoe" do.')
    if not model.layout.shared.any():
        alpha, settings = 0.0, replace(settings, scale=None)
    if likelihood.width_parameter is None:
        return _without_sigma(design, settings, alpha), []

    sigma, problem, notes = likelihood.fixed.get("sigma"), design.problem, []
    problem = problem.given(problem.priors.means)
    if alpha == 0 and problem.saturates and (problem.wide or sigma is None):
        raise InputError(
            f"With alpha 0, {problem.size:,} terms can fit these rows exactly whatever the "
            "target is, so there is no posterior. Give a positive alpha, or leave it out to have it learned."
        )
    if design.factor.distinct < design.factor.count and sigma is None:
        notes.append("Repeated rows add weight, but with so few distinct rows for the terms they say nothing of sigma.")
    if isinstance(likelihood, GLMLikelihood):
        if sigma is None and is_noiseless(design):
            raise InputError(
                f"The target is an exact linear function of the columns, so it has no {likelihood.name} noise."
            )
    elif is_noiseless(design):
        if model.dependence is not None:
            raise InputError(
                "The target is an exact linear function of the columns, so there is no noise to be dependent."
            )
        subject = "The target's logarithm" if likelihood.log_link else "The target"
        notes.append(f"{subject} is an exact linear function of the columns: there is no noise to infer.")
        if sigma is None and (settings.learned or alpha == 0):
            return ScalePrior(FLAT), notes
        notes[-1] += " The intervals reflect only the penalty or sigma that was given."
    return ScalePrior(_tau(design, settings, alpha, sigma), sigma), notes


def is_noiseless(design: Design) -> bool:
    return design.fits_exactly() and not design.problem.saturates


def _tau(design: Design, settings: Settings, alpha: float | None, sigma: float | None) -> Learned | Fixed | Tied:
    if settings.scale is not None:
        return Fixed(settings.scale)
    if alpha is None:
        return learned_on(design, settings.prior)
    if alpha == 0:
        return FLAT
    constant, power = settings.prior.penalised().scale(alpha, design.factor.weight)
    if power and sigma is None:
        return Tied(1 / constant)
    return Fixed(float(constant * (sigma or 1.0) ** power))


def _without_sigma(design: Design, settings: Settings, alpha: float | None) -> ScalePrior:
    tau = _tau(design, settings, alpha, 1.0)
    if isinstance(tau, Learned):
        # Each free coefficient has a range that grows with tau. This leaves tau a finite variance even so.
        free = design.layout.intercept + len(design.free_target)
        tau = replace(tau, tail_scale=LARGEST_ETA_SD * settings.prior.unit_width(design), tail_power=free + 3)
    damping = 1 / (design.factor.weight * LARGEST_ETA_SD**2) if settings.prior.heavy_tailed else 0.0
    return ScalePrior(tau, 1.0, damping)
