"""The expected y with one column set to a value in every row, averaged over the rows (Friedman 2001)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.cells import Notation
from priorlens.data.dates import dates_at, days_in
from priorlens.data.names import Names
from priorlens.data.new_rows import known_levels
from priorlens.data.rows import Rows
from priorlens.errors import InputError
from priorlens.fitting.prediction import BLOCK_VALUES, Predictor
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.threads import blocks, in_threads
from priorlens.wording import quoted

GRID = 30
# Unless y is linear in the terms, a curve is averaged over so many of the rows and draws.
CURVE_ROWS, CURVE_DRAWS = 1000, 1000


def column_named(fit: Result, name: Any) -> int:
    names = [column.name for column in fit.encoding.columns]
    if str(name) in fit.left_out:
        raise InputError(f'"{name}" is not in the model: {fit.left_out[str(name)]}.')
    if name == fit.group:
        raise InputError(f'"{name}" is the group. Its intercepts are in group_effects().')
    return names.index(Names(names).require(str(name)))


class Intervention(NamedTuple):
    """A column's name, the values that it is usually shown at, and the encoded rows with it set to any value."""

    name: str
    usual: Sequence[Any]
    rows_at: Callable[[Any], Rows]


def on_column(fit: Result, rows: Rows, name: Any) -> Intervention:
    index = column_named(fit, name)
    column, span = fit.encoding.columns[index], fit.encoding.spans[index]
    usual: Sequence[Any] = fit.own_terms[index][0].levels
    if not usual:
        grid = grid_of(rows.x[rows.x[:, span.start + 1] == 0, span.start] if column.flagged else rows.x[:, span.start])
        usual = dates_at(grid) if column.dates else grid.tolist()

    def rows_at(value: Any) -> Rows:
        x = rows.x.copy()
        x[:, span] = _encoded(fit, index, value)
        return rows._replace(x=x)

    return Intervention(column.name, usual, rows_at)


def grid_of(values: Vector) -> Vector:
    """Each value if there are few, and otherwise a grid from the 1st to the 99th percentile."""
    distinct = np.unique(values)
    if len(distinct) <= GRID:
        return distinct
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    return np.linspace(low, high, GRID) if low < high else np.linspace(distinct[0], distinct[-1], GRID)


def partial_dependence(fit: Result, column: Intervention, values: Sequence[Any] | None, level: float) -> pd.DataFrame:
    values, predictor, draws = column.usual if values is None else values, Predictor.of(fit), []
    if not _is_linear(predictor):
        count = len(predictor.points.coef)
        predictor = predictor.take(np.arange(0, count, math.ceil(count / CURVE_DRAWS)))
    for rows in map(column.rows_at, values):
        if not _is_linear(predictor):
            rows = rows.take(np.random.default_rng(0).permutation(len(rows.y))[:CURVE_ROWS])
        draws.append(expected(fit, predictor, rows))
    if not draws:
        raise InputError("Give at least one value.")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return pd.DataFrame(
        {"mean": np.mean(draws, axis=1), "lower": lower, "upper": upper}, pd.Index(values, name=column.name)
    )


def difference_draws(fit: Result, column: Intervention, first: Any, second: Any, ratio: bool) -> Vector:
    before, after = (expected(fit, Predictor.of(fit), column.rows_at(value)) for value in (first, second))
    if ratio and not (np.all(before > 0) or np.all(before < 0)):
        raise InputError(f"The expected {fit.target} at {first} may be zero, so there is no ratio to it.")
    return after / before if ratio else after - before


def expected(fit: Result, predictor: Predictor, rows: Rows) -> Vector:
    """The mean over the rows, for each draw. Rows keep their own offset and group."""
    shares = rows.weights / rows.weights.sum()

    def of_block(part: slice) -> Vector:
        block = rows.take(part)
        where = block.group if fit.group else None
        if not _is_linear(predictor):
            return np.asarray(shares[part] @ predictor.mean_of_y(predictor.eta(block, where)[0], block, where))
        total = predictor.points.coef @ fit.expand(block.x).transposed_times(shares[part])
        total += shares[part].sum() * predictor.points.intercept + shares[part] @ block.offset
        if where is not None and predictor.latent is not None:
            total += predictor.latent @ np.bincount(where + 1, shares[part], predictor.latent.shape[1] + 1)[1:]
        return np.asarray(total)

    width = len(fit.terms) if _is_linear(predictor) else len(predictor.points.coef)
    return np.asarray(np.sum(in_threads(of_block, blocks(len(rows.y), BLOCK_VALUES // width)), axis=0))


def _is_linear(predictor: Predictor) -> bool:
    return predictor.likelihood.width_parameter is not None and not predictor.likelihood.log_link


def _encoded(fit: Result, index: int, value: Any) -> Matrix:
    """The column's inputs where it has this value."""
    column, own = fit.encoding.columns[index], fit.own_terms[index][0]
    if own.levels:
        (code,) = own.codes(pd.Series(known_levels(own, pd.Series([value]), Notation())[0]))
        if code < 0:
            raise InputError(f'"{column.name}" has no level "{value}". It has {quoted(own.levels)}.')
        return np.array([code] if column.category else code == np.flatnonzero(own.indicated), dtype=float)
    cells = pd.Series([value])
    number = days_in(cells, column.dates)[0] if column.dates else pd.to_numeric(cells, errors="coerce").astype(float)[0]
    if not np.isfinite(number):
        raise InputError(f'"{column.name}" holds {"dates" if column.dates else "numbers"}, and {value!r} is not one.')
    return np.array([number, 0.0] if column.flagged else [number])
