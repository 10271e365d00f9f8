"""Below the header of a text file or a sheet: empty rows and notes go, and plain numbers become numbers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.data.names import tidy
from priorlens.data.read_header import NUMERAL, Table
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import in_threads
from priorlens.wording import counted, listed

PLAINLY_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL"]
MOST_NOTES = 20


def plain_numbers(column: pd.Series, mark: str = ".") -> Vector | None:
    """The values, if every cell of this text is a bare number with this decimal mark, or plainly missing."""

    def read(text: pa.Array) -> Vector:
        text = pc.ascii_trim_whitespace(text)
        if mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
        text = pc.if_else(pc.is_in(text, pa.array(PLAINLY_MISSING)), None, text)
        return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))

    cells = pa.array(column, pa.large_string())
    try:
        read(cells[:100])
        return read(cells)
    except pa.ArrowInvalid:
        return None


def doubt_notes(readings: dict[str, tuple[str, float]]) -> list[str]:
    """`readings` has, for each column that does not show its decimal mark, one of its cells and the value read."""
    if not readings:
        return []
    examples = listed([f'"{text}" in "{name}" as {value:g}' for name, (text, value) in readings.items()], 3)
    return [f"Read {examples}, which could be thousands or decimals. --decimal chooses."]


def without_surroundings(table: Table) -> Table:
    frame, unit = table.frame, table.frame.index.name
    text = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind != "f"]
    if len(text) == frame.shape[1]:
        named = max(j for j, name in enumerate(frame.columns) if name)
        for number, cells in frame[frame.iloc[:, named].str.strip() == frame.columns[named]].iloc[:100].iterrows():
            if [tidy(cell) for cell in cells] == list(frame.columns):
                raise InputError(
                    f"The header is repeated on {unit} {number}, so the file holds more than one table. Keep one, "
                    "or join them under a single header."
                )
    blank = np.arange(len(frame))
    for j in range(frame.shape[1]):
        if len(blank):
            cells = frame.iloc[:, j] if j == 0 else frame.iloc[blank, j]
            blank = blank[cells.str.strip() == "" if j in text else cells.isna()]
    frame = frame.drop(frame.index[blank]) if len(blank) else frame
    end = len(frame)
    while end > max(1, len(frame) - MOST_NOTES) and _is_note(frame.iloc[end - 1]):
        end -= 1
    notes = [
        f"Skipped {counted(len(frame) - end, 'row')} of notes, from {unit} {at} on." for at in frame.index[end:][:1]
    ]
    return replace(table, frame=frame.iloc[:end], notes=[*table.notes, *notes])


def with_plain_numbers(table: Table, decimal: str | None) -> Table:
    """Columns of bare numbers become floats, unless their spelling has yet to be judged.

    A column with nothing but 1.234 and the like stays text, unless the other columns all show a decimal point.
    """
    columns = [column for _, column in table.frame.items()]
    text = [j for j, column in enumerate(columns) if column.dtype.kind != "f"]
    read = dict(zip(text, in_threads(lambda j: bare_numbers(columns[j]), text), strict=True))
    numbers = {j: each for j, each in read.items() if each is not None}
    points = len(text) < len(columns) or any(each.shows_point for each in numbers.values())
    commas = any(columns[j].iloc[:1000].str.contains(r"\d,\d").any() for j in read.keys() - numbers.keys())
    may_assume = points and not commas and table.delimiter != ";" and decimal is None
    settled, readings = {}, {}
    for j, each in numbers.items():
        if not each.doubtful or each.shows_point:
            settled[j] = each.values
        elif may_assume:
            settled[j] = each.values
            readings[str(table.frame.columns[j])] = (each.doubtful, float(each.doubtful))
    if not settled:
        return replace(table, points=points)
    frame = pd.DataFrame({j: settled.get(j, column) for j, column in enumerate(columns)}, table.frame.index, copy=False)
    notes = [*table.notes, *doubt_notes(readings)]
    return replace(table, frame=frame.set_axis(table.frame.columns, axis=1), points=points, notes=notes)


class BareNumbers(NamedTuple):
    """`doubtful` is a cell such as 1.234, if there is one. `shows_point`: another's point cannot group thousands."""

    values: Vector
    doubtful: str
    shows_point: bool


def bare_numbers(column: pd.Series) -> BareNumbers | None:
    """None for other text, and for what may be codes or grouped thousands: 008.45, 250.1 and 250.10, 950 and 1.420."""
    values = plain_numbers(column)
    if values is None:
        return None
    texts = pc.unique(pc.ascii_trim_whitespace(pa.array(column, pa.large_string())))

    def matching(pattern: str) -> pa.Array:
        return texts.filter(pc.match_substring_regex(texts, pattern))

    dotted, doubtful = matching(r"\."), matching(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    has_twins = len(pc.unique(dotted.cast(pa.float64()))) < len(dotted)
    if has_twins or len(matching(r"^0\d")) or (len(doubtful) and len(matching(r"^[-+]?\d{3,}$"))):
        return None
    return BareNumbers(values, doubtful[0].as_py() if len(doubtful) else "", len(dotted) > len(doubtful))


def _is_note(row: pd.Series) -> bool:
    filled = [cell for cell in row if pd.notna(cell) and str(cell).strip()]
    return len(filled) == 1 < len(row) and not NUMERAL.fullmatch(str(filled[0]))
