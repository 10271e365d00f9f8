"""Training data that stays in Dask. Some passes survey the columns, and one reduces each fold to its factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import batched
from typing import Any, Self

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from priorlens.data.dataset import LEADING_ROWS, Dataset
from priorlens.data.duplicates import counted_once, find_copies
from priorlens.data.encoding import Encoding
from priorlens.data.folds import FOLDS, Fold, assign_folds, fold_of, sampled_by_part
from priorlens.data.frames import checked_part, has_names, target_name
from priorlens.data.impute import imputers_by_fold, reimputed
from priorlens.data.partitions import Part, Parts
from priorlens.data.rows import Rows
from priorlens.data.rules import Weighting
from priorlens.errors import InputError
from priorlens.numerics.arrays import Indices
from priorlens.numerics.factor import Factor, merge
from priorlens.wording import counted

MERGED_AT_ONCE = 8
_PARTITIONED_ALIKE = "With a Dask X, {} must be one of its columns, or a Dask Series partitioned like it."


@dataclass(frozen=True)
class DistributedDataset(Dataset):
    """Its `rows` are only a sample. `parts` has them all, `counts` in each, and `total` is their factor."""

    parts: Parts[Rows] = field(default_factory=lambda: Parts([]))
    counts: Sequence[int] = ()
    total: Factor | None = None
    _reduced: dict[int, tuple[list[Fold[Factor]], Rows]] = field(default_factory=dict, repr=False)

    @property
    def in_memory(self) -> bool:
        return False

    @cached_property
    def factor(self) -> Factor:
        assert self.total is not None
        return self.total

    @cached_property
    def copy_of(self) -> None:
        return None

    @cached_property
    def copies(self) -> None:
        return None

    def reweighted(self, factor: float) -> Self:
        parts = self.parts.map(partial(Rows.reweighted, factor=factor))
        seed = next(iter(self._reduced))
        folds, sample, total = _reduce(self.encoding, parts, self.counts, seed)
        return replace(super().reweighted(factor), parts=parts, total=total, _reduced={seed: (folds, sample)})

    def leading(self, once: bool) -> Rows:
        enough = int(np.searchsorted(np.cumsum(self.counts), LEADING_ROWS)) + 1
        first = replace(self.parts, items=self.parts.items[:enough])
        return Rows.joined(first.collect(partial(Rows.take, which=slice(LEADING_ROWS)))).take(slice(LEADING_ROWS))

    def over_rows[T](self, function: Callable[[Rows], T]) -> list[T]:
        return self.parts.collect(function)

    def folds(self, seed: int) -> list[Fold[Factor]]:
        return self._at(seed)[0]

    def folds_of(self, change: Callable[[Rows], Rows], seed: int) -> list[Fold[Factor]]:
        """The same folds, of rows with other targets and precisions."""
        return _reduce(self.encoding, self.parts.map(change), self.counts, seed)[0]

    def sample(self, seed: int) -> Rows:
        return self._at(seed)[1]

    def _at(self, seed: int) -> tuple[list[Fold[Factor]], Rows]:
        if seed not in self._reduced:
            self._reduced[seed] = _reduce(self.encoding, self.parts, self.counts, seed)[:2]
        return self._reduced[seed]


def parts_of(x: Any, y: Any, weighting: Weighting) -> tuple[Parts[Part], str, bool]:
    """The partitions, the target's name, and whether the columns have names.

    Beside a Dask frame, `y` and each of `weighting` is a Series partitioned like it, or the name of a column.
    """
    given = {"y": y, **weighting.by_role}
    target = y if isinstance(y, str) else target_name(y)
    if isinstance(y, da.Array):  # whose name is a key in Dask's graph
        target = "y"
    if isinstance(x, da.Array):
        x, given = _as_frames(x, given)
    names = [each for each in given.values() if isinstance(each, str)]
    for name in names:
        if name not in x.columns:
            raise InputError(f'There is no column "{name}".')
    given = {role: x[each] if isinstance(each, str) else each for role, each in given.items()}
    x = x.drop(columns=names)
    for role, series in given.items():
        if not (hasattr(series, "divisions") and series.npartitions == x.npartitions):
            raise InputError(_PARTITIONED_ALIKE.format(role))
    # Unoptimised, they share one read of each partition.
    pieces = [each.to_delayed(optimize_graph=False) for each in (x, *given.values())]
    return Parts(pieces[0], lazy=True).map(partial(_checked, list(given)), *pieces[1:]), target, has_names(x._meta)


def _as_frames(x: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A Dask array as a frame, and a value for each of its rows as a Series partitioned like it."""

    def sized(values: Any) -> Any:
        array = values.to_dask_array() if hasattr(values, "divisions") else da.asarray(values)
        return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array

    if x.ndim != 2:
        raise InputError(f"A Dask array X must have rows and columns, but it has {counted(x.ndim, 'dimension')}.")
    x, series = sized(x).rechunk({1: -1}), dict(given)
    for role, values in given.items():
        if isinstance(values, str) or (array := sized(values)).shape not in ((len(x),), (len(x), 1)):
            raise InputError(f"With a Dask array X, {role} must be an array with a value for each row.")
        series[role] = dd.from_dask_array(array.ravel().rechunk(x.chunks[:1]))
    return dd.from_dask_array(x), series


