"""The loss of an additive model under any likelihood, its quadratic approximation, and its penalised minimum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorlens.data.rows import Rows
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix
from priorlens.numerics.term_priors import NO_TERM_PRIORS, TermPriors
from priorlens.numerics.threads import blocks
from priorlens.solvers.generalised_ridge import LeastSquares, Tall, least_squares
from priorlens.solvers.glm_loss import GLMLoss
from priorlens.solvers.shifted import minimiser

# Z is made for so many rows at a time, in memory that can be used again.
PIECE_ROWS = 2500
MOST_STEPS = 300


@dataclass(frozen=True, eq=False)
class BlockLoss:
    """eta = offset + `level` + Zθ, where `design` gives Z for any rows.

    Given `over_rows`, which visits all the rows a part at a time, `rows` are only a sample and Z is never held whole.
    Some dense terms, whose precision is given as 0, may have `priors` of their own.
    """

    rows: Rows
    design: Callable[[Rows], BlockMatrix]
    likelihood: Likelihood
    level: float
    ordered: bool = False
    over_rows: Callable[[Callable[[Rows], Any]], list[Any]] | None = None
    priors: TermPriors = NO_TERM_PRIORS

    @property
    def is_quadratic(self) -> bool:
        return not (self.ordered or isinstance(self.likelihood, GLMLikelihood))

    @cached_property
    def z(self) -> BlockMatrix:
        return self.design(self.rows)

    def total[T](self, function: Callable[[Rows, BlockMatrix], T]) -> list[T]:
        """`function` of each part's rows and their Z."""
        if self.over_rows is None:
            return [function(self.rows, self.z)]
        design, size = self.design, max(PIECE_ROWS, 8 * self.z.size)

        def of_part(rows: Rows) -> list[T]:
            return [function(piece, design(piece)) for piece in map(rows.take, blocks(len(rows.y), size))]

        return [each for part in self.over_rows(of_part) for each in part]

    def quadratic(self, thetas: Matrix, parameters: Parameters) -> LeastSquares:
        """The least-squares problem that has the loss's mean gradient and curvature at these points."""
        if self.is_quadratic:
            return self._exact
        return self._reduced(thetas, parameters)

    @cached_property
    def _exact(self) -> LeastSquares:
        return self._reduced(np.zeros((1, self.z.size)), {})

    def _reduced(self, thetas: Matrix, parameters: Parameters) -> LeastSquares:
        likelihood, level = self.likelihood, self.level
        if self.ordered:
            columns = np.column_stack([self.z.to_dense(), self.rows.response - level])
            whitened = AR1(self.rows).whiten(columns, parameters)
            return least_squares(BlockMatrix.of(whitened[:, :-1]), whitened[:, -1].copy())

        def weighted(rows: Rows, z: BlockMatrix) -> tuple[BlockMatrix, Vector]:
            weights, response = rows.weights * rows.precisions, rows.response - level
            if isinstance(likelihood, GLMLikelihood):
                loss, fitted = GLMLoss(rows, likelihood, parameters, None), z.times(thetas).T
                slope, weights = np.mean([loss.derivatives(rows.offset + level + each) for each in fitted], axis=0)
                response = fitted.mean(axis=0) + slope / weights
            return z.scaled_rows(np.sqrt(weights)), np.sqrt(weights) * response

        if self.over_rows is None:
            return least_squares(*weighted(self.rows, self.z))
        return Tall.summed(self.total(lambda rows, z: Tall.of(*weighted(rows, z))))

    def value(self, theta: Vector, parameters: Parameters) -> float:
        """The deviance of a GLM."""
        likelihood, level = self.likelihood, self.level

        def of_part(rows: Rows, z: BlockMatrix) -> float:
            eta = rows.offset + level + z.times(theta)
            return float(rows.weights @ likelihood.loss(rows.y, eta, parameters, rows.precisions))

        return sum(self.total(of_part))

    def newton(self, theta: Vector, precision: Vector, parameters: Parameters) -> tuple[Vector, LeastSquares]:
        """One step towards the minimum of the loss plus Σ precision·θ², halved until that falls; and its problem."""
        problem, penalty = self.quadratic(theta[None], parameters), np.nan_to_num(precision, posinf=0.0)
        slopes, sigma = problem.xty - problem.times(theta) - penalty * theta, float(self.likelihood.unit(parameters))
        if self.priors.size:
            new = _with_priors(problem, precision, slopes, theta, self.priors, sigma)
        else:
            new = theta + problem.solver(precision)(slopes)

        def objective(at: Vector) -> float:
            log_priors = self.priors.log_density(at[self.priors.places]) - self.priors.log_density(self.priors.means)
            return float(self.value(at, parameters) + penalty @ at**2 - 2 * sigma**2 * log_priors.sum())

        if isinstance(self.likelihood, GLMLikelihood):
            before = objective(theta)
            for _ in range(40):
                if objective(new) <= before + 1e-12 * abs(before):
                    break
                new = (theta + new) / 2
        return new, problem

    def minimiser(self, start: Vector, precision: Vector, parameters: Parameters, tolerance: float = 1e-11) -> Vector:
        """Under a loss that is not convex, it is the local one that `start` leads to."""
        live = np.isfinite(precision)
        if not (self.is_quadratic or live.all()):
            theta = np.zeros(len(start))
            theta[live] = self._of_terms(live).minimiser(start[live], precision[live], parameters, tolerance)
            return theta
        theta = np.where(live, start, 0.0)
        changes: Sequence[float] = [np.inf, np.inf]
        for _ in range(MOST_STEPS):
            last, (theta, _) = theta, self.newton(theta, precision, parameters)
            changes = [changes[-1], float(np.abs(theta - last).max() / (np.abs(theta).max() or 1.0))]
            if changes[1] < tolerance or changes[0] <= changes[1] < 1e-8:  # the latter is rounding
                break
        return theta

    def _of_terms(self, which: Mask) -> "BlockLoss":
        design = self.design
        priors = self.priors._replace(places=np.cumsum(which)[self.priors.places] - 1)
        return replace(self, design=lambda rows: design(rows).columns(which), priors=priors)


def _with_priors(
    problem: LeastSquares, precision: Vector, slopes: Vector, theta: Vector, priors: TermPriors, sigma: float
) -> Vector:
    """The quadratic's minimiser. The other terms are eliminated, which leaves a small problem in those with priors."""
    own, others = priors.places, priors.others(len(theta))
    solve = problem.solver(np.where(others, precision, np.inf))
    crosses = np.array([problem.times(1.0 * (np.arange(len(theta)) == place)) for place in own])
    step, follow = solve(others * slopes), np.array([solve(others * cross) for cross in crosses])
    sizes, axes = np.linalg.eigh(crosses[:, own] - crosses @ follow.T)
    is_seen = sizes > 1e-13 * crosses[:, own].max()
    roots, axes = np.sqrt(sizes[is_seen]), axes[:, is_seen].T
    a, present = roots[:, None] * axes, theta[own] - priors.means
    b = a @ present + axes @ (slopes[own] - crosses @ step) / roots
    deviations = minimiser(a, b, *priors.penalties(sigma), present)
    return priors.merged((theta + step - (deviations - present) @ follow)[others], deviations)
