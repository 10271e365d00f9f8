"""Repeated rows, where the terms are numerous enough to fit every distinct row almost exactly.

There the agreement of a row with its copy would pass for proof that there is no noise, and a copy in another
fold for proof that interpolation predicts. With many more distinct rows than terms, neither happens.
"""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.factor import Factor
from priorlens.numerics.jit import compiled

# Copies are looked for while the distinct rows are at most this many for each term and the intercept.
ROWS_A_TERM = 4
SPREAD_ROWS, SPREAD_VALUES = 100_000, 10_000_000
# In units of a column's sd: values this close are one, or may be; and rounding may be this coarse in X and in y.
SAME, CLOSE, COARSEST_X, COARSEST_Y = 1e-6, 1e-3, 0.25, 1.0


def find_copies(rows: Rows) -> Indices | None:
    """For each row, which distinct row it is. None if there are no copies, or too many distinct rows to matter."""
    every = max(len(rows.y) // 1000, 1)
    x_sd, y_sd = rows.x[::every].std(axis=0), float(rows.y[::every].std())
    copy_of = np.empty(len(rows.y), np.intp)
    first = np.empty(ROWS_A_TERM * (len(x_sd) + 1), np.intp)
    distinct = _group(rows.x, rows.y, x_sd, y_sd, True, copy_of, first)
    if distinct <= len(first) and not _are_rounded(rows.y, copy_of, y_sd):
        distinct = _group(rows.x, rows.y, x_sd, y_sd, False, copy_of, first)
    if distinct > len(first) or distinct >= rows.weights.sum():
        return None
    # A target with few values, which varies at one setting of X, repeats by chance: each row is then evidence.
    x, y = rows.x[first[:distinct]], rows.y[first[:distinct]]
    varies = len({row.tobytes() for row in x + 0.0}) < distinct
    repeated = np.bincount(copy_of, rows.weights) > 1
    is_coarse = len(np.unique(y)) < distinct or not any(_is_long(value, y_sd) for value in y[repeated])
    return None if varies and is_coarse else copy_of


def identical_rows(rows: Rows) -> Indices | None:
    """Find copies among any number of rows, if they are exact and the target's values do not repeat by chance."""
    _, first, label = np.unique(rows.y, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[label] != np.arange(len(label)))
    same = np.all(rows.x[repeats] == rows.x[first[label[repeats]]], axis=1)
    if not same.any() or np.sum(~same) > len(first):
        return None
    copy_of = np.arange(len(label))
    copy_of[repeats[same]] = first[label[repeats[same]]]
    return copy_of if len(first) >= 20 else None


def _are_rounded(y: Vector, copy_of: Indices, y_sd: float) -> bool:
    """Whether the targets that differ within groups are copies, rather than replicates that happen to look so."""
    pairs = np.unique(np.column_stack([copy_of, y]), axis=0)
    differs = np.diff(pairs[:, 0]) == 0
    low, high = pairs[:-1, 1][differs], pairs[1:, 1][differs]
    low, high, group = (each[high - low > SAME * y_sd] for each in (low, high, pairs[1:, 0][differs]))
    if len(group) > len(set(group)):  # three values are not one and its rounding
        return False
    # Rounding drops digits that the original shows. By chance, a value ends in each further zero once in ten.
    dropped = [abs(_last_place(u) - _last_place(v)) for u, v in zip(low.tolist(), high.tolist(), strict=True)]
    if all(dropped) and sum(dropped) >= 2 + len(dropped) / 3:
        return True
    # In another unit the digits are lost. A few rows that agree so closely are still not a replicated design.
    return bool(np.all(high - low <= CLOSE * y_sd) and 2 * len(group) <= copy_of.max() + 1)


def _last_place(value: float) -> int:
    return int(Decimal(repr(value)).normalize().as_tuple().exponent)


def merged(rows: Rows, labels: Indices) -> tuple[Rows, Indices]:
    """For each label one row, as precise as all that have the label together; and where the first of them stood."""
    _, first, label = np.unique(labels, return_index=True, return_inverse=True)
    weights = rows.weights * rows.precisions
    total = np.bincount(label, weights)
    y = rows.response
    y = y[first] + np.bincount(label, weights * (y - y[first][label])) / total
    return rows.take(first).fitting(y)._replace(weights=np.ones(len(first)), precisions=total), first


def factor_of_copies(rows: Rows, copy_of: Indices) -> Factor:
    """Only copies with the very same X are merged, which leaves every penalised fit exactly as it was."""
    _, first, label = np.unique(copy_of, return_index=True, return_inverse=True)
    same = np.all(rows.x == rows.x[first[label]], axis=1)
    factor = merged(rows, np.where(same, first[label], np.arange(len(label))))[0].factor()
    count, log_precision = float(rows.weights.sum()), rows.log_precision
    return replace(factor, count=count, repeats=np.bincount(label, rows.weights), log_precision=log_precision)


@compiled
def _group(x: Matrix, y: Vector, x_sd: Vector, y_sd: float, rounded: bool, copy_of: Indices, first: Indices) -> int:
    """Fill `copy_of`, and `first` with each distinct row's position. Gives their number, or stops once it is full."""
    distinct = 0
    for i in range(len(y)):
        copy_of[i] = distinct
        for group in range(distinct):
            k = first[group]
            if abs(y[i] - y[k]) <= SAME * y_sd or (rounded and _alike(y[i], y[k], y_sd, COARSEST_Y)):
                # Beside a target that cannot agree by chance, a few cells may differ: a batch's flag, or a counter.
                spare = min(len(x_sd) // 10, 3) if _is_long(y[i], y_sd) or _is_long(y[k], y_sd) else 0
                spare = spare if abs(y[i] - y[k]) <= 0.01 * y_sd else 0
                j = differing = telling = 0
                while j < len(x_sd) and differing <= spare:
                    alike = _alike(x[i, j], x[k, j], x_sd[j], COARSEST_X)
                    differing += not alike
                    telling += alike and x[i, j] != 0  # any two rows share most of a category's zeros
                    j += 1
                if differing <= spare and telling >= 3 * differing:
                    copy_of[i] = group
                    break
        if copy_of[i] == distinct:
            if distinct == len(first):
                return distinct + 1
            first[distinct] = i
            distinct += 1
    return distinct


@compiled
def _is_long(value: float, sd: float) -> bool:
    """Whether it has digits below a hundredth of the sd."""
    steps = value / 10.0 ** np.floor(np.log10(sd) - 2)
    return bool(abs(steps - np.rint(steps)) > 1e-4)


@compiled
def _alike(u: float, v: float, sd: float, coarsest: float) -> bool:
    """Whether they are all but equal, or one is the other rounded or cut off at some decimal place."""
    difference = abs(u - v)
    if difference <= CLOSE * sd or difference > coarsest * sd:
        return difference <= CLOSE * sd
    step = 10.0 ** math.ceil(math.log10(1.001 * difference))
    off_the_step = min(abs(u / step - np.rint(u / step)), abs(v / step - np.rint(v / step)))
    return bool(step <= coarsest * sd and off_the_step < 1e-6)


def counted_once(rows: Rows) -> Rows:
    """Each different row with the weight of all that equal it, in an order that depends only on their values."""
    mixture = np.random.default_rng(0).uniform(1, 2, rows.x.shape[1]) / np.maximum(np.abs(rows.x).max(axis=0), 1e-300)
    keys = (rows.trials, rows.offset, rows.group, rows.precisions, rows.y)
    order = np.lexsort((*keys, np.einsum("ij,j->i", rows.x, mixture)))
    ordered = rows.take(order)
    differs = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    differs |= np.any(ordered.x[1:] != ordered.x[:-1], axis=1)
    starts = np.flatnonzero(np.append(True, differs))
    return ordered if differs.all() else ordered.take(starts)._replace(weights=np.add.reduceat(ordered.weights, starts))


def spread_out(rows: Rows) -> Rows:
    """Each row of a whole count as that many rows or, if they would be too many, as a few of near-equal counts."""
    most = min(SPREAD_ROWS, SPREAD_VALUES // rows.x.shape[1]) // len(rows.y)
    if most < 2 or rows.weights.max() <= 1 or np.any(rows.weights % 1) or np.any(rows.trials != 1):
        return rows
    pieces = np.minimum(rows.weights, most).astype(np.intp)
    source = np.repeat(np.arange(len(pieces)), pieces)
    place = np.arange(len(source)) - (np.cumsum(pieces) - pieces)[source]
    return rows.take(source)._replace(weights=(rows.weights[source] + place) // pieces[source])
