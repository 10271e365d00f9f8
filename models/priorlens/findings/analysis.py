"""Everything that a report says, computed once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorlens.background import SERIAL, Executor
from priorlens.errors import InputError
from priorlens.evaluation import discarded
from priorlens.evaluation.comparison import compare
from priorlens.evaluation.held_out import HeldOut, held_out
from priorlens.evaluation.model_checks import check_model
from priorlens.evaluation.projection import project
from priorlens.findings.effects import Effects, name_effects
from priorlens.findings.records import Analysis, Conclusion, Review
from priorlens.findings.search import Brief, Choice, find_best, honest_scores
from priorlens.findings.sentences import findings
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
    data, posterior = fit.training.data, fit.posterior
    executor = executor if fit.has_mode and data.in_memory and data.rows.x.size <= MOST_COPIED else SERIAL
    without_draws = replace(fit, posterior=replace(posterior, coef=posterior.coef[:, :0], latent=None))
    return Checking(executor.submit(verify, without_draws).result, executor.submit(unaided_map, without_draws).result)


def conclude(leader: Trained, choice: Choice | None, level: float, progress: Progress = silent) -> Conclusion:
    skipped: dict[str, str] = {}

    def scores() -> HeldOut:
        return honest_scores(choice, level, progress) if choice else held_out(leader, level, progress)

    scored = _attempt("scores", scores, leader.converged, skipped)
    progress("checking the model", 0.0)
    check = _attempt("model_check", lambda: check_model(leader), leader.converged, skipped)
    is_sound = leader.converged and leader.unit > 0 and not leader.training.data.leak
    with serial_blas():
        effects = name_effects(leader, check) if is_sound else Effects({}, 0.0, {})
    return Conclusion(leader, choice, scored, check, effects, skipped)


def find_and_conclude(fits: Sequence[Trained], brief: Brief, level: float, progress: Progress = silent) -> Conclusion:
    choice = find_best(fits, brief, progress)
    best = with_check(choice.best, verify(choice.best)) if choice.best.has_mode else choice.best
    return conclude(best, choice, level, progress)


def analyse(
    fits: Sequence[Trained],
    level: float = 0.9,
    job: Callable[[str], Progress] = lambda _: silent,
    found: Conclusion | None = None,
    checks: Sequence[Checking] = (),
) -> Analysis:
    """`job` gives the `Progress` for each named part of the work. Unless one was `found`, the best of `fits` leads."""
    level, checks = checked_level(level), checks or [begin_check(fit, SERIAL) for fit in fits]
    fits = [_split_like(fit, found.leader) if found else fit for fit in fits]
    reviews = [
        _review(fit, check, level, job(fit.settings.prior.label)) for fit, check in zip(fits, checks, strict=True)
    ]
    sound = {review.fit.prior: review.fit for review in reviews if review.fit.converged}
    skipped: dict[str, str] = {}
    comparison = None
    if len(fits) > 1:
        comparison = _attempt("comparison", lambda: compare(sound, progress=job("Comparison")), len(sound) > 1, skipped)
    if found is None:
        found = conclude(
            sound[comparison.table.index[0]] if comparison else next(iter(sound.values()), reviews[0].fit), None, level
        )
    leader = found.leader
    job("Projection")("projecting", 0.0)
    projection = _attempt("projection", lambda: project(leader, level), leader.converged, skipped)
    whole = Analysis(
        **vars(replace(found, skipped=found.skipped | skipped)),
        reviews=reviews,
        comparison=comparison,
        projection=projection,
    )
    return replace(whole, findings=findings(whole))


def _split_like(fit: Trained, best: Trained) -> Trained:
    """If the rows turn out to be grouped or ordered, shuffled folds would flatter the Ridge and Lasso fits too."""
    ours, theirs = fit.training.data, best.training.data
    if (fit.group, fit.ordered) == (best.group, best.ordered) or not np.array_equal(ours.rows.place, theirs.rows.place):
        return fit
    return fit.held_out_by(groups=theirs.groups, forward=theirs.forward)


def _review(fit: Trained, checking: Checking, level: float, progress: Progress) -> Review:
    if fit.has_mode:
        progress("running find_MAP", 0.0)
        fit = with_check(fit, fit.check or checking.verification())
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
