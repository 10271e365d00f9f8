"""The evidence: how probable the data were under a model, before they were seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.distributions.likelihood_normal import total_log_density
from priorlens.distributions.prior import Prior
from priorlens.errors import InputError
from priorlens.evaluation.path_sampling import log_evidence, mixture_evidence_at, normal_evidence_at
from priorlens.fitting.gaussian import normal_design
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Design
from priorlens.numerics.threads import serial_blas
from priorlens.options import positive
from priorlens.samplers.spectrum import determinant_and_rss, spectrum_of


@dataclass(frozen=True)
class Evidence:
    """log p(y) = `fit` + `occam`: the log likelihood at the point estimate, and the log Occam factor.

    `se` is the Monte Carlo error, which is 0 for the Normal prior.
    """

    log_evidence: float
    se: float
    fit: float

    @property
    def occam(self) -> float:
        return self.log_evidence - self.fit


def evidence(fit: Trained) -> Evidence:
    """The log marginal likelihood of this fit's model, with whatever it learned integrated out."""
    training = fit.training
    design = normal_design(training.model, "The evidence")
    if fit.posterior.scale.max() == np.inf:
        raise InputError("A flat prior has no evidence: it spreads its probability infinitely thin.")
    require_estimable(design, fit.settings.prior)
    with serial_blas():
        found = log_evidence(design, fit.settings.prior.mixture, training.scale_prior, training.seed)
    point = fit.point.coef if fit.has_mode else fit.coef_draws.mean(axis=0)
    rss = design.problem.rss(design.to_fitted(point))
    return Evidence(*found, float(total_log_density(design.factor, rss, fit.unit)))


def require_estimable(design: Design, prior: Prior) -> None:
    """Refuse the priors whose evidence path sampling cannot give."""
    if prior.sparse:
        raise InputError(f"The {prior.name} prior's evidence is a sum over all subsets, and is not estimated.")
    if design.problem.wide and prior.heavy_tailed:
        raise InputError(
            f"With more terms than rows the {prior.name}'s evidence cannot be estimated reliably: on the path to "
            "it from the Normal prior, the posterior jumps from many small effects to a few large ones."
        )


def evidence_curve(fit: Trained, scales: Sequence[float] | Vector | None = None) -> pd.DataFrame:
    """The log evidence at each tau, with its Monte Carlo error and sigma's estimate there.

    By default tau runs from a tenth of the fit's to ten times it.
    """
    training = fit.training
    if scales is None and not np.isfinite(fit.scale):
        raise InputError("This fit has a flat prior, so say at which scales the evidence is wanted.")
    values = fit.scale * np.logspace(-1, 1, 201) if scales is None else scales
    grid = np.array([positive("scale", scale) for scale in np.ravel(values).tolist()])
    with serial_blas():
        design = normal_design(training.model, "The evidence")
        found = at_scales(design, fit.settings.prior, grid, training.scale_prior.sigma, training.seed)
    return pd.DataFrame(dict(zip(("log_evidence", "se", "sigma"), found, strict=True)), pd.Index(grid, name="scale"))


def at_scales(
    design: Design, prior: Prior, scales: Vector, sigma: float | None, seed: int
) -> tuple[Vector, Vector, Vector]:
    """The log evidence, its error and sigma's estimate. Sigma is integrated out unless it is given."""
    require_estimable(design, prior)
    mixture = prior.mixture
    if mixture is None:
        spectrum = spectrum_of(design.problem)
        sigmas = [sigma or math.sqrt(determinant_and_rss(spectrum, scale)[1] / spectrum.dof) for scale in scales]
        return normal_evidence_at(design, scales, sigma), np.zeros(len(scales)), np.array(sigmas)
    if not mixture.is_scale_family():
        raise InputError(f"The {prior.name} prior changes shape with its scale, so it has no evidence curve.")
    return mixture_evidence_at(design, mixture, scales, sigma, seed)
