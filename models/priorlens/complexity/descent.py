"""Gradient descent on least squares, regularised by weight decay or by stopping early."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlens.data.from_python import prepare, prepare_design, warn_of
from priorlens.data.rules import Rules
from priorlens.distributions.likelihood_normal import Normal
from priorlens.errors import InputError
from priorlens.fitting.cross_validation import Curve, fold_splits
from priorlens.fitting.gaussian import Gaussian
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout
from priorlens.numerics.jit import compiled
from priorlens.options import checked_seed, integer, positive

RECORDED = 200
MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class Descent:
    """`coef` (in the user's units), `intercept` and `train_error` have a row for each of `steps`."""

    steps: Indices
    coef: Matrix
    intercept: Vector
    train_error: Vector
    terms: list[str]
    learning_rate: float


@dataclass(frozen=True)
class WeightDecay(Descent):
    """`alpha` = n·decay is the Ridge penalty that the descent converges to."""

    alpha: float
    converged: bool


@dataclass(frozen=True)
class EarlyStopping(Descent):
    """`alphas` = n/(learning_rate·step) are the Ridge penalties that stopping at each step resembles.

    `best` is the row with the least cross-validated error.
    """

    alphas: Vector
    cv_error: Vector
    best: int


def weight_decay(
    X: Any,
    y: Any,
    decay: float,
    *,
    learning_rate: float | None = None,
    steps: int | None = None,
    standardize: bool = True,
    intercept: bool = True,
) -> WeightDecay:
    """Run gradient descent with weight decay on the squared error, which converges to Ridge at alpha = n·decay.

    From zero it repeats w ← w − learning_rate·(∇MSE/2 + decay·w), on the fitted scale. The intercept is kept at its
    best value, and does not decay.

    Args:
        X, y, standardize, intercept: As in `fit`.
        decay: Zero or more.
        learning_rate: By default, 1 over the largest curvature.
        steps: By default, enough to converge, up to a million.

    Returns:
        A record of `coef`, `intercept` and `train_error`, with a row for each of the recorded `steps`; of that `alpha`;
        and of whether the descent `converged`.

    Example:
        >>> descent = priorlens.weight_decay(X, y, decay=0.1)
        >>> np.allclose(descent.coef[-1], priorlens.path(X, y, "ridge", [descent.alpha]).coef[0])
        True
    """
    decay = positive("decay", decay, or_zero=True)
    terms, design = prepare_design(X, y, standardize, intercept)
    curvature = design.problem.svd.s**2 / design.problem.weight + decay
    rate = _checked_rate(learning_rate, curvature[0])
    slowest = np.abs(1 - rate * curvature).max()
    needed = 1 + np.log(1e-12) / np.log(np.clip(slowest, 1e-12, 1 - 1e-12))
    recorded = _recorded(steps, needed)
    trace = _trace(design, rate, decay, recorded)
    converged = bool(slowest ** recorded[-1] < 1e-8)
    return WeightDecay(recorded, *trace, terms, rate, design.problem.weight * decay, converged)


def early_stopping(
    X: Any,
    y: Any,
    *,
    learning_rate: float | None = None,
    steps: int | None = None,
    standardize: bool = True,
    intercept: bool = True,
    seed: int | None = 0,
) -> EarlyStopping:
    """Run gradient descent on the squared error, and find by five-fold cross-validation when to stop.

    From zero it repeats w ← w − learning_rate·∇MSE/2, on the fitted scale.

    Args:
        X, y, standardize, intercept, seed: As in `fit`.
        learning_rate: By default a tenth of 1 over the largest curvature, so that the path is smooth.
        steps: By default, enough to come near least squares, up to 100,000.

    Returns:
        A record of `coef`, `intercept`, `train_error` and `cv_error`, with a row for each of the recorded `steps`.
        `best` is the row with the least `cv_error`, and `alphas` = n/(learning_rate·step) are the Ridge penalties that
        the rows resemble.

    Example:
        >>> descent = priorlens.early_stopping(X, y)
        >>> print(descent.cv_error[descent.best] < descent.cv_error[0])
        True
    """
    data = prepare(X, y, rules=Rules(intercept=intercept))
    warn_of(data)
    model = Gaussian(likelihood=Normal(), layout=Layout(data.every_term, standardize, intercept), factor=data.factor)
    design, splits = model.design, fold_splits(model, data, checked_seed(seed))
    designs = [split.train.design for split in splits]
    steepest = max(each.problem.svd.s.max(initial=0.0) ** 2 / each.problem.weight for each in [design, *designs])
    rate = _checked_rate(0.1 / steepest if learning_rate is None else learning_rate, steepest)
    recorded = _recorded(steps, min(10 * design.problem.weight / (rate * design.problem.svd.s[-1] ** 2), 100_000))
    errors = [
        split.test.loss(Coefficients(*_trace(fold, rate, 0.0, recorded)[:2]))
        for split, fold in zip(splits, designs, strict=True)
    ]
    curve = Curve(recorded.astype(float), np.array(errors), np.array([split.test.weight for split in splits]))
    alphas = design.problem.weight / (rate * recorded)
    trace = _trace(design, rate, 0.0, recorded)
    return EarlyStopping(recorded, *trace, data.encoding.terms, rate, alphas, curve.mean, curve.best_index)


def _checked_rate(rate: float | None, steepest: float) -> float:
    if rate is not None and positive("learning_rate", rate) >= 2 / steepest:
        raise InputError(f"At a learning_rate of {rate:g} the descent diverges. It must be below {2 / steepest:.4g}.")
    return float(rate or 1 / steepest)


def _recorded(steps: int | None, needed: float) -> Indices:
    """The steps at which w is recorded, evenly spaced on the log scale."""
    last = int(min(needed, MOST_STEPS)) if steps is None else integer("steps", steps, 1)
    if last > MOST_STEPS:
        raise InputError(f"steps is {last:,}, and the limit is {MOST_STEPS:,}.")
    return np.unique(np.geomspace(1, last, RECORDED).round().astype(np.intp))


def _trace(design: Design, rate: float, decay: float, recorded: Indices) -> tuple[Matrix, Vector, Vector]:
    """Descend from zero, and give the coefficients, intercept and training error at each recorded step."""
    problem = design.problem
    w, path = np.zeros(problem.size), np.empty((len(recorded), problem.size))
    for row, count in enumerate(np.diff(recorded, prepend=0)):
        _descend(problem.a, problem.b, rate / problem.weight, 1 - rate * decay, int(count), w)
        path[row] = w
    error = problem.rss(path) / problem.weight
    return *design.to_user(path), error


@compiled
def _descend(a: Matrix, b: Vector, gain: float, retained: float, steps: int, w: Vector) -> None:
    for _ in range(steps):
        neg_gradient = (b - a @ w) @ a
        for j in range(len(w)):
            w[j] = retained * w[j] + gain * neg_gradient[j]
