"""The Normal prior, whose mode is Ridge (Hoerl and Kennard 1970)."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from priorlens.distributions.prior import PenalisedPrior
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.linalg import dot
from priorlens.numerics.problem import Penalty


class NoMixture(NamedTuple):
    """The Normal prior for a sampler that takes a mixture: every local variance is 1."""

    def variance(self, local: float, width: float) -> float:
        return 1.0

    def log_local(self, local: float, width: float) -> float:
        return 0.0

    def log_normaliser(self, width: float) -> float:
        return 0.0

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        return 1.0

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        return -len(w) * math.log(width) - dot(w, w) / (2 * width * width)

    def spread(self, width: float) -> float:
        return width

    def is_scale_family(self) -> bool:
        return True

    def is_heavy_tailed(self) -> bool:
        return False

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return math.nan


@dataclass(frozen=True)
class NormalPrior(PenalisedPrior):
    """Ridge's loss is a sum and not a mean, so its alpha depends on the `weight_unit` that the user's weights lost."""

    weight_unit: float = 1.0

    name = "ridge"
    family = "Normal"
    colour = "#0072B2"
    statement = "Normal(0, {width})"
    objective = "{loss} + alpha·‖w‖²"

    @property
    def alpha_formula(self) -> str:
        return f"{self.weight_unit:.6g}/tau²"

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm

        if centred:
            return pm.Normal(name, 0.0, width, **shape)
        return pm.Deterministic(name, width * pm.Normal(f"{name}_unit", 0.0, 1.0, **shape))

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        return width * rng.standard_normal((*width.shape[:-1], size))

    def on_weights(self, unit: float) -> Self:
        return replace(self, weight_unit=unit)

    def log_density(self, w: Vector, width: float) -> float:
        return float(-len(w) * math.log(math.sqrt(2 * math.pi) * width) - w @ w / (2 * width**2))

    def penalty(self, alpha: float, count: float) -> Penalty:
        return Penalty(0.0, alpha / self.weight_unit)

    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        return self.weight_unit / scale**2

    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        return (alpha / self.weight_unit) ** -0.5, 0
