"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

They are tested against ArviZ's, and are about four times as fast.
"""

import numpy as np
from scipy.special import softmax

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.elementary import log1p
from priorlens.numerics.jit import vectorised


def pareto_limit(draws: int) -> float:
    return min(0.7, 1 - 1 / float(np.log10(draws)))


def smoothed(log_ratios: Matrix) -> tuple[Matrix, Vector]:
    """Normalised weights for each row, their largest replaced by a fitted Pareto tail, and that tail's shape."""
    count = log_ratios.shape[1]
    length = int(min(count / 5, 3 * np.sqrt(count)))
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    tail = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    tail = np.take_along_axis(tail, np.argsort(np.take_along_axis(weights, tail, axis=1), axis=1), axis=1)
    largest = np.take_along_axis(weights, tail, axis=1)
    with np.errstate(all="ignore"):  # a tail of equal or underflowing weights has no fit, and is left alone
        k, scale = _fit_pareto(largest[:, 1:] - largest[:, :1])
        shares = (np.arange(length) + 0.5) / length
        fitted = largest[:, :1] + (scale / k)[:, None] * np.expm1(-k[:, None] * np.log1p(-shares))
    fits = np.isfinite(fitted).all(axis=1)
    np.put_along_axis(weights, tail[:, 1:], np.where(fits[:, None], np.minimum(fitted, 1.0), largest[:, 1:]), axis=1)
    return weights / weights.sum(axis=1, keepdims=True), np.where(fits, k, np.inf)


def _fit_pareto(excess: Matrix) -> tuple[Vector, Vector]:
    """Shape and scale for each sorted row (Zhang and Stephens 2009), the shape drawn a little towards 1/2."""
    length = excess.shape[1]
    points = 30 + int(np.sqrt(length))
    spacing = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[:, -1:] + spacing / (3 * excess[:, [int(length / 4 + 0.5) - 1]])
    shapes = _mean_logs(rates, excess)
    rate = np.vecdot(softmax(length * (np.log(-rates / shapes) - shapes - 1), axis=1), rates)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (length * shape + 5) / (length + 10), -shape / rate


@vectorised
def _mean_logs(rates: Matrix, excess: Matrix) -> Matrix:
    """For each row and each of its rates, the mean of log(1 - rate·excess)."""
    means = np.empty(rates.shape)
    for i in range(len(rates)):
        for j in range(rates.shape[1]):
            total = 0.0
            for k in range(excess.shape[1]):
                total += log1p(-rates[i, j] * excess[i, k])
            means[i, j] = total / excess.shape[1]
    return means
