"""Newton's method to finish a minimisation, knowing only a gradient and Hessian-vector products."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, cg

from priorlens.numerics.arrays import Indices, Vector
from priorlens.numerics.optimality import NEGLIGIBLE

MAX_REFINEMENTS = 12


class Derivatives(NamedTuple):
    gradient: Callable[[Vector], Vector]
    hessian_times: Callable[[Vector, Vector], Vector]


def finish_smooth(derivatives: Derivatives, start: Vector, units: Vector) -> tuple[Vector, int]:
    """The minimum, and the steps taken. No Hessian is stored: steps come from conjugate gradients."""
    point, last = start.copy(), np.inf

    def times(v: Vector) -> Vector:
        return units * derivatives.hessian_times(point, units * v)

    for steps in range(MAX_REFINEMENTS):
        step = units * _conjugate_gradients(times, -units * derivatives.gradient(point))
        length = np.abs(step).max()
        if length >= last:
            return point, steps
        point += step
        if length <= 1e-11 * np.abs(point).max():
            return point, steps + 1
        last = length
    return point, MAX_REFINEMENTS


def _conjugate_gradients(times: Callable[[Vector], Vector], target: Vector) -> Vector:
    """Solve H x = target. A trace of damping keeps it from running off along a direction that is flat to rounding."""
    size, square = len(target), float(target @ target)
    damping = 1e-15 * float(target @ times(target)) / square if square else 0.0
    hessian = LinearOperator((size, size), lambda v: times(v) + damping * v, dtype=float)
    return np.asarray(cg(hessian, target, rtol=1e-10, maxiter=min(20 * size + 100, 5000))[0])


def finish_bounded(
    derivatives: Derivatives, start: Vector, unbounded: int, size: float, dense: int
) -> tuple[Vector, int]:
    """The minimum over variables that are ≥ 0, but for the first `unbounded`; and the steps taken.

    Each round minimises the quadratic model at the present point, so a quadratic needs only one.
    """
    point, total = start.copy(), 0
    for _ in range(MAX_REFINEMENTS):
        shift = np.zeros(len(point))  # takes the unbounded variables far from zero
        shift[:unbounded] = size + 2 * np.abs(point[:unbounded])
        new, steps = _on_quadratic(derivatives, point, shift, size, dense)
        point, total, modelled = new, total + steps, _modelled(derivatives, point)(new)
        if np.abs(derivatives.gradient(point) - modelled).max() <= NEGLIGIBLE * size:
            break
    return point, total


def _modelled(derivatives: Derivatives, centre: Vector) -> Callable[[Vector], Vector]:
    """The gradient of the quadratic model."""
    gradient = derivatives.gradient(centre)
    return lambda point: gradient + derivatives.hessian_times(centre, point - centre)


def _on_quadratic(
    derivatives: Derivatives, centre: Vector, shift: Vector, size: float, dense: int
) -> tuple[Vector, int]:
    """The minimum of the quadratic model at `centre`, over variables that are ≥ 0 once `shift` is added.

    A step stops where a variable reaches zero, and drops it. After a whole step, the zero with the steepest
    descent is admitted. The Hessian's diagonal is about 1 or more, and `size` bounds the gradient at zero.
    It is stored for up to `dense` free variables, and must not be singular for more.
    """
    point, modelled = centre + shift, _modelled(derivatives, centre)

    def times(free: Indices, v: Vector) -> Vector:
        padded = np.zeros(len(point))
        padded[free] = v
        return derivatives.hessian_times(centre, padded)

    @cache
    def hessian_column(index: int) -> Vector:
        return times(np.array([index]), np.ones(1))

    def newton_step(free: Indices, gradient: Vector) -> Vector:
        if len(free) > dense:
            return _conjugate_gradients(lambda v: times(free, v)[free], -gradient)
        hessian = np.array([hessian_column(index)[free] for index in free.tolist()])
        # The Hessian is singular when the support outnumbers the rows. Damped, it sends the step along a flat
        # direction until a variable reaches zero.
        damped = hessian + 1e-13 * np.diag(hessian.diagonal())
        return np.asarray(scipy.linalg.lu_solve(scipy.linalg.lu_factor(damped), -gradient))

    free = np.flatnonzero(point)
    steps, refinements, settled = 0, 0, len(free) == 0
    for _ in range(1000 + 4 * len(point)):
        gradient = modelled(point - shift)
        if settled:
            descent = np.where(point == 0, gradient, 0.0)
            if descent.min() >= -NEGLIGIBLE * size:
                break
            free, refinements = np.append(free, descent.argmin()), 0
        step = newton_step(free, gradient[free])
        to_zero = np.divide(point[free], -step, out=np.full(len(free), np.inf), where=step < 0)
        length = min(to_zero.min(), 1.0)
        point[free] += length * step
        dropped = to_zero <= length
        for k in np.flatnonzero(point[free] < NEGLIGIBLE * size):  # zeros, but for rounding
            dropped[k] |= point[free[k]] * hessian_column(int(free[k]))[free[k]] < NEGLIGIBLE * size / 2
        point[free[dropped]] = 0.0
        refinements = 0 if dropped.any() else refinements + 1
        # Along flat directions rounding moves the point for ever, so progress is measured by the descent.
        finished = refinements > 0 and (float(-step @ gradient[free]) <= (1e-9 * size) ** 2 or refinements > 3)
        free, steps = free[~dropped], steps + 1
        settled = finished or len(free) == 0
    return point - shift, steps
