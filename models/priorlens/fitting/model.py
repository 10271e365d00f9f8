"""Rows under a likelihood, behind one interface. Whether they reduce to a factor shows nowhere else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout, build_design
from priorlens.numerics.factor import Factor
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import silent
from priorlens.samplers.chains import Draws, Sampler
from priorlens.samplers.posterior import Posterior, Sampling

if TYPE_CHECKING:
    from priorlens.mode.conditional import ModeModel


class Model(ABC):
    """Coefficients come and go in the user's units. Where one of some `Coefficients` is needed, it is the first."""

    likelihood: Likelihood
    layout: Layout
    # A baseline is tuned on one alpha in so many, where each costs passes over the rows.
    tuning_stride = 1

    @property
    def dependence(self) -> Dependence | None:
        return None

    @cached_property
    def parameters(self) -> Parameters:
        """Those that modes and losses hold fixed: given by `at`, or else by `pilot`."""
        return self.pilot() if self.likelihood.parameters or self.dependence else {}

    def pilot(self) -> Parameters:
        """The medians of a short run under a learned Ridge prior."""
        settings = Settings(NormalPrior(), self.likelihood, None, None, Sampling())
        sampler = self.sampler(settings, self.scale_prior(settings, None)[0], np.random.default_rng(0).spawn(2))
        return {name: float(np.median(draws)) for name, draws in sampler.draw(150, 1, silent).parameters.items()}

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        """The same rows, with these parameters held. If there may be several modes, it takes the one `near` a point."""
        other = copy(self)  # which keeps all that has been computed from the rows
        vars(other).update(parameters=parameters, near=near)
        vars(other).pop("whitened", None)
        return other

    @property
    def near(self) -> Coefficients | None:
        near: Coefficients | None = vars(self).get("near")
        return near

    def latent(self, points: Coefficients) -> Matrix | None:
        """At each point, the mode of what the dependence carries over to new rows."""
        return None

    def with_latent(self, posterior: Posterior, rng: np.random.Generator) -> Posterior:
        """With draws of the same, if the sampler made none."""
        return posterior

    def design_of(self, factor: Factor) -> Design:
        """Of these rows reweighted or whitened, on the scales that they have as they are."""
        return build_design(factor, replace(self.layout, scales=np.nan_to_num(self.design.scales, posinf=1.0)))

    def row_losses(self, rows: Rows, eta: Matrix) -> Matrix:
        """Of one observation of each of some other rows, for each row of `eta`."""
        return self.likelihood.loss(rows.y, eta, self.parameters, rows.precisions)

    def plug_in_parameters(self, training_loss: float, held_out_loss: float) -> dict[str, Parameters]:
        """The ways to complete a cross-validated point estimate, the fairest last. The losses are means."""
        return {"cv": self.parameters}

    @property
    @abstractmethod
    def weight(self) -> float:
        """The n of the Lasso's objective."""

    @property
    @abstractmethod
    def design(self) -> Design:
        """The rows as a least-squares problem. Its scales and prior width serve any likelihood."""

    @abstractmethod
    def quadratic(self, at: Coefficients) -> Design:
        """The least-squares problem that has the likelihood's gradient and curvature there."""

    @abstractmethod
    def working(self, rows: Rows, at: Coefficients) -> Rows:
        """These rows as they stand in that problem, before any whitening."""

    @abstractmethod
    def loss(self, points: Coefficients) -> Vector:
        """The mean over the rows, at each point."""

    @abstractmethod
    def part(self, data: Dataset, which: Indices) -> Self:
        """The same model of some of the rows of `data`."""

    @abstractmethod
    def folds(self, data: Dataset, seed: int) -> Sequence[Fold[Self]]: ...

    @abstractmethod
    def joined(self, parts: Sequence[Self]) -> Self: ...

    @abstractmethod
    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        """Falling alphas that span the range in which the estimate changes."""

    @abstractmethod
    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        """Where there are many, the shortest. Unless `exact`, they need only predict as the minimisers do."""

    def modes(self, prior: PenalisedPrior, alphas: Sequence[float] | Vector, exact: bool = True) -> Coefficients:
        return self.minimisers([prior.penalty(alpha, self.weight) for alpha in np.asarray(alphas).tolist()], exact)

    @abstractmethod
    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        """Over the objective at zero. NaN if the loss is not convex."""

    @abstractmethod
    def pymc_mode(
        self, prior: PenalisedPrior, unit: float, scale: float
    ) -> tuple["ModeModel", Callable[[Matrix], Coefficients]]:
        """At the prior's width `unit`·`scale`; and the way from its answers to the user's units."""

    @abstractmethod
    def pymc_model(self, data: Dataset, settings: Settings, scale_prior: ScalePrior) -> Any: ...

    @abstractmethod
    def scale_prior(self, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
        """What sets tau, given any chosen alpha, and what the user must know. Refuses an improper posterior."""

    @abstractmethod
    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> Sampler: ...

    @abstractmethod
    def to_user(self, draws: Draws, rng: np.random.Generator) -> Coefficients:
        """It may overwrite them."""

    @abstractmethod
    def projection_target(self, draws: Coefficients) -> Self:
        """The same rows, with the mean prediction of these draws for a target."""

    @abstractmethod
    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        """For each size, the unpenalised fit of that many of these penalised terms, and of the free ones."""


def first_of(points: Coefficients, index: int = 0) -> Coefficients:
    return Coefficients(points.coef[index : index + 1], points.intercept[index : index + 1])
