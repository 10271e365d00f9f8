"""Finding the model that the data support: first any dependence among the rows, then the noise, and last the prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.dataset import Dataset
from priorlens.data.folds import SCORED_ROWS
from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import LIKELIHOODS, prior_named
from priorlens.errors import InputError
from priorlens.evaluation.dependence_checks import Residuals, residuals_of
from priorlens.evaluation.elpd import SMALLEST_DIFFERENCE, PointwiseElpd, pointwise_elpd
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.findings import candidates
from priorlens.fitting.settings import Settings
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import Progress, serial_blas
from priorlens.samplers.posterior import Sampling
from priorlens.wording import listed, number

TRIAL_DRAWS, TRIAL_THIN = 250, 2
FEWEST_ROWS = 15
HEAVY = "student-t"
# The horseshoe may take about this much arithmetic, which is half a minute's, before the Laplace prior stands in.
HORSESHOE_WORK = 5e11
# Among very many rows any gain in log density is clear, so another likelihood must also gain this much a row.
LEAST_GAIN_A_ROW = 0.005
# A wrong likelihood nearly always has a few high Pareto k. Refits for those slow a study of counts 1.7 times.
MOST_UNRELIABLE = 0.1
# Of the dependence, the posterior must be this sure that it is at least so large.
LEAST_PROBABILITY, LEAST_RHO, LEAST_INFLATION = 0.95, 0.1, 1.1


class Structure(NamedTuple):
    likelihood: Likelihood
    group: str | None
    ordered: bool


@dataclass(frozen=True)
class Brief:
    """What the user left open. `read` gives the table again, with this rule for its target, this group and this order.

    The columns in `fixed` were given a role by the user, and cannot become the group.
    """

    read: Callable[[TargetRule, str | None, bool], tuple[Dataset, Layout]]
    open_likelihood: bool
    open_order: bool
    fixed: frozenset[str] = frozenset()


class ElpdComparison(NamedTuple):
    """Some fits, of which the first is the one to beat; their scores; and the rule that picks one from those."""

    fits: Mapping[str, Trained]
    elpd: PointwiseElpd
    rule: Callable[[PointwiseElpd], str]

    @property
    def winner(self) -> str:
        return self.rule(self.elpd)

    def gain(self, name: str) -> float:
        """This fit's elpd less the first's."""
        return self.elpd.difference(name, next(iter(self.fits))).value


def _compared(
    fits: Mapping[str, Trained], rule: Callable[[PointwiseElpd], str], discretised: bool = False
) -> ElpdComparison:
    elpd = pointwise_elpd(fits, discretised, conditional=True, tolerated=MOST_UNRELIABLE, most_rows=SCORED_ROWS)
    return ElpdComparison(fits, elpd, rule)


@dataclass
class Choice:
    """`reasons` says why each of the likelihood, group, ordered and prior is not the default.

    `sparse` is the fit under the sparse prior, whether or not another won. `untried` has the candidates that could
    not be tried, and why.
    """

    best: Trained
    sparse: Trained
    reasons: dict[str, str] = field(default_factory=dict)
    untried: list[str] = field(default_factory=list)
    comparisons: list[ElpdComparison] = field(default_factory=list)


def find_best(requested: Sequence[Trained], brief: Brief, progress: Progress) -> Choice:
    first = requested[0]
    if first.unit == 0:
        return Choice(first, first)
    search = _Search(requested, brief, progress)
    now = search.trial(Structure(first.settings.likelihood, first.group, first.ordered))
    if len(now.training.data.rows.y) >= FEWEST_ROWS:
        start, now = now, search.with_dependence(now)
        other = search.likelihood_for_order(start, now) or search.with_likelihood(now)
        if other.unit == 0:
            data, likelihood = other.training.data, other.settings.likelihood
            exact = search.fit(data, other.layout, prior_named("ridge"), likelihood, search.sampling)
            return Choice(exact, exact, {"likelihood": "it leaves no noise", "prior": "which then plays no part"})
        now = now if other is now else search.with_dependence(other)  # outliers can hide dependence
    return search.with_prior(now)


def honest_scores(choice: Choice, level: float, progress: Progress) -> HeldOut:
    """Each fold is predicted by the fit that would have won without that fold's scores."""
    scores = held_out(choice.best, level, progress)
    refits = []
    for k, refit in enumerate(scores.refits):
        for comparison in choice.comparisons:
            winner = comparison.rule(comparison.elpd.without(refit.sampled))
            if winner != comparison.winner:
                discretised = choice.best.settings.likelihood.discrete
                other = held_out(comparison.fits[winner], level, progress, discretised=discretised).refits[k]
                refit = other if np.array_equal(other.sampled, refit.sampled) else refit
                break
        refits.append(refit)
    posterior = pd.concat([refit.scores["posterior"] for refit in refits], join="inner", ignore_index=True)
    return replace(scores, scores={"posterior": posterior}, refits=refits)


