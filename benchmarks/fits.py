"""A whole posterior against cross-validating a point."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV

import priorlens
from common import Row, median_times, seconds, summarised, timed, times
from grid import FRESH, FRESH_WIDE, GRID, RIBOFLAVIN, TWO_CLASSES, Real, Shape, available

# Beyond this many terms the solver that forms their Gram matrix is far the slower.
MOST_GRAM_TERMS = 300


def compile_samplers(prior: str, likelihood: str = "normal") -> None:
    for shape in (Shape(60, 10), Shape(30, 100), Shape(200, 150), Shape(20_000, 10)):
        priorlens.fit(*shape.table(likelihood), prior, likelihood=likelihood, draws=20, max_thin=1)


def race(table: Shape | Real, prior: str, likelihood: str, peer: Callable[..., Any]) -> tuple[Row, float]:
    """Each fit has a new seed."""
    (x, y), converged = table.table(likelihood), list[bool]()
    model = peer(x, y)
    ours, theirs = median_times(
        lambda: converged.append(priorlens.fit(x, y, prior, seed=len(converged)).converged), partial(model.fit, x, y)
    )
    took = seconds(ours) + ("" if all(converged) else ", **not converged**")
    return {
        "table": str(table),
        "priorlens": took,
        "peer": f"{getattr(model, 'solver', '')} {seconds(theirs)}",
    }, theirs / ours


def races(
    tables: Sequence[Shape | Real], prior: str, peer: Callable[..., Any], likelihood: str = "normal"
) -> Iterator[tuple[Row, float]]:
    compile_samplers(prior, likelihood)
    return (race(table, prior, likelihood, peer) for table in tables)


def lasso(which: str) -> Iterator[Row]:
    return summarised(races(FRESH if which == "fresh" else GRID, "lasso", lambda *_: LassoCV()))


def spike_and_slab() -> Iterator[Row]:
    sparse = [table for table in GRID if isinstance(table, Shape) and table.truth == "sparse"]
    return summarised(races(sparse, "spike-slab", lambda *_: LassoCV()))


def wide() -> Iterator[Row]:
    tables = available(Shape(100, 4000), Shape(100, 4000, "shared"), RIBOFLAVIN, FRESH_WIDE)
    for prior in ("spike-slab", "additive"):
        for row, ratio in races(tables, prior, lambda *_: LassoCV()):
            yield {"prior": prior} | row | {"ratio": times(ratio)}


def ridge() -> Iterator[Row]:
    tall = [table for table in GRID if np.subtract(*table.table()[0].shape) > 0]
    return summarised(races(tall, "ridge", lambda *_: RidgeCV(np.geomspace(1e-3, 1e5, 100))))


def logistic() -> Iterator[Row]:
    def fastest(x: np.ndarray, y: np.ndarray) -> Any:
        solvers = ["liblinear", "newton-cd-gram"][: 1 + (x.shape[1] <= MOST_GRAM_TERMS)]
        models = [LogisticRegressionCV(l1_ratios=(1,), solver=each, scoring="neg_log_loss") for each in solvers]
        return min(models, key=lambda model: timed(partial(model.fit, x, y))[0])

    return summarised(races(TWO_CLASSES, "lasso", fastest, "logistic"))
