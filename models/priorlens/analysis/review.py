"""Everything that a report says of one fit, computed once."""

from collections.abc import Callable
from dataclasses import dataclass

from priorlens.analysis import discarded
from priorlens.analysis.held_out import HeldOut, held_out
from priorlens.analysis.result import Fit
from priorlens.analysis.settings import checked_level
from priorlens.analysis.verification import Verification
from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, serial_blas, silent


@dataclass(frozen=True)
class Review:
    """An analysis that does not apply is None, and `skipped` gives the reason under its name."""

    fit: Fit
    check: Verification
    level: float
    zeros: discarded.Zeros | None
    pair: discarded.Pair | None
    penalty: discarded.PenaltySpread | None
    held_out: HeldOut | None
    drops: Vector | None
    skipped: dict[str, str]


def review(fit: Fit, level: float = 0.9, progress: Progress = silent) -> Review:
    level = checked_level(level)
    progress("running find_MAP", 0.0)
    fit = fit.verified()
    skipped = {}

    def attempt[T](name: str, analysis: Callable[[], T]) -> T | None:
        if not fit.converged:
            skipped[name] = "Sampling did not converge."
            return None
        progress("measuring what the point leaves out", 0.0)
        try:
            with serial_blas():
                return analysis()
        except InputError as reason:
            skipped[name] = str(reason)
            return None

    return Review(
        fit,
        fit.verify(),
        level,
        attempt("zeros", lambda: discarded.zeros(fit, level)),
        attempt("pair", lambda: discarded.entangled_pair(fit)),
        attempt("penalty", lambda: discarded.penalty_spread(fit, level)),
        attempt("held_out", lambda: held_out(fit, level, progress)),
        attempt("drops", lambda: discarded.density_drops(fit)),
        skipped,
    )
