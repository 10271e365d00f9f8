"""Plug-in against posterior prediction intervals, on rows that the fit has not seen."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from priorlens.analysis.baseline import baseline, noise_sd
from priorlens.analysis.cross_validation import leave_each_out
from priorlens.analysis.estimation import estimate
from priorlens.analysis.paths import modes
from priorlens.analysis.prediction import normal_log_density, predictive
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Vector
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, serial_blas, silent
from priorlens.data.design import Design, build_design
from priorlens.data.factor import merge
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.inference.marginal import Measured

MIN_ROWS = 15
REFIT_DRAWS = 250
WATCHED_ROWS = 10
METHODS = {
    "posterior": "posterior",
    "map": "MAP ± sigma",
    "cv": "CV fit ± residual sd",
    "cv_error": "CV fit ± CV error",
}


class Refit(NamedTuple):
    """A fit without one fold: its design, its posterior mean on the fitted scale, and the rows it is scored on."""

    design: Design
    w: Vector
    rows: Rows
    scores: dict[str, pd.DataFrame]
    converged: bool


@dataclass(frozen=True)
class HeldOut:
    """Scores of ways to predict, each refitted without the rows that it is scored on.

    posterior: the posterior predictive distribution.
    map: a Normal around the mode's prediction, with sigma at its posterior median.
    cv: a Normal around the cross-validated point estimate, with the sd of its training residuals.
    cv_error: the same, with its cross-validated error as the sd.

    A prior without a mode has only the first. `scores[method]` has a row for each scored row: mean, residual,
    covered, width, log_score and squared_error. The posterior's also has pit, the probability below the target.
    A squared error is weighted by its row's precision, over the average one.
    """

    scores: dict[str, pd.DataFrame]
    level: float
    refits: list[Refit] = field(repr=False)

    @property
    def rows(self) -> Rows:
        return Rows.joined([refit.rows for refit in self.refits])

    @property
    def weights(self) -> Vector:
        return np.concatenate([refit.rows.weights for refit in self.refits])

    @property
    def converged(self) -> bool:
        return all(refit.converged for refit in self.refits)

    def advantage(self, method: str, score: str) -> Measured:
        """The posterior's score minus this method's, paired by row."""
        return weighted_mean(self.scores["posterior"][score] - self.scores[method][score], self.weights)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: coverage, mean log score and RMSE with their standard errors, and mean width."""
        rows, weights = {}, self.weights
        for method, scores in self.scores.items():
            covered, log_score, error, width = (
                weighted_mean(scores[name], weights) for name in ("covered", "log_score", "squared_error", "width")
            )
            rmse = np.sqrt(error.value)
            rows[method] = [*covered, *log_score, rmse, error.se / (2 * rmse) if rmse else 0.0, width.value]
        columns = ["coverage", "coverage_se", "log_score", "log_score_se", "rmse", "rmse_se", "width"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def weighted_mean(values: pd.Series | Vector, weights: Vector) -> Measured:
    """With the standard error that treats each row, whatever its weight, as one independent unit."""
    share, array = weights / weights.sum(), np.asarray(values, dtype=float)
    mean = float(share @ array)
    return Measured(mean, float(np.linalg.norm(share * (array - mean)) * np.sqrt(len(share) / (len(share) - 1))))


def held_out(fit: Fit, level: float = 0.9, progress: Progress = silent) -> HeldOut:
    """Refit without each of five folds, strength and scaling included, and score the rows left out.

    Of a large table, 5,000 rows are scored. Refits use the fast sampler, and are kept for later calls.
    """
    return on_folds(fit, fit.trained("held_out").seed, checked_level(level), progress)


def on_folds(fit: Fit, seed: int, level: float, progress: Progress) -> HeldOut:
    training = fit.trained("held_out")
    if (seed, level) in training.held_out:
        known: HeldOut = training.held_out[seed, level]
        return known
    folds = training.data.folds(seed)
    if sum(len(fold.scored.y) for fold in folds) < MIN_ROWS:
        raise InputError(f"Scoring on held-out rows needs at least {MIN_ROWS} rows.")
    if fit.sigma == 0:
        raise InputError("Without noise there are no prediction intervals to score.")
    refits = []
    for k, fold in enumerate(folds):
        progress("refitting without each fold", k / len(folds))
        with serial_blas():
            refits.append(_refit(fit, fold, level))
    scores = {
        method: pd.concat([refit.scores[method] for refit in refits], ignore_index=True) for method in refits[0].scores
    }
    found = training.held_out[seed, level] = HeldOut(scores, level, refits)
    return found


def any_held_out(fit: Fit, progress: Progress = silent, seed: int | None = None) -> HeldOut:
    """For uses that do not depend on the level: whichever has been computed already."""
    training = fit.trained("Scoring on held-out rows")
    seed = training.seed if seed is None else seed
    return on_folds(fit, seed, next((level for known, level in training.held_out if known == seed), 0.9), progress)


def _refit(fit: Fit, fold: Fold, level: float) -> Refit:
    rows = fold.scored
    design = build_design(merge(fold.others), fit.layout)
    if design.factor.constant[-1]:
        raise InputError("The target is constant without one of the folds, so held-out rows cannot be scored.")
    sampling = replace(fit.settings.sampling, sampler="auto", draws=REFIT_DRAWS, chains=4)
    settings = replace(fit.settings, sampling=sampling)
    found = estimate(design, settings, lambda: leave_each_out(fold.others), silent, rows.x[:WATCHED_ROWS])
    point, posterior = found.point, found.posterior
    if point.sigma == 0:
        raise InputError("Without one of the folds the target is fitted exactly, so there are no intervals to score.")
    predicted = predictive(posterior, rows.x, rows.precisions, level, rows.y)

    def scored(mean: Vector, lower: Vector, upper: Vector, log_density: Vector) -> pd.DataFrame:
        residual, covered = rows.y - mean, ((lower <= rows.y) & (rows.y <= upper)).astype(float)
        columns = {"mean": mean, "residual": residual, "covered": covered, "width": upper - lower}
        squared_error = rows.precisions / fit.precision * residual**2
        return pd.DataFrame({**columns, "log_score": log_density, "squared_error": squared_error})

    def plug_in(mean: Vector, sd: Vector) -> pd.DataFrame:
        reach = ndtri((1 + level) / 2) * sd
        return scored(mean, mean - reach, mean + reach, normal_log_density(rows.y - mean, sd))

    own = scored(*(predicted[name] for name in ("mean", "lower", "upper", "log_density")))
    scores = {"posterior": own.assign(pit=predicted["pit"])}
    if fit.has_mode:
        scores["map"] = plug_in(rows.x @ point.coef + point.intercept, point.sigma / np.sqrt(rows.precisions))
        tuned = baseline(fit, design, fold)
        w = modes(design, tuned.prior, np.array([tuned.alpha]))
        errors = {"cv": float(design.problem.rss(w[0])) / design.problem.weight, "cv_error": tuned.error}
        coef, intercept = design.to_user(w)
        for method, error in errors.items():
            scores[method] = plug_in(rows.x @ coef[0] + intercept[0], noise_sd(design, error, rows.precisions))
    return Refit(design, design.to_fitted(posterior.coef.mean(axis=(0, 1))), rows, scores, not posterior.problems)
