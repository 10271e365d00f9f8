"""Where the table is among the cells of a text file or a sheet: its header, and the empty rows and notes around it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from priorlens.data.names import loose, tidy
from priorlens.errors import InputError
from priorlens.limits import MAX_CELLS, MAX_TERMS
from priorlens.wording import counted

HEADER_SEARCH_ROWS, MOST_NOTES = 100, 20
NUMERAL = re.compile(r"[-+\d.,eE ]*")

type Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""


@dataclass(frozen=True)
class FileTable:
    """A file's cells, before any column is judged. The index of `frame` gives each row's place in the file.

    `unusable` has the reason why a column cannot be used, and `faults` why the row at a place cannot.
    `guessed` says that the encoding is a guess, and `points` that some column shows a decimal point.
    """

    frame: pd.DataFrame
    form: str
    notes: list[str] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    delimiter: str = ""
    guessed: bool = False
    points: bool = False


class Header(NamedTuple):
    """The likeliest header among some rows. Of two candidates, the greater is the better."""

    matches: int
    filled: int
    position: int


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header:
    """Of the rows that hold the most `wanted` names, the first with the most words: titles are shorter than it."""
    keys = {loose(name) for name in wanted}
    filled = [[cell for cell in cells if cell.strip()] for _, cells in rows]
    usual = Counter(len(cells) for cells in filled if cells).most_common(1)
    best, rank = Header(0, 0, 0), (0, 0)
    for position, cells in enumerate(filled):
        if cells and 2 * len(cells) >= usual[0][0]:
            words = [cell for cell in cells if not NUMERAL.fullmatch(cell)]
            matches = len(keys.intersection(map(loose, words if best.matches else cells)))
            candidate = (matches, len(words) if matches else min(len(cells), max(usual[0][0] - 1, 1)))
            if candidate > rank:
                best, rank = Header(matches, len(cells), position), candidate
    return best


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_TERMS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has about {rows:,} rows of {columns:,} columns. The limits are {MAX_TERMS:,} columns and "
            f"{MAX_CELLS:,} cells."
        )


def names_in(header: Row) -> list[str]:
    names = [tidy(cell) for cell in header[1]]
    return names[: max(position for position, name in enumerate(names) if name) + 1] if any(names) else names


def gathered(rows: Iterable[Row], width: int) -> tuple[list[pa.ChunkedArray], list[int], dict[int, int]]:
    """The columns, the rows' numbers, and the length of each row that has a cell beyond `width`."""
    chunks, numbers, too_long = [[pa.array([], pa.string())] * width], list[int](), dict[int, int]()
    kept = (row for row in rows if len(row[1]) > 1 or width == 1 or "".join(row[1]).strip())
    for batch in batched(kept, max(1_000_000 // width, 256)):
        numbers += [number for number, _ in batch]
        check_shape(len(numbers), width)
        too_long |= {number: len(cells) for number, cells in batch if "".join(cells[width:]).strip()}
        padded = (cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in batch)
        chunks.append([pa.array(column, pa.string()) for column in zip(*padded, strict=True)])
    return [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)], numbers, too_long


def frame_of(names: list[str], columns: Sequence[pa.ChunkedArray], numbers: Sequence[int], unit: str) -> pd.DataFrame:
    frame = pa.table(columns, names=list(map(str, range(len(names))))).to_pandas()
    return frame.set_axis(names, axis=1).set_axis(pd.Index(np.asarray(numbers, dtype=np.intp), name=unit))


def skipped_above(header: Row, unit: str) -> list[str]:
    return [f"The header is on {unit} {header[0]}; what is above it was skipped."] if header[0] > 1 else []


def without_surroundings(table: FileTable) -> FileTable:
    """Drop the empty rows, and the notes below the table. A second header is refused."""
    frame, unit, notes = table.frame, table.frame.index.name, list(table.notes)
    if all(dtype.kind != "f" for dtype in frame.dtypes):  # a second header leaves no column of floats
        _require_one_header(frame)
    empty = np.arange(len(frame))
    for j, dtype in enumerate(frame.dtypes):
        if len(empty):
            cells = frame.iloc[:, j] if j == 0 else frame.iloc[empty, j]
            empty = empty[cells.isna() if dtype.kind == "f" else cells.str.strip() == ""]
    frame = frame.drop(frame.index[empty]) if len(empty) else frame
    end = len(frame)
    while end > max(1, len(frame) - MOST_NOTES) and _is_note(frame.iloc[end - 1]):
        end -= 1
    if end < len(frame):
        notes.append(f"Skipped {counted(len(frame) - end, 'row')} of notes, from {unit} {frame.index[end]} on.")
    return replace(table, frame=frame.iloc[:end], notes=notes)


def _require_one_header(frame: pd.DataFrame) -> None:
    last = max(j for j, name in enumerate(frame.columns) if name)
    for number, cells in frame[frame.iloc[:, last].str.strip() == frame.columns[last]].iloc[:100].iterrows():
        if [tidy(cell) for cell in cells] == list(frame.columns):
            raise InputError(
                f"The header is repeated on {frame.index.name} {number}, so the file holds more than one table. Keep "
                "one, or join them under a single header."
            )


def _is_note(row: pd.Series) -> bool:
    filled = [cell for cell in row if pd.notna(cell) and str(cell).strip()]
    return len(filled) == 1 < len(row) and not NUMERAL.fullmatch(str(filled[0]))
