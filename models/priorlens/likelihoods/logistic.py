"""y ~ Bernoulli(p), with log(p/(1 - p)) = eta. y is 1 for the `event` and 0 for the `other` value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp, ndtri, rel_entr

from priorlens.base.names import label
from priorlens.data.rows import Rows
from priorlens.likelihoods.base import Kernel, Parameters, RowWiseLikelihood
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.terms.target import TargetRule


class LogisticKernel(NamedTuple):
    def log_likelihood(self, y: Vector, weights: Vector, eta: Vector) -> float:
        """Σ weight·(y·eta - max(eta, 0) - log(1 + exp(-|eta|))). One logarithm serves many rows of weight 1."""
        total, product = 0.0, 1.0
        for i in range(len(y)):
            total += weights[i] * (y[i] * eta[i] - max(eta[i], 0.0))
            if weights[i] == 1:
                product *= 1 + math.exp(-abs(eta[i]))
                if product > 1e200:
                    total, product = total - math.log(product), 1.0
            else:
                total -= weights[i] * math.log1p(math.exp(-abs(eta[i])))
        return total - math.log(product)

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        """exp(|eta|) is the 32nd power of a short series, which unlike a call lets the loop over rows be vectorised."""
        t = abs(eta) / 32
        odds = (1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24))))) ** 32
        rarer = 1 / (1 + odds)
        return y - (1 - rarer if eta > 0 else rarer), rarer * (1 - rarer)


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
    predicts_observations = False

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("classes", None if self.event is None else label(self.event))

    @property
    def kernel(self) -> Kernel:
        return LogisticKernel()

    def eta_name(self, target: str) -> str:
        return f"the log odds of {target} = {self.event}"

    def mean_name(self, target: str) -> str:
        return f"the probability of {target} = {self.event}"

    def eta_sd(self, target_sd: float) -> float:
        """That of the logistic noise which, added to eta, decides y by its sign."""
        return math.pi / math.sqrt(3)

    def mean(self, eta: Array) -> Array:
        return np.asarray(expit(eta))

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return np.asarray(log_expit(np.abs(eta)) + (y - (eta > 0)) * eta)

    def slope(self, y: Array, eta: Array, offset: Array | float = 0.0) -> Array:
        # y - expit(eta) would round a sure row's slope to zero.
        eta = eta + offset
        return np.asarray(y - (eta > 0) + np.where(eta > 0, 1.0, -1.0) * expit(-np.abs(eta)))

    def curvature(self, y: Array, eta: Array) -> Array:
        rarer = expit(-np.abs(eta))
        return np.asarray(rarer * (1 - rarer))

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector) -> Vector:
        """The Kullback-Leibler divergence of Bernoulli(y - slope) from Bernoulli(p)."""
        p, q = np.maximum(expit([eta, -eta]), 1e-300)
        return np.asarray(rel_entr(y - slope, p) + rel_entr(1 - y + slope, q))

    def recession(self, y: Vector) -> Vector:
        return np.asarray((y == 1) - (y == 0).astype(float))

    def predictive(
        self,
        eta: Matrix,
        parameters: Parameters,
        precisions: Vector,
        doubt: Matrix | None,
        level: float | None,
        y: Vector | None,
    ) -> dict[str, Vector]:
        """The event's probability, and the interval of that probability."""
        draws = eta.shape[1]
        if doubt is not None:
            eta = eta + np.sqrt(doubt) * np.random.default_rng(0).permutation(ndtri((np.arange(draws) + 0.5) / draws))
        p = expit(eta)
        result = {"mean": p.mean(axis=1), "sd": p.std(axis=1)}
        if level is not None:
            result["lower"], result["upper"] = np.quantile(p, [(1 - level) / 2, (1 + level) / 2], axis=1)
        if y is not None:
            result["log_density"] = logsumexp(self.log_density(y[:, None], eta, {}, precisions), axis=1) - np.log(draws)
        return result

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(rng.random(eta.shape) < expit(eta), dtype=float)

    def distribution(self, eta: Any, parameters: Mapping[str, Any], rows: Rows) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}
