"""A number with its standard error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorlens.numerics.arrays import Indices, Vector


class Measured(NamedTuple):
    value: float
    se: float

    @property
    def clear(self) -> bool:
        """Whether it is more than two standard errors from zero."""
        return abs(self.value) > 2 * self.se


def weighted_mean(values: ArrayLike, weights: Vector, clusters: Indices | None = None) -> Measured:
    """Its standard error treats each cluster, or else each row whatever its weight, as one independent unit."""
    share, array = weights / weights.sum(), np.asarray(values, dtype=float)
    mean = float(share @ array)
    parts = share * (array - mean)
    if clusters is not None:
        parts = np.bincount(np.unique(clusters, return_inverse=True)[1], parts)
    return Measured(mean, float(np.linalg.norm(parts) * np.sqrt(len(parts) / max(len(parts) - 1, 1))))
