"""y ~ StudentT(nu, eta, sigma/√precision), with nu ~ Gamma(2, 0.1) (Juárez and Steel 2010).

A row's loss is (nu + 1)·sigma²·log(1 + r²/(nu·sigma²)): r² for a small residual, and only logarithmic for a large one.
It is not convex, so a mode is local.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import SIGMA, AuxParam, Parameters
from priorlens.distributions.likelihood_glm import CompiledLikelihood, Observable, Observed
from priorlens.numerics.arrays import Array, Vector, weighted_median
from priorlens.numerics.elementary import log1p

SHAPE, RATE = 2.0, 0.1


class CompiledStudent(NamedTuple):
    observations: float

    def log_likelihood(self, rows: Observed, eta: Vector, aux_params: Vector) -> float:
        (y, weights, precisions), sigma, nu = rows, aux_params[0], aux_params[1]
        total, steepness = 0.0, 1 / (nu * sigma * sigma)
        for i in range(len(y)):
            total += weights[i] * log1p(steepness * precisions[i] * (y[i] - eta[i]) ** 2)
        log_normaliser = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) + math.log(steepness) / 2
        return float(self.observations * log_normaliser - (nu + 1) / 2 * total)

    def derivatives(self, y: float, eta: float, precision: float, aux_params: Vector) -> tuple[float, float]:
        square = precision * ((y - eta) / aux_params[0]) ** 2
        inverse = 1 / (aux_params[1] + square)
        trust = precision * (aux_params[1] + 1) * inverse
        return trust * (y - eta), trust * (aux_params[1] - square) * inverse

    def log_prior(self, aux_params: Vector) -> float:
        return SHAPE * math.log(aux_params[1]) - RATE * float(aux_params[1])


@dataclass(frozen=True)
class StudentT(Observable):
    sigma: float | None = None
    nu: float | None = None

    name = "student-t"
    statement = "StudentT(nu, {eta}, sigma)"
    parameters: ClassVar = {
        "sigma": SIGMA._replace(meaning="noise scale"),
        "nu": AuxParam("degrees of freedom", f"Gamma({SHAPE:g}, {RATE:g})"),
    }
    width_parameter = "sigma"
    fit_name = "Student-t"
    assumption = "a linear centre, and symmetric noise of constant size that may have heavy tails"
    total_loss = "Student-t loss"
    mean_loss = "mean Student-t loss"
    convex = False

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers", reduces=False)

    def compiled(self, rows: Observed) -> CompiledLikelihood:
        return CompiledStudent(float(rows.weights.sum()))

    def level(self, rows: Rows) -> float:
        return weighted_median(rows.response, rows.weights)

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """From the median deviation, which outliers do not inflate."""
        return 1.4826 * weighted_median(np.abs(rows.response - self.level(rows)), rows.weights) or response_sd

    def guess(self, rows: Observed, eta: Vector, freedom: float) -> dict[str, float]:
        sizes = np.abs(rows.y - eta) * np.sqrt(rows.precisions)
        usual = max(weighted_median(sizes, rows.weights), 1e-12 * float(sizes.mean())) / math.sqrt(freedom)
        tried = [{"sigma": usual / stdtrit(nu, 0.75), "nu": nu} for nu in (1.0, 4.0, 15.0)]
        return max(
            tried, key=lambda aux_params: rows.weights @ self.log_density(rows.y, eta, aux_params, rows.precisions)
        )

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        nu, scale = parameters["nu"], parameters["sigma"] / np.sqrt(precisions)
        log_normaliser = -betaln(nu / 2, 0.5) - np.log(nu) / 2 - np.log(scale)
        return np.asarray(log_normaliser - (nu + 1) / 2 * np.log1p(((y - eta) / scale) ** 2 / nu))

    def log_mass(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        near = self.cdf(0.5 - np.abs(y - eta), np.zeros(1), parameters, precisions)
        mass = near - self.cdf(-0.5 - np.abs(y - eta), np.zeros(1), parameters, precisions)
        density = self.log_density(y, eta, parameters, precisions)
        return np.where(mass > 1e-7 * near, np.log(np.maximum(mass, 1e-300)), density)

    def cdf(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(stdtr(parameters["nu"], (y - eta) * np.sqrt(precisions) / parameters["sigma"]))

    def noise(self, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(parameters["sigma"] * (1 + 1 / parameters["nu"]) / np.sqrt(precisions))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        nu, square = parameters["nu"], parameters["sigma"] ** 2
        return np.asarray((nu + 1) * square * np.log1p(precisions * (y - eta) ** 2 / (nu * square)))

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        nu, residual = parameters["nu"], (y - level) - eta
        return np.asarray(precisions * (nu + 1) * residual / (nu + precisions * (residual / parameters["sigma"]) ** 2))

    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        nu, square = parameters["nu"], precisions * ((y - eta) / parameters["sigma"]) ** 2
        return np.asarray(precisions * (nu + 1) / (nu + square) * np.maximum((nu - square) / (nu + square), 0.2))

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        nu = np.asarray(parameters["nu"])
        inflation = np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
        return np.asarray(super().variance(mean, parameters) * inflation)

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(eta + parameters["sigma"] / np.sqrt(precisions) * rng.standard_t(parameters["nu"], eta.shape))

    def aux_variable(self, name: str) -> Any:
        import pymc as pm

        return pm.Gamma("nu", SHAPE, RATE)

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        # PyMC takes the sign of lam, and PyTensor's rewrite of the sign of a vector over a scalar fails aloud.
        lam = pm.math.exp(pm.math.log(precisions) - 2 * pm.math.log(parameters["sigma"]))
        return pm.StudentT, {"nu": parameters["nu"], "mu": eta, "lam": lam}
