"""Rows as numbers, each with its count and its precision."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.quadratic.factor import Factor, factorise
from priorlens.terms.encoding import Encoding
from priorlens.terms.frames import as_frame, as_target, as_vector, require_aligned
from priorlens.terms.parts import Part
from priorlens.terms.training import NUMERIC_ROLES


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

    @property
    def weight(self) -> float:
        return float(self.weights @ self.precisions)

    def take(self, which: Indices | Mask | slice) -> "Rows":
        return Rows(*(values[which] for values in self))

    def factor(self, cores: int | None = None) -> Factor:
        count = float(self.weights.sum())
        factor = factorise(self.x, self.y, self.weights * self.precisions, cores)
        return replace(factor, count=count, log_precision=float(self.weights @ np.log(self.precisions)))


class Weighting(NamedTuple):
    """The caller's `weights` and `precisions`, unchecked. If `relative`, precisions are rescaled to average 1."""

    weights: Any = None
    precisions: Any = None
    relative: bool = False


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def checked_part(x: Any, y: Any, weights: Any = None, precisions: Any = None) -> Part:
    """The caller's rows, matched up. Each keeps its `place` among them."""
    target = f'The target "{target_name(y)}"'
    require_aligned({"X": x, target: y, "The weight": weights, "The precision": precisions})
    frame = as_frame(x)
    reserved = {"target": as_target(y, target, frame), "place": np.arange(len(frame))}
    for role, values in (("weight", weights), ("precision", precisions)):
        if values is not None:
            reserved[role] = as_vector(values, f"The {role}", frame, gaps=True)
    return Part(frame, pd.DataFrame(reserved, frame.index, copy=False))


def encoded(encoding: Encoding, precision_unit: float, event: float | None, part: Part) -> Rows:
    y, weights, precisions = (np.array(part.reserved.get(role, np.ones(len(part.x))), float) for role in NUMERIC_ROLES)
    return Rows(
        encoding.matrix(part.x),
        y if event is None else (y == event).astype(float),
        weights,
        precisions / precision_unit,
    )
