"""Time this checkout against an earlier commit, and print the ratios: python benchmarks/release.py [COMMIT] [WORD].

Each runs in a process of its own, and they take turns at every case. WORD keeps the cases whose names have it.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import priorlens
from calls import LIKELIHOODS, PRIORS, SHAPES, saved
from common import COMMAND, Row, median_times, seconds, times, watched
from grid import DIABETES, GRID, RIBOFLAVIN, TWO_CLASSES, Real, Shape, model_sets

ROOT = Path(__file__).resolve().parent.parent
LAST_RELEASE = "e8738b6"
# Each takes a new fit, since a fit keeps what has been computed from it.
ON_A_FIT: dict[str, Callable[[Any, Any], Any]] = {
    "verify": lambda fit, x: fit.verify(),
    "predict": lambda fit, x: fit.predict(x),
    "held_out": lambda fit, x: priorlens.held_out(fit),
    "project": lambda fit, x: priorlens.project(fit),
}


def fitting(table: Shape | Real, prior: str, likelihood: str = "normal") -> Callable[[], Any]:
    (x, y), seeds = table.table(likelihood), count()
    return lambda: priorlens.fit(x, y, prior, likelihood=likelihood, seed=next(seeds))


def on_a_table(function: Callable[..., Any], table: Shape | Real, likelihood: str = "normal") -> Callable[[], Any]:
    return partial(function, *table.table(likelihood))


def on_a_fit(function: Callable[[Any, Any], Any], table: Shape) -> Callable[[], Any]:
    x, y = table.table()
    return lambda: function(priorlens.fit(x, y), x)


def compared(x: Any, y: Any) -> Any:
    return priorlens.compare({prior: priorlens.fit(x, y, prior) for prior in ("lasso", "ridge")})


def command(table: Shape | Real, folder: Path) -> Callable[[], Any]:
    return partial(watched, [*COMMAND, "fit", saved(table, folder), "--target", "y", "--out", folder / "out"])


def cases(folder: Path) -> Iterator[tuple[str, Callable[[], Callable[[], Any]]]]:
    """Each name, with what prepares the call to be timed."""
    for table in GRID:
        yield f"lasso, {table}", partial(fitting, table, "lasso")
        yield f"ridge, {table}", partial(fitting, table, "ridge")
        yield f"path, {table}", partial(on_a_table, priorlens.path, table)
        if isinstance(table, Shape) and table.truth == "sparse" and table.terms < 1000:
            yield f"spike-slab, {table}", partial(fitting, table, "spike-slab")
    for table in TWO_CLASSES:
        yield f"logistic, {table}", partial(fitting, table, "lasso", "logistic")
        yield f"logistic path, {table}", partial(on_a_table, priorlens.path, table, "logistic")
    for likelihood in LIKELIHOODS:
        for prior in PRIORS if likelihood in ("normal", "logistic") else ("lasso",):
            yield f"model, {likelihood} {prior}", partial(fitting, Shape(1000, 50), prior, likelihood)
    for name, (x, y, keywords) in model_sets().items():
        yield f"model, {name}", partial(partial, priorlens.fit, x, y, **keywords)
    for table in SHAPES:
        for name, function in ON_A_FIT.items():
            yield f"fit and {name}, {table}", partial(on_a_fit, function, table)
        for name, call in {"compare": compared, "select": priorlens.select, "study": priorlens.study}.items():
            yield f"{name}, {table}", partial(on_a_table, call, table)
    for table in (DIABETES, Shape(200_000, 30)):
        yield f"command, {table}", partial(command, table, folder)


def serve() -> None:
    """For each name that is read, print the seconds that its case takes once it is compiled."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        known = dict(cases(Path(folder)))
        for name in sys.stdin:
            call = known[name.strip()]()
            call()
            print(median_times(call)[0], flush=True)


def seconds_in(process: subprocess.Popen[str], name: str) -> float:
    assert process.stdin is not None and process.stdout is not None
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def checked_out(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "models"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "models"


def whole_processes() -> Iterator[Row]:
    """Each version starts with nothing compiled."""
    data = Path(os.environ["PRIORLENS_REFERENCE_DATA"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        versions = {"now": ROOT / "models", "0.2.0": checked_out(LAST_RELEASE, folder)}

        def row(label: str, *command: Any) -> Row:
            found, took = {"run": label}, []
            for version, models in versions.items():
                own = [str(part).replace("{out}", str(folder / version)) for part in command]
                cache = str(folder / f"cache-{version}")
                time, (memory,) = watched(own, PYTHONPATH=str(models), NUMBA_CACHE_DIR=cache)
                found[version] = f"{seconds(time)}, {memory:.2f} GB"
                took.append(time)
            return found | {"ratio": times(took[1] / took[0])}

        fit = [*COMMAND, "fit", "--out", "{out}"]
        yield row("`fit`, diabetes: the first run, which compiles", *fit)
        yield row("`fit`, diabetes", *fit)
        for shape in (Shape(30, 100), Shape(3000, 120)):  # which compile the other samplers
            row("", *fit, saved(shape, folder), "--target", "y")
        tall = saved(Shape(200_000, 30), folder)
        yield row("`fit`, 200,000 × 30", *fit, tall, "--target", "y")
        yield row("`predict`, 200,000 × 30", *COMMAND, "predict", "{out}/lasso.nc", tall, "--out", "{out}/new.csv")
        yield row("`fit`, Ames", *fit, data / "as-saved" / "ames.csv", "--target", "SalePrice")
        yield row("`fit`, riboflavin", *fit, data / RIBOFLAVIN.file, "--target", RIBOFLAVIN.target)


def main(commit: str = LAST_RELEASE, word: str = "") -> None:
    def started(models: Path) -> subprocess.Popen[str]:
        environment = os.environ | {"PYTHONPATH": str(models)}
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [sys.executable, __file__, "--serve"], stdin=pipe, stdout=pipe, text=True, env=environment
        )

    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        earlier = checked_out(commit, Path(folder))
        with started(ROOT / "models") as now, started(earlier) as then:
            print(f"case | now | {commit} | speed-up")
            for name, _ in cases(Path(folder)):
                if word in name:
                    ours, theirs = seconds_in(now, name), seconds_in(then, name)
                    ratios.append(theirs / ours)
                    print(name, seconds(ours), seconds(theirs), times(ratios[-1]), sep=" | ", flush=True)
    print(f"geometric mean {times(geometric_mean(ratios))}, worst {times(min(ratios))}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main(*sys.argv[1:])
