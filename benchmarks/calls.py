"""Every prior, likelihood and public call, so that none is slow unseen."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import priorlens
from common import COMMAND, Row, median_times, seconds, timed, times, watched
from grid import DIABETES, RIBOFLAVIN, Real, Shape, available

PRIORS = ("ridge", "lasso", "elastic-net", "horseshoe", "spike-slab")
LIKELIHOODS = ("normal", "log-normal", "logistic", "poisson", "negative-binomial", "student-t")
SHAPES = (Shape(200, 15), Shape(60, 300), Shape(1000, 300), Shape(50_000, 40))


def every_model() -> Iterator[Row]:
    for likelihood in LIKELIHOODS:
        row, (x, y) = {"likelihood": likelihood}, Shape(1000, 50).table(likelihood)
        for prior in PRIORS[: 5 if likelihood in LIKELIHOODS[:3] else 4]:
            priorlens.fit(x, y, prior, likelihood=likelihood, draws=10, max_thin=1)
            took, fit = timed(partial(priorlens.fit, x, y, prior, likelihood=likelihood))
            row[prior] = seconds(took) + ("" if fit.converged else ", **not converged**")
        yield row


def calls_on(x: np.ndarray, y: np.ndarray, folder: Path) -> dict[str, float]:
    """In order, on one fit. What a call leaves for later ones, such as the refits, counts for the first to need it."""
    took: dict[str, float] = {}

    def call(name: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        took[name], result = timed(partial(function, *arguments, **keywords))
        return result

    call("`LassoCV`", LassoCV().fit, x, y)
    fit = call("`fit`", priorlens.fit, x, y)
    call("`path`", priorlens.path, x, y)
    call("`summary`", fit.summary)
    call("`verify`", fit.verify)
    call("`predict`, every row", fit.predict, x)
    call("`save`", fit.save, folder / "fit.nc")
    call("`load`", priorlens.load, folder / "fit.nc")
    call("`held_out`", priorlens.held_out, fit)
    call("`compare`", priorlens.compare, {"lasso": fit, "ridge": priorlens.fit(x, y, "ridge")})
    call("`project`", priorlens.project, fit)
    call("`select`", priorlens.select, x, y)
    call("`report`", fit.report, folder / "report.html")
    call("`study`", priorlens.study, x, y)
    return took


def public_calls() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for shape in (Shape(3000, 120), Shape(25, 60)):  # which compile
            calls_on(*shape.table(), Path(folder))
        found = {f"{shape.rows:,} × {shape.terms}": calls_on(*shape.table(), Path(folder)) for shape in SHAPES}
    for name in next(iter(found.values())):
        yield {"call": name} | {shape: seconds(took[name]) for shape, took in found.items()}


def more_rows() -> Iterator[Row]:
    for likelihood in LIKELIHOODS:
        fits = [partial(priorlens.fit, *Shape(n, 20).table(likelihood), likelihood=likelihood) for n in (5000, 50_000)]
        fits[0]()
        few, many = median_times(*fits)
        yield {
            "likelihood": likelihood,
            "5,000 rows": seconds(few),
            "50,000 rows": seconds(many),
            "growth": times(many / few),
        }


# What a user would otherwise run on a file.
PEER_SCRIPT = """
import sys, pandas, sklearn.linear_model
table = pandas.read_csv(sys.argv[1])
sklearn.linear_model.LassoCV().fit(table.drop(columns="y"), table["y"])
"""


def saved(table: Shape | Real, folder: Path) -> Path:
    x, y = table.table()
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(folder / "table.csv", index=False, float_format="%.6g")
    return folder / "table.csv"


def command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def row(label: str, table: Shape | Real) -> Row:
            file = saved(table, folder)
            arguments = ["fit", file, "--target", "y", "--out", folder / "out"]
            ours, _ = watched([*COMMAND, *arguments], NUMBA_CACHE_DIR=str(folder / "cache"))
            theirs, _ = watched([sys.executable, "-c", PEER_SCRIPT, file])
            return {"table": label, "priorlens": seconds(ours), "peer": seconds(theirs), "ratio": times(theirs / ours)}

        yield row("diabetes, on the first run, which compiles", DIABETES)
        for shape in (Shape(3000, 120), Shape(30, 100)):  # which compile the other samplers
            row("", shape)
        for table in available(DIABETES, Shape(200_000, 30), Shape(1600, 800), RIBOFLAVIN):
            yield row(str(table), table)
