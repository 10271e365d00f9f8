"""Two random walks look related though they are not (Granger and Newbold 1974). Their changes do not."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from priorlens.data.rows import Rows
from priorlens.findings.jackknife import Regression
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Vector

# A series wanders if neighbours are so correlated. Residuals need only half as much, since fitting removes some.
WANDERING = 0.5


class Steps(NamedTuple):
    """Pairs of neighbouring rows, within the runs that `series` numbers. `clock` is the column of times, or -1."""

    earlier: Indices
    later: Indices
    series: Indices
    clock: int

    def correlation(self, values: Vector) -> float:
        """Between neighbours, about the mean of their own series."""
        values = values - (np.bincount(self.series, values) / np.bincount(self.series))[self.series]
        before, after = values[self.earlier], values[self.later]
        return float(before @ after / (np.linalg.norm(before) * np.linalg.norm(after) or 1.0))

    def wanders(self, effect: Vector, y: Vector, residuals: Vector) -> bool:
        """Whether a column's effect moves at most steps and wanders, and so do the residuals.

        Sorting by the target lines up whatever goes with the target, so that part is taken out first.
        """
        apart = effect - np.polyval(np.polyfit(y, effect, 1), y)
        moves = np.mean(effect[self.later] != effect[self.earlier]) > 0.5
        return bool(moves and self.correlation(apart) > WANDERING and self.correlation(residuals) > WANDERING / 2)


def wandering_steps(fit: Trained, rows: Rows, regression: Regression) -> list[Steps]:
    """The orders in which the target wanders: the rows' own or a clock's, in all the table or in large categories."""
    everything, found = np.zeros(len(rows.y), np.intp), {}
    for series in [everything, *(each.codes for each in regression.groupings if each.why == "shared")]:
        for clock, times in [(-1, rows.place.astype(float)), *_clocks(fit, rows)]:
            order = np.lexsort((times, series))
            is_within = np.diff(series[order]) == 0
            if np.mean(np.diff(times[order])[is_within] > 0) > 0.9:
                steps = Steps(order[:-1][is_within], order[1:][is_within], series, clock)
                if steps.correlation(regression.y) > WANDERING:
                    found[steps.later.tobytes()] = steps  # a clock takes the place of the rows' order, if they agree
    return list(found.values())


def _clocks(fit: Trained, rows: Rows) -> Iterator[tuple[int, Vector]]:
    """The dates, and the numbers whose values are evenly spaced."""
    for term in fit.encoding.numeric_terms.tolist():
        index, gaps = int(fit.encoding.column_of_term[term]), np.diff(np.unique(rows.x[:, term]))
        column = fit.encoding.columns[index]
        is_even = len(gaps) > 3 and np.mean(np.isclose(gaps, np.median(gaps), rtol=0.15, atol=0)) > 0.7
        if column.dates or (is_even and not column.category):
            yield index, rows.x[:, term]
