"""From a fitted scikit-learn model to the posterior whose mode it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import linear_model as lm

from priorlens.adapters.pipelines import learn_front, unwrap
from priorlens.analysis.fitting import fit_dataset, warned
from priorlens.analysis.origin import judge_origin
from priorlens.analysis.result import Fit
from priorlens.analysis.settings import checked_sampling, checked_settings
from priorlens.base.errors import InputError, listed
from priorlens.data.dataset import prepare
from priorlens.data.design import Layout
from priorlens.data.frames import has_names
from priorlens.priors import Prior, prior_named

_RIDGE = (lm.Ridge, lm.RidgeCV, lm.LinearRegression)
_LASSO = (lm.Lasso, lm.LassoCV, lm.LassoLars, lm.LassoLarsCV, lm.LassoLarsIC)
_SUPPORTED: Sequence[type] = (*_RIDGE, *_LASSO, lm.ElasticNet, lm.ElasticNetCV)


def from_sklearn(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    weights: Any = None,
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
    """
    steps, model = unwrap(estimator)
    prior, alpha, count_scaled = _prior_and_alpha(model)
    front, plain = learn_front(steps, model, X)
    terms = front(X)
    data = prepare(terms, y, weights, model.fit_intercept)
    named = not plain or front.inputs is not None or has_names(X)
    data = replace(data, encoding=replace(data.encoding, named=named))
    used = terms.columns.get_indexer(data.encoding.terms)
    scales = 1 / np.abs(front.slope[used]) if steps else None
    layout = Layout(data.penalised(()), False, bool(model.fit_intercept), scales)

    sampling = checked_sampling(sampler, draws, chains, seed, max_thin, cores)
    alpha *= data.factor.count if count_scaled else 1.0
    fit = fit_dataset(data, layout, checked_settings(prior, alpha, None, sigma, sampling))
    origin = judge_origin(fit, type(model).__name__, (np.ravel(model.coef_) * front.slope)[used])
    return warned(replace(fit, origin=origin, front=None if plain else front), origin.warnings)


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
