"""Spike and slab (Mitchell and Beauchamp 1988): each coefficient is exactly zero, or Normal.

The number k of non-zero terms has a prior ∝ 1/(k + 1), and all sets of one size are alike. A learned tau·√max(k, 1) is
half-Cauchy, so the terms together are about as large however many they are. At k = p this is Ridge.
"""

import math
from typing import Any

import numpy as np

from priorlens.distributions.prior import Prior
from priorlens.numerics.arrays import Array
from priorlens.numerics.design import Design
from priorlens.numerics.jit import compiled


@compiled
def log_entry_odds(size: int, terms: int) -> float:
    """The log prior probability of one set of `size` + 1 terms, over that of one of `size`."""
    return math.log((size + 1) ** 2 / ((size + 2) * (terms - size)))


class SpikeSlab(Prior):
    name = "spike-slab"
    family = "spike-and-slab"
    colour = "#5D3A9B"
    statement = "exactly 0, or Normal(0, {width}); the number k that are not 0 has a prior ∝ 1/(k + 1)"
    sparse = True
    no_mode = "its penalty is a charge for each term, whose minimum nobody can certify"

    @property
    def label(self) -> str:
        return "Spike and slab"

    def learned(self) -> "SpikeSlab":
        return SharedSlab()

    def unit_width(self, design: Design) -> float:
        """The tau·√k at which the terms together are as large as the noise."""
        return design.prior_width * math.sqrt(max(int((~design.outsized).sum()), 1))

    def slab_width(self, width: Any, size: Any) -> Any:
        return width

    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        included = pm.Bernoulli("included", 0.5, **shape)
        unit = pm.Normal(f"{name}_unit", 0.0, 1.0, **shape)
        size = included.sum()
        pm.Potential("size", pt.gammaln(size + 1) + pt.gammaln(included.size - size + 1) - pt.log(size + 1))
        return pm.Deterministic(name, self.slab_width(width, size) * included * unit, dims=shape.get("dims"))

    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        chances = 1 / np.arange(1, size + 2)
        members = rng.choice(size + 1, width.shape, p=chances / chances.sum())
        included = rng.permuted(np.arange(size) < members, axis=-1)
        return np.asarray(self.slab_width(width, members) * included * rng.standard_normal(included.shape))

    def free_values(self, w: Array, width: Array, scale: Array, rng: np.random.Generator) -> dict[str, Array]:
        included = w != 0
        unit = np.where(included, w / width, rng.standard_normal(w.shape))
        scale = scale / self.slab_width(1.0, included.sum(axis=-1))
        return {"w": w, "w_unit": unit, "included": included.astype(int), "scale": scale}


class SharedSlab(SpikeSlab):
    """The spike and slab with tau learned. In PyMC, `scale` is then tau·√k."""

    def slab_width(self, width: Any, size: Any) -> Any:
        return width / size.clip(1, math.inf) ** 0.5
