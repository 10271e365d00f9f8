"""What a scikit-learn model was fitted to: its target, after any transformation, and its weights."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.adapters.penalties import class_weights
from priorlens.adapters.pipelines import line_through
from priorlens.base.errors import InputError
from priorlens.data.rows import Weighting, target_name
from priorlens.likelihoods.log_normal import LogNormal
from priorlens.likelihoods.normal import Normal
from priorlens.numerics.arrays import Vector
from priorlens.terms.frames import as_vector

_REWEIGHTED = (
    "Your model has class_weight, so its probabilities, and this fit's, are for classes reweighted in that way. They "
    "are not the rates in your data."
)


class Target(NamedTuple):
    """The model's weights were `unit` times these."""

    y: Any
    weighting: Weighting
    unit: float = 1.0
    notes: tuple[str, ...] = ()


def transformed_likelihood(transformer: Any, y: Vector, intercept: bool) -> tuple[Normal, float]:
    """The likelihood of y that least squares on the transformed y has; and the slope of that on y or its logarithm."""
    seen = np.ravel(transformer.transform(y[:, None]))
    for likelihood in (Normal(), LogNormal(), LogNormal(shift=1.0)):
        shift = likelihood.target_rule.log_shift
        if shift is None or y.min() + shift > 0:
            values = y if shift is None else np.log(y + shift)
            line = line_through(values, seen)
            is_exact = line and np.allclose(line[0] * values + line[1], seen, rtol=1e-7, atol=1e-9 * np.ptp(seen))
            if line and is_exact and (intercept or abs(line[1]) < 1e-9 * np.ptp(seen)):
                return likelihood, line[0]
    raise InputError(
        "This TransformedTargetRegressor's transformation is not a logarithm, log1p or a change of unit, so no "
        "likelihood here has its fit. Pass its regressor_, with the transformed target."
    )


def class_target(model: Any, y: Any, weights: Vector, counts: bool) -> Target:
    """The events by the model's own classes, whatever they look like."""
    labels = np.ravel(np.asarray(y, dtype=object))
    if not (known := pd.Series(labels).isin(model.classes_.tolist()).to_numpy()).all():
        raise InputError(f'The target has "{labels[known.argmin()]}", which is not one of the model\'s classes.')
    used = weights * class_weights(model, y, weights) if model.class_weight else weights
    unit = float(used.sum() / (weights.sum() if counts else np.count_nonzero(used)))
    notes = (_REWEIGHTED,) if np.ptp(used[weights > 0] / weights[weights > 0]) > 0 else ()
    return Target(np.asarray(labels == model.classes_[1], dtype=float), Weighting(used / unit), unit, notes)


def count_target(y: Any, weights: Vector, counts: bool, frame: pd.DataFrame) -> Target:
    """A rate that is weighted by its exposure has the deviance of its count, with that exposure's log as the offset."""
    rates = as_vector(y, f'The target "{target_name(y)}"', frame)
    events = rates * weights
    # Whole rates and whole weights could be either. Then the target is taken for what it looks like.
    are_rates = np.any(rates % 1) or np.any(weights % 1)
    if not counts and are_rates and np.allclose(events, np.rint(events), rtol=1e-6, atol=1e-6):
        exposed = Weighting(weights > 0, offset=np.log(np.where(weights > 0, weights, 1.0)))
        return Target(
            pd.Series(np.rint(events), frame.index, name=target_name(y)), exposed, float(weights[weights > 0].mean())
        )
    unit = 1.0 if counts else float(weights[weights > 0].mean())
    return Target(y, Weighting(weights / unit))
