"""From a table's columns to the model's terms, in the same way for training and for prediction."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices, Matrix, Vector
from priorlens.base.errors import InputError, counted, quoted
from priorlens.data.factor import is_constant
from priorlens.data.frames import as_frame, has_names, missing_value, place_in, require_finite
from priorlens.data.labels import FEW_LABELS, label, why_not_a_category


@dataclass(frozen=True)
class Column:
    """A numeric column, or a categorical one with these levels. `intercept` says whether the model has one."""

    name: str
    levels: tuple[str, ...] = ()
    intercept: bool = True

    @property
    def indicated(self) -> tuple[str, ...]:
        """Every level has an indicator, so that none is a baseline. Beside an intercept, two levels need only one."""
        return self.levels[1:] if len(self.levels) == 2 and self.intercept else self.levels

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.indicated] or [self.name]


@dataclass(frozen=True)
class Encoding:
    """How the training table became terms.

    `inputs` names all its columns, those left out too; `named` says whether the names were its own.
    `missing`, `units` and `decimal_comma` keep how its file wrote values, so that new files are not misread.
    """

    columns: tuple[Column, ...]
    inputs: tuple[str, ...]
    named: bool
    missing: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    decimal_comma: bool = False

    @cached_property
    def terms(self) -> list[str]:
        return [term for column in self.columns for term in column.terms]

    @cached_property
    def column_of_term(self) -> Indices:
        return np.repeat(np.arange(len(self.columns)), [len(column.terms) for column in self.columns])

    @cached_property
    def categories(self) -> list[Indices]:
        """The terms of each column that has an indicator for every level."""
        return [np.flatnonzero(self.column_of_term == j) for j, each in enumerate(self.columns) if len(each.terms) > 1]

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


class Profile(NamedTuple):
    """What decides the encoding: each column's kind, the numeric ones' ranges, and the others' label counts."""

    kinds: dict[str, str]
    lowest: Vector
    highest: Vector
    labels: dict[str, Counter[str]]


def profile(frame: pd.DataFrame) -> Profile:
    kinds = {name: _kind(name, dtype, frame) for name, dtype in frame.dtypes.items()}
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    values = (frame if len(numeric) == len(kinds) else frame[numeric]).to_numpy(dtype=float, na_value=np.nan)
    labels: dict[str, Counter[str]] = {name: Counter() for name, kind in kinds.items() if kind in ("text", "category")}
    for name, counts in labels.items():
        for value, count in frame[name].value_counts(sort=False).items():
            counts.update({label(value): count} if count else {})
    return Profile(kinds, values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf), labels)


def encoding_from(found: Profile, named: bool, intercept: bool) -> tuple[Encoding, dict[str, str]]:
    """The encoding of a training table, and the reason for each column that it leaves out."""
    with np.errstate(invalid="ignore"):
        flat = (
            is_constant(found.lowest, found.highest) & np.isfinite(found.highest) & (intercept | (found.highest == 0))
        )
    constant = dict(zip((name for name, kind in found.kinds.items() if kind == "number"), flat, strict=True))
    columns, left_out = [], {}
    for name, kind in found.kinds.items():
        counts = found.labels.get(name, Counter())
        if kind == "date":
            left_out[name] = "it holds dates or times"
        elif kind == "text" and _is_numeric_with_strays(name, counts):
            columns.append(Column(name))  # encoding it will name the stray cell
        elif kind == "text" and (reason := why_not_a_category(list(counts), counts.total())):
            left_out[name] = f"it holds {reason}"
        elif constant[name] if kind == "number" else len(counts) == 1:
            left_out[name] = "it is constant"
        else:
            columns.append(Column(name, tuple(sorted(counts)), intercept))
    if not columns:
        raise nothing_left(left_out)
    encoding = Encoding(tuple(columns), tuple(found.kinds), named)
    if repeated := [term for term, count in Counter(encoding.terms).items() if count > 1]:
        raise InputError(f"{quoted(repeated)} is both a column and a level of another. Rename the column.")
    return encoding, left_out


def nothing_left(left_out: dict[str, str]) -> InputError:
    reasons = "".join(f' "{name}" is left out: {why}.' for name, why in list(left_out.items())[:5])
    return InputError(f"No column is left to predict from.{reasons}")


def _kind(name: str, dtype: Any, frame: pd.DataFrame) -> str:
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    if dtype.kind == "c":
        raise InputError(f'Column "{name}" holds complex numbers, which cannot be fitted.')
    if dtype.kind in "biufmM":
        return "date" if dtype.kind in "mM" else "number"
    inferred = pd.api.types.infer_dtype(frame[name])
    return "number" if inferred in ("decimal", "integer", "floating", "mixed-integer-float", "boolean") else "text"


def _is_numeric_with_strays(name: str, counts: Counter[str]) -> bool:
    """Only a few whole numbers, as text, may be a category."""
    numbers = pd.to_numeric(pd.Series(list(counts), dtype=object), errors="coerce").to_numpy(float)
    readable = ~np.isnan(numbers)
    if readable.all() and (len(numbers) > FEW_LABELS or any(not number.is_integer() for number in numbers)):
        raise InputError(
            f'Column "{name}" holds numbers as text. Convert it with pd.to_numeric, or with '
            '.astype("category") if they are labels.'
        )
    return bool(not readable.all() and np.dot(readable, list(counts.values())) > counts.total() / 2)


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
