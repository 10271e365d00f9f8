"""Choosing alpha by cross-validation, with the scaling refitted inside each fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import Model
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.threads import in_threads

MAX_EXTENSIONS = 12


class Split(NamedTuple):
    train: Model
    test: Model


@dataclass(frozen=True)
class Curve:
    """Held-out mean loss, by split and candidate. Candidates run from simple to complex.

    One that some split cannot fit has NaN.
    """

    values: Vector
    errors: Matrix
    counts: Vector

    @property
    def mean(self) -> Vector:
        return np.asarray(np.average(self.errors, axis=0, weights=self.counts))

    @property
    def standard_error(self) -> Vector:
        if len(self.errors) == 1:  # one split has no spread, so this is that of a mean of squared Normal errors
            return np.asarray(self.mean * np.sqrt(2 / self.counts[0]))
        spread = np.average((self.errors - self.mean) ** 2, axis=0, weights=self.counts)
        return np.asarray(np.sqrt(spread / (len(self.errors) - 1)))

    @property
    def best_index(self) -> int:
        return int(np.nanargmin(self.mean))

    @property
    def best(self) -> float:
        return float(self.values[self.best_index])

    @property
    def one_se_index(self) -> int:
        """The simplest candidate within one standard error of the best."""
        return int(np.argmax(self.mean <= (self.mean + self.standard_error)[self.best_index]))

    @property
    def limit(self) -> str:
        """For a curve over alpha: "infinity" or "zero" if the error is still falling at that end, else ""."""
        return {0: "infinity", len(self.values) - 1: "zero"}.get(self.best_index, "")


def inner_splits(fold: Fold[Model]) -> list[Split]:
    """Among the rows that this fold is predicted from."""
    parts = fold.others
    if len(parts) < 2:
        raise InputError("There are too few rows, or groups of rows, to cross-validate within each fold.")
    trains = [parts[:k] if fold.forward else [*parts[:k], *parts[k + 1 :]] for k in range(len(parts))]
    return _joined([(train, test) for train, test in zip(trains, parts, strict=True) if train])


def _joined(pairs: Sequence[tuple[Sequence[Model], Model]]) -> list[Split]:
    return in_threads(lambda pair: Split(pair[1].joined(pair[0]), pair[1]), pairs)


def fold_splits(model: Model, data: Dataset, seed: int) -> list[Split]:
    """The caller's own splits if there are any, and otherwise the folds."""
    data.require_no_leak()
    if data.splits is None:
        return _joined([(fold.others, fold.held_out) for fold in model.folds(data, seed)])
    if not data.splits:
        raise InputError("Shuffled folds do not suit these rows. Give from_sklearn the model's groups, or its cv.")
    return [Split(model.part(data, train), model.part(data, test)) for train, test in data.splits]


def baseline_curve(model: Model, prior: PenalisedPrior, splits: Sequence[Split]) -> Curve:
    """A GLM's baseline is tuned on every third alpha, which halves the time of a grouped fit's held-out scores."""
    return cross_validate(model, prior, splits, stride=3 if isinstance(model, GLM) else 1)


def cross_validate(
    model: Model, prior: PenalisedPrior, splits: Sequence[Split], alphas: Vector | None = None, stride: int = 1
) -> Curve:
    """The loss at `alphas`, or on a grid that is extended downwards for as long as the loss falls."""
    splits = [Split(*(part.at(model.parameters, model.near) for part in split)) for split in splits]
    counts = np.array([split.test.weight / model.design.factor.precision for split in splits])

    def errors(grid: Vector) -> Matrix:
        return np.array(in_threads(lambda split: split.test.loss(split.train.modes(prior, grid, exact=False)), splits))

    if alphas is not None:
        return Curve(alphas, errors(alphas), counts)
    grid = model.alpha_grid(prior)[::stride]
    curve = Curve(grid, errors(grid), counts)
    for _ in range(MAX_EXTENSIONS):
        last_decade = curve.mean[curve.values <= 10.01 * curve.values[-1]]
        if curve.limit != "zero" or last_decade[0] - last_decade[-1] < 1e-3 * last_decade[0]:
            break
        more = curve.values[-1] * np.logspace(0, -1, 20 // stride + 1)[1:]
        curve = Curve(np.append(curve.values, more), np.hstack([curve.errors, errors(more)]), counts)
    return curve
