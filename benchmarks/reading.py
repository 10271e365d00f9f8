"""Reading a large CSV file, against PyArrow alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from common import median_times, seconds, times
from priorlens.data.from_files import Roles, reader_of
from priorlens.data.read import FileOptions, open_table

ROWS, COLUMNS = 1_000_000, 30


def tables():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS))).add_prefix("x").rename(columns={"x0": "y"})
    yield "decimals, all digits", numbers
    yield "decimals, four places", (short := numbers.round(4))
    counts = {f"x{j}": rng.poisson(5 * j, ROWS) for j in range(1, 9)}
    labels = {f"x{j}": rng.choice(["north", "south", "east", "west"], ROWS) for j in range(9, 13)}
    yield "18 decimals, 8 counts, 4 labels", short.assign(**counts, **labels)


def against_pyarrow():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table in tables():
            pyarrow.csv.write_csv(pa.Table.from_pandas(table), path)
            peer, frame, whole = median_times(
                lambda: pyarrow.csv.read_csv(path),
                lambda: open_table(path, ["y"], FileOptions()),
                lambda: reader_of(path, "y", FileOptions())(Roles("y")),
            )
            yield {
                "columns": name,
                "size": f"{path.stat().st_size / 1e6:.0f} MB",
                "read_csv": seconds(peer),
                "to a frame": seconds(frame),
                "its ratio": f"{peer / frame:.2f}×",
                "to encoded rows": seconds(whole),
                "ratio": times(peer / whole),
            }
