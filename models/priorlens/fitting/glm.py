"""The model of rows that must each be visited: any likelihood but the Normal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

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
from priorlens.fitting.hyperprior import bounded_strength, is_noiseless, require_residuals, require_sampler, strength_of
from priorlens.fitting.model import Model, first_of
from priorlens.fitting.prediction import typical_eta
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Coefficients, Design, Layout, build_design
from priorlens.numerics.optimality import shortest_equivalent
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import blocks
from priorlens.samplers.chains import Draws, Sampler
from priorlens.samplers.spike_slab_logistic_kernel import LogisticSubsetChains
from priorlens.samplers.split_hmc_kernel import RowChains, Start
from priorlens.solvers import proximal_newton as newton
from priorlens.solvers.glm_loss import GLMLoss
from priorlens.solvers.minimisers import alpha_grid, has_ties
from priorlens.wording import quoted

if TYPE_CHECKING:
    from priorlens.mode.conditional import ModeModel


@dataclass(frozen=True, eq=False)
class GLM(Model):
    rows: Rows
    terms: Sequence[str]
    likelihood: GLMLikelihood
    layout: Layout
    grouped: bool = False

    tuning_stride = 3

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
        rows = standardised(self.distinct, self.design)
        if not self.layout.penalised.all():
            self._refuse_separation(rows, ~self.layout.penalised, "are unpenalised")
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
            at = loss.settled(one, at)
            losses[k] = (
                2 * loss.halves(at.eta) / rows.weights
                + (loss.group_l2 * at.u**2 / np.bincount(codes, rows.weights))[codes]
            )
        return losses

    def latent(self, points: Coefficients) -> Matrix | None:
        if not self.grouped:
            return None
        return np.array(
            [
                self.row_loss.settled(eta).u
                for eta in self.distinct.offset + points.intercept[:, None] + points.coef @ self.distinct.x.T
            ]
        )

    def part(self, data: Dataset, which: Indices) -> Self:
        return replace(self, rows=data.rows.take(which))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Self]]:
        return [fold.map(lambda rows: replace(self, rows=rows)) for fold in data.row_folds(seed)]

    def joined(self, parts: Sequence[Self]) -> Self:
        return replace(self, rows=Rows.joined([part.rows for part in parts]))

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        if self.likelihood.convex:
            at = self.fitted.to_user(newton.null_fit(self.fitted, self.row_loss)[None])
        else:  # with no terms, nearly every row would be an outlier
            at = self.fitted.to_user(self._near[None])
        return alpha_grid(self.quadratic(at).problem, prior.penalty(1.0, self.weight))

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Coefficients:
        rows, loss = self.fitted, self.row_loss
        if not all(map(any, penalties)):
            self._refuse_separation(rows, np.ones(len(self.terms), dtype=bool), "have alpha 0")
        near = None if self.likelihood.convex else self._near
        thetas, tied = newton.newton_path(rows, loss, penalties, newton.EXACT if exact else newton.ROUGH, near)
        points = rows.to_user(thetas)
        for index in np.flatnonzero(tied).tolist() if exact else ():
            theta, penalty = thetas[index], penalties[index]
            w, neg_gradient = theta[rows.free_size :], loss.derivatives(loss.settled(rows.eta(theta)).eta)[0] @ rows.z
            # Newton's damping can leave an effect shared among dependent columns, none of which is then zero.
            support = np.hstack([rows.free / np.sqrt(len(rows.z)), rows.z[:, w != 0] / rows.column_norms[w != 0]])
            is_shared = (
                w.any() and np.linalg.matrix_rank(support.T @ support, hermitian=True, rtol=1e-12) < support.shape[1]
            )
            if is_shared or has_ties(w[None], neg_gradient[None], np.array([[penalty.l1]]))[0]:
                local = self.quadratic(first_of(points, index))
                shortest = local.to_user(shortest_equivalent(local.problem, penalty, w)[0][None])
                points.coef[index], points.intercept[index] = shortest.coef[0], shortest.intercept[0]
        return points

    def duality_gap(self, penalty: Penalty, at: Coefficients) -> float:
        return newton.duality_gap(
            self.fitted, self.row_loss, penalty, self.fitted.to_fitted(at.coef[0], at.intercept[0])
        )

    def pymc_mode(
        self, prior: PenalisedPrior, unit: float, scale: float
    ) -> tuple["ModeModel", Callable[[Matrix], Coefficients]]:
        from priorlens.mode.conditional import row_mode

        near = (
            None
            if self.likelihood.convex
            else np.append(self.row_loss.settled(self.fitted.eta(self._near)).u, self._near)
        )
        mode = row_mode(self.fitted, self.likelihood, self.dependence, self.parameters, prior, scale, near)
        return mode, self.fitted.to_user

    def pymc_model(self, data: Dataset, settings: Settings, scale_prior: ScalePrior) -> Any:
        from priorlens.mode.pymc_model import model_on_rows

        rows, groups = self.rows, Groups(self.rows) if self.grouped else None
        level = self.likelihood.level(rows)
        return model_on_rows(
            rows, data.encoding, self.design, self.likelihood, settings.prior, scale_prior, level, groups
        )

    def scale_prior(self, settings: Settings, alpha: float | None) -> tuple[ScalePrior, list[str]]:
        require_sampler(settings.prior, self.likelihood)
        if self.likelihood.width_parameter:
            require_residuals(self.design, alpha, sigma := self.likelihood.fixed.get("sigma"))
            if sigma is None and is_noiseless(self.design):
                raise InputError(
                    f"The target is an exact linear function of the columns, so it has no {self.likelihood.name} noise."
                )
            return strength_of(self.design, settings, alpha, sigma), []
        return bounded_strength(self.design, settings, alpha, self.fitted.free_size), []

    def sampler(self, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> Sampler:
        rows, prior, cores = self.fitted, settings.prior, settings.sampling.cores
        if scale_prior.tau == FLAT:
            self._refuse_separation(rows, np.ones(len(self.terms), dtype=bool), "have alpha 0")
        start = self.start(scale_prior)
        if settings.sampling.sampler == "nuts":
            from priorlens.samplers.nuts import standardised_nuts

            strong = self.weight > 10 * rows.z.shape[1] and start.scale * float(np.median(rows.column_norms)) > 4
            level = self.likelihood.level(self.rows)
            return standardised_nuts(
                rows, self.design, self.likelihood, self.dependence, prior, scale_prior, level, strong, rngs, cores
            )
        if prior.sparse:
            return LogisticSubsetChains(rows, self.design.problem, scale_prior, start, rngs, cores)
        return RowChains(rows, prior, scale_prior, start, rngs, cores)

    def to_user(self, draws: Draws, rng: np.random.Generator) -> Coefficients:
        return self.fitted.to_user(draws.w.reshape(draws.scale.size, -1))

    def projection_target(self, draws: Coefficients) -> Self:
        eta = typical_eta(self.likelihood, draws, self.rows)
        y = self.likelihood.mean(np.clip(eta, -20.0, 20.0) if not self.likelihood.predicts_observations else eta)
        return replace(self, rows=self.rows._replace(y=y)).at(self.parameters)

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Coefficients:
        rows, free, loss = self.fitted, self.fitted.free_size, self.row_loss
        thetas, theta = np.zeros((len(sizes), free + rows.z.shape[1])), rows.at_level(self.likelihood.level(self.rows))
        for row, size in enumerate(sizes):
            chosen, start = np.array(order[:size], dtype=np.intp), np.append(theta, np.zeros(free + size - len(theta)))
            theta = newton.minimise(replace(rows, z=rows.z[:, chosen]), loss, newton.NO_PENALTY, start, newton.ROUGH)
            thetas[row, :free], thetas[row, free + chosen] = theta[:free], theta[free:]
        return rows.to_user(thetas)

    def _etas(self, points: Coefficients) -> Iterator[Matrix]:
        for part in blocks(len(points.coef), 1_000_000 // len(self.rows.y)):
            yield points.coef[part] @ self.rows.x.T + points.intercept[part, None]

    def _loss_of(self, rows: Rows) -> GLMLoss:
        return GLMLoss(rows, self.likelihood, self.parameters, Groups(rows) if self.grouped else None)

    def start(self, scale_prior: ScalePrior) -> Start:
        return start_of(
            self.fitted,
            GLMLoss(self.distinct, self.likelihood, {}, self.dependence),
            scale_prior,
            self.design.prior_width,
        )

    @property
    def _near(self) -> Vector:
        """The θ from which a local mode is sought."""
        if self.near is None:
            return self._own_start
        return self.fitted.to_fitted(self.near.coef[0], self.near.intercept[0])

    @cached_property
    def _own_start(self) -> Vector:
        return self.start(ScalePrior(Learned(self.design.prior_width))).theta

    def _refuse_separation(self, rows: Standardised, flat: Mask, why: str) -> None:
        """Only a fit that is all but sure of some row can be on its way to infinity."""
        own, recession = self.distinct, self.likelihood.recession(self.distinct.y)
        if not recession.any():
            return
        alone = rows.rotated if flat.all() else replace(rows, z=rows.z[:, :0])
        loss = GLMLoss(own, self.likelihood, dict.fromkeys(self.likelihood.parameters, 1.0), None)
        start = np.append(rows.at_level(self.likelihood.level(own)), np.zeros(alone.z.shape[1]))
        eta = alone.eta(newton.minimise(alone, loss, newton.NO_PENALTY, start, newton.EXACT))
        if self.likelihood.curvature(own.y, eta, loss.parameters, own.precisions).min() > 1e-6:
            return
        sd = np.where(self.design.factor.constant, 1.0, self.design.factor.sd)[:-1]
        columns = np.column_stack([((own.x - rows.centre) / sd)[:, flat], np.full(len(own.y), self.layout.intercept)])
        if (found := newton.separating(columns, recession, np.append(np.ones(flat.sum()), 1e-6))) is not None:
            names = np.array(self.terms, dtype=object)[flat][np.abs(found[:-1]) > 1e-7 * np.abs(found[:-1]).max()]
            what = (
                "zeros are separated from the other counts"
                if self.likelihood.predicts_observations
                else "classes are separated"
            )
            raise InputError(
                f"The {what} by {quoted(names)}, for some rows or for all. Terms that {why} have a flat "
                "prior, so their coefficients run to infinity and there is no posterior. Penalise them."
            )
