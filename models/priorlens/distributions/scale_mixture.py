"""Priors as scale mixtures of Normals, in the form that the compiled samplers call."""

from typing import Protocol

import numpy as np

from priorlens.numerics.arrays import Vector
from priorlens.numerics.jit import compiled, dispatched


class Mixture(Protocol):
    """Given a local variable of its own, each w_j is Normal with variance width²·variance(local, width).

    An implementation is a NamedTuple whose methods numba can compile, and the samplers are compiled once for
    each. Its methods cannot call each other, only compiled functions.
    """

    def variance(self, local: float, width: float) -> float:
        """The variance of w_j over width²."""

    def log_local(self, local: float, width: float) -> float:
        """The log density of log(local), less `log_normaliser`."""

    def log_normaliser(self, width: float) -> float:
        """What must be taken from `log_local` to normalise it."""

    def draw_local(self, rng: np.random.Generator, w: float, width: float, local: float) -> float:
        """The next local variable, given its coefficient."""

    def log_width(self, w: Vector, local: Vector, current: float, width: float) -> float:
        """log p(w | width), up to a constant, with the locals integrated out.

        Where that has no closed form, the variances may be held as they are at the `current` width instead,
        provided that `draw_local` ignores the old value.
        """

    def spread(self, width: float) -> float:
        """Roughly the prior's standard deviation or, if it has none, its scale."""

    def is_scale_family(self) -> bool:
        """Whether w/width has the same distribution at every width. It must, if tau is to be learned."""

    def is_heavy_tailed(self) -> bool:
        """Whether terms switch between shrunk and free, so that the wide kernel offers them jumps.

        If so, it must be a scale family, and the local variable must be the variance itself.
        """

    def draw_heavy_tail(self, rng: np.random.Generator) -> float:
        """If they do, a local variable from the prior."""


variance = dispatched(Mixture.variance)
log_local = dispatched(Mixture.log_local)
log_normaliser = dispatched(Mixture.log_normaliser)
draw_local = dispatched(Mixture.draw_local)
log_width = dispatched(Mixture.log_width)
spread = dispatched(Mixture.spread)
is_scale_family = dispatched(Mixture.is_scale_family)
is_heavy_tailed = dispatched(Mixture.is_heavy_tailed)
draw_heavy_tail = dispatched(Mixture.draw_heavy_tail)


@compiled
def log_locals(mixture: Mixture, local: Vector, width: float) -> float:
    """The log density of all the local variables, without what is the same at every width."""
    total = 0.0
    if not is_scale_family(mixture):
        for value in local:
            total += log_local(mixture, value, width)
        total -= len(local) * log_normaliser(mixture, width)
    return total
