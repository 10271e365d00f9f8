"""The exact minimiser on a Lasso's support, from a Cholesky factor that follows the support as it changes.

Coordinate descent finds the non-zero terms quickly but crawls to their values when columns are correlated.
With the signs fixed the objective is quadratic, so one solve finishes the job.

`columns` holds a column of A in each row. Functions that change the support return its new size.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.linalg import add_multiple, count_nonzero, dot, largest, solve_lower, solve_lower_transposed


class Support(NamedTuple):
    """For the first k of `terms`, `lower` is the Cholesky factor of AᵀA + l2 I; `member` marks them."""

    terms: Indices
    member: Mask
    lower: Matrix


@compiled
def empty_support(size: int, capacity: int) -> Support:
    return Support(np.zeros(capacity + 1, np.intp), np.zeros(size, np.bool_), np.zeros((capacity + 1, capacity + 1)))


@compiled
def remove(support: Support, size: int, position: int) -> int:
    """Drop one term, and make the factor triangular again by Givens rotations."""
    terms, member, lower = support
    member[terms[position]] = False
    for i in range(position, size - 1):
        terms[i] = terms[i + 1]
        for k in range(i + 2):
            lower[i, k] = lower[i + 1, k]
    for k in range(position, size - 1):
        length = math.hypot(lower[k, k], lower[k, k + 1])
        cos, sin = lower[k, k] / length, lower[k, k + 1] / length
        for i in range(k, size - 1):
            left, right = lower[i, k], lower[i, k + 1]
            lower[i, k], lower[i, k + 1] = cos * left + sin * right, cos * right - sin * left
    return size - 1


@compiled
def remove_zeros(support: Support, size: int, w: Vector) -> int:
    for position in range(size - 1, -1, -1):
        if w[support.terms[position]] == 0:
            size = remove(support, size, position)
    return size


@compiled
def admit(
    support: Support, size: int, term: int, columns: Matrix, l1: float, l2: float, w: Vector, residual: Vector
) -> int:
    """Add a non-zero term. If others span its column, first trade among them until one of them is zero."""
    terms, member, lower = support
    column = columns[term]
    square = dot(column, column) + l2
    while w[term] != 0:
        row = lower[size, :size]
        for k in range(size):
            row[k] = dot(columns[terms[k]], column)
        solve_lower(lower, row)
        terms[size] = term
        pivot = square - dot(row, row)
        if pivot < 1e-6 * square:  # the subtraction has cancelled: measure what is left of the column directly
            direction = np.zeros(size + 1)
            direction[size] = 1.0
            add_multiple(direction, -1.0, row)
            solve_lower_transposed(lower, direction[:size])
            change = np.zeros(len(column))
            for k in range(size + 1):
                add_multiple(change, direction[k], columns[terms[k]])
            pivot = dot(change, change) + l2 * dot(direction, direction)
            if pivot < 1e-17 * square or size + 1 == len(terms):
                slope = -dot(change, residual)
                for k in range(size + 1):
                    slope += direction[k] * (l1 * np.sign(w[terms[k]]) + l2 * w[terms[k]])
                # A level direction may lead nowhere, but shrinking the new term always ends at its zero.
                level = abs(slope) < 1e-9 * l1
                for turn in (-np.sign(w[term] if level else slope), -1.0):
                    for k in range(size + 1):
                        direction[k] *= turn
                    if _advance(terms[: size + 1], direction, np.inf, columns, w, residual):
                        break
                size = remove_zeros(support, size, w)
                continue
        lower[size, size] = math.sqrt(pivot)
        member[term] = True
        return size + 1
    return size


@compiled
def minimise(support: Support, size: int, columns: Matrix, l1: float, l2: float, w: Vector, residual: Vector) -> int:
    """Newton steps on the support, dropping each term that would change sign, until a step is whole."""
    while size > 0:
        terms = support.terms[:size]
        step = np.empty(size)
        for k, term in enumerate(terms):
            step[k] = dot(columns[term], residual) - l1 * np.sign(w[term]) - l2 * w[term]
        solve_lower(support.lower, step)
        solve_lower_transposed(support.lower, step)
        if not _advance(terms, step, 1.0, columns, w, residual):
            break
        size = remove_zeros(support, size, w)
    return size


@compiled
def _advance(terms: Indices, step: Vector, most: float, columns: Matrix, w: Vector, residual: Vector) -> bool:
    """Go `most` times `step`, or stop where a term reaches zero. Says whether one did."""
    length, blocker = most, -1
    for k, term in enumerate(terms):
        if step[k] * w[term] < 0 and -w[term] / step[k] <= length:
            length, blocker = -w[term] / step[k], k
    if length == np.inf:
        return False
    for k, term in enumerate(terms):
        change = -w[term] if k == blocker else length * step[k]
        w[term] += change
        add_multiple(residual, -change, columns[term])
    return blocker >= 0


@compiled
def working_set(l1: float, w: Vector, neg_gradient: Vector, norms: Vector, size: int) -> Indices:
    """The support, and about as many again of the zeros that are closest to entering it."""
    terms, urgency, count = np.empty(len(w), np.intp), np.empty(len(w)), 0
    for term in range(len(w)):
        if w[term] != 0 or abs(neg_gradient[term]) > 0.8 * l1:
            terms[count] = term
            urgency[count] = np.inf if w[term] != 0 else (abs(neg_gradient[term]) - l1) / norms[term]
            count += 1
    chosen = largest(urgency[:count], size + max(20, size))
    for k in range(len(chosen)):
        chosen[k] = terms[chosen[k]]
    return chosen


@compiled
def any_zero_violates(working: Indices, columns: Matrix, slack: Vector, l1: float, w: Vector, residual: Vector) -> bool:
    for term in working:  # noqa: SIM110  (numba does not compile any() over a generator)
        if w[term] == 0 and abs(dot(columns[term], residual)) > l1 + slack[term]:
            return True
    return False


@compiled
def follow(
    support: Support, size: int, working: Indices, columns: Matrix, l1: float, l2: float, w: Vector, residual: Vector
) -> int:
    """Make the support that of w again, after its `working` terms have changed. Gives -1 if it has no capacity to."""
    size = remove_zeros(support, size, w)
    if l2 > 0 and count_nonzero(w) >= len(support.terms):
        return -1
    for term in working:
        if w[term] != 0 and not support.member[term]:
            size = admit(support, size, term, columns, l1, l2, w, residual)
    return size
