"""Plug-in against posterior prediction intervals, on rows that the fit has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from priorlens.data.clean import Account
from priorlens.data.dataset import Dataset
from priorlens.data.folds import SAMPLED_ROWS, Fold, sampled_positions
from priorlens.data.rows import Rows
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.likelihood import Likelihood, Query
from priorlens.errors import InputError
from priorlens.evaluation.baseline import baseline
from priorlens.fitting.additive import fitted, model_of_dataset
from priorlens.fitting.cross_validation import Split, inner_splits
from priorlens.fitting.estimation import Estimate, estimate
from priorlens.fitting.extrapolation import EtaLimits, eta_limits, extremes
from priorlens.fitting.model import Model
from priorlens.fitting.prediction import Predictor, typical_eta
from priorlens.fitting.training import Trained, Training
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.measured import Measured, weighted_mean
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.options import checked_level
from priorlens.samplers.posterior import Sampling

MIN_ROWS = 15
REFIT_DRAWS = 250
WATCHED_ROWS = 10


class Refit(NamedTuple):
    """A fit without one fold: the model of its predictions, its posterior mean, and the rows it is scored on.

    `guess` is the mean target of the rows that it has seen. `sampled` are its own in the table's sample.
    """

    projection_target: Model | None
    mean: Coefficients
    rows: Rows
    scores: dict[str, pd.DataFrame]
    converged: bool
    guess: float
    sampled: Indices


@dataclass(frozen=True)
class HeldOut:
    """Scores of ways to predict, each refitted without the rows that it is scored on.

    posterior: the posterior predictive distribution.
    map: the likelihood at the mode, with its own parameters at their posterior medians.
    cv: the likelihood at the cross-validated point estimate; a Normal has the sd of its training residuals.
    cv_error: a Normal with its cross-validated error as the sd.

    A prior without an alpha has only the first. `scores[method]` has a row for each scored row: mean, lower, upper,
    residual, log_score, loss and squared_error. If the interval is for a new observation, it also has covered, width
    and pit, the probability below the target. A loss or a squared error is weighted by its row's precision, over the
    average one. Rows with one number in `clusters` are not independent: they share a group, or a run of time.
    """

    scores: dict[str, pd.DataFrame]
    level: float
    likelihood: Likelihood
    refits: list[Refit] = field(repr=False)
    clusters: Indices | None = field(default=None, repr=False)

    @property
    def labels(self) -> dict[str, str]:
        """What reports call each method."""
        if "cv_error" in self.scores:
            return {
                "posterior": "posterior",
                "map": "MAP ± sigma",
                "cv": "CV fit ± residual sd",
                "cv_error": "CV fit ± CV error",
            }
        return {"posterior": "posterior", "map": "MAP", "cv": "CV fit"}

    @property
    def fairest_point(self) -> str:
        """The method that gives the cross-validated point estimate its best chance."""
        return "cv_error" if "cv_error" in self.scores else "cv"

    @property
    def rows(self) -> Rows:
        return Rows.joined([refit.rows for refit in self.refits])

    @property
    def weights(self) -> Vector:
        return np.concatenate([refit.rows.weights for refit in self.refits])

    @property
    def sampled(self) -> Indices:
        """Each scored row's position in the table's sample."""
        return np.concatenate([refit.sampled[: len(refit.rows.y)] for refit in self.refits])

    @property
    def converged(self) -> bool:
        return all(refit.converged for refit in self.refits)

    def mean(self, values: ArrayLike) -> Measured:
        """Average a value for each scored row."""
        return weighted_mean(values, self.weights, self.clusters)

    def error(self, squared_errors: ArrayLike) -> Measured:
        """The Brier score, which is their mean; or the rmse, with its standard error by the delta method."""
        mean = self.mean(squared_errors)
        if self.likelihood.error != "rmse":
            return mean
        return Measured(mean.value**0.5, mean.se / (2 * mean.value**0.5 or 1.0))

    @property
    def guess_error(self) -> float:
        """The error of predicting every row by the mean target."""
        rows, guesses = self.rows, np.concatenate([np.full(len(refit.rows.y), refit.guess) for refit in self.refits])
        precisions = rows.precisions / np.average(rows.precisions, weights=rows.weights)
        return self.error(self.likelihood.squared_error(rows.y, rows.y - guesses, precisions)).value

    def advantage(self, method: str, score: str) -> Measured:
        """The posterior's score minus this method's, paired by row."""
        return self.mean(self.scores["posterior"][score] - self.scores[method][score])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: coverage, mean log score and error with their standard errors, and mean width.

        The error is the rmse or, for two classes, the Brier score; these have no coverage or width.
        """
        lines = {}
        for method, scores in self.scores.items():
            line = {}
            if "covered" in scores:
                line["coverage"], line["coverage_se"] = self.mean(scores["covered"])
            line["log_score"], line["log_score_se"] = self.mean(scores["log_score"])
            name = self.likelihood.error
            line[name], line[f"{name}_se"] = self.error(scores["squared_error"])
            if "width" in scores:
                line["width"] = self.mean(scores["width"]).value
            lines[method] = line
        return pd.DataFrame.from_dict(lines, orient="index")


