"""From a fitted scikit-learn model to the posterior whose mode it is."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection as ms
from sklearn.utils.validation import has_fit_parameter

from priorlens.adapters.origin import CLOSE, judge_origin
from priorlens.adapters.penalties import Objective, objective_of
from priorlens.adapters.pipelines import Preprocessor, in_order, preprocessor_of, supervised_step, unwrap
from priorlens.adapters.stored import PipelineEncoding, as_encoding
from priorlens.adapters.targets import FittedTarget, class_target, count_target, numeric_target, transformed_likelihood
from priorlens.api.fit_class import Fit, announced
from priorlens.api.progress import progress_display
from priorlens.data.dataset import Dataset
from priorlens.data.folds import Splits, Splitting, as_groups, make_splits
from priorlens.data.frames import as_frame, as_vector, has_names, require_aligned, target_name
from priorlens.data.from_python import prepare
from priorlens.data.names import label
from priorlens.data.rows import WeightScale
from priorlens.data.rules import Rules
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_poisson import Poisson
from priorlens.distributions.registry import requested
from priorlens.errors import InputError
from priorlens.fitting.sandwich import calibrated
from priorlens.fitting.settings import checked_sampling, checked_settings
from priorlens.fitting.time_estimate import fit_seconds
from priorlens.fitting.training import fit_dataset
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import serial_blas
from priorlens.wording import quoted

# These take rows to be independent, as our own folds do.
_SHUFFLING = (
    int,
    np.integer,
    ms.RepeatedKFold,
    ms.ShuffleSplit,
    ms.LeaveOneOut,
    ms.LeavePOut,
    ms.RepeatedStratifiedKFold,
    ms.StratifiedShuffleSplit,
)
MOST_SPLITS = 200
_IMPUTED = (
    "Your pipeline fills the gaps in {} with one constant, which biases their coefficients and those of related "
    'columns. priorlens.fit with missing="fill" does not.'
)
_LEAK = (
    "Your pipeline's {} made these terms from the target, so the same rows cannot also vouch for them: the "
    "intervals are too sure. For honest ones, give priorlens.fit the columns as they were before that step."
)


def from_sklearn(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    counts: bool = False,
    groups: Any = None,
    cv: Any = None,
    sigma: float | None = None,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = 0,
    max_thin: int = 64,
    cores: int | None = None,
) -> Fit:
    """Sample the posterior whose mode is a fitted scikit-learn model, with the same alpha, scaling and intercept.

    Args:
        estimator: A fitted Ridge, Lasso, LassoLars, ElasticNet, one of their CV forms, LinearRegression,
            PoissonRegressor, or a binary LogisticRegression or LogisticRegressionCV. It may end a Pipeline, or sit
            inside a search or a TransformedTargetRegressor that takes a logarithm.
        X, y: The rows that it was fitted to.
        weights: The `sample_weight` that it was fitted with.
        counts: Whether the weights count rows. Otherwise they say only how much each row matters, as class weights do,
            and the posterior has the sandwich variance.
        groups: A label for each row, as given to the model's splitter. Rows with one label share a fold.
        cv: The splitter, or the splits, on which to judge alpha. By default, the model's own if it has one.
        sigma: The sd of the average row's noise, if it is known.
        sampler, draws, chains, seed, max_thin, cores: As in `fit`.

    Returns:
        A `Fit` that predicts from the same rows as the model. Its `origin` says what the model's alpha means, how well
        it was solved, and whether the data support it.

    Example:
        >>> from sklearn.linear_model import Ridge
        >>> model = Ridge(alpha=10).fit(X, y)
        >>> posterior = priorlens.from_sklearn(model, X, y)
        >>> np.allclose(posterior.predict(X)["map"], model.predict(X))
        True
    """
    steps, model, splitter, transformer = unwrap(estimator)
    objective = objective_of(model)
    preprocessor, only_rescales = preprocessor_of(steps, model, X)
    stored = None if only_rescales else _pipeline_encoding(preprocessor, X, bool(model.fit_intercept))
    terms = preprocessor(X) if stored is None else pd.DataFrame(stored.x, columns=stored.encoding.terms)
    require_aligned({"X": X, "The target": y, "The weight": weights})
    labelled = next((each for each in (X, y, weights) if isinstance(each, pd.Series | pd.DataFrame)), terms)
    terms = terms.set_axis(labelled.index) if len(labelled) == len(terms) else terms
    likelihood, target_slope = requested(objective.likelihood, {"sigma": sigma})[0], 1.0
    if transformer is not None:
        if objective.likelihood != "normal":
            raise InputError(f"A transformed target is for least squares, and not for a {type(model).__name__}.")
        likelihood, target_slope = transformed_likelihood(
            transformer, as_vector(y, "The target", terms), model.fit_intercept
        )
    target = _target(objective, model, y, weights, counts, terms)
    if target.dispersion is not None:
        likelihood = Poisson(rates=True)
    data = _dataset(terms, target, likelihood, bool(model.fit_intercept), groups)
    if data.classes:
        data = replace(data, classes=(label(model.classes_[0]), label(model.classes_[1])), target=target_name(y))
    used = terms.columns.get_indexer(data.encoding.terms)
    outputs, slope = (used, preprocessor.slope[used]) if stored is None else (stored.outputs[used], stored.slope[used])
    encoding = replace(data.encoding, named=not only_rescales or preprocessor.inputs is not None or has_names(X))
    if stored is not None:
        if len(used) < len(stored.outputs):
            raise InputError(f"{quoted(data.left_out)} varies only in rows of weight zero. Fit the model without them.")
        encoding = stored.encoding
    encoding = replace(encoding, offset=data.encoding.offset, per_unit=True)
    data = replace(data, encoding=encoding, splits=_splits(data, splitter, cv), leak=supervised_step(steps))
    if data.splits and data.groups is None:
        data = replace(data, groups=as_groups(data.splits, len(data.rows.y)))
    if sigma is not None:  # of the average row
        likelihood = replace(likelihood, sigma=sigma * data.factor.precision**0.5)  # type: ignore[call-arg]
    layout = Layout(data.every_term, False, bool(model.fit_intercept), 1 / np.abs(slope) if steps else None)
    sampling = checked_sampling(sampler, draws, chains, seed, max_thin, cores)
    given, objective = objective, objective.rescaled(target_slope)
    alpha = objective.alpha(target.total, data)
    settings = checked_settings(objective.prior, likelihood, alpha, None, sampling)
    with progress_display(fit_seconds(data, settings)) as job:
        fit = fit_dataset(data, layout, settings, job(settings.prior.label))
    origin = judge_origin(
        fit, type(model).__name__, np.ravel(model.coef_)[outputs] * slope / target_slope, given.setting(alpha)
    )
    origin = replace(origin, sentences=(*origin.sentences, *target.sentences))
    notes = [*target.notes, *([_LEAK.format(data.leak)] if data.leak else [])]
    imputed = [column.name for column in encoding.columns if column.fill is not None]
    if imputed and (
        incomplete := [name for name, cells in _input_frame(preprocessor, X)[imputed].items() if cells.hasnans]
    ):
        origin = replace(origin, sentences=(*origin.sentences, _IMPUTED.format(quoted(incomplete))))
    fit = replace(fit, origin=origin, notes=(*fit.notes, *notes))
    return announced(
        fit, origin.sentences[1:2] if origin.distance > CLOSE else (), None if only_rescales or stored else preprocessor
    )


def _target(objective: Objective, model: Any, y: Any, weights: Any, counts: bool, terms: pd.DataFrame) -> FittedTarget:
    if weights is not None and not has_fit_parameter(model, "sample_weight"):
        raise InputError(f"{type(model).__name__} takes no sample_weight, so it was not fitted with these weights.")
    given = np.ones(len(terms)) if weights is None else as_vector(weights, "The weight", terms)
    if objective.likelihood == "normal":
        return numeric_target(y, given, counts, objective.per_row)
    if objective.likelihood == "logistic":
        return class_target(model, y, given, counts)

    def dispersion_of(target: FittedTarget) -> float:
        data = _dataset(terms, target, Poisson(rates=True), bool(model.fit_intercept), None)
        with serial_blas():
            data = replace(data, weights=WeightScale(1.0, are_counts=False, are_calibrated=False))
            return calibrated(data, Poisson(rates=True), bool(model.fit_intercept), least=0.0).weights.unit

    return count_target(y, given, counts, terms, dispersion_of)


def _dataset(
    terms: pd.DataFrame, target: FittedTarget, likelihood: Likelihood, intercept: bool, groups: Any
) -> Dataset:
    rule = likelihood.target_rule
    data = prepare(terms, target.y, target.weighting, Rules(intercept=intercept, literal=True, target=rule), groups)
    if target.dispersion is not None:
        return replace(
            data, weights=WeightScale(are_counts=False), precisions=data.precisions._replace(unit=target.dispersion)
        )
    if target.copies is not None:
        copies = target.copies[data.rows.place]
        data = replace(data, rows=data.rows._replace(trials=copies))
        return data.reweighted(float(copies.sum() / data.rows.weights.sum()))
    return data


def _input_frame(preprocessor: Preprocessor, x: Any) -> pd.DataFrame:
    return as_frame(in_order(x, preprocessor.inputs))


def _pipeline_encoding(preprocessor: Preprocessor, x: Any, intercept: bool) -> PipelineEncoding | None:
    def through(rows: pd.DataFrame) -> Matrix:
        if preprocessor.inputs is not None:
            return preprocessor.transformed(rows)
        return preprocessor.transformed(
            rows.set_axis(x.columns, axis=1) if isinstance(x, pd.DataFrame) else rows.to_numpy()
        )

    return as_encoding(
        list(preprocessor.steps),
        _input_frame(preprocessor, x),
        through,
        preprocessor.inputs is not None or has_names(x),
        intercept,
    )


def _splits(data: Dataset, splitter: Any, given: Any) -> Splits | None:
    """As `Dataset.splits`: those `given`, or else those of the model's own `splitter` if it is not a shuffle."""
    if given is None and (
        splitter is None
        or isinstance(splitter, _SHUFFLING)
        or (type(splitter) in (ms.KFold, ms.StratifiedKFold) and splitter.shuffle)
    ):
        return None
    cv = splitter if given is None else given
    try:
        if hasattr(cv, "split") and data.kept is not None and data.groups is None:
            cv = list(cv.split(data.kept))  # it may refer to the positions of rows that weigh nothing
        splits = make_splits(data.rows, cv, Splitting(data.groups), 0, data.kept)
    except ValueError:
        if given is not None:
            raise
        return [] if data.groups is None else None
    # Leaving out each of thousands of groups would take long, and folds of whole groups say the same.
    return None if len(splits) > MOST_SPLITS and data.groups is not None else splits
