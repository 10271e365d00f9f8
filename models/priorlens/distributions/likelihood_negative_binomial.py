"""Counts with the mean mu = exp(eta) and the variance mu + mu²/theta.

1/√theta, the coefficient of variation of the rows' own rates, is Exponential(1). So the prior is densest at the
Poisson.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betainc, betaln, rel_entr, xlogy

from priorlens.distributions.likelihood import AuxParam, Parameters, safe_exp
from priorlens.distributions.likelihood_glm import CompiledLikelihood, Observed
from priorlens.distributions.likelihood_poisson import Poisson
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.elementary import exp, log1p
from priorlens.numerics.jit import compiled


@compiled
def _log_rising(theta: float, values: Vector, counts: Vector) -> float:
    """Σ count·log(Γ(theta + y)/(Γ(theta)·theta^y)). For a large theta, Stirling's series keeps the digits."""
    total, base = 0.0, math.lgamma(theta)
    for k in range(len(values)):
        y = values[k]
        if theta > 100:
            total += counts[k] * ((theta + y - 0.5) * math.log1p(y / theta) - y - y / (12 * theta * (theta + y)))
        else:
            total += counts[k] * (math.lgamma(theta + y) - base - y * math.log(theta))
    return total


class CompiledNegativeBinomial(NamedTuple):
    """The different values of y, and the weight of each."""

    values: Vector
    counts: Vector

    def log_likelihood(self, rows: Observed, eta: Vector, aux_params: Vector) -> float:
        theta = aux_params[0]
        total = _log_rising(theta, self.values, self.counts)
        y, weights, precisions = rows
        for i in range(len(eta)):
            total += weights[i] * precisions[i] * (y[i] * eta[i] - (y[i] + theta) * log1p(exp(eta[i]) * (1 / theta)))
        return total

    def derivatives(self, y: float, eta: float, precision: float, aux_params: Vector) -> tuple[float, float]:
        mu = exp(eta)
        inverse = 1 / (aux_params[0] + mu)
        trust = precision * aux_params[0] * inverse
        return trust * (y - mu), trust * mu * (y + aux_params[0]) * inverse

    def log_prior(self, aux_params: Vector) -> float:
        return -math.log(aux_params[0]) / 2 - 1 / math.sqrt(aux_params[0])


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    theta: float | None = None

    name = "negative-binomial"
    statement = "NegativeBinomial(mu, theta), with log mu = {eta}"
    parameters: ClassVar = {"theta": AuxParam("dispersion", "1/Exponential(1)²")}
    fit_name = "negative binomial"
    assumption = "terms that multiply the mean count mu, and the variance mu + mu²/theta"

    def compiled(self, rows: Observed) -> CompiledLikelihood:
        values, which = np.unique(rows.y, return_inverse=True)
        return CompiledNegativeBinomial(values, np.bincount(which, rows.weights * rows.precisions))

    def guess(self, rows: Observed, eta: Vector, freedom: float) -> dict[str, float]:
        mu = safe_exp(eta)
        trust = rows.weights / (1 + mu) ** 2
        excess = trust @ ((rows.y - mu) ** 2 / freedom - mu) / (trust @ mu**2)
        return {"theta": 1 / float(np.clip(excess, 0.1 / (1 + mu.mean()), 10.0))}

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        theta = parameters["theta"]
        log_odds = eta - np.log(theta)
        return np.asarray(
            y * log_odds - (y + theta) * np.logaddexp(0, log_odds) - betaln(theta, y + 1) - np.log(theta + y)
        )

    def cdf(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        theta = parameters["theta"]
        return np.asarray(
            betainc(theta, np.maximum(y + 1, 1e-300), np.minimum(theta / (theta + safe_exp(eta)), 1 - 1e-16))
        )

    def noise(self, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(np.sqrt(1 / (1 + safe_exp(eta)) + 1 / parameters["theta"]))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        theta = parameters["theta"]
        growth = np.logaddexp(0, eta - np.log(theta)) - np.log1p(y / theta)
        return np.asarray(2 * precisions * (xlogy(y, y) - y * eta + (y + theta) * growth))

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        theta, mu = parameters["theta"], safe_exp(eta + level)
        return np.asarray(precisions * theta * (y - mu) / (theta + mu))

    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        theta, mu = parameters["theta"], safe_exp(eta)
        return np.asarray(precisions * theta * mu * (y + theta) / (theta + mu) ** 2)

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector, parameters: Parameters, precisions: Vector) -> Vector:
        """In eta the loss is a binomial one, of y successes and theta failures."""
        theta, mu = parameters["theta"], np.maximum(safe_exp(eta), 1e-300)
        trials, slope = (y + theta) / (mu + theta), slope / precisions
        return np.asarray(precisions * (rel_entr(y - slope, trials * mu) + rel_entr(theta + slope, trials * theta)))

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        return mean + mean**2 / parameters["theta"]

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        rates = rng.gamma(parameters["theta"], size=eta.shape) / parameters["theta"]
        return super().simulate(rng, eta + np.log(rates + 1e-300), parameters, precisions)

    def aux_variable(self, name: str) -> Any:
        import pymc as pm

        return pm.Deterministic("theta", pm.Exponential("variation", 1.0) ** -2)

    def free_values(self, parameters: Parameters) -> dict[str, Array]:
        return {} if self.theta else {"variation": np.asarray(parameters["theta"]) ** -0.5}

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": parameters["theta"]}
