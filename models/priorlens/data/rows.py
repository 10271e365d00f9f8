"""Rows as numbers, each with its count and its precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.encoding import Encoding
from priorlens.data.frames import as_frame, as_target, as_vector, require_aligned
from priorlens.data.partitions import Part
from priorlens.data.target import TargetRule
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
        """The same terms, with this as both y and the response."""
        return self._replace(y=response, offset=np.zeros(len(response)), log_shift=None)

    def eta(self, at: Coefficients) -> Vector:
        """At the first of the points, without any group's intercept."""
        return np.asarray(self.offset + self.x @ at.coef[0] + at.intercept[0])

    def take(self, which: Indices | Mask | slice) -> "Rows":
        return Rows._make([*(values[which] for values in self[:-1]), self.log_shift])

    def reweighted(self, factor: float) -> "Rows":
        return self._replace(weights=self.weights * factor)

    @property
    def log_precision(self) -> float:
        """Summed, and of y itself: a logarithm divides a row's precision by y²."""
        jacobian = 0.0 if self.log_shift is None else 2 * np.log(self.y + self.log_shift)
        return float(self.weights @ (np.log(self.precisions) - jacobian))

    def factor(self, cores: int | None = None) -> Factor:
        factor = factorise(self.x, self.response, self.weights * self.precisions, cores)
        return replace(factor, count=float(self.weights.sum()), log_precision=self.log_precision)


class Weighting(NamedTuple):
    """The caller's `weights`, `precisions`, `offset` and `trials`, unchecked.

    If `relative`, precisions are rescaled to average 1. `counts` says whether weights count rows; if it is None,
    whole numbers do.
    """

    weights: Any = None
    precisions: Any = None
    relative: bool = False
    offset: Any = None
    trials: Any = None
    counts: bool | None = None

    @property
    def by_role(self) -> dict[str, Any]:
        """Those that were given."""
        roles = {"weight": self.weights, "precision": self.precisions, "offset": self.offset, "trials": self.trials}
        return {role: values for role, values in roles.items() if values is not None}


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def checked_part(x: Any, y: Any, by_role: Mapping[str, Any]) -> Part:
    """The caller's rows, matched up. Each keeps its `place` among them."""
    target = f'The target "{target_name(y)}"'
    subjects = {role: "The number of trials" if role == "trials" else f"The {role}" for role in by_role}
    require_aligned({"X": x, target: y} | {subjects[role]: values for role, values in by_role.items()})
    frame = as_frame(x)
    reserved = {"target": as_target(y, target, frame), "place": np.arange(len(frame))}
    for role, values in by_role.items():
        is_shared = role == "trials" and isinstance(values, Real)
        reserved[role] = as_vector(
            np.full(len(frame), values) if is_shared else values, subjects[role], frame, gaps=True
        )
    return Part(frame, pd.DataFrame(reserved, frame.index, copy=False))


def encoded(
    encoding: Encoding, rule: TargetRule, weight_unit: float, precision_unit: float, event: float | None, part: Part
) -> Rows:
    def reserved(role: str, usual: float) -> Vector:
        return np.array(part.reserved[role], float) if role in part.reserved else np.full(len(part.x), usual)

    y, group = reserved("target", np.nan), encoding.group
    return Rows(
        encoding.matrix(part.x),
        np.rint(y) if rule.counts and rule.integers else y if event is None else (y == event).astype(float),
        reserved("weight", 1.0) / weight_unit,
        reserved("precision", 1.0) / precision_unit,
        reserved("offset", 0.0),
        np.zeros(len(y), np.intp) if group is None else group.codes(part.x[group.name]),
        np.array(part.reserved["place"], np.intp),
        reserved("trials", 1.0),
        rule.log_shift,
    )
