"""Projection-predictive selection (Piironen, Paasiniemi and Vehtari 2020): few terms that predict as well as all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.distributions.registry import prior_named
from priorlens.errors import InputError
from priorlens.evaluation.held_out import Refit, any_held_out
from priorlens.fitting.cross_validation import baseline_curve
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.threads import serial_blas
from priorlens.options import checked_level
from priorlens.solvers.forward import forward_search

MOST_TERMS = 60
# With very many rows the noise is so small that any term counts, so this share of the error is always allowed.
ALLOWANCE = 0.01


@dataclass(frozen=True, eq=False)
class Projection:
    """`terms` has the `exempt` unpenalised terms, and then the others in the order they were chosen.

    `table` has their projected mean, lower and upper.
    `curve` gives, by the number chosen, the held-out loss above the full posterior's, and its standard error.
    `enough` is False if even the largest set tried fell short. `lasso_terms` are the cross-validated Lasso's.
    """

    terms: list[str]
    table: pd.DataFrame
    curve: pd.DataFrame
    enough: bool
    lasso_terms: list[str]
    exempt: int


def project(fit: Trained, level: float = 0.9) -> Projection:
    """Find the fewest terms whose held-out error is within one standard error, or 1%, of the posterior's.

    Terms are added one at a time to reproduce the posterior's fitted values, not the noisy target. The whole
    search is repeated inside each fold. Unpenalised terms are always kept.
    """
    level = checked_level(level)
    training, model = fit.training, fit.training.model
    scores = any_held_out(fit)
    if not (fit.converged and scores.converged):
        raise InputError("Sampling did not converge, so there is no posterior to project.")
    with serial_blas():
        projection_target, mean = model.projection_target(fit.posterior.points), fit.posterior.mean
        design = projection_target.quadratic(mean)
        order = forward_search(design.problem, MOST_TERMS)
        full = scores.scores["posterior"]["loss"].to_numpy()
        losses = np.hstack([_losses_by_size(refit, len(order)) / fit.precision for refit in scores.refits])
        curve = pd.DataFrame([scores.mean(row - full) for row in losses], columns=["excess", "se"])
        within = curve["excess"] <= np.maximum(curve["se"], ALLOWANCE * scores.mean(full).value)
        chosen = order[: int(within.idxmax())] if within.any() else order
        # Each draw's distance from the mean is projected, by least squares on its own fitted values.
        penalised, exempt = np.flatnonzero(fit.layout.penalised), np.flatnonzero(~fit.layout.penalised)
        places, root = np.append(exempt, penalised[chosen]), design.root[:, :-1]
        lengths = np.linalg.norm(root[:, places], axis=0)
        onto = np.linalg.lstsq(root[:, places] / lengths, root * design.scales)[0]
        onto /= (lengths * design.scales[places])[:, None]
        projected_mean = projection_target.nested(chosen, [len(chosen)]).coef[0, places]
        draws = projected_mean + fit.coef_draws @ onto.T - mean.coef @ onto.T
        laplace = prior_named("lasso").penalised()
        lasso = model.modes(laplace, [baseline_curve(model, laplace, training.splits()).best])
        kept = np.union1d(exempt, np.flatnonzero(lasso.coef[0]))
    terms = [fit.terms[place] for place in places]
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper}, pd.Index(terms, name="term"))
    in_lasso = [fit.terms[j] for j in kept]
    return Projection(terms, table, curve.rename_axis("size"), bool(within.any()), in_lasso, len(exempt))


def _losses_by_size(refit: Refit, longest: int) -> Matrix:
    """Repeat the search without one fold, and give the loss of each of that fold's rows at each size."""
    model, rows = refit.projection_target, refit.rows
    assert model is not None
    order = forward_search(model.quadratic(refit.mean).problem, MOST_TERMS)
    coef, intercept = model.nested(order, np.minimum(np.arange(longest + 1), len(order)).tolist())
    return model.row_losses(rows, coef @ rows.x.T + intercept[:, None] + rows.offset)
