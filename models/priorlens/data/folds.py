"""Which rows are held out together."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from priorlens.data.partitions import Parts
from priorlens.data.rows import Rows
from priorlens.errors import InputError
from priorlens.numerics.arrays import Indices, Vector

FOLDS = 5
SHUFFLED_TOGETHER = 10_000
# Of a larger table, this many random rows are left out one at a time, and this many are scored in folds.
SAMPLED_ROWS, SCORED_ROWS = 20_000, 5_000

type Splits = list[tuple[Indices, Indices]]
"""Pairs of the positions to train on and to test on."""


class Fold[T](NamedTuple):
    """A fold's `held_out` rows, and the `others` that it is predicted from, as a factor or in some other form.

    `others` are in parts, among which alpha can be cross-validated: the other folds or, if `forward`, the earlier rows
    in order. `scored` are some of its rows themselves, and `sampled` says which of the table's sample are its own.
    """

    held_out: T
    others: list[T]
    scored: Rows
    sampled: Indices
    forward: bool = False

    def map[R](self, function: Callable[[T], R]) -> "Fold[R]":
        return Fold(function(self.held_out), list(map(function, self.others)), self.scored, self.sampled, self.forward)


def fold_of[T](k: int, held_out: T, others: list[T], sample: Rows, assigned: Indices, forward: bool = False) -> Fold[T]:
    """`assigned` is the fold of each row in the sample."""
    sampled = np.flatnonzero(assigned == k)
    return Fold(held_out, others, sample.take(sampled[sampled < SCORED_ROWS]), sampled, forward)


class Splitting(NamedTuple):
    """The one way in which rows are held out.

    Rows with one number in `together` share a fold, and each of the `strata` is shared out evenly. If `forward`, the
    folds are runs of later rows, each predicted from all the rows before it.
    """

    together: Indices | None = None
    strata: Vector | None = None
    forward: bool = False

    def assigned(self, count: int, seed: int, how_many: int = FOLDS) -> Indices:
        """Each row's fold. The earliest rows, which are never held out, have -1."""
        first = unit = np.arange(count)
        if self.forward:
            if count <= how_many:
                raise InputError(f"{count} rows are too few for {how_many} folds of later rows.")
            return np.maximum(how_many - 1 - unit[::-1] // (count // (how_many + 1)), -1)
        if self.together is not None:
            _, first, unit = np.unique(self.together, return_index=True, return_inverse=True)
        if self.strata is None:
            return assign_folds(len(first), seed, how_many)[unit]
        order = np.lexsort((np.random.default_rng(seed).random(len(first)), self.strata[first]))
        return np.asarray((np.argsort(order) % how_many)[unit])

    def splits(self, count: int, seed: int, how_many: int = FOLDS) -> Splits:
        assigned = self.assigned(count, seed, how_many)
        return [
            (np.flatnonzero(assigned < k if self.forward else assigned != k), np.flatnonzero(assigned == k))
            for k in np.unique(assigned[assigned >= 0])
        ]


def assign_folds(count: int, seed: int, how_many: int = FOLDS, part: slice = slice(None)) -> Indices:
    """A fold for each row, or for a `part` of them: even shares, shuffled within runs of SHUFFLED_TOGETHER rows."""
    start, stop, _ = part.indices(count)
    runs = range(start - start % SHUFFLED_TOGETHER, stop, SHUFFLED_TOGETHER)
    shuffled = [
        np.random.default_rng([seed, run // SHUFFLED_TOGETHER]).permutation(
            np.arange(run, min(run + SHUFFLED_TOGETHER, count)) % how_many
        )
        for run in runs
    ]
    return np.concatenate(shuffled)[start - runs[0] : stop - runs[0]]


def sampled_positions(count: int, seed: int) -> Indices:
    return np.random.default_rng(seed).choice(count, min(count, SAMPLED_ROWS), replace=False)


def sampled_by_part(counts: Sequence[int], seed: int) -> tuple[list[Indices], Indices]:
    """Which rows of each part are at the table's `sampled_positions`; and the order that those have there."""
    positions, starts = sampled_positions(sum(counts), seed), np.cumsum([0, *counts])
    ordered = np.sort(positions)
    by_part = np.split(ordered, np.searchsorted(ordered, starts[1:-1]))
    return [each - start for each, start in zip(by_part, starts, strict=False)], np.searchsorted(ordered, positions)


def sample_of(parts: Parts[Rows], counts: Sequence[int], seed: int) -> Rows:
    positions, order = sampled_by_part(counts, seed)
    return Rows.joined(parts.collect(Rows.take, positions)).take(order)


def checked_groups(groups: Sequence[Any], count: int) -> Indices:
    """Number the groups in the order of their labels."""
    labels = np.ravel(np.asarray(groups))
    if len(labels) != count:
        raise InputError(f"groups has {len(labels):,} values, but X has {count:,} rows.")
    sortable = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    return np.asarray(pd.factorize(sortable, sort=True, use_na_sentinel=False)[0])


def joined_groups(first: Indices, second: Indices) -> Indices:
    """The smallest groups that keep together the rows that either does."""
    if np.array_equal(first, second):
        return first
    size = int(first.max() + second.max()) + 2
    links = coo_array((np.ones(len(first)), (first, second + first.max() + 1)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.intp)


def make_splits(rows: Rows, cv: Any, splitting: Splitting, seed: int, kept: Indices | None = None) -> Splits:
    """From a number of folds, a scikit-learn splitter, or pairs of training and test positions.

    If the caller had more rows than `rows`, `kept` has each one's place among these, or -1. Pairs refer to those.
    """
    places = np.arange(len(rows.y))
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(f"Cross-validation needs at least 2 folds, not {cv}.")
        splits = splitting.splits(len(places), seed, int(cv))
    else:
        try:
            if hasattr(cv, "split") and not isinstance(cv, str):
                splits = [(places[train], places[test]) for train, test in cv.split(rows.x, rows.y, splitting.together)]
            else:
                splits = renumbered(cv, places if kept is None else kept)
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"cv must be a number of folds or a splitter that suits these rows: {error}") from error
    if not splits or any(len(train) < 2 or len(test) < 1 for train, test in splits):
        raise InputError("Every split needs at least two rows to train on and one to test. Use fewer folds.")
    return splits


def renumbered(splits: Splits, places: Indices) -> Splits:
    """Replace each position by its entry in `places`, or drop it if that is -1."""
    moved = [(places[train], places[test]) for train, test in splits]
    return [(train[train >= 0], test[test >= 0]) for train, test in moved]


def as_groups(splits: Splits, count: int) -> Indices | None:
    """For each row the split that tests it, if three or more splits share out the rows."""
    tested = np.concatenate([test for _, test in splits])
    if len(splits) < 3 or not np.array_equal(np.sort(tested), np.arange(count)):
        return None
    return np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])[np.argsort(tested)]
