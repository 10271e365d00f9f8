"""The model of rows that must each be visited: any likelihood but the Normal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from priorlens.base.errors import InputError
from priorlens.base.wording import quoted
from priorlens.data.copies import counted_once
from priorlens.data.dataset import Dataset
from priorlens.data.folds import Fold
from priorlens.data.rows import Rows
from priorlens.data.standardised import Standardised, standardised
from priorlens.fitting.model import FoundMode, Model, first_of
from priorlens.fitting.reduced import learned_on
from priorlens.fitting.settings import Settings
from priorlens.likelihoods import RowWiseLikelihood
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.threads import blocks
from priorlens.priors import PenalisedPrior
from priorlens.priors.strength import FLAT, Fixed, Learned, Strength
from priorlens.quadratic.design import Design, Layout, Points, build_design
from priorlens.quadratic.optimality import shortest_equivalent
from priorlens.quadratic.problem import Penalty
from priorlens.samplers.protocol import Draws, Sampler
from priorlens.samplers.row_chains import RowChains
from priorlens.solvers import proximal_newton as newton
from priorlens.solvers.minimisers import alpha_grid, has_rivals

# The sd of eta beyond which a learned or heavy-tailed prior falls away, so that separable classes have a posterior.
REACH = 20.0


@dataclass(frozen=True, eq=False)
class RowWise(Model):
    rows: Rows
    terms: Sequence[str]
    likelihood: RowWiseLikelihood
    layout: Layout

    @property
    def weight(self) -> float:
        return self.rows.weight

    @cached_property
    def distinct(self) -> Rows:
        """Repeated rows cost a sampler nothing, and give the very draws that a weight does."""
        return counted_once(self.rows)

    @cached_property
    def design(self) -> Design:
        return build_design(self.distinct.factor(), self.layout)

    @cached_property
    def fitted(self) -> Standardised:
        if self.design.factor.constant[-1]:
            raise InputError("One class has too few rows to hold any out: refitting and cross-validating need three.")
        rows = standardised(self.distinct, self.design)
        if not self.layout.penalised.all():
            self._refuse_separation(
                rows, newton.null_fit(rows, self.likelihood), ~self.layout.penalised, "are unpenalised"
            )
        return rows

    def quadratic(self, at: Points) -> Design:
        scales = np.nan_to_num(self.design.scales, posinf=1.0)
        return build_design(self.working(self.rows, at).factor(), replace(self.layout, scales=scales))

    def working(self, rows: Rows, at: Points) -> Rows:
        eta = rows.x @ at.coef[0] + at.intercept[0]
        slope, curvature = newton.working_derivatives(rows.y, np.ones(len(eta)), self.likelihood, eta)
        return Rows(rows.x, eta + slope / curvature, rows.weights, curvature)

    def loss(self, points: Points) -> Vector:
        y, weights = self.rows.y, self.rows.weights
        densities = [self.likelihood.log_density(y, eta, {}, weights) @ weights for eta in self._etas(points)]
        return np.asarray(-2 * np.concatenate(densities) / self.weight)

    def part(self, data: Dataset, which: Indices) -> Self:
        return replace(self, rows=data.rows.take(which))

    def folds(self, data: Dataset, seed: int) -> list[Fold[Self]]:
        return [fold.map(lambda rows: replace(self, rows=rows)) for fold in data.row_folds(seed)]

    def joined(self, parts: Sequence[Self]) -> Self:
        return replace(self, rows=Rows.joined([part.rows for part in parts]))

    def alpha_grid(self, prior: PenalisedPrior) -> Vector:
        null = self.fitted.to_user(newton.null_fit(self.fitted, self.likelihood)[None])
        return alpha_grid(self.quadratic(null).problem, prior.penalty(1.0, self.weight))

    def minimisers(self, penalties: Sequence[Penalty], exact: bool = True) -> Points:
        rows = self.fitted
        thetas = newton.newton_path(rows, self.likelihood, penalties, newton.EXACT if exact else newton.ROUGH)
        points = rows.to_user(thetas)
        for index, (penalty, theta) in enumerate(zip(penalties, thetas, strict=True)):
            w = theta[rows.free_size :]
            if not any(penalty):
                self._refuse_separation(rows, theta, np.ones(len(self.terms), dtype=bool), "have alpha 0")
            elif exact and penalty.l2 == 0:
                neg_gradient = rows.weights * self.likelihood.slope(rows.y, rows.eta(theta)) @ rows.z
                if has_rivals(w[None], neg_gradient[None], np.array([[penalty.l1]]))[0]:
                    local = self.quadratic(first_of(points, index))
                    shortest = local.to_user(shortest_equivalent(local.problem, penalty, w)[0][None])
                    points.coef[index], points.intercept[index] = shortest.coef[0], shortest.intercept[0]
        return points

    def duality_gap(self, penalty: Penalty, at: Points) -> float:
        return newton.duality_gap(
            self.fitted, self.likelihood, penalty, self.fitted.to_fitted(at.coef[0], at.intercept[0])
        )

    def pymc_mode(self, prior: PenalisedPrior, unit: float, scale: float) -> FoundMode:
        from priorlens.check.pymc_mode import row_mode

        mode = row_mode(self.fitted, self.likelihood, prior, scale)
        return FoundMode(self.fitted.to_user(np.array([mode.w, mode.found])), mode.iterations, mode.newton_steps)

    def pymc_model(self, data: Dataset, settings: Settings, strength: Strength) -> Any:
        from priorlens.check.pymc_models import model_on_rows

        return model_on_rows(self.rows, self.terms, self.design, self.likelihood, settings.prior, strength, 0.0)

    def strength(self, settings: Settings, alpha: float | None) -> tuple[Strength, list[str]]:
        prior, tau = settings.prior, learned_on(self.design, settings.prior)
        damping = prior.heavy_tailed / (self.weight * REACH**2)
        if settings.scale is not None:
            return Strength(Fixed(settings.scale), 1.0, damping), []
        if alpha is not None:
            return Strength(Fixed(float(prior.penalised().scale(alpha, self.weight)[0])) if alpha else FLAT, 1.0), []
        # Each free coefficient has a range that grows with tau. This leaves tau a finite variance even so.
        fall = self.fitted.free_size + 3
        return Strength(replace(tau, reach=REACH * self.design.prior_width, fall=fall), 1.0, damping), []

    def sampler(self, settings: Settings, strength: Strength, rngs: list[np.random.Generator]) -> Sampler:
        rows, prior, cores = self.fitted, settings.prior, settings.sampling.cores
        start, scale = self._near_the_posterior(strength)
        if settings.sampling.sampler == "nuts":
            from priorlens.check.pymc_models import standardised_model
            from priorlens.samplers.nuts import NutsChains, require_proper

            require_proper(strength, len(rows.svd.s), rows.z.shape[1])
            strong = self.weight > 10 * rows.z.shape[1] and scale * float(np.median(rows.column_norms)) > 4
            return NutsChains(
                standardised_model(rows, self.likelihood, prior, strength, strong), "theta", [], [{}], rngs, cores
            )
        return RowChains(rows, self.likelihood, prior, strength, start, scale, rngs, cores)

    def to_user(self, draws: Draws, rng: np.random.Generator) -> Points:
        return self.fitted.to_user(draws.w.reshape(draws.scale.size, -1))

    def imitation(self, draws: Points) -> Self:
        every = max(len(draws.coef) // 500, 1)
        some = Points(draws.coef[::every], draws.intercept[::every])
        mean = sum(self.likelihood.mean(eta).sum(axis=0) for eta in self._etas(some)) / len(some.coef)
        return replace(self, rows=self.rows._replace(y=np.clip(mean, 1e-9, 1 - 1e-9)))

    def nested(self, order: Sequence[int], sizes: Sequence[int]) -> Points:
        rows, free = self.fitted, self.fitted.free_size
        thetas, theta = np.zeros((len(sizes), free + rows.z.shape[1])), np.zeros(free)
        for row, size in enumerate(sizes):
            chosen, start = np.array(order[:size], dtype=np.intp), np.append(theta, np.zeros(free + size - len(theta)))
            theta = newton.minimise(
                replace(rows, z=rows.z[:, chosen]), self.likelihood, newton.NO_PENALTY, start, newton.ROUGH
            )
            thetas[row, :free], thetas[row, free + chosen] = theta[:free], theta[free:]
        return rows.to_user(thetas)

    def _etas(self, points: Points) -> Iterator[Matrix]:
        for part in blocks(len(points.coef), 1_000_000 // len(self.rows.y)):
            yield points.coef[part] @ self.rows.x.T + points.intercept[part, None]

    def _near_the_posterior(self, strength: Strength) -> tuple[Vector, float]:
        """The Ridge mode and its tau: the given one or, by a few of MacKay's updates, about the most probable."""
        rows, tau = self.fitted, strength.tau
        if tau == FLAT:
            return self.fitted.to_fitted(*(each[0] for each in self.minimisers([newton.NO_PENALTY]))), np.inf
        free, rotated = rows.free_size, rows.rotated
        scale = tau.scale if isinstance(tau, Fixed) else self.design.prior_width
        theta = np.zeros(free + rotated.z.shape[1])
        for _ in range(4 if isinstance(tau, Learned) else 1):
            theta = newton.minimise(rotated, self.likelihood, Penalty(0.0, scale**-2), theta, 1e-4)
            if isinstance(tau, Learned):
                information = (rows.weights * self.likelihood.curvature(rows.y, rotated.eta(theta))) @ rotated.z**2
                resolved = float(np.sum(information / (information + scale**-2)))
                scale = min(float(np.sqrt((theta[free:] @ theta[free:] + tau.cauchy**2) / (resolved + 1))), tau.reach)
        return np.append(theta[:free], theta[free:] @ rows.svd.vt), scale

    def _refuse_separation(self, rows: Standardised, theta: Vector, flat: Mask, why: str) -> None:
        """Only a fit that is all but sure of some row can be on its way to infinity."""
        if self.likelihood.curvature(rows.y, rows.eta(theta)).min() > 1e-6:
            return
        sd = np.where(self.design.factor.constant, 1.0, self.design.factor.sd)[:-1]
        columns = np.column_stack(
            [((self.distinct.x - rows.centre) / sd)[:, flat], np.full(len(rows.y), self.layout.intercept)]
        )
        found = newton.separating(columns, self.likelihood.recession(rows.y), np.append(np.ones(flat.sum()), 1e-6))
        if found is not None:
            names = np.array(self.terms, dtype=object)[flat][np.abs(found[:-1]) > 1e-7 * np.abs(found[:-1]).max()]
            raise InputError(
                f"The classes are separated by {quoted(names)}, for some rows or for all. Terms that {why} have a flat "
                "prior, so their coefficients run to infinity and there is no posterior. Penalise them."
            )
