"""Leave-one-out predictions by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import softmax

from priorlens.data.rows import Rows
from priorlens.likelihoods import Likelihood
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.elementary import log1p
from priorlens.numerics.jit import vectorised
from priorlens.numerics.threads import blocks, in_threads
from priorlens.samplers.posterior import Posterior

BLOCK_VALUES = 100_000
FEWEST_DRAWS, ENOUGH_VALUES = 1000, 5_000_000


def pareto_limit(draws: int) -> float:
    return min(0.7, 1 - 1 / float(np.log10(draws)))


def thinning(posterior: Posterior, rows: int) -> int:
    """Among very many rows each changes the posterior so little that a thousand draws will do."""
    if posterior.latent is not None:
        return posterior.latent_every
    return max(min(posterior.scale.size // FEWEST_DRAWS, rows * posterior.scale.size // ENOUGH_VALUES), 1)


def leave_one_out(
    likelihood: Likelihood,
    posterior: Posterior,
    rows: Rows,
    whole: bool = False,
    carried: Callable[[slice], Matrix] | None = None,
) -> pd.DataFrame:
    """For each row: log_score, residual and pareto_k. Only a block of rows × draws is held at a time.

    If `whole`, the score is of the probability of the recorded whole number. For some of the rows, `carried` gives
    what the others add to their eta.
    """
    (coef, intercept), parameters = posterior.thinned(thinning(posterior, len(rows.y)))

    def of_block(part: slice) -> Matrix:
        y, eta = rows.y[part, None], rows.x[part] @ coef.T + intercept + rows.offset[part, None]
        given = (eta if carried is None else eta + carried(part), parameters, rows.precisions[part, None])
        residuals, log_density = y - likelihood.mean_of_y(*given), likelihood.log_density(y, *given)
        # A row of weight 3 is three observations, of which one is left out; one of weight 1/2 leaves whole.
        weights, k = smoothed(-np.minimum(rows.weights[part, None], 1.0) * log_density)
        log_density = likelihood.log_mass(y, *given) if whole else log_density
        top = log_density.max(axis=1)
        score = top + np.log(np.vecdot(weights, np.exp(log_density - top[:, None])) + 1e-300)
        return np.column_stack([score, np.vecdot(weights, residuals), k])

    found = in_threads(of_block, blocks(len(rows.y), BLOCK_VALUES // len(coef)))
    return pd.DataFrame(np.vstack(found), columns=["log_score", "residual", "pareto_k"])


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
