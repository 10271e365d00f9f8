"""Everything that a report says, computed once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from priorlens.background import SERIAL, Executor
from priorlens.errors import InputError
from priorlens.evaluation import discarded
from priorlens.evaluation.bayes_factors import BayesFactors, bayes_factors_of
from priorlens.evaluation.comparison import compare, with_bayes_factors
from priorlens.evaluation.explained import explained
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.evaluation.model_checks import check_model, with_rows_that_turn
from priorlens.evaluation.projection import project
from priorlens.findings.accuracy import accuracy_of
from priorlens.findings.choice import Choice, honest_scores
from priorlens.findings.drivers import NONE, Drivers, name_drivers
from priorlens.findings.records import Analysis, Conclusion, Review
from priorlens.findings.sentences import findings
from priorlens.findings.sizes import NO_SIZES, sizes_of
from priorlens.fitting.training import Trained
from priorlens.fitting.verify import unaided_map, verify, with_check
from priorlens.mode.verdict import Verification
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.options import checked_level

# A table of more values than this is not copied to another process.
MOST_COPIED = 10_000_000


class Checking(NamedTuple):
    """A fit's two runs of `find_MAP`, each of which is called for its result."""

    verification: Callable[[], Verification]
    unaided_map: Callable[[], Vector]


def begin_check(fit: Trained, executor: Executor) -> Checking:
    executor = executor if fit.has_mode and fit.is_expandable and _is_portable(fit) else SERIAL
    light = _without_draws(fit)
    return Checking(executor.submit(verify, light).result, executor.submit(unaided_map, light).result)


def begin_bayes_factors(fits: Sequence[Trained], executor: Executor) -> Callable[[], BayesFactors]:
    """Among those that converged, if they are several."""
    sound = {fit.prior: _without_draws(fit) for fit in fits if fit.converged}
    executor = executor if len(sound) > 1 and all(map(_is_portable, fits)) else SERIAL
    return executor.submit(bayes_factors_of, sound).result


def _is_portable(fit: Trained) -> bool:
    return fit.training.data.in_memory and fit.training.data.rows.x.size <= MOST_COPIED


def _without_draws(fit: Trained) -> Trained:
    mean = fit.posterior.coef.mean(axis=(0, 1), keepdims=True)
    return replace(fit, posterior=replace(fit.posterior, coef=mean))


def drivers_of(fit: Trained) -> Drivers:
    """None are named from a fit that cannot be trusted."""
    with serial_blas():
        return name_drivers(fit) if _is_trusted(fit) else NONE


def _is_trusted(fit: Trained) -> bool:
    return fit.converged and fit.unit > 0 and not fit.training.data.leak


def conclude(
    leader: Trained,
    choice: Choice | None,
    drivers: Drivers,
    beside: Sequence[Trained],
    level: float,
    progress: Progress = silent,
    every_column: bool = True,
) -> Conclusion:
    """`beside` are the other fits of the table. Unless `every_column` is to be sized, only the named ones are."""
    skipped: dict[str, str] = {}

    def scores() -> HeldOut:
        return honest_scores(choice, level, progress) if choice else held_out(leader, level, progress)

    scored = _attempt("scores", scores, leader.converged, skipped)
    progress("checking the model", 0.0)
    check = _attempt("model_check", lambda: check_model(leader), leader.converged, skipped)
    linear = next((fit for fit in reversed(beside) if fit.basis is None and fit.converged), None)
    if check and linear and leader.basis is not None:
        check = with_rows_that_turn(check, linear)
    progress("sizing each column", 0.0)
    with serial_blas():
        sizes = sizes_of(leader, drivers, level, every_column) if _is_trusted(leader) else NO_SIZES
    accuracy = accuracy_of(scored, [*beside, leader], level) if scored else None
    return Conclusion(leader, choice, scored, check, drivers, sizes, accuracy, skipped)


def analyse(
    fits: Sequence[Trained],
    level: float = 0.9,
    job: Callable[[str], Progress] = lambda _: silent,
    found: Conclusion | None = None,
    checks: Mapping[str, Checking] | None = None,
    bayes_factors: Callable[[], BayesFactors] | None = None,
) -> Analysis:
    """`job` gives the `Progress` for each named part of the work. Unless one was `found`, the first of `fits` leads.

    `checks`, by prior, and `bayes_factors` are any that have begun.
    """
    level = checked_level(level)
    found = found or conclude(fits[0], None, drivers_of(fits[0]), [], level, job(fits[0].settings.prior.label))
    begun = {fit.prior: (checks or {}).get(fit.prior) or begin_check(fit, SERIAL) for fit in (*fits, found.leader)}
    reviews = {fit.prior: _review(fit, begun[fit.prior], level, job(fit.settings.prior.label)) for fit in fits}
    sound = {name: review.fit for name, review in reviews.items() if review.fit.converged}
    skipped, comparison, name = dict(found.skipped), None, found.leader.prior
    if len(fits) > 1:
        ranked = partial(compare, sound, bayes_factors=False, progress=job("Comparison"))
        comparison = _attempt("comparison", ranked, len(sound) > 1, skipped)
    if comparison:
        job("Comparison")("estimating Bayes factors", 0.0)
        comparison = with_bayes_factors(comparison, (bayes_factors or begin_bayes_factors(fits, SERIAL))())
    ahead = sound[comparison.table.index[0]] if comparison else next(iter(sound.values()), fits[0])
    job("Projection")("projecting", 0.0)
    projection = _attempt("projection", lambda: project(ahead, level), ahead.converged, skipped)
    leader = reviews[name].fit if name in reviews else checked(found.leader, begun[name])
    whole = Analysis(
        **vars(replace(found, leader=leader, skipped=skipped)),
        reviews=list(reviews.values()),
        comparison=comparison,
        projected=ahead,
        projection=projection,
    )
    return replace(whole, findings=findings(whole))


def checked(fit: Trained, checking: Checking) -> Trained:
    """With its check, if it has a mode. That of an additive fit holds the terms of every row at once."""
    if fit.has_alpha or (fit.has_mode and fit.is_expandable):
        return with_check(fit, fit.check or checking.verification())
    return fit


def _review(fit: Trained, checking: Checking, level: float, progress: Progress) -> Review:
    progress("running find_MAP", 0.0)
    fit = checked(fit, checking)
    skipped: dict[str, str] = {}
    progress("measuring what the point leaves out", 0.0)
    return Review(
        fit,
        level,
        _attempt("zeros", lambda: discarded.zeros(fit, level), fit.converged, skipped),
        _attempt("pair", lambda: discarded.entangled_pair(fit), fit.converged, skipped),
        _attempt("penalty", lambda: discarded.penalty_spread(fit, level), fit.converged, skipped),
        _attempt("held_out", lambda: held_out(fit, level, progress), fit.converged, skipped),
        _attempt("drops", lambda: discarded.density_drops(fit), fit.converged, skipped),
        _attempt("explained", lambda: explained(fit), fit.converged, skipped),
        _attempt("check", checking.unaided_map, True, skipped),
        skipped,
    )


def _attempt[T](name: str, analysis: Callable[[], T], converged: bool, skipped: dict[str, str]) -> T | None:
    if not converged:
        skipped[name] = "Sampling did not converge."
        return None
    try:
        with serial_blas():
            return analysis()
    except InputError as reason:
        skipped[name] = str(reason)
        return None
