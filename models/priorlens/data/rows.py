"""Rows as numbers, each with its count and its precision."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.base.arrays import Indices, Mask, Matrix, Vector
from priorlens.base.errors import InputError
from priorlens.data.factor import Factor, factorise
from priorlens.data.frames import as_frame, as_vector, place_in, require_aligned


class Rows(NamedTuple):
    """A row stands for `weights` observations, whose noise has the variance sigma²/`precisions`."""

    x: Matrix
    y: Vector
    weights: Vector
    precisions: Vector

    @staticmethod
    def plain(x: Matrix, y: Vector) -> "Rows":
        return Rows(x, y, np.ones(len(y)), np.ones(len(y)))

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Indices | Mask | slice) -> "Rows":
        return Rows(*(values[which] for values in self))

    def factor(self, cores: int | None = None) -> Factor:
        count = float(self.weights.sum())
        factor = factorise(self.x, self.y, self.weights * self.precisions, cores)
        return replace(factor, count=count, distinct=count, log_precision=float(self.weights @ np.log(self.precisions)))


class Weighting(NamedTuple):
    """The caller's `weights` and `precisions`, unchecked. If `relative`, precisions are rescaled to average 1."""

    weights: Any = None
    precisions: Any = None
    relative: bool = False


class Given(NamedTuple):
    """The caller's rows, checked but not encoded. Those that weigh nothing are gone, and `kept` marks the rest."""

    frame: pd.DataFrame
    y: Vector
    weights: Vector
    precisions: Vector
    kept: Mask

    def encoded(self, x: Matrix, precision_unit: float) -> Rows:
        return Rows(x, self.y, self.weights, self.precisions / precision_unit)


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def checked_rows(x: Any, y: Any, weights: Any = None, precisions: Any = None) -> Given:
    target = f'The target "{target_name(y)}"'
    require_aligned({"X": x, target: y, "The weight": weights, "The precision": precisions})
    frame = as_frame(x)
    response = as_vector(y, target, frame)
    counts, shares = checked_weights(weights, "weight", frame), checked_weights(precisions, "precision", frame)
    kept = (counts > 0) & (shares > 0)
    if kept.all():
        return Given(frame, response, counts, shares, kept)
    return Given(frame[kept], response[kept], counts[kept], shares[kept], kept)


def checked_weights(values: Any, what: str, frame: pd.DataFrame) -> Vector:
    vector = np.ones(len(frame)) if values is None else as_vector(values, f"The {what}", frame)
    if (vector < 0).any():
        raise InputError(f"The {what} in {place_in(frame)(int(vector.argmin()))} is negative.")
    return vector
