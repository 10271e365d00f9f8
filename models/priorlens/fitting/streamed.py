"""A GLM whose rows stay in Dask, fitted in a few passes over them.

At a point near the posterior, the partitions' working factors merge into a `Gaussian` model with the likelihood's
gradient and curvature: a step of iteratively reweighted least squares. The Gaussian kernels sample that quadratic
approximation, and one more pass weighs their draws by the true likelihood.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.scale_prior import Learned, ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import Model, working_rows
from priorlens.numerics.arrays import Indices, Vector
from priorlens.numerics.design import Coefficients, Design, Layout
from priorlens.numerics.factor import Factor, merge
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import serial_blas
from priorlens.samplers.importance import IN_MEMORY, log_likelihoods

if TYPE_CHECKING:
    from priorlens.data.distributed import DistributedDataset

MOST_PASSES = 20


@dataclass
class Anchor:
    """Where the last pass was made, and the approximation that it gave."""

    point: Coefficients
    approx: Gaussian

    def distance(self, point: Coefficients) -> float:
        """The squared distance to this point, in standard errors."""
        working = self.approx.weighted
        change = working.fitted_by(point.coef[0], float(point.intercept[0]))
        return float(change.mean_squared_error(*self.point)[0] * working.weight)


@dataclass(frozen=True, eq=False, kw_only=True)
class Streamed(Model):
    """It moves its `anchor` to wherever an exact answer is wanted. Folds and rough answers use the approximation there.

    Losses are known only up to a constant, so they all come from one approximation, `approx`, which stays where it is.
    """

    likelihood: GLMLikelihood
    data: Dataset
    approx: Gaussian
    anchor: Anchor = field(repr=False)

    @staticmethod
    def of(data: Dataset, likelihood: GLMLikelihood, layout: Layout) -> "Streamed":
        """The first pass is at a fit to the table's sample."""
        sample = GLM(likelihood=likelihood, layout=layout, rows=data.rows, terms=data.encoding.terms)
        start = sample.start(ScalePrior(Learned(sample.design.prior_width), 1.0))
        point, parameters = sample.fitted.to_user(start.theta[None]), start.loss.parameters
        approx = _approximation(data, likelihood, layout, parameters, point)
        anchor = Anchor(point, approx)
        return Streamed(
            likelihood=likelihood, layout=layout, parameters=parameters, data=data, approx=approx, anchor=anchor
        )

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        return replace(self, parameters=parameters, approx=self.anchor.approx)

    @property
    def weight(self) -> float:
        return self.approx.weight

    @property
    def design(self) -> Design:
        return self.approx.design

    def quadratic(self, at: Coefficients) -> Design:
        """Within the posterior's reach, one approximation is as good as another."""
        if self.anchor.distance(at) > 25 * (self.design.problem.size + 5):
            return self._approximation(self.parameters, at).whitened
        return self.anchor.approx.whitened

    def loss(self, points: Coefficients) -> Vector:
        return self.approx.loss(points)

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        return self.anchor.approx.duality_gap(penalty, at)

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        return self.approx.alpha_grid(prior)

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        if not exact:
            return self.anchor.approx.minimisers(penalties, exact)
        if len(penalties) > 1:
            raise InputError("Through Dask, each alpha of a path would take several passes over the table.")
        tolerance = 1e-22 * self.approx.weighted.weight
        return self.converge(lambda approx: approx.minimisers(penalties), tolerance, self.parameters)

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        return self.approx.nested(order, sizes)

    def part(self, data: Dataset, which: Indices) -> Model:
        raise InputError("That needs the rows in memory.")

    def folds(self, data: Dataset, seed: int) -> list[Fold[Model]]:
        def approximation(factor: Factor, working_factor: Factor) -> Model:
            return replace(self.approx, factor=factor, working_factor=working_factor, parameters=self.parameters)

        to_working = partial(working_rows, self.likelihood, self.parameters, self.anchor.point)
        working_folds = cast("DistributedDataset", data).folds_of(to_working, seed)
        folds = []
        for fold, working in zip(data.folds(seed), working_folds, strict=True):
            others = list(map(approximation, fold.others, working.others))
            folds.append(Fold(approximation(fold.held_out, working.held_out), others, fold.scored, fold.sampled))
        return folds

    def joined(self, parts: Sequence[Model]) -> Model:
        return parts[0].joined(parts)

    def projection_target(self, draws: Coefficients) -> Model:
        return self.anchor.approx.projection_target(draws)

    def converge(
        self, solve: Callable[[Gaussian], Coefficients], tolerance: float, parameters: Parameters
    ) -> Coefficients:
        """Newton's method: move the anchor to what `solve` makes of its approximation, until that is near it."""
        anchor, last = self.anchor, np.inf
        if anchor.approx.parameters != parameters:
            anchor.approx = self._approximation(parameters, anchor.point)
        for _ in range(MOST_PASSES):
            point = solve(anchor.approx)
            distance = anchor.distance(point)
            if distance < tolerance or last / 2 < distance < 1e-10:  # the latter is rounding
                return point
            anchor.point, anchor.approx, last = point, self._approximation(parameters, point), distance
        raise InputError(
            f"The {self.likelihood.name} fit did not settle in {MOST_PASSES} passes over the Dask table. "
            f"Some terms may separate its rows. {IN_MEMORY}"
        )

    def log_likelihoods(self, points: Coefficients, parameters: Parameters) -> Vector:
        """The true log likelihood of all the rows at each point, in one pass."""
        by_partition = self.data.over_rows(partial(_log_likelihoods, self.likelihood, points, parameters))
        return np.asarray(np.sum(by_partition, axis=0))

    def _approximation(self, parameters: Parameters, at: Coefficients) -> Gaussian:
        return _approximation(self.data, self.likelihood, self.layout, parameters, at)


def _approximation(
    data: Dataset, likelihood: GLMLikelihood, layout: Layout, parameters: Parameters, at: Coefficients
) -> Gaussian:
    working = merge(data.over_rows(partial(_working_factor, likelihood, parameters, at)))
    return Gaussian(
        likelihood=likelihood, layout=layout, parameters=parameters, factor=data.factor, working_factor=working
    )


def _working_factor(likelihood: GLMLikelihood, parameters: Parameters, at: Coefficients, rows: Rows) -> Factor:
    return working_rows(likelihood, parameters, at, rows).factor(cores=1)


def _log_likelihoods(likelihood: GLMLikelihood, points: Coefficients, parameters: Parameters, rows: Rows) -> Vector:
    with serial_blas():  # in a worker too, whose neighbours have the other cores
        return log_likelihoods(likelihood, points, parameters, rows)
