"""A column of text, read as numbers."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.base.errors import InputError
from priorlens.base.names import label, loose, tidy, unambiguous
from priorlens.files.body import plain_numbers
from priorlens.numerics.arrays import Indices, Mask, Vector
from priorlens.terms.labels import FEW_LABELS, MARKERS, SPREADSHEET_ERROR
from priorlens.terms.numbers import is_symbol, read_number

# Identifiers would fill memory, and this many already show them for what they are.
MOST_LABELS = 100_000
SAMPLED_TEXTS = 2000
NUMERIC_OBJECTS = ("decimal", "integer", "floating", "mixed-integer-float", "boolean")


@dataclass(frozen=True)
class Writing:
    """What is known of how a table writes its values. `decimal` and `missing` are the user's word.

    `points`: some column shows a decimal point. `wary`: one must not be assumed. `guessed`: so is the encoding.
    """

    decimal: str | None = None
    missing: Sequence[str] = ()
    points: bool = False
    wary: bool = False
    guessed: bool = False


class Style(NamedTuple):
    mark: str = "."
    unit: str = ""
    bare: bool = False


def distinct_texts(column: pd.Series) -> tuple[list[str], Indices]:
    """The different cells as text, ending with "" for NaN; and which of them each row has."""
    codes, values = pd.factorize(column)
    among_text = column.dtype == object
    texts = [unambiguous(float(v)) if among_text and isinstance(v, float) else label(v) for v in values.tolist()]
    return [*texts, ""], np.where(codes < 0, len(texts), codes)


def text_counts(column: pd.Series) -> Counter[str]:
    texts, codes = distinct_texts(column)
    counts: Counter[str] = Counter()
    for text, count in islice(zip(texts, np.bincount(codes).tolist(), strict=False), MOST_LABELS):
        counts[text] += count
    return counts


class Cells:
    """Different texts, each with its value under either decimal mark. They are in `unit`, or else in the commonest.

    With `bare`, a number without a unit is taken to be in it too.
    """

    def __init__(
        self, texts: Sequence[str], counts: Vector, own: Collection[str], unit: str | None = None, bare: bool = False
    ) -> None:
        self.texts, self.counts = [tidy(text) for text in texts], counts
        blanks = MARKERS | {"none", "nil", "missing", *map(loose, own)}
        self.absent = np.array([loose(t) in blanks or bool(SPREADSHEET_ERROR.fullmatch(t)) for t in self.texts], bool)
        numbers = [read_number(text) for text in self.texts]
        self.values = np.array([number[:2] for number in numbers], dtype=float).reshape(-1, 2)
        units, zero = np.array([number.unit for number in numbers], dtype=object), (self.values == 0).any(axis=1)
        tally: Counter[str] = Counter()
        for k in np.flatnonzero(~self.absent & ~np.isnan(self.values).all(axis=1) & ~(zero & (units == ""))):
            tally[units[k]] += counts[k]
        self.unit = max(tally, key=tally.__getitem__, default="") if unit is None else unit
        if not self.unit:  # a spreadsheet may show only some cells as money
            self.unit = next((each for each, _ in tally.most_common() if each and is_symbol(each)), "")
        fits = (units == self.unit) | ((units == "") & (zero | is_symbol(self.unit) | bare))
        self.values[self.absent | ~fits] = np.nan
        self.readable = ~np.isnan(self.values).all(axis=1)

    @staticmethod
    def sampled(counts: Counter[str], own: Collection[str]) -> "Cells":
        texts = list(islice(counts, SAMPLED_TEXTS))
        return Cells(texts, np.array([counts[text] for text in texts], dtype=float), own)

    @property
    def are_numbers(self) -> bool:
        """Perhaps with stray text among them. A few values such as "1st" or "2 doors" are labels."""
        varied, strays = self.readable.sum() > FEW_LABELS, ~self.readable & ~self.absent
        if not (
            is_symbol(self.unit) or self.unit == "%" or varied or np.any(self.values[np.isfinite(self.values)] % 1)
        ):
            return False
        return bool(self.counts[self.readable].sum() > self.counts[strays].sum() or (varied and strays.sum() <= 3))

    @property
    def shown_mark(self) -> str:
        """The decimal mark that these cells themselves show, if they show one."""
        lacking = np.isnan(self.values)
        point, comma = (self.counts @ (lacking[:, 1 - k] & ~lacking[:, k]) for k in (0, 1))
        return "" if point == comma == 0 else "." if point >= comma else ","

    @property
    def has_two_marks(self) -> bool:
        lacking = np.isnan(self.values)
        return bool(np.all((lacking & ~lacking[:, ::-1]).any(axis=0)))

    @property
    def doubtful(self) -> Mask:
        """The cells that are one number with a decimal point, and another with a comma."""
        return np.asarray((self.values[:, 0] != self.values[:, 1]) & ~np.isnan(self.values).any(axis=1))

    @property
    def looks_grouped(self) -> bool:
        """Whether values like 1.234 stand beside whole hundreds, as grouped thousands would."""
        doubtful = self.doubtful
        return bool(doubtful.any() and np.any(np.abs(self.values[~doubtful, 0]) >= 100))

    def only_sensible_mark(self, name: str, wary: bool) -> str:
        """With nothing else to go by, 1.234 is a decimal, unless it is money or stands beside whole hundreds."""
        doubtful = self.doubtful
        if not doubtful.any():
            return "."
        text, (with_point, with_comma) = self.texts[int(doubtful.argmax())], self.values[doubtful.argmax()]
        is_money = bool(self.unit) and is_symbol(self.unit)
        if "." in text and not (wary or is_money or self.looks_grouped):
            return "."
        raise InputError(
            f'Column "{name}" has "{text}", which is {with_point:g} with a decimal point and {with_comma:g} with a '
            'decimal comma. Pass --decimal "." or --decimal ",", or in Python convert the column.'
        )


def styles_of(columns: dict[str, Cells], writing: Writing) -> dict[str, Style]:
    """A column that shows no decimal mark has the one that all the others agree on."""
    marks = {cells.shown_mark for cells in columns.values() if not cells.has_two_marks} - {""}
    marks |= {"."} if writing.points else set()
    agreed = marks.pop() if len(marks) == 1 else ""
    styles = {}
    for name, cells in columns.items():
        borrowed = "" if agreed == "." and writing.wary and cells.looks_grouped else agreed
        mark = writing.decimal or cells.shown_mark or borrowed or cells.only_sensible_mark(name, writing.wary)
        styles[name] = Style(mark, cells.unit)
    return styles


def numbers_in(column: pd.Series, style: Style, own: Collection[str]) -> tuple[Vector, Mask]:
    """The values, NaN where missing or unreadable; and which cells are unreadable."""
    strays = np.zeros(len(column), dtype=bool)
    if column.dtype.kind in "biuf" or (column.dtype == object and pd.api.types.infer_dtype(column) in NUMERIC_OBJECTS):
        values = column.to_numpy(float, na_value=np.nan)
    elif (
        style.unit
        or not isinstance(column.dtype, pd.StringDtype)
        or (values := plain_numbers(column, style.mark)) is None
    ):
        texts, codes = distinct_texts(column)
        cells = Cells(texts, np.ones(len(texts)), own, style.unit, style.bare)
        values = cells.values[codes, ".,".index(style.mark)]
        strays = np.isnan(values) & ~cells.absent[codes]
    # "-200" also stands for "-200,0".
    marked = [value for number in map(read_number, own) for value in (number[".,".index(style.mark)], number[0])]
    return np.where(np.isin(values, marked), np.nan, values) if marked else values, strays


def stray_cell(name: str, style: Style, text: str, where: str, more: int = 0) -> str:
    other_mark = not np.isnan(read_number(text)[style.mark == "."]) and np.isnan(read_number(text)[style.mark != "."])
    how = f" in {style.unit}" if style.unit else ""
    if other_mark:
        how += f" with a decimal {'point' if style.mark == '.' else 'comma'}"
    return f'Column "{name}" is numeric{how} except for "{text}" in {where}{f" and {more:,} more" if more else ""}.'


def unit_note(name: str, unit: str) -> str:
    return f'"{name}" was read as {"fractions" if unit == "%" else f"numbers in {unit}"}.'


def is_zero_padded(texts: Collection[str]) -> bool:
    return any(text[:1] in "0 '" and re.fullmatch(r" *'?0\d+ *", text) for text in texts)
