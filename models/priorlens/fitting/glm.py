"""The generalised linear model, whose rows must each be visited: any likelihood but the Normal and the log-normal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.duplicates import counted_once
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.data.standardised import Standardised, standardised
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.scale_prior import FLAT, Learned, ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.glm_start import start_of
from priorlens.fitting.model import Model, first_of
from priorlens.fitting.prediction import typical_eta
from priorlens.fitting.reweighted import reweighted_path
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, build_design
from priorlens.numerics.optimality import duality_gap, shortest_equivalent
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import blocks
from priorlens.samplers.split_hmc_kernel import Start
from priorlens.solvers import proximal_newton as newton
from priorlens.solvers.glm_loss import GLMLoss
from priorlens.solvers.minimisers import alpha_grid, has_ties
from priorlens.wording import quoted


@dataclass(frozen=True, eq=False, kw_only=True)
class GLM(Model):
    """Its solver and samplers know the likelihood only by its derivatives. If `grouped`, groups have intercepts."""

    likelihood: GLMLikelihood
    rows: Rows
    terms: Sequence[str]
    grouped: bool = False

    @property
    def weight(self) -> float:
        return self.rows.weight

    @cached_property
    def distinct(self) -> Rows:
        """Repeated rows cost a sampler nothing, and give the very draws that a weight does."""
        return counted_once(self.rows)

    @cached_property
    def dependence(self) -> Groups | None:
        return Groups(self.distinct) if self.grouped else None

    @cached_property
    def design(self) -> Design:
        factor = self.distinct.factor()
        if self.likelihood.width_parameter is None:  # there is no noise for the precisions to give a unit to
            factor = replace(factor, count=factor.weight)
        return build_design(factor, self.layout)

    @cached_property
    def fitted(self) -> Standardised:
        if np.ptp(self.rows.y) == 0:
            raise InputError("Too few rows differ in the target to hold any out: without some folds it is constant.")
        return self.require_exempt_bounded()

    def require_exempt_bounded(self) -> Standardised:
        """Refuse rows on which the unpenalised terms have no finite mode. Gives them on the fitted scale."""
        rows = standardised(self.distinct, self.design)
        if not self.layout.penalised.all():
            self._refuse_separation(replace(rows, z=rows.z[:, :0]), ~self.layout.penalised, "are unpenalised")
        return rows

    @property
    def row_loss(self) -> GLMLoss:
        return GLMLoss(self.distinct, self.likelihood, self.parameters, self.dependence)

    def quadratic(self, at: Coefficients) -> Design:
        working = self.working(self.rows, at)
        factor = Groups(working).factor(working.factor(), self.parameters) if self.grouped else working.factor()
        return self.design_of(factor)

    def working(self, rows: Rows, at: Coefficients) -> Rows:
        return self._loss_of(rows).working(at)

    def loss(self, points: Coefficients) -> Vector:
        """Each group's intercept is at its best, and its penalty counts."""
        etas = (eta + self.rows.offset for eta in self._etas(points))
        return np.concatenate([self.row_losses(self.rows, eta) @ self.rows.weights for eta in etas]) / self.weight

    def row_losses(self, rows: Rows, eta: Matrix) -> Matrix:
        if not self.grouped:
            return super().row_losses(rows, eta)
        loss, at, losses = self._loss_of(rows), None, np.empty(eta.shape)
        assert loss.groups is not None
        codes = loss.groups.pooling.codes
        for k, one in enumerate(eta):
            at = loss.profiled(one, at)
            losses[k] = (
                2 * loss.halves(at.eta) / rows.weights
                + (loss.group_l2 * at.u**2 / np.bincount(codes, rows.weights))[codes]
            )
        return losses

    def latent(self, points: Coefficients) -> Matrix | None:
        if not self.grouped:
            return None
        rows = self.distinct
        etas = rows.offset + points.intercept[:, None] + points.coef @ rows.x.T
        return np.array([self.row_loss.profiled(eta).u for eta in etas])

    def part(self, data: Dataset, which: Indices) -> "GLM":
        return self._of(data.rows.take(which))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Model]]:
        return [fold.map(self._of) for fold in data.row_folds(seed)]

    def joined(self, parts: Sequence[Model]) -> "GLM":
        return self._of(Rows.joined([part.rows for part in cast(Sequence[GLM], parts)]))

    def _of(self, rows: Rows) -> "GLM":
        return replace(self, rows=rows, parameters={}, near=None)

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        if self.likelihood.convex:
            at = self.fitted.to_user(newton.null_fit(self.fitted, self.row_loss)[None])
        else:  # with no terms, nearly every row would be an outlier
            at = self.fitted.to_user(self.local_start[None])
        return alpha_grid(self.quadratic(at).problem, prior.penalty(1.0, self.weight))

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        rows, loss = self.fitted, self.row_loss
        if not all(map(any, penalties)):
            self.require_bounded()
        near = None if self.likelihood.convex else self.local_start
        if self.layout.priors.size:
            start = np.append(rows.at_level(self.likelihood.level(self.rows)), np.zeros(rows.z.shape[1]))
            return reweighted_path(self, penalties, rows.to_user((start if near is None else near)[None]), exact)
        thetas, tied = newton.newton_path(rows, loss, penalties, newton.EXACT if exact else newton.ROUGH, near)
        points = rows.to_user(thetas)
        if not exact:
            return points
        for index in np.flatnonzero(tied).tolist():
            if self._has_other_minimisers(thetas[index], penalties[index]):
                local = self.quadratic(first_of(points, index))
                w = shortest_equivalent(local.problem, penalties[index], thetas[index, rows.free_size :])[0]
                shortest = local.to_user(w[None])
                points.coef[index], points.intercept[index] = shortest.coef[0], shortest.intercept[0]
        return points

    def _has_other_minimisers(self, theta: Vector, penalty: Penalty) -> bool:
        rows, loss = self.fitted, self.row_loss
        w = theta[rows.free_size :]
        neg_gradient = loss.derivatives(loss.profiled(rows.eta(theta)).eta)[0] @ rows.z
        if has_ties(w[None], neg_gradient[None], np.array([[penalty.l1]]))[0]:
            return True
        # Newton's damping can leave an effect shared among dependent columns, none of which is then zero.
        support = np.hstack([rows.free / np.sqrt(len(rows.z)), rows.z[:, w != 0] / rows.column_norms[w != 0]])
        rank = np.linalg.matrix_rank(support.T @ support, hermitian=True, rtol=1e-12) if w.any() else support.shape[1]
        return bool(rank < support.shape[1])

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        if self.layout.priors.size:
            design = self.quadratic(at)
            return duality_gap(design.problem, penalty, design.to_fitted(at.coef[0]))
        return newton.duality_gap(
            self.fitted, self.row_loss, penalty, self.fitted.to_fitted(at.coef[0], at.intercept[0])
        )

    def projection_target(self, draws: Coefficients) -> "GLM":
        eta = typical_eta(self.likelihood, draws, self.rows)
        if not self.likelihood.predicts_observations:  # a probability of exactly 0 or 1 has no finite fit
            eta = np.clip(eta, -20.0, 20.0)
        return self._of(self.rows._replace(y=self.likelihood.mean(eta))).at(self.parameters)

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        rows, free, loss = self.fitted, self.fitted.free_size, self.row_loss
        thetas = np.zeros((len(sizes), free + rows.z.shape[1]))
        theta = rows.at_level(self.likelihood.level(self.rows))
        for row, size in enumerate(sizes):
            chosen = np.array(order[:size], dtype=np.intp)
            start = np.append(theta, np.zeros(free + size - len(theta)))
            theta = newton.minimise(replace(rows, z=rows.z[:, chosen]), loss, newton.NO_PENALTY, start, newton.ROUGH)
            thetas[row, :free], thetas[row, free + chosen] = theta[:free], theta[free:]
        return rows.to_user(thetas)

    def _etas(self, points: Coefficients) -> Iterator[Matrix]:
        for part in blocks(len(points.coef), 1_000_000 // len(self.rows.y)):
            yield points.coef[part] @ self.rows.x.T + points.intercept[part, None]

    def _loss_of(self, rows: Rows) -> GLMLoss:
        return GLMLoss(rows, self.likelihood, self.parameters, Groups(rows) if self.grouped else None)

    def start(self, scale_prior: ScalePrior) -> Start:
        """Where chains start. Terms that have priors of their own are first taken as sharing a learned one."""
        if not self.layout.priors.size:
            return self._start_under(scale_prior)
        start = self._start_under(
            ScalePrior(Learned(self.design.prior_width)) if scale_prior.tau == FLAT else scale_prior
        )
        model, near = self.at(start.loss.parameters), self.fitted.to_user(start.theta[None])
        (coef,), (intercept,) = reweighted_path(model, [Penalty(0.0, start.scale**-2)], near, exact=False)
        return start._replace(theta=self.fitted.to_fitted(coef, intercept))

    def _start_under(self, scale_prior: ScalePrior) -> Start:
        loss = GLMLoss(self.distinct, self.likelihood, {}, self.dependence)
        return start_of(self.fitted, loss, scale_prior, self.design.prior_width)

    @property
    def local_start(self) -> Vector:
        """The θ from which a local mode is sought."""
        if self.near is None:
            return self._ridge_start
        return self.fitted.to_fitted(self.near.coef[0], self.near.intercept[0])

    @cached_property
    def _ridge_start(self) -> Vector:
        return self._start_under(ScalePrior(Learned(self.design.prior_width))).theta

    def require_bounded(self) -> None:
        """Refuse rows on which a flat prior for every term has no finite mode."""
        flat, rows = self.layout.priors.others(len(self.terms)), self.fitted
        self._refuse_separation(replace(rows, z=rows.z[:, self.design.problem.shared]).rotated, flat, "have alpha 0")

    def _refuse_separation(self, rows: Standardised, flat: Mask, why: str) -> None:
        """`rows` have just the `flat` terms. Only a fit that is all but sure of some row can run to infinity."""
        distinct, recession = self.distinct, self.likelihood.recession(self.distinct.y)
        if not recession.any():
            return
        loss = GLMLoss(distinct, self.likelihood, dict.fromkeys(self.likelihood.parameters, 1.0), None)
        start = np.append(rows.at_level(self.likelihood.level(distinct)), np.zeros(rows.z.shape[1]))
        eta = rows.eta(newton.minimise(rows, loss, newton.NO_PENALTY, start, newton.EXACT))
        if self.likelihood.curvature(distinct.y, eta, loss.parameters, distinct.precisions).min() > 1e-6:
            return
        sd = np.where(self.design.factor.constant, 1.0, self.design.factor.sd)[:-1]
        columns = np.column_stack(
            [((distinct.x - rows.centre) / sd)[:, flat], np.full(len(distinct.y), self.layout.intercept)]
        )
        if (found := newton.separating(columns, recession, np.append(np.ones(flat.sum()), 1e-6))) is not None:
            names = np.array(self.terms, dtype=object)[flat][np.abs(found[:-1]) > 1e-7 * np.abs(found[:-1]).max()]
            what = (
                "zeros are separated from the other counts"
                if self.likelihood.predicts_observations
                else "classes are separated"
            )
            raise InputError(
                f"The {what} by {quoted(names)}, for some rows or for all. Terms that {why} have a flat "
                "prior, so their coefficients run to infinity and there is no posterior. Penalise them, or give "
                "them priors of their own."
            )