_KNOWN: WeakKeyDictionary[Training, dict[tuple[int, float, bool], HeldOut]] = WeakKeyDictionary()


def held_out(
    fit: Trained, level: float = 0.9, progress: Progress = silent, seed: int | None = None, discretised: bool = False
) -> HeldOut:
    """Refit without each fold, and score its rows. The result is kept for later calls.

    If `discretised`, the log score is of the probability of the recorded whole number.
    """
    discretised = discretised and not fit.settings.likelihood.discrete
    training, level = fit.training, checked_level(level)
    seed, known = training.seed if seed is None else seed, _KNOWN.setdefault(training, {})
    if (seed, level, discretised) in known:
        return known[seed, level, discretised]
    data = training.data
    if training.additive is None:
        folds: Sequence[Fold[Any]] = training.model.folds(data, seed)
    else:  # of a table in Dask, only the sample is refitted
        folds = (data if data.in_memory else data.sampled(seed, SAMPLED_ROWS)).row_folds(seed)
    refit = _refit if training.additive is None else _refit_additive
    if sum(len(fold.scored.y) for fold in folds) < MIN_ROWS:
        raise InputError(f"Scoring on held-out rows needs at least {MIN_ROWS} rows.")
    if fit.unit == 0:
        raise InputError("Without noise there are no prediction intervals to score.")
    refits = []
    for k, fold in enumerate(folds):
        progress("refitting without each fold", k / len(folds))
        with serial_blas():
            refits.append(refit(fit, seed, k, fold, Query(level, fold.scored.y, discretised)))
    scores = {
        method: pd.concat([refit.scores[method] for refit in refits], ignore_index=True) for method in refits[0].scores
    }
    clusters = None
    if data.forward:
        clusters = np.repeat(np.arange(len(folds)), [len(fold.scored.y) for fold in folds])
    elif data.groups is not None:
        sampled = data.groups[sampled_positions(len(data.groups), seed)]
        clusters = np.concatenate([sampled[fold.sampled[: len(fold.scored.y)]] for fold in folds])
    known[seed, level, discretised] = HeldOut(scores, level, fit.settings.likelihood, refits, clusters)
    return known[seed, level, discretised]


def any_held_out(
    fit: Trained, progress: Progress = silent, seed: int | None = None, discretised: bool = False
) -> HeldOut:
    """`held_out` at whichever level has been computed already, for uses that do not depend on it."""
    seed = fit.training.seed if seed is None else seed
    levels = (level for known, level, _ in _KNOWN.get(fit.training, {}) if known == seed)
    return held_out(fit, next(levels, 0.9), progress, seed, discretised)


def quick_estimate(fit: Trained, model: Model, splits: Callable[[], Sequence[Split]], watched: Matrix) -> Estimate:
    """The fit's own model on other rows, sampled only as well as its predictions at the `watched` rows need."""
    return estimate(model, replace(fit.settings, sampling=_quick(fit)), splits, silent, watched[:WATCHED_ROWS])


def _quick(fit: Trained) -> Sampling:
    return replace(fit.settings.sampling, sampler="auto", draws=REFIT_DRAWS, chains=4)


