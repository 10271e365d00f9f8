"""Missing labels: which stand for a level that is unknown, and the linear probability model that imputes those.

If "missing" were only a level of its own, the effect of the unknown label would be noise in its rows, and a correlated
column would take the credit for it. But it can also mean "has none", and then there is no label to impute.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from priorlens.data.encoding import Encoding
from priorlens.data.impute_numbers import MOST_CORRECTED, MOST_TERMS, NEIGHBOURS, CategoryModel, neighbours
from priorlens.data.labels import missing_levels
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.gcv import gcv_ridge
from priorlens.numerics.threads import in_threads

NEARLY_ALL = 0.9


class IncompleteCategory(NamedTuple):
    """The terms of its known levels, and of those that stand for a missing value."""

    known: Indices
    missing: Indices


def incomplete_categories(encoding: Encoding) -> list[IncompleteCategory]:
    """Find the categories with a missing level, and two or more others that it could hide."""
    found = []
    for column, span in encoding.categories:
        is_missing = np.isin(column.levels, list(missing_levels(column.levels, encoding.missing)))
        if is_missing.any() and np.sum(~is_missing) > 1:
            found.append(
                IncompleteCategory(span.start + np.flatnonzero(~is_missing), span.start + np.flatnonzero(is_missing))
            )
    return found


def fit_categories(encoding: Encoding, x: Matrix, y: Vector, weights: Vector) -> tuple[CategoryModel, ...]:
    """Model the categories where "missing" more likely hides a label than means "none". The numbers are complete.

    A column that is nearly always empty seldom hides anything, so the prior odds of "none" are those of being empty.
    """
    numbers = x[:, encoding.numeric_terms]
    is_zero = numbers[:, np.any((numbers != 0) & (numbers != 1), axis=0)] == 0
    lacking = []
    for category in incomplete_categories(encoding):
        is_missing = np.any(x[:, category.missing] == 1, axis=1)
        if 0 < is_missing.sum() < len(x) - 2 and not _has_no_amount(is_zero, is_missing):
            lacking.append((category, is_missing))
    lacking.sort(key=lambda pair: -pair[1].sum())
    if not lacking:
        return ()
    weights = weights / weights.mean()
    mean = weights @ x / len(x)
    sd = np.sqrt(weights @ (x - mean) ** 2 / len(x))
    sd = np.where(sd > 1e-13 * np.abs(mean), sd, np.inf)
    z = (x - mean) / sd

    def model_of(k: int) -> CategoryModel:
        (known, missing), is_missing = lacking[k]
        others = z[~is_missing]
        others[:, [*known, *missing]] = 0.0
        labels, label_weights = x[:, known][~is_missing], weights[~is_missing]
        slopes, unexplained = _regression(
            others, labels, label_weights, k < MOST_CORRECTED and min(x.shape) <= MOST_TERMS
        )
        predictors = np.flatnonzero(slopes.any(axis=1))
        centre = np.average(x[is_missing][:, predictors], axis=0, weights=weights[is_missing])
        slopes = slopes[predictors] / sd[predictors, None]
        return CategoryModel(
            known, missing, label_weights @ labels / label_weights.sum(), predictors, centre, slopes, unexplained
        )

    models = [model for model in in_threads(model_of, range(len(lacking))) if len(model.predictors)]
    if not models:
        return ()
    shares = np.array([weights[model.missing_rows(x)].sum() / len(x) for model in models])
    return tuple(compress(models, _gains(models, x, z, sd, _normal_scores(y), weights) > logit(shares)))


def _has_no_amount(is_zero: Mask, is_missing: Mask) -> bool:
    """Whether some amount is zero where the label is missing and not elsewhere, like a missing garage's area."""
    return bool(np.any(is_zero[is_missing].mean(axis=0) - is_zero[~is_missing].mean(axis=0) > NEARLY_ALL))


def _regression(z: Matrix, labels: Matrix, weights: Vector, is_corrected: bool) -> tuple[Matrix, float]:
    """The slopes of the indicators, and the share of their variance that is left.

    As for a number, a few terms are chosen by forward selection, and a Ridge on all the terms corrects what they miss.
    """
    count, shares = float(weights.sum()), weights @ labels / weights.sum()
    commonest = np.argsort(-shares, kind="stable")[:NEIGHBOURS]
    both = np.column_stack([z, labels[:, commonest]])
    both = (both - weights @ both / count) * np.sqrt(weights)[:, None]
    lengths = np.maximum(np.linalg.norm(both, axis=0), 1e-300)
    everywhere, chosen = np.ones(len(z), bool), set()
    for level in range(z.shape[1], both.shape[1]):
        likeness = np.abs(both[:, level] @ both) / lengths
        likeness[z.shape[1] :] = 0.0
        chosen |= set(neighbours(both, weights, everywhere, level, likeness))
    stages = [np.array(sorted(chosen), np.intp)]
    if is_corrected and len(chosen) < np.count_nonzero(z.any(axis=0)):
        stages.append(np.flatnonzero(z.any(axis=0)))
    slopes, missed = np.zeros((z.shape[1], labels.shape[1])), labels
    for terms in stages:
        ridge = gcv_ridge(z[:, terms], missed, weights, count)
        slopes[terms] += ridge.slopes
        missed = missed - ridge.fitted
    return slopes, min(float(ridge.noise.sum() / (shares @ (1 - shares) or 1.0)), 1.0)


def _gains(models: list[CategoryModel], x: Matrix, z: Matrix, sd: Vector, y: Vector, weights: Vector) -> Vector:
    """For each model, how much the log evidence of a Ridge fit rises if its guesses move y as known labels do.

    With S the fit's smoother, adding u to its mean gains uᵀ(I - S)(y - u/2)/sigma².
    """
    coef = gcv_ridge(z, y[:, None], weights, len(y)).slopes[:, 0] / sd
    moves = np.zeros((len(y), len(models)))
    for k, model in enumerate(models):
        rows = model.missing_rows(x)
        moves[rows, k] = model.indicators(x[rows]) @ coef[model.known]
    targets = np.column_stack([y, moves])
    ridge = gcv_ridge(z, targets, weights, len(y), judged=slice(1))
    residuals = targets - ridge.fitted
    return np.asarray(weights @ (moves * (residuals[:, :1] - residuals[:, 1:] / 2)) / max(ridge.noise[0], 1e-12))


def _normal_scores(y: Vector) -> Vector:
    """Normal scores of the ranks. They are the same for log y, so that every likelihood has the same terms."""
    _, value, counts = np.unique(y, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(y))[value])
