"""Reading a file of new rows in the way that a fit's training table was read."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from priorlens.base.errors import InputError, quoted
from priorlens.data.encoding import Encoding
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

    typed = {}
    for column in encoding.columns:
        found = cells[in_file[column.name]]
        if found.kind == "other":
            raise InputError(f'Column "{found.name}" holds neither numbers nor labels.')
        if column.levels:
            levels, labels = Names(column.levels), found.labels(keep=column.levels)
            spelled = {text: levels.get(text) or text for text in labels.cat.categories}
            typed[column.name] = labels.astype(object).map(spelled).to_numpy()
        else:
            typed[column.name] = found.numbers(options.decimal, mark, grid.delimiter)
    return pd.DataFrame(typed, index=pd.Index(grid.numbers, name=grid.unit)), grid
