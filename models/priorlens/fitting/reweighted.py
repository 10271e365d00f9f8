"""Iteratively reweighted least squares, for a GLM in which some terms have priors of their own."""

from collections.abc import Sequence

import numpy as np

from priorlens.fitting.model import Model
from priorlens.numerics.design import Coefficients
from priorlens.numerics.problem import Penalty
from priorlens.solvers.minimisers import minimisers, shortest_minimisers

MOST_STEPS = 300
# The last step, over the root of the objective, in the metric of the likelihood's curvature.
EXACT, ROUGH = 1e-13, 1e-2


def reweighted_path(model: Model, penalties: Sequence[Penalty], start: Coefficients, exact: bool) -> Coefficients:
    """Each minimiser starts from the one before."""
    found = []
    for penalty in penalties:
        found.append(start := _minimiser(model, penalty, start, exact))
    return Coefficients(*map(np.concatenate, zip(*found, strict=True)))


def _minimiser(model: Model, penalty: Penalty, at: Coefficients, exact: bool) -> Coefficients:
    solve, last = shortest_minimisers if exact else minimisers, np.inf
    for _ in range(MOST_STEPS):
        design = model.quadratic(at)
        new, by_term = design.to_user(solve(design.problem, [penalty])), penalty.by_term(design.problem)

        def objective(point: Coefficients) -> float:
            return float(model.weight * model.loss(point)[0] / 2 + by_term.value(design.to_fitted(point.coef[0])))  # noqa: B023

        change, before = new.coef[0] - at.coef[0], objective(at)
        level = new.intercept[0] - at.intercept[0] + design.factor.mean[:-1] @ change
        step = np.sqrt((np.sum((design.factor.root[:, :-1] @ change) ** 2) + design.factor.weight * level**2) / before)
        if step < (EXACT if exact else ROUGH) or last / 2 < step < 1e-10:  # the latter is rounding
            return new
        for _ in range(40):
            if objective(new) <= before * (1 + 1e-12):
                break
            new = Coefficients((at.coef + new.coef) / 2, (at.intercept + new.intercept) / 2)
        at, last = new, step
    return at
