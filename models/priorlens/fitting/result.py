"""A fit as a plain record: its posterior, its mode, and tables of them."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.basis import Basis
from priorlens.data.encoding import Column, Encoding
from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.fitting.extrapolation import TrainingRange
from priorlens.fitting.settings import Settings
from priorlens.mode.verdict import Verification
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix
from priorlens.numerics.design import Coefficients, Layout
from priorlens.numerics.threads import blocks, in_threads
from priorlens.options import checked_level
from priorlens.samplers.posterior import Posterior

_DESCRIBED = ["mean", "sd", "median", "lower", "upper", "p_positive"]


@dataclass(frozen=True)
class Point:
    """The mode in the user's units, the alpha it solves, and the scale and other parameters that it holds.

    `latent` has its intercepts of any groups, or its last residual.
    """

    coef: Vector
    intercept: float
    alpha: float
    scale: float
    parameters: dict[str, float]
    latent: Vector | None = None

    @property
    def points(self) -> Coefficients:
        return Coefficients(self.coef[None], np.array([self.intercept]))

    @property
    def latents(self) -> Matrix | None:
        """`latent`, with a row for each of `points`."""
        return None if self.latent is None else self.latent[None]


@dataclass(frozen=True)
class Origin:
    """`distance` is the largest error of the model's coefficients over the largest coefficient, as fitted.

    `lower` and `upper` bound the 95% interval of alpha when it is learned. `supported` says that the model's
    alpha is inside it, or that its cross-validated error is within one standard error of the best.

    Learning assumes independent rows. If the model's splitter says that they are not, there is no interval and only
    its splits judge alpha. If those cannot be repeated, `supported` is None.
    """

    estimator: str
    distance: float
    duality_gap: float
    lower: float
    upper: float
    supported: bool | None
    sentences: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.sentences)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """All that is saved of a fit. Everything is in the units of the user's data.

    The user's precisions were divided by `precision_unit`, after which the average row has `precision`.
    `count` is the number of rows, in which a frequency weight of 3 is three. `weight` is the n of the Lasso's
    objective. `credible_set_terms` are the credible sets, as positions among the terms. Under the additive prior the
    terms are those of the `basis`, and otherwise the encoding's own. `layout` and `training_range` are always of the
    latter, which are called the inputs.
    """

    settings: Settings
    layout: Layout
    encoding: Encoding
    target: str
    count: float
    weight: float
    precision: float
    precision_unit: float
    term_sd: Vector
    target_sd: float
    training_range: TrainingRange
    left_out: dict[str, str]
    point: Point
    posterior: Posterior
    notes: tuple[str, ...]
    credible_set_terms: tuple[tuple[int, ...], ...] = ()
    basis: Basis | None = None
    check: Verification | None = None
    origin: Origin | None = None
    _summaries: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)
    _contrasts: dict[float, pd.DataFrame] = field(default_factory=dict, init=False)

    def record(self) -> dict[str, Any]:
        """The fields, to make another kind of result from.

        :meta private:
        """
        return {each.name: getattr(self, each.name) for each in fields(Result) if each.init}

    @property
    def likelihood(self) -> str:
        """The likelihood's name, such as "normal"."""
        return self.settings.likelihood.name

    @property
    def group(self) -> str | None:
        """The column whose levels have intercepts."""
        return None if self.encoding.group is None else self.encoding.group.name

    @property
    def ordered(self) -> bool:
        """Whether the rows are in time order, with AR(1) noise."""
        return self.encoding.ordered

    @property
    def unit(self) -> float:
        """The prior's width over tau: sigma, or 1 if there is none. It is 0 for a target without noise.

        :meta private:
        """
        return float(self.settings.likelihood.unit(self.point.parameters))

    @property
    def prior(self) -> str:
        """The prior's name, such as "lasso"."""
        return self.settings.prior.name

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients. A numeric column has its own, and a level's is "column[level]".

        The additive prior has more, such as "age[curve 1]". Its "age" is then the straight part of that column's
        effect.
        """
        return self.encoding.terms if self.basis is None else self.basis.terms

    def expand(self, x: Matrix) -> BlockMatrix:
        """The terms of encoded rows.

        :meta private:
        """
        return BlockMatrix.of(x) if self.basis is None else self.basis.expand(x)

    @cached_property
    def places_of_inputs(self) -> Indices:
        """Each input's position among the terms. For a large category's code, that is its first level's.

        :meta private:
        """
        places = np.arange(len(self.encoding.terms))
        if self.basis is not None:
            places[self.basis.inputs] = np.arange(len(self.basis.inputs))
            for block, span in zip(self.basis.blocks, self.basis.spans, strict=True):
                if block.kind == "levels" and self.encoding.columns[block.columns[0]].category:
                    places[block.factors[0].start] = span.start
        return places

    def of_inputs(self, coef: Array) -> Array:
        """From the terms' coefficients, on the last axis, to those of the inputs. A category's code has 0.

        :meta private:
        """
        if self.basis is None:
            return coef
        found = np.zeros((*coef.shape[:-1], len(self.encoding.terms)))
        found[..., self.basis.inputs] = coef[..., : len(self.basis.inputs)]
        return found

    def terms_of(self, column: int, with_pairs: bool = True) -> Mask:
        """Which terms are functions of this column.

        :meta private:
        """
        return self.encoding.column_of_term == column if self.basis is None else self.basis.terms_of(column, with_pairs)

    @cached_property
    def own_terms(self) -> list[tuple[Column, slice]]:
        """Each column, and the terms that it has under any prior: its value, or its indicators.

        :meta private:
        """
        starts = self.places_of_inputs[[span.start for span in self.encoding.spans]].tolist()
        columns = [column.category or column for column in self.encoding.columns]
        return [(each, slice(start, start + len(each.terms))) for each, start in zip(columns, starts, strict=True)]

    @cached_property
    def categories(self) -> list[tuple[Column, slice]]:
        """The categorical columns that have several terms, and those terms.

        :meta private:
        """
        return [(column, span) for column, span in self.own_terms if column.levels and span.stop - span.start > 1]

    @property
    def is_level(self) -> Mask:
        """Which terms are those of the `categories`.

        :meta private:
        """
        found = np.zeros(len(self.terms), dtype=bool)
        for _, span in self.categories:
            found[span] = True
        return found

    @property
    def has_alpha(self) -> bool:
        """Whether the mode solves one of scikit-learn's objectives.

        :meta private:
        """
        return isinstance(self.settings.prior, PenalisedPrior)

    @property
    def alpha(self) -> float:
        """The penalty that the mode solves, as scikit-learn defines it."""
        return self.point.alpha

    @property
    def l1_ratio(self) -> float:
        """The l1_ratio that the mode solves, with `alpha`: 0 for Ridge and 1 for the Lasso."""
        return self.settings.prior.penalised().penalty(1.0, 1.0).l1 if self.has_alpha else np.nan

    @property
    def scale(self) -> float:
        """The prior's scale tau, at its posterior median or as given."""
        return self.point.scale

    @property
    def has_mode(self) -> bool:
        """False for a prior such as the horseshoe, whose `map` and `alpha` are then NaN."""
        return self.settings.prior.has_mode

    @property
    def converged(self) -> bool:
        """Whether sampling passed its diagnostics, among them R-hat and the effective sample size."""
        return not self.posterior.problems

    @property
    def coef_draws(self) -> Matrix:
        """The coefficients' draws, with a row for each draw of every chain and a column for each term."""
        return self.posterior.coef.reshape(-1, len(self.terms))

    @property
    def alpha_draws(self) -> Vector:
        """The alpha that each draw of sigma and the scale amounts to."""
        prior, weight = self.settings.prior.penalised(), self.weight
        return prior.alpha(
            self.settings.likelihood.unit(self.posterior.parameters), self.posterior.scale, weight
        ).ravel()

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """Summarise the posterior of each coefficient and of the intercept.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            A frame with a row for each. Its columns are the mode, `map`; the posterior's `mean`, `sd` and `median`; the
            interval, `lower` to `upper`; `p_positive`, which is P(w > 0); and the diagnostics `ess` and `r_hat`.

        Example:
            >>> fit.summary().loc["bmi", ["mean", "sd"]].round(1).tolist()
            [5.6, 0.7]
        """
        level = checked_level(level)
        if level not in self._summaries:
            parts = [self.coef_draws[:, part] for part in blocks(len(self.terms), 128)]
            parts.append(self.posterior.intercept.reshape(-1, 1))
            table = pd.DataFrame(
                np.vstack(in_threads(lambda draws: _describe(draws, level), parts)),
                index=pd.Index([*self.terms, self.encoding.intercept_label], name="term"),
                columns=_DESCRIBED,
            )
            table.insert(0, "map", np.append(self.point.coef, self.point.intercept) + 0.0)
            table["ess"], table["r_hat"] = (
                self.posterior.diagnostics.ess[: len(table)],
                self.posterior.diagnostics.r_hat[: len(table)],
            )
            self._summaries[level] = table if self.layout.intercept else table.iloc[:-1]
        return self._summaries[level].copy()

    def contrasts(self, level: float = 0.9) -> pd.DataFrame:
        """Summarise each level's difference from the average row, in columns where every level has an indicator.

        The data cannot tell a shift in all of a column's indicators from one in the intercept, so their own
        intervals are mostly the prior's. These differences are what the data do determine.

        Args:
            level: The probability inside each interval.

        Returns:
            A frame with a row for each level, the columns of `summary` up to `p_positive`, and the level's count of
            `rows`.

        Example:
            >>> build = np.array(["light", "medium", "heavy"])[np.digitize(X["bmi"], [25, 30])]
            >>> priorlens.fit(X[["bp"]].assign(build=build), y).contrasts()["mean"].idxmax()
            'build[heavy]'
        """
        if (level := checked_level(level)) not in self._contrasts:
            self._contrasts[level] = self._contrasts_at(level)
        return self._contrasts[level].copy()

    def ratios(self, level: float = 0.9) -> pd.DataFrame:
        """Give exp of the `effects`, the factor by which one unit of each term multiplies the odds, rate or y.

        Args:
            level: The probability inside each interval.

        Returns:
            A frame of `map`, `median`, `lower` and `upper`, with a row for each term. A level's is against the average
            row.

        Raises:
            InputError: If the likelihood has neither a log nor a logit link.

        Example:
            >>> print(priorlens.fit(X, y > 140).ratios().loc["bmi", "median"].round(1))
            1.2
        """
        if not self.settings.likelihood.ratio:
            raise InputError(f"Under the {self.likelihood} likelihood effects are differences, not ratios.")
        table = self.effects(level)[["map", "median", "lower", "upper"]]
        with np.errstate(over="ignore"):
            return np.exp(table)

    def percentages(self, level: float = 0.9) -> pd.DataFrame:
        """Give the `ratios` as changes in per cent, 100·(ratio − 1).

        Args:
            level: The probability inside each interval.

        Returns:
            A frame like that of `ratios`.

        Example:
            >>> print(priorlens.fit(X, y, likelihood="log-normal").percentages().loc["bmi", "median"].round())
            3.0
        """
        return 100 * (self.ratios(level) - 1)

    def inclusion(self) -> pd.Series:
        """Give each term's posterior probability of not being zero, under the spike and slab or the additive prior.

        Returns:
            A Series, by term.

        Example:
            >>> print(priorlens.fit(X, y, "spike-slab").inclusion()["bmi"].round(2))
            1.0
        """
        self._require_sparse()
        return pd.Series(self.posterior.inclusion, pd.Index(self.terms, name="term"), name="inclusion", copy=True)

    def credible_sets(self) -> list[list[str]]:
        """Give sets of correlated terms, in each of which at least one matters with probability 0.95.

        Returns:
            The names of each set's terms. The prior must be the spike and slab, or the additive one.

        Example:
            >>> ["bmi"] in priorlens.fit(X, y, "spike-slab").credible_sets()
            True
        """
        self._require_sparse()
        return [[self.terms[term] for term in each] for each in self.credible_set_terms]

    def _require_sparse(self) -> None:
        if not self.settings.prior.sparse:
            raise InputError(
                f'Under the {self.prior} prior no coefficient is ever exactly zero. Use prior="spike-slab".'
            )

    def group_effects(self, level: float = 0.9) -> pd.DataFrame:
        """Summarise each group's intercept, less the common one.

        Args:
            level: The probability inside each interval.

        Returns:
            A frame with a row for each group, and the columns of `summary` up to `p_positive`.

        Example:
            >>> clinic = np.resize(list("abcdef"), len(y))
            >>> priorlens.fit(X, y + 50 * (clinic == "c"), group=clinic).group_effects()["mean"].idxmax()
            'c'
        """
        group, draws, mode = self.encoding.group, self.posterior.latent, self.point.latent
        if group is None or draws is None:
            raise InputError("This fit has no group.")
        described = _describe(draws.reshape(-1, len(group.levels)), checked_level(level))
        table = pd.DataFrame(described, pd.Index(group.levels, name=group.name), _DESCRIBED)
        table.insert(0, "map", np.nan if mode is None else mode)
        return table

    def effects(self, level: float = 0.9) -> pd.DataFrame:
        """Summarise the terms as `summary` does, but with its contrast in place of each level that has one.

        Args:
            level: The probability inside each interval.

        Returns:
            A frame with a row for each term, and none for the intercept.

        Example:
            >>> fit.effects().index.tolist() == fit.terms
            True
        """
        table = self.summary(level).iloc[: len(self.terms)]
        table.update(self.contrasts(level))
        return table

    def as_effects(self, coef: Array) -> Array:
        """Coefficients, on the last axis, with each level's measured from the average row.

        :meta private:
        """
        effects = coef.copy()
        for column, span in self.categories:
            effects[..., span] -= (column.by_level(coef[..., span]) @ column.shares)[..., None]
        return effects

    def effect_draws(self, terms: Indices) -> Matrix:
        """`coef_draws` of these terms, with each level's measured from the average row.

        :meta private:
        """
        draws = self.coef_draws[:, terms]
        for column, span in self.categories:
            if (is_level := (span.start <= terms) & (terms < span.stop)).any():
                draws[:, is_level] -= (column.by_level(self.coef_draws[:, span]) @ column.shares)[:, None]
        return draws

    def column_effects(self, level: float = 0.9) -> pd.DataFrame:
        """Rank whole columns by the sd, over the rows, of their part of the linear predictor.

        Args:
            level: The probability inside each interval.

        Returns:
            A frame of that sd's `median`, `lower` and `upper`, with a row for each column, largest first.

        Example:
            >>> sorted(fit.column_effects().index[:2])
            ['bmi', 's5']
        """
        encoding, tail = self.encoding, (1 - checked_level(level)) / 2
        lines = []
        for index, (column, span) in enumerate(self.own_terms):
            if column.levels:
                effects = column.by_level(self.coef_draws[:, span])
                squares = (effects - (effects @ column.shares)[:, None]) ** 2 @ column.shares
            else:
                squares = (self.coef_draws[:, span.start] * self.term_sd[span.start]) ** 2
            if self.basis is not None:  # whose other terms are taken as uncorrelated, as a curve's are
                others = self.terms_of(index, with_pairs=False)
                others[span] = False
                squares += self.coef_draws[:, others] ** 2 @ self.term_sd[others] ** 2
            sizes = np.sqrt(squares)
            lines.append(np.sort(sizes)[(np.array([0.5, tail, 1 - tail]) * (len(sizes) - 1)).round().astype(np.intp)])
        table = pd.DataFrame(
            lines, pd.Index([each.name for each in encoding.columns], name="column"), ["median", "lower", "upper"]
        )
        return table.sort_values(["median", "upper"], ascending=False, kind="stable")

    def _contrasts_at(self, level: float) -> pd.DataFrame:
        parts = []
        columns = ["map", *_DESCRIBED, "rows"]
        for column, span in self.categories:
            draws = column.by_level(self.coef_draws[:, span])
            mode = column.by_level(self.point.coef[span])
            described = _describe(draws - (draws @ column.shares)[:, None], level)
            rows = column.rows_by_level(self.count)
            parts.append(np.column_stack([mode - mode @ column.shares, described, rows.round(6)]))
        names = [f"{column.name}[{name}]" for column, _ in self.categories for name in column.levels]
        table = pd.DataFrame(np.vstack([np.empty((0, len(columns))), *parts]), pd.Index(names, name="term"), columns)
        return table if self.encoding.counted else table.drop(columns="rows")


def _describe(draws: Matrix, level: float) -> Matrix:
    ordered = np.sort(np.ascontiguousarray(draws.T), axis=1)
    quantiles = np.quantile(ordered, [0.5, (1 - level) / 2, (1 + level) / 2], axis=1)
    spread = ordered - quantiles[0][:, None]  # so that constant draws have a mean and an sd without rounding
    mean, sd = quantiles[0] + spread.mean(axis=1), spread.std(axis=1, ddof=1)
    return np.column_stack([mean, sd, *quantiles, np.mean(ordered > 0, axis=1)])
