"""The optimality conditions on the user's own rows, in the user's units.

The solver and PyMC share the factor, the scaling and the way back, so their agreement says nothing of those.
Nothing here uses any of them: it takes its own means, sds and gradient from one pass over the rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.registry import dependence_of
from priorlens.numerics.arrays import EPS, Array, Matrix, Vector
from priorlens.numerics.design import Coefficients, Layout


class Sums(NamedTuple):
    """Weighted, of z = [x y] less a fixed origin, and of each candidate's slope r of -loss/2 in eta."""

    weight: Array
    z: Array
    z_squared: Array
    r: Array
    r_times_z: Array
    of_groups: Array


class Held(NamedTuple):
    """The likelihood, the parameters that the mode holds and, for each candidate, the intercepts of any groups."""

    likelihood: Likelihood
    parameters: Parameters
    latent: Matrix | None


def breach_on_rows(
    data: Dataset, layout: Layout, held: Held, prior: PenalisedPrior, alpha: float, points: Coefficients
) -> float:
    """The largest breach by any of the points, over the largest that a gradient can be.

    With s_j the divisor of column j, a minimiser has Σ weight·r·x_j = l2·s_j²·coef_j + l1·s_j·sign(coef_j), where
    the sign of a zero is anything from -1 to 1. With an intercept it also has Σ weight·r = 0, and in each group that
    sum is u·(sigma/group_sd)². Under AR(1) noise, r is the residuals times their precision matrix. A term
    that has its own prior is measured from its mean, and has sigma² times that prior's slope on the right.
    """
    origin = np.append(data.rows.x[:1000].mean(axis=0), data.rows.take(slice(1000)).response.mean())
    coef, intercept = points
    sums = partial(_sums, held, origin, coef, intercept + coef @ origin[:-1])
    parts = data.over_rows(sums) if dependence_of(data.encoding) is None else [sums(data.rows)]
    total = Sums(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))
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
    if layout.factors is not None:
        divisor = divisor * layout.factors**prior.factor_power
    l1, l2 = prior.penalty(alpha, weight)
    bound, curvature, centre = l1 * layout.penalised * divisor, l2 * layout.penalised * divisor**2, 0 * divisor
    places, means, scales, is_laplace = layout.priors
    variance = float(held.likelihood.unit(held.parameters)) ** 2
    bound[places], curvature[places] = is_laplace * variance / scales, ~is_laplace * variance / scales**2
    centre[places] = means
    coef = coef - centre
    slope -= curvature * coef
    breach = np.where(coef == 0, np.abs(slope) - bound, np.abs(slope - bound * np.sign(coef)))
    breach -= 4 * EPS * curvature * np.abs(centre)
    return float(
        np.max([total.of_groups / sizes[-1], *of_intercept, (breach / (weight * sizes[:-1] * sizes[-1])).max()])
    )


def _sums(held: Held, origin: Vector, coef: Matrix, levels: Vector, rows: Rows) -> Sums:
    (likelihood, parameters, u), breach = held, 0.0
    z, weights = np.column_stack([rows.x, rows.response]) - origin, rows.weights * rows.precisions
    eta = coef @ z[:, :-1].T + rows.offset + (u[:, rows.group] if u is not None and "group_sd" in parameters else 0.0)
    residuals = likelihood.slope(rows.y, eta, parameters, rows.precisions, levels[:, None]) * rows.weights
    if "rho" in parameters:
        rho, roots = parameters["rho"], np.sqrt(rows.precisions)
        noise, r = residuals / roots, rho ** np.diff(rows.place)
        shocks = (noise[:, 1:] - r * noise[:, :-1]) / (1 - r**2)
        residuals = (1 - rho**2) * roots * (np.hstack([noise[:, :1], shocks]) - np.pad(r * shocks, [(0, 0), (0, 1)]))
    elif u is not None:
        l2 = (likelihood.unit(parameters) / parameters["group_sd"]) ** 2
        sums = np.array([np.bincount(rows.group, each) for each in residuals])
        breach = np.max(np.abs(sums - l2 * u) / (np.bincount(rows.group, weights) + l2))
    totals = (weights.sum(), weights @ z, weights @ z**2, residuals.sum(axis=1), residuals @ z, breach)
    return Sums(*map(np.asarray, totals))
