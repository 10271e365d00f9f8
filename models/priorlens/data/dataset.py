"""The training data: checked, encoded, summarised, and divided into folds."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices, Mask, Matrix, Vector
from priorlens.base.errors import InputError, PriorlensWarning, quoted, suggestion
from priorlens.base.limits import LARGEST_VALUE, check_size
from priorlens.data.design import Design, Layout, build_design
from priorlens.data.encoding import Encoding, encoding_from, profile
from priorlens.data.factor import Factor, factorise, is_constant
from priorlens.data.frames import array_names, as_frame, as_vector, has_names, place_in

MIN_ROWS = 3
FOLDS = 5
SHUFFLED_TOGETHER = 10_000
# Of a larger table, this many random rows are left out one at a time, and this many are scored in folds.
SAMPLED_ROWS, SCORED_ROWS = 20_000, 5_000


class Rows(NamedTuple):
    """Encoded rows, with their frequency weights."""

    x: Matrix
    y: Vector
    weights: Vector

    def take(self, which: Indices | Mask) -> "Rows":
        return Rows(self.x[which], self.y[which], self.weights[which])

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Fold(NamedTuple):
    """The summary of a fold's rows, and some of the rows themselves, for scoring predictive intervals."""

    factor: Factor
    scored: Rows


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    encoding: Encoding
    target: str
    left_out: dict[str, str]
    groups: Indices | None = None
    _folds: dict[int, list[Fold]] = field(default_factory=dict, init=False, repr=False)

    @property
    def whole(self) -> bool:
        """Whether `rows` are all the rows."""
        return True

    @cached_property
    def factor(self) -> Factor:
        factor = factorise(*self.rows)
        tiny = ~factor.constant & (factor.sd < 1 / LARGEST_VALUE)
        if tiny.any():
            name = [*self.encoding.terms, self.target][int(tiny.argmax())]
            raise InputError(f'The values of "{name}" are too small to square. Use a smaller unit.')
        return factor

    def sample(self, seed: int) -> Rows:
        return self.rows.take(sampled_positions(len(self.rows.y), seed))

    def folds(self, seed: int) -> list[Fold]:
        if seed not in self._folds:
            assigned = assign_folds(len(self.rows.y), seed)
            scored = scored_by_fold(self.sample(seed), assigned[sampled_positions(len(assigned), seed)])
            self._folds[seed] = [
                Fold(factorise(*self.rows.take(assigned == k)), scored[k]) for k in np.unique(assigned)
            ]
        return self._folds[seed]

    @cached_property
    def without_copies(self) -> "Dataset":
        rows = _merge_copies(self.rows) if self.whole else self.rows
        return self if rows is self.rows else replace(self, rows=rows)

    def penalised(self, exempt: Sequence[str | int] | str) -> Mask:
        """Which terms are penalised, if these columns (by name or position) are not."""
        inputs = self.encoding.inputs
        names = set()
        for column in [exempt] if isinstance(exempt, str | int) else exempt:
            by_position = isinstance(column, int | np.integer) and 0 <= column < len(inputs)
            name = inputs[int(column)] if by_position else str(column)
            if name not in inputs:
                raise InputError(f'There is no column "{name}" to leave unpenalised. {suggestion(name, inputs)}')
            names.add(name)
        penalised = np.array([column.name not in names for column in self.encoding.columns])
        if not penalised.any():
            raise InputError("Every column is exempt from the penalty. For least squares, give alpha 0 instead.")
        return penalised[self.encoding.column_of_term]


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


def scored_by_fold(sample: Rows, assigned: Indices) -> list[Rows]:
    return [sample.take(np.flatnonzero(assigned[:SCORED_ROWS] == k)) for k in range(FOLDS)]


def prepare(x: Any, y: Any, weights: Any = None, intercept: bool = True) -> Dataset:
    frame, response, counts = checked_rows(x, y, weights)
    if weights is not None and len(frame) == 0:
        raise InputError("Every weight is zero, so no row is left to fit.")
    target = target_name(y)
    require_usable(len(frame), counts.sum(), response.min(initial=np.inf), response.max(initial=-np.inf), target)
    encoding, left_out = encoding_from(profile(frame), has_names(x), intercept)
    check_size(len(frame), len(encoding.terms))
    return Dataset(Rows(encoding.matrix(frame), response, counts), encoding, target, left_out)


