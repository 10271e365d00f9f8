"""Predictions from draws, or from a point, which is one draw. The likelihood makes them from eta."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.rows import Rows
from priorlens.dependence import Dependence, dependence_of
from priorlens.fitting.result import Result
from priorlens.likelihoods.base import Likelihood, Parameters, Question
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.threads import blocks, in_threads
from priorlens.quadratic.design import Points
from priorlens.samplers.posterior import Posterior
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


class Predictor(NamedTuple):
    """Draws, each with its parameters and what its `dependence` carries over to new rows."""

    likelihood: Likelihood
    points: Points
    parameters: Parameters
    dependence: type[Dependence] | None = None
    latent: Matrix | None = None

    @staticmethod
    def of(likelihood: Likelihood, posterior: Posterior, dependence: type[Dependence] | None = None) -> "Predictor":
        latent = None if posterior.latent is None else posterior.latent.reshape(-1, posterior.latent.shape[-1])
        return Predictor(likelihood, *posterior.thinned(posterior.latent_every), dependence, latent)

    def take(self, draws: Indices) -> "Predictor":
        return self._replace(
            points=Points(self.points.coef[draws], self.points.intercept[draws]),
            parameters={name: np.asarray(values)[draws] for name, values in self.parameters.items()},
            latent=None if self.latent is None else self.latent[draws],
        )

    def eta(self, rows: Rows, where: Indices | None) -> tuple[Matrix, Matrix | None]:
        """By row and draw, with any further variance. `where` is as in `Dependence.ahead`."""
        eta = rows.x @ self.points.coef.T + self.points.intercept
        eta += rows.offset[:, None]
        if self.dependence is None or self.latent is None or where is None:
            return eta, None
        shift, variance = self.dependence.ahead(self.latent, where, self.parameters, rows.precisions)
        return eta + shift, variance

    def predict(
        self, rows: Rows, asked: Question, where: Indices | None = None, doubt: Doubt | None = None
    ) -> dict[str, Vector]:
        """`Likelihood.predictive`, a block of rows at a time."""

        def of_block(part: slice) -> dict[str, Vector]:
            eta, variance = self.eta(rows.take(part), None if where is None else where[part])
            if doubt is not None:
                variance = doubt.amounts[part] @ doubt.variances + (0.0 if variance is None else variance)
            own = asked._replace(y=None if asked.y is None else asked.y[part])
            return self.likelihood.predictive(eta, self.parameters, rows.precisions[part], variance, own)

        parts = in_threads(of_block, blocks(len(rows.x), BLOCK_VALUES // max(len(self.points.coef), 256)) or [slice(0)])
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def typical_eta(likelihood: Likelihood, draws: Points, rows: Rows) -> Vector:
    """Without any group's intercept. At most 500 of the draws are used."""
    every = -(-len(draws.coef) // 500)
    some = Predictor(likelihood, Points(draws.coef[::every], draws.intercept[::every]), {})
    return np.concatenate(
        [likelihood.typical(some.eta(rows.take(part), None)[0]) for part in blocks(len(rows.y), 2000)]
    )


def predict_rows(
    fit: Result, new: NewRows, level: float, precisions: Vector | None, place: Indices | None = None
) -> pd.DataFrame:
    """NaN for a row that has NaN terms. A precision of NaN is the average row's. `place` is each one's in its table."""
    usable, likelihood, kind = ~np.isnan(new.x).any(axis=1), fit.settings.likelihood, dependence_of(fit.encoding)
    own = np.full(len(usable), np.nan) if precisions is None else precisions / fit.precision_unit
    rows = Rows.plain(new.x if usable.all() else np.where(usable[:, None], new.x, 0.0), np.zeros(len(usable)))
    rows = rows._replace(precisions=np.nan_to_num(own, nan=fit.precision), offset=np.nan_to_num(new.offset))
    where, drawn = (
        (rows.place if place is None else place) + 1 if fit.ordered else new.group,
        Predictor.of(likelihood, fit.posterior, kind),
    )
    found = drawn.predict(rows, Question(level), where, doubt_of(new, fit.encoding, drawn.points.coef))
    mode = Predictor(likelihood, fit.point.points, fit.point.parameters, kind, fit.point.latents)
    found["map"] = likelihood.mean(mode.eta(rows, where)[0][:, 0])
    return pd.DataFrame({name: np.where(usable, found[name], np.nan) for name in ("map", "mean", "lower", "upper")})
