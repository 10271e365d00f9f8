"""The one choice that `best` leaves open: its likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.dataset import Dataset
from priorlens.data.folds import SCORED_ROWS
from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior_additive import Additive
from priorlens.distributions.registry import LIKELIHOODS, PRIORS
from priorlens.errors import InputError
from priorlens.evaluation.elpd import SMALLEST_DIFFERENCE, PointwiseElpd, pointwise_elpd
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.fitting.sandwich import calibrated
from priorlens.fitting.settings import Settings
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import Progress
from priorlens.options import kind_named
from priorlens.samplers.importance import ApproximationError
from priorlens.samplers.posterior import Sampling
from priorlens.wording import number

TRIAL_CHAINS, TRIAL_DRAWS = 2, 300
FEWEST_ROWS = 15
# Prices and scores are whole numbers too. Counts come this near to zero.
SMALL_COUNT = 10
# A Student-t would make a spike of a value that more of the rows have.
MOST_TIED = 0.2
# A wrong likelihood nearly always has a few high Pareto k. Past this share of the rows, five refits replace PSIS.
MOST_UNRELIABLE = 0.1
# The share by which the Student-t's squared error may exceed the Normal's.
MOST_EXCESS = 0.25


class Brief(NamedTuple):
    """`read` gives the table as the additive prior takes it, with this rule for its target.

    `data` is the table as the user's other priors take it, and `settings` are those of one of them.
    """

    read: Callable[[TargetRule], tuple[Dataset, Layout]]
    data: Dataset
    settings: Settings
    open_likelihood: bool
    # Priors of single terms are in the units of eta, so the link may not change.
    fixed_link: bool


@dataclass(frozen=True)
class Choice:
    """`trials` are short fits under each likelihood that was tried, and `elpd` their scores. `untried` says why not."""

    best: Trained
    trials: dict[str, Trained] = field(default_factory=dict)
    elpd: PointwiseElpd | None = None
    untried: list[str] = field(default_factory=list)

    @property
    def reasons(self) -> dict[str, str]:
        """Why the likelihood is not the usual one, if it is not."""
        usual = next(iter(self.trials), self.best.likelihood)
        if self.elpd is None or self.best.likelihood == usual:
            return {}
        gain = number(self.elpd.difference(self.best.likelihood, usual).value, 2)
        return {"likelihood": f"it predicts better than the {usual.capitalize()} by {gain} in log density"}


def requested_priors(priors: Sequence[str], best: str) -> tuple[list[str], str]:
    """The priors to fit as they are, and the name of the best one.

    The additive prior reads the table in its own way, so it is listed with no other. Beside others it must be `best`.
    """
    best, names = (kind_named("prior", best, PRIORS).name, [kind_named("prior", name, PRIORS).name for name in priors])
    plain = [name for name in names if name != Additive.name]
    if best == Additive.name:
        return plain or names, best
    if len(plain) < len(names):
        raise InputError(f'The additive prior is fitted only as the best model, and that is "{best}".')
    return plain if best in plain else [*plain, best], best


def winner(elpd: PointwiseElpd) -> str:
    """The best by left-out log density, unless its predicted means are clearly worse than those of the first.

    Heavy tails let a fit be wildly wrong on a few rows, which inflate the standard error as much as the excess. So for
    them a great excess is clear in itself. Differences under 4 are ties, which go to the simpler likelihood.
    """
    usual, totals = elpd.log_density.columns[0], {}
    for name in elpd.log_density:
        excess = elpd.total(elpd.residuals[name] ** 2 - elpd.residuals[usual] ** 2)
        most = np.inf if LIKELIHOODS[name].convex else MOST_EXCESS * elpd.total(elpd.residuals[usual] ** 2).value
        if excess.value <= min(2 * excess.se, most):
            totals[str(name)] = elpd.total(elpd.log_density[name]).value
    return next(name for name, total in totals.items() if total > max(totals.values()) - SMALLEST_DIFFERENCE)


def allowed(data: Dataset, usual: Likelihood) -> list[str]:
    """The other likelihoods that the target's values allow, the simplest first. An offset must keep its link."""
    y, lowest = data.rows.y, data.rows.y.min() if data.encoding.offset is not None else data.factor.lowest[-1]
    if data.classes or len(y) < FEWEST_ROWS:
        return []
    if usual.log_link:
        return ["negative-binomial"] if usual.name == "poisson" and not data.encoding.ordered else []
    names = []
    if data.encoding.offset is None:
        is_count = lowest >= 0 and not np.any(y % 1) and (lowest <= SMALL_COUNT or y.var() < 3 * y.mean())
        names += ["poisson", "negative-binomial"] if is_count else []
        names += ["log-normal"] if lowest > 0 else []
    if data.in_memory and np.unique(y, return_counts=True)[1].max() <= max(MOST_TIED * len(y), 3):
        names.append("student-t")
    return [name for name in names if not data.encoding.ordered or name == "log-normal"]


