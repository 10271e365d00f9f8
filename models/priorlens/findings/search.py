"""Finding the model that the data support: first any dependence among the rows, then the noise, and last the prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import LIKELIHOODS, prior_named
from priorlens.errors import InputError
from priorlens.evaluation.dependence_checks import Residuals, residuals_of
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.findings import candidates as suspects
from priorlens.findings.elpd_comparison import Contest, contest
from priorlens.fitting.settings import Settings
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Layout
from priorlens.numerics.measured import Measured, weighted_mean
from priorlens.numerics.threads import Progress, serial_blas
from priorlens.samplers.posterior import Sampling
from priorlens.wording import listed, number

TRIAL_DRAWS, TRIAL_THIN = 250, 2
FEWEST_ROWS = 15
HEAVY = "student-t"
# The horseshoe may take about this much arithmetic, which is half a minute's, before the Laplace prior stands in.
HORSESHOE_WORK = 5e11
# If the plain model is true, another's likelihood is exp(g) times its own with a chance of at most exp(-g).
LEAST_GAIN, LEAST_GAIN_A_ROW, AS_GOOD = 5.0, 0.005, 4.0
# Of the dependence, the posterior must be this sure that it is at least so large.
SURE, LEAST_RHO, LEAST_INFLATION = 0.95, 0.1, 1.1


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


@dataclass
class Choice:
    """`reasons` says why each of the likelihood, group, ordered and prior is not the plain one. `sparse` is the fit
    under the sparse prior, whether or not another won. `untried` has what was suspected and could not be tried, and
    why.
    """

    best: Trained
    sparse: Trained
    reasons: dict[str, str] = field(default_factory=dict)
    untried: list[str] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)


def find_best(plain: Sequence[Trained], brief: Brief, progress: Progress) -> Choice:
    first = plain[0]
    if first.unit == 0:
        return Choice(first, first)
    search = _Search(plain, brief, progress)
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
        changed = (
            each.fits[winner] for each in choice.contests if (winner := each.winner(refit.sampled)) != each.winner()
        )
        if (other := next(changed, None)) is not None:
            rival = held_out(other, level, progress, discretised=choice.best.settings.likelihood.discrete).refits[k]
            refit = rival if np.array_equal(rival.sampled, refit.sampled) else refit
        refits.append(refit)
    posterior = pd.concat([refit.scores["posterior"] for refit in refits], join="inner", ignore_index=True)
    return replace(scores, scores={"posterior": posterior}, refits=refits)


class _Search:
    def __init__(self, plain: Sequence[Trained], brief: Brief, progress: Progress) -> None:
        self.plain, self.brief, self.progress = plain, brief, progress
        self.sampling = replace(plain[0].settings.sampling, sampler="auto")
        self.reasons: dict[str, str] = {}
        self.untried: dict[str, str] = {}
        self.contests: list[Contest] = []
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
        first, likelihood = self.plain[0], structure.likelihood
        data, layout = first.training.data, first.layout
        is_plain = structure == (first.settings.likelihood, first.group, first.ordered)
        if not is_plain or not (first.settings.scale_free or data.precisions == (1, 1)):
            data, layout = self.brief.read(likelihood.target_rule, structure.group, structure.ordered)
        prior = prior_named("spike-slab" if likelihood.takes_subsets else "horseshoe")
        return self.fit(data, layout, prior, likelihood, self.brief_sampling)

    @property
    def brief_sampling(self) -> Sampling:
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
                for each in suspects.groupings(now, found)
                if each.column not in self.brief.fixed and not suspects.is_a_measurement(each, now, found)
            ]
            serial = suspects.serial_reason(found) if self.brief.open_order else ""
            later = [each for each in groups if serial and suspects.is_time_rather_than(each, found)]
        for each in [
            *(each for each in groups if all(each is not other for other in later)),
            *[None] * bool(serial),
            *later,
        ]:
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
        reasons, fits = suspects.likelihoods_to_try(now, found), {now.likelihood: now}
        for name in reasons:
            if now.ordered and not LIKELIHOODS[name]().target_rule.reduces:
                self.untried[f"the {name} likelihood"] = "AR(1) noise is for the Normal and log-normal only"
                continue
            # It is much the slowest to fit, so it is tried only if it can hope to win.
            if (
                name == HEAVY
                and len(fits) > 1
                and suspects.gain_from_tails(found)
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
            held = contest(fits, _likelihood_rule, discretised=not np.any(found.rows.y % 1))
        except InputError as reason:
            self.untried["another likelihood"] = str(reason).removesuffix(".")
            return now
        self.contests.append(held)
        if (name := held.winner()) != now.likelihood:
            plain = now.likelihood.capitalize()
            self.reasons["likelihood"] = (
                f"{reasons[name]}; it predicts better than the {plain} by {number(held.gain(name), 2)} in log density"
            )
        return fits[name]

    def likelihood_for_order(self, start: Trained, now: Trained) -> Trained | None:
        """Counts and heavy tails take no AR(1) noise. If both are called for, the gain in log density decides."""
        if start.ordered or not now.ordered or not self.brief.open_likelihood:
            return None
        with serial_blas():
            found = residuals_of(start)
        of_order = -start.count / 2 * np.log1p(-(now.point.parameters["rho"] ** 2))
        if "poisson" not in suspects.likelihoods_to_try(start, found) and suspects.gain_from_tails(found) < of_order:
            return None
        before = dict(self.reasons), list(self.contests)
        other = self.with_likelihood(start)
        if other.unit == 0:
            return other
        if not other.settings.likelihood.target_rule.reduces:
            held = self.contests[-1]
            of_order += max(held.gain(name) for name in held.fits if LIKELIHOODS[name]().target_rule.reduces)
            if held.gain(other.likelihood) > of_order:
                del self.reasons["ordered"]
                self.untried["AR(1) noise"] = f"the {other.likelihood} likelihood, which matters more here, takes none"
                return other
        self.reasons, self.contests = before
        return None

    def stand_in(self, now: Trained) -> Trained:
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
        """The rivals are the priors that the user asked for, under the same model."""
        data, likelihood = now.training.data, now.settings.likelihood
        is_plain = data is self.plain[0].training.data and self.plain[0].settings.learned
        known = {fit.prior: fit for fit in self.plain if is_plain and fit.converged}

        def fitted(prior: Prior, sampling: Sampling) -> Trained:
            return known.get(prior.name) or self.fit(data, now.layout, prior, likelihood, sampling)

        best = sparse = fitted(now.settings.prior, self.sampling) if now.settings.prior.sparse else self.stand_in(now)
        priors = {fit.prior: fit.training.settings.prior for fit in self.plain if fit.prior != sparse.prior}
        try:
            rivals = {
                name: fitted(prior, self.brief_sampling)
                for name, prior in priors.items()
                if likelihood.takes_subsets or not prior.sparse
            }
            if rivals and len(data.rows.y) >= FEWEST_ROWS:
                self.contests.append(held := contest({sparse.prior: sparse, **rivals}, _prior_rule))
                if (name := held.winner()) != sparse.prior:
                    best = fitted(priors[name], self.sampling)
                    self.reasons["prior"] = (
                        f"it predicts better than {sparse.prior} by {number(held.gain(name), 2)} in log density"
                    )
        except InputError as reason:
            self.untried["another prior"] = str(reason).removesuffix(".")
        by_reason = {why: [what for what in self.untried if self.untried[what] == why] for why in self.untried.values()}
        return Choice(
            best, sparse, self.reasons, [f"{listed(what)}: {why}" for why, what in by_reason.items()], self.contests
        )


def _dependence_is_clear(fit: Trained) -> bool:
    draws = fit.posterior.parameter_draws
    if fit.ordered:
        return bool(max(np.mean(draws["rho"] > LEAST_RHO), np.mean(draws["rho"] < -LEAST_RHO)) > SURE)
    # The variance of a typical group's mean, over what it would be if its rows were independent.
    information = Groups(fit.residual_rows(fit.training.data.rows)).pooling.totals.mean()
    inflation = 1 + information * (draws["group_sd"] / fit.settings.likelihood.unit(draws)) ** 2
    return bool(np.mean(inflation > LEAST_INFLATION) > SURE)


def _gain_in_sample(fit: Trained, plain: Trained, rows: Rows) -> float:
    """In log density at the posterior means, given the rest of each row's group."""

    def total(each: Trained) -> float:
        eta = each.mean_eta(rows)
        if each.group and each.posterior.latent is not None:
            eta += each.posterior.latent.mean(axis=(0, 1))[rows.group]
        return float(
            rows.weights @ each.settings.likelihood.log_density(rows.y, eta, each.point.parameters, rows.precisions)
        )

    return total(fit) - total(plain)


