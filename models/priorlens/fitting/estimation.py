"""From a model and settings to a posterior and its mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import FLAT, ScalePrior, Tied
from priorlens.errors import InputError
from priorlens.fitting.cross_validation import Split, cross_validate
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import Model
from priorlens.fitting.result import Point
from priorlens.fitting.settings import Settings
from priorlens.fitting.whitened import Whitened
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.threads import Progress
from priorlens.samplers.posterior import Posterior, until_converged


@dataclass(frozen=True)
class Estimate:
    """Its `model` holds the point's parameters."""

    model: Model
    prior: Prior
    point: Point
    posterior: Posterior
    scale_prior: ScalePrior
    notes: tuple[str, ...]


def estimate(
    model: Model,
    settings: Settings,
    splits: Callable[[], Sequence[Split]],
    progress: Progress,
    watched: Matrix | None = None,
) -> Estimate:
    """`splits` is called only if alpha is to be cross-validated. `watched` is as in `until_converged`."""
    prior, sampling, notes = settings.prior, settings.sampling, []
    if settings.alpha == "cv":
        progress("cross-validating", 0.0)
        curve = cross_validate(model, prior.penalised(), splits())
        alpha: float | None = curve.best
        if curve.limit:
            notes.append(
                f"Cross-validation's optimum is at {curve.limit}: its error is least at the end of the range, "
                f"where the fit has stopped changing. That end, alpha = {alpha:.3g}, is used."
            )
    else:
        alpha = settings.alpha
    scale_prior, remarks = model.scale_prior(settings, alpha)
    # Each chain has its own random stream, so the draws do not depend on the number of cores.
    own_rng, *rngs = np.random.Generator(np.random.SFC64(sampling.seed)).spawn(sampling.chains + 1)
    sampler = model.sampler(settings, scale_prior, rngs)
    posterior = until_converged(sampler, partial(model.to_user, rng=own_rng), sampling, progress, watched)

    posterior = model.with_latent(posterior, own_rng)
    parameters = {name: float(np.median(draws)) for name, draws in posterior.parameters.items()}
    unit = float(model.likelihood.unit(parameters))
    scale = unit / scale_prior.tau.ratio if isinstance(scale_prior.tau, Tied) else float(np.median(posterior.scale))
    model = model.at(parameters, None if model.likelihood.convex else posterior.mean)
    if len(parameters) > 1 and scale_prior.sigma is None and _has_no_noise(model, unit):
        raise InputError(
            "Sigma falls to zero, so there is no posterior: many rows are fitted exactly, because their targets are "
            "equal or are fixed by their group. Choose another likelihood, or give sigma."
        )
    if scale_prior.tau == FLAT:
        alpha = 0.0
    elif 0 < unit * scale < np.inf:
        prior = prior.anchored(unit * scale)
    else:
        raise InputError("Sampling broke down: the draws of sigma or tau are not finite. Try fixing sigma.")
    if prior.has_mode:
        if alpha is None:
            alpha = float(prior.penalised().alpha(np.asarray(unit), np.asarray(scale), model.weight))
        mode = model.modes(prior.penalised(), [alpha])
        latent = model.latent(mode)
        point = Point(
            mode.coef[0], float(mode.intercept[0]), alpha, scale, parameters, None if latent is None else latent[0]
        )
    else:
        point = Point(np.full(len(model.layout.penalised), np.nan), np.nan, np.nan, scale, parameters)
    return Estimate(model, prior, point, posterior, scale_prior, (*notes, *remarks))


def _has_no_noise(model: Model, sigma: float) -> bool:
    """Beside a spread of the target that outliers do not inflate."""
    assert isinstance(model, GLM | Whitened)
    spread = model.likelihood.eta_sd(model.rows, float(model.design.factor.sd[-1]))
    return bool(sigma < 1e-8 * spread * np.sqrt(model.design.factor.precision))
