"""The model of classes or counts that stay in Dask, in a few passes over them.

At a point near the posterior, the rows' weighted factors merge into a least-squares problem with the likelihood's
gradient and curvature. The samplers for Normal rows draw from that stand-in, and one more pass weighs their draws by
the true likelihood.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, cast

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
from priorlens.fitting.hyperprior import bounded_strength, require_sampler
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout
from priorlens.numerics.factor import Factor, merge
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import serial_blas, silent
from priorlens.samplers.chains import Draws, Sampler
from priorlens.samplers.importance import Corrected, FromStandIn, ParameterGrid, log_likelihoods, parameter_grid
from priorlens.solvers.glm_loss import GLMLoss

if TYPE_CHECKING:
    from priorlens.data.distributed import DistributedDataset
    from priorlens.mode.conditional import ModeModel

MOST_PASSES = 20
IN_MEMORY = "Fit it in memory, where no stand-in is used."


@dataclass(frozen=True, eq=False)
class StandIn(Gaussian):
    """Its `factor` sets the scales and the prior's width. `local` is the stand-in's, made at the parameters `held`."""

    likelihood: GLMLikelihood
    local: Factor
    held: Parameters

    @cached_property
    def whitened(self) -> Design:
        return self.design_of(self.local)

    @cached_property
    def parameters(self) -> Parameters:
        return self.held

    def plug_in_parameters(self, training_loss: float, held_out_loss: float) -> dict[str, Parameters]:
        return {"cv": self.held}

    def working(self, rows: Rows, at: Coefficients) -> Rows:
        return _working(self.likelihood, self.parameters, at, rows)

    def loss(self, points: Coefficients) -> Vector:
        """Up to a constant."""
        return self.local.mean_squared_error(*points) * self.local.weight / self.weight

    def distance(self, one: Coefficients, other: Coefficients) -> float:
        """Squared, in standard errors."""
        change = self.local.fitted_by(one.coef[0], float(one.intercept[0]))
        return float(change.mean_squared_error(*other)[0] * self.local.weight)

    def joined(self, parts: Sequence[Self]) -> Self:
        return replace(self, factor=merge([each.factor for each in parts]), local=merge([each.local for each in parts]))

    def projection_target(self, draws: Coefficients) -> Self:
        return replace(self, local=self.local.fitted_by(draws.coef.mean(axis=0), float(draws.intercept.mean())))

    def scale_prior(self, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
        require_sampler(settings.prior, self.likelihood)
        if settings.sampling.sampler == "nuts":
            raise InputError(f"NUTS needs the rows of a {self.likelihood.name} fit in memory. Use the default sampler.")
        return bounded_strength(self.design, settings, alpha, self.layout.intercept + len(self.design.free_target)), []

    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> FromStandIn:
        return FromStandIn(super().sampler(settings, scale_prior, rngs), self.whitened, self.held, rngs[0].spawn(1)[0])

    def to_user(self, draws: Draws, rng: np.random.Generator) -> Coefficients:
        return FromStandIn.points(draws)

    @cached_property
    def _is_noiseless(self) -> bool:
        return False


@dataclass
class Anchor:
    """Where the last pass was made, and what it gave."""

    point: Coefficients
    stand_in: StandIn


@dataclass(frozen=True, eq=False)
class Streamed(StandIn):
    """It moves its `anchor` to wherever an exact answer is wanted. Folds and rough answers use the stand-in there."""

    data: Dataset
    anchor: Anchor = field(repr=False)

    @staticmethod
    def of(data: Dataset, likelihood: GLMLikelihood, layout: Layout) -> "Streamed":
        """The first pass is at a fit to the table's sample."""
        sample = GLM(data.rows, data.encoding.terms, likelihood, layout)
        start = sample.start(ScalePrior(Learned(sample.design.prior_width), 1.0))
        point, held = sample.fitted.to_user(start.theta[None]), start.loss.parameters
        first = StandIn(data.factor, likelihood, layout, _local(data, likelihood, held, point), held)
        return Streamed(data.factor, likelihood, layout, first.local, held, data, Anchor(point, first))

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        return replace(self, held=parameters, local=self.anchor.stand_in.local)

    def quadratic(self, at: Coefficients) -> Design:
        """Within the posterior's reach, one stand-in is as good as another."""
        now = self.anchor.stand_in
        if now.distance(at, self.anchor.point) > 25 * (self.design.problem.size + 5):
            now = self._stand_in(at, self.held)
        return now.whitened

    def part(self, data: Dataset, which: Indices) -> Self:
        raise InputError("That needs the rows in memory.")

    def folds(self, data: Dataset, seed: int) -> list[Fold[Any]]:
        local = cast("DistributedDataset", data).folds_of(
            partial(_working, self.likelihood, self.held, self.anchor.point), seed
        )

        def both(plain: Factor, weighted: Factor) -> StandIn:
            return StandIn(plain, self.likelihood, self.layout, weighted, self.held)

        return [
            Fold(both(fold.own, other.own), list(map(both, fold.others, other.others)), fold.scored, fold.sampled)
            for fold, other in zip(data.folds(seed), local, strict=True)
        ]

    def joined(self, parts: Sequence[Any]) -> Any:
        return parts[0].joined(parts)

    def projection_target(self, draws: Coefficients) -> Any:
        return self.anchor.stand_in.projection_target(draws)

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        if not exact:
            return self.anchor.stand_in.minimisers(penalties, exact)
        if len(penalties) > 1:
            raise InputError("Through Dask, each alpha of a path would take several passes over the table.")
        return self._settled(lambda stand_in: stand_in.minimisers(penalties), 1e-22 * self.local.weight, self.held)

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        return self.anchor.stand_in.duality_gap(penalty, at)

    def pymc_mode(
        self, prior: PenalisedPrior, unit: float, scale: float
    ) -> tuple["ModeModel", Callable[[Matrix], Coefficients]]:
        """PyMC cannot hold the rows, so it gets the stand-in at the mode. The check on the rows judges both."""
        self.modes(prior, [float(prior.alpha(np.asarray(unit), np.asarray(scale), self.weight))])
        return self.anchor.stand_in.pymc_mode(prior, unit, scale)

    def pymc_model(self, data: Dataset, settings: Settings, scale_prior: ScalePrior) -> Any:
        raise InputError(f"The PyMC model of a {self.likelihood.name} fit needs its rows in memory.")

    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> Any:
        def draws(stand_in: StandIn) -> Coefficients:
            return FromStandIn.points(stand_in.sampler(settings, scale_prior, rngs[0].spawn(2)).draw(100, 1, silent))

        def centre(stand_in: StandIn) -> Coefficients:
            return draws(stand_in).mean

        near, grid = self.design.problem.size + 5.0, None
        self._settled(centre, near, self.anchor.stand_in.held)
        if self.held.keys() - self.likelihood.fixed.keys():
            # Given a draw, and not the mean, which fits the rows better than any draw and so understates their noise.
            coef, intercept = draws(self.anchor.stand_in)
            grid = self._parameter_grid(Coefficients(coef[-1:], intercept[-1:]))
            self._settled(centre, near, {grid.name: float(grid.quantile(0.5))})
        stand_in: Sampler = self.anchor.stand_in.sampler(settings, scale_prior, rngs)
        local, rng = self.anchor.stand_in.local, rngs[0].spawn(1)[0]
        return Corrected(stand_in, local, grid, self._log_likelihoods, rng, IN_MEMORY)

    def _log_likelihoods(self, points: Coefficients, parameters: Parameters) -> Vector:
        by_partition = self.data.over_rows(partial(_log_likelihoods, self.likelihood, points, parameters))
        return np.asarray(np.sum(by_partition, axis=0))

    def _parameter_grid(self, at: Coefficients) -> ParameterGrid:
        ((name, guess),) = self.held.items()

        def log_likelihood_at(values: Vector) -> Vector:
            points = Coefficients(*(np.repeat(each, len(values), axis=0) for each in at))
            return self._log_likelihoods(points, {name: values})

        return parameter_grid(name, float(guess), log_likelihood_at, self.likelihood)

    def _stand_in(self, at: Coefficients, held: Parameters) -> StandIn:
        return StandIn(self.factor, self.likelihood, self.layout, _local(self.data, self.likelihood, held, at), held)

    def _settled(self, solve: Callable[[StandIn], Coefficients], near: float, held: Parameters) -> Coefficients:
        """Newton's method: move the anchor to what its stand-in gives, until that is `near`."""
        anchor, last = self.anchor, np.inf
        if anchor.stand_in.held != held:
            anchor.stand_in = self._stand_in(anchor.point, held)
        for _ in range(MOST_PASSES):
            point = solve(anchor.stand_in)
            distance = anchor.stand_in.distance(point, anchor.point)
            if distance < near or last / 2 < distance < 1e-10:  # the latter is rounding
                return point
            anchor.point, anchor.stand_in, last = point, self._stand_in(point, held), distance
        raise InputError(
            f"The {self.likelihood.name} fit did not settle in {MOST_PASSES} passes over the Dask table. "
            f"Some terms may separate its rows. {IN_MEMORY}"
        )


def _working(likelihood: GLMLikelihood, held: Parameters, at: Coefficients, rows: Rows) -> Rows:
    return GLMLoss(rows, likelihood, held, None).working(at)


def _log_likelihoods(likelihood: GLMLikelihood, points: Coefficients, parameters: Parameters, rows: Rows) -> Vector:
    with serial_blas():  # in a worker too, whose neighbours have the other cores
        return log_likelihoods(likelihood, points, parameters, rows)


def _local(data: Dataset, likelihood: GLMLikelihood, held: Parameters, at: Coefficients) -> Factor:
    return merge(data.over_rows(partial(_factor, likelihood, held, at)))


def _factor(likelihood: GLMLikelihood, held: Parameters, at: Coefficients, rows: Rows) -> Factor:
    return _working(likelihood, held, at, rows).factor(cores=1)
