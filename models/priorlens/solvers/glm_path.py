"""A long Lasso path under a convex likelihood, in compiled code. `proximal_newton` is its reference, and its fallback.

Neighbouring penalties have nearly the same curvature. So the weighted columns and their factor are kept for as long as
steps with them, on the exact gradient, shrink quickly enough. A logistic path is 8 to 15 times as fast for it.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.likelihood_glm import CompiledLikelihood, Observed, derivatives, log_likelihood
from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import (
    add_multiple,
    copy,
    dot,
    gathered,
    largest,
    one_norm,
    orthogonalise,
    solve_lower_transposed,
)
from priorlens.numerics.optimality import NEGLIGIBLE
from priorlens.solvers.active_set import Support, admit, empty_support, follow, minimise
from priorlens.solvers.ridge_lasso import coordinate_descent

MAX_STEPS = 60
# A step in eta that is shorter than this cannot raise the objective, so that is not computed.
SAFE_STEP = 0.05


class WeightedColumns(NamedTuple):
    """The design's columns times `roots`, in rows, as `orthogonalise` leaves them; and the penalised ones' `norms`."""

    roots: Vector
    columns: Matrix
    follow: Matrix
    lower: Matrix
    norms: Vector


@compiled
def follow_path(
    likelihood: CompiledLikelihood,
    rows: Observed,
    aux_params: Vector,
    x: Matrix,
    free: int,
    eta: Vector,
    theta: Vector,
    l1: Vector,
    precision: float,
    thetas: Matrix,
    tied: Mask,
) -> int:
    """From θ and its eta, fill a row of `thetas` for each falling `l1`, until one fails. Gives how many it filled.

    `x` has a column of the design in each row, the `free` ones first. Each eta is found to about this `precision`.
    `tied` says where a zero is at the point of entering.
    """
    (count, terms), w = (len(eta), len(x) - free), theta[free:]
    at = WeightedColumns(
        np.empty(count), np.empty(x.shape), np.empty((terms, free)), np.zeros((free, free)), np.empty(terms)
    )
    support, size, columns = empty_support(terms, min(count, terms)), 0, at.columns[free:]
    residual, change, along = np.empty(count), np.empty(count), np.empty(free)
    old_w, excess, slack, is_stale = np.empty(terms), np.empty(terms), np.empty(terms), True
    for index in range(len(l1)):
        last, is_near, is_done, penalty = np.inf, False, False, l1[index]
        for step in range(MAX_STEPS):
            if is_stale:
                _weigh(likelihood, rows, aux_params, x, eta, at)
            _working_residual(likelihood, rows, aux_params, eta, at.roots, residual)
            copy(change, residual)
            copy(old_w, w)
            for k in range(free):
                along[k] = dot(at.columns[k], residual)
                add_multiple(residual, -along[k], at.columns[k])
            if is_stale:
                size = _factor(support, columns, penalty, w, residual)
            size, violators = minimise(support, size, columns, penalty, 0.0, w, residual), 0
            if step == 0 or is_near:
                violators, tied[index] = _violations(columns, at.norms, penalty, w, residual, slack, excess)
            if violators > 0:
                working = largest(excess, min(violators, 20 + size // 4))
                coordinate_descent(working, columns, at.norms, slack, penalty, 0.0, w, residual)
                size = follow(support, size, working, columns, penalty, 0.0, w, residual)
                size, last = minimise(support, size, columns, penalty, 0.0, w, residual), np.inf
            length = _change_in_eta(at.roots, residual, change)
            if not length < SAFE_STEP:
                copy(residual, eta)
                add_multiple(residual, 1.0, change)
                gain = log_likelihood(likelihood, rows, residual, aux_params) - log_likelihood(
                    likelihood, rows, eta, aux_params
                )
                if not gain >= penalty * (one_norm(w) - one_norm(old_w)):
                    if is_stale:
                        return index
                    copy(w, old_w)
                    is_stale, is_near = True, False
                    continue
            add_multiple(eta, 1.0, change)
            if free:
                for term in range(terms):
                    if w[term] != old_w[term]:
                        add_multiple(along, old_w[term] - w[term], at.follow[term])
            solve_lower_transposed(at.lower, along)
            add_multiple(theta[:free], 1.0, along)
            rate = min(length / last, 0.99) if last < np.inf else 0.1
            is_done = is_near and violators == 0 and length * rate < precision
            if is_done:
                break
            # New weights cost about as much as so many steps.
            remaining = math.log(precision / length) / math.log(rate) if length > precision else 0.0
            is_stale = last < np.inf and remaining > 5 + size / 16 + terms / (2 * size + 20)
            is_near, last = remaining < 2, length
        if not is_done:
            return index
        copy(thetas[index], theta)
        is_stale = False
    return len(l1)


@vectorised
def _violations(
    columns: Matrix, norms: Vector, l1: float, w: Vector, residual: Vector, slack: Vector, excess: Vector
) -> tuple[int, bool]:
    """Write each gradient's rounding, and its `excess` over l1. Counts the zeros that should enter, and notes a tie."""
    np.dot(columns, residual, excess)
    rounding, count, near = NEGLIGIBLE * math.sqrt(dot(residual, residual)), 0, 0
    for j in range(len(w)):
        slack[j] = rounding * norms[j]
        excess[j] = abs(excess[j]) - l1 - slack[j] if w[j] == 0 else -np.inf
        count += excess[j] > 0
        near += excess[j] > -1e-7 * l1 - slack[j]
    return count, near > 0


