"""Names for array types, and the size of rounding."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)


def is_constant(lowest: Vector | float, highest: Vector | float) -> Mask:
    """Values that differ only by rounding count as one: standardising would turn the rounding into a term."""
    return np.asarray(highest - lowest <= 4 * EPS * np.abs(highest))
