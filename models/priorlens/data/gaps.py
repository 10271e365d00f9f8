"""Filling the gaps of the training rows: once from all of them, and again without each fold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from priorlens.data.folds import sample_of
from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.terms.encoding import Encoding
from priorlens.terms.filling import SAMPLED_ROWS, Filling, fit_filling
from priorlens.terms.parts import Parts


def filling_of(encoding: Encoding, parts: Parts[Rows], counts: list[int], has_noise: bool) -> Filling:
    """For every numeric term, since new rows may have gaps where these have none."""

    def over_parts(function: Callable[[Matrix, Vector], list[Matrix]]) -> list[list[Matrix]]:
        return parts.collect(partial(_of_rows, function))

    sample, more = sample_of(parts, counts, 0), over_parts if sum(counts) > SAMPLED_ROWS else None
    filling = fit_filling(sample.x, sample.weights, encoding.numeric_terms, _usable(encoding), more)
    return _with_effects(filling, sample) if has_noise else filling


def fillings_by_fold(encoding: Encoding, sample: Rows, seen: dict[int, Mask]) -> dict[int, Filling]:
    """Each from the sampled rows that it may have `seen`. There are none if no gap was filled."""
    if encoding.filling is None or len(encoding.flags) == 0:
        return {}
    sample, fillings = _unfilled(encoding, encoding.filling, sample), {}
    for k, which in seen.items():
        rows = sample.take(which)
        filling = fit_filling(rows.x, rows.weights, encoding.flags - 1, _usable(encoding))
        fillings[k] = _with_effects(filling, rows) if encoding.filling.effects else filling
    return fillings


def filled(filling: Filling, rows: Rows) -> Rows:
    """Overwrites the gaps."""
    added = filling.added_variance(filling.fill(rows.x), len(rows.y))
    return rows._replace(precisions=rows.precisions / (1 + added * rows.precisions))


def refilled(encoding: Encoding, filling: Filling | None, rows: Rows) -> Rows:
    """Rows that have the encoding's own filling, with another in its place."""
    if filling is None or encoding.filling is None:
        return rows
    return filled(filling, _unfilled(encoding, encoding.filling, rows))


def _with_effects(filling: Filling, rows: Rows) -> Filling:
    return filling.with_effects(rows.x, rows.response, rows.weights, rows.precisions)


def _unfilled(encoding: Encoding, filling: Filling, rows: Rows) -> Rows:
    added = filling.added_variance(filling.fill(_with_gaps(encoding, rows.x)), len(rows.y))
    return rows._replace(x=_with_gaps(encoding, rows.x), precisions=rows.precisions / (1 - added * rows.precisions))


def _with_gaps(encoding: Encoding, x: Matrix) -> Matrix:
    x = x.copy()
    for flag in encoding.flags:
        x[x[:, flag] == 1, flag - 1] = np.nan
    return x


def _usable(encoding: Encoding) -> Mask:
    return ~np.isin(np.arange(len(encoding.terms)), encoding.flags)


def _of_rows(function: Callable[[Matrix, Vector], list[Matrix]], rows: Rows) -> list[Matrix]:
    return function(rows.x, rows.weights)
