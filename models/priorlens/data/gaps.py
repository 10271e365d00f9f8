"""Filling the gaps of the training rows: once from all of them, and again without each fold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from priorlens.data.folds import sample_of
from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.terms.encoding import Encoding
from priorlens.terms.filling import SAMPLED_ROWS, Filling, fit_filling
from priorlens.terms.parts import Parts


def filling_of(encoding: Encoding, parts: Parts[Rows], counts: list[int]) -> Filling:
    """For every numeric term, since new rows may have gaps where these have none."""

    def over_parts(function: Callable[[Matrix, Vector], list[Matrix]]) -> list[list[Matrix]]:
        return parts.collect(partial(_of_rows, function))

    sample, more = sample_of(parts, counts, 0), sum(counts) > SAMPLED_ROWS
    return fit_filling(
        sample.x, sample.weights, encoding.numeric_terms, _usable(encoding), over_parts if more else None
    )


def fillings_by_fold(encoding: Encoding, sample: Rows, assigned: Indices) -> dict[int, Filling]:
    """Each from the sampled rows outside that fold. There are none if no gap was filled."""
    if encoding.filling is None or len(encoding.flags) == 0:
        return {}
    outside = {int(k): sample.take(assigned != k) for k in np.unique(assigned)}
    return {
        k: fit_filling(_with_gaps(encoding, rows.x), rows.weights, encoding.flags - 1, _usable(encoding))
        for k, rows in outside.items()
    }


def refilled(encoding: Encoding, filling: Filling | None, rows: Rows) -> Rows:
    if filling is None or len(encoding.flags) == 0:
        return rows
    filling.fill(x := _with_gaps(encoding, rows.x))
    return rows._replace(x=x)


def _with_gaps(encoding: Encoding, x: Matrix) -> Matrix:
    x = x.copy()
    for flag in encoding.flags:
        x[x[:, flag] == 1, flag - 1] = np.nan
    return x


def _usable(encoding: Encoding) -> Mask:
    return ~np.isin(np.arange(len(encoding.terms)), encoding.flags)


def _of_rows(function: Callable[[Matrix, Vector], list[Matrix]], rows: Rows) -> list[Matrix]:
    return function(rows.x, rows.weights)
