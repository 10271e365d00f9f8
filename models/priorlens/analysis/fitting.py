"""`fit`: the way in to the library."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from priorlens.analysis.cross_validation import fold_splits
from priorlens.analysis.estimation import estimate
from priorlens.analysis.result import Fit, Training
from priorlens.analysis.settings import Alpha, Settings, checked_sampling, checked_settings
from priorlens.base.arrays import Mask
from priorlens.base.errors import InputError, quoted
from priorlens.base.limits import MAX_STORED_DRAWS
from priorlens.base.threads import Progress, serial_blas, silent
from priorlens.data.dataset import Dataset
from priorlens.data.design import Design, Layout, build_design
from priorlens.data.preparation import dataset_of, prepare, role_names, warn_of
from priorlens.data.rows import Weighting
from priorlens.priors import prior_named
from priorlens.terms.roles import Rules


def fit(
    X: Any,
    y: Any,
    prior: str = "lasso",
    *,
    alpha: Alpha = None,
    scale: float | None = None,
    sigma: float | None = None,
    l1_ratio: float | None = None,
    relevant: float | None = None,
    standardize: bool = True,
    intercept: bool = True,
    weights: Any = None,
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
) -> Fit:
    """Sample the posterior of y ~ Normal(intercept + Xw, sigma), and find its mode.

    With prior="ridge" (or "normal"), w_j ~ Normal(0, sigma·tau), and the mode minimises RSS + alpha ‖w‖².
    With prior="lasso" (or "laplace"), w_j ~ Laplace(0, sigma·tau), and it minimises RSS/(2n) + alpha ‖w‖₁.
    "elastic-net" has scikit-learn's ElasticNet as its mode, and "horseshoe" has no mode.
    Results are in the units of X and y.

    Args:
        X: a dense, sparse or Dask array, or a pandas, Polars or Dask frame with numeric and categorical columns.
        y: a number for each row. With a Dask frame, a Series partitioned like X, or the name of a column.
        alpha: scikit-learn's penalty, as a number (0 for least squares) or "cv". By default it is learned.
        scale: tau, in place of alpha.
        sigma: the noise's standard deviation, if it is known.
        l1_ratio: the elastic net's, 0.5 by default.
        relevant: for the horseshoe, a guess at the number of terms that matter.
        standardize: put the prior on columns scaled to unit variance.
        intercept: fit one. It is never penalised.
        weights: frequency weights: a row of weight 3 counts as three rows.
        precisions: relative weights: a row's noise variance is sigma²/precision. Unless the strength or sigma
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
    """
    sampling = checked_sampling(sampler, draws, chains, seed, max_thin, cores)
    settings = checked_settings(prior_named(prior, l1_ratio=l1_ratio, relevant=relevant), alpha, scale, sigma, sampling)
    weighting = Weighting(weights, precisions, relative=settings.scale_free)
    rules = Rules.given(missing, intercept, keep, unpenalized)
    if hasattr(X, "to_delayed"):
        from priorlens.data.distributed import parts_of

        parts, target, named = parts_of(X, y, weighting)
        data = dataset_of(parts, role_names(target), named, weighting.relative, rules, sampling.seed)
    else:
        data = prepare(X, y, weighting, rules)
    return warned(fit_dataset(data, Layout(data.penalised(unpenalized), standardize, intercept), settings))


def fit_dataset(data: Dataset, layout: Layout, settings: Settings, progress: Progress = silent) -> Fit:
    sampling, terms = settings.sampling, data.encoding.terms
    if sampling.chains * sampling.draws * (len(terms) + 3) > MAX_STORED_DRAWS:
        raise InputError(
            f"{sampling.chains * sampling.draws:,} draws of {len(terms):,} terms are over the limit of "
            f"{MAX_STORED_DRAWS:,} stored values. Ask for fewer draws."
        )
    with serial_blas():
        design = build_design(data.factor, layout)
        found = estimate(design, settings, lambda: fold_splits(data, sampling.seed), progress)
        undetermined = _undetermined_by_flat_prior(design, found.point.alpha == 0)
    notes = list(found.notes)
    if undetermined.any():
        notes.append(
            f"The data do not determine {quoted(np.array(terms)[undetermined])} separately, and they have no "
            "prior. They are shown at their shortest solution: only their joint effect is an estimate."
        )
    return Fit(
        settings=replace(settings, prior=found.prior),
        layout=layout,
        encoding=data.encoding,
        target=data.target,
        count=data.factor.count,
        precision=data.factor.precision,
        precision_unit=data.precision_unit,
        term_sd=data.factor.sd[:-1],
        target_sd=float(data.factor.sd[-1]),
        left_out=data.left_out,
        point=found.point,
        posterior=found.posterior,
        notes=tuple(notes),
        training=Training(data, design, found.hyper, sampling.seed),
    )


def with_learned_strength(fit: Fit) -> Fit:
    """The fit that may judge this one: the same prior, with a strength and a scaling that the user did not choose."""
    if fit.settings.learned and fit.layout.standardize:
        return fit
    training = fit.trained("Judging a given strength")
    if training.learned is None:
        layout = replace(fit.layout, standardize=True, scales=None)
        training.learned = fit_dataset(training.data, layout, fit.settings.learning())
    return training.learned


def warned(result: Fit, more: Sequence[str] = ()) -> Fit:
    messages = [*result.notes, *more]
    if not result.converged:
        messages.insert(0, f"Sampling did not converge: {result.posterior.problems}. Do not rely on the intervals.")
    warn_of(result.trained("fit").data, messages, depth=4)
    return result


def _undetermined_by_flat_prior(design: Design, all_flat: bool) -> Mask:
    penalised = design.layout.penalised
    undetermined = np.zeros(len(penalised), dtype=bool)
    basis = np.linalg.qr(design.free_root).Q if design.free_root.size else design.free_root
    undetermined[~penalised] = np.sum(basis**2, axis=1) < 1 - 1e-9
    if all_flat:
        undetermined[penalised] = np.sum(design.problem.svd.vt**2, axis=0) < 1 - 1e-9
    return undetermined
