"""A column's cells: their type, their different texts, and those read as numbers."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.labels import FEW_LABELS, MARKERS, SPREADSHEET_ERROR
from priorlens.data.names import label, loose, tidy, unambiguous
from priorlens.data.numbers import doubt_notes, is_symbol, plain_numbers, read_number
from priorlens.errors import InputError
from priorlens.numerics.arrays import Indices, Mask, Vector
from priorlens.wording import quoted

# Identifiers would fill memory, and this many already show them for what they are.
MOST_LABELS = 100_000
SAMPLED_TEXTS = 2000
NUMERIC_OBJECTS = ("decimal", "integer", "floating", "mixed-integer-float", "boolean")


@dataclass(frozen=True)
class Notation:
    """What is known of how a table writes its values. `decimal` and `missing` are the user's word.

    `points`: some column shows a decimal point. `wary`: one must not be assumed. `guessed`: so is the encoding.
    For new rows, `trained` is the decimal mark of the training table.
    """

    decimal: str | None = None
    missing: Sequence[str] = ()
    points: bool = False
    wary: bool = False
    guessed: bool = False
    trained: str = ""


class NumberStyle(NamedTuple):
    """One column's decimal mark and unit. With `bare`, a number without a unit is taken to be in it too."""

    mark: str = "."
    unit: str = ""
    bare: bool = False


def distinct_texts(column: pd.Series) -> tuple[list[str], Indices]:
    """The different cells as text, ending with "" for NaN; and which of them each row has."""
    codes, values = pd.factorize(column)
    return [*_as_texts(values, column.dtype == object), ""], np.where(codes < 0, len(values), codes)


def _as_texts(values: Any, among_text: bool) -> list[str]:
    return [unambiguous(float(v)) if among_text and isinstance(v, float) else label(v) for v in values.tolist()]


def text_counts(column: pd.Series, most: int = MOST_LABELS) -> Counter[str]:
    """If there are more than `most` different texts, of an even sample of them. NaN counts as ""."""
    codes, values = pd.factorize(column)
    sizes, count = np.bincount(codes + 1, minlength=1), min(len(values), most)
    kept = np.arange(count) * len(values) // max(count, 1)
    counts: Counter[str] = Counter()
    for text, count in zip(_as_texts(values[kept], column.dtype == object), sizes[kept + 1].tolist(), strict=True):
        counts[text] += count
    if sizes[0]:
        counts[""] += int(sizes[0])
    return counts


