"""Are the rows independent? Two tests of the training residuals, which need no refit.

Each has a residual's mean at zero under the model, but assumes no shape for it: its variance comes from the residuals.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from priorlens.data.rows import Rows
from priorlens.distributions.registry import dependence_of
from priorlens.evaluation.discarded import columns_by_importance
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector, is_monotone

# A fault is reported if it is this improbable under the model, and also large enough to matter.
SURPRISE = 0.001
LEAST_CORRELATION, LEAST_INFLATION = 0.15, 1.3
MOST_COLUMNS, FEWEST_NUMBERS = 500, 5
_NAMES_A_TIME = re.compile(r"(?i)(.*[ _.-])?(year|yr|quarter|month|week|day|date|time|timestamp|period|t)")


class Residuals(NamedTuple):
    """The residuals of the first rows, in order. They are independent under the model, which has `used` parameters."""

    rows: Rows
    values: Vector
    used: float


class Shared(NamedTuple):
    """The correlation of the residuals of rows with one value of this column, which are numbered alike in `codes`."""

    column: str
    correlation: float
    p_value: float
    codes: Indices


def residuals_of(fit: Trained) -> Residuals:
    """The whitened training residuals at the posterior mean. Of a row that is repeated, there is one."""
    kind = dependence_of(fit.encoding)
    rows = fit.training.data.leading(once=kind is None)
    working = fit.residual_rows(rows)
    values = working.y
    if kind is None:
        values = values * working.precisions / np.sqrt(rows.precisions)
    else:
        values = kind(working).whiten(values[:, None], fit.point.parameters)[:, 0]
        values *= np.sqrt(working.precisions / rows.precisions / rows.weights)
    return Residuals(rows, values, min(len(fit.encoding.terms), len(values) / 2))


def serial_correlation(found: Residuals) -> float | None:
    """The correlation of neighbouring rows' residuals, if it is clear.

    Sorting a table by a column lines up whatever the residuals owe to that column, and says nothing of time. So where
    a column is sorted, all that is smooth in it is first taken out.
    """
    residuals, count = found.values, len(found.values)
    if count < 12 or _sorted_within_categories(found.rows):
        return None
    smooth = _owed_to_sorting(found.rows)
    residuals = residuals - smooth @ np.linalg.lstsq(smooth, residuals, rcond=1e-9)[0]
    products = residuals[1:] * residuals[:-1]
    if residuals @ residuals <= 1e-20 * (found.values @ found.values) or not products.any():
        return None
    correlation = float(products.sum() / (residuals @ residuals))
    # Fitting smooth columns makes neighbours' residuals a little negatively correlated.
    size = correlation if correlation > 0 else -correlation - (found.used + smooth.shape[1]) / count
    error = np.linalg.norm(products) / (residuals @ residuals) / np.sqrt(1 + 2 * correlation**2)
    return correlation if size > LEAST_CORRELATION and 2 * ndtr(-size / max(error, count**-0.5)) < SURPRISE else None


def in_time_order(fit: Trained, found: Residuals) -> tuple[str, Residuals] | None:
    """A column, used or left out, that tells each row's time, and the residuals sorted by it; if they were not."""
    data, rows = fit.training.data, found.rows
    times = {term: rows.x[:, k] for k, term in enumerate(fit.encoding.terms) if _NAMES_A_TIME.fullmatch(term)}
    for name, cells in [] if data.unused is None else data.unused.items():
        if data.left_out.get(str(name)) == "it holds dates" or _NAMES_A_TIME.fullmatch(str(name)):
            cells = cells.iloc[rows.place]
            if cells.dtype.kind not in "iufM":
                cells = pd.to_datetime(cells.astype(str), errors="coerce", format="mixed", utc=True)
            times[str(name)] = cells.rank(method="dense").to_numpy(float)
    for name, values in times.items():
        if np.isfinite(values).all() and len(np.unique(values)) > 0.9 * len(values) and np.any(np.diff(values) < 0):
            order = np.argsort(values, kind="stable")
            return name, Residuals(rows.take(order), found.values[order], found.used)
    return None


def _sorted_within_categories(rows: Rows) -> bool:
    """Whether the target mostly runs one way, and turns back where a term that comes in runs changes."""
    changes, steps = np.diff(rows.x, axis=0) != 0, np.sign(np.diff(rows.y))
    at_border = changes[:, changes.mean(axis=0) < 1 / 3].any(axis=1)
    inside, way = steps[~at_border], np.sign(steps[~at_border].sum())
    runs_one_way = way * inside.sum() >= max(0.7 * np.abs(inside).sum(), 16)
    return bool(runs_one_way and np.sum(way * steps[at_border] < 0) > max(at_border.sum() / 2, 1))


