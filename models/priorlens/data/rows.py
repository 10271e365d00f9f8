"""Rows as numbers, each with its count and its precision."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.factor import Factor, factorise


class Rows(NamedTuple):
    """A row stands for `weights` observations, whose noise has the variance sigma²/`precisions`.

    `offset` is added to its eta. `group` numbers its level of any group, and `place` is its position in the table.
    If y is a share of successes, its `trials` are among its `weights`, and are never parted.
    """

    x: Matrix
    y: Vector
    weights: Vector
    precisions: Vector
    offset: Vector
    group: Indices
    place: Indices
    trials: Vector
    log_shift: float | None = None

    @staticmethod
    def plain(x: Matrix, y: Vector) -> "Rows":
        weights, precisions, trials = np.ones((3, len(y)))
        return Rows(x, y, weights, precisions, np.zeros(len(y)), np.zeros(len(y), np.intp), np.arange(len(y)), trials)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return Rows._make([*map(np.concatenate, zip(*(part[:-1] for part in parts), strict=True)), parts[0].log_shift])

    @property
    def weight(self) -> float:
        return float(self.weights @ self.precisions)

    @property
    def response(self) -> Vector:
        """What least squares fits: y or, given a `log_shift`, log(y + `log_shift`); less the offset."""
        return (self.y if self.log_shift is None else np.log(self.y + self.log_shift)) - self.offset

    def fitting(self, response: Vector) -> "Rows":
        """Keep the terms, and put `response` in place of y, with no offset or logarithm."""
        return self._replace(y=response, offset=np.zeros(len(response)), log_shift=None)

    def eta(self, at: Coefficients) -> Vector:
        """The linear predictor at the first of the points, without any group's intercept."""
        return np.asarray(self.offset + self.x @ at.coef[0] + at.intercept[0])

    def take(self, which: Indices | Mask | slice) -> "Rows":
        return Rows._make([*(values[which] for values in self[:-1]), self.log_shift])

    def reweighted(self, factor: float) -> "Rows":
        return self._replace(weights=self.weights * factor)

    @property
    def log_precision(self) -> float:
        """The sum of the rows' log precisions, on the scale of y: a logarithm divides a row's precision by y²."""
        jacobian = 0.0 if self.log_shift is None else 2 * np.log(self.y + self.log_shift)
        return float(self.weights @ (np.log(self.precisions) - jacobian))

    def factor(self, cores: int | None = None) -> Factor:
        factor = factorise(self.x, self.response, self.weights * self.precisions, cores)
        return replace(factor, count=float(self.weights.sum()), log_precision=self.log_precision)


class WeightScale(NamedTuple):
    """The caller's weights were divided by `unit`. Unless they `are_counts`, they say only how much each row matters,
    and their total says how much evidence there is only once they `are_calibrated`.
    """

    unit: float = 1.0
    are_counts: bool = True
    are_calibrated: bool = True


class PrecisionScale(NamedTuple):
    """The caller's precisions were divided by `unit`, and then had this `average`, before imputation lowered any."""

    unit: float
    average: float
