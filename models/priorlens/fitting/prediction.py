"""Predictions from draws, or from a point, which is one draw. The likelihood makes them from eta."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.fitting.result import Result
from priorlens.likelihoods.base import Likelihood, Parameters
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.threads import blocks, in_threads
from priorlens.quadratic.design import Points
from priorlens.terms.encoding import Encoding
from priorlens.terms.new_rows import NewRows

BLOCK_VALUES = 1_000_000


class Doubt(NamedTuple):
    """The variance that guessed cells add: by row and source, how much of each; and by source and draw, its size."""

    amounts: Matrix
    variances: Matrix


def doubt_of(rows: NewRows, encoding: Encoding, coef: Matrix) -> Doubt | None:
    """A filled gap adds coef² times its variance, and an unknown level the levels' spread about the average row's."""
    sources = [(where, variance, coef[:, term] ** 2) for term, (where, variance) in rows.filled.items()]
    for index, where in rows.averaged.items():
        column = encoding.columns[index]
        effects = column.by_level(coef[:, encoding.spans[index]])
        sources.append(
            (where, np.ones(len(where)), np.mean((effects - (effects @ column.shares)[:, None]) ** 2, axis=1))
        )
    amounts = np.zeros((len(rows.x), len(sources)))
    for k, (where, amount, _) in enumerate(sources):
        amounts[where, k] = amount
    return Doubt(amounts, np.array([source[2] for source in sources])) if sources else None


def predictive(
    likelihood: Likelihood,
    points: Points,
    parameters: Parameters,
    x: Matrix,
    precisions: Vector,
    level: float | None = None,
    y: Vector | None = None,
    doubt: Doubt | None = None,
) -> dict[str, Vector]:
    """`Likelihood.predictive`, a block of rows at a time."""

    def of_block(rows: slice) -> dict[str, Vector]:
        eta, variance = x[rows] @ points.coef.T + points.intercept, doubt and doubt.amounts[rows] @ doubt.variances
        return likelihood.predictive(eta, parameters, precisions[rows], variance, level, None if y is None else y[rows])

    parts = in_threads(of_block, blocks(len(x), BLOCK_VALUES // len(points.coef)) or [slice(0)])
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def predict_rows(fit: Result, rows: NewRows, level: float, precisions: Vector | None) -> pd.DataFrame:
    """NaN for a row that has NaN terms. A precision of NaN is the average row's."""
    usable, likelihood, posterior = ~np.isnan(rows.x).any(axis=1), fit.settings.likelihood, fit.posterior
    x = rows.x if usable.all() else np.where(usable[:, None], rows.x, 0.0)
    own = np.full(len(x), np.nan) if precisions is None else precisions / fit.precision_unit
    own, doubt = np.nan_to_num(own, nan=fit.precision), doubt_of(rows, fit.encoding, fit.coef_draws)
    found = predictive(likelihood, posterior.points, posterior.parameter_draws, x, own, level, doubt=doubt)
    found["map"] = likelihood.mean(x @ fit.point.coef + fit.point.intercept)
    return pd.DataFrame({name: np.where(usable, found[name], np.nan) for name in ("map", "mean", "lower", "upper")})