def _refit_additive(fit: Trained, seed: int, k: int, fold: Fold[Rows], query: Query) -> Refit:
    """Fit without fold number k, with knots and pairs of its own, and score the posterior's predictions."""
    seen, rows, likelihood = Rows.joined(fold.others), fold.scored, fit.settings.likelihood
    data = Dataset(seen, fit.encoding, fit.target, {}, Account(len(seen.y), len(seen.y)), fit.training.data.precisions)
    model = model_of_dataset(data, fit.layout, likelihood, seed)
    model, posterior = fitted(data, model, _quick(fit), silent, rows.x[:WATCHED_ROWS])
    limits = eta_limits([extremes(seen)], likelihood, has_plateau=True) if likelihood.log_link else EtaLimits()
    predictor = Predictor.of(fit, posterior)._replace(basis=model.basis, limits=limits)
    where = np.where(np.isin(rows.group, seen.group), rows.group, -1) if fit.group else None
    if fit.ordered:
        where = AR1(seen).locate(rows)
    scores = {"posterior": _scored(fit, predictor, rows, query, where, [seed, k])}
    guess = float(np.average(seen.y, weights=seen.weights * seen.precisions))
    return Refit(None, posterior.mean, rows, scores, not posterior.problems, guess, fold.sampled)


def _scored(
    fit: Trained, predictor: Predictor, rows: Rows, query: Query, where: Indices | None, seed: list[int]
) -> pd.DataFrame:
    likelihood = fit.settings.likelihood
    table = pd.DataFrame(predictor.predict(rows, query, where)).rename(columns={"log_density": "log_score"})
    table = table.drop(columns="limited", errors="ignore")
    table["residual"] = rows.y - table["mean"]
    table["squared_error"] = likelihood.squared_error(rows.y, table["residual"], rows.precisions / fit.precision)
    if likelihood.predicts_observations:
        table["covered"] = ((table["lower"] <= rows.y) & (rows.y <= table["upper"])).astype(float)
        table["width"] = table["upper"] - table["lower"]
    if "pit_below" in table:  # a count has a range of them, and one drawn from it is uniform under the model
        below = table.pop("pit_below")
        table["pit"] = below + np.random.default_rng(seed).random(len(table)) * (table["pit"] - below)
    return table


def _refit(fit: Trained, seed: int, k: int, fold: Fold[Model], query: Query) -> Refit:
    """Fit without fold number k, and score each way of predicting its rows."""
    rows, model, likelihood = fold.scored, fit.training.model.joined(fold.others), fit.settings.likelihood
    if model.design.factor.constant[-1]:
        raise InputError("The target is constant without one of the folds, so held-out rows cannot be scored.")
    found = quick_estimate(fit, model, lambda: inner_splits(fold), rows.x)
    if likelihood.unit(found.point.parameters) == 0:
        raise InputError("Without one of the folds the target is fitted exactly, so there are no intervals to score.")
    point = found.point
    where = None if model.dependence is None else model.dependence.locate(rows)

    def scored(predictor: Predictor) -> pd.DataFrame:
        table, eta = (
            _scored(fit, predictor, rows, query, where, [seed, k]),
            typical_eta(likelihood, predictor.points, rows),
        )
        return table.assign(loss=found.model.row_losses(rows, eta[None])[0] / fit.precision)

    scores = {"posterior": scored(Predictor.of(fit, found.posterior))}
    if fit.has_alpha:
        scores["map"] = scored(Predictor.at(fit, point.points, point.parameters, point.latents))
        tuned = baseline(fit.training, seed, k, fold)
        for method, parameters in tuned.plug_in_parameters.items():
            scores[method] = scored(Predictor.at(fit, tuned.point, parameters, tuned.latent))
    draws, converged = found.posterior.points, not found.posterior.problems
    guess = _mean_target_without(fold, fit.training.data.sample(seed))
    return Refit(found.model.projection_target(draws), draws.mean, rows, scores, converged, guess, fold.sampled)


def _mean_target_without(fold: Fold[Model], sample: Rows) -> float:
    """The mean target of those rows of the sample that this fold is predicted from."""
    if fold.forward:
        seen = sample.take(sample.place < sample.place[fold.sampled].min())
    else:
        seen = sample.take(np.delete(np.arange(len(sample.y)), fold.sampled))
    return float(np.average(seen.y, weights=seen.weights * seen.precisions))
