"""The precisions that maximise the evidence."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from priorlens.data.from_python import prepare_design
from priorlens.errors import InputError
from priorlens.evaluation.path_sampling import normal_evidence_at
from priorlens.samplers.spectrum import determinant_and_rss, spectrum_of
from priorlens.solvers.ridge_lasso import ridge_path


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

    Args:
        X, y, standardize, intercept: As in `fit`.

    Returns:
        A record of the prior's precision `alpha`, the noise's `beta`, the effective number of weights `gamma`, the
        `log_evidence`, `coef`, `intercept`, and `ridge_alpha` = alpha/beta. If the evidence is greatest with no weights
        at all, `alpha` is infinite.

    Example:
        >>> round(priorlens.mackay(X, y).gamma)
        9
    """
    terms, design = prepare_design(X, y, standardize, intercept)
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
