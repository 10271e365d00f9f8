"""A short list of terms that predicts as well as the whole posterior (Piironen, Paasiniemi and Vehtari 2020)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.analysis.cross_validation import cross_validate, fold_splits
from priorlens.analysis.held_out import Refit, any_held_out, weighted_mean
from priorlens.analysis.paths import modes
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Matrix, Vector
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError
from priorlens.base.threads import serial_blas
from priorlens.data.problem import Problem
from priorlens.priors import prior_named

MOST_TERMS = 60
# With very many rows the noise is so small that any term counts, so this share of the error is always allowed.
ALLOWANCE = 0.01


@dataclass(frozen=True, eq=False)
class Projection:
    """`terms` has the `exempt` unpenalised terms, and then the others in the order they were chosen.

    `table` has their projected mean, lower and upper.
    `curve` gives, by the number chosen, the held-out squared error above the full posterior's, and its standard error.
    `enough` is False if even the longest list tried fell short. `lasso_terms` are the cross-validated Lasso's.
    """

    terms: list[str]
    table: pd.DataFrame
    curve: pd.DataFrame
    enough: bool
    lasso_terms: list[str]
    exempt: int


def project(fit: Fit, level: float = 0.9) -> Projection:
    """Find the fewest terms whose held-out error is within one standard error, or 1%, of the posterior's.

    Terms are added one at a time to reproduce the posterior's fitted values, not the noisy target. The whole
    search is repeated inside each fold. Unpenalised terms are always kept.
    """
    level = checked_level(level)
    training, scores = fit.trained("project"), any_held_out(fit)
    if not (fit.converged and scores.converged):
        raise InputError("Sampling did not converge, so there is no posterior to project.")
    design = training.design
    with serial_blas():
        order = forward_search(design.problem, design.to_fitted(fit.coef_draws.mean(axis=0)))
        full, weights = scores.scores["posterior"]["squared_error"].to_numpy(), scores.weights
        errors = np.hstack([_errors_by_size(refit, len(order)) / fit.precision for refit in scores.refits])
        curve = pd.DataFrame([weighted_mean(row - full, weights) for row in errors], columns=["excess", "se"])
        within = curve["excess"] <= np.maximum(curve["se"], ALLOWANCE * weighted_mean(full, weights).value)
        chosen = order[: int(within.idxmax())] if within.any() else order

        # Each draw is projected, by least squares on its own fitted values.
        penalised, exempt = np.flatnonzero(fit.layout.penalised), np.flatnonzero(~fit.layout.penalised)
        places, root = np.append(exempt, penalised[chosen]), design.root[:, :-1]
        lengths = np.linalg.norm(root[:, places], axis=0)
        onto = np.linalg.lstsq(root[:, places] / lengths, root * design.scales)[0]
        draws = fit.coef_draws @ onto.T / (lengths * design.scales[places])

        lasso = prior_named("lasso").penalised()
        alpha = cross_validate(design, lasso, fold_splits(training.data, training.seed)).best
        kept = np.union1d(exempt, penalised[modes(design, lasso, np.array([alpha]))[0] != 0])
    terms = [fit.terms[place] for place in places]
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, pd.Index(terms, name="term"))
    in_lasso = [fit.terms[j] for j in kept]
    return Projection(terms, table, curve.rename_axis("size"), bool(within.any()), in_lasso, len(exempt))


def forward_search(problem: Problem, w: Vector) -> list[int]:
    """Terms in the order that most reduces the distance to the fitted values of `w`."""
    left, columns = problem.a @ w, problem.a.copy()
    order: list[int] = []
    while len(order) < MOST_TERMS:
        squares = np.einsum("ij,ij->j", columns, columns)
        usable = squares > 1e-12 * problem.column_norms**2
        if not usable.any():
            break
        order.append(int(np.argmax(np.where(usable, (left @ columns) ** 2 / np.where(usable, squares, 1.0), -1.0))))
        direction = columns[:, order[-1]] / np.sqrt(squares[order[-1]])
        left -= direction * (direction @ left)
        columns -= np.outer(direction, direction @ columns)
    return order


def _errors_by_size(refit: Refit, longest: int) -> Matrix:
    problem = refit.design.problem
    order, fitted = forward_search(problem, refit.w), problem.a @ refit.w
    w = np.zeros((longest + 1, problem.size))
    for size in range(1, longest + 1):
        w[size, order[:size]] = np.linalg.lstsq(problem.a[:, order[:size]], fitted)[0]
    coef, intercept = refit.design.to_user(w)
    return np.asarray(refit.rows.precisions * (refit.rows.y - coef @ refit.rows.x.T - intercept[:, None]) ** 2)
