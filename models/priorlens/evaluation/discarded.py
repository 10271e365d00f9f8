"""What the point estimate throws away, as numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.errors import InputError
from priorlens.fitting.cross_validation import Curve, cross_validate
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import blocks

# An effect is negligible if one sd of its term moves the target by less than this many of the target's sds.
NEGLIGIBLE_EFFECT = 0.05
PAIR_CANDIDATES = 300
PATH_POINTS = 80


def effect_units(fit: Result) -> Vector:
    """Multiplies coefficients into sds of the target per sd of the term."""
    return fit.term_sd / fit.target_sd


def by_importance(fit: Result) -> Indices:
    """Terms from the largest standardised effect down, by the larger of the mode and the posterior mean."""
    table = fit.effects()
    return np.argsort(-table[["map", "mean"]].abs().max(axis=1).to_numpy() * effect_units(fit), kind="stable")


def columns_by_importance(fit: Result) -> list[int]:
    """Columns from the largest effect down."""
    names = pd.Index([column.name for column in fit.encoding.columns])
    if fit.basis is None:
        return list(dict.fromkeys(fit.encoding.column_of_term[by_importance(fit)].tolist()))
    return list(names.get_indexer(fit.column_effects().index))


@dataclass(frozen=True, eq=False)
class Zeros:
    """The mode's exact zeros, least supported first. A level is judged by its contrast with the average row.

    `table` gives each one's posterior probability of mattering, and a verdict: "contradicted" if its interval
    excludes zero, "supported" if all of the interval is negligible, and otherwise "unsettled". That posterior has
    its strength learned, since the alpha that made a zero would vouch for it: `refitted` says that it is not the
    fit's own. If there can be no such posterior, the verdict is "not judged".
    `share` is the zeros' part of the sum of all absolute standardised effects, averaged over the posterior.
    """

    table: pd.DataFrame
    share: float
    refitted: bool

    def named(self, verdict: str) -> list[str]:
        return list(self.table.index[self.table["verdict"] == verdict])


def zeros(fit: Result, level: float = 0.9) -> Zeros:
    """Judge each of the mode's exact zeros by the posterior."""
    units, is_zero = effect_units(fit), (fit.point.coef == 0) & fit.has_alpha
    judge, leaks = fit, isinstance(fit, Trained) and fit.training.data.leak
    if isinstance(fit, Trained) and is_zero.any() and not (fit.settings.learned and fit.layout.standardize):
        judge = fit.training.learned
    matters, size = np.empty(len(units)), np.empty(len(units))
    for part in blocks(len(units), 256):
        effects = np.abs(judge.effect_draws(np.arange(len(units))[part])) * units[part]
        matters[part], size[part] = np.mean(effects > NEGLIGIBLE_EFFECT, axis=0), effects.mean(axis=0)
    table = judge.effects(level)[["mean", "sd", "lower", "upper"]].assign(p_matters=matters)
    reach = table[["lower", "upper"]].abs().max(axis=1) * units
    excluded = (table["lower"] > 0) | (table["upper"] < 0)
    table["verdict"] = np.select([excluded, reach > NEGLIGIBLE_EFFECT], ["contradicted", "unsettled"], "supported")
    if leaks or not (judge.settings.learned and judge.layout.standardize and judge.converged):
        table["verdict"] = "not judged"
    order = np.lexsort((-reach, -matters, ~excluded))
    return Zeros(table.iloc[order[is_zero[order]]], float(size[is_zero].sum() / (size.sum() or 1.0)), judge is not fit)


@dataclass(frozen=True)
class Pair:
    """Two terms and their posterior correlation.

    With every other coefficient held at the mode, half the loss in these two (on the fitted scale, `scales` times the
    user's) has the Hessian `curvature`, and at the mode the gradient `slope`. Without a mode, `penalty` is None.
    """

    indices: tuple[int, int]
    terms: tuple[str, str]
    correlation: float
    scales: Vector
    curvature: Matrix
    slope: Vector
    penalty: Penalty | None


