"""The public functions that take a fit, and need its training rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from priorlens.api.fit_class import Fit
from priorlens.api.progress import progress_display
from priorlens.complexity import coding
from priorlens.errors import InputError
from priorlens.evaluation import comparison, model_checks, projection
from priorlens.evaluation import evidence as marginal_likelihood
from priorlens.evaluation import held_out as scoring
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import Progress


def held_out(fit: Fit, level: float = 0.9, progress: Progress | None = None) -> scoring.HeldOut:
    """Refit without each of five folds, strength and scaling included, and score the rows left out.

    Of a large table, 5,000 rows are scored. Refits use the fast sampler, and are kept for later calls.

    Args:
        fit: A fit that has its training rows.
        level: The probability inside each interval.
        progress: Is called with the stage's name and the share of it that is done, in place of the progress bar.

    Returns:
        A record whose `table` has the coverage, width, log score and error of each way to predict. Those are
        "posterior", "map", "cv" (the cross-validated point estimate) and "cv_error" (the same, with that error as the
        noise's sd). Its `scores[method]` has each row's own.

    Example:
        >>> print(priorlens.held_out(fit).table.loc["posterior", "coverage"].round(1))
        0.9
    """
    with progress_display() as job:
        return scoring.held_out(fit.trained("held_out"), level, progress or job("Scoring"))


def compare(
    fits: Mapping[str, Fit], *, bayes_factors: bool = True, progress: Progress | None = None
) -> comparison.Comparison:
    """Rank fits of the same data by their expected log predictive density (elpd).

    That comes from PSIS-LOO (Vehtari, Gelman and Gabry 2017) if every Pareto k is small enough, and otherwise from
    refits without each of five folds.

    Args:
        fits: Two or more fits, by name.
        bayes_factors: Whether to add Bayes factors. Each prior's scale is integrated out, however the fit set it.
        progress: As in `held_out`.

    Returns:
        A record whose `table` has the fits, best first, and then the cross-validated point estimates. `best` names the
        fit that is clearly ahead of every other, or is None, and `verdict` says so in words.

    Example:
        >>> ranking = priorlens.compare({"lasso": fit, "ridge": priorlens.fit(X, y, "ridge")})
        >>> ranking.method, ranking.best
        ('psis-loo', None)
    """
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare needs two or more fits by name, such as {"ridge": a, "lasso": b}.')
    trained = {name: fit.trained("compare") for name, fit in fits.items()}
    with progress_display() as job:
        return comparison.compare(trained, bayes_factors=bayes_factors, progress=progress or job("Comparison"))


def project(fit: Fit, level: float = 0.9) -> projection.Projection:
    """Find the fewest terms whose held-out loss is within one standard error, or 1%, of the posterior's.

    This is projection-predictive selection (Piironen, Paasiniemi and Vehtari 2020).

    Args:
        fit: A fit that has its training rows.
        level: The probability inside each interval.

    Returns:
        A record of the `terms`, in the order chosen; a `table` of their projected means and intervals; the `curve` of
        held-out loss against the number of terms; and `enough`, which is False if even the most terms tried fell short.

    Example:
        >>> priorlens.project(fit).terms[:2]
        ['bmi', 's5']
    """
    return projection.project(fit.trained("project"), level)


def check_model(fit: Fit) -> model_checks.ModelCheck:
    """Test the likelihood's assumptions on held-out rows.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A record whose `problems` has a sentence for each clear fault, and is empty if there is none. Its `rows` has
        each scored row's held-out prediction and residual.

    Example:
        >>> skewed = priorlens.fit(X, np.exp(y / 50))
        >>> len(priorlens.check_model(skewed).problems) > 0
        True
    """
    return model_checks.check_model(fit.trained("check_model"))


def evidence(fit: Fit) -> marginal_likelihood.Evidence:
    """Compute the log marginal likelihood of this fit's model, with whatever it learned integrated out.

    It is exact for the Normal prior, and path-sampled for the others.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A record of `log_evidence`, its Monte Carlo error `se`, and its two parts. Those are `fit`, the log likelihood
        at the point estimate, and `occam`, the log Occam factor.

    Example:
        >>> priorlens.evidence(priorlens.fit(X, y, "ridge")).occam < 0
        True
    """
    return marginal_likelihood.evidence(fit.trained("The evidence"))


def evidence_curve(fit: Fit, scales: Sequence[float] | Vector | None = None) -> pd.DataFrame:
    """Compute the log marginal likelihood at each of some values of the prior's scale, tau.

    Args:
        fit: A fit that has its training rows.
        scales: The values of tau. By default, from a tenth of the fit's to ten times it.

    Returns:
        A frame with a row for each tau, of `log_evidence`, its Monte Carlo error `se`, and the estimate of `sigma`
        there.

    Example:
        >>> curve = priorlens.evidence_curve(priorlens.fit(X, y, "ridge"), [0.02, 0.2, 2.0])
        >>> print(curve["log_evidence"].idxmax())
        0.2
    """
    return marginal_likelihood.evidence_curve(fit.trained("The evidence"), scales)


def description_length(
    fit: Fit, coef: Any = None, *, precision: float | None = None, weight_precision: float | None = None
) -> coding.DescriptionLength:
    """Count the bits of a two-part code for the coefficients and then y, under the fit's prior at its sigma and tau.

    The total is the negative log posterior plus a constant, so it is shortest at the MAP.

    Args:
        fit: A fit that has its training rows, and a penalty.
        coef: A value for each term, in the data's units. By default, the MAP.
        precision: The step to which y is sent. By default, a power of ten near sigma/100.
        weight_precision: The step to which coefficients are sent, on the fitted scale. By default, a power of ten near
            a hundredth of the prior's width.

    Returns:
        A record of `model`, which is −log₂ P(w); `data`, which is −log₂ P(y | w); and their `total`.

    Example:
        >>> at_zero = priorlens.description_length(fit, np.zeros(10))
        >>> print(priorlens.description_length(fit).total < at_zero.total)
        True
    """
    trained = fit.trained("The description length")
    return coding.description_length(trained, coef, precision=precision, weight_precision=weight_precision)
