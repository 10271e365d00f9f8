"""Rows that are not data: notes below a table, totals and subtotals."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.base.arrays import Mask, Vector
from priorlens.base.errors import counted
from priorlens.tables.grid import Grid
from priorlens.tables.names import loose

_WORDS = r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|gesamt|mean|average|합계|총계|총합계|소계|평균)"
_TOTAL = re.compile(rf"{_WORDS}:?")
_SUBTOTAL = re.compile(rf"(.* )?({_WORDS}|zwischensumme|ergebnis|요약):?|{_WORDS}:? .*")


def without_footer(grid: Grid) -> Grid:
    """Leave out the totals and notes below a table, and say so."""
    end = len(grid.numbers)
    if not all(pa.types.is_string(column.type) for column in grid.columns):
        return grid
    while end > max(1, len(grid.numbers) - 20):
        cells = [(column, loose(column[end - 1].as_py() or "")) for column in grid.columns]
        filled = [(column, cell) for column, cell in cells if cell]
        is_note = len(filled) == 1 < len(cells) and not re.fullmatch(r"[-+\d.,e ]+", filled[0][1])
        # "Average" may be a level like any other, but then it occurs higher up too.
        is_total = any(
            _TOTAL.fullmatch(cell)
            and cell not in {loose(text or "") for text in column[: end - 1].unique().to_pylist()}
            for column, cell in filled
        )
        if not (is_note or is_total):
            break
        end -= 1
    if end == len(grid.numbers):
        return grid
    note = f"Skipped {counted(len(grid.numbers) - end, 'row')} of totals or notes, from {grid.place(end)} on."
    return replace(grid.keep(np.arange(len(grid.numbers)) < end), notes=[*grid.notes, note])


def subtotals(grid: Grid, target: Vector) -> Mask:
    """Rows labelled like "Oslo Total", provided that each one's target sums or averages the rows it follows."""
    first = np.flatnonzero(_sums_up(target))
    for column in grid.columns if len(first) else ():
        if pa.types.is_string(column.type) and any(map(_is_label, column.take(first[:100]).to_pylist())):
            labels = [text for text in column.unique().to_pylist() if _is_label(text)]
            marked: Mask = pc.is_in(column, pa.array(labels)).to_numpy()
            *groups, _ = np.split(target, np.flatnonzero(marked) + 1)
            if len(groups) > 1 and all(len(group) == 1 or _sums_up(group)[-1] for group in groups):
                return marked
    return np.zeros(len(target), dtype=bool)


def ends_in_total(target: Vector) -> bool:
    """Even without a label."""
    rest = target[:-1][np.isfinite(target[:-1])]
    stands_out = len(rest) > 4 and abs(target[-1]) > 2 * np.abs(rest).max()
    return bool(stands_out and np.isclose(target[-1], rest.sum(), rtol=1e-4, atol=0))


def _is_label(text: str | None) -> bool:
    return bool(_SUBTOTAL.fullmatch(loose(text or "")))


def _sums_up(values: Vector) -> Mask:
    """Whether each value is the sum or the mean of all those before it."""
    known = np.isfinite(values)
    sums, counts = np.cumsum(np.where(known, values, 0.0))[:-1], np.maximum(np.cumsum(known)[:-1], 1)
    close = (np.isclose(values[1:], made, rtol=1e-3, atol=0) for made in (sums, sums / counts))
    return np.append(False, np.logical_or(*close))
