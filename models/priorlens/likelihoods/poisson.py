"""y ~ Poisson(mu), with log mu = eta. An exposure enters as the offset, by its logarithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincc, gammaln, kl_div, xlogy

from priorlens.data.rows import Rows
from priorlens.likelihoods.base import Parameters, safe_exp
from priorlens.likelihoods.row_wise import Kernel, Observable, Observed
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.elementary import exp
from priorlens.terms.target import TargetRule


class PoissonKernel(NamedTuple):
    def log_likelihood(self, rows: Observed, eta: Vector, own: Vector) -> float:
        total = 0.0
        for i in range(len(eta)):
            total += rows.weights[i] * rows.precisions[i] * (rows.y[i] * eta[i] - exp(eta[i]))
        return total

    def derivatives(self, y: float, eta: float, precision: float, own: Vector) -> tuple[float, float]:
        mu = exp(eta)
        return precision * (y - mu), precision * mu

    def log_prior(self, own: Vector) -> float:
        return 0.0


@dataclass(frozen=True)
class Poisson(Observable):
    name = "poisson"
    statement = "Poisson(mu), with log mu = {eta}"
    fit_name = "Poisson"
    assumption = "terms that multiply the mean count, and a variance equal to that mean"
    ratio = "rate ratio"
    discrete = True
    log_link = True

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers", likelihood=self.name, counts=True, reduces=False)

    def kernel(self, rows: Observed) -> Kernel:
        return PoissonKernel()

    def eta_name(self, target: str) -> str:
        return f"the log of the mean of {target}"

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """That of the logarithm of a log-normal variable with y's mean and variance."""
        mean = np.average(rows.y, weights=rows.weights)
        return math.sqrt(math.log(np.average((rows.y / mean) ** 2, weights=rows.weights)))

    def level(self, rows: Rows) -> float:
        top = float(rows.offset.max())
        return math.log((rows.weights @ rows.y + 1e-9) / (rows.weights @ np.exp(rows.offset - top))) - top

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(y * eta - safe_exp(eta) - gammaln(y + 1))

    def cdf(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(gammaincc(np.maximum(y + 1, 1e-300), np.maximum(safe_exp(eta), 1e-300)))

    def noise(self, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(1 / np.sqrt(1 + safe_exp(eta)))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(2 * precisions * (xlogy(y, y) - y * eta + (safe_exp(eta) - y)))

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        return precisions * (y - safe_exp(eta + level))

    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return precisions * safe_exp(eta)

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector, parameters: Parameters, precisions: Vector) -> Vector:
        """The Kullback-Leibler divergence of Poisson(y - slope) from Poisson(mu)."""
        return np.asarray(precisions * kl_div(y - slope / precisions, np.maximum(safe_exp(eta), 1e-300)))

    def recession(self, y: Vector) -> Vector:
        return np.where(y == 0, -1.0, 0.0)

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(rng.poisson(np.minimum(safe_exp(eta), 1e18)), dtype=float)

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
