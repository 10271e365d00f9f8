"""Repeated rows, where the terms are numerous enough to fit every distinct row almost exactly.

There the agreement of a row with its copy would pass for proof that there is no noise, and a copy in another
fold for proof that interpolation predicts. With many more distinct rows than terms, neither happens.
"""

import math
from dataclasses import replace

import numpy as np

from priorlens.base.arrays import Indices, Matrix, Vector
from priorlens.base.jit import compiled
from priorlens.data.factor import Factor
from priorlens.data.rows import Rows

# In units of a column's sd: values this close are one, and rounding may be this coarse in X and in y.
CLOSE, COARSEST_X, COARSEST_Y = 1e-3, 0.25, 1.0


def find_copies(rows: Rows) -> Indices | None:
    """For each row, which distinct row it is. None if there are no copies, or too many distinct rows to matter."""
    every = max(len(rows.y) // 1000, 1)
    x_sd, y_sd = rows.x[::every].std(axis=0), float(rows.y[::every].std())
    copy_of, first = np.empty(len(rows.y), np.intp), np.empty(2 * (len(x_sd) + 1), np.intp)
    distinct = _group(rows.x, rows.y, x_sd, y_sd, copy_of, first)
    if distinct > len(first) or distinct >= rows.weights.sum():
        return None
    # A target with few values, which varies at one setting of X, repeats by chance: each row is then evidence.
    x, y = rows.x[first[:distinct]], rows.y[first[:distinct]]
    by_chance = len(np.unique(y)) < distinct and len({row.tobytes() for row in x + 0.0}) < distinct
    return None if by_chance else copy_of


def merged(rows: Rows, labels: Indices) -> tuple[Rows, Indices]:
    """For each label one row, as precise as all that have the label together; and where the first of them stood."""
    _, first, label = np.unique(labels, return_index=True, return_inverse=True)
    weights = rows.weights * rows.precisions
    total = np.bincount(label, weights)
    y = rows.y[first] + np.bincount(label, weights * (rows.y - rows.y[first][label])) / total
    return Rows(rows.x[first], y, np.ones(len(first)), total), first


def factor_of_copies(rows: Rows, copy_of: Indices) -> Factor:
    """Only copies with the very same X are merged, which leaves every penalised fit exactly as it was."""
    _, first, label = np.unique(copy_of, return_index=True, return_inverse=True)
    same = np.all(rows.x == rows.x[first[label]], axis=1)
    factor = merged(rows, np.where(same, first[label], np.arange(len(label))))[0].factor()
    count, log_precision = float(rows.weights.sum()), float(rows.weights @ np.log(rows.precisions))
    return replace(factor, count=count, distinct=min(float(len(first)), count), log_precision=log_precision)


@compiled
def _group(x: Matrix, y: Vector, x_sd: Vector, y_sd: float, copy_of: Indices, first: Indices) -> int:
    """Fill `copy_of`, and `first` with each distinct row's position. Gives their number, or stops past the room."""
    distinct = 0
    for i in range(len(y)):
        copy_of[i] = distinct
        for group in range(distinct):
            k, j = first[group], 0
            if _alike(y[i], y[k], y_sd, COARSEST_Y):
                while j < len(x_sd) and _alike(x[i, j], x[k, j], x_sd[j], COARSEST_X):
                    j += 1
                if j == len(x_sd):
                    copy_of[i] = group
                    break
        if copy_of[i] == distinct:
            if distinct == len(first):
                return distinct + 1
            first[distinct] = i
            distinct += 1
    return distinct


@compiled
def _alike(u: float, v: float, sd: float, coarsest: float) -> bool:
    """Whether they are all but equal, or one is the other rounded or cut off at some decimal place."""
    difference = abs(u - v)
    if difference <= CLOSE * sd or difference > coarsest * sd:
        return difference <= CLOSE * sd
    step = 10.0 ** math.ceil(math.log10(1.001 * difference))
    off_the_step = min(abs(u / step - np.rint(u / step)), abs(v / step - np.rint(v / step)))
    return bool(step <= coarsest * sd and off_the_step < 1e-6)
