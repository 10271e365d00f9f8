"""Normal and Laplace priors on single terms, which do not scale with sigma or tau."""

from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Array, Indices, Mask, Vector


class TermPriors(NamedTuple):
    """The coefficient at each of `places` is Normal(mean, scale) or, if it `is_laplace`, Laplace(mean, scale)."""

    places: Indices
    means: Vector
    scales: Vector
    is_laplace: Mask

    @property
    def size(self) -> int:
        return len(self.places)

    def moved(self, places: Indices, units: Vector) -> "TermPriors":
        """The same priors, for coefficients at these places that are `units` times as large."""
        return TermPriors(places, self.means * units, self.scales * units, self.is_laplace)

    def others(self, size: int) -> Mask:
        """Of so many coefficients, those that have none of these priors."""
        others = np.ones(size, dtype=bool)
        others[self.places] = False
        return others

    def merged(self, others: Array, deviations: Array) -> Array:
        """All the coefficients, on the last axis, from the others and these ones' deviations from their means."""
        w = np.empty((*others.shape[:-1], others.shape[-1] + self.size))
        w[..., self.others(w.shape[-1])], w[..., self.places] = others, self.means + deviations
        return w

    def by_family(self, values: Array) -> dict[str, Array]:
        """Their values, on the last axis, by the name of each variable that holds some in the PyMC models."""
        families = {"coef_normal": ~self.is_laplace, "coef_laplace": self.is_laplace}
        return {name: values[..., chosen] for name, chosen in families.items() if chosen.any()}

    def penalties(self, sigma: float) -> tuple[Vector, Vector]:
        """The l1 and l2 that they add to RSS/2, as l1·|w - mean| + l2·(w - mean)²/2."""
        return self.is_laplace * sigma**2 / self.scales, ~self.is_laplace * (sigma / self.scales) ** 2

    def log_density(self, values: Array) -> Array:
        """Of each of these coefficients, which are on the last axis."""
        z = (values - self.means) / self.scales
        logs = np.where(self.is_laplace, -np.abs(z) - np.log(2), -(z**2 + np.log(2 * np.pi)) / 2)
        return np.asarray(logs - np.log(self.scales))

    def draw(self, rng: np.random.Generator, draws: tuple[int, ...]) -> Array:
        shape = (*draws, self.size)
        standard = np.where(self.is_laplace, rng.laplace(size=shape), rng.normal(size=shape))
        return np.asarray(self.means + self.scales * standard)


NO_TERM_PRIORS = TermPriors(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0, bool))


def exact_unit(sizes: Vector) -> Vector:
    """The nearest powers of two. Scaling by them loses no digit, so a coefficient can rest exactly on its mean."""
    return np.asarray(np.exp2(np.round(np.log2(sizes))))
