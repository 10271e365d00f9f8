"""Minimise -log likelihood + l1 ‖w‖₁ + l2 ‖w‖²/2 for a likelihood known only by its row-wise derivatives.

Each step minimises the penalty plus a quadratic model of the likelihood on a working set of terms (Lee, Sun and
Saunders 2014), which is a least-squares problem for the other solvers. θ is as in `Standardised`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.optimize import linprog

from priorlens.data.standardised import Standardised
from priorlens.likelihoods import RowWiseLikelihood
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.quadratic.optimality import NEGLIGIBLE, penalty_gap
from priorlens.quadratic.problem import Penalty
from priorlens.solvers.coordinate_descent import LONGEST_STEP, lasso_path

MAX_STEPS = 100
EXACT, ROUGH = 1e-14, 1e-6
NO_PENALTY = Penalty(0.0, 0.0)


def newton_path(
    rows: Standardised, likelihood: RowWiseLikelihood, penalties: Sequence[Penalty], tolerance: float = EXACT
) -> Matrix:
    """A θ for each penalty, in the order given, with a duality gap below `tolerance` times the objective at zero."""
    null, free = null_fit(rows, likelihood), rows.free_size
    thetas = np.empty((len(penalties), len(null)))
    sparse, smooth = null, None
    reached = float(np.abs(rows.weights * likelihood.slope(rows.y, rows.eta(null)) @ rows.z).max())
    for index in sorted(range(len(penalties)), key=penalties.__getitem__, reverse=True):
        l1, l2 = penalty = penalties[index]
        if l1 == 0:
            smooth = np.append(null[:free], np.zeros(len(rows.svd.s))) if smooth is None else smooth
            smooth = minimise(rows.rotated, likelihood, penalty, smooth, tolerance)
            thetas[index] = np.append(smooth[:free], smooth[free:] @ rows.svd.vt)
            continue
        while (reached := max(l1, LONGEST_STEP * reached)) > l1:
            sparse = minimise(rows, likelihood, Penalty(reached, l2), sparse, ROUGH)
        thetas[index] = sparse = minimise(rows, likelihood, penalty, sparse, tolerance)
    return thetas


def null_fit(rows: Standardised, likelihood: RowWiseLikelihood) -> Vector:
    """The θ with w = 0."""
    free = minimise(replace(rows, z=rows.z[:, :0]), likelihood, NO_PENALTY, np.zeros(rows.free_size), EXACT)
    return np.append(free, np.zeros(rows.z.shape[1]))


def minimise(
    rows: Standardised, likelihood: RowWiseLikelihood, penalty: Penalty, start: Vector, tolerance: float
) -> Vector:
    """From `start`. A gap is the square of an error, so an exact solve also waits for its steps to vanish."""
    free, theta, eta = rows.free_size, start, rows.eta(start)
    unit, last_step = _loss(rows, likelihood, np.zeros(len(eta))), np.inf
    objective = _loss(rows, likelihood, eta) + float(penalty.value(theta[free:]))
    for _ in range(MAX_STEPS if len(theta) else 0):
        slope, curvature = working_derivatives(rows.y, rows.weights, likelihood, eta)
        neg_gradient = slope @ rows.z
        if any(penalty) and (tolerance > EXACT or last_step < 1e-7):
            if _gap(rows, likelihood, penalty, theta, eta, slope, curvature) <= tolerance * unit:
                break
        elif last_step < 1e-9:
            break
        working = _working_set(theta[free:], neg_gradient, rows.column_norms, penalty.l1)
        z = rows.z if len(working) == rows.z.shape[1] else rows.z[:, working]
        step = np.zeros(len(theta))
        step[:free], step[free + working] = _newton_step(rows.free, z, slope, curvature, theta[free + working], penalty)
        change = rows.free @ step[:free] + z @ step[free + working]
        for length in 0.5 ** np.arange(40):
            tried = _loss(rows, likelihood, eta + length * change) + float(
                penalty.value((theta + length * step)[free:])
            )
            if tried <= objective * (1 + 1e-13):
                break
        theta, eta, objective = theta + length * step, eta + length * change, tried
        last_step = length * float(np.abs(change).max()) / max(float(np.abs(eta).max()), 1.0)
        if last_step < 1e-13:
            break
    return theta


def working_derivatives(
    y: Vector, weights: Vector, likelihood: RowWiseLikelihood, eta: Vector
) -> tuple[Vector, Vector]:
    """The weighted slope and curvature. A floor on the latter keeps their ratio in range, and moves no optimum."""
    slope = likelihood.slope(y, eta)
    return weights * slope, weights * np.maximum(likelihood.curvature(y, eta), 1e-4 * np.abs(slope) + 1e-100)


def duality_gap(rows: Standardised, likelihood: RowWiseLikelihood, penalty: Penalty, theta: Vector) -> float:
    """An upper bound on how far the objective at θ is above its minimum, over the objective at zero."""
    eta = rows.eta(theta)
    if not any(penalty):  # every term is then free
        rows, theta = replace(rows, free=np.hstack([rows.free, rows.rotated.z]), z=rows.z[:, :0]), theta[:0]
    gap = _gap(rows, likelihood, penalty, theta, eta, *working_derivatives(rows.y, rows.weights, likelihood, eta))
    return max(gap, 0.0) / _loss(rows, likelihood, np.zeros(len(eta)))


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


def _loss(rows: Standardised, likelihood: RowWiseLikelihood, eta: Vector) -> float:
    return -float(rows.weights @ likelihood.log_density(rows.y, eta, {}, rows.weights))


def _gap(
    rows: Standardised,
    likelihood: RowWiseLikelihood,
    penalty: Penalty,
    theta: Vector,
    eta: Vector,
    slope: Vector,
    curvature: Vector,
) -> float:
    """The dual point is the slope, made orthogonal to the free terms and then shrunk until it is feasible."""
    weighted = rows.free * curvature[:, None]
    dual = slope - weighted @ np.linalg.lstsq(weighted.T @ rows.free, slope @ rows.free)[0]
    shrink, gap = 1.0, 0.0
    if any(penalty):
        rounding = NEGLIGIBLE * rows.column_norms * np.linalg.norm(slope)
        shrink, gap = penalty_gap(penalty, theta[rows.free_size :], dual @ rows.z, rounding)
    return gap + float(rows.weights @ likelihood.dual_gap(rows.y, eta, shrink * dual / rows.weights))


def _working_set(w: Vector, neg_gradient: Vector, norms: Vector, l1: float) -> Indices:
    """The support, and about as many again of the zeros that most violate optimality."""
    if l1 == 0:
        return np.arange(len(w))
    violators = np.flatnonzero((w == 0) & (np.abs(neg_gradient) > l1))
    urgency = (np.abs(neg_gradient[violators]) - l1) / norms[violators]
    return np.union1d(np.flatnonzero(w), violators[np.argsort(-urgency)[: max(20, int(np.count_nonzero(w)))]])


def _newton_step(
    free: Matrix, z: Matrix, slope: Vector, curvature: Vector, w: Vector, penalty: Penalty
) -> tuple[Vector, Vector]:
    """The changes in β and in w that minimise the quadratic model. β is eliminated first."""
    roots = np.sqrt(curvature)[:, None]
    f, a, residual = roots * free, roots * z, slope / roots[:, 0]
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
