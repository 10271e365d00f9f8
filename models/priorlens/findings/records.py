"""What a run found, for reports to present."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from priorlens.evaluation import discarded
from priorlens.evaluation.comparison import Comparison
from priorlens.evaluation.explained import Explained
from priorlens.evaluation.held_out import HeldOut
from priorlens.evaluation.model_checks import ModelCheck
from priorlens.evaluation.projection import Projection
from priorlens.findings.accuracy import Accuracy
from priorlens.findings.choice import Choice
from priorlens.findings.drivers import Drivers
from priorlens.findings.sizes import Sizes
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Vector


class Finding(NamedTuple):
    """Its `part` of the report is "front", "columns", "model", "check" or "origin"; "plain" or "more"."""

    text: str
    part: str = "front"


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
    explained: Explained | None
    unaided_map: Vector | None
    skipped: dict[str, str]


@dataclass(frozen=True)
class Conclusion:
    """The findings rest on the `leader`. If that is an additive fit of a study, `choice` is that of its likelihood."""

    leader: Trained
    choice: Choice | None
    scores: HeldOut | None
    model_check: ModelCheck | None
    drivers: Drivers
    sizes: Sizes
    accuracy: Accuracy | None
    skipped: dict[str, str]


@dataclass(frozen=True)
class Analysis(Conclusion):
    """With the Ridge and Lasso fits, and a projection of the one that predicts best."""

    reviews: list[Review]
    comparison: Comparison | None
    projected: Trained
    projection: Projection | None
    findings: Sequence[Finding] = ()

    @property
    def fits(self) -> list[Trained]:
        return [review.fit for review in self.reviews]

    @property
    def every_fit(self) -> list[Trained]:
        return self.fits if self.leader in self.fits else [*self.fits, self.leader]

    @property
    def level(self) -> float:
        return self.reviews[0].level

    @property
    def passed(self) -> bool:
        return all(fit.converged and (fit.check is None or fit.check.agrees) for fit in self.every_fit)
