"""What a run found, for reports to present."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from priorlens.assessment import discarded
from priorlens.assessment.held_out import HeldOut
from priorlens.assessment.model_checks import ModelCheck
from priorlens.assessment.projection import Projection
from priorlens.assessment.ranking import Comparison
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Vector


class Finding(NamedTuple):
    text: str
    alarm: bool = False


@dataclass(frozen=True)
class Review:
    """Of one fit, with its check attached. An analysis that does not apply is None, and `skipped` says why."""

    fit: Trained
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
    leader: Trained
    comparison: Comparison | None
    projection: Projection | None
    model_check: ModelCheck | None
    skipped: dict[str, str]
    findings: Sequence[Finding] = ()

    @property
    def fits(self) -> list[Trained]:
        return [review.fit for review in self.reviews]

    @property
    def passed(self) -> bool:
        return all(fit.converged and (fit.check is None or fit.check.agrees) for fit in self.fits)
