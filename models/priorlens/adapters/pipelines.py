"""The steps in front of a scikit-learn model, and the user's own units behind them."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import get_tags

from priorlens.data.frames import as_frame, has_names
from priorlens.errors import InputError
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.wording import quoted

SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


@dataclass(frozen=True)
class Preprocessor:
    """Turns rows that the user's model takes into terms. The model saw `slope`·term + `offset`."""

    steps: tuple[Any, ...]
    inputs: tuple[str, ...] | None
    terms: list[str]
    slope: Vector
    offset: Vector

    def transformed(self, x: Any) -> Matrix:
        return _through(self.steps, in_order(x, self.inputs))[0]

    def __call__(self, x: Any) -> pd.DataFrame:
        values = (self.transformed(x) - self.offset) / self.slope
        index = x.index if isinstance(x, pd.DataFrame) and len(x) == len(values) else None
        return pd.DataFrame(values, index, self.terms, copy=False)


class Unwrapped(NamedTuple):
    """The transformers, the model at the end, the outermost `cv`, and any transformer of the target."""

    steps: list[Any]
    model: Any
    cv: Any
    target: Any = None


def unwrap(estimator: Any) -> Unwrapped:
    """Take apart any nest of pipelines, searches and transformed targets."""
    if isinstance(estimator, Pipeline):
        inner = unwrap(estimator.steps[-1][1])
        steps = [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
        return inner._replace(steps=steps + inner.steps)
    if isinstance(estimator, TransformedTargetRegressor):
        if not hasattr(estimator, "regressor_"):
            raise InputError("This TransformedTargetRegressor is not fitted. Call its fit method first.")
        if (inner := unwrap(estimator.regressor_)).target is not None:
            raise InputError("The target is transformed twice. Pass the inner regressor, with the target that it saw.")
        return inner._replace(target=estimator.transformer_)
    cv = getattr(estimator, "cv", None)
    if hasattr(estimator, "best_estimator_"):
        inner = unwrap(estimator.best_estimator_)
        return inner if cv is None else inner._replace(cv=cv)
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        raise InputError(f"This {type(estimator).__name__} has no best_estimator_. Fit it, with refit=True.")
    return Unwrapped([], estimator, cv)


def leaves_of(step: Any) -> list[Any]:
    if isinstance(step, Pipeline | FeatureUnion | ColumnTransformer):
        inner = (
            getattr(step, "steps", None)
            or getattr(step, "transformer_list", None)
            or getattr(step, "transformers_", [])
        )
        return [leaf for entry in inner for leaf in leaves_of(entry[1])]
    passes_through = step is None or isinstance(step, str) or (type(step) is FunctionTransformer and step.func is None)
    return [] if passes_through else [step]


def supervised_step(steps: list[Any]) -> str:
    """The name of a transformer, at any depth, that is fitted to the target; or "" if there is none."""
    for leaf in (leaf for step in steps for leaf in leaves_of(step) if isinstance(leaf, BaseEstimator)):
        # Selectors do not declare that they need the target, though their scores and models do.
        chooses = isinstance(leaf, SelectorMixin) and not isinstance(leaf, VarianceThreshold)
        if not leaf.get_support().all() if chooses else get_tags(leaf).target_tags.required:
            return type(leaf).__name__
    return ""


def preprocessor_of(steps: list[Any], model: Any, x: Any) -> tuple[Preprocessor, bool]:
    """The way from rows to terms, and whether the terms are simply the user's columns.

    An output that is a rescaled copy of the column it is named after goes back to that column's name and units.
    """
    known = getattr([*steps, model][0], "feature_names_in_", None)
    inputs = None if known is None else tuple(map(str, known))
    x = in_order(x, inputs)
    given = as_frame(x)
    values, names = _through(tuple(steps), x, list(given.columns))
    if values.shape[1] != np.size(model.coef_):
        raise InputError(f"X gives {values.shape[1]:,} columns, but the model has {np.size(model.coef_):,}.")

    slope, offset, terms = np.ones(len(names)), np.zeros(len(names)), list(names)
    for j, name in enumerate(names if steps else ()):
        column = name if name in given.columns else name.partition("__")[2]
        if column in given.columns and given[column].dtype.kind in "biuf" and (column == name or column not in terms):
            line = line_through(given[column].to_numpy(float), values[:, j])
            if line is not None:
                # Without an intercept a shift is part of the model, so it stays in the term.
                terms[j], slope[j], offset[j] = column, line[0], line[1] * model.fit_intercept
    only_rescales = all(isinstance(step, SCALERS) and not getattr(step, "clip", False) for step in steps)
    preprocessor = Preprocessor(tuple(steps), inputs, terms, slope, offset)
    if only_rescales and steps:
        varies = np.ptp(values, axis=0) > 0
        drift = np.abs((values - offset) / slope - given.to_numpy(float)).max(axis=0)
        only_rescales = bool(np.all((drift <= 1e-6 * given.abs().max().to_numpy()) | (~varies & model.fit_intercept)))
    return preprocessor, only_rescales


def line_through(x: Vector, output: Vector) -> tuple[float, float] | None:
    """The slope and offset that turn x into `output`, if there are any."""
    present = np.isfinite(x)
    x, output = x[present], output[present]
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(output) == 0:
        return None
    if np.array_equal(x, output):
        return 1.0, 0.0
    slope = float((output - output.mean()) @ (x - x.mean()) / np.sum((x - x.mean()) ** 2))
    offset = float(output.mean() - slope * x.mean())
    return (slope, offset) if np.abs(slope * x + offset - output).max() < 1e-5 * np.ptp(output) else None


def in_order(x: Any, inputs: tuple[str, ...] | None) -> Any:
    if inputs is None or scipy.sparse.issparse(x):
        return x
    frame = as_frame(x)
    if not has_names(x):
        if frame.shape[1] != len(inputs):
            raise InputError(f"The rows have {frame.shape[1]:,} columns, but the model takes {len(inputs):,}.")
        return frame.set_axis(list(inputs), axis=1)
    if absent := [name for name in inputs if name not in frame.columns]:
        raise InputError(f"The rows lack {quoted(absent)}, which the model was trained on.")
    return (x.set_axis(frame.columns, axis=1) if isinstance(x, pd.DataFrame) else frame)[list(inputs)]


def _through(steps: tuple[Any, ...], x: Any, names: list[str] | None = None) -> tuple[Matrix, list[str]]:
    """The model's own input as an array and, given the first names, its columns' names."""
    x = deepcopy(x) if steps else x  # a transformer with copy=False would overwrite the caller's rows
    for step in steps:
        try:
            x = step.transform(x)
        except (ValueError, KeyError, NotFittedError) as error:
            raise InputError(f"The pipeline's {type(step).__name__} cannot take these rows: {error}") from error
        if names is not None:
            try:
                names = list(map(str, step.get_feature_names_out(getattr(step, "feature_names_in_", names))))
            except (AttributeError, ValueError):
                names = [f"{type(step).__name__.lower()}{j}" for j in range(x.shape[1])]
    try:
        return as_frame(x).to_numpy(float), names or []
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"The model takes numbers, but is given something else: {error}") from error
