"""A number with its standard error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorlens.numerics.arrays import Vector


class Measured(NamedTuple):
    value: float
    se: float

    @property
    def clear(self) -> bool:
        """Whether it is more than two standard errors from zero."""
        return abs(self.value) > 2 * self.se


def weighted_mean(values: ArrayLike, weights: Vector) -> Measured:
    """With the standard error that treats each row, whatever its weight, as one independent unit."""
    share, array = weights / weights.sum(), np.asarray(values, dtype=float)
    mean = float(share @ array)
    return Measured(mean, float(np.linalg.norm(share * (array - mean)) * np.sqrt(len(share) / (len(share) - 1))))
