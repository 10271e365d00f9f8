"""Bias and variance of any regressor, by refitting it to many simulated training sets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from priorlens.errors import InputError
from priorlens.limits import MAX_CELLS
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.threads import blocks
from priorlens.options import checked_seed, integer, positive

TEST_POINTS = 2000
LEAST_BATCHES = 10


@dataclass(frozen=True)
class BiasVariance:
    """The expected squared error at a new point, in its three parts, each with a standard error.

    `test_error` is the same quantity measured separately, on fresh noisy rows. `predictions` has a row for each
    training set and a column for each row of `inputs`.
    """

    bias2: float
    bias2_se: float
    variance: float
    variance_se: float
    noise: float
    test_error: float
    test_error_se: float
    inputs: Any = field(repr=False)
    predictions: Matrix = field(repr=False)

    @property
    def total(self) -> float:
        return self.bias2 + self.variance + self.noise


def bias_variance(
    estimator: Any,
    truth: Callable[[Any], Any],
    draw_inputs: Callable[[np.random.Generator, int], Any],
    *,
    n: int = 50,
    noise: float = 1.0,
    repeats: int = 200,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Split a regressor's expected squared error into bias², variance and noise, by simulation.

    Clones of it are fitted to many training sets of y = truth(X) + Normal(0, noise).

    Args:
        estimator: Any scikit-learn regressor.
        truth: Gives the noiseless y of each row of an X.
        draw_inputs: Gives n rows of X from a NumPy Generator and n. If it ignores the Generator the design is fixed,
            and errors are measured at those same rows.
        n: The number of rows in each training set.
        noise: The noise's standard deviation. The result's `noise` is its square.
        repeats: The number of training sets.
        seed: Fixes them all. None draws a fresh one.
        n_jobs: As for joblib, whose `parallel_config` also applies. It does not change the result.

    Returns:
        A record of `bias2`, `variance`, `noise` and their `total`; and of `test_error`, which is that total measured
        separately on fresh rows. `bias2_se`, `variance_se` and `test_error_se` are standard errors.

    Example:
        >>> from sklearn.linear_model import LinearRegression
        >>> parts = priorlens.bias_variance(
        ...     LinearRegression(), lambda x: np.sin(6 * x[:, 0]), lambda rng, n: rng.uniform(size=(n, 1)), noise=0.3
        ... )
        >>> print(parts.bias2 > parts.variance)
        True
    """
    n, repeats, noise = integer("n", n, 1), integer("repeats", repeats, 3), positive("noise", noise, or_zero=True)
    batches = max(LEAST_BATCHES, -(-TEST_POINTS // n))
    if batches * n * repeats > MAX_CELLS // 4:
        raise InputError(f"{repeats:,} repeats at n = {n:,} are too many predictions to hold. Ask for fewer.")
    own, *seeds = np.random.SeedSequence(checked_seed(seed)).spawn(repeats + 1)
    rng = np.random.default_rng(own)
    parts = [draw_inputs(rng, n) for _ in range(batches)]
    inputs = pd.concat(parts, ignore_index=True) if isinstance(parts[0], pd.DataFrame) else np.concatenate(parts)
    true = np.concatenate([_truth_at(truth, part) for part in parts])

    jobs = (
        delayed(_refit)(estimator, truth, draw_inputs, n, noise, inputs, seeds[part])
        for part in blocks(repeats, max(repeats // 16, 1))
    )
    results = [result for job in Parallel(n_jobs=n_jobs)(jobs) for result in job]
    predictions, errors = np.array([result[0] for result in results]), np.array([result[1] for result in results])

    mean = predictions.mean(axis=0)
    spread, bias = predictions - mean, mean - true
    variance = np.sum(spread**2, axis=0) / (repeats - 1)
    # The average of a finite number of fits has a variance of its own, which would otherwise count as bias.
    bias2 = bias**2 - variance / repeats

    # Standard errors add the jackknife over training sets to the spread between batches of test points.
    own_square, with_bias = np.mean(spread**2, axis=1), spread @ bias / len(bias)
    variance_without = (variance.mean() * (repeats - 1) - own_square * repeats / (repeats - 1)) / (repeats - 2)
    bias2_without = (own_square / (repeats - 1) - 2 * with_bias - variance_without) / (repeats - 1)

    def se(without_each: Vector, at_points: Vector) -> float:
        between = at_points.reshape(batches, -1).mean(axis=1).var(ddof=1) / batches
        return float(np.sqrt((repeats - 1) * without_each.var() + between))

    return BiasVariance(
        bias2=float(bias2.mean()),
        bias2_se=se(bias2_without, bias2),
        variance=float(variance.mean()),
        variance_se=se(variance_without, variance),
        noise=noise**2,
        test_error=float(errors.mean()),
        test_error_se=float(errors.std(ddof=1) / np.sqrt(repeats)),
        inputs=inputs,
        predictions=predictions,
    )


def _refit(
    estimator: Any, truth: Any, draw_inputs: Any, n: int, noise: float, inputs: Any, seeds: list[np.random.SeedSequence]
) -> list[tuple[Vector, float]]:
    """For each seed: one fit's predictions at `inputs`, and its mean squared error on rows of its own."""
    results = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train, test = draw_inputs(rng, n), draw_inputs(rng, n)
        y_train, y_test = (_truth_at(truth, x) + noise * rng.standard_normal(len(x)) for x in (train, test))
        model = clone(estimator)
        unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**{key: int(rng.integers(2**31)) for key in unseeded}).fit(train, y_train)
        results.append((np.ravel(model.predict(inputs)), float(np.mean((np.ravel(model.predict(test)) - y_test) ** 2))))
    return results


def _truth_at(truth: Any, x: Any) -> Vector:
    values = np.ravel(np.asarray(truth(x), dtype=float))
    if len(values) != len(x):
        raise InputError(f"truth must give one number for each row, but gave {len(values):,} for {len(x):,} rows.")
    return values
