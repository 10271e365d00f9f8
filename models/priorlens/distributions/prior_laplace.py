"""The Laplace prior, whose mode is the Lasso (Tibshirani 1996; Park and Casella 2008)."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.scale_mixture import Mixture
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.linalg import one_norm
from priorlens.numerics.problem import Penalty


@compiled
def laplace_local(size: float, normal: float, uniform: float) -> float:
    """The local variance of a unit Laplace variable of this absolute value, from two random numbers.

    Its reciprocal is inverse Gaussian with mean 1/size. This is Michael, Schucany and Haas's transformation,
    written for the variance so that it neither cancels nor overflows as the size goes to zero.
    """
    half = normal * normal / 2
    larger = size + half + math.sqrt(half * (half + 2 * size))
    smaller, is_larger = size * size / larger, uniform * (larger + size) <= larger
    return is_larger * larger + (not is_larger) * smaller  # a branch here would be mispredicted half the time


class LaplaceMixture(NamedTuple):
    """Laplace(0, width) is Normal(0, width·√local), with local Exponential of mean 2 (Park and Casella 2008)."""

    def variance(self, local: float, width: float) -> float:
        return local

    def log_local(self, local: float, width: float) -> float:
        return math.log(local / 2) - local / 2

    def log_normaliser(self, width: float) -> float:
        return 0.0

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        return laplace_local(abs(w) / width, rng.standard_normal(), rng.random())

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        return -len(w) * math.log(width) - one_norm(w) / width

    def spread(self, width: float) -> float:
        return math.sqrt(2) * width

    def is_scale_family(self) -> bool:
        return True

    def is_heavy_tailed(self) -> bool:
        return False

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return math.nan


class LaplacePrior(PenalisedPrior):
    name = "lasso"
    family = "Laplace"
    colour = "#D55E00"
    statement = "Laplace(0, {width})"
    objective = "{loss}/(2n) + alpha·‖w‖₁"
    alpha_formula = "{sigma}/(n·tau)"
    factor_power = 1.0

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm

        if centred:
            return pm.Laplace(name, 0.0, width, **shape)
        return pm.Deterministic(name, width * pm.Laplace(f"{name}_unit", 0.0, 1.0, **shape))

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        return width * rng.laplace(size=(*width.shape[:-1], size))

    @property
    def mixture(self) -> Mixture:
        return LaplaceMixture()

    def log_density(self, w: Vector, width: float) -> float:
        return float(-len(w) * math.log(2 * width) - np.abs(w).sum() / width)

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(count * alpha, 0.0)

    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        return sigma / (count * scale)

    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        return 1 / (count * alpha), 1
