"""What a kind of dependence must be able to do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Parameters
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.factor import Factor, triangular
from priorlens.numerics.jit import dispatched


class Whitener(Protocol):
    """The dependence as compiled samplers call it, with its parameter as a number phi on the whole line."""

    def precisions(self, phi: float, out: Vector) -> float:
        """Write each class's precision. Gives log p(phi), plus half the log determinant of the rows' precision."""


precisions = dispatched(Whitener.precisions)


class Stack(NamedTuple):
    """The rows summarised for every phi: the whitened RSS is the sum of squares of these, times their class's
    precision.
    """

    values: Matrix
    classes: Indices
    whitener: Whitener


def stacked(values: Matrix, classes: Indices, whitener: Whitener) -> Stack:
    """A class needs no more rows than there are columns."""
    sizes = np.bincount(classes)
    crowded = np.flatnonzero(sizes > values.shape[1])
    rest = sizes[classes] <= values.shape[1]
    parts = [values[rest], *(triangular(values[classes == each]) for each in crowded)]
    return Stack(np.vstack(parts), np.append(classes[rest], np.repeat(crowded, values.shape[1])), whitener)


@dataclass(frozen=True, eq=False)
class Dependence(ABC):
    """Among these rows. Its `parameter` is in the dictionaries of the likelihood's own.

    What predictions must know of the training rows is `latent`: each group's intercept, or the last residual.
    """

    rows: Rows

    parameter: ClassVar[str]
    meaning: ClassVar[str]

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of latent values."""

    @abstractmethod
    def whiten(self, values: Matrix, parameters: Parameters) -> Matrix:
        """Columns with a value for each row, transformed so that Normal noise in them is independent, of sd sigma."""

    @abstractmethod
    def stack(self, values: Matrix) -> Stack: ...

    @abstractmethod
    def from_phi(self, phi: Array, sigma: Array) -> Array:
        """The parameter."""

    @abstractmethod
    def latent(self, points: Coefficients, parameters: Parameters, rng: np.random.Generator | None = None) -> Matrix:
        """Under Normal noise, for each point: a draw or, without `rng`, the mode."""

    @abstractmethod
    def locate(self, new: Rows) -> Indices:
        """Where other rows of the same table stand to these, for `ahead`."""

    @staticmethod
    @abstractmethod
    def ahead(latent: Matrix, where: Indices, parameters: Parameters, precisions: Vector) -> tuple[Matrix, Matrix]:
        """By new row and draw, what is added to eta, and to its variance."""

    @classmethod
    def log_mean_ahead(cls, latent: Matrix, where: Indices, parameters: Parameters, precisions: Vector) -> Matrix:
        """Under a log link, the log of the mean factor by which the variance of `ahead` multiplies y."""
        return cls.ahead(latent, where, parameters, precisions)[1] / 2

    @abstractmethod
    def variable(self, eta: Any, sigma: Any, has_sigma: bool) -> tuple[Any, Any]:
        """Add its variables to the current PyMC model, without the formulas above. Gives eta and sigma, given them."""

    @abstractmethod
    def given(self, eta: Array, latent: Array, parameters: Parameters) -> tuple[Array, Array]:
        """As `variable`, for draws: each row's eta and precision. Rows, and what is latent, are on the last axis."""

    def free_values(self, latent: Array, parameters: Parameters) -> dict[str, Array]:
        """Draws of what `variable` adds, other than the parameter."""
        return {}

    def factor(self, plain: Factor, parameters: Parameters) -> Factor:
        """Of the whitened rows, given that of the rows themselves. Its mean is the generalised least-squares one."""
        rows = self.rows
        columns = np.column_stack([np.ones(len(rows.y)), rows.x, rows.response]) - np.append(0.0, plain.mean)
        upper = np.linalg.qr(self.whiten(columns, parameters), mode="r")
        mean = plain.mean + upper[0, 1:] / upper[0, 0]
        return replace(plain, weight=float(upper[0, 0] ** 2), mean=mean, root=upper[1:, 1:])
