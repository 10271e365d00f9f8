"""`fit`, `path` and `load`: the ways in to the library."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from priorlens.api.fit_class import Fit, announced
from priorlens.api.progress import progress_display
from priorlens.data.frames import array_names
from priorlens.data.from_python import factor_of_clean_arrays, prepare, warn_of, with_group
from priorlens.data.rules import Rules, Weighting
from priorlens.data.term_options import TermOptions
from priorlens.distributions.registry import prior_named, requested
from priorlens.fitting.estimation import model_of
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.paths import Path, path_of
from priorlens.fitting.settings import Alpha, checked_sampling, checked_settings
from priorlens.fitting.time_estimate import fit_seconds
from priorlens.fitting.training import fit_dataset
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import serial_blas


def fit(
    X: Any,
    y: Any,
    prior: str = "lasso",
    *,
    likelihood: str = "auto",
    group: Any = None,
    ordered: bool = False,
    offset: Any = None,
    alpha: Alpha = None,
    scale: float | None = None,
    standardize: bool = True,
    intercept: bool = True,
    trials: Any = None,
    weights: Any = None,
    counts: bool | None = None,
    precisions: Any = None,
    unpenalized: Sequence[str | int] = (),
    penalty_factors: Mapping[Any, float] | None = None,
    term_priors: Mapping[Any, Any] | None = None,
    missing: str = "refuse",
    keep: Sequence[str] = (),
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = 0,
    max_thin: int = 64,
    cores: int | None = None,
    **options: float | str | None,
) -> Fit:
    """Sample the posterior of a linear model, and find its mode.

    By default y ~ Normal(eta, sigma), with the linear predictor eta = intercept + Xw. Under the logistic and count
    likelihoods the deviance takes the place of RSS below, and the priors have 1 in place of sigma.

    Args:
        X: A dense, sparse or Dask array, or a pandas, Polars or Dask frame with numeric and categorical columns.
        y: A number for each row, or one of two labels. With a Dask frame, a Series partitioned like X, or the name of a
            column.
        prior: With "ridge" (or "normal"), w_j ~ Normal(0, sigma·tau), and the mode minimises RSS + alpha ‖w‖².
            With "lasso" (or "laplace"), w_j ~ Laplace(0, sigma·tau), and it minimises RSS/(2n) + alpha ‖w‖₁.
            "elastic-net" has scikit-learn's ElasticNet as its mode. "horseshoe" and "spike-slab" have no mode.
            "additive" gives columns curves, levels, trends, seasons and pairs, and learns which of them are there.
        likelihood: "normal", "log-normal", "student-t", "logistic", "poisson", "negative-binomial", or "auto",
            which is logistic if y has two values, an event or trials, and otherwise Normal. A count with an offset
            needs its likelihood named.
        group: A column of X, or a label for each row. Each level gets an intercept, with a learned sd.
        ordered: Whether the rows are in time order, with AR(1) noise.
        offset: A column of X, "log(COLUMN)", or a number for each row, that is added to eta. For counts, it is the
            log of the exposure.
        alpha: scikit-learn's penalty, as a number (0 for least squares) or "cv". By default it is learned.
        scale: The prior's scale tau, in place of `alpha`.
        standardize: Whether the prior is on columns scaled to unit variance.
        intercept: Whether to fit one. It is never penalised.
        trials: A column of X, or a number for each row or for all. y counts the successes in so many trials.
        weights: How much each row matters. The mode is scikit-learn's with these as `sample_weight`.
        counts: Whether the weights count rows, so that one of weight 3 is three rows. If not, as with survey weights,
            their total plays no part, and the posterior has the sandwich variance. By default whole numbers count.
        precisions: Inverse variances, so that a row's noise variance is sigma²/precision. Unless the strength or sigma
            is given, they are rescaled to average 1.
        unpenalized: Columns, by name or position, that get a flat prior.
        penalty_factors: By column or term, what its penalty is multiplied by: alpha·Σ f|w| for the Lasso, and
            alpha·Σ f·w² for Ridge. The default is 1, and 0 is unpenalised. They are not rescaled, as glmnet's are.
        term_priors: By term, a `scipy.stats.norm` or `scipy.stats.laplace` for its coefficient, in its own units. It
            takes the place of `prior` there, and does not scale with sigma or tau.
        missing: "refuse" missing values; "fill" to impute each from the row's other columns; "drop" incomplete rows; or
            "auto", which drops them if they are at most 5% of the rows, and otherwise imputes.
        keep: Columns to use even if they look like identifiers, counters or codes.
        sampler: "auto" for the fast sampler that suits the prior, or "nuts" for NUTS on the PyMC model.
        draws: How many draws to keep from each chain.
        chains: The number of chains.
        seed: Fixes the draws and the folds, on any number of cores. None draws a fresh one.
        max_thin: Chains that have not converged go on, with up to this many sweeps for each kept draw.
        cores: How many chains run at once. By default, one on each core.
        **options: The elastic net's `l1_ratio`; `relevant`, a guess at how many terms matter, for the horseshoe; the
            logistic likelihood's `event`; and `sigma`, `nu` or `theta`, to fix that parameter of the likelihood.

    Returns:
        A `Fit`, in the units of X and y.

    Raises:
        InputError: If the data or the arguments cannot be used.

    Example:
        >>> ridge = priorlens.fit(X, y, prior="ridge", alpha=10)
        >>> ridge.summary().loc["bmi", ["map", "lower", "upper"]].round().tolist()
        [6.0, 4.0, 7.0]
    """
    sampling, (asked, rule) = (
        checked_sampling(sampler, draws, chains, seed, max_thin, cores),
        requested(likelihood, options, trials is not None),
    )
    settings = checked_settings(prior_named(prior, **options), asked, alpha, scale, sampling)
    terms = TermOptions.given(unpenalized, penalty_factors, term_priors)
    weighting = Weighting(weights, precisions, settings.scale_free, offset, trials, counts)
    x, rules = with_group(X, group, Rules.given(missing, intercept, rule, keep, terms.unpenalized), ordered)
    data = prepare(x, y, weighting, replace(rules, additive=settings.prior.has_blocks), seed=sampling.seed)
    layout = terms.layout(data, standardize, intercept)
    with progress_display(fit_seconds(data, settings)) as job:
        trained = fit_dataset(data, layout, settings, job(settings.prior.label))
    return announced(trained)


def path(
    X: Any,
    y: Any,
    prior: str = "lasso",
    alphas: Sequence[float] | Vector | None = None,
    *,
    likelihood: str = "auto",
    group: Any = None,
    ordered: bool = False,
    offset: Any = None,
    standardize: bool = True,
    intercept: bool = True,
    trials: Any = None,
    weights: Any = None,
    counts: bool | None = None,
    precisions: Any = None,
    unpenalized: Sequence[str | int] = (),
    penalty_factors: Mapping[Any, float] | None = None,
    term_priors: Mapping[Any, Any] | None = None,
    missing: str = "refuse",
    keep: Sequence[str] = (),
    **options: float | str | None,
) -> Path:
    """Solve the penalised fit at each alpha, without sampling.

    Ridge minimises RSS + alpha ‖w‖², and the Lasso RSS/(2n) + alpha ‖w‖₁.

    Args:
        X, y: As in `fit`.
        prior: "ridge", "lasso" or "elastic-net".
        alphas: The penalties, in any order. By default 100, falling from one that leaves (for Ridge, almost) nothing.
        likelihood, group, ordered, offset, standardize, intercept, trials, weights: As in `fit`.
        counts, precisions, unpenalized, penalty_factors, term_priors, missing, keep: As in `fit`.
        **options: As in `fit`.

    Returns:
        A record of `alphas`, `terms`, `intercept` and `coef`, which has a row for each alpha and a column for each
        term. Its `to_frame()` gives `coef` with those labels.

    Example:
        >>> coef = priorlens.path(X, y, "lasso", alphas=[50, 20, 5]).to_frame()
        >>> (coef != 0).sum(axis=1).tolist()
        [0, 3, 5]
    """
    chosen, (asked, rule) = (
        prior_named(prior, **options).penalised(),
        requested(likelihood, options, trials is not None),
    )
    terms = TermOptions.given(unpenalized, penalty_factors, term_priors)
    has_roles = ordered or any(role is not None for role in (weights, precisions, group, offset))
    is_least_squares = asked.name == "normal" and not has_roles and not any(terms)
    with serial_blas():
        # Skipping the survey of the columns makes a path at 100,000 × 30 four times as fast.
        if is_least_squares and (factor := factor_of_clean_arrays(X, y)):
            layout = Layout(np.ones(X.shape[1], dtype=bool), standardize, intercept)
            return path_of(
                Gaussian(likelihood=asked, layout=layout, factor=factor), array_names(X.shape[1]), chosen, alphas
            )
        x, rules = with_group(X, group, Rules.given(missing, intercept, rule, keep, terms.unpenalized), ordered)
        data = prepare(x, y, Weighting(weights, precisions, False, offset, trials, counts), rules)
        warn_of(data)
        model = model_of(data, replace(terms.layout(data, standardize, intercept), power=chosen.factor_power), asked)
        return path_of(model, data.encoding.terms, chosen.on_weights(data.weights.unit), alphas)


def load(path: str | FilePath) -> Fit:
    """Reopen a saved fit. Nothing in the file is run.

    Args:
        path: A file that `Fit.save` or the command wrote, in this release or an earlier one.

    Returns:
        A `Fit` with the same summary and predictions as the one that was saved, but no training rows.

    Example:
        >>> priorlens.load(fit.save("fit.nc")).summary().equals(fit.summary())
        True
    """
    from priorlens.fitting import storage

    return Fit(**storage.load(path).record())
