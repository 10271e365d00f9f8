"""The optimality conditions on the user's own rows, in the user's units.

The solver and PyMC share the factor, the scaling and the way back, so their agreement says nothing of those.
Nothing here uses any of them: it takes its own means, sds and gradient from one pass over the rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.likelihoods import Likelihood
from priorlens.numerics.arrays import EPS, Array, Matrix, Vector
from priorlens.priors import PenalisedPrior
from priorlens.quadratic.design import Layout, Points


class Sums(NamedTuple):
    """Weighted, of z = [x y] less a fixed origin, and of each candidate's slope r of -loss/2 in eta."""

    weight: Array
    z: Array
    z_squared: Array
    r: Array
    r_times_z: Array


def breach_on_rows(
    data: Dataset, layout: Layout, likelihood: Likelihood, prior: PenalisedPrior, alpha: float, points: Points
) -> float:
    """The largest breach by any of the points, over the largest that a gradient can be.

    With s_j the divisor of column j, a minimiser has Σ weight·r·x_j = l2·s_j²·coef_j + l1·s_j·sign(coef_j), where
    the sign of a zero is anything from -1 to 1. With an intercept it also has Σ weight·r = 0.
    """
    origin = np.append(data.rows.x[:1000].mean(axis=0), data.rows.y[:1000].mean())
    coef, intercept = points
    sums = partial(_sums, likelihood, origin, coef, intercept + coef @ origin[:-1])
    total = Sums(*(np.sum(each, axis=0) for each in zip(*data.over_rows(sums), strict=True)))
    weight = float(total.weight)
    mean = origin + total.z / weight
    sd = np.sqrt(np.maximum(total.z_squared / weight - (total.z / weight) ** 2, 0.0))
    mean_residual = total.r / weight
    slope = (total.r_times_z - np.outer(total.r, total.z / weight))[:, :-1]

    if layout.intercept:
        sizes = sd
        rounding = (
            16 * EPS * (np.abs(coef) @ np.abs(mean[:-1]) + abs(mean[-1]))
        )  # an intercept is a difference of such terms
        of_intercept = (np.abs(mean_residual) - rounding) / sd[-1]
    else:
        sizes, slope = np.hypot(sd, mean), slope + weight * np.outer(mean_residual, mean[:-1])
        of_intercept = np.abs(intercept) / sizes[-1]
    divisor = layout.scales
    if divisor is None:
        divisor = np.where(layout.standardize & (sd > 4 * EPS * np.abs(mean)), sd, 1.0)[:-1]
    l1, l2 = prior.penalty(alpha, weight)
    slope -= l2 * layout.penalised * divisor**2 * coef
    bound = l1 * layout.penalised * divisor
    breach = np.where(coef == 0, np.abs(slope) - bound, np.abs(slope - bound * np.sign(coef)))
    return float(np.max([0.0, *of_intercept, (breach / (weight * sizes[:-1] * sizes[-1])).max()]))


def _sums(likelihood: Likelihood, origin: Vector, coef: Matrix, levels: Vector, rows: Rows) -> Sums:
    z, weights = np.column_stack([rows.x, rows.y]) - origin, rows.weights * rows.precisions
    residuals = likelihood.slope(rows.y, coef @ z[:, :-1].T, levels[:, None]) * weights
    return Sums(np.asarray(weights.sum()), weights @ z, weights @ z**2, residuals.sum(axis=1), residuals @ z)
