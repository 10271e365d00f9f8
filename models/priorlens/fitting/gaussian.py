"""The model of Normal rows, which reduce to a factor: after that, nothing depends on their number."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.scale_prior import FLAT, ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.hyperprior import is_noiseless, require_residuals, strength_of
from priorlens.fitting.model import Model
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout, build_design
from priorlens.numerics.factor import Factor, merge
from priorlens.numerics.optimality import duality_gap
from priorlens.numerics.problem import Penalty
from priorlens.samplers.chains import Draws, Sampler
from priorlens.samplers.exact import Certainty, ExactSampler
from priorlens.samplers.gibbs_coordinate_kernel import mixture_chains
from priorlens.samplers.spike_slab_kernel import SubsetChains
from priorlens.solvers.minimisers import alpha_grid, minimisers, shortest_minimisers

if TYPE_CHECKING:
    from priorlens.mode.conditional import ModeModel


@dataclass(frozen=True, eq=False)
class Gaussian(Model):
    factor: Factor
    likelihood: Likelihood
    layout: Layout

    @property
    def weight(self) -> float:
        return self.factor.weight

    @cached_property
    def design(self) -> Design:
        return build_design(self.factor, self.layout)

    @property
    def whitened(self) -> Design:
        """The problem that the mode solves."""
        return self.design

    @cached_property
    def parameters(self) -> Parameters:
        return {}

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        """Neither modes nor losses depend on sigma."""
        return self

    def plug_in_parameters(self, training_loss: float, held_out_loss: float) -> dict[str, Parameters]:
        least = 1e-30 * held_out_loss or 1e-300  # an interpolating fit has no residual
        losses = {"cv": training_loss, "cv_error": held_out_loss}
        return {name: {"sigma": math.sqrt(max(loss, least) * self.factor.precision)} for name, loss in losses.items()}

    def quadratic(self, at: Coefficients) -> Design:
        return self.whitened

    def working(self, rows: Rows, at: Coefficients) -> Rows:
        return rows.fitting(rows.response)

    def loss(self, points: Coefficients) -> Vector:
        return self.factor.mean_squared_error(*points)

    def part(self, data: Dataset, which: Indices) -> Self:
        return replace(self, factor=data.factor_of(which))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Self]]:
        return [fold.map(lambda factor: replace(self, factor=factor)) for fold in data.folds(seed)]

    def joined(self, parts: Sequence[Self]) -> Self:
        return replace(self, factor=merge([part.factor for part in parts]))

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        return alpha_grid(self.whitened.problem, prior.penalty(1.0, self.weight))

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        return self.whitened.to_user((shortest_minimisers if exact else minimisers)(self.whitened.problem, penalties))

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        return duality_gap(self.whitened.problem, penalty, self.design.to_fitted(at.coef[0]))

    def pymc_mode(
        self, prior: PenalisedPrior, unit: float, scale: float
    ) -> tuple["ModeModel", Callable[[Matrix], Coefficients]]:
        from priorlens.mode.conditional import reduced_mode

        # Without noise the prior is flat, and the mode is the same for every sigma.
        mode = reduced_mode(self.whitened.problem, prior, unit or float(self.factor.sd[-1]), scale)
        return mode, self.whitened.to_user

    def pymc_model(self, data: Dataset, settings: Settings, scale_prior: ScalePrior) -> Any:
        from priorlens.mode.pymc_model import model_on_rows, reduced_model

        if not data.in_memory:
            return reduced_model(self.design.problem, settings.prior, scale_prior, centred=True)
        level = float(self.factor.mean[-1])
        return model_on_rows(
            data.rows,
            data.encoding,
            self.design,
            self.likelihood,
            settings.prior,
            scale_prior,
            level,
            self.dependence,
        )

    def scale_prior(self, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
        sigma, notes = self.likelihood.fixed.get("sigma"), []
        require_residuals(self.design, alpha, sigma)
        if self.factor.distinct < self.factor.count and sigma is None:
            notes.append(
                "Repeated rows add weight, but with so few distinct rows for the terms they say nothing of sigma."
            )
        if self._is_noiseless:
            subject = "The target's logarithm" if self.likelihood.log_link else "The target"
            notes.append(f"{subject} is an exact linear function of the columns: there is no noise to infer.")
            if sigma is None and (settings.learned or alpha == 0):
                return ScalePrior(FLAT), notes
            notes[-1] += " The intervals reflect only the penalty or sigma that was given."
        return strength_of(self.design, settings, alpha, sigma), notes

    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> Sampler:
        problem, prior, cores = self.whitened.problem, settings.prior, settings.sampling.cores
        if scale_prior == ScalePrior(FLAT) and self._is_noiseless:
            return Certainty(minimisers(problem, [Penalty(0.0, 0.0)])[0], len(rngs))
        if settings.sampling.sampler == "nuts":
            from priorlens.samplers.nuts import reduced_nuts

            return reduced_nuts(problem, prior, scale_prior, rngs, cores)
        if prior.sparse:
            return SubsetChains(problem, scale_prior, rngs, cores)
        if prior.mixture is None or scale_prior.tau == FLAT:
            return ExactSampler(problem, scale_prior, rngs, cores)
        return mixture_chains(problem, scale_prior, prior.mixture, rngs, cores)

    def to_user(self, draws: Draws, rng: np.random.Generator) -> Coefficients:
        return self.design.to_user(draws.w.reshape(draws.scale.size, -1), draws.parameters["sigma"].ravel(), rng)

    def projection_target(self, draws: Coefficients) -> Self:
        return replace(self, factor=self.factor.fitted_by(draws.coef.mean(axis=0), float(draws.intercept.mean())))

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        problem, w = self.whitened.problem, np.zeros((len(sizes), self.design.problem.size))
        for row, size in enumerate(sizes):
            norms = problem.column_norms[list(order[:size])]
            w[row, list(order[:size])] = np.linalg.lstsq(problem.a[:, list(order[:size])] / norms, problem.b)[0] / norms
        return self.whitened.to_user(w)

    @cached_property
    def _is_noiseless(self) -> bool:
        return is_noiseless(self.design)


def normal_design(model: Model, purpose: str) -> Design:
    if isinstance(model.likelihood, GLMLikelihood):
        raise InputError(f"{purpose} is for the Normal likelihood only, and this fit is {model.likelihood.name}.")
    if model.dependence is not None:
        raise InputError(f"{purpose} is for independent rows only, and this fit has groups or an order.")
    return model.design
