"""What the training rows cover, and which new rows lie outside it."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector

# A value is far outside a column's range if it is beyond it by more than this share of that range.
MARGIN = 0.5
# It matters if that moves eta by more than this share of the target's sd. Of thousands of columns, some one is always
# far out.
NEGLIGIBLE_SHIFT = 0.05
# Under a log link a line becomes an exponential. It is followed up to this multiple of the greatest target.
GROWTH = 10


class EtaLimits(NamedTuple):
    """The least and the greatest eta that a prediction may have, before its offset is added.

    Effects multiply under a log link, so a row with many high ones can pass every row that was seen. Within the
    columns' ranges an additive model's eta stops at `plateau`, that of the greatest target, and no remark is made.
    """

    floor: float = -math.inf
    ceiling: float = math.inf
    plateau: float = math.inf

    def clip(self, eta: Array, offset: Array) -> Array:
        if self.ceiling == math.inf:
            return eta
        return np.asarray(np.clip(eta, self.floor + offset, self.ceiling + offset))


class TrainingRange(NamedTuple):
    """The least and the greatest value of each term, the greatest offset, and the limits that the target sets."""

    lowest: Vector
    highest: Vector
    highest_offset: float
    eta_limits: EtaLimits

    def far_outside(self, x: Matrix, terms: Indices, coef: Matrix, target_sd: float) -> dict[int, Indices]:
        """For those of `terms` that have any, the rows of x that are far outside its range. `coef` has the draws."""
        margin = MARGIN * (self.highest - self.lowest)
        lower, upper = self.lowest - margin, self.highest + margin
        is_exceeded = np.any((x < lower) | (x > upper), axis=0)
        found = {}
        for term in terms[is_exceeded[terms]].tolist():
            excess = np.maximum(lower[term] - x[:, term], x[:, term] - upper[term])
            shift = excess * np.sqrt(np.mean(coef[:, term] ** 2))
            rows = np.flatnonzero(shift > NEGLIGIBLE_SHIFT * target_sd)
            if len(rows):
                found[term] = rows
        return found


def training_range(data: Dataset, likelihood: Likelihood, has_plateau: bool) -> TrainingRange:
    lowest, highest = data.factor.lowest[:-1], data.factor.highest[:-1]
    if not likelihood.log_link:
        return TrainingRange(lowest, highest, math.inf, EtaLimits())
    found = data.over_rows(extremes)
    return TrainingRange(lowest, highest, max(each[2] for each in found), eta_limits(found, likelihood, has_plateau))


def eta_limits(found: list[tuple[float, float, float]], likelihood: Likelihood, has_plateau: bool) -> EtaLimits:
    """Under a log link, given the `extremes` of each part of the rows."""
    least, greatest = min(each[0] for each in found), max(each[1] for each in found)
    # A count of zero is no sign that a rate cannot be lower still.
    floor = -math.inf if likelihood.discrete else least - math.log(GROWTH)
    return EtaLimits(floor, greatest + math.log(GROWTH), greatest if has_plateau else math.inf)


def extremes(rows: Rows) -> tuple[float, float, float]:
    """The least and the greatest log target for a unit of exposure, and the greatest offset."""
    with np.errstate(divide="ignore"):
        logs = np.log(rows.y + (rows.log_shift or 0.0)) - rows.offset
    return float(logs.min()), float(logs.max()), float(rows.offset.max())
