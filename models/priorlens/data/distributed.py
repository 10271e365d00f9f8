"""Training data that stays in Dask. One pass surveys the columns, and a second reduces each fold to its factor."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices
from priorlens.base.errors import InputError, counted
from priorlens.base.limits import MAX_SMALLER_SIDE, check_size
from priorlens.data.copies import find_copies
from priorlens.data.dataset import Dataset, require_usable
from priorlens.data.encoding import Encoding, Profile, encoding_from, profile
from priorlens.data.factor import Factor, merge
from priorlens.data.folds import FOLDS, Fold, assign_folds, fold_of, sampled_positions
from priorlens.data.frames import has_names
from priorlens.data.rows import Rows, Weighting, checked_rows, target_name

MERGED_AT_ONCE = 8
# Identifiers would fill memory with labels, and this many already show them for what they are.
MOST_LABELS = 100_000
_PARTITIONED_ALIKE = "With a Dask X, {} must be one of its columns, or a Dask Series partitioned like it."


class Survey(NamedTuple):
    """Of one partition's usable rows."""

    rows: int
    observations: float
    weight: float
    target: tuple[float, float]
    columns: Profile


@dataclass(frozen=True)
class DistributedDataset(Dataset):
    """Its `rows` are only a sample. `parts` are delayed `Rows`, with `counts` rows in each."""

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

    @cached_property
    def copy_of(self) -> None:
        return None

    def over_rows[T](self, function: Callable[[Rows], T]) -> list[T]:
        shared = dask.delayed(function, traverse=False, pure=False)
        return list(dask.compute(*(shared(part) for part in self.parts)))

    def folds(self, seed: int) -> list[Fold]:
        return self._at(seed)[0]

    def sample(self, seed: int) -> Rows:
        return self._at(seed)[1]

    def _at(self, seed: int) -> tuple[list[Fold], Rows]:
        if seed not in self._reduced:
            self._reduced[seed] = _reduce(self.parts, self.counts, seed)
        return self._reduced[seed]


def prepare_distributed(x: Any, y: Any, weighting: Weighting, intercept: bool, seed: int) -> Dataset:
    """Beside a Dask frame, `y`, weights and precisions are Series partitioned like it, or names of its columns."""
    given = {"y": y, "weights": weighting.weights, "precisions": weighting.precisions}
    target = y if isinstance(y, str) else "y" if isinstance(y, da.Array) else target_name(y)
    if isinstance(x, da.Array):
        x, given = _as_frames(x, given)
    names = [each for each in given.values() if isinstance(each, str)]
    for name in names:
        if name not in x.columns:
            raise InputError(f'There is no column "{name}".')
    given = {role: x[each] if isinstance(each, str) else each for role, each in given.items()}
    x = x.drop(columns=names)
    for role, series in given.items():
        if series is not None and not (hasattr(series, "divisions") and series.npartitions == x.npartitions):
            raise InputError(_PARTITIONED_ALIKE.format(role))
    # Unoptimised, they share one read of each partition.
    pieces = [
        [None] * x.npartitions if each is None else each.to_delayed(optimize_graph=False)
        for each in (x, *given.values())
    ]
    parts = list(zip(*pieces, strict=True))
    return from_parts(parts, target, has_names(x._meta), intercept, weighting.relative, seed)