def _likelihood_rule(scores: pd.DataFrame, weights: Vector) -> str:
    """The simplest of those that are about as good as the best, if that is clearly better than the plain one.

    Heavy tails absorb skew and unequal noise without explaining them, so beside a rival they must gain half as much
    again.
    """
    needed, clear = max(LEAST_GAIN, LEAST_GAIN_A_ROW * weights.sum()), dict[str, float]()
    for name, (gain, se) in _gains(scores, weights).items():
        # A gain that is owed to a few wild rows has a standard error as large as itself.
        if gain > needed and (name == HEAVY or gain > min(1.5 * se, 6 * LEAST_GAIN)):
            clear[name] = gain / 1.5 if name == HEAVY and clear else gain
    return str(next((name for name, gain in clear.items() if gain > max(clear.values()) - AS_GOOD), scores.columns[0]))


def _gains(scores: pd.DataFrame, weights: Vector) -> dict[str, Measured]:
    return {
        name: weighted_mean(weights.sum() * (scores[name] - scores.iloc[:, 0]), weights) for name in scores.columns[1:]
    }


def _prior_rule(scores: pd.DataFrame, weights: Vector) -> str:
    clear = {name: gain for name, (gain, se) in _gains(scores, weights).items() if gain > max(2 * se, AS_GOOD)}
    return str(max(clear, key=clear.__getitem__, default=scores.columns[0]))
