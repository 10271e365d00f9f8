"""Minimise loss/2 + l1 ‖w‖₁ + l2 ‖w‖²/2 for a likelihood known only by its row-wise derivatives.

Each step minimises the penalty plus a quadratic model of the likelihood on a working set of terms (Lee, Sun and
Saunders 2014), which is a least-squares problem for the other solvers. θ is as in `Standardised`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.optimize import linprog

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence_groups import Pooling
from priorlens.distributions.likelihood_glm import Observed
from priorlens.numerics.arrays import EPS, Indices, Mask, Matrix, Vector
from priorlens.numerics.optimality import NEGLIGIBLE, penalty_gap
from priorlens.numerics.problem import Penalty
from priorlens.solvers.glm_loss import LEAST_CURVATURE, GLMLoss, Profiled
from priorlens.solvers.glm_path import follow_path
from priorlens.solvers.ridge_lasso import LONGEST_STEP, lasso_path

MAX_STEPS = 300
EXACT, ROUGH = 1e-14, 1e-6
LONG_PATH = 4
NO_PENALTY = Penalty(0.0, 0.0)


def newton_path(
    rows: Standardised,
    loss: GLMLoss,
    penalties: Sequence[Penalty],
    tolerance: float = EXACT,
    near: Vector | None = None,
) -> tuple[Matrix, Mask]:
    """A θ for each penalty, in the order given, with a duality gap below about `tolerance` times the objective at zero.

    It also says where a Lasso may have other minimisers.

    A loss that is not convex is given a θ `near` the minima that are wanted. The path then climbs from the least
    penalty.
    """
    free, thetas = rows.free_size, np.empty((len(penalties), rows.free_size + rows.z.shape[1]))
    sparse, smooth, reached = null_fit(rows, loss) if near is None else near, None, 0.0
    if near is None and len(rows.z) < 10 * rows.z.shape[1]:  # otherwise Newton steps need no gentle start
        reached = float(np.abs(loss.derivatives(loss.profiled(rows.eta(sparse)).eta)[0] @ rows.z).max())
    start, tied = sparse, np.array([l1 > 0 and l2 == 0 for l1, l2 in penalties])
    order = sorted(range(len(penalties)), key=penalties.__getitem__, reverse=near is None)
    is_long = near is None and loss.groups is None and len(order) >= LONG_PATH and tied.all()
    while order:
        index = order.pop(0)
        l1, l2 = penalty = penalties[index]
        if l1 == 0:
            smooth = np.append(start[:free], rows.svd.vt @ start[free:]) if smooth is None else smooth
            smooth = minimise(rows.rotated, loss, penalty, smooth, tolerance)
            thetas[index] = np.append(smooth[:free], smooth[free:] @ rows.svd.vt)
            continue
        while (reached := max(l1, LONGEST_STEP * reached)) > l1:
            sparse = minimise(rows, loss, Penalty(reached, l2), sparse, ROUGH)
        thetas[index] = sparse = minimise(rows, loss, penalty, sparse, tolerance)
        if is_long and order:
            found, ties = _followed(rows, loss, np.array([penalties[k].l1 for k in order]), sparse, tolerance)
            done, order = order[: len(found)], order[len(found) :]
            if done:
                thetas[done], tied[done], sparse, reached = found, ties, found[-1], penalties[done[-1]].l1
    return thetas, tied


def _followed(rows: Standardised, loss: GLMLoss, l1: Vector, start: Vector, tolerance: float) -> tuple[Matrix, Mask]:
    """The θs and their ties, as far as the compiled path gets."""
    observed = Observed.of(rows.rows)
    aux_params = np.array([*loss.parameters.values()], dtype=float)
    thetas, tied = np.empty((len(l1), len(start))), np.empty(len(l1), dtype=bool)
    given = (loss.likelihood.compiled(observed), observed, aux_params, rows.columns, rows.free_size)
    precision = (1e-11 if tolerance <= EXACT else 1e-3) * len(observed.y) ** 0.25
    count = follow_path(*given, rows.eta(start), start.copy(), l1, precision, thetas, tied)
    return thetas[:count], tied[:count]


def null_fit(rows: Standardised, loss: GLMLoss) -> Vector:
    """The θ with w = 0."""
    free = minimise(replace(rows, z=rows.z[:, :0]), loss, NO_PENALTY, _level(rows, loss), EXACT)
    return np.append(free, np.zeros(rows.z.shape[1]))


def minimise(rows: Standardised, loss: GLMLoss, penalty: Penalty, start: Vector, tolerance: float) -> Vector:
    """From `start`. A gap is the square of an error, so an exact solve also waits for its steps to vanish."""
    free, theta, eta = rows.free_size, start, rows.eta(start)
    at, unit, last_step = loss.profiled(eta), _at_zero(rows, loss), np.inf
    objective, convex = at.value + float(penalty.value(theta[free:])), loss.likelihood.convex
    if len(theta) == 0:
        return theta
    if convex:
        max_steps, shortest_step = 100, 1e-9
    else:
        max_steps, shortest_step = MAX_STEPS, 1e-3 if tolerance > EXACT else 1e-12
    for _ in range(max_steps):
        slope, curvature = loss.derivatives(at.eta)
        if convex and any(penalty) and (tolerance > EXACT or last_step < 1e-7):
            if _gap(rows, loss, penalty, theta, at, slope, curvature) <= tolerance * unit:
                break
        elif last_step < shortest_step:
            break
        working = _working_set(theta[free:], slope @ rows.z, rows.column_norms, penalty.l1)
        z = rows.z if len(working) == rows.z.shape[1] else rows.z[:, working]
        step = np.zeros(len(theta))
        step[:free], step[free + working] = _newton_step(
            *_whitened(loss, at, rows.free, z, slope, curvature), theta[free + working], penalty
        )
        change = rows.free @ step[:free] + z @ step[free + working]
        # Near the minimum a step gains less than the loss's own rounding.
        slack = 1e-13 * objective + 4 * EPS * float(
            np.abs(at.eta) @ (np.abs(slope) + curvature * loss.likelihood.discrete)
        )
        for length in 0.5 ** np.arange(40):
            new = loss.profiled(eta + length * change, at)
            if (tried := new.value + float(penalty.value((theta + length * step)[free:]))) <= objective + slack:
                break
        theta, eta, at, objective = theta + length * step, eta + length * change, new, tried
        size = float(np.ptp(eta)) + 1e-3 * float(np.abs(eta).max()) + float(loss.likelihood.unit(loss.parameters))
        if (last_step := length * float(np.abs(change).max()) / size) < 1e-13:
            break
    return theta


def duality_gap(rows: Standardised, loss: GLMLoss, penalty: Penalty, theta: Vector) -> float:
    """An upper bound on how far the objective at θ is above its minimum, over the objective at zero."""
    at, unit = loss.profiled(rows.eta(theta)), _at_zero(rows, loss)
    if not any(penalty):  # every term is then free
        rows = replace(rows, free=np.hstack([rows.free, rows.rotated.z]), z=rows.z[:, :0])
        theta = theta[:0]
    return max(_gap(rows, loss, penalty, theta, at, *loss.derivatives(at.eta)), 0.0) / unit


def separating(columns: Matrix, recession: Vector, costs: Vector) -> Vector | None:
    """The cheapest combination of columns along which no row's density falls and some rise, if there is one."""
    signed, bounded = columns[recession != 0] * recession[recession != 0, None], columns[recession == 0]
    equalities = np.vstack([signed.mean(axis=0), bounded])
    solved = linprog(
        np.tile(costs, 2),
        A_ub=np.hstack([-signed, signed]),
        b_ub=np.zeros(len(signed)),
        A_eq=np.hstack([equalities, -equalities]),
        b_eq=np.arange(len(equalities)) == 0,
    )
    return np.asarray(solved.x[: len(costs)] - solved.x[len(costs) :]) if solved.success else None


