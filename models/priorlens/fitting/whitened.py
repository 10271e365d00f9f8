"""The model of Normal rows that are not independent. At each value of the dependence's parameter, they reduce."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.data.standardised import Standardised, standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.hyperprior import is_noiseless
from priorlens.fitting.model import Model
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design
from priorlens.numerics.factor import merge
from priorlens.samplers.chains import Draws, Sampler, latent_every
from priorlens.samplers.gibbs_dependent_kernel import WhitenedChains
from priorlens.samplers.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Whitened(Gaussian):
    """Its `factor` and `design` take the rows as independent. Its loss is the generalised least-squares one."""

    rows: Rows
    kind: type[Dependence]

    @cached_property
    def dependence(self) -> Dependence:
        return self.kind(self.rows)

    @cached_property
    def parameters(self) -> Parameters:
        return self.pilot()

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        return Model.at(self, parameters)

    @cached_property
    def whitened(self) -> Design:
        return self.design_of(self.dependence.factor(self.factor, self.parameters))

    @cached_property
    def fitted(self) -> Standardised:
        return standardised(self.rows, self.design)

    def loss(self, points: Coefficients) -> Vector:
        factor = self.dependence.factor(self.factor, self.parameters)
        return factor.mean_squared_error(*points) * factor.weight / self.weight

    def row_losses(self, rows: Rows, eta: Matrix) -> Matrix:
        order = np.argsort(rows.place)
        residuals = (rows.response + rows.offset - eta).T[order]
        return (self.kind(rows.take(order)).whiten(residuals, self.parameters) ** 2)[np.argsort(order)].T / rows.weights

    def plug_in_parameters(self, training_loss: float, held_out_loss: float) -> dict[str, Parameters]:
        """The groups' sd keeps its ratio to sigma."""
        own, name = self.parameters, self.kind.parameter
        return {
            method: {**found, name: own[name] * (found["sigma"] / own["sigma"]) ** self.kind.in_units_of_y}
            for method, found in super().plug_in_parameters(training_loss, held_out_loss).items()
        }

    def latent(self, points: Coefficients) -> Matrix:
        return self.dependence.latent(points, self.parameters)

    def with_latent(self, posterior: Posterior, rng: np.random.Generator) -> Posterior:
        size = self.dependence.size
        drawn = self.dependence.latent(*posterior.thinned(latent_every(posterior.scale.size, size)), rng)
        return replace(posterior, latent=drawn.reshape(len(posterior.scale), -1, size))

    def part(self, data: Dataset, which: Indices) -> Self:
        return self._of(data.rows.take(np.sort(which)))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Self]]:
        return [fold.map(self._of) for fold in data.row_folds(seed)]

    def joined(self, parts: Sequence[Self]) -> Self:
        return replace(
            self, factor=merge([each.factor for each in parts]), rows=Rows.joined([each.rows for each in parts])
        )

    def scale_prior(self, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
        if is_noiseless(self.design):
            raise InputError(
                "The target is an exact linear function of the columns, so there is no noise to be dependent."
            )
        return super().scale_prior(settings, alpha)

    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> Sampler:
        if settings.sampling.sampler == "nuts":
            from priorlens.samplers.nuts import standardised_nuts

            problem, level = self.design.problem, float(self.factor.mean[-1])
            strong = (problem.total - problem.least_rss) * (
                problem.dof - problem.size
            ) > 10 * problem.size * problem.least_rss
            given = (self.fitted, self.design, self.likelihood, self.dependence, settings.prior, scale_prior, level)
            return standardised_nuts(*given, strong, rngs, settings.sampling.cores)
        return WhitenedChains(
            self.fitted,
            self.dependence,
            self.design.problem,
            settings.prior,
            scale_prior,
            rngs,
            settings.sampling.cores,
        )

    def to_user(self, draws: Draws, rng: np.random.Generator) -> Coefficients:
        return self.fitted.to_user(draws.w.reshape(draws.scale.size, -1))

    def projection_target(self, draws: Coefficients) -> Self:
        coef, intercept = draws.mean
        return self._of(self.rows.fitting(self.rows.x @ coef[0] + intercept)).at(self.parameters)

    def _of(self, rows: Rows) -> Self:
        return replace(self, factor=rows.factor(), rows=rows)
