"""The training data: checked, encoded, summarised, and divided into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorlens.base.arrays import Indices, Mask, Matrix, Vector
from priorlens.base.errors import InputError, counted, suggestion
from priorlens.base.limits import LARGEST_VALUE, check_size
from priorlens.base.threads import blocks
from priorlens.data.encoding import Encoding, learn_encoding
from priorlens.data.factor import Factor, factorise, is_constant
from priorlens.data.frames import as_frame, as_vector, has_names, place_in

MIN_ROWS = 3
FOLDS = 5
SCORED_ROWS_PER_FOLD = 1000
SHUFFLED_TOGETHER = 10_000


class Rows(NamedTuple):
    """Encoded rows, with their frequency weights."""

    x: Matrix
    y: Vector
    weights: Vector

    def take(self, which: Indices | Mask) -> "Rows":
        return Rows(self.x[which], self.y[which], self.weights[which])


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
    _folds: dict[int, list[Fold]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def factor(self) -> Factor:
        factor = factorise(*self.rows)
        tiny = ~factor.constant & (factor.sd < 1 / LARGEST_VALUE)
        if tiny.any():
            name = [*self.encoding.terms, self.target][int(tiny.argmax())]
            raise InputError(f'The values of "{name}" are too small to square. Use a smaller unit.')
        return factor

    def folds(self, seed: int) -> list[Fold]:
        if seed not in self._folds:
            self._folds[seed] = self._divide(seed)
        return self._folds[seed]

    def _divide(self, seed: int) -> list[Fold]:
        assigned = assign_folds(len(self.rows.y), seed)
        rng = np.random.default_rng(seed)
        folds = []
        for fold in np.unique(assigned):
            rows = self.rows.take(assigned == fold)
            folds.append(Fold(factorise(*rows), rows.take(rng.permutation(len(rows.y))[:SCORED_ROWS_PER_FOLD])))
        return folds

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


def assign_folds(count: int, seed: int) -> Indices:
    """A fold for each row: even shares, shuffled within each run of SHUFFLED_TOGETHER rows."""
    folds = np.arange(count) % FOLDS
    for run, rows in enumerate(blocks(count, SHUFFLED_TOGETHER)):
        np.random.default_rng([seed, run]).shuffle(folds[rows])
    return folds


def prepare(x: Any, y: Any, weights: Any = None, intercept: bool = True) -> Dataset:
    frame = as_frame(x)
    name = getattr(y, "name", None)
    target = "y" if name is None or name == "" else str(name)
    subject = "y" if target == "y" else f'The target "{target}"'
    response = as_vector(y, subject, frame)
    counts = np.ones(len(frame)) if weights is None else as_vector(weights, "weights", frame)
    if (counts < 0).any():
        raise InputError(f"Weights count rows, but the one in {place_in(frame)(int(counts.argmin()))} is negative.")
    if not counts.all():
        frame, response, counts = frame[counts > 0], response[counts > 0], counts[counts > 0]
    require_rows(len(frame))
    if counts.sum() < MIN_ROWS:
        raise InputError(
            f"The weights sum to {counts.sum():g}. They are frequency weights, so their sum is the number of "
            f"observations, and a fit needs at least {MIN_ROWS}."
        )
    if is_constant(response.min(), response.max()):
        raise InputError(f"{subject} is {response[0]:g} in every row, so there is nothing to explain.")

    encoding, left_out = learn_encoding(frame, has_names(x), intercept)
    if not encoding.columns:
        reasons = "".join(f' "{name}" is left out: {why}.' for name, why in list(left_out.items())[:5])
        raise InputError(f"No column is left to predict from, of {counted(frame.shape[1], 'column')}.{reasons}")
    check_size(len(frame), len(encoding.terms))
    return Dataset(_merge_copies(Rows(encoding.matrix(frame), response, counts)), encoding, target, left_out)


def require_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}.")


def _merge_copies(rows: Rows) -> Rows:
    """With more terms than distinct rows, copies of a row become its weight.

    Otherwise their perfect agreement would pass for proof that there is no noise.
    """
    terms = rows.x.shape[1]
    plain = bool(np.all(rows.weights == 1))
    if len(np.unique(rows.y)) >= min(terms, len(rows.y) + (not plain)) or len(rows.y) > 20 * terms:
        return rows
    table = np.ascontiguousarray(np.column_stack([rows.y, rows.x]))
    as_bytes = table.view(f"V{table.strides[0]}")[:, 0]
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    if len(first) >= terms or (plain and len(first) == len(table)):
        return rows
    return Rows(rows.x[first], rows.y[first], np.bincount(copy_of, rows.weights))
