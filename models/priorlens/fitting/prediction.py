"""Predictions from draws, or from a point, which is one draw. The likelihood makes them from eta."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from priorlens.data.basis import Basis
from priorlens.data.dates import dates_at
from priorlens.data.new_rows import NewRows, Remark
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood import Likelihood, Parameters, Query
from priorlens.distributions.registry import dependence_of
from priorlens.fitting.condensed import condensed
from priorlens.fitting.extrapolation import GROWTH, EtaLimits
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.threads import blocks, in_threads
from priorlens.samplers.posterior import Posterior
from priorlens.wording import number

BLOCK_VALUES = 1_000_000
# A prediction is said to be limited if more than this share of its draws are, or if those make up half its mean.
LIMITED_SHARE = 0.05
# The sd of eta, over that of the noise, below which `condensed` draws serve.
SURE = 0.1


class ImputedCells(NamedTuple):
    """What imputed cells add to eta: by row and source, how much of each; by source and draw, its mean and variance."""

    amounts: Matrix
    means: Matrix
    variances: Matrix


def imputed_cells(rows: NewRows, fit: Result, coef: Matrix) -> ImputedCells | None:
    """An imputed value adds its squared effect times its variance; an unknown level, the spread of the known ones."""
    encoding, coef, sources = fit.encoding, fit.of_inputs(coef), []
    for term, (where, variance) in rows.imputed.items():
        assert encoding.imputer is not None
        sources.append((where, variance, np.zeros(len(coef)), encoding.imputer.squared_effect(term, coef)))
    for index, where in rows.averaged.items():
        column = encoding.columns[index]
        effects, shares = column.by_level(coef[:, encoding.spans[index]]), np.array(column.shares)
        contrasts = effects - (effects @ shares)[:, None]
        sources.append((where, np.ones(len(where)), *_new_level(contrasts, shares, fit.settings.likelihood)))
    return _cells(sources, len(rows.x))


def _new_levels(basis: Basis, x: Matrix, coef: Matrix, likelihood: Likelihood) -> ImputedCells | None:
    """For the rows that have none of a block's levels, an effect like those of the known ones."""
    sources = []
    for block, span in zip(basis.blocks, basis.spans, strict=True):
        if block.has_levels and len(where := np.flatnonzero(block.factors[0].codes(x) < 0)):
            shares = np.full(len(block.terms), 1 / len(block.terms))
            if len(block.factors) == 1:
                sources.append((where, np.ones(len(where)), *_new_level(coef[:, span], shares, likelihood)))
            else:
                sources.append((where, block.amounts(x[where]) ** 2, np.zeros(len(coef)), coef[:, span] ** 2 @ shares))
    return _cells(sources, len(x))


def _cells(sources: list[tuple[Indices, Vector, Vector, Vector]], count: int) -> ImputedCells | None:
    if not sources:
        return None
    places, sizes, means, variances = zip(*sources, strict=True)
    amounts = np.zeros((count, len(sources)))
    for k, (where, size) in enumerate(zip(places, sizes, strict=True)):
        amounts[where, k] = size
    return ImputedCells(amounts, np.array(means), np.array(variances))


def _new_level(contrasts: Matrix, shares: Vector, likelihood: Likelihood) -> tuple[Vector, Vector]:
    """For each draw, the mean and variance of the Normal effect that stands for a level that was never seen.

    Under a log link the moments are matched on the scale of y, where a level without events is a zero among the
    others. On the scale of eta it is far out, and its mirror image would be an enormous rate.
    """
    if not likelihood.log_link:
        return np.zeros(len(contrasts)), np.mean(contrasts**2, axis=1)
    log_first, log_second = (logsumexp(power * contrasts, axis=1, b=shares) for power in (1, 2))
    variance = np.maximum(log_second - 2 * log_first, 0.0)
    return log_first - variance / 2, variance


