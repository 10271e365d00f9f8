"""y ~ Bernoulli(p), with log(p/(1 - p)) = eta. y is 1 for the `event` and 0 for the `other` value.

A row of several trials has their share of events for y, and their number in its weight.

The event occurs if eta plus logistic noise is positive. A row with an imputed value has more noise, so a precision
under 1, and its log odds are eta·√precision. That factor rests on the very coefficients that the row would tell of,
so its log density also counts only in proportion to its precision.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, expit, rel_entr

from priorlens.data.names import label
from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import Parameters, Query, safe_exp
from priorlens.distributions.likelihood_glm import (
    NODES,
    CompiledLikelihood,
    GLMLikelihood,
    Observed,
    with_extra_variance,
)
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.elementary import exp, log1p, log_mean_exp


def _log_likelier(eta: Array) -> Array:
    """The log probability of the likelier class."""
    return np.asarray(-np.log1p(np.exp(-np.abs(eta))))


class CompiledLogistic(NamedTuple):
    def log_likelihood(self, rows: Observed, eta: Vector, aux_params: Vector) -> float:
        (y, weights, precisions), total = rows, 0.0
        for i in range(len(y)):
            log_odds = eta[i] * math.sqrt(precisions[i])
            total += weights[i] * precisions[i] * ((y[i] - (log_odds > 0)) * log_odds - log1p(exp(-abs(log_odds))))
        return total

    def derivatives(self, y: float, eta: float, precision: float, aux_params: Vector) -> tuple[float, float]:
        root = math.sqrt(precision)
        odds = exp(-abs(eta * root))
        rarer = odds / (1 + odds)
        residual = y - (eta > 0) + (rarer if eta > 0 else -rarer)
        return precision * root * residual, precision * precision * rarer * (1 - rarer)

    def log_prior(self, aux_params: Vector) -> float:
        return 0.0


@dataclass(frozen=True)
class Logistic(GLMLikelihood):
    event: str | None = None
    other: str | None = None
    has_trials: bool = False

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
        if self.has_trials:
            return TargetRule("successes")
        return TargetRule("classes", None if self.event is None else label(self.event))

    def compiled(self, rows: Observed) -> CompiledLikelihood:
        return CompiledLogistic()

    def eta_name(self, target: str) -> str:
        return f"the log odds of {self._event_name(target)}"

    def mean_name(self, target: str) -> str:
        return f"the probability of {self._event_name(target)}"

    def _event_name(self, target: str) -> str:
        return f"{target} in one trial" if self.has_trials else f"{target} = {self.event}"

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """That of the logistic noise which, added to eta, decides y by its sign."""
        return math.pi / math.sqrt(3)

    def level(self, rows: Rows) -> float:
        return 0.0

    def mean(self, eta: Array) -> Array:
        return np.asarray(expit(eta))

    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        log_odds = eta * np.sqrt(precisions)
        return np.asarray(_log_likelier(log_odds) + (y - (log_odds > 0)) * log_odds)

    def squared_error(self, y: Array, residual: Array, precisions: Array) -> Array:
        """The Brier score. The trials of a row also vary about their own share of events."""
        return residual**2 + y * (1 - y)

    def typical(self, eta: Matrix) -> Vector:
        """The log odds of the mean probability."""
        likelier = _log_likelier(eta)
        return np.asarray(log_mean_exp(likelier + np.minimum(eta, 0)) - log_mean_exp(likelier - np.maximum(eta, 0)))

    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        return -2 * precisions * self.log_density(y, eta, parameters, precisions)

    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        # y - expit(eta) would round a sure row's slope to zero.
        roots = np.sqrt(precisions)
        log_odds = (eta + level) * roots
        residual = y - (log_odds > 0) + np.where(log_odds > 0, 1.0, -1.0) * expit(-np.abs(log_odds))
        return np.asarray(precisions * roots * residual)

    def curvature(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        rarer = expit(-np.abs(eta) * np.sqrt(precisions))
        return np.asarray(precisions**2 * rarer * (1 - rarer))

    def dual_gap(self, y: Vector, eta: Vector, slope: Vector, parameters: Parameters, precisions: Vector) -> Vector:
        """The Kullback-Leibler divergence of Bernoulli(y - slope) from Bernoulli(p)."""
        log_odds, slope = eta * np.sqrt(precisions), slope / precisions**1.5
        p, q = np.maximum(expit([log_odds, -log_odds]), 1e-300)
        return np.asarray(precisions * (rel_entr(y - slope, p) + rel_entr(1 - y + slope, q)))

    def recession(self, y: Vector) -> Vector:
        return np.asarray((y == 1) - (y == 0).astype(float))

    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        """The event's probability, and the interval of that probability; or the same of the successes in `trials`."""
        eta, result = with_extra_variance(eta, extra_variance), {}
        p = np.sort(1 / (1 + safe_exp(eta * -np.sqrt(precisions[:, None]))), axis=1)  # faster than expit and quantile
        result["mean"], result["sd"] = p.mean(axis=1), p.std(axis=1)
        if query.level is not None:
            tails = [(1 - query.level) / 2, (1 + query.level) / 2]
            if query.trials is None:
                for name, tail in zip(("lower", "upper"), tails, strict=True):
                    below, share = divmod(tail * (p.shape[1] - 1), 1)
                    pair = p[:, int(below) : int(below) + 2]
                    result[name] = pair[:, 0] + share * (pair[:, -1] - pair[:, 0])
            else:
                nodes = p[:, ((np.arange(NODES) + 0.5) * p.shape[1] / NODES).astype(np.intp)]
                result["lower"], result["upper"] = (_binomial_quantile(nodes, query.trials, tail) for tail in tails)
                result["mean"] *= query.trials
        if query.y is not None:
            result["log_density"] = log_mean_exp(self.log_density(query.y[:, None], eta, {}, precisions[:, None]))
        return result

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        return mean * (1 - mean)

    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        return np.asarray(rng.random(eta.shape) < expit(eta * np.sqrt(precisions)), dtype=float)

    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta * precisions**0.5}


def _binomial_quantile(p: Matrix, trials: Vector, share: float) -> Vector:
    """For each row, that of an even mixture of binomials with these probabilities, by bisection."""
    below, reached = np.full(len(p), -1.0), trials.copy()
    while len(rows := np.flatnonzero(reached - below > 1)):
        middle = np.floor((below[rows] + reached[rows]) / 2)
        cdf = betainc((trials[rows] - middle)[:, None], middle[:, None] + 1, 1 - p[rows]).mean(axis=1)
        below[rows], reached[rows] = np.where(cdf < share, [middle, reached[rows]], [below[rows], middle])
    return reached