class _Search:
    def __init__(self, requested: Sequence[Trained], brief: Brief, progress: Progress) -> None:
        self.requested, self.brief, self.progress = requested, brief, progress
        self.sampling = replace(requested[0].settings.sampling, sampler="auto")
        self.reasons: dict[str, str] = {}
        self.untried: dict[str, str] = {}
        self.comparisons: list[ElpdComparison] = []
        self.tried: set[str] = set()

    def fit(self, data: Dataset, layout: Layout, prior: Prior, likelihood: Likelihood, sampling: Sampling) -> Trained:
        stage = f"{'fitting' if sampling.draws == self.sampling.draws else 'trying'} {likelihood.name}, {prior.name}"
        return fit_dataset(
            data,
            layout,
            Settings(prior.learned(), likelihood, None, None, sampling),
            lambda _, done: self.progress(stage, done),
        )

    def trial(self, structure: Structure) -> Trained:
        """A short run under the sparse prior."""
        first, likelihood = self.requested[0], structure.likelihood
        data, layout = first.training.data, first.layout
        is_requested = structure == (first.settings.likelihood, first.group, first.ordered)
        if not is_requested or not (first.settings.scale_free or data.precisions == (1, 1)):
            data, layout = self.brief.read(likelihood.target_rule, structure.group, structure.ordered)
        prior = prior_named("spike-slab" if likelihood.takes_subsets else "horseshoe")
        return self.fit(data, layout, prior, likelihood, self.trial_sampling)

    @property
    def trial_sampling(self) -> Sampling:
        return replace(self.sampling, draws=TRIAL_DRAWS, chains=4, max_thin=TRIAL_THIN)

    def attempt(self, what: str, structure: Structure, in_memory: bool) -> Trained | None:
        rule = structure.likelihood.target_rule
        if not in_memory and (structure.group or structure.ordered or not (rule.reduces or rule.counts)):
            self.untried[what] = "it needs the rows in memory"
            return None
        try:
            return self.trial(structure)
        except InputError as reason:
            self.untried[what] = str(reason).removesuffix(".")
            return None

    def with_dependence(self, now: Trained) -> Trained:
        if now.group or now.ordered:
            return now
        likelihood, in_memory = now.settings.likelihood, now.training.data.in_memory
        with serial_blas():
            found = residuals_of(now)
            groups = [
                each
                for each in candidates.groupings(now, found)
                if each.column not in self.brief.fixed and not candidates.is_a_measurement(each, now, found)
            ]
            serial = candidates.serial_reason(found) if self.brief.open_order else ""
            later = [each for each in groups if serial and candidates.is_time_rather_than(each, found)]
        # None stands for the order of the rows.
        in_turn: list[candidates.Grouping | None] = [each for each in groups if all(each is not one for one in later)]
        if serial:
            in_turn += [None, *later]
        for each in in_turn:
            key, what = ("ordered", "AR(1) noise") if each is None else ("group", f'"{each.column}" as the group')
            if what not in self.tried:
                self.tried.add(what)
                other = self.attempt(what, Structure(likelihood, each and each.column, each is None), in_memory)
                if other is not None and _dependence_is_clear(other):
                    self.reasons[key] = serial if each is None else each.why
                    return other
        return now

    def with_likelihood(self, now: Trained) -> Trained:
        if not self.brief.open_likelihood or now.training.data.classes:
            return now
        with serial_blas():
            found: Residuals = residuals_of(now)
        reasons, fits = candidates.likelihoods_to_try(now, found), {now.likelihood: now}
        for name in reasons:
            if now.ordered and not LIKELIHOODS[name]().target_rule.reduces:
                self.untried[f"the {name} likelihood"] = "AR(1) noise is for the Normal and log-normal only"
                continue
            # It is much the slowest to fit, so it is tried only if it can hope to win.
            if (
                name == HEAVY
                and len(fits) > 1
                and candidates.gain_from_tails(found)
                < max(_gain_in_sample(each, now, found.rows) for each in fits.values())
            ):
                continue
            structure = Structure(LIKELIHOODS[name](), now.group, now.ordered)
            if (other := self.attempt(f"the {name} likelihood", structure, now.training.data.in_memory)) is not None:
                if other.unit == 0:  # it has no density to compare, and nothing can predict better
                    return other
                fits[name] = other
        if len(fits) == 1:
            return now
        try:
            comparison = _compared(fits, _likelihood_rule, discretised=not np.any(found.rows.y % 1))
        except InputError as reason:
            self.untried["another likelihood"] = str(reason).removesuffix(".")
            return now
        self.comparisons.append(comparison)
        if (name := comparison.winner) != now.likelihood:
            self.reasons["likelihood"] = (
                f"{reasons[name]}; it predicts better than the {now.likelihood.capitalize()} by "
                f"{number(comparison.gain(name), 2)} in log density"
            )
        return fits[name]

    def likelihood_for_order(self, start: Trained, now: Trained) -> Trained | None:
        """Counts and heavy tails take no AR(1) noise. If both are called for, the gain in log density decides."""
        if start.ordered or not now.ordered or not self.brief.open_likelihood:
            return None
        with serial_blas():
            found = residuals_of(start)
        of_order = -start.count / 2 * np.log1p(-(now.point.parameters["rho"] ** 2))
        if (
            "poisson" not in candidates.likelihoods_to_try(start, found)
            and candidates.gain_from_tails(found) < of_order
        ):
            return None
        before = dict(self.reasons), list(self.comparisons)
        other = self.with_likelihood(start)
        if other.unit == 0:
            return other
        if not other.settings.likelihood.target_rule.reduces:
            comparison = self.comparisons[-1]
            of_order += max(
                comparison.gain(name) for name in comparison.fits if LIKELIHOODS[name]().target_rule.reduces
            )
            if comparison.gain(other.likelihood) > of_order:
                del self.reasons["ordered"]
                self.untried["AR(1) noise"] = f"the {other.likelihood} likelihood, which matters more here, takes none"
                return other
        self.reasons, self.comparisons = before
        return None

    def horseshoe_or_laplace(self, now: Trained) -> Trained:
        """The horseshoe or, if its trial shows that it would take too long to converge, the Laplace prior."""
        data, likelihood = now.training.data, now.settings.likelihood
        rows, terms = data.rows.x.shape
        sweep = 30 * rows * terms + (terms**3 if terms < rows else 6 * rows**3 + rows**2 * terms)
        thin = int(
            np.clip(HORSESHOE_WORK / (self.sampling.chains * self.sampling.draws * sweep), 1, self.sampling.max_thin)
        )
        if thin * now.posterior.smallest_ess > 100 * now.posterior.thin:
            fit = self.fit(data, now.layout, now.settings.prior, likelihood, replace(self.sampling, max_thin=thin))
            if fit.converged:
                return replace(fit, settings=replace(fit.settings, sampling=self.sampling))
        self.reasons["prior"] = "this likelihood has no spike and slab, and the horseshoe converges too slowly here"
        return self.fit(data, now.layout, prior_named("lasso"), likelihood, self.sampling)

    def with_prior(self, now: Trained) -> Choice:
        """Try the priors that the user asked for against the sparse one, under the same model."""
        data, likelihood = now.training.data, now.settings.likelihood
        is_requested = data is self.requested[0].training.data and self.requested[0].settings.learned
        known = {fit.prior: fit for fit in self.requested if is_requested and fit.converged}

        def fitted(prior: Prior, sampling: Sampling) -> Trained:
            return known.get(prior.name) or self.fit(data, now.layout, prior, likelihood, sampling)

        best = sparse = (
            fitted(now.settings.prior, self.sampling) if now.settings.prior.sparse else self.horseshoe_or_laplace(now)
        )
        priors = {fit.prior: fit.training.settings.prior for fit in self.requested if fit.prior != sparse.prior}
        try:
            others = {
                name: fitted(prior, self.trial_sampling)
                for name, prior in priors.items()
                if likelihood.takes_subsets or not prior.sparse
            }
            if others and len(data.rows.y) >= FEWEST_ROWS:
                self.comparisons.append(comparison := _compared({sparse.prior: sparse, **others}, _prior_rule))
                if (name := comparison.winner) != sparse.prior:
                    best = fitted(priors[name], self.sampling)
                    self.reasons["prior"] = (
                        f"it predicts better than {sparse.prior} by {number(comparison.gain(name), 2)} in log density"
                    )
        except InputError as reason:
            self.untried["another prior"] = str(reason).removesuffix(".")
        by_reason = {why: [what for what in self.untried if self.untried[what] == why] for why in self.untried.values()}
        return Choice(
            best, sparse, self.reasons, [f"{listed(what)}: {why}" for why, what in by_reason.items()], self.comparisons
        )


