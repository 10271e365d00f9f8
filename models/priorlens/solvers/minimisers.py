"""The way in to the solvers: each penalty goes to the one that suits it."""

from collections.abc import Sequence

import numpy as np

from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.numerics.optimality import shortest_equivalent
from priorlens.numerics.problem import Penalty, Problem
from priorlens.solvers.ridge_lasso import lasso_path, ridge_path
from priorlens.solvers.shifted import shifted_path

GRID_POINTS = 100


def minimisers(problem: Problem, penalties: Sequence[Penalty]) -> Matrix:
    """A row of coefficients on the fitted scale for each penalty, in the order given."""
    if problem.priors.size:
        return shifted_path(problem, list(penalties))
    l1, l2 = (np.array(part, dtype=float) for part in zip(*penalties, strict=True))
    coef = np.empty((len(penalties), problem.size))
    smooth = l1 == 0
    if smooth.any():
        coef[smooth] = ridge_path(problem.svd, problem.b, l2[smooth])
    falling = np.argsort(-l1, kind="stable")[: np.sum(~smooth)]
    if len(falling):
        coef[falling] = lasso_path(problem.a, problem.b, l1[falling], l2[falling])
    return coef


def shortest_minimisers(problem: Problem, penalties: Sequence[Penalty]) -> Matrix:
    """The `minimisers` and, where there are many, the shortest."""
    w = minimisers(problem, penalties)
    l1 = np.array([penalty.l1 for penalty in penalties])[:, None]
    for index in np.flatnonzero(has_ties(w, (problem.b - w @ problem.a.T) @ problem.a, l1)).tolist():
        w[index] = shortest_equivalent(problem, penalties[index], w[index])[0]
    return w


def has_ties(w: Matrix, neg_gradient: Matrix, l1: Matrix) -> Mask:
    """The solver's support has independent columns, so another solution must use a zero that is tied to enter."""
    tied = (w == 0) & (np.abs(neg_gradient) >= l1 * (1 - 1e-9)) & (l1 > 0)
    return np.asarray(tied.any(axis=1) & w.any(axis=1))


def alpha_grid(problem: Problem, unit: Penalty) -> Vector:
    """Falling alphas that span the range in which the estimate changes. `unit` is the penalty at alpha 1."""
    if unit.l1 > 0:
        varies = problem.column_norms > 0
        slopes, norms = np.abs(problem.a.T @ problem.b)[varies], problem.column_norms[varies]
        if not slopes.any():
            return np.asarray(np.geomspace(1.0, 1e-3, GRID_POINTS))
        # The column in the smallest units enters last: here, were it the most correlated with y.
        last = (slopes / norms).max() * norms.min() / unit.l1
        # With y in large units, an elastic net's ridge part still dominates long after its L1 part has let go.
        last = min(last, norms.min() ** 2 / unit.l2) if unit.l2 else last
        return np.asarray(np.geomspace(slopes.max() / unit.l1, last / 1000, GRID_POINTS))
    squares = problem.svd.s**2 / unit.l2 if len(problem.svd.s) else np.ones(1)
    return np.asarray(np.geomspace(100 * squares[0], squares[-1] / 100, GRID_POINTS))
