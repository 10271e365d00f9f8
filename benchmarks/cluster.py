"""Tables larger than their processes' memory, through a Dask cluster on this machine."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from distributed import Client, LocalCluster

from common import COMMAND, Row, seconds, watched
from grid import Shape

FILES = 100
FIT = """
import sys, dask.dataframe, distributed, priorlens
with distributed.Client(sys.argv[2]):
    assert priorlens.fit(dask.dataframe.read_parquet(sys.argv[1]), "y").converged
"""


def on_a_cluster() -> Iterator[Row]:
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for likelihood, call in (("logistic", "`fit`"), ("normal", "the command")):
        with tempfile.TemporaryDirectory() as folder, LocalCluster(**options) as cluster, Client(cluster) as client:
            parts, address = Path(folder, "parts"), cluster.scheduler_address
            parts.mkdir()
            for seed in range(FILES):
                x, y = Shape(100_000, 30).table(likelihood, seed)
                table = pd.DataFrame(x).add_prefix("x").assign(y=y)
                table.to_parquet(parts / f"{seed:03}.parquet", compression=None, use_dictionary=False)
            command = [*COMMAND, "fit", parts, "--target", "y", "--out", folder, "--scheduler", address]
            others = (*client.run(os.getpid).values(), os.getpid())
            elapsed, peaks = watched(
                [sys.executable, "-c", FIT, parts, address] if call == "`fit`" else command, others
            )
        names = ["client", "worker 1", "worker 2", "scheduler"]
        yield {
            "work": f"{call}, {likelihood}",
            "time": seconds(elapsed),
            **{name: f"{peak:.2f} GB" for name, peak in zip(names, peaks, strict=True)},
        }
