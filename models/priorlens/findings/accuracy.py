"""One measure of how well the leading model predicts, beside guessing and the cross-validated Lasso."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorlens.distributions.prior_laplace import LaplacePrior
from priorlens.errors import InputError
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.fitting.settings import Settings
from priorlens.fitting.training import Trained, fit_dataset


class Accuracy(NamedTuple):
    """The `measure` is "rmse" or, for two classes, "auc". `lasso` is NaN if there can be none."""

    measure: str
    model: float
    guessing: float
    lasso: float


def accuracy_of(scores: HeldOut, fits: Sequence[Trained], level: float) -> Accuracy:
    """The Lasso is the one among `fits`, or else one that is fitted to the rows of the first of them."""
    measure, lasso = "auc" if scores.likelihood.error == "brier" else "rmse", np.nan
    with suppress(InputError):
        lasso = _score(held_out(_lasso(fits), level), "cv", measure)
    return Accuracy(
        measure, _score(scores, "posterior", measure), 0.5 if measure == "auc" else scores.guess_error, lasso
    )


def _lasso(fits: Sequence[Trained]) -> Trained:
    for fit in fits:
        if fit.prior == LaplacePrior.name:
            return fit
    first = fits[0]
    if any(column.category for column in first.encoding.columns):
        raise InputError("The Lasso cannot take a category's codes.")
    sampling = replace(first.settings.sampling, sampler="auto", draws=100, max_thin=1)
    return fit_dataset(
        first.training.data, first.layout, Settings(LaplacePrior(), first.settings.likelihood, None, None, sampling)
    )


def _score(scores: HeldOut, method: str, measure: str) -> float:
    if measure == "rmse":
        return scores.error(scores.scores[method]["squared_error"]).value
    # The chance that an event has a higher probability than another row of the same fold, with a tie as a half.
    ordered = pairs = 0.0
    for refit in scores.refits:
        ranks, (y, weights) = np.unique(refit.scores[method]["mean"], return_inverse=True)[1], refit.rows[1:3]
        events, others = np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))
        ordered, pairs = ordered + float(events @ (np.cumsum(others) - others / 2)), pairs + events.sum() * others.sum()
    return float(ordered / pairs) if pairs else np.nan
