"""Stage 4: imputing the missing values of the training rows: once from all of them, and again without each fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from priorlens.data.encoding import Encoding
from priorlens.data.folds import sample_of
from priorlens.data.impute_categories import fit_categories, incomplete_categories
from priorlens.data.impute_numbers import EM_ROWS, MOST_TERMS, Imputer, Link, OverParts, fit_numbers
from priorlens.data.partitions import Parts
from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.gcv import gcv_ridge
from priorlens.numerics.threads import in_threads

PILOT_ROUNDS = {"identity": 3, "logit": 10, "log": 6}
# Normal noise of variance v in the log odds divides them by about √(1 + v/this) (Zeger, Liang and Albert 1988).
LOGISTIC_VARIANCE = (15 * np.pi / (16 * np.sqrt(3))) ** 2


def fit_imputer(encoding: Encoding, parts: Parts[Rows], counts: list[int], link: Link) -> Imputer:
    """Model every numeric term, since new rows may lack values that these have."""

    def over_parts(function: Callable[[Matrix, Vector], list[Matrix]]) -> list[list[Matrix]]:
        return parts.collect(lambda rows: function(rows.x, rows.weights))

    sample, more = sample_of(parts, counts, 0), over_parts if sum(counts) > EM_ROWS else None
    return _fitted(encoding, sample, encoding.numeric_terms, link, more)


def imputers_by_fold(encoding: Encoding, sample: Rows, seen: dict[int, Mask]) -> dict[int, Imputer]:
    """Fit each fold's imputer to the sampled rows that it may have `seen`. There are none if nothing is missing."""
    if encoding.imputer is None or not (len(encoding.missing_indicators) or incomplete_categories(encoding)):
        return {}
    sample, link = _unimputed(encoding, encoding.imputer, sample), encoding.imputer.link
    found = in_threads(
        lambda k: _fitted(encoding, sample.take(seen[k]), encoding.missing_indicators - 1, link), [*seen]
    )
    return dict(zip(seen, found, strict=True))


def imputed(imputer: Imputer, rows: Rows) -> Rows:
    """Overwrite the missing values, and lower those rows' precisions by the variance that is added."""
    added = imputer.added_variance(imputer.impute(rows.x), len(rows.y))
    design_effect, lift = _allowances(imputer, added, rows.trials)
    precisions = rows.precisions / (1 + added * rows.precisions)
    return rows._replace(precisions=precisions, weights=rows.weights / design_effect, offset=rows.offset + lift)


def _allowances(imputer: Imputer, added: Vector, trials: Vector) -> tuple[Vector, Vector | float]:
    """For rows with this added variance: the design effect of their trials, and what is added to their eta.

    A row's trials share its imputed value, so they are correlated. Under a log link, doubt of variance v raises the
    mean by v/2.
    """
    variance = added * imputer.noise
    correlation = variance / (4 + variance)  # at a probability of a half, where it is greatest
    return 1 + (trials - 1) * correlation, variance / 2 if imputer.link == "log" else 0.0


def reimputed(encoding: Encoding, imputer: Imputer | None, rows: Rows) -> Rows:
    """Rows that have the encoding's own imputations, with another imputer's in their place."""
    if imputer is None or encoding.imputer is None:
        return rows
    return imputed(imputer, _unimputed(encoding, encoding.imputer, rows))


def _fitted(encoding: Encoding, rows: Rows, terms: Indices, link: Link, over_parts: OverParts | None = None) -> Imputer:
    rows = rows.take(slice(EM_ROWS))
    usable = ~np.isin(np.arange(len(encoding.terms)), encoding.missing_indicators)
    imputer = fit_numbers(rows.x, rows.weights, terms, usable, over_parts)
    if incomplete_categories(encoding):
        imputer.impute(x := rows.x.copy())
        imputer = replace(imputer, categories=fit_categories(encoding, x, rows.y, rows.weights))
    return _with_effects(replace(imputer, link=link), rows)


def _with_effects(imputer: Imputer, rows: Rows) -> Imputer:
    """Take `effects` from a pilot Ridge fit by iteratively reweighted least squares, updating the precisions."""
    x, weights = rows.x.copy(), rows.weights
    missing = imputer.impute(x)
    if not missing or min(x.shape) > MOST_TERMS:
        return imputer
    sd = np.sqrt(np.average((x - weights @ x / weights.sum()) ** 2, axis=0, weights=weights))
    sd = np.where(sd > 1e-13 * np.abs(x[0]), sd, np.inf)
    eta = np.log(rows.y + 0.5) if imputer.link == "log" else rows.offset
    for _ in range(PILOT_ROUNDS[imputer.link]):
        added = imputer.added_variance(missing, len(x))
        precisions = 1 / (1 / rows.precisions + added)
        weights = rows.weights / _allowances(imputer, added, rows.trials)[0]
        y, curvature = _working_response(imputer.link, rows, eta, precisions)
        ridge = gcv_ridge(x / sd, y[:, None], weights * precisions * curvature, weights.sum())
        eta, coef = ridge.fitted[:, 0] + rows.offset, ridge.slopes[:, 0] / sd
        if imputer.link == "logit":
            noise = LOGISTIC_VARIANCE
        else:  # of a row that has the typical curvature
            noise = max(ridge.noise[0] / np.average(curvature, weights=weights * curvature), 1e-6 * float(y.var()))
        effects = (float(imputer.squared_effect(term, coef) / (noise or np.inf)) for term in range(len(coef)))
        imputer = replace(imputer, effects=tuple(effects), noise=float(noise))
    return imputer


def _working_response(link: Link, rows: Rows, eta: Vector, precisions: Vector) -> tuple[Vector, Vector]:
    """The target, less the offset, of the least-squares problem that has the likelihood's curvature; and that."""
    if link == "identity":
        return rows.response, np.ones(len(eta))
    if link == "log":
        mean = np.clip(np.exp(np.minimum(eta, np.log1p(rows.y.max()))), 1e-3, None)
        return eta - rows.offset + (rows.y - mean) / mean, mean
    p = expit(np.sqrt(precisions) * eta)
    variance = np.maximum(p * (1 - p), 1e-3)
    return eta - rows.offset + (rows.y - p) / (np.sqrt(precisions) * variance), precisions * variance


def _unimputed(encoding: Encoding, imputer: Imputer, rows: Rows) -> Rows:
    """Undo `imputed`, on a copy."""
    x = rows.x.copy()
    for indicator in encoding.missing_indicators:
        x[x[:, indicator] == 1, indicator - 1] = np.nan
    for category in imputer.categories:
        x[np.ix_(category.missing_rows(x), category.known)] = 0.0
    added = imputer.added_variance(imputer.impute(x.copy()), len(rows.y))
    design_effect, lift = _allowances(imputer, added, rows.trials)
    precisions = rows.precisions / (1 - added * rows.precisions)
    return rows._replace(x=x, precisions=precisions, weights=rows.weights * design_effect, offset=rows.offset - lift)
