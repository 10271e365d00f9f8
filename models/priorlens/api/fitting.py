"""`fit`, `path` and `load`: the ways in to the library."""

from collections.abc import Sequence
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from priorlens.api.fit_class import Fit, announced
from priorlens.api.progress import progress_display
from priorlens.data.frames import array_names
from priorlens.data.preparation import factor_of_clean_arrays, prepare, warn_of, with_group
from priorlens.data.roles import Rules
from priorlens.data.rows import Weighting
from priorlens.distributions.registry import prior_named, requested
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.paths import Path, path_of
from priorlens.fitting.settings import Alpha, checked_sampling, checked_settings
from priorlens.fitting.time_estimate import fit_seconds
from priorlens.fitting.training import fit_dataset, model_of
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
    """Sample the posterior of a linear model, and find its mode. By default y ~ Normal(intercept + Xw, sigma).

    With prior="ridge" (or "normal"), w_j ~ Normal(0, sigma·tau), and the mode minimises RSS + alpha ‖w‖².
    With prior="lasso" (or "laplace"), w_j ~ Laplace(0, sigma·tau), and it minimises RSS/(2n) + alpha ‖w‖₁.
    "elastic-net" has scikit-learn's ElasticNet as its mode, and "horseshoe" has no mode.
    Under the logistic and count likelihoods the deviance takes the place of RSS, and the priors have 1 in place of
    sigma.
    Results are in the units of X and y.

    Args:
        X: a dense, sparse or Dask array, or a pandas, Polars or Dask frame with numeric and categorical columns.
        y: a number for each row, or one of two labels. With a Dask frame, a Series partitioned like X, or the name of a
            column.
        likelihood: "normal", "log-normal", "student-t", "logistic", "poisson", "negative-binomial", or "auto",
            which is logistic if y has two values, an event or trials, and otherwise Normal. A count with an offset
            needs its likelihood named.
        group: a column of X, or a label for each row. Each level gets an intercept, with a learned sd.
        ordered: the rows are in time order, and their noise is AR(1).
        offset: a column of X, "log(COLUMN)", or a number for each row, that is added to eta. For counts, it is the
            log of the exposure.
        alpha: scikit-learn's penalty, as a number (0 for least squares) or "cv". By default it is learned.
        scale: tau, in place of alpha.
        standardize: put the prior on columns scaled to unit variance.
        intercept: fit one. It is never penalised.
        trials: a column of X, or a number for each row or for all. y counts the successes in so many trials.
        weights: how much each row matters. The mode is scikit-learn's with these as sample_weight.
        counts: whether the weights count rows, so that one of weight 3 is three rows. If not, as with survey weights,
            their total plays no part, and the posterior has the sandwich variance. By default whole numbers count.
        precisions: inverse variances: a row's noise variance is sigma²/precision. Unless the strength or sigma
            is given, they are rescaled to average 1.
        unpenalized: columns, by name or position, that get a flat prior.
        missing: "refuse" NaN; "fill" each gap from the row's other columns; "drop" incomplete rows; or "auto",
            which drops them if they are at most 5% of the rows, and otherwise fills.
        keep: columns to use even if they look like identifiers, counters or codes.
        sampler: "auto" for the fast sampler that suits the prior, or "nuts" for NUTS on the PyMC model.
        draws: how many to keep from each of `chains`.
        seed: fixes the draws and the folds, on any number of cores. None draws a fresh one.
        max_thin: chains that have not converged go on, with up to this many sweeps for each kept draw.
        cores: how many chains run at once. By default, one on each core.
        options: those of the prior (l1_ratio, relevant) and of the likelihood (sigma, nu, theta, event). See
            docs/python.md.
    """
    sampling, (asked, rule) = (
        checked_sampling(sampler, draws, chains, seed, max_thin, cores),
        requested(likelihood, options, trials is not None),
    )
    settings = checked_settings(prior_named(prior, **options), asked, alpha, scale, sampling)
    weighting = Weighting(weights, precisions, settings.scale_free, offset, trials, counts)
    x, rules = with_group(X, group, Rules.given(missing, intercept, rule, keep, unpenalized), ordered)
    data = prepare(x, y, weighting, rules, seed=sampling.seed)
    layout = Layout(data.penalised(unpenalized), standardize, intercept)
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
    missing: str = "refuse",
    keep: Sequence[str] = (),
    **options: float | str | None,
) -> Path:
    """The penalised fit at each alpha, in the order given.

    Ridge minimises RSS + alpha ‖w‖², and the Lasso RSS/(2n) + alpha ‖w‖₁. By default there are 100 alphas,
    falling from one that leaves (for Ridge, almost) nothing. The other arguments are those of `fit`.
    """
    chosen, (asked, rule) = (
        prior_named(prior, **options).penalised(),
        requested(likelihood, options, trials is not None),
    )
    has_roles = ordered or any(role is not None for role in (weights, precisions, group, offset))
    is_least_squares = asked.name == "normal" and not has_roles and np.size(unpenalized) == 0
    with serial_blas():
        # Skipping the survey of the columns makes a path at 100,000 × 30 four times as fast.
        if is_least_squares and (factor := factor_of_clean_arrays(X, y)):
            layout = Layout(np.ones(X.shape[1], dtype=bool), standardize, intercept)
            return path_of(
                Gaussian(likelihood=asked, layout=layout, factor=factor), array_names(X.shape[1]), chosen, alphas
            )
        x, rules = with_group(X, group, Rules.given(missing, intercept, rule, keep, unpenalized), ordered)
        data = prepare(x, y, Weighting(weights, precisions, False, offset, trials, counts), rules)
        warn_of(data)
        model = model_of(data, Layout(data.penalised(unpenalized), standardize, intercept), asked)
        return path_of(model, data.encoding.terms, chosen.on_weights(data.weights.unit), alphas)


def load(path: str | FilePath) -> Fit:
    """Reopen a saved fit. It gives the same summary and predictions as the one that was saved."""
    from priorlens.fitting import storage

    return Fit(**storage.load(path).record())
