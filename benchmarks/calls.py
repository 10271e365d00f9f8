"""Every prior, likelihood and public call, so that none is slow unseen."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV

import priorlens
from common import Row, median_times, seconds, timed, times
from grid import Real, Shape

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


def slow_calls() -> Iterator[Row]:
    x, y = Shape(150_000, 25).table()
    fit = priorlens.fit(x, y)
    fit.predict(x[:5])
    races = {"`predict`, 150,000 × 25": ("`LassoCV().fit`", partial(fit.predict, x), partial(LassoCV().fit, x, y))}

    rng, subject = np.random.default_rng(0), np.arange(20_000) // 10
    visits, eta = Shape(20_000, 9).columns_and_eta(rng)
    ill = rng.logistic(size=20_000) < eta + rng.standard_normal(2000)[subject]
    study = partial(priorlens.study, group=subject)
    priorlens.study(visits[:500], ill[:500], group=subject[:500]).held_out  # noqa: B018  (which compiles)
    peer = partial(priorlens.fit, visits, ill, group=subject)
    name = "`study` of two classes, 20,000 rows of 2,000 subjects"
    races[f"{name}: its drivers"] = "`fit(group=)`", lambda: study(visits, ill).drivers, peer
    races[f"{name}: its held-out scores too"] = "`fit(group=)`", lambda: study(visits, ill).held_out, peer
    for name, (other, *calls) in races.items():
        ours, theirs = median_times(*calls)
        yield {
            "call": name,
            "priorlens": seconds(ours),
            "peer": f"{other} {seconds(theirs)}",
            "ratio": times(theirs / ours),
        }


def saved(table: Shape | Real, folder: Path) -> Path:
    x, y = table.table()
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(folder / "table.csv", index=False, float_format="%.6g")
    return folder / "table.csv"
