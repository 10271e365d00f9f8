"""The Gaussian model. Its rows reduce to a factor, after which nothing depends on their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.fitting.model import Model
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, build_design
from priorlens.numerics.factor import Factor, merge
from priorlens.numerics.optimality import duality_gap
from priorlens.numerics.problem import Penalty
from priorlens.solvers.minimisers import alpha_grid, minimisers, shortest_minimisers


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussian(Model):
    """Least squares. `factor` summarises the rows as they are, and sets the scales and the prior's width.

    The loss is that of the `weighted` factor, which differs in two cases. With a `dependence` among the rows it is that
    of generalised least squares. And given a `working_factor`, the model is the quadratic approximation of a GLM.
    """

    factor: Factor
    dependence: Dependence | None = None
    working_factor: Factor | None = None

    @property
    def weight(self) -> float:
        return self.factor.weight

    @cached_property
    def design(self) -> Design:
        return build_design(self.factor, self.layout)

    @cached_property
    def weighted(self) -> Factor:
        if self.dependence is not None:
            return self.dependence.factor(self.factor, self.parameters)
        return self.working_factor or self.factor

    @cached_property
    def whitened(self) -> Design:
        """The problem that the mode solves."""
        if self.weighted is self.factor and not self.layout.priors.size:
            return self.design
        return self.design_of(self.weighted)

    def quadratic(self, at: Coefficients) -> Design:
        return self.whitened

    def loss(self, points: Coefficients) -> Vector:
        return self.weighted.mean_squared_error(*points) * (self.weighted.weight / self.weight)

    def row_losses(self, rows: Rows, eta: Matrix) -> Matrix:
        if self.dependence is None:
            return super().row_losses(rows, eta)
        order = np.argsort(rows.place)
        residuals = (rows.response + rows.offset - eta).T[order]
        whitened = replace(self.dependence, rows=rows.take(order)).whiten(residuals, self.parameters)
        return np.asarray(whitened[np.argsort(order)].T ** 2 / rows.weights)

    def latent(self, points: Coefficients) -> Matrix | None:
        return None if self.dependence is None else self.dependence.latent(points, self.parameters)

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        return duality_gap(self.whitened.problem, penalty, self.design.to_fitted(at.coef[0]))

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        return alpha_grid(self.whitened.problem, prior.penalty(1.0, self.weight))

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        solve = shortest_minimisers if exact else minimisers
        return self.whitened.to_user(solve(self.whitened.problem, penalties))

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        problem = self.whitened.problem
        w = np.zeros((len(sizes), problem.size))
        for row, size in enumerate(sizes):
            terms = list(order[:size])
            norms = problem.column_norms[terms]
            w[row, terms] = np.linalg.lstsq(problem.a[:, terms] / norms, problem.b)[0] / norms
        return self.whitened.to_user(w)

    def part(self, data: Dataset, which: Indices) -> "Gaussian":
        if self.dependence is None:
            return replace(self, factor=data.factor_of(which))
        return self._of_dependent(data.rows.take(np.sort(which)))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Model]]:
        if self.dependence is None:
            return [fold.map(lambda factor: replace(self, factor=factor)) for fold in data.folds(seed)]
        return [fold.map(self._of_dependent) for fold in data.row_folds(seed)]

    def joined(self, parts: Sequence[Model]) -> "Gaussian":
        models = cast(Sequence[Gaussian], parts)
        factor = merge([each.factor for each in models])
        if self.dependence is not None:
            rows = Rows.joined([each.dependence.rows for each in models if each.dependence])
            return replace(self, factor=factor, dependence=replace(self.dependence, rows=rows), parameters={})
        if self.working_factor is not None:
            return replace(self, factor=factor, working_factor=merge([each.weighted for each in models]))
        return replace(self, factor=factor)

    def projection_target(self, draws: Coefficients) -> "Gaussian":
        coef, intercept = draws.mean.coef[0], float(draws.mean.intercept[0])
        if self.dependence is not None:
            rows = self.dependence.rows
            return self._of_dependent(rows.fitting(rows.x @ coef + intercept)).at(self.parameters)
        if self.working_factor is not None:
            return replace(self, working_factor=self.working_factor.fitted_by(coef, intercept))
        return replace(self, factor=self.factor.fitted_by(coef, intercept))

    def _of_dependent(self, rows: Rows) -> "Gaussian":
        assert self.dependence is not None
        return replace(self, factor=rows.factor(), dependence=replace(self.dependence, rows=rows), parameters={})


def normal_design(model: Model, purpose: str) -> Design:
    """The design, for a `purpose` that needs independent Normal noise."""
    if isinstance(model.likelihood, GLMLikelihood):
        raise InputError(f"{purpose} is for the Normal likelihood only, and this fit is {model.likelihood.name}.")
    if model.dependence is not None:
        raise InputError(f"{purpose} is for independent rows only, and this fit has groups or an order.")
    if model.layout.priors.size:
        raise InputError(f"{purpose} is for one shared prior only, and this fit has term_priors.")
    return model.design
