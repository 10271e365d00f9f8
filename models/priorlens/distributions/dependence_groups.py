"""An intercept u for each group, Normal(0, group_sd). They form a diagonal block, so no indicator is ever built.

group_sd is sigma times a half-Cauchy variable or, without a sigma, half-Student-t with 3 degrees of freedom: a group
that is all events or all zeros does not bound it from above.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence, Stack, stacked
from priorlens.distributions.likelihood import Parameters
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.elementary import log_mean_exp
from priorlens.numerics.jit import compiled


@compiled
def log_group_prior(ratio: float, has_sigma: bool) -> float:
    """The density of log(group_sd), given group_sd over the average row's sigma, or over 1."""
    tail = 1.0 if has_sigma else 3.0
    return math.log(ratio) - (tail + 1) / 2 * math.log1p(ratio * ratio / tail)


def group_penalty(parameters: Parameters) -> Array:
    """The mode has u as a Ridge term, with this l2."""
    return np.asarray((parameters.get("sigma", 1.0) / parameters["group_sd"]) ** 2)


class Pooling:
    """Weighted means by group, numbered from 0 with none empty."""

    def __init__(self, codes: Indices, weights: Vector) -> None:
        self.codes, self.weights, self.totals = codes, weights, np.bincount(codes, weights)
        self._shares = csr_array((weights / self.totals[codes], (codes, np.arange(len(codes)))))

    def means(self, values: Array) -> Array:
        return np.asarray(self._shares @ values)

    def whiten(self, values: Matrix, l2: float) -> Matrix:
        """‖result‖² = min over u of Σ weight·(value - u)² + l2·‖u‖², for each column."""
        taken = 1 - 1 / np.sqrt(1 + self.totals / l2)
        return np.asarray(np.sqrt(self.weights)[:, None] * (values - (taken[:, None] * self.means(values))[self.codes]))


class GroupWhitener(NamedTuple):
    """A class for the differences within groups, and one for the means of the groups of each total weight.

    exp(phi) is group_sd over the average row's sigma, and `totals` are in units of that row's precision.
    """

    totals: Vector
    counts: Vector

    def precisions(self, phi: float, out: Vector) -> float:
        if abs(phi) > 30:
            return -math.inf
        ratio = math.exp(phi)
        density = log_group_prior(ratio, True)
        for k in range(len(out)):
            out[k] = 1 / (1 + self.totals[k] * ratio * ratio)
            density += self.counts[k] * math.log(out[k]) / 2
        return density


class Groups(Dependence):
    parameter = "group_sd"
    meaning = "sd of the groups"

    @property
    def size(self) -> int:
        return len(self.levels)

    @cached_property
    def levels(self) -> Indices:
        """Those that have rows here."""
        return np.unique(self.rows.group)

    @cached_property
    def pooling(self) -> Pooling:
        return Pooling(np.searchsorted(self.levels, self.rows.group), self.rows.weights * self.rows.precisions)

    @property
    def precision(self) -> float:
        """The average row's."""
        return self.rows.weight / float(self.rows.weights.sum())

    def whiten(self, values: Matrix, parameters: Parameters) -> Matrix:
        return self.pooling.whiten(values, float(group_penalty(parameters)))

    def stack(self, values: Matrix) -> Stack:
        pooling, means = self.pooling, self.pooling.means(values)
        totals, classes, counts = np.unique(pooling.totals, return_inverse=True, return_counts=True)
        within = np.sqrt(pooling.weights)[:, None] * (values - means[pooling.codes])
        return stacked(
            np.vstack([within, np.sqrt(pooling.totals)[:, None] * means]),
            np.append(np.zeros(len(values), np.intp), classes + 1),
            GroupWhitener(np.append(0.0, totals / self.precision), np.append(0.0, counts)),
        )

    def from_phi(self, phi: Array, sigma: Array) -> Array:
        return np.asarray(np.exp(phi) * sigma / np.sqrt(self.precision))

    def latent(self, points: Coefficients, parameters: Parameters, rng: np.random.Generator | None = None) -> Matrix:
        pooling = self.pooling
        residuals = pooling.means(self.rows.response) - points.coef @ pooling.means(self.rows.x).T
        information = pooling.totals + np.reshape(group_penalty(parameters), (-1, 1))
        u = pooling.totals / information * (residuals - points.intercept[:, None])
        if rng is not None:
            u += np.reshape(parameters["sigma"], (-1, 1)) / np.sqrt(information) * rng.standard_normal(u.shape)
        return np.asarray(u)

    def locate(self, new: Rows) -> Indices:
        """Each row's position among the levels, or -1."""
        return np.where(np.isin(new.group, self.levels), np.searchsorted(self.levels, new.group), -1)

    @staticmethod
    def ahead(latent: Matrix, where: Indices, parameters: Parameters, precisions: Vector) -> tuple[Matrix, Matrix]:
        is_new = (where < 0)[:, None]
        return np.where(is_new, 0.0, latent.T[where]), np.where(is_new, np.square(parameters["group_sd"]), 0.0)

    @classmethod
    def log_mean_ahead(cls, latent: Matrix, where: Indices, parameters: Parameters, precisions: Vector) -> Matrix:
        """A new group has the average factor of the known ones, which is Duan's (1983) smearing estimate.

        exp(group_sd²/2) has no posterior mean, and a group without events makes its draws enormous.
        """
        return np.where((where < 0)[:, None], log_mean_exp(latent), 0.0) if np.any(where < 0) else np.zeros((1, 1))

    def variable(self, eta: Any, sigma: Any, has_sigma: bool) -> tuple[Any, Any]:
        import pymc as pm

        ratio = pm.HalfStudentT("group_ratio", nu=1.0 if has_sigma else 3.0, sigma=1.0)
        sd = pm.Deterministic("group_sd", ratio * sigma / np.sqrt(self.precision))
        u = pm.Deterministic("group_effect", sd * pm.Normal("group_unit", 0.0, 1.0, dims="group"), dims="group")
        return eta + u[pm.Data("group_index", self.pooling.codes)], sigma

    def given(self, eta: Array, latent: Array, parameters: Parameters) -> tuple[Array, Array]:
        return eta + latent[..., self.pooling.codes], self.rows.precisions

    def free_values(self, latent: Array, parameters: Parameters) -> dict[str, Array]:
        sd = np.asarray(parameters["group_sd"])
        ratio = sd * np.sqrt(self.precision) / parameters.get("sigma", 1.0)
        return {"group_ratio": ratio, "group_unit": latent / sd[..., None], "group_effect": latent}
