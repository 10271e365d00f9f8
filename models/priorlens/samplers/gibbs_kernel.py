"""The block Gibbs kernel: all the coefficients at once, from starts in every mode of tau."""

from collections.abc import Callable
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture
from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers import gibbs_tall, gibbs_wide
from priorlens.samplers.chains import WARM_UP, Chain, Draws, Kernel, Trace
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.local_jumps import Wide
from priorlens.samplers.mode_jumping import peaks_of
from priorlens.samplers.term_priors import OwnTerms


def block_cost(rows: int, size: int) -> float:
    """The `sweep_cost` of a block draw, if A has this shape."""
    if rows < size:
        return rows**2 * (0.6 * size + 1.5 * rows + 200) + 1500 * size + 3e4
    return size**2 * (size / 3 + 50) + 1000 * size + 2e4


class GibbsState(NamedTuple):
    """The prior's local variables, and w, which only coordinate sweeps carry from one to the next.

    `beta` is as in `OwnTerms`.
    """

    local: Vector
    w: Vector
    beta: Vector


class BlockGibbs(Kernel[GibbsState]):
    """For a Normal scale mixture under Normal noise: `gibbs_tall` or `gibbs_wide`, as suits the problem's shape."""

    method = "gibbs"

    def __init__(
        self,
        problem: Problem,
        scale_prior: ScalePrior,
        mixture: Mixture,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._whole, self.problem = problem, problem.given(problem.priors.means)
        self.scale_prior, self.mixture = scale_prior, mixture
        self.size, self.cores = problem.size, cores
        self._peaks = peaks_of(problem, scale_prior)
        self.chains = [self._start(rng, centre) for rng, centre in zip(rngs, cycle(self._peaks.centres), strict=False)]

    def _start(self, rng: np.random.Generator, log_scale: float) -> Chain[GibbsState]:
        size = self.problem.size
        state = GibbsState(rng.exponential(2.0, size), np.empty(size), np.zeros(self.size - size))
        sigma = np.sqrt(self._whole.total / self.problem.dof) * np.exp(rng.standard_normal() / 2)
        tau = self.scale_prior.tau
        scale = tau.scale if isinstance(tau, Fixed) else float(np.exp(log_scale + rng.standard_normal()))
        return Chain(rng, scale, np.array([sigma]), state)

    def sweep_cost(self) -> float:
        return block_cost(*self.problem.a.shape)

    def warm_up(self, progress: Progress) -> None:
        self.run_chains(10, WARM_UP // 10, progress)

    def advance(self, chain: Chain[GibbsState], thin: int, trace: Trace) -> None:
        sweep, data, own = self._sweep_and_data
        model = (data, own._replace(beta=chain.state.beta), Hyperprior.of(self.scale_prior), self._peaks, self.mixture)
        sigma, scale = self.scale_prior.constrained(float(chain.aux_params[0]), chain.scale)
        sweep(chain.rng, *model, chain.state.local, sigma, scale, thin, trace)

    def finish(self, draws: Draws) -> Draws:
        if not self._whole.priors.size:
            return draws
        return draws._replace(theta=self._whole.priors.merged(*np.split(draws.theta, [self.problem.size], axis=-1)))

    @cached_property
    def _sweep_and_data(self) -> tuple[Callable[..., None], gibbs_tall.Tall | Wide, OwnTerms]:
        problem, beta = self.problem, self.chains[0].state.beta
        if problem.wide:
            own = OwnTerms.of(self._whole, gibbs_wide.basis_of(problem), beta)
            return gibbs_wide.sweep, gibbs_wide.prepare(problem), own
        return gibbs_tall.sweep, gibbs_tall.prepare(problem), OwnTerms.of(self._whole, None, beta)
