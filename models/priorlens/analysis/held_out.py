"""Plug-in against posterior prediction intervals, on rows that the fit has not seen."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from priorlens.analysis.cross_validation import cross_validate, leave_each_out
from priorlens.analysis.estimation import estimate
from priorlens.analysis.paths import modes
from priorlens.analysis.prediction import normal_log_density, predictive
from priorlens.analysis.result import Fit
from priorlens.analysis.settings import checked_level
from priorlens.base.arrays import EPS, Vector
from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, serial_blas, silent
from priorlens.data.dataset import Fold, Rows
from priorlens.data.design import build_design
from priorlens.data.factor import Factor, merge

MIN_ROWS = 15
REFIT_DRAWS = 500
WATCHED_ROWS = 10
METHODS = ("posterior", "map", "cv")


class Measured(NamedTuple):
    value: float
    se: float

    @property
    def clear(self) -> bool:
        """Whether it is more than two standard errors from zero."""
        return abs(self.value) > 2 * self.se


@dataclass(frozen=True)
class HeldOut:
    """Scores of three ways to predict, each refitted without the rows that it is scored on.

    posterior: the posterior predictive distribution.
    map: a Normal around the mode's prediction, with sigma at its posterior median.
    cv: a Normal around the cross-validated point estimate, with the sd of its training residuals.

    `scores[method]` has a row for each scored row: covered, width, log_score, squared_error.
    """

    scores: dict[str, pd.DataFrame]
    weights: Vector
    level: float
    folds: int
    converged: bool

    def mean(self, values: pd.Series) -> Measured:
        share = self.weights / self.weights.sum()
        mean = float(share @ values.to_numpy(float))
        spread = np.linalg.norm(share * (values.to_numpy(float) - mean))
        return Measured(mean, float(spread * np.sqrt(len(share) / (len(share) - 1))))

    def advantage(self, method: str, score: str) -> Measured:
        """The posterior's score minus this method's, paired by row."""
        return self.mean(self.scores["posterior"][score] - self.scores[method][score])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: coverage, mean log score and RMSE with their standard errors, and mean width."""
        rows = {}
        for method, scores in self.scores.items():
            error = self.mean(scores["squared_error"])
            rmse = np.sqrt(error.value)
            rows[method] = [
                *self.mean(scores["covered"]),
                *self.mean(scores["log_score"]),
                *(rmse, error.se / (2 * rmse) if rmse else 0.0),
                self.mean(scores["width"]).value,
            ]
        columns = ["coverage", "coverage_se", "log_score", "log_score_se", "rmse", "rmse_se", "width"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def held_out(fit: Fit, level: float = 0.9, progress: Progress = silent) -> HeldOut:
    """Refit without each of five folds, strength and scaling included, and score the rows left out.

    Of a large table, 1,000 rows of each fold are scored. Refits use the fast sampler.
    """
    level = checked_level(level)
    folds = fit.trained("held_out").folds
    if sum(len(fold.scored.y) for fold in folds) < MIN_ROWS:
        raise InputError(f"Scoring on held-out rows needs at least {MIN_ROWS} rows.")
    if fit.sigma == 0:
        raise InputError("Without noise there are no prediction intervals to score.")
    results = []
    for k, fold in enumerate(folds):
        progress("refitting without each fold", k / len(folds))
        with serial_blas():
            results.append(_score_fold(fit, [other.factor for other in folds if other is not fold], fold, level))
    scores = {method: pd.concat([found[method] for found, _ in results], ignore_index=True) for method in METHODS}
    weights = np.concatenate([fold.scored.weights for fold in folds])
    return HeldOut(scores, weights, level, len(folds), all(converged for _, converged in results))


def _score_fold(fit: Fit, others: list[Factor], fold: Fold, level: float) -> tuple[dict[str, pd.DataFrame], bool]:
    prior, rows = fit.settings.prior, fold.scored
    design = build_design(merge(others), fit.layout)
    if design.factor.constant[-1]:
        raise InputError("The target is constant without one of the folds, so held-out rows cannot be scored.")
    settings = replace(
        fit.settings, sampling=replace(fit.settings.sampling, sampler="auto", draws=REFIT_DRAWS, chains=4)
    )
    found = estimate(design, settings, lambda: others, silent, rows.x[:WATCHED_ROWS])
    if found.point.sigma == 0:
        raise InputError("Without one of the folds the target is fitted exactly, so there are no intervals to score.")
    predicted = predictive(found.posterior, rows.x, level, rows.y)

    alpha = found.point.alpha if settings.alpha == "cv" else cross_validate(design, prior, leave_each_out(others)).best
    w = modes(design, prior, np.array([alpha]))
    residual_sd = max(float(np.sqrt(design.problem.rss(w[0]) / design.problem.count)), EPS * fit.target_sd)
    coef, intercept = design.to_user(w)
    point = found.point
    scores = {
        "posterior": _scores(rows, *(predicted[name] for name in ("mean", "lower", "upper", "log_density"))),
        "map": _plug_in(rows, rows.x @ point.coef + point.intercept, point.sigma, level),
        "cv": _plug_in(rows, rows.x @ coef[0] + intercept[0], residual_sd, level),
    }
    return scores, not found.posterior.problems


def _plug_in(rows: Rows, mean: Vector, sd: float, level: float) -> pd.DataFrame:
    reach = ndtri((1 + level) / 2) * sd
    return _scores(rows, mean, mean - reach, mean + reach, normal_log_density(rows.y - mean, sd))


def _scores(rows: Rows, mean: Vector, lower: Vector, upper: Vector, log_density: Vector) -> pd.DataFrame:
    covered = ((lower <= rows.y) & (rows.y <= upper)).astype(float)
    return pd.DataFrame(
        {
            "covered": covered,
            "width": upper - lower,
            "log_score": log_density,
            "squared_error": (rows.y - mean) ** 2,
        }
    )
