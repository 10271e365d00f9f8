"""Parquet files, whose columns already have types."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from priorlens.base.errors import InputError
from priorlens.tables.grid import Grid, check_shape
from priorlens.tables.names import tidy


def read_parquet(path: Path) -> Grid:
    try:
        with pq.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns)
            return grid_from_arrow(file.read(), "Parquet")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f'"{path}" is not a Parquet file, or it is truncated or damaged.') from error


def grid_from_arrow(table: pa.Table, form: str) -> Grid:
    names = ["" if name.startswith("__index_level_") else tidy(name) for name in table.column_names]
    rows = table.num_rows
    return Grid(names, table.columns, np.arange(1, rows + 1), np.zeros(rows, dtype=bool), "row", form)