class Predictor(NamedTuple):
    """Draws, each with its parameters and what its `dependence` carries over to new rows."""

    likelihood: Likelihood
    points: Coefficients
    parameters: Parameters
    dependence: type[Dependence] | None = None
    latent: Matrix | None = None
    limits: EtaLimits = EtaLimits()
    basis: Basis | None = None

    @staticmethod
    def of(fit: Result, posterior: Posterior | None = None) -> "Predictor":
        """Predict from the fit's posterior, or from another of the same model."""
        posterior = posterior or fit.posterior
        latent = None if posterior.latent is None else posterior.latent.reshape(-1, posterior.latent.shape[-1])
        return Predictor.at(fit, *posterior.thinned(posterior.latent_every), latent)

    @staticmethod
    def at(fit: Result, points: Coefficients, parameters: Parameters, latent: Matrix | None) -> "Predictor":
        """Predict from the fit's model at these points."""
        limits = fit.training_range.eta_limits
        return Predictor(
            fit.settings.likelihood, points, parameters, dependence_of(fit.encoding), latent, limits, fit.basis
        )

    def take(self, draws: Indices) -> "Predictor":
        return self._replace(
            points=Coefficients(self.points.coef[draws], self.points.intercept[draws]),
            parameters={name: np.asarray(values)[draws] for name, values in self.parameters.items()},
            latent=None if self.latent is None else self.latent[draws],
        )

    def eta(self, rows: Rows, where: Indices | None) -> tuple[Matrix, Matrix | None]:
        """Unlimited eta by row and draw, and any further variance in it. `where` is as in `Dependence.ahead`."""
        eta = rows.x @ self.points.coef.T if self.basis is None else self.basis.expand(rows.x).times(self.points.coef)
        eta += self.points.intercept
        if self.basis is not None and self.limits.plateau < math.inf:
            inside = self.basis.within_range(rows.x)
            beyond, excess = np.any(inside != rows.x, axis=1), eta - self.limits.plateau
            if beyond.any():
                excess[beyond] = (
                    self.basis.expand(inside[beyond]).times(self.points.coef)
                    + self.points.intercept
                    - self.limits.plateau
                )
            eta -= np.maximum(excess, 0.0)
        shift, variance = self.beside_terms(rows, where)
        eta += shift
        return eta, variance

    def beside_terms(self, rows: Rows, where: Indices | None) -> tuple[Matrix, Matrix | None]:
        """What the offset and any dependence add to eta, and to its variance."""
        if self.dependence is None or self.latent is None or where is None:
            return rows.offset[:, None], None
        shift, variance = self.dependence.ahead(self.latent, where, self.parameters, rows.precisions)
        return rows.offset[:, None] + shift, variance

    def limited(self, eta: Matrix, variance: Matrix | None, rows: Rows) -> tuple[Matrix, Matrix | None]:
        """Clip eta to the limits, and its variance to what keeps the mean of exp(eta) within them."""
        eta = self.limits.clip(eta, rows.offset[:, None])
        if variance is not None and self.likelihood.log_link:
            variance = np.minimum(variance, 2 * (self.limits.ceiling + rows.offset[:, None] - eta))
        return eta, variance

    def predict(
        self, rows: Rows, query: Query, where: Indices | None = None, imputed: ImputedCells | None = None
    ) -> dict[str, Vector]:
        """`Likelihood.predictive`, a block of rows at a time. Under a log link it also says which are `limited`.

        A row whose eta is known far better than its noise takes `condensed` draws. At 150,000 × 25 that is 20 times
        as fast.
        """
        new = None if self.basis is None else _new_levels(self.basis, rows.x, self.points.coef, self.likelihood)
        guessed, rest = [cells for cells in (imputed, new) if cells is not None], np.arange(len(rows.x))
        few = None
        if self.likelihood.predicts_observations and query.y is None and self.dependence is None:
            few = condensed(self.points, self.parameters)
        if few is None:
            return self._of_rows(rows, rest, query, where, guessed)
        quick = self._replace(points=few[0], parameters=few[1])
        is_sure = quick._is_sure(rows)
        for cells in guessed:
            is_sure &= ~cells.amounts.any(axis=1)
        sure = quick._of_rows(rows, rest[is_sure], query, where, [])
        others = self._of_rows(rows, rest[~is_sure], query, where, guessed)
        order = np.argsort(np.argsort(~is_sure, kind="stable"))
        return {name: np.append(sure[name], others[name])[order] for name in sure}

    def _is_sure(self, rows: Rows) -> Mask:
        """Which rows' eta has a small spread beside the noise, and is well within its limits."""
        typical = {name: np.mean(draws) for name, draws in self.parameters.items()}
        ceiling = min(self.limits.ceiling, self.limits.plateau)

        def of_block(part: slice) -> Mask:
            block = rows.take(part)
            eta = self.eta(block, None)[0]
            mean, sd = eta.mean(axis=1), eta.std(axis=1)
            is_inside = (self.limits.floor + 6 * sd < mean - block.offset) & (mean - block.offset < ceiling - 6 * sd)
            noise = self.likelihood.noise(mean, typical, block.precisions)
            if self.likelihood.log_link:  # exp(eta) would feel a wide eta's tails, however great the noise
                noise = np.minimum(noise, 1.0)
            return np.asarray(is_inside & (sd < SURE * noise))

        return np.concatenate(in_threads(of_block, self._blocks(len(rows.x))))

    def _blocks(self, count: int) -> list[slice]:
        return blocks(count, BLOCK_VALUES // max(len(self.points.coef), 256)) or [slice(0)]

    def _of_rows(
        self, rows: Rows, chosen: Indices, query: Query, where: Indices | None, guessed: list[ImputedCells]
    ) -> dict[str, Vector]:
        def of_block(span: slice) -> dict[str, Vector]:
            part = chosen[span]
            block, places = rows.take(part), None if where is None else where[part]
            eta, variance = self.eta(block, places)
            of_cells: Matrix | float = 0.0
            for cells in guessed:
                eta += cells.amounts[part] @ cells.means
                of_cells = of_cells + cells.amounts[part] @ cells.variances
            if guessed:
                variance = np.asarray(of_cells if variance is None else variance + of_cells)
            held, variance = self.limited(eta, variance, block)
            found = self.likelihood.predictive(held, self.parameters, block.precisions, variance, query.take(part))
            if self.likelihood.log_link:
                found |= _mean_of_limited(self.mean_of_y(held + of_cells / 2, block, places), held != eta)
            return found

        parts = in_threads(of_block, self._blocks(len(chosen)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def mean_of_y(self, eta: Matrix, rows: Rows, where: Indices | None = None) -> Matrix:
        """E[y | eta] by row and draw, within the limits. `eta` includes the offset."""
        if self.dependence is not None and self.latent is not None and where is not None:
            eta = eta + self.dependence.log_mean_ahead(self.latent, where, self.parameters, rows.precisions)
        log_mean = eta + self.likelihood.log_mean_noise(self.parameters, rows.precisions[:, None])
        return self.likelihood.mean(self.limits.clip(log_mean, rows.offset[:, None]))


def _mean_of_limited(means: Matrix, is_held: Mask) -> dict[str, Any]:
    """The `mean` of the draws or, if they are `limited` and it would tell only of the limit, their median."""
    mean = means.mean(axis=1)
    limited = (is_held.mean(axis=1) > LIMITED_SHARE) | (2 * np.mean(np.abs(means) * is_held, axis=1) > np.abs(mean))
    mean[limited] = np.median(means[limited], axis=1)
    return {"mean": mean, "limited": limited}


def predictive_sd(predictor: Predictor, rows: Rows) -> Vector:
    """Of a new observation: the variance of its expected value over the draws, plus its mean variance about that."""

    def of_block(part: slice) -> Vector:
        block = rows.take(part)
        means = predictor.mean_of_y(predictor.eta(block, None)[0], block)
        return np.asarray(
            np.sqrt(means.var(axis=1) + predictor.likelihood.variance(means, predictor.parameters).mean(axis=1))
        )

    return np.concatenate(in_threads(of_block, blocks(len(rows.x), BLOCK_VALUES // len(predictor.points.coef))))


def simulate_targets(
    fit: Result, rng: np.random.Generator, eta: Array, parameters: Parameters, precisions: Array, trials: Array
) -> Array:
    """Draw a y for each eta or, if the fit has trials, a binomial number of successes."""
    likelihood = fit.settings.likelihood
    if fit.encoding.trials is None:
        return likelihood.simulate(rng, eta, parameters, precisions)
    probability = likelihood.mean(eta * np.sqrt(precisions))
    return np.asarray(rng.binomial(trials.astype(int), probability), dtype=float)


def typical_eta(likelihood: Likelihood, draws: Coefficients, rows: Rows) -> Vector:
    """For each row, the one eta that best stands for at most 500 of the draws, without any group's intercept."""
    every = math.ceil(len(draws.coef) / 500)
    some = Predictor(likelihood, Coefficients(draws.coef[::every], draws.intercept[::every]), {})
    return np.concatenate(
        [likelihood.typical(some.eta(rows.take(part), None)[0]) for part in blocks(len(rows.y), 2000)]
    )


def predict_rows(
    fit: Result, new: NewRows, level: float, precisions: Vector | None, place: Indices | None = None
) -> tuple[pd.DataFrame, list[Remark]]:
    """The predictions, and remarks on those that lie outside what the training rows cover.

    A row that has NaN terms gets NaN. A precision of NaN is the average row's. `place` is each row's in its table.
    """
    usable, likelihood = ~np.isnan(new.x).any(axis=1), fit.settings.likelihood
    relative = np.full(len(usable), np.nan) if precisions is None else precisions / fit.precision_unit
    rows = Rows.plain(new.x if usable.all() else np.where(usable[:, None], new.x, 0.0), np.zeros(len(usable)))
    rows = rows._replace(
        precisions=np.nan_to_num(relative, nan=fit.precision), offset=np.where(usable, new.offset, 0.0)
    )
    trials = None if new.trials is None else np.where(usable, new.trials, 1.0)
    where = new.group
    if fit.ordered:
        where = (rows.place if place is None else place) + 1
    posterior = Predictor.of(fit)
    found = posterior.predict(rows, Query(level, trials=trials), where, imputed_cells(new, fit, posterior.points.coef))
    mode = Predictor.at(fit, fit.point.points, fit.point.parameters, fit.point.latents)
    found["map"] = likelihood.mean(mode.limits.clip(mode.eta(rows, where)[0][:, 0], rows.offset))
    if trials is not None:
        found["map"] *= trials
    table = pd.DataFrame({name: np.where(usable, found[name], np.nan) for name in ("map", "mean", "lower", "upper")})
    return table, _extrapolations(fit, new, usable & (found.get("limited", 0) > 0))


def far_rows(fit: Result, x: Matrix) -> list[Remark]:
    """A remark for each numeric column that has values far outside its training range."""
    known, remarks = fit.training_range, []
    for term, rows in known.far_outside(x, fit.encoding.numeric_terms, _slopes(fit), fit.target_sd).items():
        ends = f"{number(known.lowest[term])} to {number(known.highest[term])}"
        if fit.encoding.columns[fit.encoding.column_of_term[term]].dates:
            ends = " to ".join(dates_at(np.array([known.lowest[term], known.highest[term]])).strftime("%Y-%m-%d"))
        remarks.append(Remark("outside", fit.encoding.terms[term], rows, [ends] * len(rows)))
    return remarks


def _slopes(fit: Result) -> Matrix:
    """By draw and input, how fast eta changes. For a curve, that is the size of its column over the column's sd."""
    if fit.basis is None:
        return fit.coef_draws
    sd, sizes = fit.of_inputs(fit.term_sd), fit.column_effects()["upper"]
    sizes = sizes[[column.name for column in fit.encoding.columns]].to_numpy()[fit.encoding.column_of_term]
    return np.asarray(sizes / np.where(sd > 0, sd, np.inf))[None]


def _extrapolations(fit: Result, new: NewRows, limited: Mask) -> list[Remark]:
    known, remarks = fit.training_range, far_rows(fit, new.x)
    if len(rows := np.flatnonzero(new.offset > max(known.highest_offset + math.log(GROWTH), 0.0))):  # 0 asks for a rate
        remarks.append(Remark("exposure", fit.encoding.offset or "offset", rows, [""] * len(rows)))
    if len(rows := np.flatnonzero(limited)):
        remarks.append(Remark("limited", fit.target, rows, [""] * len(rows)))
    return remarks
