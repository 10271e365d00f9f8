"""How much the expected y changes as each column goes over a range that people understand."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.dates import dates_at
from priorlens.data.rows import Rows
from priorlens.evaluation.sensitivity import sensitivity
from priorlens.findings.drivers import FEWEST_ROWS, Drivers
from priorlens.fitting.marginal import GRID, expected, observed, on_link_scale
from priorlens.fitting.prediction import Predictor
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Matrix, Vector

MOST_LEADING, MOST_LEVELS, MOST_COLUMNS = 5, 100, 5000
# Of the columns with a prior of their own, so many lead whether or not they are named.
MOST_GIVEN = 2
BATCH = 200


class Interval(NamedTuple):
    middle: float
    lower: float
    upper: float

    @staticmethod
    def of(middle: float, draws: Vector, level: float) -> "Interval":
        return Interval(float(middle), *np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist())


class Change(NamedTuple):
    """The `difference` in the expected y with a column at `second`, and not at `first`, averaged over the rows.

    For two classes it also has the `odds_ratio`: exp of the mean difference in log odds.
    """

    column: str
    first: Any
    second: Any
    difference: Interval
    odds_ratio: Interval | None


class Sizes(NamedTuple):
    """`changes` has one for each number, and one for each level of a category against its reference.

    `leading` are those that open a report. `sensitivity` is by column, for those that are named or have their own
    prior.
    """

    changes: dict[str, list[Change]]
    leading: list[Change]
    sensitivity: pd.DataFrame


NO_SIZES = Sizes({}, [], pd.DataFrame(columns=["prior", "likelihood", "diagnosis"]))


def sizes_of(fit: Trained, drivers: Drivers, level: float, every_column: bool) -> Sizes:
    """The leading ones are as `Fit.difference` gives them. The others are as rough as `Fit.partial_dependence`."""
    rows, names = fit.training.data.sample(fit.training.seed), [column.name for column in fit.encoding.columns]
    places = {name: index for index, name in enumerate(names)}
    given = [names[index] for index in fit.encoding.column_of_term[fit.layout.priors.places]]
    chosen = list(dict.fromkeys([*given[:MOST_GIVEN], *drivers.named, *given]))
    others = fit.column_effects(level).index[:MOST_COLUMNS] if every_column else []
    values = {
        name: _values(fit, rows, places[name], drivers.named.get(name, ""))
        for name in dict.fromkeys([*chosen, *others])
    }
    changes: dict[str, list[Change]] = {}
    for batch in batched(values, BATCH):
        changes |= _changes(fit, rows, {places[name]: values[name] for name in batch}, level, rough=True)

    main = [_clearest(fit, places[each], changes[each]) for each in chosen]
    ends = {places[each.column]: [each.first, each.second] for each in main}
    leading = [each for (each,) in _changes(fit, rows, dict(list(ends.items())[:MOST_LEADING]), level, False).values()]
    for change in leading:
        changes[change.column] = [change if each.second == change.second else each for each in changes[change.column]]
    if not chosen:
        return Sizes(changes, [], NO_SIZES.sensitivity)
    on_link = _differences(fit, on_link_scale(Predictor.of(fit)), rows, ends, False)
    return Sizes(changes, leading, sensitivity(fit, dict(zip(chosen, on_link, strict=True))))


def _values(fit: Trained, rows: Rows, index: int, shape: str) -> list[Any]:
    """A column's reference, and then what is compared with that.

    A category's reference is its baseline, or its commonest level. A number goes between its quartiles or, unless it is
    simply higher or lower, between where y is least and where it is greatest.
    """
    column = fit.own_terms[index][0]
    if column.levels:
        commonest = np.argsort(-np.array(column.shares), kind="stable")[:MOST_LEVELS]
        reference = column.baseline or column.levels[commonest[0]]
        return [reference, *(column.levels[k] for k in np.sort(commonest) if column.levels[k] != reference)]
    seen, is_date = observed(fit, rows, index), bool(fit.encoding.columns[index].dates)
    if shape in ("curved", "differs"):
        grid = _in_own_terms(fit, index, np.unique(_round_quantiles(seen, np.linspace(0.05, 0.95, 19), is_date)))
        means = expected(fit, on_link_scale(Predictor.of(fit)), rows, [(index, each) for each in grid], True).mean(
            axis=1
        )
        if np.ptp(means) > 0:
            return [grid[k] for k in sorted([means.argmin(), means.argmax()])]
    ends = _round_quantiles(seen, np.array([0.25, 0.75]), is_date)
    if ends[0] == ends[1] and np.any(seen != ends[0]):  # most rows have one value: that, and a typical other
        ends = np.sort([ends[0], *_round_quantiles(seen[seen != ends[0]], np.array([0.5]), is_date)])
    return _in_own_terms(fit, index, ends)


def _round_quantiles(values: Vector, shares: Vector, is_date: bool) -> Vector:
    """Values that occur, if they are few or dates. Otherwise multiples of a power of ten well under the spread."""
    low, high, *found = np.quantile(values, [0.25, 0.75, *shares], method="nearest").tolist()
    if is_date or low == high or len(np.unique(values)) <= GRID:
        return np.array(found)
    digits = -math.floor(math.log10((high - low) / 3))
    return np.array([round(each, digits) for each in found]).clip(values.min(), values.max())


def _in_own_terms(fit: Trained, index: int, values: Vector) -> list[Any]:
    return list(dates_at(values)) if fit.encoding.columns[index].dates else list(values.tolist())


def _changes(
    fit: Trained, rows: Rows, values: dict[int, list[Any]], level: float, rough: bool
) -> dict[str, list[Change]]:
    predictor, found = Predictor.of(fit), dict[str, list[Change]]()
    differences = iter(_differences(fit, predictor, rows, values, rough))
    log_odds = iter(
        _differences(fit, on_link_scale(predictor), rows, values, rough) if fit.likelihood == "logistic" else ()
    )
    for index, (first, *others) in values.items():
        name = fit.encoding.columns[index].name
        for second, draws in zip(others, differences, strict=False):
            ratios = None if (logs := next(log_odds, None)) is None else np.exp(logs.clip(max=700))
            odds_ratio = None if ratios is None else Interval.of(float(np.median(ratios)), ratios, level)
            found.setdefault(name, []).append(
                Change(name, first, second, Interval.of(draws.mean(), draws, level), odds_ratio)
            )
    return found


def _differences(fit: Trained, predictor: Predictor, rows: Rows, values: dict[int, list[Any]], rough: bool) -> Matrix:
    """The draws of the change from each column's first value to each of its others, one after another."""
    if not values:
        return np.empty((0, 0))
    draws = expected(fit, predictor, rows, [(index, each) for index in values for each in values[index]], rough)
    parts = np.split(draws, np.cumsum([len(each) for each in values.values()])[:-1])
    return np.vstack([part[1:] - part[0] for part in parts])


def _clearest(fit: Trained, index: int, changes: Sequence[Change]) -> Change:
    """Of a category's levels, the one whose interval is farthest from zero. Of clear ones, any with enough rows."""
    column = fit.own_terms[index][0]
    rows = dict(zip(column.levels, column.rows_by_level(fit.count).tolist(), strict=True))

    def rank(change: Change) -> tuple[bool, bool, float]:
        distance = max(change.difference.lower, -change.difference.upper)
        return distance > 0, rows.get(change.second, 0) >= FEWEST_ROWS, distance

    return max(changes, key=rank)
