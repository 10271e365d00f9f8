"""From a table's columns to the model's terms, in the same way for training and for prediction."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices, Matrix
from priorlens.base.errors import InputError, counted, quoted
from priorlens.data.factor import is_constant
from priorlens.data.frames import as_frame, has_names, missing_value, place_in, require_finite
from priorlens.data.labels import FEW_LABELS, label, why_not_a_category


@dataclass(frozen=True)
class Column:
    """A numeric column, or a categorical one with these levels."""

    name: str
    levels: tuple[str, ...] = ()

    @property
    def indicated(self) -> tuple[str, ...]:
        """Every level has an indicator, so that none is a baseline. Two levels need only one."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.indicated] or [self.name]


@dataclass(frozen=True)
class Encoding:
    """How the training table became terms.

    `inputs` names all its columns, those left out too; `named` says whether the names were its own.
    `missing` keeps what its file wrote for a missing value, so that new files are read in the same way.
    """

    columns: tuple[Column, ...]
    inputs: tuple[str, ...]
    named: bool
    missing: tuple[str, ...] = ()

    @cached_property
    def terms(self) -> list[str]:
        return [term for column in self.columns for term in column.terms]

    @cached_property
    def column_of_term(self) -> Indices:
        return np.repeat(np.arange(len(self.columns)), [len(column.terms) for column in self.columns])

    @property
    def intercept_label(self) -> str:
        """ "intercept", in brackets if a column has that name."""
        name = "intercept"
        while name in self.terms:
            name = f"({name})"
        return name

    def align(self, x: Any) -> pd.DataFrame:
        """New rows under the training columns' names: by name if both have names, otherwise by position."""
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
        """A new array with a column for each term."""
        numeric = [column.name for column in self.columns if not column.levels]
        values = _numbers(frame if numeric == list(frame.columns) else frame[numeric])
        if len(numeric) == len(self.columns):
            return values
        matrix = np.empty((len(frame), len(self.terms)))
        matrix[:, np.array([not column.levels for column in self.columns])[self.column_of_term]] = values
        for index, column in enumerate(self.columns):
            if column.levels:
                wanted = np.arange(len(column.levels))[-len(column.indicated) :]
                matrix[:, self.column_of_term == index] = _codes(column, frame)[:, None] == wanted
        return matrix


def learn_encoding(frame: pd.DataFrame, named: bool, intercept: bool) -> tuple[Encoding, dict[str, str]]:
    """The encoding of a training table, and the reason for each column that it leaves out."""
    kinds = [dtype.kind if not isinstance(dtype, pd.CategoricalDtype) else "O" for dtype in frame.dtypes]
    numeric = [name for name, kind in zip(frame.columns, kinds, strict=True) if kind in "biuf"]
    values = frame if len(numeric) == len(kinds) else frame[numeric]
    values = values.to_numpy(dtype=float)
    with np.errstate(invalid="ignore"):
        lowest, highest = values.min(axis=0), values.max(axis=0)
        constant = is_constant(lowest, highest) & np.isfinite(highest) & (intercept | (highest == 0))
    left_out = {name: "it is constant" for name, flat in zip(numeric, constant, strict=True) if flat}

    columns = []
    for name, kind in zip(frame.columns, kinds, strict=True):
        if kind in "mM":
            left_out[name] = "it holds dates or times"
        elif kind == "c":
            raise InputError(f'Column "{name}" holds complex numbers, which cannot be fitted.')
        elif kind in "biuf":
            columns += [] if name in left_out else [Column(name)]
        elif isinstance(found := _other_column(name, frame), Column):
            columns.append(found)
        else:
            left_out[name] = found
    encoding = Encoding(tuple(columns), tuple(frame.columns), named)
    if repeated := [term for term, count in Counter(encoding.terms).items() if count > 1]:
        raise InputError(f"{quoted(repeated)} is both a column and a level of another. Rename the column.")
    return encoding, left_out


def _other_column(name: str, frame: pd.DataFrame) -> Column | str:
    """A column whose type is not numeric, or the reason to leave it out."""
    cells = frame[name]
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        if pd.api.types.infer_dtype(cells) in (
            "decimal",
            "integer",
            "floating",
            "mixed-integer-float",
            "boolean",
        ):
            return Column(name)
        cells = cells.map(label, na_action="ignore")
        numbers = pd.to_numeric(cells, errors="coerce")
        if numbers.count() > cells.count() / 2:
            if numbers.count() < cells.count():
                _numbers(frame[[name]])  # names the stray cell
            if numbers.nunique() > FEW_LABELS or (numbers.dropna() % 1).any():
                raise InputError(
                    f'Column "{name}" holds numbers as text. Convert it with pd.to_numeric, or with '
                    '.astype("category") if they are labels.'
                )
        if reason := why_not_a_category(cells):
            return f"it holds {reason}"
    levels = sorted({label(value) for value in cells.dropna().unique()})
    if len(levels) < 2 and cells.notna().all():
        return "it is constant"
    return Column(name, tuple(levels))


def _numbers(frame: pd.DataFrame) -> Matrix:
    place = place_in(frame)
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            cells = frame[name].astype(object)
            numbers = pd.to_numeric(cells, errors="coerce")
            if len(stray := np.flatnonzero(numbers.isna() & cells.notna())):
                raise InputError(
                    f'Column "{name}" is numeric except for "{cells.iloc[stray[0]]}" in {place(stray[0])}. '
                    "Correct that cell, or drop the column."
                )
            frame = frame.assign(**{name: numbers})
    values: Matrix = frame.to_numpy(dtype=float, copy=True)
    require_finite(values, [f'Column "{name}"' for name in frame.columns], place)
    return values


def _codes(column: Column, frame: pd.DataFrame) -> Indices:
    """Each row's position among the column's levels."""
    place = place_in(frame)
    found, distinct = pd.factorize(frame[column.name])
    if (found < 0).any():
        raise missing_value(f'Column "{column.name}"', place(int(found.argmin())))
    codes: Indices = pd.Index(column.levels).get_indexer([label(value) for value in distinct])[found]
    if (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f'Column "{column.name}" has the level "{label(distinct[found[row]])}" in {place(row)}, which the '
            f"fit has never seen. It knows {quoted(column.levels)}."
        )
    return codes
