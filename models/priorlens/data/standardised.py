"""Rows on the fitted scale, for a model that cannot summarise them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorlens.data.rows import Rows
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout
from priorlens.numerics.problem import ThinSVD, thin_svd
from priorlens.numerics.threads import blocks


@dataclass(frozen=True)
class Standardised:
    """eta = offset + `free` β + `z` w. `free` is an orthogonal basis of the intercept and the exempt terms, and `z` the
    rest.

    A vector θ is β and then w. `free_root` turns β into the centred intercept and the exempt coefficients.
    """

    rows: Rows
    free: Matrix
    z: Matrix
    free_root: Matrix
    centre: Vector
    scales: Vector
    layout: Layout

    @property
    def free_size(self) -> int:
        return int(self.free.shape[1])

    @cached_property
    def column_norms(self) -> Vector:
        return np.asarray(np.sqrt((self.rows.weights * self.rows.precisions) @ self.z**2))

    @cached_property
    def columns(self) -> Matrix:
        """The columns of `free` and then of `z`, each stored as a row."""
        columns = np.empty((self.free_size + self.z.shape[1], len(self.z)))
        columns[: self.free_size] = self.free.T
        for part in blocks(len(self.z), 512):  # which stay in the cache
            columns[self.free_size :, part] = self.z[part].T
        return columns

    @cached_property
    def svd(self) -> ThinSVD:
        return thin_svd(self.z)

    @cached_property
    def rotated(self) -> "Standardised":
        """With the singular vectors for terms: w = Vu. A Normal or flat prior is the same on u, and they are fewer."""
        return replace(self, z=self.svd.u * self.svd.s)

    def eta(self, theta: Vector) -> Vector:
        return self.rows.offset + self.free @ theta[: self.free_size] + self.z @ theta[self.free_size :]

    def at_level(self, level: float) -> Vector:
        """The β that comes nearest to adding `level` to every eta."""
        return np.asarray(level * self.free.mean(axis=0))

    def to_user(self, theta: Matrix) -> Coefficients:
        free, penalised = theta[:, : self.free_size] @ self.free_root.T, self.layout.penalised
        coef = theta[:, self.free_size :]
        if not penalised.all():
            coef = np.empty((len(theta), len(penalised)))
            coef[:, penalised], coef[:, ~penalised] = theta[:, self.free_size :], free[:, int(self.layout.intercept) :]
        coef = coef / self.scales
        return Coefficients(coef, free[:, 0] - coef @ self.centre if self.layout.intercept else np.zeros(len(theta)))

    def to_fitted(self, coef: Vector, intercept: float) -> Vector:
        fitted, level = coef * np.nan_to_num(self.scales, posinf=0.0), [intercept + coef @ self.centre]
        free = np.append(level[: int(self.layout.intercept)], fitted[~self.layout.penalised])
        return np.append(np.linalg.pinv(self.free_root) @ free, fitted[self.layout.penalised])


def standardised(rows: Rows, design: Design) -> Standardised:
    layout = design.layout
    centre = design.factor.mean[:-1] * layout.intercept
    z = (rows.x - centre) / design.scales
    free = np.hstack([np.ones((len(z), int(layout.intercept))), z[:, ~layout.penalised]])
    root = np.empty((0, 0))
    if free.size:
        u, s, vt = thin_svd(free)
        free, root = np.ascontiguousarray(u) * np.sqrt(len(z)), vt.T / s * np.sqrt(len(z))
    z = np.ascontiguousarray(z if layout.penalised.all() else z[:, layout.penalised])
    return Standardised(rows, free, z, root, centre, design.scales, layout)