def distributed_dataset(parts: Parts[Rows], counts: Sequence[int], seed: int, description: dict[str, Any]) -> Dataset:
    """`description` has the fields of a `Dataset` other than its rows."""
    encoding = description["encoding"]
    if sum(counts) > 2 * len(encoding.terms):
        folds, sample, total = _reduce(encoding, parts, counts, seed)
        if find_copies(sample) is None:
            reduced = {seed: (folds, sample)}
            return DistributedDataset(sample, **description, parts=parts, counts=counts, total=total, _reduced=reduced)
        parts = parts.map(counted_once)
    # So few distinct rows are no larger than their factor.
    return Dataset(Rows.joined(dask.compute(*parts.items)), **description)


def _checked(roles: list[str], x: pd.DataFrame, *columns: pd.Series) -> Part:
    given = dict(zip(roles, columns, strict=True))
    for role, series in given.items():
        if not series.index.equals(x.index):
            raise InputError(f"{_PARTITIONED_ALIKE.format(role)} It has other row labels, or them in another order.")
    return checked_part(x, given.pop("y"), given)


def _reduce(
    encoding: Encoding, parts: Parts[Rows], counts: Sequence[int], seed: int
) -> tuple[list[Fold[Factor]], Rows, Factor]:
    """The folds, the sample and the factor of all rows. Each row's position in the table sets them, as in memory."""
    total, starts = sum(counts), np.cumsum([0, *counts])
    sampled, places = sampled_by_part(counts, seed)

    def reduced(rows: Parts[Rows]) -> Any:
        tasks = rows.map(partial(_reduce_part, total=total, seed=seed), starts.tolist(), sampled).items
        while len(tasks) > 1:
            tasks = [dask.delayed(_merge_parts)(*group) for group in batched(tasks, MERGED_AT_ONCE)]
        return tasks[0]

    factors, rows, assigned = reduced(parts).compute()
    sample, assigned = rows.take(places), assigned[places]
    imputers = imputers_by_fold(encoding, sample, {k: assigned != k for k in np.unique(assigned).tolist()})
    tasks = {k: reduced(parts.map(partial(reimputed, encoding, each)))[0] for k, each in imputers.items()}
    (reimputed_factors,) = dask.compute(tasks)
    folds = []
    for k in sorted(factors):
        by_fold = reimputed_factors.get(k, factors)
        others = [by_fold[other] for other in sorted(factors) if other != k]
        folds.append(fold_of(k, by_fold[k], others, reimputed(encoding, imputers.get(k), sample), assigned))
    return folds, sample, merge([factors[k] for k in sorted(factors)])


type Summarised = tuple[dict[int, Factor], Rows, Indices]


def _reduce_part(rows: Rows, start: int, sampled: Indices, total: int, seed: int) -> Summarised:
    assigned = assign_folds(total, seed, part=slice(start, start + len(rows.y)))
    factors = {k: rows.take(assigned == k).factor(cores=1) for k in range(FOLDS) if np.any(assigned == k)}
    return factors, rows.take(sampled), assigned[sampled]


def _merge_parts(*parts: Summarised) -> Summarised:
    factors, samples, assigned = zip(*parts, strict=True)
    merged = {k: merge([each[k] for each in factors if k in each]) for k in set().union(*factors)}
    return merged, Rows.joined(samples), np.concatenate(assigned)
