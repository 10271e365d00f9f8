"""Reading a file of new rows in the way that a fit's training table was read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError, quoted
from priorlens.data.encoding import Encoding
from priorlens.tables.cells import Cells
from priorlens.tables.files import FileOptions, agreed_mark, cells_of, open_grid
from priorlens.tables.grid import Grid
from priorlens.tables.names import Names


def read_new_rows(path: Path, encoding: Encoding, options: FileOptions) -> tuple[pd.DataFrame, Grid]:
    """The fit's columns, with NaN where a value is missing, and the file's own cells. No row is left out."""
    options = replace(options, missing=[*encoding.missing, *options.missing])
    grid = open_grid(path, [column.name for column in encoding.columns], options)
    names = Names(grid.names)
    in_file = {column.name: names.get(column.name) or "" for column in encoding.columns}
    if absent := [name for name, found in in_file.items() if not found]:
        raise InputError(f'"{path}" lacks {quoted(absent)}, which the fit was trained on.')
    if len(grid.numbers) == 0:
        raise InputError(f'"{path}" has a header, but no rows under it.')
    cells = cells_of(grid, list(in_file.values()), options)
    mark = agreed_mark([cells[in_file[column.name]] for column in encoding.columns if not column.levels])

    typed, notes = {}, [*grid.notes]
    for column in encoding.columns:
        found = cells[in_file[column.name]]
        if found.kind == "other":
            raise InputError(f'Column "{found.name}" holds neither numbers nor labels.')
        if column.levels:
            levels, labels = Names(column.levels), found.labels(keep=column.levels)
            spelled = {text: levels.get(text) or text for text in labels.cat.categories}
            typed[column.name] = labels.astype(object).map(spelled).to_numpy()
        else:
            typed[column.name] = found.numbers(options.decimal, mark, grid.delimiter, wary=encoding.decimal_comma)
            _require_unit(found, typed[column.name], encoding.units.get(column.name, ""))
            notes += [found.unit_note] * bool(found.unit)
    return pd.DataFrame(typed, index=pd.Index(grid.numbers, name=grid.unit)), replace(grid, notes=notes)


def _require_unit(cells: Cells, values: Vector, trained: str) -> None:
    """Bare numbers are taken to be in the training unit. A percentage was a fraction, so a bare 5 is doubtful."""
    if trained and cells.unit and trained != cells.unit:
        raise InputError(f'Column "{cells.name}" is in {cells.unit}, but the fit was trained on {trained}. Convert it.')
    if trained == "%" and not cells.unit and len(large := np.flatnonzero(np.abs(values) > 1)):
        raise InputError(
            f'Column "{cells.name}" has {values[large[0]]:g} in {cells.place(large[0])}, but the fit was trained on '
            "percentages. Write its values with the % sign."
        )