def _owed_to_sorting(rows: Rows) -> Matrix:
    """A constant; and if the target or a term is sorted, powers of it, its levels, and slow waves along the rows."""
    count, steps = len(rows.y), np.sign(np.diff(rows.y))
    keys, moves = list(rows.x.T[is_monotone(rows.x)][:3]), np.abs(steps).sum()
    if abs(steps.sum()) > max(0.6 * moves, 4 * np.sqrt(moves)) or is_monotone(rows.y):
        keys += [rows.y, rows.response]
    columns = [np.ones(count)]
    if keys:
        in_runs = np.count_nonzero(np.diff(rows.x, axis=0), axis=0) <= 2  # as the levels of a sorted category are
        columns += list(rows.x.T[in_runs][: count // 10])
    for key in keys:
        values, codes = np.unique(key, return_inverse=True)
        if len(values) <= min(count / 8, 30):
            columns += list(codes == np.arange(len(values))[:, None])
        else:
            z, waves = (key - key.mean()) / key.std(), np.arange(1, min(count // 15, 8) + 1)
            columns += [z, z**2, z**3, *np.cos(np.pi * waves[:, None] * (np.arange(count) + 0.5) / count)]
    return np.column_stack(columns)


def shared_residuals(fit: Trained, found: Residuals) -> list[Shared]:
    """The columns, used or left out, within whose repeated values the residuals are clearly alike. Clearest first."""
    tested = []
    for name, codes, numbers in repeating_columns(fit, found.rows):
        residuals = found.values - found.values.mean()
        if numbers is not None:  # a curve is another fault
            powers = np.vander((numbers - numbers.mean()) / numbers.std(), 3)
            residuals = residuals - powers @ np.linalg.lstsq(powers, residuals)[0]
        tested.append(_within(name, codes, residuals))
    clear = [each for each in tested if each.p_value < SURPRISE / len(tested)]
    return sorted(clear, key=lambda each: (each.p_value, -each.correlation))


def _within(name: str, codes: Indices, residuals: Vector) -> Shared:
    """The sum of the products of all pairs with one value is about a shifted chi-square, matched in three moments."""
    sizes, sums, squares, fourths = (np.bincount(codes, residuals**power) for power in (0, 1, 2, 4))
    total, variances, pairs = np.sum(sums**2 - squares), 2 * np.maximum(squares**2 - fourths, 0.0), sizes @ (sizes - 1)
    correlation = float(total / pairs / (np.mean(residuals**2) or 1.0))
    if correlation < 0.01 or 1 + correlation * pairs / len(codes) < LEAST_INFLATION:
        return Shared(name, correlation, 1.0, codes)
    dof = 1 / np.sum((variances / variances.sum()) ** 1.5) ** 2
    p_value = float(chdtrc(dof, dof + total * np.sqrt(2 * dof / variances.sum())))
    return Shared(name, min(correlation, 1.0), p_value, codes)


def _bands_the_target(codes: Indices, y: Vector) -> bool:
    """A column that was made by cutting y into bands shares its residuals, and is no group. Its bands touch."""
    order = np.argsort(y, kind="stable")
    edges, steps = np.diff(codes[order]) != 0, np.diff(y[order])
    return bool(0 < edges.sum() <= codes.max() + 1 and steps[edges].sum() < np.ptp(y) / 2)


def repeating_columns(fit: Trained, rows: Rows) -> Iterator[tuple[str, Indices, Vector | None]]:
    """Each column of which many values repeat: its name, its values numbered and, if it is a number, its values."""
    encoding, unused = fit.encoding, fit.training.data.unused

    def repeats(codes: Indices, fewest: int) -> bool:
        return bool(np.sum(np.bincount(codes) > 1) >= fewest and codes.max() < 0.9 * len(codes))

    for name, cells in [] if unused is None else list(unused.items())[:MOST_COLUMNS]:
        try:
            codes = pd.factorize(cells.iloc[rows.place])[0]
        except TypeError:  # it holds lists or the like
            continue
        if _bands_the_target(codes, rows.y):
            continue
        codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # no two missing values are alike
        if repeats(codes, 3):
            yield str(name), codes, None
    for index in columns_by_importance(fit)[:MOST_COLUMNS]:
        column, x = encoding.columns[index], rows.x[:, encoding.spans[index]]
        numbers = None if column.levels else x[:, 0]
        codes = pd.factorize((x == 1) @ np.arange(1.0, x.shape[1] + 1) if numbers is None else numbers)[0]
        numbers = None if column.category else numbers
        if repeats(codes, 3 if numbers is None else FEWEST_NUMBERS):
            yield column.name, codes, numbers
