"""Below the header of a text file or a sheet: empty rows and notes go, and plain numbers become numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.base.errors import InputError
from priorlens.base.names import tidy
from priorlens.base.wording import counted
from priorlens.files.table import NUMERAL, Table
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import in_threads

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


def shows_point(values: Vector) -> bool:
    """Whether some value has a fraction that cannot be read as a group of thousands."""
    size = np.abs(values[np.isfinite(values)][:2000])
    size = size[size % 1 > 0]
    return bool(np.any((size < 1) | (size >= 1000) | (np.round(size, 3) != size)))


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


def with_plain_numbers(table: Table, comma: bool) -> Table:
    """Zero-padded codes stay text, and so does 1.234 unless the other columns show that it is not a thousand."""
    columns = [column for _, column in table.frame.items()]
    text = [j for j, column in enumerate(columns) if column.dtype.kind != "f"]
    read = dict(zip(text, in_threads(lambda j: plain_numbers(columns[j]), text), strict=True))
    numbers = {j: values for j, values in read.items() if values is not None}
    shown = {j for j, values in numbers.items() if shows_point(values) and not comma}
    points = bool(shown) or len(text) < len(columns)
    commas = any(columns[j].iloc[:1000].str.contains(r"\d,\d").any() for j in read.keys() - numbers.keys())

    def is_settled(j: int) -> bool:
        if columns[j].str.contains(".", regex=False).any():
            return j in shown or (points and not commas and table.delimiter != ";")
        return not (columns[j].str.lstrip().str.startswith("0") & (numbers[j] >= 1)).any()

    settled = {j: numbers[j] for j, yes in zip(numbers, in_threads(is_settled, list(numbers)), strict=True) if yes}
    if not settled:
        return replace(table, points=points)
    frame = pd.DataFrame({j: settled.get(j, column) for j, column in enumerate(columns)}, table.frame.index, copy=False)
    return replace(table, frame=frame.set_axis(table.frame.columns, axis=1), points=points)


def _is_note(row: pd.Series) -> bool:
    filled = [cell for cell in row if pd.notna(cell) and str(cell).strip()]
    return len(filled) == 1 < len(row) and not NUMERAL.fullmatch(str(filled[0]))
