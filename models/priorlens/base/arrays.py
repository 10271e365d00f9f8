"""Names for array types."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]

EPS = float(np.finfo(np.float64).eps)