def prepare_design(
    x: Any, y: Any, standardize: bool, intercept: bool, weights: Any = None, exempt: Sequence[str | int] = ()
) -> tuple[list[str], Design]:
    """The terms and the least-squares problem, for public functions that do not need the rows again."""
    if weights is None and np.size(exempt) == 0 and (factor := _factor_of_clean_arrays(x, y)):
        size = x.shape[1]
        return array_names(size), build_design(factor, Layout(np.ones(size, dtype=bool), standardize, intercept))
    data = prepare(x, y, weights, intercept)
    warn_of(data.left_out, depth=4)
    return data.encoding.terms, build_design(data.factor, Layout(data.penalised(exempt), standardize, intercept))


def _factor_of_clean_arrays(x: Any, y: Any) -> Factor | None:
    """Arrays of floats need no encoding, and their factor shows whether anything in them needs a message."""
    if not all(type(array) is np.ndarray and array.dtype == float for array in (x, y)):
        return None
    if x.ndim != 2 or y.shape != (len(x),) or len(x) < MIN_ROWS or x.size == 0:
        return None
    check_size(*x.shape)
    with np.errstate(all="ignore"):
        factor = factorise(x, y)
        in_range = np.maximum(-factor.lowest, factor.highest) <= LARGEST_VALUE
        return factor if np.all(in_range & ~factor.constant & (factor.sd >= 1 / LARGEST_VALUE)) else None


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def checked_rows(x: Any, y: Any, weights: Any) -> tuple[pd.DataFrame, Vector, Vector]:
    """The predictors, the target and the weights, without the rows of weight zero."""
    frame = as_frame(x)
    response = as_vector(y, _subject(target_name(y)), frame)
    counts = np.ones(len(frame)) if weights is None else as_vector(weights, "The weight", frame)
    if (counts < 0).any():
        raise InputError(f"Weights count rows, but the one in {place_in(frame)(int(counts.argmin()))} is negative.")
    return (frame, response, counts) if counts.all() else (frame[counts > 0], response[counts > 0], counts[counts > 0])


def require_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}.")


def require_usable(count: int, weight: float, lowest: float, highest: float, target: str) -> None:
    require_rows(count)
    if weight < MIN_ROWS:
        raise InputError(
            f"The weights sum to {weight:g}. They are frequency weights, so their sum is the number of "
            f"observations, and a fit needs at least {MIN_ROWS}."
        )
    if is_constant(lowest, highest):
        raise InputError(f"{_subject(target)} is constant ({lowest:g} in every row), so there is nothing to explain.")


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    by_reason = {why: [name for name in left_out if left_out[name] == why] for why in dict.fromkeys(left_out.values())}
    return [
        f"Left out {quoted(names, 20)}: {why if len(names) == 1 else re.sub('^it ', 'each ', why)}."
        for why, names in by_reason.items()
    ]


def warn_of(left_out: dict[str, str], messages: Sequence[str] = (), depth: int = 3) -> None:
    """Tell the caller of a public function what they would otherwise have to look for."""
    for message in [*messages, *left_out_lines(left_out)]:
        warnings.warn(message, PriorlensWarning, stacklevel=depth)


def _subject(target: str) -> str:
    return f'The target "{target}"'


def _merge_copies(rows: Rows) -> Rows:
    """With more terms than distinct rows, copies of a row become its weight.

    Otherwise their perfect agreement would pass for proof that there is no noise.
    """
    terms = rows.x.shape[1]
    plain = bool(np.all(rows.weights == 1))
    if len(rows.y) > 20 * terms or len(np.unique(rows.y)) >= min(terms, len(rows.y) + (not plain)):
        return rows
    table = np.ascontiguousarray(np.column_stack([rows.y, rows.x]))
    as_bytes = table.view(f"V{table.strides[0]}")[:, 0]
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    if len(first) >= terms or (plain and len(first) == len(table)):
        return rows
    return Rows(rows.x[first], rows.y[first], np.bincount(copy_of, rows.weights))
