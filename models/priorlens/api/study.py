"""`study`, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from priorlens.api.fit_class import Fit, announced
from priorlens.api.progress import progress_display
from priorlens.data.dataset import Dataset
from priorlens.data.from_python import prepare, with_group
from priorlens.data.rules import Rules, Weighting
from priorlens.data.target import TargetRule
from priorlens.distributions.registry import is_open, requested
from priorlens.evaluation.held_out import HeldOut
from priorlens.findings import records
from priorlens.findings.analysis import analyse, find_and_conclude
from priorlens.findings.search import Brief
from priorlens.fitting.settings import Alpha, checked_sampling, settings_for_each
from priorlens.fitting.time_estimate import study_seconds
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.numerics.design import Layout
from priorlens.options import checked_level
from priorlens.writing import write_file


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The result of `priorlens.study`. What concerns only the Ridge and Lasso fits is computed on first use.

    Attributes:
        best: The `Fit` that the findings rest on.
    """

    best: Fit
    _trained: list[Trained]
    _conclusion: records.Conclusion
    _level: float

    @cached_property
    def fits(self) -> dict[str, Fit]:
        """The verified fit under each of the study's `priors`, by name."""
        return {fit.prior: Fit(**fit.record(), training=fit.training).verified() for fit in self._trained}

    @cached_property
    def analysis(self) -> records.Analysis:
        """Everything that the report says.

        :meta private:
        """
        with progress_display() as job:
            return analyse([fit.trained("study") for fit in self.fits.values()], self._level, job, self._conclusion)

    @property
    def effects(self) -> dict[str, str]:
        """Exactly the terms that the findings name, largest first, each "higher" or "lower"."""
        return dict(self._conclusion.effects.named)

    @property
    def findings(self) -> list[str]:
        """The report's findings, as sentences."""
        return [finding.text for finding in self.analysis.findings]

    @property
    def held_out(self) -> HeldOut | None:
        """The scores of `best`, as from `priorlens.held_out`. Each fold's model was chosen without its scores."""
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

    def __repr__(self) -> str:
        return "\n".join(f"- {finding.text}" for finding in self.analysis.findings if finding.part != "plain")


def study(
    X: Any,
    y: Any,
    priors: Sequence[str] | str = ("ridge", "lasso"),
    *,
    likelihood: str = "auto",
    group: Any = None,
    ordered: bool | None = None,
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
    """Fit and verify each of `priors`, find the model that the data support, and draw conclusions from that one.

    Args:
        X, y: As in `fit`.
        priors: The priors to fit as they are, beside the best model.
        likelihood, group, ordered: As in `fit`. What is given is kept, and what is not is searched for, so that
            `ordered=False` rules out an order.
        alpha, scale: As in `fit`. They apply to the fits of `priors`, and not to the best model.
        offset, standardize, intercept, trials, weights, counts, precisions, unpenalized, missing, keep: As in `fit`.
        level: The probability inside each interval.
        sampler, draws, chains, seed, max_thin, cores: As in `fit`.
        **options: As in `fit`.

    Returns:
        A `Study`.

    Example:
        >>> priorlens.study(X, y).effects["bmi"]
        'higher'
    """
    sampling, level = checked_sampling(sampler, draws, chains, seed, max_thin, cores), checked_level(level)
    exempt, priors = unpenalized, [priors] if isinstance(priors, str) else priors

    def read(rule: TargetRule, column: str | None, is_ordered: bool, relative: bool) -> tuple[Dataset, Layout]:
        rules = Rules.given(missing, intercept, rule, keep, unpenalized)
        x, rules = with_group(X, column if group is None else group, rules, is_ordered)
        data = prepare(
            x, y, Weighting(weights, precisions, relative, offset, trials, counts), rules, seed=sampling.seed
        )
        return data, Layout(data.penalised(exempt), standardize, intercept)

    asked, rule = requested(likelihood, options, trials is not None)
    each = settings_for_each(priors, asked, alpha, scale, sampling, options)
    data, layout = read(rule._replace(may_imply=True), None, ordered is not None and ordered, each[0].scale_free)
    if data.implied_likelihood:
        each = [replace(settings, likelihood=requested(data.implied_likelihood, options)[0]) for settings in each]
    owners = data.encoding.column_of_term[~layout.penalised]
    exempt = list(dict.fromkeys(data.encoding.columns[owner].name for owner in owners))  # a group would shift positions
    brief = Brief(
        partial(read, relative=not each[0].likelihood.fixed),
        is_open(likelihood, options),
        ordered is None,
        frozenset(map(str, exempt)),
    )
    with progress_display(study_seconds(data, each)) as job:
        fits = [fit_dataset(data, layout, settings, job(settings.prior.label)) for settings in each]
        conclusion = find_and_conclude(fits, brief, level, job("Best model"))
    failed = [
        f"Sampling did not converge for {fit.prior}: {fit.posterior.problems}." for fit in fits if not fit.converged
    ]
    return Study(announced(conclusion.leader, failed), fits, conclusion, level)
