"""Training data that stays in Dask. One pass surveys the columns, and a second reduces each fold to its factor."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices
from priorlens.base.errors import InputError
from priorlens.base.limits import MAX_SMALLER_SIDE, check_size
from priorlens.data.dataset import (
    FOLDS,
    Dataset,
    Fold,
    Rows,
    assign_folds,
    checked_rows,
    prepare,
    require_usable,
    sampled_positions,
    scored_by_fold,
    target_name,
)
from priorlens.data.encoding import Encoding, Profile, encoding_from, profile
from priorlens.data.factor import Factor, factorise, merge
from priorlens.data.frames import has_names

MERGED_AT_ONCE = 8
# Identifiers would fill memory with labels, and this many already show them for what they are.
MOST_LABELS = 100_000


class Survey(NamedTuple):
    """Of one partition's usable rows."""

    rows: int
    weight: float
    target: tuple[float, float]
    columns: Profile


@dataclass(frozen=True)
class DistributedDataset(Dataset):
    """Its `rows` are only a sample. `parts` are delayed (X, y, weights), with `counts` usable rows in each."""

    parts: Sequence[Any] = ()
    counts: Sequence[int] = ()
    seed: int = 0
    _reduced: dict[int, tuple[list[Fold], Rows]] = field(default_factory=dict, repr=False)

    @property
    def whole(self) -> bool:
        return False

    @cached_property
    def factor(self) -> Factor:
        return merge([fold.factor for fold in self.folds(self.seed)])

    def folds(self, seed: int) -> list[Fold]:
        return self._at(seed)[0]

    def sample(self, seed: int) -> Rows:
        return self._at(seed)[1]

    def _at(self, seed: int) -> tuple[list[Fold], Rows]:
        if seed not in self._reduced:
            self._reduced[seed] = _reduce(self.parts, self.counts, self.encoding, seed)
        return self._reduced[seed]


def prepare_distributed(x: Any, y: Any, weights: Any, intercept: bool, seed: int) -> Dataset:
    """`y` and `weights` are Dask Series partitioned like `x`, or names of its columns."""
    columns = [each for each in (y, weights) if isinstance(each, str)]
    for name in columns:
        if name not in x.columns:
            raise InputError(f'There is no column "{name}".')
    y, weights = (x[each] if isinstance(each, str) else each for each in (y, weights))
    x = x.drop(columns=columns)
    for name, series in (("y", y), ("weights", weights)):
        if series is not None and getattr(series, "npartitions", None) != x.npartitions:
            raise InputError(f"With a Dask X, {name} must be one of its columns, or a Dask Series partitioned like it.")
    # Unoptimised, the three share one read of each partition.
    pieces = [
        [None] * x.npartitions if each is None else each.to_delayed(optimize_graph=False) for each in (x, y, weights)
    ]
    return from_parts(list(zip(*pieces, strict=True)), target_name(y), has_names(x._meta), intercept, seed)


def from_parts(parts: Sequence[Any], target: str, named: bool, intercept: bool, seed: int) -> Dataset:
    surveys: Sequence[Survey] = dask.compute(*(dask.delayed(_survey)(*part) for part in parts))
    counts = [survey.rows for survey in surveys]
    filled = [survey for survey in surveys if survey.rows]
    ends = [end for survey in filled for end in survey.target]
    require_usable(
        sum(counts), sum(survey.weight for survey in surveys), min(ends, default=0), max(ends, default=0), target
    )
    encoding, left_out = encoding_from(merged_profile([survey.columns for survey in filled]), named, intercept)
    check_size(min(sum(counts), MAX_SMALLER_SIDE + 1), len(encoding.terms))
    if sum(counts) <= 2 * len(encoding.terms):  # so few rows are no larger than their factor
        columns = zip(*dask.compute(*parts), strict=True)
        x, y, weights = (None if pieces[0] is None else pd.concat(pieces) for pieces in columns)
        return prepare(x, y, weights, intercept)
    reduced = _reduce(parts, counts, encoding, seed)
    return DistributedDataset(reduced[1], encoding, target, left_out, None, parts, counts, seed, {seed: reduced})


def merged_profile(profiles: Sequence[Profile]) -> Profile:
    """A level may occur in only some partitions, and a column be constant in each but not in all."""
    first = profiles[0]
    for other in profiles:
        if other.kinds != first.kinds:
            name = next(name for name in first.kinds | other.kinds if first.kinds.get(name) != other.kinds.get(name))
            raise InputError(f'Column "{name}" is absent, or of another type, in some partitions.')
    labels: dict[str, Counter[str]] = {name: Counter() for name in first.labels}
    for other in profiles:
        for name, counts in other.labels.items():
            if len(labels[name]) < MOST_LABELS:
                labels[name].update(counts)
    lowest, highest = (np.vstack([getattr(each, end) for each in profiles]) for end in ("lowest", "highest"))
    return Profile(first.kinds, lowest.min(axis=0), highest.max(axis=0), labels)


def _survey(x: pd.DataFrame, y: pd.Series, weights: pd.Series | None) -> Survey:
    frame, response, counts = checked_rows(x, y, weights)
    ends = (response.min(initial=np.inf), response.max(initial=-np.inf))
    found = profile(frame)
    labels = {name: Counter(dict(list(seen.items())[:MOST_LABELS])) for name, seen in found.labels.items()}
    return Survey(len(frame), float(counts.sum()), ends, found._replace(labels=labels))


def _reduce(parts: Sequence[Any], counts: Sequence[int], encoding: Encoding, seed: int) -> tuple[list[Fold], Rows]:
    """Folds and the sample are set by each row's position in the whole table, as they are in memory."""
    total, starts = sum(counts), np.cumsum([0, *counts])
    positions = sampled_positions(total, seed)
    ordered, shared = np.sort(positions), dask.delayed(encoding, traverse=False)
    tasks = [
        dask.delayed(_reduce_part)(
            *part, shared, int(start), total, seed, ordered[(ordered >= start) & (ordered < stop)] - start
        )
        for part, start, stop in zip(parts, starts[:-1], starts[1:], strict=True)
        if stop > start
    ]
    while len(tasks) > 1:
        tasks = [dask.delayed(_merge_parts)(*group) for group in batched(tasks, MERGED_AT_ONCE)]
    factors, rows, assigned = tasks[0].compute()
    places = np.searchsorted(ordered, positions)
    sample = rows.take(places)
    scored = scored_by_fold(sample, assigned[places])
    return [Fold(factors[k], scored[k]) for k in sorted(factors)], sample


type Reduced = tuple[dict[int, Factor], Rows, Indices]


def _reduce_part(
    x: Any, y: Any, weights: Any, encoding: Encoding, start: int, total: int, seed: int, sampled: Indices
) -> Reduced:
    frame, response, counts = checked_rows(x, y, weights)
    rows = Rows(encoding.matrix(frame), response, counts)
    assigned = assign_folds(total, seed, part=slice(start, start + len(frame)))
    factors = {k: factorise(*rows.take(assigned == k), cores=1) for k in range(FOLDS) if np.any(assigned == k)}
    return factors, rows.take(sampled), assigned[sampled]


def _merge_parts(*parts: Reduced) -> Reduced:
    factors, samples, assigned = zip(*parts, strict=True)
    merged = {k: merge([each[k] for each in factors if k in each]) for k in set().union(*factors)}
    return merged, Rows.joined(samples), np.concatenate(assigned)
