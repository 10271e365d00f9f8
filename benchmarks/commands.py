"""The whole command, as a process: at the start, and at scale."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import priorlens
from common import COMMAND, Row, against, median_times, seconds, simulated, watched


def write_table(path: Path, n: int, p: int, seed: int = 0) -> None:
    x, y = simulated(n, p, seed)
    pd.DataFrame(x, columns=[f"x{j}" for j in range(p)]).assign(y=y).to_parquet(
        path, compression=None, use_dictionary=False
    )


def start_up() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        fit, plain = [*COMMAND, "fit", "--out", folder], [sys.executable, Path(__file__).with_name("plain_pymc.py")]
        cold = watched(fit, NUMBA_CACHE_DIR=folder)[0]
        ours, theirs, helping = median_times(*(partial(watched, each) for each in (fit, plain, [*COMMAND, "--help"])))
    yield {
        "process": "`priorlens fit`",
        "time": seconds(ours),
        "plain PyMC": seconds(theirs),
        **against(theirs / ours, 2),
    }
    yield {"process": "its very first run, which compiles", "time": seconds(cold)}
    yield {"process": "`priorlens --help`", "time": seconds(helping)}


def at_scale() -> Iterator[Row]:
    for n, p in ((100_000, 100), (1_000_000, 100), (200, 4000), (200, 40_000)):
        x, y = simulated(n, p)
        per_sweep = ""
        if p > n:
            one_chain = partial(priorlens.fit, x, y, chains=1, max_thin=1)
            short, long = median_times(partial(one_chain, draws=20), partial(one_chain, draws=120), turns=3)
            per_sweep = seconds((long - short) / 100)
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "table.parquet"), n, p)
            elapsed, (peak,) = watched(
                [*COMMAND, "fit", Path(folder, "table.parquet"), "--target", "y", "--out", folder]
            )
        yield {
            "table": f"{n:,} × {p:,}",
            "time": seconds(elapsed),
            "peak memory": f"{peak:.2f} GB",
            "one Lasso sweep": per_sweep,
        }


def on_a_cluster() -> Iterator[Row]:
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder, LocalCluster(**options) as cluster, Client(cluster) as client:
        parts = Path(folder, "parts")
        parts.mkdir()
        for seed in range(100):
            write_table(parts / f"{seed:03}.parquet", 200_000, 50, seed)

        others = (*client.run(os.getpid).values(), os.getpid())
        command = [*COMMAND, "fit", parts, "--target", "y", "--out", folder, "--scheduler", cluster.scheduler_address]
        elapsed, peaks = watched(command, others)
    names = ["command", "worker 1", "worker 2", "scheduler"]
    verdict = f"2 GB each: {'met' if max(peaks) < 2 else '**missed**'}"
    yield {
        "table": "20,000,000 × 50",
        "time": seconds(elapsed),
        **{name: f"{peak:.2f} GB" for name, peak in zip(names, peaks, strict=True)},
        "target": verdict,
    }
