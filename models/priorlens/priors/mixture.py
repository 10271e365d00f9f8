"""Priors as scale mixtures of Normals, in the form that the compiled samplers call."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numba.extending import overload

from priorlens.base.arrays import Vector
from priorlens.base.jit import compiled


class Mixture(Protocol):
    """w_j given its local variance is Normal(0, width·√local_j).

    An implementation is a NamedTuple whose methods numba can compile. The samplers call them through the
    functions below, and are compiled once for each mixture.
    """

    def log_density(self, w: Vector, width: float) -> float:
        """log p(w | width), with the local variances integrated out."""

    def draw_local(self, rng: np.random.Generator, w: Vector, width: float, local: Vector) -> None:
        """Overwrite `local` with a draw given w and the width."""


def _method[F: Callable[..., Any]](function: F) -> F:
    """In compiled code, `function(mixture, ...)` becomes that mixture's method of the same name."""

    def resolve(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, function.__name__)

    overload(function, strict=False, jit_options={"error_model": "numpy"})(resolve)
    return function


@_method
def log_density(mixture: Mixture, w: Vector, width: float) -> float:
    return mixture.log_density(w, width)


@_method
def draw_local(mixture: Mixture, rng: np.random.Generator, w: Vector, width: float, local: Vector) -> None:
    mixture.draw_local(rng, w, width, local)


@compiled
def laplace_variance(size: float, normal: float, uniform: float) -> float:
    """The local variance of a unit Laplace variable of this absolute value, from two random numbers.

    Its reciprocal is inverse Gaussian with mean 1/size. This is Michael, Schucany and Haas's transformation,
    written for the variance so that it neither cancels nor overflows as the size goes to zero.
    """
    half = normal * normal / 2
    larger = size + half + math.sqrt(half * (half + 2 * size))
    return larger if uniform * (larger + size) <= larger else size * size / larger
