"""A path of priors from the Normal to any scale mixture, along which the evidence can be integrated."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import (
    Mixture,
    draw_heavy_tail,
    draw_local,
    is_heavy_tailed,
    is_scale_family,
    log_local,
    log_normaliser,
    log_width,
    spread,
    variance,
)
from priorlens.numerics.arrays import Vector
from priorlens.numerics.jit import compiled


@compiled
def _log_joint(base: Mixture, power: float, w: float, local: float, width: float) -> float:
    log_variance = power * math.log(variance(base, local, width))
    return log_local(base, local, width) - (log_variance + (w / width) ** 2 * math.exp(-log_variance)) / 2


@compiled
def _walk(base: Mixture, power: float, rng: np.random.Generator, w: float, width: float, local: float) -> float:
    """A few Metropolis steps in the local variable's logarithm."""
    logp = _log_joint(base, power, w, local, width)
    for _ in range(4):
        proposal = local * math.exp(2.5 * rng.standard_normal())
        new_logp = _log_joint(base, power, w, proposal, width)
        if new_logp > logp - rng.standard_exponential():
            local, logp = proposal, new_logp
    return local


class Tempered(NamedTuple):
    """The variances of the mixture `base`, raised to `power`: Normal at 0, and `base` at 1."""

    base: Any
    power: float

    def variance(self, local: float, width: float) -> float:
        whole = variance(self.base, local, width)
        return whole if self.power == 1 else math.pow(whole, self.power)

    def log_local(self, local: float, width: float) -> float:
        return log_local(self.base, local, width)

    def log_normaliser(self, width: float) -> float:
        return log_normaliser(self.base, width)

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        if self.power == 1:
            return draw_local(self.base, rng, w, width, local)
        return _walk(self.base, self.power, rng, w, width, local)

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        """Given the local variables, which `draw_local` then moves on from."""
        if self.power == 1:
            return log_width(self.base, w, local, current, width)
        total = -len(w) * (math.log(width) + log_normaliser(self.base, width))
        for j in range(len(w)):
            total += _log_joint(self.base, self.power, w[j], local[j], width)
        return total

    def spread(self, width: float) -> float:
        whole = spread(self.base, width)
        return whole if self.power == 1 else width * math.pow(whole / width, self.power)

    def is_scale_family(self) -> bool:
        return is_scale_family(self.base)

    def is_heavy_tailed(self) -> bool:
        return self.power == 1 and is_heavy_tailed(self.base)

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        return draw_heavy_tail(self.base, rng)
