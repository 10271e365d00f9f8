"""Everything that a report says, computed once."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from priorlens.assessment import discarded
from priorlens.assessment.held_out import held_out
from priorlens.assessment.model_checks import check_model
from priorlens.assessment.projection import project
from priorlens.assessment.ranking import compare
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError
from priorlens.fitting.training import Trained
from priorlens.fitting.verification import verify, with_check
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.workflow.findings import findings
from priorlens.workflow.records import Review, Study


def study(fits: Sequence[Trained], level: float = 0.9, job: Callable[[str], Progress] = lambda _: silent) -> Study:
    """`job` gives the `Progress` for each named part of the work."""
    level = checked_level(level)
    reviews = [_review(fit, level, job(fit.settings.prior.label)) for fit in fits]
    sound = {review.fit.prior: review.fit for review in reviews if review.fit.converged}
    skipped: dict[str, str] = {}
    comparison = None
    if len(fits) > 1:
        comparison = _attempt("comparison", lambda: compare(sound, progress=job("Comparison")), len(sound) > 1, skipped)
    leader = sound[comparison.table.index[0]] if comparison else next(iter(sound.values()), reviews[0].fit)
    job(leader.settings.prior.label)("checking the model, and looking for a short list of terms", 0.0)
    projection = _attempt("projection", lambda: project(leader, level), leader.converged, skipped)
    model_check = _attempt("model_check", lambda: check_model(leader), leader.converged, skipped)
    whole = Study(reviews, leader, comparison, projection, model_check, skipped)
    return replace(whole, findings=findings(whole))


def _review(fit: Trained, level: float, progress: Progress) -> Review:
    if fit.has_mode:
        progress("running find_MAP", 0.0)
        fit = with_check(fit, fit.check or verify(fit))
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
