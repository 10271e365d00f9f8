"""A file's cells under their column names, before anything is made of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from priorlens.base.arrays import Indices, Mask
from priorlens.base.errors import InputError
from priorlens.base.limits import MAX_CELLS, MAX_TERMS
from priorlens.tables.names import loose, tidy

HEADER_SEARCH_ROWS = 100
CHUNK_CELLS = 1_000_000

type Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""


@dataclass(frozen=True)
class Grid:
    """`numbers` gives each row's place in the file, counted in `unit`s. `blank` marks rows with no cells filled."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    numbers: Indices
    blank: Mask
    unit: str
    form: str
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)

    def place(self, position: int) -> str:
        return f"{self.unit} {self.numbers[position]}"

    def keep(self, rows: Mask) -> "Grid":
        if rows.all():
            return self
        mask = pa.array(rows)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, numbers=self.numbers[rows], blank=self.blank[rows])


class Header(NamedTuple):
    """The likeliest header among some rows. Of two candidates, the greater is the better."""

    matches: int
    filled: int
    position: int


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header:
    """The first of the fullest rows that hold the most `wanted` names. Titles and notes above it are shorter."""
    keys = {loose(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    usual = Counter(count for count in filled if count).most_common(1)
    best = Header(0, 0, 0)
    for position, (_, cells) in enumerate(rows):
        if filled[position] and 2 * filled[position] >= usual[0][0]:
            # Data rows are ruled out early, since a wide table has very many cells to compare.
            words = (cell for cell in cells if best.matches == 0 or not cell[-1:].isdigit())
            matches = len(keys.intersection(map(loose, words))) if filled[position] > best.filled else 0
            candidate = Header(matches, filled[position], position)
            if candidate[:2] > best[:2] and (matches or best.filled < usual[0][0] - 1 or best.filled == 0):
                best = candidate
    return best


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_TERMS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The table has about {rows:,} rows of {columns:,} columns. The limits are {MAX_TERMS:,} columns and "
            f"{MAX_CELLS:,} cells."
        )


def grid_from_rows(header: Row, rows: Iterable[Row], unit: str, form: str, delimiter: str = "") -> Grid:
    """Collect the rows below a header. In delimited text, a cell beyond the last name means shifted columns."""
    names = [tidy(cell) for cell in header[1]]
    while names and not names[-1]:
        names.pop()
    width = len(names)
    check_shape(1, width)
    chunks: list[list[pa.Array]] = []
    pending: list[list[str]] = []
    numbers: list[int] = []
    blank: list[bool] = []
    beside = 0

    def flush() -> None:
        check_shape(len(numbers), width)
        flat = pa.array(list(chain.from_iterable(pending)), pa.string())
        by_column = flat.take(np.arange(len(flat)).reshape(-1, width).T.ravel())
        chunks.append([by_column.slice(j * len(pending), len(pending)) for j in range(width)])
        pending.clear()

    for number, cells in rows:
        empty = not any(map(str.strip, cells))
        if empty and len(cells) <= 1 < width:
            continue
        if len(cells) > width and any(map(str.strip, cells[width:])):
            beside = beside or number
            if delimiter:
                raise InputError(
                    f"Line {number} has {len(cells)} fields, more than the {width} names in the header on line "
                    f"{header[0]}, so its columns cannot be matched. Name every column, and quote cells that "
                    "hold the separator."
                )
        if len(cells) != width:
            cells = (cells + [""] * width)[:width]
        if cells[-1].strip() == names[-1] and [tidy(cell) for cell in cells] == names:
            raise InputError(
                f"The header is repeated on {unit} {number}, so the file holds more than one table. Keep one, "
                "or join them under a single header."
            )
        pending.append(cells)
        numbers.append(number)
        blank.append(empty)
        if len(pending) >= max(CHUNK_CELLS // width, 256):
            flush()
    flush()

    columns = [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]
    notes = [f"The header is on {unit} {header[0]}; what is above it was skipped."] * (header[0] > 1)
    notes += [f"Cells to the right of the table, from {unit} {beside} on, were skipped."] * bool(beside)
    empty_rows = np.array(blank, dtype=bool)
    grid = Grid(names, columns, np.array(numbers, dtype=np.intp), empty_rows, unit, form, delimiter, notes)
    return grid.keep(~np.logical_and.accumulate(empty_rows[::-1])[::-1])
