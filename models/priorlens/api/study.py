"""`study`, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from priorlens.api.fit_class import Fit, announced
from priorlens.api.progress import progress_display
from priorlens.background import SERIAL
from priorlens.data.dataset import Dataset
from priorlens.data.from_python import prepare, with_group
from priorlens.data.rules import Rules, Weighting
from priorlens.data.target import TargetRule
from priorlens.data.term_options import TermOptions
from priorlens.distributions.registry import is_open, requested
from priorlens.evaluation.held_out import HeldOut
from priorlens.findings import records
from priorlens.findings.analysis import analyse, begin_check, checked, conclude, drivers_of
from priorlens.findings.choice import Brief, Choice, find_leader, requested_priors
from priorlens.findings.drivers import Drivers
from priorlens.findings.first_screen import first_screen
from priorlens.fitting.result import Result
from priorlens.fitting.settings import Alpha, checked_sampling, settings_for_each
from priorlens.fitting.time_estimate import study_seconds
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.numerics.design import Layout
from priorlens.options import checked_level
from priorlens.writing import write_file


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The result of `priorlens.study`. All but `best` is computed on first use.

    Attributes:
        best: The `Fit` that the findings rest on.
    """

    best: Fit
    _trained: list[Trained]
    _choice: Choice | None
    _level: float

    @cached_property
    def _drivers(self) -> Drivers:
        return drivers_of(self.best.trained("study"))

    @cached_property
    def _conclusion(self) -> records.Conclusion:
        with progress_display() as job:
            return conclude(
                self.best.trained("study"), self._choice, self._drivers, self._trained, self._level, job("Best model")
            )

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """The verified fit under each of the study's `priors`, by name."""
        found = (checked(fit, begin_check(fit, SERIAL)) for fit in self._trained)
        return {fit.prior: Fit(**fit.record(), training=fit.training) for fit in found}

    @cached_property
    def analysis(self) -> records.Analysis:
        """Everything that the report says.

        :meta private:
        """
        with progress_display() as job:
            return analyse([fit.trained("study") for fit in self.fits.values()], self._level, job, self._conclusion)

    @property
    def drivers(self) -> dict[str, str]:
        """Exactly the columns that the findings name, largest first: "higher", "lower", "curved" or "differs"."""
        return dict(self._drivers.named)

    @property
    def effects(self) -> dict[str, str]:
        """The drivers that are "higher" or "lower", and the clear levels of those that differ, each with its sign."""
        return dict(self._drivers.effects)

    @property
    def sensitivity(self) -> pd.DataFrame:
        """As `Fit.sensitivity`, for the reported change of each column that is named or has its own prior."""
        return self._conclusion.sizes.sensitivity.copy()

    @property
    def findings(self) -> list[str]:
        """The report's findings, as sentences."""
        return [finding.text for finding in self.analysis.findings]

    @property
    def held_out(self) -> HeldOut | None:
        """The scores of `best`, as from `priorlens.held_out`. Each fold has its own knots, pairs and likelihood."""
        return self._conclusion.scores

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the page that `priorlens fit` writes.

        Args:
            path: The HTML file to write or replace.

        Returns:
            That path.

        Example:
            >>> priorlens.study(X[["bmi", "bp"]], y).report("study.html").name
            'study.html'
        """
        from priorlens.report.page import report_page

        return write_file(path, report_page(self.analysis).encode())

    @cached_property
    def _checked(self) -> list[Result]:
        leader = self._conclusion.leader
        return [
            *self.fits.values(),
            *([] if leader.prior in self.fits else [checked(leader, begin_check(leader, SERIAL))]),
        ]

    def __repr__(self) -> str:
        first = first_screen(self._conclusion, self._checked, self._level)
        return "\n".join([*first.alarms, *first.texts])

    def _repr_html_(self) -> str:
        from priorlens.report.page import notebook_screen

        return notebook_screen(self._conclusion, self._checked, self._level)


def study(
    X: Any,
    y: Any,
    priors: Sequence[str] | str = ("ridge", "lasso"),
    *,
    best: str = "additive",
    likelihood: str = "auto",
    group: Any = None,
    ordered: bool | None = False,
    offset: Any = None,
    alpha: Alpha = None,
    scale: float | None = None,
    standardize: bool = True,
    intercept: bool = True,
    trials: Any = None,
    weights: Any = None,
    counts: bool | None = None,
    precisions: Any = None,
    unpenalized: Sequence[str | int] = (),
    penalty_factors: Mapping[Any, float] | None = None,
    term_priors: Mapping[Any, Any] | None = None,
    missing: str = "auto",
    keep: Sequence[str] = (),
    level: float = 0.9,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = 0,
    max_thin: int = 64,
    cores: int | None = None,
    **options: float | str | None,
) -> Study:
    """Fit and verify each of `priors`, and draw conclusions from an additive model of the same table.

    Args:
        X, y: As in `fit`.
        priors: The priors to fit as they are, beside the best model.
        best: The prior that the findings rest on. Any other than "additive" is fitted as those of `priors` are.
        likelihood: As in `fit`. For the additive model, "auto" chooses among all that the target's values allow.
        group, ordered: As in `fit`. Neither is ever chosen for you.
        alpha, scale: As in `fit`. They apply to the fits of `priors`, and not to the additive model.
        offset, standardize, intercept, trials, weights, counts, precisions, unpenalized, missing, keep: As in `fit`.
        penalty_factors, term_priors: As in `fit`. They apply to every fit, the best one too.
        level: The probability inside each interval.
        sampler, draws, chains, seed, max_thin, cores: As in `fit`.
        **options: As in `fit`.

    Returns:
        A `Study`.

    Example:
        >>> priorlens.study(X, y).drivers["bmi"]
        'higher'
    """
    sampling, level = checked_sampling(sampler, draws, chains, seed, max_thin, cores), checked_level(level)
    priors, best = requested_priors([priors] if isinstance(priors, str) else priors, best)
    terms = TermOptions.given(unpenalized, penalty_factors, term_priors)

    def read(rule: TargetRule, relative: bool, additive: bool) -> tuple[Dataset, Layout]:
        rules = replace(Rules.given(missing, intercept, rule, keep, terms.unpenalized), additive=additive)
        x, rules = with_group(X, group, rules, False if ordered is None else ordered)
        weighting = Weighting(weights, precisions, relative, offset, trials, counts)
        data = prepare(x, y, weighting, rules, seed=sampling.seed)
        return data, terms.layout(data, standardize, intercept)

    asked, rule = requested(likelihood, options, trials is not None)
    each = settings_for_each(priors, asked, alpha, scale, sampling, options)
    data, layout = read(rule._replace(may_imply=True), each[0].scale_free, each[0].prior.has_blocks)
    if data.implied_likelihood:
        each = [replace(settings, likelihood=requested(data.implied_likelihood, options)[0]) for settings in each]
    with progress_display(study_seconds(data, each)) as job:
        fits = [fit_dataset(data, layout, one, job(one.prior.label)) for one in each if not one.prior.has_blocks]
        again = partial(read, relative=not each[0].likelihood.fixed, additive=True)
        brief = Brief(again, data, each[0], is_open(likelihood, options), terms.priors != {})
        leader, choice = find_leader(fits, best, brief, job("Best model"))
    failed = [
        f"Sampling did not converge for {fit.prior}: {fit.posterior.problems}." for fit in fits if not fit.converged
    ]
    return Study(announced(leader, failed), fits or [leader], choice, level)
