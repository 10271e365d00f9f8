"""What a likelihood must be able to do. eta is the linear predictor, intercept + Xw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.jit import dispatched
from priorlens.terms.target import TargetRule

type Parameters = Mapping[str, Array | float]
"""The likelihood's own, by name: one value, or one for each draw."""


@dataclass(frozen=True)
class Likelihood(ABC):
    """The density of y given eta. Its fields are its options.

    `parameters` names its own, and `width_parameter` the one that multiplies tau in the prior's width, if any.
    Reports call the penalised fit by `fit_name`, and state the `assumption`. It minimises `total_loss` plus the
    penalty, and `mean_loss` is that for each row.
    `error` names the column of held-out scores that says how far off the predicted mean is.
    `ratio`, if not empty, is what exp(coefficient) is called.
    """

    name: ClassVar[str]
    statement: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ()
    width_parameter: ClassVar[str | None] = None
    fit_name: ClassVar[str]
    assumption: ClassVar[str]
    total_loss: ClassVar[str]
    mean_loss: ClassVar[str]
    error: ClassVar[str]
    ratio: ClassVar[str] = ""
    # Whether the predicted interval is for a new observation, so that its coverage can be scored.
    predicts_observations: ClassVar[bool] = True

    @property
    def target_rule(self) -> TargetRule:
        return TargetRule("numbers")

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were given."""
        return {}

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

    def eta_sd(self, target_sd: float) -> float:
        """The yardstick by which an effect on eta is negligible."""
        return target_sd

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Of y."""

    @abstractmethod
    def log_density(self, y: Array, eta: Array, parameters: Parameters, precisions: Array) -> Array:
        """Of y itself."""

    @abstractmethod
    def slope(self, y: Array, eta: Array, offset: Array | float = 0.0) -> Array:
        """The derivative of -loss/2 in eta, at offset + eta."""

    @abstractmethod
    def loss(self, y: Array, mean: Array, log_density: Array) -> Array:
        """Of a prediction with this mean and this log density at y."""

    @abstractmethod
    def predictive(
        self,
        eta: Matrix,
        parameters: Parameters,
        precisions: Vector,
        doubt: Matrix | None,
        level: float | None,
        y: Vector | None,
    ) -> dict[str, Vector]:
        """From eta by row and draw: mean and sd; given a level, lower and upper; given y, its log_density.

        `doubt` is further variance in eta. An interval for a new observation also gives y's pit.
        """

    @abstractmethod
    def plug_ins(self, training_loss: float, held_out_loss: float, precision: float) -> dict[str, Parameters]:
        """The ways to complete a cross-validated point estimate, the fairest last. The losses are means."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Vector) -> Array:
        """A y for each eta."""

    @abstractmethod
    def distribution(self, eta: Any, parameters: Mapping[str, Any], rows: Rows) -> tuple[Any, dict[str, Any]]:
        """PyMC's class for y and its arguments, written without any of the formulas above."""


class Kernel(Protocol):
    """A likelihood as compiled samplers call it: a NamedTuple whose methods numba can compile."""

    def log_likelihood(self, y: Vector, weights: Vector, eta: Vector) -> float:
        """Summed over the rows."""

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        """Of one row's log density: the first, and minus the second. They only steer proposals, so close will do."""


log_likelihood = dispatched(Kernel.log_likelihood)
derivatives = dispatched(Kernel.derivatives)


@dataclass(frozen=True)
class RowWiseLikelihood(Likelihood):
    """One whose rows do not reduce to a factor. Its log density is concave in eta, and its loss is the deviance."""

    total_loss = "deviance"
    mean_loss = "mean deviance"

    def loss(self, y: Array, mean: Array, log_density: Array) -> Array:
        return -2 * log_density

    def plug_ins(self, training_loss: float, held_out_loss: float, precision: float) -> dict[str, Parameters]:
        return {"cv": {}}

    @property
    @abstractmethod
    def kernel(self) -> Kernel: ...

    @abstractmethod
    def curvature(self, y: Array, eta: Array) -> Array:
        """Minus the second derivative of the log density in eta."""

    @abstractmethod
    def dual_gap(self, y: Vector, eta: Vector, slope: Vector) -> Vector:
        """Each row's Fenchel-Young gap between eta and a dual `slope`. It is zero at the slope that eta has."""

    @abstractmethod
    def recession(self, y: Vector) -> Vector:
        """For each row, the sign of the direction in which its density rises for ever, or 0 if there is none."""
