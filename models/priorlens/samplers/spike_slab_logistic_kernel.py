"""The kernel of `spike_slab_logistic`. Warm-up fits the quadratic approximation, and finds whether it is of use."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from priorlens.data.standardised import Standardised
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import Chain, Draws, Kernel, Trace
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.quadratic_approx import Position
from priorlens.samplers.spike_slab import jumps_for
from priorlens.samplers.spike_slab_kernel import favour, starts
from priorlens.samplers.spike_slab_logistic import Moves, sweep, weighted
from priorlens.samplers.split_hmc_kernel import Start, target_of
from priorlens.samplers.sweep_operator import Subset, cross_of

# The moves on the true likelihood visit about this many rows in a sweep.
TRIED_ROWS = 100_000
ROUNDS = (20, 30, 40, 40)
# The approximation takes this share of the sweeps if it is accepted at least so often.
# It makes a fit at 1,000 × 50 five times as fast.
SHARE, USEFUL = 0.9, 0.15


class LogisticState(NamedTuple):
    """The members, θ with its eta, and the sum over the draws of the approximation's chance of acceptance."""

    subset: Subset
    position: Position
    accepted: Vector


class LogisticSpikeSlab(Kernel[LogisticState]):
    """Its θ is as in `Standardised`. `problem` is least squares on the same rows, which suggests starts and moves."""

    method = "subsets"

    def __init__(
        self,
        rows: Standardised,
        problem: Problem,
        scale_prior: ScalePrior,
        start: Start,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._loss, self._hyperprior = rows, start.loss, Hyperprior.of(scale_prior)
        self._likelihood = start.loss.likelihood.compiled(Observed.of(rows.rows))
        at = start.loss.profiled(rows.eta(start.theta))
        self.size, self.latent_size, self.cores = len(start.theta), len(at.u), cores
        self.aux_names = list(start.loss.parameters)
        self.chains = []
        for chain in starts(problem, scale_prior, rngs):
            state = LogisticState(chain.state, Position(start.theta.copy(), at.u.copy(), at.eta.copy()), np.zeros(1))
            self.chains.append(Chain(chain.rng, chain.scale, np.array([*start.loss.parameters.values()], float), state))
        count, terms = rows.z.shape
        z = problem.a.T @ problem.b / np.maximum(problem.column_norms, 1e-300) / math.sqrt(problem.total / problem.dof)
        chance = softmax(np.minimum(np.abs(z), 8.0) * 1.5) * 0.8 + 0.2 / terms
        self._moves = Moves(
            free=rows.free_size,
            share=0.0,
            jumps=jumps_for(terms, count),
            tries=min(2 * terms, TRIED_ROWS // count),
            chance=chance,
            cumulative=np.cumsum(chance),
            sign=np.where(z < 0, -1.0, 1.0),
        )
        self._may_approximate = start.loss.groups is None and count > 2 * terms
        self._approximate(start.theta[None])

    def sweep_cost(self) -> float:
        size, count = self._rows.columns.shape
        return float(count * (size * min(size, count) + 1e3 + 100 * self._moves.tries) + 1e3 * size)

    def warm_up(self, progress: Progress) -> None:
        self.run_chains(1, 2, progress)  # which brings θ into line with the members
        if self._may_approximate:
            self._moves = self._moves._replace(share=0.8 * SHARE)
        for sweeps in ROUNDS:
            for chain in self.chains:
                chain.state.accepted[0] = 0.0
            draws = self.run_chains(sweeps, 1, progress)
            if self._may_approximate:
                self._approximate(draws.theta[:, sweeps // 4 :: 2].reshape(-1, self.size))
        accepted = np.mean([chain.state.accepted for chain in self.chains]) / ROUNDS[-1]
        self._moves = self._moves._replace(share=SHARE if accepted > USEFUL else 0.0)

    def advance(self, chain: Chain[LogisticState], thin: int, trace: Trace) -> None:
        subset, position, accepted = chain.state
        model = (self._likelihood, self._target, self._rows.columns, self._fixed, self._hyperprior, self._moves)
        accepted += len(trace.scale) * sweep(
            chain.rng, *model, subset, position, chain.aux_params, chain.scale, thin, trace
        )

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        result = super().run_chains(draws, thin, progress)
        favour([chain.state.subset for chain in self.chains], result.theta[..., self._moves.free :])
        return result

    def _approximate(self, thetas: Matrix) -> None:
        """Expand the likelihood with the means of eta and of its derivatives over these draws."""
        total = np.zeros((3, len(self._rows.z)))
        for theta in thetas:
            eta = self._rows.eta(theta)
            total += [eta, *self._loss.derivatives(eta)]
        eta, slope, curvature = total / len(thetas)
        self._target = target_of(self._loss, 0.0, eta, slope, curvature)
        working = eta - self._rows.rows.offset + slope / curvature
        fixed = weighted(self._rows.columns, self._moves.free, self._target, curvature, working, 1.0)
        self._fixed = fixed._replace(data=cross_of(fixed.data.columns, fixed.data.b, 0.0, 0.0, self._may_approximate))
