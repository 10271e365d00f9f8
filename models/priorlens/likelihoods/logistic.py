"""y ~ Bernoulli(p), with log(p/(1 - p)) = eta. y is 1 for the `event` and 0 for the `other` value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, rel_entr

from priorlens.base.names import label
from priorlens.data.rows import Rows
from priorlens.likelihoods.base import Parameters, Question
from priorlens.likelihoods.row_wise import Kernel, Observed, RowWiseLikelihood, with_doubt
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.elementary import exp, log1p, log_mean_exp
from priorlens.terms.target import TargetRule


def _log_likelier(eta: Array) -> Array:
    """The log probability of the likelier class."""
    return np.asarray(-np.log1p(np.exp(-np.abs(eta))))


class LogisticKernel(NamedTuple):
    def log_likelihood(self, rows: Observed, eta: Vector, own: Vector) -> float:
        y, weights, total = rows.y, rows.weights, 0.0
        for i in range(len(y)):
            total += weights[i] * ((y[i] - (eta[i] > 0)) * eta[i] - log1p(exp(-abs(eta[i]))))
        return total

    def derivatives(self, y: float, eta: float, precision: float, own: Vector) -> tuple[float, float]:
        odds = exp(-abs(eta))
        rarer = odds / (1 + odds)
        return y - (eta > 0) + (rarer if eta > 0 else -rarer), rarer * (1 - rarer)

    def log_prior(self, own: Vector) -> float:
        return 0.0


@dataclass(frozen=True)
class Logistic(RowWiseLikelihood):
    event: str | None = None
    other: str | None = None

    name = "logistic"
    statement = "Bernoulli(p), with log(p/(1 − p)) = {eta}"
    fit_name = "logistic"
    assumption = "log odds that are linear in the terms"
    error = "brier"
    ratio = "odds ratio"
    discrete = True
    takes_subsets = True
    predicts_observations = False

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("classes", None if self.event is None else label(self.event))

    def kernel(self, rows: Observed) -> Kernel:
        return LogisticKernel()

    def eta_name(self, target: str) -> str:
        return f"the log odds of {target} = {self.event}"

    def mean_name(self, target: str) -> str:
        return f"the probability of {target} = {self.event}"

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """That of the logistic noise which, added to eta, decides y by its sign."""
        return math.pi / math.sqrt(3)

    def mean(self, eta: Array) -> Array:
        return np.asarray(expit(eta))

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(_log_likelier(eta) + (y - (eta > 0)) * eta)

    def typical(self, eta: Matrix) -> Vector:
        """The log odds of the mean probability."""
        likelier = _log_likelier(eta)
        return np.asarray(log_mean_exp(likelier + np.minimum(eta, 0)) - log_mean_exp(likelier - np.maximum(eta, 0)))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return -2 * self.log_density(y, eta, parameters, precisions)

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        # y - expit(eta) would round a sure row's slope to zero.
        eta = eta + level
        return np.asarray(y - (eta > 0) + np.where(eta > 0, 1.0, -1.0) * expit(-np.abs(eta)))

    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        rarer = expit(-np.abs(eta))
        return np.asarray(rarer * (1 - rarer))

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector, parameters: Parameters) -> Vector:
        """The Kullback-Leibler divergence of Bernoulli(y - slope) from Bernoulli(p)."""
        p, q = np.maximum(expit([eta, -eta]), 1e-300)
        return np.asarray(rel_entr(y - slope, p) + rel_entr(1 - y + slope, q))

    def recession(self, y: Vector) -> Vector:
        return np.asarray((y == 1) - (y == 0).astype(float))

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, doubt: Matrix | None, asked: Question
    ) -> dict[str, Vector]:
        """The event's probability, and the interval of that probability."""
        eta, (level, y, _) = with_doubt(eta, doubt), asked
        p = expit(eta)
        result = {"mean": p.mean(axis=1), "sd": p.std(axis=1)}
        if level is not None:
            result["lower"], result["upper"] = np.quantile(p, [(1 - level) / 2, (1 + level) / 2], axis=1)
        if y is not None:
            result["log_density"] = log_mean_exp(self.log_density(y[:, None], eta, {}, precisions))
        return result

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(rng.random(eta.shape) < expit(eta), dtype=float)

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}
