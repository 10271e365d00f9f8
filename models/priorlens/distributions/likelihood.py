"""What a likelihood must be able to do. eta is the linear predictor, intercept + offset + Xw."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.limits import LARGEST_VALUE
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.options import positive

type Parameters = Mapping[str, Array | float]
"""The likelihood's own, by name: one value, or one for each draw."""


class Query(NamedTuple):
    """What a prediction is asked: an interval at this `level`, and the density at `y`.

    If `discretised`, the density is the probability of the whole number y. Given `trials`, the mean and the interval
    are of the successes in so many.
    """

    level: float | None = None
    y: Vector | None = None
    discretised: bool = False
    trials: Vector | None = None

    def take(self, rows: Indices) -> "Query":
        y, trials = (None if values is None else values[rows] for values in (self.y, self.trials))
        return self._replace(y=y, trials=trials)


class AuxParam(NamedTuple):
    """A parameter of the likelihood's own: what it is, and its prior as reports print it."""

    meaning: str
    prior: str


@dataclass(frozen=True)
class Likelihood(ABC):
    """The density of y given eta. Its fields are its options, and fix the parameters that have their names.

    `width_parameter` is the one of its `parameters` that multiplies tau in the prior's width, if any.
    Reports call the penalised fit by `fit_name`, and state the `assumption`. It minimises `total_loss` plus the
    penalty, and `mean_loss` is that for each row.
    `error` names the column of held-out scores that says how far off the predicted mean is.
    `ratio`, if not empty, is what exp(coefficient) is called.
    """

    name: ClassVar[str]
    statement: ClassVar[str]
    parameters: ClassVar[dict[str, AuxParam]] = {}
    width_parameter: ClassVar[str | None] = None
    fit_name: ClassVar[str]
    assumption: ClassVar[str]
    total_loss: ClassVar[str]
    mean_loss: ClassVar[str]
    error: ClassVar[str] = "rmse"
    ratio: ClassVar[str] = ""
    discrete: ClassVar[bool] = False
    log_link: ClassVar[bool] = False
    # Whether its rows can be made a least-squares problem, as the spike and slab's sampler needs.
    takes_subsets: ClassVar[bool] = False
    # Whether the loss is convex in eta, so that a duality gap can certify the mode.
    convex: ClassVar[bool] = True
    # Whether the predicted interval is for a new observation, so that its coverage can be scored.
    predicts_observations: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name, value in self.fixed.items():
            object.__setattr__(self, name, positive(name, value))

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers")

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were given."""
        return {name: getattr(self, name) for name in self.parameters if getattr(self, name) is not None}

    def unit(self, parameters: Parameters) -> Array:
        """The prior's width over tau."""
        return np.asarray(1.0 if self.width_parameter is None else parameters[self.width_parameter])

    def formula(self, template: str) -> str:
        """A prior's formula, in this likelihood's words."""
        sigma = self.width_parameter
        return template.format(width=f"{sigma}·tau" if sigma else "tau", sigma=sigma or "1", loss=self.total_loss)

    def shown_loss(self, loss: Array) -> tuple[str, Array]:
        """A mean loss as people quote it, and its name then."""
        return self.mean_loss, loss

    def eta_name(self, target: str) -> str:
        return target

    def mean_name(self, target: str) -> str:
        return target

    def eta_sd(self, rows: Rows, response_sd: float) -> float:
        """The yardstick by which an effect on eta is negligible."""
        return response_sd

    def level(self, rows: Rows) -> float:
        """Roughly the intercept of a model with no terms."""
        return float(np.average(rows.response, weights=rows.weights * rows.precisions))

    def mean(self, eta: Array) -> Array:
        """What a point estimate predicts for y."""
        return eta

    def power(self, precisions: Array) -> Array | float:
        """What a row's log density is multiplied by in the fit. Without a sigma, that is how it has less precision."""
        return 1.0 if self.width_parameter else precisions

    def log_mean_noise(self, parameters: Parameters, precisions: Array) -> Array | float:
        """What must be added to eta for `mean` to give the mean of y."""
        return 0.0

    def variance(self, mean: Array, parameters: Parameters) -> Array:
        """Of an observation that has this mean, and a precision of 1."""
        return np.broadcast_to(np.square(parameters["sigma"]), mean.shape)

    def noise(self, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """Roughly the sd of an observation, on the scale of eta."""
        return np.asarray(self.unit(parameters) / np.sqrt(precisions))

    def squared_error(self, y: Array, residual: Array, precisions: Array) -> Array:
        """The squared error of one observation, given y less its prediction."""
        return precisions * residual**2 if self.width_parameter else residual**2

    def typical(self, eta: Matrix) -> Vector:
        """For each row, the one eta that best stands for its draws."""
        return np.asarray(eta.mean(axis=1))

    @abstractmethod
    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """log p(y | eta), of y itself and not of a transformation."""

    def log_mass(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """log P(the whole number y). A continuous likelihood gives it all that would be rounded to y."""
        return self.log_density(y, eta, parameters, precisions)

    @abstractmethod
    def loss(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """The loss of one observation: -2·unit²·power·log density, less what that is at the best eta."""

    @abstractmethod
    def slope(
        self, y: Array, eta: Array, parameters: Parameters, precisions: Array, level: Array | float = 0.0
    ) -> Array:
        """The derivative of -loss/2 in eta, at level + eta."""

    @abstractmethod
    def predictive(
        self, eta: Matrix, parameters: Parameters, precisions: Vector, extra_variance: Matrix | None, query: Query
    ) -> dict[str, Vector]:
        """From eta by row and draw: the mean; given a level, lower and upper; given y, its log_density.

        `extra_variance` is further variance in eta. An interval for a new observation also gives y's pit.
        Under a log link there is no mean: that depends on where that variance came from, and is left to the caller.
        """

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        """A y for each eta."""

    def variables(self) -> dict[str, Any]:
        """In the current PyMC model, each parameter but the width's: with its prior, or as it was given."""
        import pymc as pm

        variables = {}
        for name in self.parameters.keys() - {self.width_parameter}:
            if name in self.fixed:
                variables[name] = pm.Deterministic(name, pm.math.constant(np.float64(self.fixed[name])))
            else:
                variables[name] = self.aux_variable(name)
        return variables

    def aux_variable(self, name: str) -> Any:
        """The PyMC variable of one of its `parameters`, with its prior."""
        raise KeyError(name)

    def free_values(self, parameters: Parameters) -> dict[str, Array]:
        """Those of `variables` that are not parameters themselves."""
        return {}

    def potential(self, y: Vector, eta: Any, precisions: Vector) -> Any:
        """Each row's log density in PyMC, if y cannot be an observed variable of its `distribution`."""
        return None

    @abstractmethod
    def distribution(self, eta: Any, parameters: Mapping[str, Any], precisions: Vector) -> tuple[Any, dict[str, Any]]:
        """PyMC's class for y and its arguments, written without any of the formulas above."""


SIGMA = AuxParam("noise sd", "density ∝ 1/sigma")


def safe_exp(eta: Array) -> Array:
    """For losses and densities, so that a solver's wild trial step is rejected and does not overflow."""
    return np.exp(np.minimum(eta, math.log(LARGEST_VALUE)))
