"""The Laplace prior, whose mode is the Lasso."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorlens.base.arrays import Array, Vector
from priorlens.data.problem import Penalty
from priorlens.priors.base import Prior
from priorlens.priors.mixture import Mixture, laplace_variance


class LaplaceMixture(NamedTuple):
    """Laplace(0, width) is Normal(0, width·√local), with local Exponential of mean 2 (Park and Casella 2008)."""

    def log_density(self, w: Vector, width: float) -> float:
        length = 0.0
        for value in w:
            length += abs(value)
        return -len(w) * math.log(2 * width) - length / width

    def draw_local(self, rng: np.random.Generator, w: Vector, width: float, local: Vector) -> None:
        for j in range(len(w)):
            local[j] = laplace_variance(abs(w[j]) / width, rng.standard_normal(), rng.random())


class Laplace(Prior):
    name = "lasso"
    family = "Laplace"
    colour = "#D55E00"
    statement = "Laplace(0, sigma·tau)"
    objective = "RSS/(2n) + alpha·‖w‖₁"
    alpha_formula = "sigma/(n·tau)"

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm

        if centred:
            return pm.Laplace(name, 0.0, width, **shape)
        return pm.Deterministic(name, width * pm.Laplace(f"{name}_unit", 0.0, 1.0, **shape))

    def mode_variable(self, width: Any, units: Array) -> Any:
        """The difference of two Exponentials is Laplace, and turns the kink at zero into a bound."""
        import pymc as pm

        plus, minus = (
            pm.Exponential(name, scale=width * units, shape=len(units), default_transform=None)
            for name in ("plus", "minus")
        )
        return (plus - minus) / units

    @property
    def mixture(self) -> Mixture:
        return LaplaceMixture()

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(count * alpha, 0.0)

    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        return sigma / (count * scale)

    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        return 1 / (count * alpha), 1
