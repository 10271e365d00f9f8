"""Rows under a likelihood. There are two kinds of model, `Gaussian` and `GLM`; `Streamed` fits a GLM through Dask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout, build_design
from priorlens.numerics.factor import Factor
from priorlens.numerics.problem import Penalty
from priorlens.solvers.glm_loss import GLMLoss


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """Its modes and losses hold the auxiliary `parameters`, such as nu or rho, fixed.

    If there may be several modes, it takes the one `near` a point. Coefficients come and go in the user's units. Where
    one of some `Coefficients` is needed, it is the first.
    """

    likelihood: Likelihood
    layout: Layout
    parameters: Parameters = field(default_factory=dict)
    near: Coefficients | None = None

    def at(self, parameters: Parameters, near: Coefficients | None = None) -> Self:
        """The same rows, with these parameters held."""
        if near is None and not self.has_aux_params:
            return self  # with all that it has computed
        return replace(self, parameters=parameters, near=near)

    @property
    def has_aux_params(self) -> bool:
        """Whether its modes depend on any. Under independent Normal noise only priors of single terms make them."""
        if self.likelihood.parameters and (isinstance(self.likelihood, GLMLikelihood) or self.layout.priors.size):
            return True
        return self.dependence is not None

    @property
    def dependence(self) -> Dependence | None:
        return None

    def latent(self, points: Coefficients) -> Matrix | None:
        """At each point, the mode of the groups' intercepts or of the last residual."""
        return None

    def working(self, rows: Rows, at: Coefficients) -> Rows:
        """These rows as they stand in the `quadratic` problem, before any whitening."""
        return working_rows(self.likelihood, self.parameters, at, rows)

    def row_losses(self, rows: Rows, eta: Matrix) -> Matrix:
        """The loss of one observation of each of some other rows, for each row of `eta`."""
        return self.likelihood.loss(rows.y, eta, self.parameters, rows.precisions)

    def modes(self, prior: PenalisedPrior, alphas: Sequence[float] | Vector, exact: bool = True) -> Coefficients:
        """The `minimisers` at each of scikit-learn's alphas."""
        return self.minimisers([prior.penalty(alpha, self.weight) for alpha in np.asarray(alphas).tolist()], exact)

    def design_of(self, factor: Factor) -> Design:
        """The problem of these rows reweighted or whitened, on the scales that they have as they are."""
        layout = replace(self.layout, scales=np.nan_to_num(self.design.scales, posinf=1.0), factors=None)
        return build_design(factor, layout, float(self.likelihood.unit(self.parameters)) if self.parameters else 1.0)

    # The objective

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
    def loss(self, points: Coefficients) -> Vector:
        """The mean loss over the rows, at each point."""

    @abstractmethod
    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        """The gap over the objective at zero. It is NaN if the loss is not convex."""

    # Its minimisers

    @abstractmethod
    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        """Falling alphas that span the range in which the estimate changes."""

    @abstractmethod
    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        """One for each penalty: where there are many, the shortest. Unless `exact`, they need only predict alike."""

    @abstractmethod
    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        """For each size, the unpenalised fit of that many of these penalised terms, and of the free ones."""

    # The same model of other rows

    @abstractmethod
    def part(self, data: Dataset, which: Indices) -> "Model":
        """The model of some of the rows of `data`. Like a fold's, it holds no parameters that saw the other rows."""

    @abstractmethod
    def folds(self, data: Dataset, seed: int) -> Sequence[Fold["Model"]]:
        """The models of the five folds."""

    @abstractmethod
    def joined(self, parts: Sequence["Model"]) -> "Model":
        """The model of all the rows of some of its folds."""

    @abstractmethod
    def projection_target(self, draws: Coefficients) -> "Model":
        """The model of the same rows, with the mean prediction of these draws for a target."""


def working_rows(likelihood: Likelihood, parameters: Parameters, at: Coefficients, rows: Rows) -> Rows:
    """The working response and weights of iteratively reweighted least squares, for independent rows."""
    if isinstance(likelihood, GLMLikelihood):
        return GLMLoss(rows, likelihood, parameters, None).working(at)
    return rows.fitting(rows.response)


def first_of(points: Coefficients, index: int = 0) -> Coefficients:
    return Coefficients(points.coef[index : index + 1], points.intercept[index : index + 1])
