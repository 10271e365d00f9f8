"""A file's cells as a frame, and the search for its header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from priorlens.data.names import loose, tidy
from priorlens.errors import InputError
from priorlens.limits import MAX_CELLS, MAX_TERMS

HEADER_SEARCH_ROWS = 100
NUMERAL = re.compile(r"[-+\d.,eE ]*")

type Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""


@dataclass(frozen=True)
class Table:
    """The index of `frame` gives each row's place in the file.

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
