"""y ~ Normal(eta, sigma/√precision). Its loss is the residual sum of squares, so its rows reduce to a factor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import log_ndtr, ndtr, ndtri

from priorlens.distributions.likelihood import SIGMA, Likelihood, Parameters, Query
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.elementary import exp, log_mean_exp, normal_cdf
from priorlens.numerics.factor import Factor
from priorlens.numerics.jit import vectorised


def normal_log_density(residual: Array, sd: Array | float) -> Array:
    return np.asarray(-((residual / sd) ** 2) / 2 - np.log(sd) - math.log(2 * math.pi) / 2)


def log_between(low: Array, high: Array, sd: Array) -> Array:
    """The log probability that Normal(0, sd) is between these, taken in the lower tail, where it has digits."""
    far, near = (log_ndtr(np.minimum(one, -other) / sd) for one, other in ((low, high), (high, low)))
    narrow = normal_log_density((low + high) / 2, sd) + np.log(high - low)
    return np.where(near - far > 1e-7, near + np.log(-np.expm1(np.minimum(far - near, -1e-7))), narrow)


def total_log_density(factor: Factor, rss: Array, sigma: Array | float) -> Array:
    """Of all the summarised rows, at coefficients that leave this RSS."""
    return factor.count * normal_log_density(np.sqrt(rss / factor.count), sigma) + factor.log_precision / 2


@dataclass(frozen=True)
class Normal(Likelihood):
    sigma: float | None = None

    name = "normal"
    statement = "Normal({eta}, sigma)"
    parameters: ClassVar = {"sigma": SIGMA}
    width_parameter = "sigma"
    takes_subsets = True
    fit_name = "least-squares"
    assumption = "a linear mean, and Normal noise of constant size"
    total_loss = "RSS"
    mean_loss = "MSE"

    def shown_loss(self, loss: Array) -> tuple[str, Array]:
        return "RMSE", np.sqrt(loss)

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return normal_log_density(y - eta, parameters["sigma"] / np.sqrt(precisions))

    def log_mass(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return log_between(y - 0.5 - eta, y + 0.5 - eta, parameters["sigma"] / np.sqrt(precisions))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return precisions * (y - eta) ** 2

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        return precisions * ((y - level) - eta)

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        """An even mixture of one Normal for each draw. The interval solves its own distribution function."""
        mean, level, y, discretised = eta.mean(axis=1), query.level, query.y, query.discretised
        centres, noise = eta - mean[:, None], parameters["sigma"] / np.sqrt(precisions[:, None])
        if extra_variance is not None:
            noise = np.sqrt(noise**2 + extra_variance)
        noise = noise if noise.shape == eta.shape else np.broadcast_to(noise, eta.shape).copy()
        sd = np.sqrt(np.mean(centres**2, axis=1) + np.mean(noise**2, axis=1))
        result = {"mean": mean, "sd": sd}
        if level is not None:
            tail, is_mixture = (1 - level) / 2, eta.shape[1] > 1 and np.all(parameters["sigma"])
            for name, side in (("lower", 1.0), ("upper", -1.0)):
                result[name] = mean + side * sd * (
                    _quantiles(side * centres, noise, sd, tail) if is_mixture else ndtri(tail)
                )
        if y is not None:
            residuals = (y - mean)[:, None] - centres
            logs = (
                log_between(residuals - 0.5, residuals + 0.5, noise)
                if discretised
                else normal_log_density(residuals, noise)
            )
            result["log_density"] = log_mean_exp(logs)
            result["pit"] = ndtr(residuals / noise).mean(axis=1)
        return result

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(eta + parameters["sigma"] / np.sqrt(precisions) * rng.standard_normal(eta.shape))

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        sigma = parameters["sigma"]
        return pm.Normal, {"mu": eta, "sigma": sigma / precisions**0.5}


def _quantiles(centres: Matrix, noise: Matrix, sd: Vector, tail: float) -> Vector:
    """Solve mean Φ((q·sd - centre)/noise) = tail for each row's q.

    Halley's method from the Normal quantile nearly always needs one step. Rows where it strays are bracketed.
    """
    at, q = np.empty((3, len(sd))), np.full(len(sd), ndtri(tail))
    strayed = np.zeros(len(sd), dtype=bool)
    for _ in range(6):
        _mixture_cdf(q, centres, noise, sd, at)
        strayed |= ~((np.abs((at[0] - tail) * at[2]) < 0.5 * at[1] ** 2) & (np.abs(at[0] - tail) < at[1]))
        excess, density, slope = np.where(strayed, [[0.0], [1.0], [0.0]], at - [[tail], [0.0], [0.0]])
        step = excess / (density - excess * slope / (2 * density))
        q -= step
        if np.all(np.abs(step) < 1e-3):
            break
    strayed |= np.abs(step) >= 1e-3

    def excess_of(q: Vector, rows: Indices) -> Vector:
        return np.asarray(ndtr(((q * sd[rows])[:, None] - centres[rows]) / noise[rows]).mean(axis=1) - tail)

    if len(rows := np.flatnonzero(strayed)):
        ends = (centres[rows] + ndtri(tail) * noise[rows]) / sd[rows, None]
        q[rows] = find_root(excess_of, (ends.min(axis=1) - 1e-6, ends.max(axis=1) + 1e-6), args=(rows,)).x
    return q


@vectorised
def _mixture_cdf(q: Vector, centres: Matrix, noise: Matrix, sd: Vector, out: Matrix) -> None:
    """Each row's distribution function at q·sd, and its first two derivatives in q."""
    draws = centres.shape[1]
    for row in range(len(q)):
        below = density = slope = 0.0
        for draw in range(draws):
            inverse = 1 / noise[row, draw]
            steepness, t = sd[row] * inverse, (q[row] * sd[row] - centres[row, draw]) * inverse
            below += normal_cdf(t)
            term = exp(-t * t / 2) * steepness
            density += term
            slope -= t * term * steepness
        out[0, row] = below / draws
        out[1, row] = density / (draws * math.sqrt(2 * math.pi))
        out[2, row] = slope / (draws * math.sqrt(2 * math.pi))