@vectorised
def _weigh(
    likelihood: CompiledLikelihood, rows: Observed, aux_params: Vector, x: Matrix, eta: Vector, at: WeightedColumns
) -> None:
    """A floor on the curvature keeps the working residuals in range, and moves no optimum."""
    (y, weights, precisions), (roots, columns, follow, lower, norms) = rows, at
    for i in range(len(eta)):
        slope, curvature = derivatives(likelihood, y[i], eta[i], precisions[i], aux_params)
        roots[i] = math.sqrt(weights[i] * max(curvature, 1e-4 * abs(slope) + 1e-100))
    for j in range(len(x)):
        for i in range(len(eta)):
            columns[j, i] = roots[i] * x[j, i]
    orthogonalise(columns, follow, lower)
    for j in range(len(norms)):
        norms[j] = math.sqrt(dot(columns[len(lower) + j], columns[len(lower) + j]))


@vectorised
def _working_residual(
    likelihood: CompiledLikelihood, rows: Observed, aux_params: Vector, eta: Vector, roots: Vector, out: Vector
) -> None:
    y, weights, precisions = rows
    for i in range(len(eta)):
        out[i] = weights[i] * derivatives(likelihood, y[i], eta[i], precisions[i], aux_params)[0] / roots[i]


@vectorised
def _change_in_eta(roots: Vector, residual: Vector, before: Vector) -> float:
    """Overwrites the residual from `before` the step. Gives the change's 4-norm, a cheap bound on its largest part."""
    total = 0.0
    for i in range(len(roots)):
        before[i] = (before[i] - residual[i]) / roots[i]
        total += before[i] ** 4
    return float(total**0.25)


@compiled
def _factor(support: Support, columns: Matrix, l1: float, w: Vector, residual: Vector) -> int:
    """At once if the non-zero terms are clearly independent, and otherwise one by one. Gives the size."""
    terms, count, size = np.empty(len(w), np.intp), 0, 0
    for term in range(len(w)):
        support.member[term], terms[count] = False, term
        count += w[term] != 0
    if 0 < count < len(support.terms):
        chosen = columns if count == len(w) else gathered(columns, terms[:count])
        lower = chosen @ chosen.T
        is_clear = cholesky(lower)
        for k in range(count):
            is_clear &= lower[k, k] ** 2 > 1e-6 * dot(lower[k, : k + 1], lower[k, : k + 1])
        if is_clear:
            for k in range(count):
                support.terms[k], support.member[terms[k]], size = terms[k], True, k + 1
                copy(support.lower[k], lower[k, : k + 1])
    for k in range(size, count):
        size = admit(support, size, terms[k], columns, l1, 0.0, w, residual)
    return size
