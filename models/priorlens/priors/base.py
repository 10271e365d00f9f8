"""What a prior must be able to do."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from priorlens.base.arrays import Array
from priorlens.data.problem import Penalty
from priorlens.priors.mixture import Mixture


class Prior(ABC):
    """A density for each coefficient on the fitted scale, given its width sigma·tau.

    `name` is the estimator that its mode is, `family` the distribution. `statement`, `objective` and
    `alpha_formula` are the mathematics as reports print it.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    colour: ClassVar[str]
    statement: ClassVar[str]
    objective: ClassVar[str]
    alpha_formula: ClassVar[str]

    @property
    def label(self) -> str:
        return self.name.capitalize()

    @abstractmethod
    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        """The coefficients in the current PyMC model; unless `centred`, as `width` times a unit variable."""

    def mode_variable(self, width: Any, units: Array) -> Any:
        """The same distribution in variables that an optimiser can handle, each `units` times its term."""
        return self.variable("w", width * units, shape=len(units)) / units

    @property
    def mixture(self) -> Mixture | None:
        """The prior as a scale mixture of Normals, or None if it is Normal itself."""
        return None

    @abstractmethod
    def penalty(self, alpha: float, count: float) -> Penalty:
        """The objective that scikit-learn's `alpha` means on `count` rows."""

    @abstractmethod
    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        """The alpha whose objective the mode minimises, at this sigma and tau."""

    @abstractmethod
    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        """The inverse of `alpha`, as (c, k) with tau = c·sigma^k."""
