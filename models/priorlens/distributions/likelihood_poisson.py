"""y ~ Poisson(mu), with log mu = eta. An exposure enters as the offset, by its logarithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincc, gammaln, kl_div, xlogy

from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import Parameters, Query, safe_exp
from priorlens.distributions.likelihood_glm import CompiledLikelihood, Observable, Observed
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.elementary import exp


class CompiledPoisson(NamedTuple):
    def log_likelihood(self, rows: Observed, eta: Vector, aux_params: Vector) -> float:
        total = 0.0
        for i in range(len(eta)):
            total += rows.weights[i] * rows.precisions[i] * (rows.y[i] * eta[i] - exp(eta[i]))
        return total

    def derivatives(self, y: float, eta: float, precision: float, aux_params: Vector) -> tuple[float, float]:
        mu = exp(eta)
        return precision * (y - mu), precision * mu

    def log_prior(self, aux_params: Vector) -> float:
        return 0.0


@dataclass(frozen=True)
class Poisson(Observable):
    """For `rates`, a row's precision k is its exposure, and it is k·y that is Poisson, with the mean k·mu."""

    rates: bool = False

    name = "poisson"
    statement = "Poisson(mu), with log mu = {eta}"
    fit_name = "Poisson"
    assumption = "terms that multiply the mean count, and a variance equal to that mean"
    ratio = "rate ratio"
    discrete = True
    log_link = True

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers", likelihood=self.name, counts=True, reduces=False, integers=not self.rates)

    def compiled(self, rows: Observed) -> CompiledLikelihood:
        return CompiledPoisson()

    def eta_name(self, target: str) -> str:
        return f"the log of the mean of {target}"

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """That of the logarithm of a log-normal variable with y's mean and variance."""
        weights = rows.weights * rows.precisions
        mean = np.average(rows.y, weights=weights)
        return math.sqrt(math.log(np.average((rows.y / mean) ** 2, weights=weights)))

    def level(self, rows: Rows) -> float:
        top, weights = float(rows.offset.max()), rows.weights * rows.precisions
        return math.log((weights @ rows.y + 1e-9) / (weights @ np.exp(rows.offset - top))) - top

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def power(self, precisions: Array) -> Array | float:
        return 1.0 if self.rates else precisions

    def squared_error(self, y: Array, residual: Array, precisions: Array) -> Array:
        return precisions * residual**2 if self.rates else residual**2

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        if not self.rates:
            return super().predictive(eta, parameters, precisions, extra_variance, query)
        events = query._replace(y=None if query.y is None else query.y * precisions)
        found = Poisson().predictive(eta + np.log(precisions[:, None]), parameters, precisions, extra_variance, events)
        if "log_density" in found:
            found["log_density"] += np.log(precisions)
        return found | {end: found[end] / precisions for end in ("lower", "upper") if end in found}

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        if self.rates:
            log_exposure = np.log(precisions)
            return Poisson().log_density(y * precisions, eta + log_exposure, parameters, precisions) + log_exposure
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

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        return mean

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        exposure = precisions if self.rates else 1.0
        return np.asarray(rng.poisson(np.minimum(exposure * safe_exp(eta), 1e18)) / exposure)

    def potential(self, y: Vector, eta: Any, precisions: Vector) -> Any:
        """As a function of the mean, the Gamma density is the Poisson's, and its y need not be whole."""
        import pymc as pm

        if not self.rates:
            return None
        return pm.logp(pm.Gamma.dist(y * precisions + 1, 1.0), precisions * pm.math.exp(eta))

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
