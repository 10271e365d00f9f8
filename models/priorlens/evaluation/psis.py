"""Leave-one-out predictions by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

import numpy as np
import pandas as pd

from priorlens.data.rows import Rows
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.fitting.prediction import Predictor
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.pareto import pareto_limit, smoothed
from priorlens.numerics.threads import blocks, in_threads

BLOCK_VALUES = 100_000
FEWEST_DRAWS, ENOUGH_VALUES = 1000, 5_000_000


def leave_one_out(fit: Trained, rows: Rows, discretised: bool = False) -> pd.DataFrame:
    """Predict each of these training rows from the others: log_score, residual, pareto_k and unreliable.

    A row is predicted given the rest of its group, or the row before it. If `discretised`, the score is of the
    probability of the recorded whole number. Only a block of rows × draws is held at a time.
    """
    likelihood, draws = fit.settings.likelihood, Predictor.of(fit)
    count = len(draws.points.coef)
    if draws.latent is None:
        # Among very many rows each changes the posterior so little that a thousand draws will do.
        every = max(min(count // FEWEST_DRAWS, len(rows.y) * count // ENOUGH_VALUES), 1)
        draws = Predictor.at(fit, *fit.posterior.thinned(every), None)
        count = len(draws.points.coef)
    # A plateau is set by the greatest target, which would then predict itself.
    draws = draws._replace(limits=draws.limits._replace(plateau=np.inf))
    left_out = fit.training.data.observation_weights(rows) * likelihood.power(rows.precisions)

    def of_block(part: slice) -> Matrix:
        block = rows.take(part)
        eta = draws.eta(block, block.group if fit.group else None)[0]
        if fit.ordered:
            eta += _expected_noise(draws, fit.training.data.rows, block)
        y, given = block.y[:, None], (eta, draws.parameters, block.precisions[:, None])
        log_density = likelihood.log_density(y, *given)
        weights, k = smoothed(-left_out[part, None] * log_density)
        if discretised:
            log_density = likelihood.log_mass(y, *given)
        top = log_density.max(axis=1)
        score = top + np.log(np.vecdot(weights, np.exp(log_density - top[:, None])) + 1e-300)
        return np.column_stack([score, np.vecdot(weights, y - draws.mean_of_y(eta, block)), k])

    found = in_threads(of_block, blocks(len(rows.y), BLOCK_VALUES // count))
    table = pd.DataFrame(np.vstack(found), columns=["log_score", "residual", "pareto_k"])
    return table.assign(unreliable=table["pareto_k"] > pareto_limit(count))


def _expected_noise(draws: Predictor, series: Rows, rows: Rows) -> Matrix:
    """By row and draw, the mean of AR(1) noise given the residual of the row before it in the `series`."""
    positions = np.searchsorted(series.place, rows.place)
    before = series.take(np.maximum(positions - 1, 0))
    residuals = (before.response + before.offset)[:, None] - draws.eta(before, None)[0]
    correlation = draws.parameters[AR1.parameter] ** (rows.place - before.place)[:, None]
    correlation[positions == 0] = 0.0
    return np.asarray(correlation * residuals * np.sqrt(before.precisions / rows.precisions)[:, None])
