"""From a table's columns to the model's terms, in the same way for training and for prediction."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.frames import as_frame, has_names, with_columns
from priorlens.data.impute_numbers import Imputer
from priorlens.data.labels import EMPTY
from priorlens.data.names import label
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.wording import counted, quoted


@dataclass(frozen=True)
class Column:
    """A numeric column, or a categorical one with these levels, which had these `shares` of the rows.

    Every level has an indicator but the `baseline`. `aliases` are other labels that stand for a level. A numeric
    column that is `flagged` has a second term, its missing indicator. Missing values become `fill`, if given.
    If the shares are of trials, or of weights that are not counts, each level had so many `rows`.

    For the additive prior a numeric column may hold the codes of a `category`, or days from `dates` in that form.
    """

    name: str
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    baseline: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    flagged: bool = False
    fill: float | None = None
    rows: tuple[int, ...] = ()
    category: "Column | None" = None
    dates: str = ""

    def rows_by_level(self, count: float) -> Vector:
        """How many rows have each level, in a table of `count` rows."""
        return np.array(self.rows, dtype=float) if self.rows else count * np.array(self.shares)

    @property
    def indicated(self) -> Mask:
        return np.array([level != self.baseline for level in self.levels], dtype=bool)

    @property
    def terms(self) -> list[str]:
        if self.levels:
            return [f"{self.name}[{level}]" for level in self.levels if level != self.baseline]
        return [self.name, f"{self.name}[missing]"] if self.flagged else [self.name]

    def by_level(self, coef: Array) -> Array:
        """From coefficients of its terms, on the last axis, to those of its levels."""
        effects = np.zeros((*coef.shape[:-1], len(self.levels)))
        effects[..., self.indicated] = coef
        return effects

    def codes(self, cells: pd.Series) -> Indices:
        """Each row's position among the levels, or -1."""
        found, distinct = pd.factorize(cells)
        places = {level: place for place, level in enumerate(self.levels)}
        known = [*(places.get(label(value), -1) for value in distinct), places.get(EMPTY, -1)]
        return np.asarray(np.array(known, dtype=np.intp)[found])


@dataclass(frozen=True)
class Encoding:
    """How the training table became terms. Its field names, and those of `Column`, are keys in saved fits.

    `inputs` names all its columns, those left out too; `named` says whether the names were its own.
    `missing`, `units` and `decimal_comma` keep how it wrote values, so that new rows are not misread, and
    `precisions` names its column of those. `offset` is None if the model has none, and "" if that had no column; it
    is the column's logarithm if `log_offset`. If `per_unit`, new rows without one have 0. The levels of `group` each
    have an intercept. Unless the levels were `counted`, their shares are equal. `trials` names its column as `offset`
    does.
    """

    columns: tuple[Column, ...]
    inputs: tuple[str, ...]
    named: bool
    missing: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    decimal_comma: bool = False
    precisions: str | None = None
    imputer: Imputer | None = None
    offset: str | None = None
    log_offset: bool = False
    per_unit: bool = False
    group: Column | None = None
    ordered: bool = False
    counted: bool = True
    trials: str | None = None

    @cached_property
    def terms(self) -> list[str]:
        return [term for column in self.columns for term in column.terms]

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's terms."""
        ends = np.cumsum([0, *(len(column.terms) for column in self.columns)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def column_of_term(self) -> Indices:
        return np.repeat(np.arange(len(self.columns)), [span.stop - span.start for span in self.spans])

    @property
    def _first_terms(self) -> Indices:
        return np.array([span.start for span in self.spans], np.intp)

    @cached_property
    def numeric_terms(self) -> Indices:
        return self._first_terms[[not column.levels for column in self.columns]]

    @cached_property
    def missing_indicators(self) -> Indices:
        """The terms that mark missing values. Each follows the term that it marks."""
        return self._first_terms[[bool(column.flagged) for column in self.columns]] + 1

    @cached_property
    def categories(self) -> list[tuple[Column, slice]]:
        """The categorical columns that have several terms, and those terms."""
        pairs = zip(self.columns, self.spans, strict=True)
        return [(column, span) for column, span in pairs if column.levels and span.stop - span.start > 1]

    @property
    def intercept_label(self) -> str:
        """ "intercept", in brackets if a column has that name."""
        name = "intercept"
        while name in self.terms:
            name = f"({name})"
        return name

    def align(self, x: Any) -> pd.DataFrame:
        """New rows under the training columns' names: by name if both have names, otherwise by position."""
        is_one_row = isinstance(x, pd.Series) and all(column.name in x.index for column in self.columns)
        x = x.to_frame().T if is_one_row else x
        frame = as_frame(x)
        absent = [column.name for column in self.columns if column.name not in frame.columns]
        if has_names(x) and not absent:
            return frame
        if has_names(x) and self.named:
            raise InputError(f"The new rows lack {quoted(absent)}, which the fit was trained on.")
        if frame.shape[1] != len(self.inputs):
            raise InputError(
                f"The new rows have {counted(frame.shape[1], 'column')}, but the fit was trained on "
                f"{len(self.inputs):,}. Pass a two-dimensional array, or a DataFrame with the same names."
            )
        return frame.set_axis(list(self.inputs), axis=1)

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        """A new array of the terms, from numbers and levels. NaN stays; an unknown level is the average."""
        coded = {each.name: each.category.codes(frame[each.name]) for each in self.columns if each.category}
        frame = with_columns(frame, coded)
        numeric = [column.name for column in self.columns if not column.levels]
        chosen = frame if numeric == frame.columns.tolist() else frame.take(frame.columns.get_indexer(numeric), axis=1)
        matrix: Matrix = chosen.to_numpy(dtype=float, na_value=np.nan, copy=len(numeric) == len(self.terms))
        if len(numeric) < len(self.terms):
            values, matrix = matrix, np.empty((len(frame), len(self.terms)), order="F")
            matrix.T[self.numeric_terms] = values.T
            matrix[:, self.missing_indicators] = np.isnan(matrix[:, self.missing_indicators - 1])
        for column, span in zip(self.columns, self.spans, strict=True):
            if column.levels:
                codes = column.codes(frame[column.name])
                matrix.T[span] = codes == np.flatnonzero(column.indicated)[:, None]
                matrix[codes < 0, span] = np.array(column.shares)[column.indicated]
            elif column.fill is not None:
                matrix[np.isnan(matrix[:, span.start]), span.start] = column.fill
        return matrix