def entangled_pair(fit: Trained) -> Pair:
    """The most correlated pair among the 300 largest penalised effects.

    A level among many means little alone, and those of one category are entangled by construction, so they come last.
    """
    model, at = fit.training.model, fit.point.points if fit.has_mode else fit.posterior.mean
    design = model.quadratic(at)
    penalised, order = fit.layout.penalised, by_importance(fit)
    candidates = np.sort(order[fit.layout.shared[order]][:PAIR_CANDIDATES])
    if len(candidates) < 2:
        raise InputError("A pair needs two penalised terms.")
    require_spread(fit)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.nan_to_num(np.corrcoef(fit.coef_draws[:, candidates], rowvar=False))
    column = fit.encoding.column_of_term[candidates]
    is_whole = ~fit.is_level[candidates]
    preference = np.abs(correlation) + 2.0 * (column[:, None] != column) + 2.0 * np.outer(is_whole, is_whole)
    first, second = np.unravel_index(np.triu(preference + 1, 1).argmax(), preference.shape)
    i, j = int(candidates[first]), int(candidates[second])

    problem = design.problem
    columns = problem.a[:, np.cumsum(penalised)[[i, j]] - 1]
    residual = problem.b - problem.a @ design.to_fitted(fit.point.coef)
    return Pair(
        indices=(i, j),
        terms=(fit.terms[i], fit.terms[j]),
        correlation=float(correlation[first, second]),
        scales=design.scales[[i, j]],
        curvature=columns.T @ columns,
        slope=-columns.T @ residual,
        penalty=fit.settings.prior.penalised().penalty(fit.alpha, model.weight) if fit.has_mode else None,
    )


@dataclass(frozen=True)
class PenaltySpread:
    """The posterior of alpha beside cross-validation, and the path over both.

    `kept` is the number of non-zero terms at `upper` and at `lower`.
    """

    draws: Vector
    lower: float
    upper: float
    curve: Curve
    alphas: Vector
    coef: Matrix
    kept: tuple[int, int]

    @property
    def fixed(self) -> bool:
        return bool(self.upper <= self.lower * (1 + 1e-9))


def penalty_spread(fit: Trained, level: float = 0.9) -> PenaltySpread:
    """Find alpha's posterior interval and its cross-validation curve, and solve for the path that spans both."""
    training, prior = fit.training, fit.settings.prior.penalised()
    if fit.alpha == 0:
        raise InputError("With alpha 0 there is no penalty to be uncertain of.")
    draws = fit.alpha_draws
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
    curve = cross_validate(training.model, prior, training.splits())
    top, bottom = max(curve.values[0], 2 * upper), min(curve.values[-1], lower / 2)
    alphas = np.geomspace(top, bottom, PATH_POINTS)
    coef = training.model.modes(prior, np.append(alphas, [upper, lower])).coef
    kept = np.count_nonzero(coef[-2:], axis=1)
    return PenaltySpread(draws, float(lower), float(upper), curve, alphas, coef[:-2], (int(kept[0]), int(kept[1])))


def density_drops(fit: Trained) -> Vector:
    """For each draw, how far its log density is below the mode's, in the density that the mode maximises.

    That is the density of the penalised coefficients given sigma and tau at their plug-in values. For a
    Normal posterior in p dimensions the drop is about p/2, however much data there is.
    """
    require_spread(fit)
    model = fit.training.model
    penalty = fit.settings.prior.penalised().penalty(fit.alpha, model.weight)
    design = model.quadratic(fit.point.points)  # it puts the unpenalised terms at their best

    def objective(coef: Matrix) -> Vector:
        w = design.to_fitted(coef)
        return np.asarray(
            model.weight * model.loss(design.to_user(w.copy())) / 2 + penalty.by_term(design.problem).value(w)
        )

    draws = fit.coef_draws[:: 1 if model.dependence is None else 8]  # each needs its groups' intercepts solved for
    parts = blocks(len(draws), 2_000_000 // len(fit.terms))
    drops = np.concatenate([objective(draws[part]) for part in parts]) - objective(fit.point.coef[None])
    return np.asarray(drops / fit.unit**2)


def require_spread(fit: Result) -> None:
    if fit.unit == 0:
        raise InputError("Without noise the posterior is a single point.")
