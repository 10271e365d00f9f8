"""The elastic net's prior: a Laplace density times a Normal one.

With r = l1_ratio, p(w) ∝ exp(-(r |w| + (1 - r) w²/2) / width), so that the mode has scikit-learn's l1_ratio
at every sigma and tau. That makes the shape change with the width, and the normalising constant with it.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from priorlens.base.arrays import Array, Vector
from priorlens.base.errors import InputError
from priorlens.base.jit import compiled
from priorlens.base.linalg import dot
from priorlens.data.problem import Penalty
from priorlens.priors.laplace import Laplace, laplace_local, one_norm
from priorlens.priors.mixture import Mixture


@compiled
def log_share(ratio: float, width: float) -> float:
    """The log of the mean of the Normal factor under the Laplace density: x·Mills(x), x = r/√((1 - r) width)."""
    inverse_square = (1 - ratio) * width / ratio**2
    if inverse_square < 1e-3:  # where erfc would underflow, the asymptotic series is exact to rounding
        t = inverse_square
        return math.log1p(-t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t)))))
    x = 1 / math.sqrt(inverse_square)
    return math.log(x * math.sqrt(math.pi / 2) * math.erfc(x / math.sqrt(2))) + x * x / 2


@compiled
def log_elastic_net(ratio: float, w: Vector, width: float) -> float:
    energy = (ratio * one_norm(w) + (1 - ratio) * dot(w, w) / 2) / width
    return -energy - len(w) * (math.log(2 * width / ratio) + log_share(ratio, width))


class ElasticNetMixture(NamedTuple):
    """The local variable is the Laplace factor's. The Normal factor adds its precision, and tilts its density."""

    ratio: float

    def variance(self, local: float, width: float) -> float:
        return local / (self.ratio**2 + (1 - self.ratio) * width * local)

    def log_local(self, local: float, width: float) -> float:
        return math.log(local / 2 / math.sqrt(1 + (1 - self.ratio) * width * local / self.ratio**2)) - local / 2

    def log_normaliser(self, width: float) -> float:
        return log_share(self.ratio, width)

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        return laplace_local(self.ratio * abs(w) / width, rng.standard_normal(), rng.random())

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        return log_elastic_net(self.ratio, w, width)

    def spread(self, width: float) -> float:
        return width / math.sqrt(self.ratio**2 / 2 + (1 - self.ratio) * width)

    def is_scale_family(self) -> bool:
        return False

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return 0.0


@dataclass(frozen=True)
class ElasticNet(Laplace):
    l1_ratio: float = 0.5

    name = "elastic-net"
    family = "Laplace × Normal"
    colour = "#009E73"
    statement = "density ∝ exp(−(l1_ratio·|w| + (1 − l1_ratio)·w²/2) / (sigma·tau))"
    objective = "RSS/(2n) + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)·‖w‖²/2)"

    def __post_init__(self) -> None:
        if not (isinstance(self.l1_ratio, Real) and 0 < self.l1_ratio <= 1):
            raise InputError(f'l1_ratio must be above 0 and at most 1, not {self.l1_ratio!r}. For 0, use "ridge".')

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        ratio = float(self.l1_ratio)
        w = super().variable(name, width / ratio, centred, **shape)
        if ratio < 1:
            x = ratio / pt.sqrt((1 - ratio) * width)
            share = pt.log(x * math.sqrt(2 * math.pi)) + x**2 / 2 + pm.logcdf(pm.Normal.dist(), -x)
            pm.Potential("normal_factor", pt.sum(-(1 - ratio) * w**2 / (2 * width) - share))
        return w

    def mode_variable(self, width: Any, units: Array) -> Any:
        import pymc as pm

        w = super().mode_variable(width / self.l1_ratio, units)
        pm.Potential("normal_factor", np.float64(self.l1_ratio - 1) / (2 * width) * (w**2).sum())
        return w

    @property
    def mixture(self) -> Mixture:
        return ElasticNetMixture(float(self.l1_ratio))

    def log_density(self, w: Vector, width: float) -> float:
        return log_elastic_net(float(self.l1_ratio), np.ascontiguousarray(w), width)

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(count * alpha * self.l1_ratio, count * alpha * (1 - self.l1_ratio))