def find_leader(fits: list[Trained], best: str, brief: Brief, progress: Progress) -> tuple[Trained, Choice | None]:
    """The fit that the findings rest on. If Dask cannot give the additive one, the last of `fits` leads and says so."""
    for fit in fits:
        if fit.prior == best:
            return fit, None
    try:
        choice = find_best(brief, progress)
    except ApproximationError as reason:
        if not fits:
            raise
        note = (
            f"These findings rest on the {fits[-1].settings.prior.label} fit, which has no curves or pairs, because "
            f"the additive one was refused. {reason}"
        )
        fits[-1] = replace(fits[-1], notes=(*fits[-1].notes, note))
        return fits[-1], None
    return choice.best, choice


def find_best(brief: Brief, progress: Progress) -> Choice:
    """Fit the additive prior, under the likelihood that wins a short trial of each on at most SCORED_ROWS."""
    sampling = replace(brief.settings.sampling, sampler="auto")
    settings = Settings(Additive(), brief.settings.likelihood, None, None, sampling)
    usual = settings.likelihood
    is_implied = brief.data.classes and not usual.discrete  # by the target's having two values
    data, layout = brief.read(TargetRule("either") if is_implied else usual.target_rule)
    data = calibrated(data, usual, layout.intercept)
    others = allowed(data, usual) if brief.open_likelihood else []
    others = [name for name in others if not brief.fixed_link or LIKELIHOODS[name].log_link == usual.log_link]
    if not others:
        return Choice(fit_dataset(data, layout, settings, progress))

    sample, trials, untried = data.sampled(sampling.seed, SCORED_ROWS), {}, []
    short = replace(sampling, chains=TRIAL_CHAINS, draws=TRIAL_DRAWS, max_thin=1)
    for likelihood in (usual, *(LIKELIHOODS[name]() for name in others)):
        progress(f"trying {likelihood.name}", 0.0)
        rows = sample.rows._replace(log_shift=likelihood.target_rule.log_shift)
        trial = replace(settings, likelihood=likelihood, sampling=short)
        trials[likelihood.name] = fit_dataset(replace(sample, rows=rows), layout, trial)
    try:
        elpd = pointwise_elpd(trials, _is_whole(sample), conditional=True, tolerated=MOST_UNRELIABLE)
    except InputError as reason:
        return Choice(fit_dataset(data, layout, settings, progress), untried=[f"another likelihood: {reason}"])

    while (name := winner(elpd)) != usual.name:
        try:
            likelihood = trials[name].settings.likelihood
            best = fit_dataset(*brief.read(likelihood.target_rule), replace(settings, likelihood=likelihood), progress)
        except InputError as reason:  # the options, or the rows outside the sample, do not suit it
            untried.append(f"the {name} likelihood: {str(reason).removesuffix('.')}")
        else:
            if best.converged or sampling.max_thin < Sampling.max_thin or sampling.draws < Sampling.draws:
                return Choice(best, trials, elpd, untried)
            untried.append(f"the {name} likelihood: it predicts better, but its sampling did not converge")
        elpd = replace(elpd, log_density=elpd.log_density.drop(columns=name))
    return Choice(fit_dataset(data, layout, settings, progress), trials, elpd, untried)


def honest_scores(choice: Choice, level: float, progress: Progress) -> HeldOut:
    """Each fold is predicted under the likelihood that would have won without that fold's scores."""
    scores, elpd = held_out(choice.best, level, progress), choice.elpd
    if elpd is None:
        return scores
    seed, refits = choice.best.training.seed, list(scores.refits)
    places = next(iter(choice.trials.values())).training.data.sample(seed).place
    for k, refit in enumerate(scores.refits):
        name = winner(elpd.without(np.flatnonzero(np.isin(places, refit.rows.place))))
        if name != choice.best.likelihood:
            discretised = choice.best.settings.likelihood.discrete
            other = held_out(choice.trials[name], level, progress, discretised=discretised).refits[k]
            refits[k] = other._replace(converged=True) if np.array_equal(other.rows.place, refit.rows.place) else refit
    posterior = pd.concat([refit.scores["posterior"] for refit in refits], join="inner", ignore_index=True)
    return replace(scores, scores={"posterior": posterior}, refits=refits)


def _is_whole(data: Dataset) -> bool:
    return not np.any(data.rows.y % 1)