def _dependence_is_clear(fit: Trained) -> bool:
    draws = fit.posterior.parameter_draws
    if fit.ordered:
        return bool(max(np.mean(draws["rho"] > LEAST_RHO), np.mean(draws["rho"] < -LEAST_RHO)) > LEAST_PROBABILITY)
    # The variance of a typical group's mean, over what it would be if its rows were independent.
    information = Groups(fit.residual_rows(fit.training.data.rows)).pooling.totals.mean()
    inflation = 1 + information * (draws["group_sd"] / fit.settings.likelihood.unit(draws)) ** 2
    return bool(np.mean(inflation > LEAST_INFLATION) > LEAST_PROBABILITY)


def _gain_in_sample(fit: Trained, other: Trained, rows: Rows) -> float:
    """In log density at the posterior means, given the rest of each row's group."""

    def total(each: Trained) -> float:
        eta = each.mean_eta(rows)
        if each.group and each.posterior.latent is not None:
            eta += each.posterior.latent.mean(axis=(0, 1))[rows.group]
        return float(
            rows.weights @ each.settings.likelihood.log_density(rows.y, eta, each.point.parameters, rows.precisions)
        )

    return total(fit) - total(other)


def _clear_gains(elpd: PointwiseElpd) -> dict[str, float]:
    """The gain in elpd of each fit that is clearly ahead of the first."""
    first, *others = elpd.log_density
    return {name: elpd.difference(name, first).value for name in others if elpd.is_ahead(name, first)}


def _likelihood_rule(elpd: PointwiseElpd) -> str:
    """The simplest of those that are about as good as the best, if that is clearly better than the first.

    Heavy tails absorb skew and unequal noise without explaining them, so beside another likelihood they must gain half
    as much again.
    """
    gains = {name: gain for name, gain in _clear_gains(elpd).items() if gain > LEAST_GAIN_A_ROW * elpd.count}
    if HEAVY in gains and len(gains) > 1:
        gains[HEAVY] /= 1.5
    as_good = (name for name, gain in gains.items() if gain > max(gains.values()) - SMALLEST_DIFFERENCE)
    return str(next(as_good, elpd.log_density.columns[0]))


def _prior_rule(elpd: PointwiseElpd) -> str:
    """The best of those that are clearly better than the first, or else the first."""
    gains = _clear_gains(elpd)
    return str(max(gains, key=gains.__getitem__, default=elpd.log_density.columns[0]))
