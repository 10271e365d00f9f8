"""Ridge in closed form, and the Lasso by coordinate descent. Both minimise ‖b - Aw‖²/2 + l1 ‖w‖₁ + l2 ‖w‖²/2.

The Lasso is solved as by Friedman, Hastie and Tibshirani (2010): soft thresholding of one coefficient at a time, on a
working set, warm-started along a path of penalties. Once the signs are known, `active_set` solves for the values.
`columns` holds a column of A in each row.
"""

import math

import numpy as np

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.linalg import add_multiple, copy, count_nonzero, dot, product
from priorlens.numerics.optimality import NEGLIGIBLE
from priorlens.numerics.problem import ThinSVD
from priorlens.solvers.active_set import (
    Support,
    any_zero_violates,
    empty_support,
    follow,
    minimise,
    remove_zeros,
    working_set,
)

MAX_ROUNDS = 200
# A cold start at a small penalty admits many terms that must then leave, so the path takes steps this long.
LONGEST_STEP = 0.5


def ridge_path(svd: ThinSVD, b: Vector, l2: Vector) -> Matrix:
    """w = V diag(s/(s² + l2)) Uᵀb for each l2, given A = U diag(s) Vᵀ. At 0 it is the shortest least-squares fit."""
    # Forming AᵀA would square the condition number.
    shrinkage = svd.s / (svd.s**2 + l2[:, None])
    return np.asarray((shrinkage * (svd.u.T @ b)) @ svd.vt)


@compiled
def coordinate_descent(
    working: Indices, columns: Matrix, norms: Vector, slack: Vector, l1: float, l2: float, w: Vector, residual: Vector
) -> None:
    """Two passes of w_j ← soft(A_jᵀr + ‖A_j‖²·w_j, l1)/(‖A_j‖² + l2). The second undoes the first's hasty choices.

    `slack` is each gradient's rounding error, within which a term stays at zero.
    """
    for _ in range(2):
        for term in working:
            square = norms[term] ** 2
            partial = dot(columns[term], residual) + square * w[term]
            excess = abs(partial) - l1
            updated = np.sign(partial) * excess / (square + l2) if excess > slack[term] / 2 else 0.0
            if updated != w[term]:
                add_multiple(residual, w[term] - updated, columns[term])
                w[term] = updated


def lasso_path(
    a: Matrix, b: Vector, l1: Vector, l2: Vector, tolerance: float = 1e-14, start: Vector | None = None
) -> Matrix:
    """Minimise ‖b - Aw‖²/2 + l1 ‖w‖₁ + l2 ‖w‖²/2 for each pair of l1 > 0 and l2, given in falling order.

    Each solve stops when the duality gap is below `tolerance` times the objective at zero, or when no
    zero violates optimality and rounding keeps the gap from falling further.
    """
    columns = np.ascontiguousarray(a.T)
    w = np.zeros(len(columns)) if start is None else start.astype(float)
    coef = np.empty((len(l1), len(columns)))
    done, capacity = 0, min(a.shape)
    while done < len(l1):  # only a ridge term lets the support outgrow the number of rows
        done += _path(columns, np.ascontiguousarray(b), l1[done:], l2[done:], tolerance, capacity, w, coef[done:])
        capacity = min(len(w), 2 * capacity + 2)
    return coef


@compiled
def _path(
    columns: Matrix, b: Vector, l1: Vector, l2: Vector, tolerance: float, capacity: int, w: Vector, coef: Matrix
) -> int:
    """From `w`. Gives how many rows of `coef` were filled before the support ran out of `capacity`."""
    support, size, norms, residual = empty_support(len(w), capacity), 0, np.empty(len(w)), b.copy()
    for term in range(len(w)):
        norms[term] = math.sqrt(dot(columns[term], columns[term]))
        if w[term] != 0:
            add_multiple(residual, -w[term], columns[term])
    neg_gradient, reached = np.empty(len(w)), 0.0
    product(columns, residual, neg_gradient)
    if count_nonzero(w) == 0:  # the path then starts at the l1 where the first term enters
        for term in range(len(w)):
            reached = max(reached, abs(neg_gradient[term]))
    for index in range(len(l1)):
        if l2[index] != l2[max(index - 1, 0)]:
            size = 0
            support.member.fill(False)
        while True:
            reached = max(l1[index], LONGEST_STEP * reached)
            size, full = _solve(
                support, size, columns, norms, b, reached, l2[index], w, residual, neg_gradient, tolerance
            )
            if full:
                return index
            if not reached > l1[index]:
                break
        copy(coef[index], w)
    return len(l1)


@compiled
def _solve(
    support: Support,
    size: int,
    columns: Matrix,
    norms: Vector,
    b: Vector,
    l1: float,
    l2: float,
    w: Vector,
    residual: Vector,
    neg_gradient: Vector,
    tolerance: float,
) -> tuple[int, bool]:
    """One penalty. `neg_gradient` is Aᵀ residual on entry and on exit. Also says if the support is full."""
    total, slack, last_gap = dot(b, b), np.zeros(len(w)), np.inf
    add_multiple(slack, NEGLIGIBLE * math.sqrt(total), norms)
    for _ in range(MAX_ROUNDS):
        gap = _duality_gap(l1, l2, w, residual, neg_gradient)
        is_small_or_stalled = last_gap < np.inf and (gap <= tolerance * total / 2 or gap >= last_gap / 2)
        if is_small_or_stalled and _zeros_are_optimal(l1, w, neg_gradient, slack):
            break
        last_gap = gap

        working = working_set(l1, w, neg_gradient, norms, count_nonzero(w))
        size = minimise(support, size, columns, l1, l2, w, residual)  # along a path, this alone is often enough
        size = remove_zeros(support, size, w)
        for _ in range(MAX_ROUNDS):
            if size == count_nonzero(w) and not any_zero_violates(working, columns, slack, l1, w, residual):
                break
            coordinate_descent(working, columns, norms, slack, l1, l2, w, residual)
            size = follow(support, size, working, columns, l1, l2, w, residual)
            if size < 0:
                return size, True
            size = minimise(support, size, columns, l1, l2, w, residual)

        copy(residual, b)  # afresh, so that rounding does not build up along the path
        for term in support.terms[:size]:
            if abs(w[term]) * (norms[term] ** 2 + l2) < slack[term] / 2:
                w[term] = 0.0
            add_multiple(residual, -w[term], columns[term])
        size = remove_zeros(support, size, w)
        product(columns, residual, neg_gradient)
    return size, False


@compiled
def _zeros_are_optimal(l1: float, w: Vector, neg_gradient: Vector, slack: Vector) -> bool:
    optimal = True
    for term in range(len(w)):
        optimal &= (w[term] != 0) | (abs(neg_gradient[term]) <= l1 + slack[term])
    return optimal


@compiled
def _duality_gap(l1: float, l2: float, w: Vector, residual: Vector, neg_gradient: Vector) -> float:
    """The ridge term counts as extra rows of data, which leaves a plain Lasso's gap."""
    steepest, aligned, length = l1, 0.0, 0.0
    for term in range(len(w)):
        net = neg_gradient[term] - l2 * w[term]
        steepest = max(steepest, abs(net))
        aligned += w[term] * net
        length += abs(w[term])
    shrink = l1 / steepest
    return (1 - shrink) ** 2 * (dot(residual, residual) + l2 * dot(w, w)) / 2 + l1 * length - shrink * aligned
