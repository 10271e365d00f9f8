"""Names for array types, and the size of rounding."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Single = NDArray[np.float32]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)


def is_constant(lowest: Vector | float, highest: Vector | float) -> Mask:
    """Values that differ only by rounding count as one: standardising would turn the rounding into a term."""
    return np.asarray(highest - lowest <= 4 * EPS * np.abs(highest))


def weighted_median(values: Vector, weights: Vector) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])


def is_monotone(values: Array) -> Mask:
    """Whether a vector, or each column, never turns."""
    steps = np.diff(values, axis=0)
    return np.asarray(np.all(steps >= 0, axis=0) | np.all(steps <= 0, axis=0))
