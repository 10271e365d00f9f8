"""What a scikit-learn model was fitted to: its target, after any transformation, and its weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.adapters.penalties import class_weights
from priorlens.adapters.pipelines import line_through
from priorlens.data.frames import as_vector, target_name
from priorlens.data.rules import Weighting
from priorlens.distributions.likelihood_log_normal import LogNormal
from priorlens.distributions.likelihood_normal import Normal
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector
from priorlens.wording import number

_REWEIGHTED = (
    "Your model has class_weight, so its probabilities, and this fit's, are for classes reweighted in that way. They "
    "are not the rates in your data."
)
_RATES = (
    "Your target is read as rates, whose variance is {} times their mean over their weight. A new row has the average "
    "weight, unless predict is given its own as precisions."
)
# An integer target is taken for counts, and not for rounded rates, if its variance is within this factor of theirs.
COUNT_DISPERSION = 3
# Rates that give whole numbers of events are taken at their word, unless those vary this much more than the Poisson.
EVENT_DISPERSION = 1.5


class FittedTarget(NamedTuple):
    """The model's weights had this `total`. `notes` are warned of.

    The variance of rates is their `dispersion` times their mean, over their weight.
    If the weights are counts times class weights, each row stands for so many independent `copies`.
    """

    y: Any
    weighting: Weighting
    total: float
    notes: tuple[str, ...] = ()
    dispersion: float | None = None
    copies: Vector | None = None

    @property
    def sentences(self) -> tuple[str, ...]:
        return () if self.dispersion is None else (_RATES.format(number(self.dispersion)),)


def transformed_likelihood(transformer: Any, y: Vector, intercept: bool) -> tuple[Normal, float]:
    """The likelihood of y that least squares on the transformed y has; and the slope of that on y or its logarithm."""
    seen = np.ravel(transformer.transform(y[:, None]))
    back = np.ravel(transformer.inverse_transform(seen[:, None]))
    is_undone = np.allclose(back, y, rtol=1e-6, atol=1e-9 * np.ptp(y))
    for likelihood in (Normal(), LogNormal(), LogNormal(shift=1.0)):
        shift = likelihood.target_rule.log_shift
        if shift is None or y.min() + shift > 0:
            values = y if shift is None else np.log(y + shift)
            line = line_through(values, seen)
            is_exact = line and np.allclose(line[0] * values + line[1], seen, rtol=1e-7, atol=1e-9 * np.ptp(seen))
            if line and is_exact and is_undone and (intercept or abs(line[1]) < 1e-9 * np.ptp(seen)):
                return likelihood, line[0]
    raise InputError(
        "This TransformedTargetRegressor's transformation is not a logarithm, log1p or a change of unit, with its "
        "true inverse, so no likelihood here has its fit. Pass its regressor_, with the transformed target."
    )


def numeric_target(y: Any, weights: Vector, counts: bool, per_row: bool) -> FittedTarget:
    """scikit-learn rescales the weights of a loss that is `per_row`. Ridge's alpha is for the weights as they are."""
    if np.all(weights == 1):
        return FittedTarget(y, Weighting(), len(weights))
    if counts:
        return FittedTarget(y, Weighting(weights, counts=True), float(weights.sum()))
    return FittedTarget(y, Weighting(None, weights, per_row, counts=not _vary(weights)), float(weights.sum()))


def class_target(model: Any, y: Any, weights: Vector, counts: bool) -> FittedTarget:
    """The events by the model's own classes, whatever they look like."""
    labels = np.ravel(np.asarray(y, dtype=object))
    if not (known := pd.Series(labels).isin(model.classes_.tolist()).to_numpy()).all():
        raise InputError(f'The target has "{labels[known.argmin()]}", which is not one of the model\'s classes.')
    by_class = class_weights(model, y, weights) if model.class_weight else np.ones(len(labels))
    events, used = np.asarray(labels == model.classes_[1], dtype=float), weights * by_class
    notes = (_REWEIGHTED,) if _vary(by_class) else ()
    if counts and np.any(by_class != 1):
        return FittedTarget(events, Weighting(used, counts=False), float(used.sum()), notes, copies=weights)
    return FittedTarget(events, Weighting(used, counts=counts), float(used.sum()), notes)


def count_target(
    y: Any, weights: Vector, counts: bool, frame: pd.DataFrame, dispersion_of: Callable[[FittedTarget], float]
) -> FittedTarget:
    """Counts with relative weights; or rates, which have the deviance of their events with the weights for exposures.

    `dispersion_of` gives the variance of a target's score over the Poisson's.
    """
    rates, total = as_vector(y, f'The target "{target_name(y)}"', frame), float(weights.sum())
    as_counts, used = FittedTarget(y, Weighting(weights, counts=counts), total), weights > 0
    look_like_counts = _are_integers(rates[used]) and np.gcd.reduce(np.rint(rates[used]).astype(np.int64)) <= 1
    if counts or (look_like_counts and not _vary(weights)) or rates.min() < 0 or not _vary(rates[used] + 1):
        return as_counts

    def as_rates(dispersion: float) -> FittedTarget:
        return FittedTarget(y, Weighting(precisions=weights / dispersion), total, (), dispersion)

    events, mean = rates * weights, np.average(rates, weights=weights)
    dispersion = float(np.mean((weights * (rates - mean) ** 2)[used]) / mean)  # Pearson's, with no terms
    dispersion *= dispersion_of(as_rates(dispersion))
    of_counts = float(weights @ weights) / total  # the dispersion that Poisson counts with these weights would have
    if look_like_counts and of_counts / COUNT_DISPERSION < dispersion < of_counts * COUNT_DISPERSION:
        return as_counts
    if _are_integers(events) and dispersion < EVENT_DISPERSION:
        exposed = Weighting(used, offset=np.log(np.where(used, weights, 1.0)))
        return FittedTarget(pd.Series(np.rint(events), frame.index, name=target_name(y)), exposed, total)
    return as_rates(dispersion)


def _are_integers(values: Vector) -> bool:
    return bool(np.allclose(values, np.rint(values), rtol=1e-9, atol=1e-6) and values.max(initial=0.0) < 2**53)


def _vary(weights: Vector) -> bool:
    """Whether the weights that are not zero differ."""
    return len(np.unique(weights[weights > 0])) > 1
