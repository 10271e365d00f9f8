"""Choosing among fits of the same rows by how they predict each row from the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.data.folds import SCORED_ROWS, sampled_positions
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.evaluation.held_out import any_held_out
from priorlens.evaluation.psis import leave_one_out, pareto_limit_of
from priorlens.fitting.prediction import Predictor
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.threads import serial_blas

# Importance sampling is trusted while it fails for at most this share of the rows.
MOST_UNRELIABLE = 0.1

type Rule = Callable[[pd.DataFrame, Vector], str]
"""Picks a column of the rows' log scores, given their weights. The first is the one to beat."""


@dataclass(frozen=True)
class Contest:
    """`scores` has a column for each of `fits`. Its index is each row's position in the table's sample."""

    fits: Mapping[str, Trained]
    scores: pd.DataFrame
    weights: Vector
    rule: Rule

    def winner(self, without: Indices | None = None) -> str:
        """As it would be, had these rows of the sample not been scored."""
        kept = ~self.scores.index.isin([] if without is None else without)
        return self.rule(self.scores[kept], self.weights[kept])

    def gain(self, name: str) -> float:
        """In log density over the first, summed over the scored rows."""
        return float(self.weights @ (self.scores[name] - self.scores.iloc[:, 0]))


def contest(fits: Mapping[str, Trained], rule: Rule, discretised: bool = False) -> Contest:
    """A row is predicted with the rest of its group, or the row before it: that tells models apart most sharply."""
    first = next(iter(fits.values()))
    data, seed = first.training.data, first.training.seed
    with serial_blas():
        left_out = {name: _left_out(fit, discretised) for name, fit in fits.items()}
    unreliable = max(
        np.mean(each["pareto_k"] > pareto_limit_of(fits[name].posterior, len(each))) for name, each in left_out.items()
    )
    if data.copies is None and unreliable <= MOST_UNRELIABLE:
        scores = pd.DataFrame({name: each["log_score"] for name, each in left_out.items()})
        return Contest(fits, scores, data.sample(seed).weights[:SCORED_ROWS], rule)
    # Identical rows must share a fold, and every fit must find the same ones.
    split = {name: fit.held_out_by(groups=data.copies) if fit.group else fit for name, fit in fits.items()}
    refitted = {name: any_held_out(fit, discretised=discretised) for name, fit in split.items()}
    scores = pd.concat(
        {name: each.scores["posterior"]["log_score"].set_axis(each.sampled) for name, each in refitted.items()}, axis=1
    ).dropna()
    return Contest(fits, scores, data.sample(seed).weights[scores.index], rule)


def _left_out(fit: Trained, discretised: bool) -> pd.DataFrame:
    data = fit.training.data
    rows, drawn = data.sample(fit.training.seed).take(slice(SCORED_ROWS)), Predictor.of(fit)

    def of_groups(part: slice) -> Matrix:
        assert drawn.latent is not None
        return np.asarray(drawn.latent.T[rows.group[part]])

    def of_the_row_before(part: slice) -> Matrix:
        positions = sampled_positions(len(data.rows.y), fit.training.seed)[:SCORED_ROWS][part]
        before = data.rows.take(np.maximum(positions - 1, 0))
        residuals = (before.response + before.offset)[:, None] - drawn.eta(before, None)[0]
        r = (positions > 0)[:, None] * drawn.parameters[AR1.parameter] ** (rows.place[part] - before.place)[:, None]
        return np.asarray(r * residuals * np.sqrt(before.precisions / rows.precisions[part])[:, None])

    return leave_one_out(fit, rows, discretised, of_groups if fit.group else of_the_row_before if fit.ordered else None)
