"""The data sets, and timing."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pandas as pd
import psutil
from scipy.signal import lfilter
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import PolynomialFeatures, scale

type Row = dict[str, str]

SETS = ["diabetes", "64 terms", "tall", "wide"]
# No further round of timings starts after this many seconds.
PATIENCE = float(os.environ.get("PRIORLENS_BENCHMARK_PATIENCE", "4"))
COMMAND = [sys.executable, "-m", "priorlens"]


def simulated(n: int, p: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns have correlation 0.8, and ten terms matter."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = 0.8 * x[j - 1] + 0.6 * x[j]
    w = np.zeros(p)
    w[:: p // 10] = np.resize([1.0, -0.5], len(w[:: p // 10]))
    return np.ascontiguousarray(x.T), w @ x + 2 * rng.standard_normal(n)


def data(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Standardised, so that every peer solves the same problem."""
    x, y = load_diabetes(return_X_y=True)
    if name == "64 terms":
        x = np.delete(PolynomialFeatures(include_bias=False).fit_transform(scale(x)), 20, axis=1)  # sex² repeats sex
    elif name == "wide" and os.environ.get("PRIORLENS_REFERENCE_DATA"):
        table = pd.read_csv(Path(os.environ["PRIORLENS_REFERENCE_DATA"], "wide", "riboflavin.csv"))
        x, y = table.drop(columns="log_riboflavin").to_numpy(), table["log_riboflavin"].to_numpy()
    elif name != "diabetes":
        x, y = simulated(*{"tall": (20_000, 100), "wide": (70, 4000)}.get(name) or map(int, name.split("×")))
    return np.ascontiguousarray(scale(x)), y


def binary_sets() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Standardised too."""
    sets = {}
    if folder := os.environ.get("PRIORLENS_REFERENCE_DATA"):
        heart = pd.get_dummies(pd.read_csv(Path(folder, "likelihoods", "saheart.csv")), drop_first=True)
        sets["heart disease, 462 × 9"] = heart.drop(columns="chd").to_numpy(float), heart["chd"].to_numpy()
    sets["breast cancer, 569 × 30"] = load_breast_cancer(return_X_y=True)
    x, latent = simulated(10_000, 60)
    for share in (0.5, 0.01):
        sets[f"10,000 × 60, {share:.0%} events"] = x, latent > np.quantile(latent, 1 - share)
    return {name: (np.ascontiguousarray(scale(x)), y.astype(int)) for name, (x, y) in sets.items()}


def model_sets() -> dict[str, tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """For each of the other likelihoods and kinds of dependence, a small table and a tall one, with keywords."""
    rng, sets = np.random.default_rng(1), {}
    if folder := os.environ.get("PRIORLENS_REFERENCE_DATA"):
        for likelihood, name, target in (
            ("student-t", "stackloss", "stack.loss"),
            ("poisson", "quine", "Days"),
            ("negative-binomial", "quine", "Days"),
            ("normal", "sleepstudy", "Reaction"),
        ):
            table = pd.read_csv(Path(folder, "likelihoods", f"{name}.csv"))
            y, subject = table.pop(target).to_numpy(), table.pop("Subject") if "Subject" in table else None
            x, group = (
                pd.get_dummies(table, drop_first=True).to_numpy(float),
                {} if subject is None else {"group": pd.factorize(subject)[0]},
            )
            sets[f"{'group' if group else likelihood}: {name}, {len(x)} × {x.shape[1]}"] = (
                x,
                y,
                {"likelihood": likelihood, **group},
            )
    for likelihood in ("log-normal", "student-t"):
        sets[f"{likelihood}: diabetes, 442 × 10"] = *data("diabetes"), {"likelihood": likelihood}
    x, _ = simulated(10_000, 60)
    eta, noise = 1 + x[:, ::6] @ np.resize([0.3, -0.15], 10), rng.standard_normal(10_000)
    group = rng.permutation(10_000) % 500
    shifted = eta + rng.normal(0, 0.5, 500)[group]
    for name, y, keywords in (
        ("log-normal", np.exp(eta + noise), {"likelihood": "log-normal"}),
        ("student-t", eta + rng.standard_t(3, 10_000), {"likelihood": "student-t"}),
        ("poisson", rng.poisson(np.exp(eta)), {"likelihood": "poisson"}),
        (
            "negative-binomial",
            rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, 10_000)),
            {"likelihood": "negative-binomial"},
        ),
        ("group, 500 levels", shifted + noise, {"likelihood": "normal", "group": group}),
        ("poisson with group, 500 levels", rng.poisson(np.exp(shifted)), {"likelihood": "poisson", "group": group}),
        ("ordered", eta + lfilter([1], [1, -0.8], noise), {"likelihood": "normal", "ordered": True}),
    ):
        sets[f"{name}: 10,000 × 60"] = x, y, keywords
    return {name: (np.ascontiguousarray(scale(x)), y, keywords) for name, (x, y, keywords) in sets.items()}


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


def against(ratio: float, target: float | None) -> Row:
    verdict = "" if target is None else f"{target:.3g}×: {'met' if ratio >= target else '**missed**'}"
    return {"ratio": times(ratio), "target": verdict}


def summarised(races: Iterable[tuple[Row, float]], mean: float | None, worst: float | None = None) -> Iterator[Row]:
    """Each row with its ratio, and then the ratios' geometric mean and their least, against any targets."""
    ratios = []
    for row, ratio in races:
        ratios.append(ratio)
        yield row | against(ratio, None)
    yield {"table": "**geometric mean**"} | against(geometric_mean(ratios), mean)
    yield {"table": "**worst**"} | against(min(ratios), worst)
