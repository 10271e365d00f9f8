"""Is a column's fitted effect still clear if the model is wrong about the noise?

With Z and y weighted as in the fit, let f be the column's fitted effect, and f̃ = f - Zγ what is left of it after a
Ridge regression on the other terms, under their own prior precisions D. The effect's multiplier is estimated as
f̃ᵀy/f̃ᵀf, and the variance of its numerator is

    sigma²·γᵀDγ + Σ over groups of rows (Σ f̃·residual / (1 - leverage))².

The first term is the doubt about the other terms, and the second is the jackknife (MacKinnon and White 1985). It rests
on as many groups as share f̃² between them, which are its degrees of freedom (Bell and McCaffrey 2002). And f was
itself fitted to these rows, with some degrees of freedom of its own. So the squared ratio is read as an F statistic
(Scheffé 1953). That is done for each way of grouping the rows, and the least clear counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri

from priorlens.data.blocks import MANY_LEVELS
from priorlens.data.rows import Rows
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Mask, Vector
from priorlens.numerics.block_matrix import BlockMatrix, indicators
from priorlens.numerics.threads import blocks as chunks
from priorlens.solvers.generalised_ridge import LeastSquares, least_squares

# Other blocks are partialled out if they are live with this probability.
SELDOM = 0.05
LEVERAGE_DRAWS = 200


class Grouping(NamedTuple):
    """The rows numbered by group, and the column that does so, or -1. `why` is a key of `WHY` in drivers.py.

    If a row of a frequency table stands for several `independent` ones, its score's square is divided by that.
    """

    why: str
    codes: Indices
    column: int = -1
    independent: Vector | float = 1.0


class Score(NamedTuple):
    """The Normal score of the multiplier; the grouping that made that least; and f̃ and the residuals.

    `inflation` is the largest standard error over the one that the model expects.
    """

    z: float
    why: str
    left: Vector
    residuals: Vector
    inflation: float = 1.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A fit as least squares at its posterior mean. Z has the intercept, the terms over their sds, and any groups."""

    unweighted: BlockMatrix
    weights: Vector
    z: BlockMatrix
    y: Vector
    theta: Vector
    precision: Vector
    sigma: float
    leverage: Vector
    groupings: list[Grouping]
    # The share of the table that these rows are.
    share: float

    @cached_property
    def problem(self) -> LeastSquares:
        return least_squares(self.z, self.y)

    def among_all(self, terms: Mask) -> Mask:
        """From a mask of the fit's terms to one of the columns of Z."""
        return np.pad(terms, (1, self.z.size - 1 - len(terms)))

    def part(self, terms: Mask) -> Vector:
        """These terms' part of eta, in each row."""
        return self.unweighted.times(np.where(self.among_all(terms), self.theta, 0.0))

    def size(self, terms: Mask) -> float:
        return float(np.sqrt(np.cov(self.part(terms), aweights=self.weights)))

    def score(self, terms: Mask, column: Mask, groupings: list[Grouping]) -> Score:
        """Test the fitted effect of these terms. The rest of their `column` is not partialled out."""
        own = self.among_all(terms)
        f, precision = (
            self.z.times(np.where(own, self.theta, 0.0)),
            np.where(self.among_all(column), np.inf, self.precision),
        )
        slopes, fitted = map(self.problem.solver(precision), (self.z.transposed_times(f), self.problem.xty))
        left, penalty = f - self.z.times(slopes), np.nan_to_num(precision, posinf=0.0) @ slopes**2
        information = float(left @ f)
        if not information > 1e-9 * (f @ f):
            return Score(0.0, "others", left, self.y)
        multiplier = float(left @ self.y) / information
        residuals = self.y - self.z.times(fitted) - multiplier * left
        seen = self.problem.diagonal[own] * information / (f @ f)
        fitted_freedom = max(float(np.sum(seen / (seen + self.precision[own] + 1e-300))), 1.0)
        # A sample's multiplier is nearer to 1 than it seems, since the fit has seen the other rows too.
        estimate, found, largest = information * (1 + self.share * (multiplier - 1)), [], 0.0
        for why, codes, _, independent in groupings:
            shares = np.bincount(codes, left**2 / independent)
            leverage = shares / information
            if why == "rows":
                leverage = np.maximum(leverage, np.bincount(codes, self.leverage))
            sums = np.bincount(codes, left * residuals / np.sqrt(independent)) / (1 - np.minimum(leverage, 0.99))
            of_rows, of_others = sums @ sums + 1e-300, self.sigma**2 * penalty
            variance = (of_rows + of_others) * (self.share if why == "rows" else 1.0)
            largest = max(largest, of_rows + of_others)
            freedom = information**2 / (shares @ np.bincount(codes, left**2))
            ratio = max(estimate, 0.0) ** 2 / variance / fitted_freedom
            found.append(
                (float(-ndtri(fdtrc(fitted_freedom, freedom, ratio) / 2)), why if of_rows > of_others else "others")
            )
        return Score(*min(found), left, residuals, float(np.sqrt(largest / information)) / self.sigma)

    def differenced(self, earlier: Indices, later: Indices) -> "Regression":
        """The same regression on the changes between these pairs of rows."""
        dense, sparse = (each[later] - each[earlier] for each in self.z)
        y, single = self.y[later] - self.y[earlier], [Grouping("rows", np.arange(len(later)))]
        return replace(self, z=BlockMatrix(dense, sparse), y=y, leverage=np.zeros(len(y)), groupings=single)


