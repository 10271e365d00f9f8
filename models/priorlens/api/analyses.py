"""The public functions that take a fit, and need its training rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from priorlens.api.fit_class import Fit
from priorlens.api.progress import progress_display
from priorlens.complexity import coding
from priorlens.errors import InputError
from priorlens.evaluation import comparison as ranking
from priorlens.evaluation import evidence as of_fits
from priorlens.evaluation import held_out as scoring
from priorlens.evaluation import model_checks, projection
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import Progress


def held_out(fit: Fit, level: float = 0.9, progress: Progress | None = None) -> scoring.HeldOut:
    """Refit without each of five folds, strength and scaling included, and score the rows left out.

    Of a large table, 5,000 rows are scored. Refits use the fast sampler, and are kept for later calls.
    """
    with progress_display() as job:
        return scoring.held_out(fit.trained("held_out"), level, progress or job("Scoring"))


def compare(
    fits: Mapping[str, Fit], *, bayes_factors: bool = True, progress: Progress | None = None
) -> ranking.Comparison:
    """Rank fits of the same data by out-of-sample log predictive density.

    That comes from PSIS-LOO if every Pareto k is small enough, and otherwise from refits without each of five
    folds. Bayes factors have each prior's scale integrated out, however the fit set it.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare needs two or more fits by name, such as {"ridge": a, "lasso": b}.')
    trained = {name: fit.trained("compare") for name, fit in fits.items()}
    with progress_display() as job:
        return ranking.compare(trained, bayes_factors=bayes_factors, progress=progress or job("Comparison"))


def project(fit: Fit, level: float = 0.9) -> projection.Projection:
    """Find the fewest terms whose held-out loss is within one standard error, or 1%, of the posterior's."""
    return projection.project(fit.trained("project"), level)


def check_model(fit: Fit) -> model_checks.ModelCheck:
    """Test the likelihood's assumptions on held-out rows."""
    return model_checks.check_model(fit.trained("check_model"))


def evidence(fit: Fit) -> of_fits.Evidence:
    """The log marginal likelihood of this fit's model, with whatever it learned integrated out."""
    return of_fits.evidence(fit.trained("The evidence"))


def evidence_curve(fit: Fit, scales: Sequence[float] | Vector | None = None) -> pd.DataFrame:
    """The log evidence at each tau (by default a tenth to ten times the fit's), its error, and sigma there."""
    return of_fits.evidence_curve(fit.trained("The evidence"), scales)


def description_length(
    fit: Fit, coef: Any = None, *, precision: float | None = None, weight_precision: float | None = None
) -> coding.DescriptionLength:
    """The two-part code for these coefficients, or the MAP's, under the fit's prior. See docs/complexity.md."""
    trained = fit.trained("The description length")
    return coding.description_length(trained, coef, precision=precision, weight_precision=weight_precision)
