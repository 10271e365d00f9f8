"""From a fitted scikit-learn model to the posterior whose mode it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model as lm
from sklearn import model_selection as ms

from priorlens.adapters.pipelines import Front, in_order, learn_front, supervised_step, unwrap
from priorlens.adapters.stored import Stored, as_encoding
from priorlens.analysis.fitting import fit_dataset, warned
from priorlens.analysis.origin import judge_origin
from priorlens.analysis.result import Fit
from priorlens.analysis.settings import checked_sampling, checked_settings
from priorlens.base.arrays import Matrix
from priorlens.base.checks import positive
from priorlens.base.errors import InputError, listed, quoted
from priorlens.data.dataset import Dataset
from priorlens.data.design import Layout
from priorlens.data.folds import Splits, as_groups, make_splits
from priorlens.data.preparation import prepare
from priorlens.data.rows import Weighting
from priorlens.priors import Prior, prior_named
from priorlens.terms.frames import as_frame, has_names, require_aligned
from priorlens.terms.roles import Rules

_RIDGE = (lm.Ridge, lm.RidgeCV, lm.LinearRegression)
_LASSO = (lm.Lasso, lm.LassoCV, lm.LassoLars, lm.LassoLarsCV, lm.LassoLarsIC)
_SUPPORTED: Sequence[type] = (*_RIDGE, *_LASSO, lm.ElasticNet, lm.ElasticNetCV)
# These take rows to be independent, as our own folds do.
_SHUFFLING = (int, np.integer, ms.RepeatedKFold, ms.ShuffleSplit, ms.LeaveOneOut, ms.LeavePOut)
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
    """The Fit whose MAP is this model: the same alpha, scaling and intercept, and the same rows for `predict`.

    The estimator is a fitted Ridge, Lasso, LassoLars, ElasticNet, one of their CV forms, or LinearRegression. It
    may end a Pipeline or sit inside a search. X, y and `weights` (its sample_weight) are those it was fitted to.
    `fit.origin` says what its alpha means, how well it was solved, and whether the data support it.

    Args:
        counts: the weights count rows. Otherwise they are relative, as in scikit-learn: `fit`'s precisions.
        groups: a label for each row, as given to the model's splitter. Rows with one label share a fold.
        cv: the splitter, or the splits, on which to judge alpha. By default, the model's own if it has one.
    """
    steps, model, splitter = unwrap(estimator)
    prior, alpha, count_scaled = _prior_and_alpha(model)
    front, plain = learn_front(steps, model, X)
    stored = None if plain else _stored(front, X, bool(model.fit_intercept))
    terms = front(X) if stored is None else pd.DataFrame(stored.x, columns=stored.encoding.terms)
    # scikit-learn rescales the weights of an L1 fit. Ridge's alpha is for the weights as they were given.
    relative = not (alpha and isinstance(model, _RIDGE))
    weighting = Weighting(weights) if counts else Weighting(None, weights, relative)
    require_aligned({"X": X, "The target": y, "The weight": weights})
    labelled = next((each for each in (X, y, weights) if isinstance(each, pd.Series | pd.DataFrame)), terms)
    terms = terms.set_axis(labelled.index) if len(labelled) == len(terms) else terms
    data = prepare(terms, y, weighting, Rules(intercept=model.fit_intercept, literal=True), groups)
    used = terms.columns.get_indexer(data.encoding.terms)
    outputs, slope = (used, front.slope[used]) if stored is None else (stored.outputs[used], stored.slope[used])
    encoding = replace(data.encoding, named=not plain or front.inputs is not None or has_names(X))
    if stored is not None:
        if len(used) < len(stored.outputs):
            raise InputError(f"{quoted(data.left_out)} varies only in rows of weight zero. Fit the model without them.")
        encoding = stored.encoding
    data = replace(data, encoding=encoding, splits=_splits(data, splitter, cv), leak=supervised_step(steps))
    if data.splits and data.groups is None:
        data = replace(data, groups=as_groups(data.splits, len(data.rows.y)))
    if sigma is not None:  # of the average row
        sigma = positive("sigma", sigma) * data.factor.precision**0.5
    layout = Layout(data.penalised(()), False, bool(model.fit_intercept), 1 / np.abs(slope) if steps else None)
    sampling = checked_sampling(sampler, draws, chains, seed, max_thin, cores)
    alpha *= data.factor.weight if count_scaled else 1.0
    fit = fit_dataset(data, layout, checked_settings(prior, alpha, None, sigma, sampling))
    origin = judge_origin(fit, type(model).__name__, np.ravel(model.coef_)[outputs] * slope)
    if data.leak:
        fit = replace(fit, notes=(*fit.notes, _LEAK.format(data.leak)))
    imputed = [column.name for column in encoding.columns if column.fill is not None]
    if imputed and (gappy := [name for name, cells in _given(front, X)[imputed].items() if cells.hasnans]):
        origin = replace(origin, sentences=(*origin.sentences, _IMPUTED.format(quoted(gappy))))
    return warned(replace(fit, origin=origin, front=None if plain or stored else front), origin.warnings)


def _given(front: Front, x: Any) -> pd.DataFrame:
    return as_frame(in_order(x, front.inputs))


def _stored(front: Front, x: Any, intercept: bool) -> Stored | None:
    def through(rows: pd.DataFrame) -> Matrix:
        if front.inputs is not None:
            return front.transformed(rows)
        return front.transformed(rows.set_axis(x.columns, axis=1) if isinstance(x, pd.DataFrame) else rows.to_numpy())

    return as_encoding(
        list(front.steps), _given(front, x), through, front.inputs is not None or has_names(x), intercept
    )


def _splits(data: Dataset, splitter: Any, given: Any) -> Splits | None:
    """As `Dataset.splits`: those `given`, or else those of the model's own `splitter` if it is not a shuffle."""
    if given is None and (
        splitter is None or isinstance(splitter, _SHUFFLING) or (type(splitter) is ms.KFold and splitter.shuffle)
    ):
        return None
    cv = splitter if given is None else given
    try:
        if hasattr(cv, "split") and data.kept is not None and data.groups is None:
            cv = list(cv.split(data.kept))  # it may refer to the positions of rows that weigh nothing
        splits = make_splits(data.rows, cv, data.groups, 0, data.kept)
    except ValueError:
        if given is not None:
            raise
        return [] if data.groups is None else None
    # Leaving out each of thousands of groups would take long, and folds of whole groups say the same.
    return None if len(splits) > MOST_SPLITS and data.groups is not None else splits