def _level(rows: Standardised, loss: GLMLoss) -> Vector:
    return rows.at_level(loss.likelihood.level(rows.rows))


def _at_zero(rows: Standardised, loss: GLMLoss) -> float:
    return float(loss.halves(rows.rows.offset + rows.free @ _level(rows, loss)).sum()) or 1.0


def _gap(
    rows: Standardised, loss: GLMLoss, penalty: Penalty, theta: Vector, at: Profiled, slope: Vector, curvature: Vector
) -> float:
    """The dual point is the slope, made orthogonal to the free terms and then shrunk until it is feasible."""
    weights = rows.rows.weights
    # A row whose slope has underflowed is at the edge of what is feasible, and must not be moved.
    weighted = rows.free * np.where(curvature > 2 * LEAST_CURVATURE * weights, curvature, 0.0)[:, None]
    dual = slope - weighted @ np.linalg.lstsq(weighted.T @ rows.free, slope @ rows.free)[0]
    shrink, gap = 1.0, 0.0
    if any(penalty):
        rounding = NEGLIGIBLE * rows.column_norms * np.linalg.norm(slope)
        shrink, gap = penalty_gap(*penalty, theta[rows.free_size :], dual @ rows.z, rounding)
    if loss.groups is not None:
        misfit = loss.group_l2 * at.u - shrink * np.bincount(loss.groups.pooling.codes, dual)
        gap += float(misfit @ misfit) / (2 * loss.group_l2)
    observed_rows, slopes = rows.rows, shrink * dual / weights
    return gap + float(
        weights @ loss.likelihood.dual_gap(observed_rows.y, at.eta, slopes, loss.parameters, observed_rows.precisions)
    )


