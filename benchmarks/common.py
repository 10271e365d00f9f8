"""Timing, and the cells of a table of ratios."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import psutil

type Row = dict[str, str]

# No further round of timings starts after this many seconds.
PATIENCE = float(os.environ.get("PRIORLENS_BENCHMARK_PATIENCE", "2"))
COMMAND = [sys.executable, "-m", "priorlens"]


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def median_times(*calls: Callable[[], Any]) -> list[float]:
    """The calls take turns, so that a machine whose speed drifts favours none. There are up to five rounds.

    A quick call is repeated within its turn, by when the last one's BLAS threads have stopped spinning.
    """
    times: list[list[float]] = [[] for _ in calls]
    start = time.perf_counter()
    while not times[0] or (len(times[0]) < 5 and time.perf_counter() - start < PATIENCE):
        for call, found in zip(calls, times, strict=True):
            turn = [timed(call)[0]]
            while sum(turn) < 0.2:
                turn.append(timed(call)[0])
            found.append(median(turn))
    return [median(found) for found in times]


def watched(command: list[Any], others: tuple[int, ...] = (), **environment: str) -> tuple[float, list[float]]:
    """Run a command: its seconds, and the peak resident memory in GB of it and of each other process."""
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    processes = [psutil.Process(pid) for pid in (child.pid, *others)]
    peaks = np.zeros(len(processes))
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peaks = np.maximum(peaks, [process.memory_info().rss for process in processes])
        time.sleep(0.02)
    if child.returncode:
        raise RuntimeError(f"{command} ended with status {child.returncode}")
    return time.perf_counter() - start, list(peaks / 1e9)


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 1 else f"{value:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:#.3g}×"


def summarised(races: Iterable[tuple[Row, float]]) -> Iterator[Row]:
    """Each row with its ratio, and then the ratios' geometric mean and their least."""
    ratios = []
    for row, ratio in races:
        ratios.append(ratio)
        yield row | {"ratio": times(ratio)}
    yield {"table": "**geometric mean**", "ratio": times(geometric_mean(ratios))}
    yield {"table": "**worst**", "ratio": times(min(ratios))}
