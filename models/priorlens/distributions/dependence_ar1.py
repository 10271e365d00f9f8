"""AR(1) noise: each row's is rho times that of the row before, plus Normal(0, sigma). rho is uniform on (-1, 1).

The first row has the stationary variance sigma²/(1 - rho²). A row that was left out still takes its step in time.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence, Stack, stacked
from priorlens.distributions.likelihood import Parameters
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients

# Beyond this, rho = tanh(phi) is too near 1 for 1 - rho to have digits.
LARGEST_PHI = 12.0


class AR1Whitener(NamedTuple):
    """For neighbours e and e' that are `steps` apart, with r = rho^steps,

        (e - r·e')²/(1 - r²) = (e + e')²·(1 - r)/(4(1 + r)) + (e - e')²·(1 + r)/(4(1 - r)) + (e² - e'²)/2.

    The last terms cancel but at the ends. So there is a class for the two ends, and two for each distance.
    """

    steps: Indices
    counts: Vector

    def precisions(self, phi: float, out: Vector) -> float:
        if abs(phi) > LARGEST_PHI:
            return -math.inf
        rho, stationary = math.tanh(phi), math.cosh(phi) ** -2
        out[0], density = stationary / 2, 1.5 * math.log(stationary)
        for k in range(len(self.steps)):
            r = rho ** self.steps[k]
            out[2 * k + 1], out[2 * k + 2] = stationary * (1 - r) / (4 + 4 * r), stationary * (1 + r) / (4 - 4 * r)
            density += self.counts[k] * math.log(stationary / ((1 - r) * (1 + r))) / 2
        return density


class AR1(Dependence):
    parameter = "rho"
    meaning = "correlation of neighbours' noise"

    @property
    def size(self) -> int:
        return 1

    @cached_property
    def _steps(self) -> Indices:
        return np.diff(self.rows.place)

    def whiten(self, values: Matrix, parameters: Parameters) -> Matrix:
        rho, values = float(parameters["rho"]), np.sqrt(self.rows.precisions)[:, None] * values
        r = np.append(0.0, rho**self._steps)[:, None]
        return np.asarray((values - r * np.roll(values, 1, axis=0)) * np.sqrt((1 - rho**2) / (1 - r**2)))

    def stack(self, values: Matrix) -> Stack:
        values = np.sqrt(self.rows.precisions)[:, None] * values
        steps, kinds, counts = np.unique(self._steps, return_inverse=True, return_counts=True)
        return stacked(
            np.vstack([values[[0, -1]], values[1:] + values[:-1], values[1:] - values[:-1]]),
            np.concatenate([[0, 0], 2 * kinds + 1, 2 * kinds + 2]),
            AR1Whitener(steps, counts.astype(float)),
        )

    def from_phi(self, phi: Array, sigma: Array) -> Array:
        return np.tanh(phi)

    def latent(self, points: Coefficients, parameters: Parameters, rng: np.random.Generator | None = None) -> Matrix:
        last = self.rows.take(slice(-1, None))
        return np.asarray(
            (last.response - points.coef @ last.x.T - points.intercept[:, None]) * np.sqrt(last.precisions)
        )

    def locate(self, new: Rows) -> Indices:
        """The steps from the last row to each."""
        return np.asarray(new.place - self.rows.place[-1])

    @staticmethod
    def ahead(latent: Matrix, where: Indices, parameters: Parameters, precisions: Vector) -> tuple[Matrix, Matrix]:
        rho = np.atleast_1d(parameters["rho"])
        r = rho ** where[:, None]
        earlier_shocks = parameters["sigma"] ** 2 * np.maximum(rho**2 - r**2, 0.0) / (1 - rho**2)
        return r * latent.T / np.sqrt(precisions[:, None]), earlier_shocks / precisions[:, None]

    def variable(self, eta: Any, sigma: Any, has_sigma: bool) -> tuple[Any, Any]:
        """Each row given the one before."""
        import pymc as pm
        import pytensor.tensor as pt

        rho, roots = pm.Uniform("rho", -1.0, 1.0), np.sqrt(self.rows.precisions)
        r = pt.concatenate([[0.0], rho**self._steps])
        expected_noise = r * pt.roll((self.rows.response + self.rows.offset - eta) * roots, 1) / roots
        return eta + expected_noise, sigma * pt.sqrt((1 - r**2) / (1 - rho**2))

    def given(self, eta: Array, latent: Array, parameters: Parameters) -> tuple[Array, Array]:
        rho, rows = np.asarray(parameters["rho"]), self.rows
        r, roots = np.insert(rho**self._steps, 0, 0.0, axis=-1), np.sqrt(rows.precisions)
        expected_noise = r * np.roll((rows.response + rows.offset - eta) * roots, 1, axis=-1) / roots
        return eta + expected_noise, rows.precisions * (1 - rho**2) / (1 - r**2)
