"""What a prior must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from priorlens.distributions.scale_mixture import Mixture
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.design import Design
from priorlens.numerics.problem import Penalty


@dataclass(frozen=True)
class Prior(ABC):
    """A density for each coefficient on the fitted scale, given its width: tau, times sigma if there is one.

    `name` is what users call it, `family` the distribution, and `statement` the density as reports print it,
    with {width}, {sigma} and {loss} left for the likelihood to name. Unless it is a `PenalisedPrior`, `no_mode` says
    why it has no MAP estimate.
    """

    name: ClassVar[str]
    family: ClassVar[str]
    colour: ClassVar[str]
    statement: ClassVar[str]
    # Whether its draws have exact zeros.
    sparse: ClassVar[bool] = False
    # Whether it adds blocks of terms to the table's own.
    has_blocks: ClassVar[bool] = False
    no_mode: ClassVar[str] = ""
    # A penalty factor f divides a term's width by f to this power.
    factor_power: ClassVar[float] = 0.5

    @property
    def label(self) -> str:
        return self.name.capitalize().replace("-", " ")

    @abstractmethod
    def variable(self, name: str, width: Any, centred: bool = True, **shape: Any) -> Any:
        """The coefficients in the current PyMC model; unless `centred`, as a multiple of a unit variable."""

    def free_values(self, w: Array, width: Array, scale: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Draws of what `variable` adds as "w", and of any `scale` that differs there. Terms are on the last axis."""
        return {"w": w}

    @abstractmethod
    def draw(self, rng: np.random.Generator, width: Array, size: int) -> Array:
        """So many coefficients for each width, on a last axis along which that has one value."""

    def log_densities(self, values: Mapping[str, Array], width: Array) -> dict[str, Array]:
        """By draw, the log density that sets how wide the coefficients are, given their `free_values`."""
        return {
            "w_unit": -np.sum(np.where(values["w"] != 0, values["w_unit"] ** 2 + np.log(2 * np.pi), 0), axis=-1) / 2
        }

    @property
    def mixture(self) -> Mixture | None:
        """The prior as a scale mixture of Normals, or None if it is Normal itself or `sparse`."""
        return None

    @property
    def heavy_tailed(self) -> bool:
        return self.mixture is not None and self.mixture.is_heavy_tailed()

    def learned(self) -> "Prior":
        """The form that this prior takes when tau is learned, in which the units of y cannot matter."""
        return self

    def anchored(self, width: float) -> Self:
        """This prior, with the balance of L1 and L2 in its penalty that its mode has at this sigma·tau."""
        return self

    def on_weights(self, unit: float) -> Self:
        """This prior, with an alpha that means what it would if the rows weighed `unit` times as much."""
        return self

    def unit_width(self, design: Design) -> float:
        """The tau at which the terms together are as large as the noise."""
        return design.prior_width

    def cauchy_width(self, design: Design) -> float:
        """The scale of tau's half-Cauchy prior."""
        return self.unit_width(design)

    @property
    def has_mode(self) -> bool:
        return isinstance(self, PenalisedPrior)

    def penalised(self) -> "PenalisedPrior":
        """This prior, for uses that need its mode."""
        if not isinstance(self, PenalisedPrior):
            raise InputError(f"The {self.name} prior has no MAP estimate, and no alpha: {self.no_mode}.")
        return self


@dataclass(frozen=True)
class PenalisedPrior(Prior):
    """A prior whose mode solves a penalised least-squares problem: `objective`, at `alpha_formula`."""

    objective: ClassVar[str]

    @property
    @abstractmethod
    def alpha_formula(self) -> str: ...

    @abstractmethod
    def log_density(self, w: Vector, width: float) -> float:
        """The normalised log density of all the coefficients together."""

    def log_densities(self, values: Mapping[str, Array], width: Array) -> dict[str, Array]:
        each = map(self.log_density, values["w"].reshape(width.size, -1), width.ravel().tolist())
        return {"w": np.reshape(list(each), width.shape)}

    @abstractmethod
    def penalty(self, alpha: float, count: float) -> Penalty:
        """The objective that scikit-learn's `alpha` means on `count` rows."""

    @abstractmethod
    def alpha(self, sigma: Array, scale: Array, count: float) -> Array:
        """The alpha whose objective the mode minimises, at this sigma and tau."""

    @abstractmethod
    def scale(self, alpha: float, count: float) -> tuple[float, int]:
        """The inverse of `alpha`, as (c, k) with tau = c·sigma^k."""
