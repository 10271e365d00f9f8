"""Half the loss of some rows as a function of eta, with each group's intercept at its best."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorlens.data.rows import Rows
from priorlens.distributions.dependence_groups import Groups, group_penalty
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Coefficients

MAX_STEPS = 200
LEAST_CURVATURE = 1e-100


class Profiled(NamedTuple):
    """`eta` includes the groups' intercepts `u`, and `value` their penalty."""

    eta: Vector
    u: Vector
    value: float


@dataclass(frozen=True)
class GLMLoss:
    rows: Rows
    likelihood: GLMLikelihood
    parameters: Parameters
    groups: Groups | None

    @property
    def group_l2(self) -> float:
        return float(group_penalty(self.parameters))

    def halves(self, eta: Vector) -> Vector:
        rows = self.rows
        return rows.weights * self.likelihood.loss(rows.y, eta, self.parameters, rows.precisions) / 2

    def derivatives(self, eta: Vector) -> tuple[Vector, Vector]:
        """The weighted slope and curvature. A floor on the latter keeps their ratio in range, and moves no optimum."""
        given = (self.rows.y, eta, self.parameters, self.rows.precisions)
        slope, curvature = self.likelihood.slope(*given), self.likelihood.curvature(*given)
        floor = 1e-4 * np.abs(slope) * self.likelihood.discrete + LEAST_CURVATURE
        return self.rows.weights * slope, self.rows.weights * np.maximum(curvature, floor)

    def working(self, at: Coefficients) -> Rows:
        """The rows of the least-squares problem that has this loss's gradient and curvature there."""
        rows = self.rows
        eta = self.profiled(rows.eta(at)).eta
        slope, curvature = self.derivatives(eta)
        return rows.fitting(eta - rows.offset + slope / curvature)._replace(precisions=curvature / rows.weights)

    def profiled(self, eta: Vector, near: Profiled | None = None) -> Profiled:
        """Each group takes its own Newton steps, and halves any that raises its loss."""
        if self.groups is None:
            return Profiled(eta, np.empty(0), float(self.halves(eta).sum()))
        codes, l2 = self.groups.pooling.codes, self.group_l2

        def by_group(u: Vector) -> Vector:
            return np.asarray(np.bincount(codes, self.halves(eta + u[codes])) + l2 * u**2 / 2)

        u = np.zeros(len(self.groups.levels)) if near is None else near.u
        values, rounding = by_group(u), 1e-14 * float(np.abs(eta).max())
        for _ in range(MAX_STEPS):
            slope, curvature = (np.bincount(codes, each) for each in self.derivatives(eta + u[codes]))
            step = (slope - l2 * u) / (curvature + l2)
            slack = 1e-9 * (values + float(self.likelihood.unit(self.parameters)) ** 2)
            for _ in range(60):
                if not (worse := ~((tried := by_group(u + step)) <= values + slack)).any():
                    break
                step[worse] /= 2
            u, values = u + step, tried
            if np.abs(step).max() <= rounding + (1e-8 if self.likelihood.convex else 1e-12) * np.abs(u).max():
                break
        return Profiled(eta + u[codes], u, float(values.sum()))