def _whitened(
    loss: GLMLoss, at: Profiled, free: Matrix, z: Matrix, slope: Vector, curvature: Vector
) -> tuple[Matrix, Matrix, Vector]:
    """The free columns, the others and the residual of the quadratic model, with any groups eliminated."""
    if loss.groups is None:
        roots = np.sqrt(curvature)[:, None]
        return roots * free, roots * z, slope / roots[:, 0]
    codes = loss.groups.pooling.codes
    all_of = Pooling(codes, curvature).whiten(
        np.column_stack([free, z, slope / curvature + at.u[codes]]), loss.group_l2
    )
    return all_of[:, : free.shape[1]], all_of[:, free.shape[1] : -1], all_of[:, -1]


def _working_set(w: Vector, neg_gradient: Vector, norms: Vector, l1: float) -> Indices:
    """The support, and about as many again of the zeros that most violate optimality."""
    if l1 == 0:
        return np.arange(len(w))
    violators = np.flatnonzero((w == 0) & (np.abs(neg_gradient) > l1))
    urgency = (np.abs(neg_gradient[violators]) - l1) / norms[violators]
    return np.union1d(np.flatnonzero(w), violators[np.argsort(-urgency)[: max(20, int(np.count_nonzero(w)))]])


def _newton_step(f: Matrix, a: Matrix, residual: Vector, w: Vector, penalty: Penalty) -> tuple[Vector, Vector]:
    """The changes in β and in w that minimise ‖residual - fβ - aw‖²/2 plus the penalty. β is eliminated first."""
    solve_free = np.linalg.pinv(f.T @ f, hermitian=True)
    follow, free_step = solve_free @ (f.T @ a), solve_free @ (residual @ f)
    if len(w) == 0:
        return free_step, w
    a -= f @ follow
    if len(w) < len(a) or penalty.l1 == 0:
        # Damping keeps the factor regular when terms are collinear. The gradient is exact, so no optimum moves.
        gram = a.T @ a
        gram.flat[:: len(w) + 1] += 1e-12 * gram.diagonal() + 1e-100 + (penalty.l1 == 0) * penalty.l2
        neg_gradient, a = residual @ a, scipy.linalg.cholesky(gram, check_finite=False)
        if penalty.l1 == 0:
            step = scipy.linalg.cho_solve((a, False), neg_gradient - penalty.l2 * w, check_finite=False)
            return free_step - follow @ step, step
        residual = scipy.linalg.solve_triangular(a, neg_gradient, trans="T", check_finite=False)
    step = lasso_path(a, a @ w + residual, np.array([penalty.l1]), np.array([penalty.l2]), start=w)[0] - w
    return free_step - follow @ step, step
