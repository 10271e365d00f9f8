"""From a file to training data, with an account of what was read and what was left out."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError, counted
from priorlens.data.dataset import Dataset, prepare, require_rows
from priorlens.data.encoding import nothing_left
from priorlens.data.rows import Weighting
from priorlens.tables.cells import Cells, common_spellings, spelling_notes
from priorlens.tables.files import FileOptions, agreed_mark, cells_of, open_grid
from priorlens.tables.grid import Grid
from priorlens.tables.names import Names
from priorlens.tables.roles import Roles, Source, require_most_rows
from priorlens.tables.totals import ends_in_total, subtotals, without_footer


class Typed(NamedTuple):
    """The usable columns, the reason for leaving out each other one, and how they were read."""

    frame: pd.DataFrame
    left_out: dict[str, str]
    notes: list[str]
    units: dict[str, str]
    decimal_comma: bool


def read_training(path: Path, roles: Roles, options: FileOptions, intercept: bool = True) -> tuple[Dataset, Source]:
    return training_data(open_grid(path, [roles.target], options), path.name, roles, options, intercept)


def training_data(grid: Grid, name: str, roles: Roles, options: FileOptions, intercept: bool) -> tuple[Dataset, Source]:
    grid = without_footer(grid.keep(~grid.blank))
    roles = roles.spelled_as(Names(grid.names))
    require_rows(len(grid.numbers))
    typed = _typed_columns(grid, roles, options, intercept)
    if (summing := subtotals(grid, typed.frame[roles.target].to_numpy())).any():
        note = f"Skipped {counted(int(summing.sum()), 'subtotal')}, the first on {grid.place(int(summing.argmax()))}."
        grid = replace(grid.keep(~summing), notes=[*grid.notes, note])
        typed = _typed_columns(grid, roles, options, intercept)
    frame, left_out, notes, units, comma = typed
    if ends_in_total(frame[roles.target].to_numpy()):
        notes.append(f"Skipped {grid.place(len(frame) - 1)}: its target is the sum of all the others.")
        frame = frame.iloc[:-1]

    gaps = frame.isna()
    missing = {column: int(count) for column, count in gaps.sum().items() if count}
    complete = frame[~gaps.any(axis=1)] if missing else frame
    require_most_rows(len(frame), len(frame) - len(complete), missing)
    weights, precisions, groups = (
        complete[name] if name else None for name in (roles.weights, roles.precisions, roles.groups)
    )
    data = prepare(
        complete.drop(columns=roles.reserved),
        complete[roles.target],
        Weighting(weights, precisions, roles.relative),
        intercept,
        groups,
    )
    data = replace(
        data,
        encoding=replace(data.encoding, missing=tuple(options.missing), units=units, decimal_comma=comma),
        left_out=left_out | data.left_out,
    )
    return data, Source(name, grid.form, len(frame), len(complete), missing, notes)


def _typed_columns(grid: Grid, roles: Roles, options: FileOptions, intercept: bool) -> Typed:
    names = list(filter(None, grid.names))
    left_out = roles.excluded(names)
    columns = cells_of(grid, [name for name in names if name not in left_out], options)
    for position, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True), start=1):
        if not name and any(str(value or "").strip() for value in column[:1000].to_pylist()):
            left_out[f"column {position}"] = "it has no name"
    for name in roles.numeric:
        cells = columns[name]
        if cells.kind == "other" or not (cells.looks_numeric or cells.unit):
            example = "" if cells.kind == "other" else f', such as "{cells.labels().mode()[0]}"'
            raise InputError(f'"{name}" must hold numbers, but holds other things{example}.')

    numeric = {name for name, cells in columns.items() if name not in roles.categorical and cells.looks_numeric}
    numeric.update(roles.numeric)
    mark = agreed_mark([columns[name] for name in numeric])
    comma = (options.decimal or mark) == ","
    notes = [*grid.notes, *["Numbers were read with a decimal comma."] * comma]
    units = {name: columns[name].unit for name in columns if name in numeric and columns[name].unit}
    typed: dict[str, Any] = {}
    for name in list(columns):
        cells = columns.pop(name)
        if name in numeric and roles.names_an_id(name) and not cells.has_fractions:
            reason = "it holds identifiers"
        elif name in numeric:
            typed[name] = cells.numbers(options.decimal, mark, grid.delimiter)
            reason = roles.why_not_a_term(name, typed[name], intercept)
            notes += [] if reason else _number_notes(cells, typed[name], name in roles.use or name in roles.numeric)
        elif cells.kind == "other" or (cells.kind == "date" and name not in roles.categorical):
            reason = "it holds dates" if cells.kind == "date" else "it holds neither numbers nor labels"
        else:
            labels = cells.labels()
            reason = roles.why_not_a_factor(name, list(labels.cat.categories), labels.count(), cells.kind == "category")
            if not reason:
                renamed = common_spellings(name, labels.value_counts(sort=False), name in roles.categorical)
                typed[name] = (labels.astype(object).replace(renamed).astype("category") if renamed else labels).array
                notes += spelling_notes(name, renamed)
        if reason:
            typed.pop(name, None)
            left_out[name] = reason
    if typed.keys() <= set(roles.reserved):
        raise nothing_left(left_out)
    return Typed(pd.DataFrame(typed, index=pd.Index(grid.numbers, name=grid.unit)), left_out, notes, units, comma)


def _number_notes(cells: Cells, values: Vector, chosen: bool) -> list[str]:
    if cells.unit:
        return [cells.unit_note]
    present = values[np.isfinite(values)]
    # These are the days of the years 2000 to 2040, as a spreadsheet counts them.
    if not chosen and len(present) > 10 and 36_525 < present.min() < present.max() < 51_502 and not np.any(present % 1):
        return [f'"{cells.name}" is used as a number, but looks like spreadsheet dates. If so, --drop it.']
    return []
