"""Point estimates along a range of penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.checks import positive
from priorlens.base.errors import InputError
from priorlens.base.threads import serial_blas
from priorlens.data.design import Design
from priorlens.data.optimality import shortest_equivalent
from priorlens.data.preparation import prepare_design
from priorlens.data.problem import Problem
from priorlens.data.rows import Weighting
from priorlens.priors import PenalisedPrior, prior_named
from priorlens.solvers.minimisers import minimisers
from priorlens.terms.roles import Rules

GRID_POINTS = 100


@dataclass(frozen=True)
class Path:
    """`coef` has a row for each of `alphas` and a column for each of `terms`, in the user's units."""

    alphas: Vector
    coef: Matrix
    intercept: Vector
    terms: list[str]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.coef, index=pd.Index(self.alphas, name="alpha"), columns=self.terms)


def path(
    X: Any,
    y: Any,
    prior: str = "lasso",
    alphas: Sequence[float] | Vector | None = None,
    *,
    l1_ratio: float | None = None,
    standardize: bool = True,
    intercept: bool = True,
    weights: Any = None,
    precisions: Any = None,
    unpenalized: Sequence[str | int] = (),
    missing: str = "refuse",
    keep: Sequence[str] = (),
) -> Path:
    """The penalised least-squares fit at each alpha, in the order given.

    Ridge minimises RSS + alpha ‖w‖², and the Lasso RSS/(2n) + alpha ‖w‖₁. By default there are 100 alphas,
    falling from one that leaves (for Ridge, almost) nothing. The other arguments are those of `fit`.
    """
    chosen = prior_named(prior, l1_ratio=l1_ratio).penalised()
    with serial_blas():
        rules = Rules.given(missing, intercept, keep, unpenalized)
        terms, design = prepare_design(X, y, standardize, rules, Weighting(weights, precisions), unpenalized)
        grid = alpha_grid(design.problem, chosen) if alphas is None else checked_alphas(alphas)
        coef, intercepts = design.to_user(modes(design, chosen, grid))
    return Path(grid, coef, intercepts, terms)


def checked_alphas(alphas: Any) -> Vector:
    grid = np.array([positive("alpha", alpha, or_zero=True) for alpha in np.ravel(alphas).tolist()])
    if len(grid) == 0:
        raise InputError("alphas is empty. Give at least one, or None for the default range.")
    return grid


def alpha_grid(problem: Problem, prior: PenalisedPrior) -> Vector:
    """Falling alphas that span the range in which the estimate changes."""
    unit = prior.penalty(1.0, problem.weight)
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


def modes(design: Design, prior: PenalisedPrior, alphas: Vector) -> Matrix:
    """The minimiser at each alpha, on the fitted scale. Where there are many, it is the shortest."""
    problem = design.problem
    penalties = [prior.penalty(alpha, problem.weight) for alpha in alphas.tolist()]
    w = minimisers(problem, penalties)
    # The solver's support has independent columns, so another solution must use a zero that is tied to enter.
    l1 = np.array([penalty.l1 for penalty in penalties])[:, None]
    tied = (w == 0) & (np.abs((problem.b - w @ problem.a.T) @ problem.a) >= l1 * (1 - 1e-9)) & (l1 > 0)
    for index in np.flatnonzero(tied.any(axis=1) & w.any(axis=1)):
        w[index] = shortest_equivalent(problem, penalties[index], w[index])[0]
    return w
