"""The way in to the solvers: each penalty goes to the one that suits it."""

from collections.abc import Sequence

import numpy as np

from priorlens.base.arrays import Matrix
from priorlens.data.problem import Penalty, Problem
from priorlens.solvers.coordinate_descent import lasso_path
from priorlens.solvers.ridge import ridge_path


def minimisers(problem: Problem, penalties: Sequence[Penalty]) -> Matrix:
    """A row of coefficients on the fitted scale for each penalty, in the order given."""
    l1, l2 = (np.array(part, dtype=float) for part in zip(*penalties, strict=True))
    coef = np.empty((len(penalties), problem.size))
    smooth = l1 == 0
    if smooth.any():
        coef[smooth] = ridge_path(problem.svd, problem.b, l2[smooth])
    falling = np.argsort(-l1, kind="stable")[: np.sum(~smooth)]
    if len(falling):
        coef[falling] = lasso_path(problem.a, problem.b, l1[falling], l2[falling])
    return coef