def regression_of(fit: Trained, rows: Rows) -> Regression:
    """Each block's prior variance is the posterior mean of its coefficients' squares, as in a step of EM."""
    data, coef, likelihood = fit.training.data, fit.coef_draws, fit.settings.likelihood
    working, sd = fit.residual_rows(rows), np.where(fit.term_sd > 0, fit.term_sd, 1.0)
    dense, sparse = fit.expand(rows.x)
    split, centre = dense.shape[1], dense.mean(axis=0) * fit.layout.intercept
    parts = [sparse * (1 / sd[split:])]
    dense = np.column_stack([np.full(len(dense), float(fit.layout.intercept)), dense])
    dense[:, 1:] -= centre
    dense[:, 1:] /= sd[:split]

    blocks = fit.encoding.column_of_term if fit.basis is None else fit.basis.block_of_term
    squares = (np.bincount(blocks, np.vecdot(coef.T, coef.T)) / np.bincount(blocks))[blocks] / len(coef)
    variances = np.append(np.inf, np.where(fit.posterior.inclusion > SELDOM, squares * sd**2, 0.0))
    variances[1 + fit.places_of_inputs[~fit.layout.penalised]] = np.inf
    some = np.linspace(0, len(coef) - 1, LEVERAGE_DRAWS).astype(np.intp)
    draws = np.column_stack([fit.posterior.points.intercept[some] + coef[some, :split] @ centre, coef[some] * sd])
    theta = np.append(
        fit.posterior.mean.intercept + fit.posterior.mean.coef[0, :split] @ centre, fit.posterior.mean.coef * sd
    )
    if fit.encoding.group is not None and fit.posterior.latent is not None:
        latent = fit.posterior.latent.reshape(-1, len(fit.encoding.group.levels))
        parts.append(indicators(rows.group, latent.shape[1]))
        variances = np.append(variances, np.full(latent.shape[1], np.mean(latent**2)))
        theta = np.append(theta, latent.mean(axis=0))
        draws = np.hstack([draws, latent[np.minimum(some // fit.posterior.latent_every, len(latent) - 1)]])

    z, y = BlockMatrix.of(dense, *parts), working.y + fit.mean_eta(rows) - rows.offset
    unweighted, y = z, y - theta[0] * fit.layout.intercept
    if fit.ordered:
        whitened = AR1(rows).whiten(np.column_stack([z.to_dense(), y]), fit.point.parameters)
        z, y = BlockMatrix.of(whitened[:, :-1]), whitened[:, -1]
    else:
        roots = np.sqrt(working.weights * working.precisions)
        z, y = z if np.all(roots == 1) else z.scaled_rows(roots), roots * y
    sigma, share = float(likelihood.unit(fit.point.parameters)), float(rows.weights.sum()) / data.factor.count
    groupings = _groupings(fit, rows)
    # Given the group's, the latent draws are not always those of the same sweep, so they are left at their mean.
    draws[:, 1 + len(sd) :] = theta[1 + len(sd) :] if fit.posterior.latent_every > 1 else draws[:, 1 + len(sd) :]
    spreads = [BlockMatrix(*(each[part] for each in z)).times(draws).var(axis=1) for part in chunks(len(y), 5000)]
    leverage = np.minimum(np.concatenate(spreads) / sigma**2 / groupings[0].independent, 0.8)
    with np.errstate(divide="ignore"):
        return Regression(
            unweighted, rows.weights, z, y, theta, share * sigma**2 / variances, sigma, leverage, groupings, share
        )


def _groupings(fit: Trained, rows: Rows) -> list[Grouping]:
    """The rows of the table as it was given; then any that are identical; and the levels of each large category."""
    data, single = fit.training.data, pd.factorize(rows.place)[0]
    found = [Grouping("rows", single)]
    if _is_frequency_table(fit, rows):
        found = [Grouping("rows", np.arange(len(single)), independent=rows.weights)]
    elif data.copies is not None and len(data.copies) == len(single):
        found.append(Grouping("copies", pd.factorize(data.copies)[0]))
    found += by_level(rows.group, -1)
    numbers = label_columns(fit)
    for index, (column, span) in enumerate(zip(fit.encoding.columns, fit.encoding.spans, strict=True)):
        if column.levels:
            found += by_level(rows.x[:, span].argmax(axis=1), index)
        elif column.category or index in numbers:
            found += by_level(rows.x[:, span.start], index)
    return found


def by_level(values: Vector | Indices, column: int) -> list[Grouping]:
    """The grouping by these values, if they repeat and have many effective levels, 1/Σ share²."""
    codes = pd.factorize(values)[0]
    squares = np.sum(np.bincount(codes) ** 2)
    return [Grouping("shared", codes, column)] if 2 * len(codes) <= squares <= len(codes) ** 2 / MANY_LEVELS else []


def label_columns(fit: Trained) -> set[int]:
    """The numbers whose own levels, or slopes for them, are more likely live than not."""
    if fit.basis is None:
        return set()
    blocks = zip(fit.basis.blocks, fit.posterior.inclusion[fit.basis.starts[:-1]], strict=True)
    return {
        block.columns[0]
        for block, probability in blocks
        if probability > 0.5 and block.kind in ("labels", "pair") and block.factors[0].kind == "levels"
    }


def _is_frequency_table(fit: Trained, rows: Rows) -> bool:
    """Whether the weights count each outcome of each setting of the columns. Only then are they taken at their word."""
    data = fit.training.data
    if not (fit.settings.likelihood.discrete and data.has_weights and data.weights.are_counts) or rows.trials.max() > 1:
        return False
    given = rows.take(np.unique(rows.place, return_index=True)[1])
    setting = np.unique(np.column_stack([given.x, given.group]), axis=0, return_inverse=True)[1]
    outcomes = len(np.unique(np.column_stack([setting, given.y]), axis=0))
    return bool(outcomes == len(setting) and np.mean(np.bincount(setting)[setting] > 1) > 0.5)
