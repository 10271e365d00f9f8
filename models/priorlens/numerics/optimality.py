"""Judging a candidate minimiser of the objective, whoever found it."""

import numpy as np
from scipy.optimize import linprog, nnls

from priorlens.numerics.arrays import EPS, Indices, Mask, Matrix, Vector
from priorlens.numerics.problem import Penalty, Problem

# A term that moves the fitted values by less than this share of the response is a zero, to rounding.
NEGLIGIBLE = 1e-13


def duality_gap(problem: Problem, penalty: Penalty, w: Vector) -> float:
    """An upper bound on how far the objective at `w` is above its minimum, over the objective at zero."""
    residual, gap = problem.b - problem.a @ w, 0.0
    if not any(penalty):  # a dual point is orthogonal to the columns that have no penalty
        u = problem.given(problem.priors.means).svd.u
        gap, residual = float(np.sum((residual @ u) ** 2)) / 2, residual - u @ (residual @ u)
    l1, l2, centre = penalty.by_term(problem)
    rounding = NEGLIGIBLE * problem.column_norms * np.linalg.norm(problem.b)
    shrink, of_penalty = penalty_gap(l1, l2, w - centre, problem.a.T @ residual, rounding)
    gap += of_penalty + (1 - shrink) ** 2 * float(residual @ residual) / 2
    return max(gap, 0.0) / (problem.total / 2 or 1.0)


def penalty_gap(
    l1: Vector | float, l2: Vector | float, w: Vector, neg_gradient: Vector, rounding: Vector
) -> tuple[float, float]:
    """The factor that makes the residual dual feasible, and then the penalty's part of the duality gap.

    The gradient is taken less its `rounding`, which for a column in very large units can exceed the penalty.
    """
    l1, l2, steepness = np.broadcast_arrays(l1, l2, np.abs(neg_gradient) - rounding)
    smooth, sharp = l2 > 0, (l2 == 0) & (l1 > 0)
    shrink = 1 / float(np.max(steepness[sharp] / l1[sharp], initial=1.0))
    conjugate = np.sum(np.maximum(shrink * steepness - l1, 0)[smooth] ** 2 / (2 * l2[smooth]))
    return shrink, float(l1 @ np.abs(w) + l2 @ w**2 / 2 - shrink * (w @ (neg_gradient * (smooth | sharp))) + conjugate)


def optimality_violation(problem: Problem, penalty: Penalty, w: Vector) -> float:
    """The largest breach of the Karush-Kuhn-Tucker conditions, over the largest that a gradient can be."""
    l1, l2, centre = penalty.by_term(problem)
    neg_gradient, signs = problem.a.T @ (problem.b - problem.a @ w) - l2 * (w - centre), np.sign(w - centre)
    breach = np.where(signs == 0, np.abs(neg_gradient) - l1, np.abs(neg_gradient - l1 * signs))
    breach -= 4 * EPS * l2 * np.abs(centre)  # a narrow prior magnifies the rounding of w
    largest = problem.column_norms * np.sqrt(problem.total)
    return max(float(np.max(breach / np.where(largest > 0, largest, 1.0))), 0.0)


def shortest_equivalent(problem: Problem, penalty: Penalty, w: Vector) -> tuple[Vector, Mask]:
    """Of all points with the fit and objective of the minimiser `w`, the shortest; and where they differ.

    Duplicate columns then share their effect evenly, and the order of the columns does not matter.
    """
    undetermined = np.zeros(len(w), dtype=bool)
    if penalty.l2 > 0:
        return w, undetermined
    if problem.priors.size:
        shared, shortest = problem.shared, w.copy()
        given = problem.given(w[problem.priors.places])
        shortest[shared], undetermined[shared] = shortest_equivalent(given, penalty, w[shared])
        return shortest, undetermined
    if penalty.l1 == 0:
        vt = problem.svd.vt
        if len(vt) == len(w):
            return w, undetermined
        return vt.T @ (vt @ w), np.sum(vt**2, axis=0) < 1 - 1e-9

    neg_gradient = problem.a.T @ (problem.b - problem.a @ w)
    tied = np.flatnonzero((w != 0) | (np.abs(neg_gradient) >= penalty.l1 * (1 - 1e-9)))
    signs = np.where(w != 0, np.sign(w), np.sign(neg_gradient))
    null = _null_space(problem, tied) * signs[tied, None]
    if null.size and not w[tied].all():
        tied = tied[_can_be_nonzero(null, w[tied] == 0)]
        null = _null_space(problem, tied) * signs[tied, None]
    if not null.size:
        return w, undetermined
    moves = np.linalg.norm(null, axis=1) > 1e-7
    tied, null = tied[moves], null[moves]
    # Along a direction that keeps the fit, the 1-norm changes by (signs · direction): it must not.
    if np.abs(null.sum(axis=0)).max() > 1e-6:
        return w, undetermined
    undetermined[tied] = True
    shortest = w.copy()
    shortest[tied] = signs[tied] * _shortest_nonnegative(np.abs(w[tied]), null)
    return shortest, undetermined


def _null_space(problem: Problem, terms: Indices) -> Matrix:
    """An orthonormal basis of the changes to these coefficients that leave the fitted values as they are."""
    if len(terms) == 0:
        return np.empty((0, 0))
    norms = problem.column_norms[terms]
    _, s, vt = np.linalg.svd(problem.a[:, terms] / norms)
    return np.linalg.qr(vt[np.sum(s > 1e-11 * s[0]) :].T / norms[:, None]).Q


def _can_be_nonzero(null: Matrix, zero: Mask) -> Mask:
    """The non-zero terms, and the zeros that some direction raises while it lowers no other zero."""
    count, directions = int(zero.sum()), null.shape[1]
    raised = linprog(
        np.append(np.zeros(directions), -np.ones(count)),
        A_ub=np.hstack([-null[zero], np.eye(count)]),
        b_ub=np.zeros(count),
        bounds=[(-1e4, 1e4)] * directions + [(0, 1)] * count,
    ).x[directions:]
    possible = ~zero
    possible[zero] = raised > 1e-3
    return possible


def _shortest_nonnegative(sizes: Vector, null: Matrix) -> Vector:
    """Minimise ‖v‖ over v = sizes + null t ≥ 0, by Lawson and Hanson's least-distance programming."""
    unit = sizes.max() or 1.0
    base = (sizes - null @ (null.T @ sizes)) / unit
    system = np.vstack([null.T, -base])
    target = np.append(np.zeros(null.shape[1]), 1.0)
    residual = system @ nnls(system, target)[0] - target
    shortest = base - null @ residual[:-1] / residual[-1]
    return np.where(shortest > 1e-11, shortest * unit, 0.0)