class Cells:
    """Different texts, each with its value under either decimal mark. They are in `unit`, or else in the commonest.

    With `bare`, a number without a unit is taken to be in it too.
    """

    def __init__(
        self,
        texts: Sequence[str],
        counts: Vector,
        markers: Collection[str],
        unit: str | None = None,
        bare: bool = False,
    ) -> None:
        self.texts, self.counts = [tidy(text) for text in texts], counts
        blanks = MARKERS | {"none", "nil", "missing", *map(loose, markers)}
        self.missing = np.array([loose(t) in blanks or bool(SPREADSHEET_ERROR.fullmatch(t)) for t in self.texts], bool)
        numbers = [read_number(text) for text in self.texts]
        self.values = np.array([number[:2] for number in numbers], dtype=float).reshape(-1, 2)
        units = np.array([number.unit for number in numbers], dtype=object)
        zero = (self.values == 0).any(axis=1)
        tally: Counter[str] = Counter()
        for k in np.flatnonzero(~self.missing & ~np.isnan(self.values).all(axis=1) & ~(zero & (units == ""))):
            tally[units[k]] += counts[k]
        self.unit = max(tally, key=tally.__getitem__, default="") if unit is None else unit
        if not self.unit:  # a spreadsheet may show only some cells as money
            self.unit = next((each for each, _ in tally.most_common() if each and is_symbol(each)), "")
        fits = (units == self.unit) | ((units == "") & (zero | is_symbol(self.unit) | bare))
        self.values[self.missing | ~fits] = np.nan
        self.readable = ~np.isnan(self.values).all(axis=1)
        self.strays = ~self.readable & ~self.missing

    @staticmethod
    def sampled(counts: Counter[str], markers: Collection[str]) -> "Cells":
        texts = list(counts)[:: 1 + len(counts) // SAMPLED_TEXTS]  # throughout, since the rows may be sorted
        return Cells(texts, np.array([counts[text] for text in texts], dtype=float), markers)

    @property
    def are_numbers(self) -> bool:
        """Whether these are numbers, but for any stray text. A few values such as "1st" or "2 doors" are labels."""
        varied, strays = self.readable.sum() > FEW_LABELS, self.strays
        if not (
            is_symbol(self.unit) or self.unit == "%" or varied or np.any(self.values[np.isfinite(self.values)] % 1)
        ):
            return False
        return bool(self.counts[self.readable].sum() > self.counts[strays].sum() or (varied and strays.sum() <= 3))

    @property
    def has_fractions(self) -> bool:
        values = np.where(np.isnan(self.values[:, 0]), self.values[:, 1], self.values[:, 0])
        return bool(np.any(values[np.isfinite(values)] % 1))

    @property
    def doubtful(self) -> Mask:
        """The cells that are one number with a decimal point, and another with a comma."""
        return np.asarray((self.values[:, 0] != self.values[:, 1]) & ~np.isnan(self.values).any(axis=1))

    @property
    def showing(self) -> dict[str, float]:
        """For each decimal mark, how many cells can be read with it alone."""
        lacking = np.isnan(self.values)
        return {mark: float(self.counts @ (lacking[:, 1 - k] & ~lacking[:, k])) for k, mark in enumerate(".,")}

    @property
    def grouped_mark(self) -> str:
        """The decimal mark that makes 1.234 thousands, if the column looks so; otherwise "".

        It does if it has whole hundreds, or is money. If other cells show a fraction they may only have lost their
        last zeros, but then the hundreds must outnumber them, and be nearer to 1,234 than to 1.234.
        """
        if not self.doubtful.any():
            return ""
        with_point, with_comma = np.median(np.abs(self.values[self.doubtful]), axis=0)
        mark, other = ".," if with_point > with_comma else ",."
        sizes = np.abs(self.values[:, 0])
        is_hundreds = (self.values[:, 0] == self.values[:, 1]) & (sizes >= 100)
        if not self.showing[other]:
            is_money = bool(self.unit) and is_symbol(self.unit)
            return mark if is_money or is_hundreds.any() else ""
        outnumber = self.counts @ is_hundreds > self.showing[other]
        return mark if outnumber and np.median(sizes[is_hundreds]) > np.sqrt(with_point * with_comma) else ""

    @property
    def shown_mark(self) -> str:
        """The decimal mark that these cells show, unless they also look grouped by it; otherwise ""."""
        mark, count = max(self.showing.items(), key=lambda item: item[1])
        return mark if count and self.grouped_mark in ("", mark) else ""

    @property
    def likeliest_mark(self) -> str:
        return self.shown_mark or self.grouped_mark or "."


def styles_of(columns: dict[str, Cells], notation: Notation) -> dict[str, NumberStyle]:
    """Each column's decimal mark and unit."""
    marks = {cells.shown_mark for cells in columns.values() if not all(cells.showing.values())} - {""}
    if notation.points:
        marks.add(".")
    agreed = marks.pop() if len(marks) == 1 else ""
    return {name: NumberStyle(_mark_of(name, cells, agreed, notation), cells.unit) for name, cells in columns.items()}


def _mark_of(name: str, cells: Cells, agreed: str, notation: Notation) -> str:
    """The mark that the cells show, or else the user's, or else the one that the other columns have `agreed` on.

    That one is taken only if nothing speaks against it. With nothing at all to go by, 1.234 is a fraction.
    """
    if notation.decimal and (all(cells.showing.values()) or not cells.shown_mark):
        return notation.decimal
    if cells.shown_mark or not cells.doubtful.any():
        return cells.shown_mark or agreed or "."
    first = int(cells.doubtful.argmax())
    text, (with_point, with_comma) = cells.texts[first], cells.values[first]
    if cells.grouped_mark:
        if cells.grouped_mark == agreed:
            return agreed
    else:
        assumed = agreed or ("." if "." in text and not notation.wary else "")
        if assumed and notation.trained in ("", assumed):
            return assumed
    raise InputError(
        f'Column "{name}" has "{text}", which is {with_point:g} with a decimal point and {with_comma:g} with a '
        'decimal comma. Pass --decimal "." or --decimal ",", or in Python convert the column.'
    )


def style_notes(columns: dict[str, Cells], styles: dict[str, NumberStyle]) -> list[str]:
    """Say where a decimal comma or a unit was read, and how cells were read that their own column leaves in doubt."""
    notes, readings = [], {}
    if with_comma := [name for name, style in styles.items() if style.mark == ","]:
        notes.append(f"Numbers were read with a decimal comma in {quoted(with_comma)}.")
    for name, cells in columns.items():
        if cells.doubtful.any() and styles[name].mark not in (cells.shown_mark, cells.grouped_mark):
            first = int(cells.doubtful.argmax())
            readings[name] = (cells.texts[first], float(cells.values[first, ".,".index(styles[name].mark)]))
    notes += doubt_notes(readings)
    for name, style in styles.items():
        if style.unit:
            notes.append(f'"{name}" was read as {"fractions" if style.unit == "%" else f"numbers in {style.unit}"}.')
    return notes


def numbers_in(column: pd.Series, style: NumberStyle, markers: Collection[str]) -> tuple[Vector, Mask]:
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
        cells = Cells(texts, np.ones(len(texts)), markers, style.unit, style.bare)
        values = cells.values[codes, ".,".index(style.mark)]
        strays = np.isnan(values) & ~cells.missing[codes]
    # "-200" also stands for "-200,0".
    marked = [value for number in map(read_number, markers) for value in (number.read_with(style.mark), number[0])]
    return np.where(np.isin(values, marked), np.nan, values) if marked else values, strays


def stray_cell(name: str, style: NumberStyle, text: str, where: str, more: int = 0) -> str:
    """The sentence that names a cell which is no number in this style, and counts the `more` that are not."""
    number = read_number(text)
    other_mark = np.isnan(number.read_with(style.mark)) and not np.isnan(number[:2]).all()
    how = f" in {style.unit}" if style.unit else ""
    if other_mark:
        how += f" with a decimal {'point' if style.mark == '.' else 'comma'}"
    return f'Column "{name}" is numeric{how} except for "{text}" in {where}{f" and {more:,} more" if more else ""}.'


def kinds_of(frame: pd.DataFrame) -> dict[str, str]:
    """Classify columns by their types alone: "number", "text", "category", "date" or "other"."""
    return {
        name: "number" if dtype.kind in "biuf" else kind_of(name, frame[name]) for name, dtype in frame.dtypes.items()
    }


def kind_of(name: str, column: Any) -> str:
    if column.dtype.kind in "biuf":
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind == "c":
        raise InputError(f'Column "{name}" holds complex numbers, which cannot be fitted.')
    inferred = pd.api.types.infer_dtype(column)
    if column.dtype.kind in "mM" or inferred in ("date", "datetime", "time", "timedelta"):
        return "date"
    if inferred in NUMERIC_OBJECTS:
        return "number"
    is_nested = inferred != "string" and any(isinstance(v, list | dict | set | bytes | np.ndarray) for v in column)
    return "other" if is_nested else "text"
