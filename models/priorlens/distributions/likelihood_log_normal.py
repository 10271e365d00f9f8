"""log y ~ Normal(eta, sigma/√precision). It is least squares on log y, so its rows reduce to a factor too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import Parameters, Query
from priorlens.distributions.likelihood_normal import Normal, log_between
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.elementary import log_mean_exp


@dataclass(frozen=True)
class LogNormal(Normal):
    """The logarithm is of y + `shift`, which is 1 for a scikit-learn model of log1p(y)."""

    shift: float = 0.0

    name = "log-normal"
    statement = "LogNormal({eta}, sigma)"
    fit_name = "log-scale least-squares"
    assumption = "terms that multiply the target, and noise in proportion to it"
    total_loss = "RSS of log y"
    mean_loss = "MSE of log y"
    ratio = "percentage change"
    log_link = True

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers", likelihood=self.name, log_shift=self.shift)

    def shown_loss(self, loss: Array) -> tuple[str, Array]:
        return "log-scale RMSE", np.sqrt(loss)

    def eta_name(self, target: str) -> str:
        return f"log({target} + {self.shift:g})" if self.shift else f"log({target})"

    def mean(self, eta: Array) -> Array:
        """The median, as a model of log y predicts it. The mean is exp(sigma²/2) times as large."""
        return np.asarray(np.exp(eta) - self.shift)

    def log_mean_noise(self, parameters: Parameters, precisions: Array) -> Array:
        return parameters["sigma"] ** 2 / precisions / 2

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return super().log_density(self._log(y), eta, parameters, precisions) - self._log(y)

    def log_mass(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return log_between(
            self._log(y - 0.5) - eta, self._log(y + 0.5) - eta, parameters["sigma"] / np.sqrt(precisions)
        )

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return super().loss(self._log(y), eta, parameters, precisions)

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        return super().slope(self._log(y), eta, parameters, precisions, level)

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        y = query.y
        variance = parameters["sigma"] ** 2 / precisions[:, None] + (0.0 if extra_variance is None else extra_variance)
        result = super().predictive(
            eta, parameters, precisions, extra_variance, Query(query.level, None if y is None else self._log(y))
        )
        del result["sd"], result["mean"]
        result |= {name: self.mean(result[name]) for name in ("lower", "upper") if name in result}
        if y is not None and query.discretised:
            logs = self.log_mass(y[:, None], eta, {"sigma": np.sqrt(variance)}, np.ones(1))
            result["log_density"] = log_mean_exp(logs)
        elif y is not None:
            result["log_density"] -= self._log(y)
        return result

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        return np.asarray(mean**2 * np.expm1(np.square(parameters["sigma"])))

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return self.mean(super().simulate(rng, eta, parameters, precisions))

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        """The distribution of y + `shift`."""
        import pymc as pm

        return pm.LogNormal, super().distribution(eta, parameters, precisions)[1]

    def _log(self, y: Array) -> Array:
        return np.asarray(np.log(np.maximum(y + self.shift, 1e-300)))