def _as_frames(x: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A Dask array as a frame, and a value for each of its rows as a Series partitioned like it."""

    def sized(values: Any) -> Any:
        array = values.to_dask_array() if hasattr(values, "divisions") else da.asarray(values)
        return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array

    if x.ndim != 2:
        raise InputError(f"A Dask array X must have rows and columns, but it has {counted(x.ndim, 'dimension')}.")
    x, series = sized(x).rechunk({1: -1}), dict(given)
    for role, values in given.items():
        if values is not None:
            if isinstance(values, str) or (array := sized(values)).shape not in ((len(x),), (len(x), 1)):
                raise InputError(f"With a Dask array X, {role} must be an array with a value for each row.")
            series[role] = dd.from_dask_array(array.ravel().rechunk(x.chunks[:1]))
    return dd.from_dask_array(x), series


def from_parts(parts: Sequence[Any], target: str, named: bool, intercept: bool, relative: bool, seed: int) -> Dataset:
    """Each part is a delayed X, y, weights and precisions."""
    surveys: Sequence[Survey] = dask.compute(*(dask.delayed(_survey)(*part) for part in parts))
    filled = [survey for survey in surveys if survey.rows]
    counts, count = [survey.rows for survey in filled], sum(survey.observations for survey in filled)
    ends = [end for survey in filled for end in survey.target]
    require_usable(sum(counts), count, min(ends, default=0), max(ends, default=0), target)
    encoding, left_out = encoding_from(merged_profile([survey.columns for survey in filled]), named, intercept)
    check_size(min(sum(counts), MAX_SMALLER_SIDE + 1), len(encoding.terms))
    unit = sum(survey.weight for survey in filled) / count if relative else 1.0
    shared = dask.delayed(encoding, traverse=False)
    encoded = [
        dask.delayed(_encode)(*part, shared, unit) for part, survey in zip(parts, surveys, strict=True) if survey.rows
    ]
    if sum(counts) > 2 * len(encoding.terms):
        folds, sample = _reduce(encoded, counts, seed)
        if find_copies(sample) is None:
            return DistributedDataset(
                sample,
                encoding,
                target,
                left_out,
                unit,
                parts=encoded,
                counts=counts,
                seed=seed,
                _reduced={seed: (folds, sample)},
            )
        encoded = [dask.delayed(_counted)(part) for part in encoded]
    # So few distinct rows are no larger than their factor.
    return Dataset(Rows.joined(dask.compute(*encoded)), encoding, target, left_out, unit)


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


def _survey(x: pd.DataFrame, y: pd.Series, weights: pd.Series | None, precisions: pd.Series | None) -> Survey:
    for role, series in (("y", y), ("weights", weights), ("precisions", precisions)):
        if series is not None and not series.index.equals(x.index):
            raise InputError(f"{_PARTITIONED_ALIKE.format(role)} It has other row labels, or them in another order.")
    given = checked_rows(x, y, weights, precisions)
    ends = (given.y.min(initial=np.inf), given.y.max(initial=-np.inf))
    found = profile(given.frame)
    labels = {name: Counter(dict(list(seen.items())[:MOST_LABELS])) for name, seen in found.labels.items()}
    count, weight = float(given.weights.sum()), float(np.sum(given.weights * given.precisions))
    return Survey(len(given.y), count, weight, ends, found._replace(labels=labels))


def _encode(x: Any, y: Any, weights: Any, precisions: Any, encoding: Encoding, precision_unit: float) -> Rows:
    given = checked_rows(x, y, weights, precisions)
    return given.encoded(encoding.matrix(given.frame), precision_unit)


def _counted(rows: Rows) -> Rows:
    """Each different row once, with the weight of all that equal it."""
    table = np.column_stack([rows.x, rows.y, rows.precisions])
    _, first, label = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return rows.take(first)._replace(weights=np.bincount(label, rows.weights)).take(np.argsort(first))


def _reduce(parts: Sequence[Any], counts: Sequence[int], seed: int) -> tuple[list[Fold], Rows]:
    """Folds and the sample are set by each row's position in the whole table, as they are in memory."""
    total, starts = sum(counts), np.cumsum([0, *counts])
    positions = sampled_positions(total, seed)
    ordered = np.sort(positions)
    tasks = [
        dask.delayed(_reduce_part)(
            part, int(start), total, seed, ordered[(ordered >= start) & (ordered < stop)] - start
        )
        for part, start, stop in zip(parts, starts[:-1], starts[1:], strict=True)
    ]
    while len(tasks) > 1:
        tasks = [dask.delayed(_merge_parts)(*group) for group in batched(tasks, MERGED_AT_ONCE)]
    factors, rows, assigned = tasks[0].compute()
    places = np.searchsorted(ordered, positions)
    sample = rows.take(places)
    return [fold_of(k, factors, sample, assigned[places]) for k in sorted(factors)], sample


type Reduced = tuple[dict[int, Factor], Rows, Indices]


def _reduce_part(rows: Rows, start: int, total: int, seed: int, sampled: Indices) -> Reduced:
    assigned = assign_folds(total, seed, part=slice(start, start + len(rows.y)))
    factors = {k: rows.take(assigned == k).factor(cores=1) for k in range(FOLDS) if np.any(assigned == k)}
    return factors, rows.take(sampled), assigned[sampled]


def _merge_parts(*parts: Reduced) -> Reduced:
    factors, samples, assigned = zip(*parts, strict=True)
    merged = {k: merge([each[k] for each in factors if k in each]) for k in set().union(*factors)}
    return merged, Rows.joined(samples), np.concatenate(assigned)