def _prior_and_alpha(model: Any) -> tuple[Prior, float, bool]:
    """Also whether that alpha must still be multiplied by the number of rows."""
    name = type(model).__name__
    if name.startswith("MultiTask") or (np.ndim(getattr(model, "coef_", 0)) > 1 and len(model.coef_) > 1):
        raise InputError(f"This {name} has several targets, which priorlens cannot represent. Fit one at a time.")
    if not isinstance(model, tuple(_SUPPORTED)):
        known = listed([kind.__name__ for kind in _SUPPORTED], 12)
        raise InputError(f"{name} is not a model that priorlens can represent. It takes {known}.")
    if not hasattr(model, "coef_"):
        raise InputError(f"This {name} is not fitted. Call its fit method first.")
    if getattr(model, "positive", False):
        raise InputError(f"This {name} has positive=True, a constraint that none of the priors represents.")
    alpha = float(np.ravel(getattr(model, "alpha_", getattr(model, "alpha", 0.0)))[0])
    if isinstance(model, _RIDGE):
        return prior_named("ridge"), alpha, False
    ratio = float(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0)))
    if 0 < ratio < 1:
        return prior_named("elastic-net", l1_ratio=ratio), alpha, False
    return prior_named("lasso" if ratio else "ridge"), alpha, ratio == 0
