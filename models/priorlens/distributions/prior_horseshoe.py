"""The horseshoe (Carvalho, Polson and Scott 2010): most terms shrunk almost to zero, a few left almost alone."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_mixture import Mixture, draw_local
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.design import Design
from priorlens.numerics.jit import compiled


class HorseshoeMixture(NamedTuple):
    """The local variable is lambda², with lambda half-Cauchy."""

    def variance(self, local: float, width: float) -> float:
        return local

    def log_local(self, local: float, width: float) -> float:
        return math.log(math.sqrt(local) / (1 + local) / math.pi)

    def log_normaliser(self, width: float) -> float:
        return 0.0

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        """Its reciprocal u has density ∝ exp(-rate·u)/(1 + u), drawn exactly by rejection.

        The envelope is 1/(1 + u) up to the point where rate·(1 + u) = 1, and exponential beyond it.
        """
        rate = max((w / width) ** 2 / 2, 1e-100)
        edge = max(1 / rate - 1, 0.0)
        near, far = math.log1p(edge), math.exp(-rate * edge) / (rate * (1 + edge))
        for _ in range(1000):
            place = rng.random() * (near + far)
            if place < near:
                u = math.expm1(place)
                if rng.standard_exponential() > rate * u:
                    break
            else:
                u = edge + rng.standard_exponential() / rate
                if rng.random() * (1 + u) < 1 + edge:
                    break
        return 1 / max(u, 1e-100)

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        """With the variances held, the width is known only as the scale of their half-Cauchy roots."""
        shrink = (current / width) ** 2
        total, product = -len(w) * math.log(width), 1.0
        for value in local:
            product *= 1 + shrink * value
            if product > 1e100:  # one logarithm serves many factors
                total, product = total - math.log(product), 1.0
        return total - math.log(product)

    def spread(self, width: float) -> float:
        return width

    def is_scale_family(self) -> bool:
        return True

    def is_heavy_tailed(self) -> bool:
        return True

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return math.tan(math.pi / 2 * (1 - rng.random())) ** 2


@compiled
def _draw_locals(rng: np.random.Generator, ratios: Vector) -> Vector:
    """lambda, given each w/width."""
    mixture, found = HorseshoeMixture(), np.empty(len(ratios))
    for k in range(len(ratios)):
        found[k] = math.sqrt(draw_local(mixture, rng, ratios[k], 1.0, 1.0))
    return found


@dataclass(frozen=True)
class Horseshoe(Prior):
    relevant: float | None = None

    name = "horseshoe"
    family = "horseshoe"
    no_mode = "its density is infinite at zero, so it has no finite mode"
    colour = "#CC79A7"
    statement = "Normal(0, {width}·lambda[j]), with lambda[j] ~ HalfCauchy(1)"

    def __post_init__(self) -> None:
        if self.relevant is not None and not (isinstance(self.relevant, Real) and self.relevant > 0):
            raise InputError(f"relevant must be a positive number of terms, not {self.relevant!r}.")

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        """Never centred: the shrunk terms would form funnels, however much data there is."""
        import pymc as pm

        unit = pm.Normal(f"{name}_unit", 0.0, 1.0, **shape)
        local = pm.HalfCauchy("lambda", 1.0, **shape)
        return pm.Deterministic(name, width * local * unit, dims=shape.get("dims"))

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        shape = (*width.shape[:-1], size)
        return width * rng.standard_cauchy(shape) * rng.standard_normal(shape)

    def free_values(self, w: Array, width: Array, scale: Array, rng: np.random.Generator) -> dict[str, Array]:
        local = _draw_locals(rng, (w / width).ravel()).reshape(w.shape)
        return {"w": w, "w_unit": w / width / local, "lambda": local}

    @property
    def mixture(self) -> Mixture:
        return HorseshoeMixture()

    def cauchy_width(self, design: Design) -> float:
        """The tau at which the guessed number of terms escape shrinkage (Piironen and Vehtari 2017).

        On wide data the usual 1/√p expects more free terms than there are rows, and so favours fits that
        interpolate with sigma near zero. Without a guess, it is therefore capped at one term for ten rows.
        """
        size, count = int(design.layout.shared.sum()), design.factor.distinct
        if self.relevant is not None and self.relevant >= size:
            raise InputError(f"relevant is {self.relevant:g}, but must be less than the number of terms, {size:,}.")
        guess = self.relevant or count / 10
        multiple = guess / (size - guess) * math.sqrt(size / count) if guess < size else math.inf
        return design.prior_width * (multiple if self.relevant else min(multiple, 1.0))
