"""From a dataset to its model, and from that to a posterior and its mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior, Prior
from priorlens.distributions.registry import dependence_of, likelihood_for
from priorlens.distributions.scale_prior import FLAT, ScalePrior, Tied
from priorlens.errors import InputError
from priorlens.fitting.cross_validation import Split, cross_validate
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.hyperprior import scale_prior_for
from priorlens.fitting.kernels import choose_sampler, with_pilot_parameters
from priorlens.fitting.model import Model
from priorlens.fitting.result import Point
from priorlens.fitting.settings import Settings
from priorlens.fitting.streamed import Streamed
from priorlens.limits import LARGEST_OFFSET
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import latent_every
from priorlens.samplers.posterior import Posterior, sample


@dataclass(frozen=True)
class Estimate:
    """Its `model` holds the point's parameters."""

    model: Model
    prior: Prior
    point: Point
    posterior: Posterior
    scale_prior: ScalePrior
    notes: tuple[str, ...]


def model_of(data: Dataset, layout: Layout, asked: Likelihood) -> Model:
    """The one place that decides which kind of model the table's own terms have."""
    likelihood, rows, kind = checked_likelihood(data, asked), data.rows, dependence_of(data.encoding)
    if not isinstance(likelihood, GLMLikelihood):
        return Gaussian(
            likelihood=likelihood, layout=layout, factor=data.factor, dependence=kind(rows) if kind else None
        )
    if not data.in_memory:
        return Streamed.of(data, likelihood, layout)
    return GLM(likelihood=likelihood, layout=layout, rows=rows, terms=data.encoding.terms, grouped=kind is Groups)


def checked_likelihood(data: Dataset, asked: Likelihood) -> Likelihood:
    """With any classes that the target has. It must suit the rows' groups, order and offset."""
    likelihood, rows, kind = likelihood_for(asked, data.classes), data.rows, dependence_of(data.encoding)
    if kind is Groups and likelihood.width_parameter and _largest_group(data) <= 1:
        raise InputError("Every group has one row, so the groups' intercepts cannot be told from the noise.")
    if kind is AR1 and np.any(rows.weights != 1):
        raise InputError(
            "ordered takes no weights, since a count of rows has no place in time. Precisions it does take."
        )
    if likelihood.ratio and np.ptp(rows.offset) > LARGEST_OFFSET:
        raise InputError(
            f"The offset runs from {rows.offset.min():g} to {rows.offset.max():g}, but it is added on the log scale. "
            'Give the logarithm of the exposure: in the command, --offset "log(COLUMN)".'
        )
    if kind is AR1 and isinstance(likelihood, GLMLikelihood):
        raise InputError(
            f"ordered is for the normal and log-normal likelihoods only, and this fit is {likelihood.name}."
        )
    return likelihood


def _largest_group(data: Dataset) -> float:
    return float(np.bincount(data.rows.group, data.rows.weights if data.weights.are_counts else None).max())


def estimate(
    model: Model,
    settings: Settings,
    splits: Callable[[], Sequence[Split]],
    progress: Progress,
    watched: Matrix | None = None,
) -> Estimate:
    """`splits` is called only if alpha is to be cross-validated. `watched` is as in `sample`."""
    prior, sampling, notes = settings.prior, settings.sampling, []
    if settings.alpha == "cv":
        progress("cross-validating", 0.0)
        curve = cross_validate(with_pilot_parameters(model), prior.penalised(), splits())
        alpha: float | None = curve.best
        if curve.limit:
            notes.append(
                f"Cross-validation's optimum is at {curve.limit}: its error is least at the end of the range, "
                f"where the fit has stopped changing. That end, alpha = {alpha:.3g}, is used."
            )
    else:
        alpha = settings.alpha
    scale_prior, remarks = scale_prior_for(model, settings, alpha)

    # Each chain has its own random stream, so the draws do not depend on the number of cores.
    rng, *rngs = np.random.Generator(np.random.SFC64(sampling.seed)).spawn(sampling.chains + 1)
    sampler, to_user = choose_sampler(model, settings, scale_prior, rngs, rng)
    posterior = sample(sampler, to_user, sampling, progress, watched)
    if isinstance(model, Gaussian) and model.dependence is not None:
        posterior = _with_latent(posterior, model.dependence, rng)
    if isinstance(model, Gaussian) and model.working_factor is not None:
        # A GLM's approximation has no sigma of its own, and holds the parameters that it was made at.
        held = {name: np.full(posterior.scale.shape, value) for name, value in model.parameters.items()}
        posterior = replace(posterior, parameters=held)

    # The mode holds tau and the auxiliary parameters at their posterior medians.
    parameters = {name: float(np.median(draws)) for name, draws in posterior.parameters.items()}
    unit = float(model.likelihood.unit(parameters))
    scale = unit / scale_prior.tau.ratio if isinstance(scale_prior.tau, Tied) else float(np.median(posterior.scale))
    if model.has_aux_params and scale_prior.sigma is None:
        _require_noise(model, unit)
    if scale_prior.tau == FLAT:
        alpha = 0.0
    elif 0 < unit * scale < np.inf:
        prior = prior.anchored(unit * scale)
    else:
        raise InputError("Sampling broke down: the draws of sigma or tau are not finite. Try fixing sigma.")
    model = model.at(parameters, None if model.likelihood.convex else posterior.mean)
    point = _mode(model, prior, alpha, scale, parameters)
    return Estimate(model, prior, point, posterior, scale_prior, (*notes, *remarks))


def _mode(model: Model, prior: Prior, alpha: float | None, scale: float, parameters: dict[str, float]) -> Point:
    if not isinstance(prior, PenalisedPrior):
        return Point(np.full(len(model.layout.penalised), np.nan), np.nan, np.nan, scale, parameters)
    if alpha is None:
        alpha = float(prior.alpha(model.likelihood.unit(parameters), np.asarray(scale), model.weight))
    mode = model.modes(prior, [alpha])
    latent = model.latent(mode)
    intercept = float(mode.intercept[0])
    return Point(mode.coef[0], intercept, alpha, scale, parameters, None if latent is None else latent[0])


def _with_latent(posterior: Posterior, dependence: Dependence, rng: np.random.Generator) -> Posterior:
    """With draws of the groups' intercepts or the last residual, which the Gaussian kernels integrate out."""
    every = latent_every(posterior.scale.size, dependence.size)
    drawn = dependence.latent(*posterior.thinned(every), rng)
    return replace(posterior, latent=drawn.reshape(len(posterior.scale), -1, dependence.size))


def _require_noise(model: Model, sigma: float) -> None:
    """Sigma is judged beside a spread of the target that outliers do not inflate."""
    spread = float(model.design.factor.sd[-1])
    if isinstance(model, GLM):
        spread = model.likelihood.eta_sd(model.rows, spread)
    if sigma < 1e-8 * spread * np.sqrt(model.design.factor.precision):
        raise InputError(
            "Sigma falls to zero, so there is no posterior: many rows are fitted exactly, because their targets are "
            "equal or are fixed by their group. Choose another likelihood, or give sigma."
        )
