"""Everything that a report says, computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from priorlens.analysis import discarded
from priorlens.analysis.held_out import HeldOut, held_out
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Vector
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, serial_blas, silent
from priorlens.comparison.model_checks import ModelCheck, check_model
from priorlens.comparison.projection import Projection, project
from priorlens.comparison.ranking import Comparison, compare


@dataclass(frozen=True)
class Review:
    """Of one fit, with its check attached. An analysis that does not apply is None, and `skipped` says why."""

    fit: Fit
    level: float
    zeros: discarded.Zeros | None
    pair: discarded.Pair | None
    penalty: discarded.PenaltySpread | None
    held_out: HeldOut | None
    drops: Vector | None
    skipped: dict[str, str]


@dataclass(frozen=True)
class Study:
    """Of all the fits. The projection and the model check are of `leader`, the one that predicts best."""

    reviews: list[Review]
    leader: Fit
    comparison: Comparison | None
    projection: Projection | None
    model_check: ModelCheck | None
    skipped: dict[str, str]

    @property
    def fits(self) -> list[Fit]:
        return [review.fit for review in self.reviews]

    @property
    def passed(self) -> bool:
        return all(fit.converged and (fit.check is None or fit.check.agrees) for fit in self.fits)


def study(fits: Sequence[Fit], level: float = 0.9, job: Callable[[str], Progress] = lambda _: silent) -> Study:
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
    return Study(reviews, leader, comparison, projection, model_check, skipped)


def _review(fit: Fit, level: float, progress: Progress) -> Review:
    if fit.has_mode:
        progress("running find_MAP", 0.0)
    fit = fit.verified()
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
