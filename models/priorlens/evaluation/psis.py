"""Leave-one-out predictions by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from priorlens.data.rows import Rows
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.pareto import pareto_limit, smoothed
from priorlens.numerics.threads import blocks, in_threads
from priorlens.samplers.posterior import Posterior

BLOCK_VALUES = 100_000
FEWEST_DRAWS, ENOUGH_VALUES = 1000, 5_000_000


def thinning(posterior: Posterior, rows: int) -> int:
    """Among very many rows each changes the posterior so little that a thousand draws will do."""
    if posterior.latent is not None:
        return posterior.latent_every
    return max(min(posterior.scale.size // FEWEST_DRAWS, rows * posterior.scale.size // ENOUGH_VALUES), 1)


def pareto_limit_of(posterior: Posterior, rows: int) -> float:
    return pareto_limit(posterior.scale.size // thinning(posterior, rows))


def leave_one_out(
    fit: Trained,
    rows: Rows,
    discretised: bool = False,
    carried: Callable[[slice], Matrix] | None = None,
) -> pd.DataFrame:
    """For each row: log_score, residual and pareto_k. Only a block of rows × draws is held at a time.

    If `discretised`, the score is of the probability of the recorded whole number. For some of the rows, `carried`
    gives what the others add to their eta.
    """
    likelihood, posterior = fit.settings.likelihood, fit.posterior
    (coef, intercept), parameters = posterior.thinned(thinning(posterior, len(rows.y)))
    left_out = fit.training.data.observation_weights(rows) * likelihood.power(rows.precisions)

    def of_block(part: slice) -> Matrix:
        y, eta = rows.y[part, None], rows.x[part] @ coef.T + intercept + rows.offset[part, None]
        given = (eta if carried is None else eta + carried(part), parameters, rows.precisions[part, None])
        residuals = y - fit.mean_of_y(*given, rows.offset[part, None])
        log_density = likelihood.log_density(y, *given)
        weights, k = smoothed(-left_out[part, None] * log_density)
        log_density = likelihood.log_mass(y, *given) if discretised else log_density
        top = log_density.max(axis=1)
        score = top + np.log(np.vecdot(weights, np.exp(log_density - top[:, None])) + 1e-300)
        return np.column_stack([score, np.vecdot(weights, residuals), k])

    found = in_threads(of_block, blocks(len(rows.y), BLOCK_VALUES // len(coef)))
    return pd.DataFrame(np.vstack(found), columns=["log_score", "residual", "pareto_k"])
