"""The Normal prior, whose mode is Ridge."""

import math
from typing import Any

from priorlens.base.arrays import Array, Vector
from priorlens.data.problem import Penalty
from priorlens.priors.base import PenalisedPrior


class Normal(PenalisedPrior):
    name = "ridge"
    family = "Normal"
    colour = "#0072B2"
    statement = "Normal(0, sigma·tau)"
    objective = "RSS + alpha·‖w‖²"
    alpha_formula = "1/tau²"

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm

        if centred:
            return pm.Normal(name, 0.0, width, **shape)
        return pm.Deterministic(name, width * pm.Normal(f"{name}_unit", 0.0, 1.0, **shape))

    def log_density(self, w: Vector, width: float) -> float:
        return float(-len(w) * math.log(math.sqrt(2 * math.pi) * width) - w @ w / (2 * width**2))

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(0.0, alpha)

    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        return 1 / scale**2

    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        return alpha**-0.5, 0
