"""What a point estimate would have predicted for a row, had that row been left out."""

import numpy as np

from priorlens.data.rows import Rows
from priorlens.fitting.model import Model
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.design import Coefficients, Design
from priorlens.numerics.problem import Penalty, thin_svd
from priorlens.numerics.threads import blocks


def hat_root(design: Design, penalty: Penalty, w: Vector) -> Matrix:
    """B such that the fit, with its signs held, has the hat matrix (ZB)(ZB)ᵀ on its non-zero columns Z."""
    if not w.any():
        return np.empty((0, 0))
    _, s, vt = design.problem.svd if w.all() else thin_svd(design.problem.a[:, w != 0])
    return np.asarray(vt.T / np.sqrt(s**2 + penalty.l2))


def left_out_residuals(
    rows: Rows, design: Design, penalty: Penalty, w: Vector, weights: Vector | float = 1.0
) -> Vector:
    """Each row's residual / (1 - leverage), which is its residual had this much of its weight been left out.

    That is exact for Ridge, and for the Lasso while no term changes sign.
    """
    layout, root = design.layout, hat_root(design, penalty, w)
    coef, intercept = design.to_user(w[None].copy())
    centre = design.factor.mean[:-1] * layout.intercept
    active, exempt = np.flatnonzero(layout.penalised)[w != 0], np.flatnonzero(~layout.penalised)
    leverage = np.full(len(rows.y), layout.intercept / design.problem.weight)
    for part in blocks(len(rows.y), 10_000):
        z, free = ((rows.x[part][:, terms] - centre[terms]) / design.scales[terms] for terms in (active, exempt))
        free = free @ design.free_root
        z -= free @ design.free_cross[:, w != 0]
        leverage[part] += np.sum(free**2, axis=1) + np.sum((z @ root) ** 2, axis=1)
    left_out = weights * rows.precisions
    return np.asarray((rows.y - rows.x @ coef[0] - intercept[0]) / np.maximum(1 - leverage * left_out, 1e-12))


def left_out_eta(model: Model, rows: Rows, weights: Vector | float, penalty: Penalty, mode: Coefficients) -> Vector:
    """Each row's left-out eta under any likelihood, through its quadratic model at the mode (Rad and Maleki 2020)."""
    design, working = model.quadratic(mode), model.working(rows, mode)
    residuals = left_out_residuals(working, design, penalty, design.to_fitted(mode.coef[0]), weights)
    return rows.offset + working.y - residuals
