"""Against release 0.1.0, which is taken from git. Run as a script, this times whichever release is on the path."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import priorlens
from common import COMMAND, Row, against, median_times, seconds, timed, watched
from grid import DIABETES, GRID, RIBOFLAVIN, Real, Shape, available

COMMIT = "8cd41ce"
TARGETS = {(300, 300): 15, (1500, 500): 15, (400, 800): 15, DIABETES[:2]: 1.6, RIBOFLAVIN[:2]: 1.6}


@contextmanager
def earlier_release() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "models"], cwd=Path(__file__).parent.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield str(Path(folder, "models"))


def tables_for(prior: str) -> list[Shape | Real]:
    return [table for table in GRID if prior == "lasso" or np.subtract(*table.table()[0].shape) < 0]


def measure(prior: str) -> None:
    """For each table, print the median seconds of a fit and, for the Lasso, its effective draws a second."""
    warnings.simplefilter("ignore")
    for shape in (Shape(60, 10), Shape(30, 100), Shape(200, 150), Shape(20_000, 10)):
        priorlens.fit(*shape.table(), prior, draws=20, max_thin=1)
    for table in tables_for(prior):
        (x, y), runs = table.table(), list[tuple[float, float]]()
        while len(runs) < 15 and sum(took for took, _ in runs) < 1:
            took, fit = timed(partial(priorlens.fit, x, y, prior, seed=len(runs)))
            draws = np.dstack(
                [fit.idata.posterior[name] for name in ["coef"] * (prior == "lasso") + ["sigma", "scale"]]
            )
            runs.append((took, float(array_stats.ess(draws, chain_axis=0, draw_axis=1).min()) / took))
        print(json.dumps(np.median(runs, axis=0).tolist()), flush=True)


def samplers(prior: str) -> Iterator[Row]:
    with earlier_release() as path:
        ours, theirs = (
            subprocess.check_output([sys.executable, __file__, prior], env=os.environ | extra).splitlines()
            for extra in ({}, {"PYTHONPATH": path})
        )
    for table, *lines in zip(tables_for(prior), ours, theirs, strict=True):
        (took, rate), (old_took, old_rate) = map(json.loads, lines)
        if prior == "lasso":
            row = {
                "now": f"{rate:,.0f}",
                "0.1.0": f"{old_rate:,.0f}",
                **against(rate / old_rate, TARGETS.get(table[:2], 1)),
            }
        else:
            row = {"now": seconds(took), "0.1.0": seconds(old_took), **against(old_took / took, 3)}
        yield {"table": str(table), **row}


def command() -> Iterator[Row]:
    with earlier_release() as path, tempfile.TemporaryDirectory() as folder:

        def row(name: str, target: float, *arguments: object, **environment: str) -> Row:
            call = partial(watched, [*COMMAND, "fit", *arguments, "--out", Path(folder, "out")], **environment)
            ours, theirs = median_times(call, partial(call, PYTHONPATH=path))
            return {"table": name, "now": seconds(ours), "0.1.0": seconds(theirs), **against(theirs / ours, target)}

        def saved(shape: Shape) -> Path:
            x, y = shape.table()
            pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(
                file := Path(folder, "table.csv"), index=False, float_format="%.6g"
            )
            return file

        for shape in (Shape(3000, 120), Shape(30, 100)):  # which compiles both releases
            row("", 1, saved(shape), "--target", "y")
        yield row("diabetes, on the first run, which compiles", 1, NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        yield row("diabetes", 1, NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        for shape, target in ((Shape(200_000, 30), 2), (Shape(1600, 800), 3)):
            yield row(str(shape), target, saved(shape), "--target", "y")
        for table in available(RIBOFLAVIN):
            file = Path(os.environ["PRIORLENS_REFERENCE_DATA"], RIBOFLAVIN.file)
            yield row(str(table), 3, file, "--target", RIBOFLAVIN.target)


if __name__ == "__main__":
    measure(sys.argv[1])
