"""The evidence: how probable the data were under a model, before they were seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from priorlens.analysis.result import Fit
from priorlens.base.arrays import Vector
from priorlens.base.checks import positive
from priorlens.base.errors import InputError
from priorlens.base.threads import serial_blas
from priorlens.data.design import Design, Layout, build_design
from priorlens.data.preparation import prepare, warn_of
from priorlens.inference.marginal import log_evidence, mixture_evidence_at, normal_evidence_at
from priorlens.inference.spectrum import determinant_and_rss, spectrum_of
from priorlens.priors import Prior
from priorlens.solvers.ridge import ridge_path
from priorlens.terms.roles import Rules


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


def evidence(fit: Fit) -> Evidence:
    """The log marginal likelihood of this fit's model, with whatever it learned integrated out."""
    training = fit.trained("The evidence")
    design = training.design
    if fit.posterior.scale.max() == np.inf:
        raise InputError("A flat prior has no evidence: it spreads its probability infinitely thin.")
    require_estimable(design, fit.settings.prior)
    with serial_blas():
        found = log_evidence(design, fit.settings.prior.mixture, training.hyper, training.seed)
    point = fit.point.coef if fit.has_mode else fit.coef_draws.mean(axis=0)
    rss = design.problem.rss(design.to_fitted(point))
    return Evidence(*found, float(design.log_likelihood(rss, fit.sigma)))


def require_estimable(design: Design, prior: Prior) -> None:
    mixture = prior.mixture
    if mixture is not None and design.problem.wide and mixture.draw_heavy_tail(np.random.default_rng(0)) > 0:
        raise InputError(
            f"With more terms than rows the {prior.name}'s evidence cannot be estimated reliably: on the path to "
            "it from the Normal prior, the posterior jumps from many small effects to a few large ones."
        )


def evidence_curve(fit: Fit, scales: Sequence[float] | Vector | None = None) -> pd.DataFrame:
    """The log evidence at each tau, with its Monte Carlo error and sigma's estimate there.

    By default tau runs from a tenth of the fit's to ten times it.
    """
    training = fit.trained("The evidence")
    if scales is None and not np.isfinite(fit.scale):
        raise InputError("This fit has a flat prior, so say at which scales the evidence is wanted.")
    values = fit.scale * np.logspace(-1, 1, 201) if scales is None else scales
    grid = np.array([positive("scale", scale) for scale in np.ravel(values).tolist()])
    with serial_blas():
        found = at_scales(training.design, fit.settings.prior, grid, fit.settings.sigma or 0.0, training.seed)
    return pd.DataFrame(dict(zip(("log_evidence", "se", "sigma"), found, strict=True)), pd.Index(grid, name="scale"))


def at_scales(design: Design, prior: Prior, scales: Vector, sigma: float, seed: int) -> tuple[Vector, Vector, Vector]:
    """The log evidence, its error and sigma's estimate. Sigma is integrated out if it is given as 0."""
    mixture = prior.mixture
    if mixture is None:
        spectrum = spectrum_of(design.problem)
        sigmas = [sigma or math.sqrt(determinant_and_rss(spectrum, scale)[1] / spectrum.dof) for scale in scales]
        return normal_evidence_at(design, scales, sigma), np.zeros(len(scales)), np.array(sigmas)
    require_estimable(design, prior)
    if not mixture.is_scale_family():
        raise InputError(f"The {prior.name} prior changes shape with its scale, so it has no evidence curve.")
    return mixture_evidence_at(design, mixture, scales, sigma, seed)


@dataclass(frozen=True)
class MacKay:
    """The precisions that maximise the evidence for the objective beta·E(D|w) + alpha·C(w).

    E is RSS/2 and C is ‖w‖²/2 on the fitted scale. `gamma` is the effective number of weights, and at the
    maximum 2·alpha·C = gamma and 2·beta·E = n - gamma, where an intercept takes one from n.
    """

    alpha: float
    beta: float
    gamma: float
    log_evidence: float
    coef: pd.Series
    intercept: float

    @property
    def ridge_alpha(self) -> float:
        """scikit-learn's penalty for the same estimate."""
        return self.alpha / self.beta


def mackay(X: Any, y: Any, *, standardize: bool = True, intercept: bool = True) -> MacKay:
    """Choose the Normal prior's precision and the noise's by maximum evidence (MacKay 1992).

    If the evidence is greatest with no weights at all, `alpha` is infinite.
    """
    data = prepare(X, y, rules=Rules(intercept=intercept))
    warn_of(data)
    terms, design = data.encoding.terms, build_design(data.factor, Layout(data.penalised(()), standardize, intercept))
    spectrum, svd = spectrum_of(design.problem), design.problem.svd

    def loss(log_scale: float) -> float:
        # At each tau, the best sigma gives the same function of tau as integrating sigma out does.
        return -float(normal_evidence_at(design, np.exp([log_scale]))[0])

    grid = np.arange(-np.log(svd.s[0]) - 9, -np.log(svd.s[-1]) + (9 if design.problem.wide else 30), 0.1)
    best = int(normal_evidence_at(design, np.exp(grid)).argmax())
    if best == len(grid) - 1 or (design.fits_exactly() and not design.problem.saturates):
        raise InputError("The evidence is greatest with no noise at all, so beta has no finite best value.")
    scale = 0.0
    if best > 0:
        scale = math.exp(minimize_scalar(loss, bounds=grid[[best - 1, best + 1]], options={"xatol": 1e-9}).x)
    sigma = math.sqrt(determinant_and_rss(spectrum, scale)[1] / spectrum.dof)
    l2 = scale**-2 if scale else math.inf
    coef, constant = design.to_user(ridge_path(svd, design.problem.b, np.array([l2])))
    return MacKay(
        alpha=l2 / sigma**2,
        beta=sigma**-2,
        gamma=float(svd.degrees_of_freedom(np.array([l2]))[0]),
        log_evidence=float(normal_evidence_at(design, np.array([scale or 1e-100]), sigma)[0]),
        coef=pd.Series(coef[0], terms),
        intercept=float(constant[0]),
    )
