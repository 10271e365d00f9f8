"""From summarised rows and settings to a posterior and its mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorlens.analysis.cross_validation import Split, cross_validate
from priorlens.analysis.paths import modes
from priorlens.analysis.settings import Settings
from priorlens.base.arrays import Matrix, Vector
from priorlens.base.errors import InputError
from priorlens.base.threads import Progress
from priorlens.data.design import Design
from priorlens.data.problem import Penalty
from priorlens.inference.diagnostics import Mixing
from priorlens.inference.hyper import Hyper
from priorlens.inference.posterior import Posterior, sample
from priorlens.priors import Prior
from priorlens.solvers.minimisers import minimisers


@dataclass(frozen=True)
class Point:
    """The mode in the user's units, with sigma and the scale at which it is the mode, and the alpha it solves."""

    coef: Vector
    intercept: float
    alpha: float
    sigma: float
    scale: float


@dataclass(frozen=True)
class Estimate:
    prior: Prior
    point: Point
    posterior: Posterior
    hyper: Hyper
    notes: tuple[str, ...]


def estimate(
    design: Design,
    settings: Settings,
    splits: Callable[[], Sequence[Split]],
    progress: Progress,
    watched: Matrix | None = None,
) -> Estimate:
    """`splits` is called only if alpha is to be cross-validated. `watched` is as in `sample`."""
    prior, problem = settings.prior, design.problem
    notes = []
    if settings.alpha == "cv":
        progress("cross-validating", 0.0)
        curve = cross_validate(design, prior.penalised(), splits())
        alpha: float | None = curve.best
        if curve.limit:
            notes.append(
                f"Cross-validation's optimum is at {curve.limit}: its error is least at the end of the range, "
                f"where the fit has stopped changing. That end, alpha = {alpha:.3g}, is used."
            )
    else:
        alpha = settings.alpha

    if alpha == 0 and problem.saturates and (problem.wide or settings.sigma is None):
        raise InputError(
            f"With alpha 0, {problem.size:,} terms fit these {design.factor.distinct:,.0f} rows exactly whatever the "
            "target is, so there is no posterior. Give a positive alpha, or leave it out to have it learned."
        )
    if design.factor.distinct < design.factor.count and settings.sigma is None:
        notes.append("Repeated rows add weight, but with so few distinct rows for the terms they say nothing of sigma.")
    if design.fits_exactly() and not problem.saturates:
        notes.append("The target is an exact linear function of the columns: there is no noise to infer.")
        if settings.sigma is None and (settings.learned or alpha == 0):
            return _without_noise(design, settings, notes)
        notes[-1] += " The intervals reflect only the penalty or sigma that was given."

    hyper = _hyper(design, settings, alpha)
    posterior = sample(design, prior, hyper, settings.sampling, progress, watched)
    sigma = float(np.median(posterior.sigma))
    scale = sigma / hyper.tie if hyper.tie else float(np.median(posterior.scale))
    if not 0 < sigma * scale <= np.inf:
        raise InputError("Sampling broke down: the draws of sigma or tau are not finite. Try fixing sigma.")
    prior = prior.anchored(sigma * scale)
    if not prior.has_mode:
        no_point = Point(np.full(len(design.scales), np.nan), np.nan, np.nan, sigma, scale)
        return Estimate(prior, no_point, posterior, hyper, tuple(notes))
    if alpha is None:
        alpha = float(prior.penalised().alpha(np.asarray(sigma), np.asarray(scale), problem.weight))
    coef, intercept = design.to_user(modes(design, prior.penalised(), np.array([alpha])))
    return Estimate(prior, Point(coef[0], float(intercept[0]), alpha, sigma, scale), posterior, hyper, tuple(notes))


def _hyper(design: Design, settings: Settings, alpha: float | None) -> Hyper:
    sigma = settings.sigma or 0.0
    if settings.scale is not None:
        return Hyper(scale=settings.scale, sigma=sigma)
    if alpha is None:
        return Hyper.learned(design, settings.prior.cauchy_width(design), sigma)
    if alpha == 0:
        return Hyper(scale=np.inf, sigma=sigma)
    constant, power = settings.prior.penalised().scale(alpha, design.problem.weight)
    if power and not sigma:
        return Hyper(tie=1 / constant)
    return Hyper(scale=float(constant * sigma**power), sigma=sigma)


def _without_noise(design: Design, settings: Settings, notes: list[str]) -> Estimate:
    """As sigma goes to zero, the posterior closes in on the least-squares fit."""
    coef, intercept = design.to_user(minimisers(design.problem, [Penalty(0.0, 0.0)]))
    shape = (settings.sampling.chains, settings.sampling.draws)
    posterior = Posterior(
        np.tile(coef[0], (*shape, 1)),
        np.full(shape, intercept[0]),
        np.zeros(shape),
        np.full(shape, np.inf),
        Mixing(*np.full((3, coef.shape[1] + 3), np.nan)),
        method="none",
    )
    return Estimate(
        settings.prior,
        Point(coef[0], float(intercept[0]), 0.0, 0.0, np.inf),
        posterior,
        Hyper(scale=np.inf),
        tuple(notes),
    )
