"""The spike and slab's kernel under Normal noise: its starts, and which terms it offers a flip."""

import math
from collections.abc import Sequence

import numpy as np

from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.numerics.arrays import Array
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import WARM_UP, Chain, Draws, Kernel, Trace
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.spike_slab import jumps_for, sweep
from priorlens.samplers.sweep_operator import Subset, cross_of
from priorlens.solvers.forward import forward_search

# With more terms than this, products of columns are computed as they are needed.
# Below it, storing them makes a fit at 1,500 × 500 nearly four times as fast.
GRAM_TERMS_A_ROW = 10
# In a sweep, about so many terms are offered a flip at random. As many again, and more for each member, are favourites.
# Offering only those makes a fit at 250 × 600 1.8 times as fast.
OFFERED, OFFERED_A_MEMBER = 80, 8


def starts(problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> list[Chain[Subset]]:
    """For each chain its members and tau: more or fewer of the terms that a forward search finds first.

    Started empty on wide data, a chain can drift to many small effects before it has found a few large ones.
    """
    order, found = forward_search(problem, min(int(problem.dof) // 4, 20)), []
    for chain, rng in enumerate(rngs):
        subset = Subset(np.full(problem.size, -1), np.zeros(problem.size, np.intp), np.ones(problem.size))
        subset.slot[order[: len(order) // 2 ** (chain % 4)]] = 0
        tau = scale_prior.tau
        scale = (
            tau.scale
            if isinstance(tau, Fixed)
            else Hyperprior.of(scale_prior).cauchy * math.exp(rng.standard_normal() / 2)
        )
        found.append(Chain(rng, float(scale), np.empty(1), subset))
    return found


def favour(spike_slab: Sequence[Subset], w: Array) -> None:
    """From now on, offer terms the more often the more of these draws they were in. Any chances leave it exact."""
    if w.shape[1] < WARM_UP // 4:  # too few to go by
        return
    included = np.count_nonzero(w, axis=(0, 1))
    budget = OFFERED + OFFERED_A_MEMBER * min(np.median(np.count_nonzero(w, axis=-1)), 20)
    chance = np.minimum(OFFERED / w.shape[-1] + budget * included / max(included.sum(), 1), 1.0)
    for subset in spike_slab:
        subset.chance[:] = chance if w.shape[-1] > 2 * budget else 1.0


class SpikeSlabGibbs(Kernel[Subset]):
    """The collapsed sampler in `spike_slab`."""

    method = "subsets"

    def __init__(
        self, problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        self.size, self.cores = problem.size, cores
        with_gram = problem.size <= GRAM_TERMS_A_ROW * len(problem.b)
        columns = np.ascontiguousarray(problem.a.T)
        self._data = cross_of(columns, problem.b, problem.rss_offset, float(problem.dof), with_gram)
        self._hyperprior, self._jumps = Hyperprior.of(scale_prior), 0
        self.chains = starts(problem, scale_prior, rngs)

    def sweep_cost(self) -> float:
        size, rows = self._data.columns.shape
        return float(rows * (rows + 200) * self.chains[0].state.chance.sum() + 300 * size + 1e4)

    def warm_up(self, progress: Progress) -> None:
        self.run_chains(1, WARM_UP // 10, progress)
        self._jumps = jumps_for(*self._data.columns.shape)
        self.run_chains(WARM_UP // 4, 1, progress)
        self.run_chains(WARM_UP, 2, progress)

    def advance(self, chain: Chain[Subset], thin: int, trace: Trace) -> None:
        sweep(chain.rng, self._data, self._hyperprior, chain.state, chain.scale, self._jumps, thin, trace)

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        result = super().run_chains(draws, thin, progress)
        favour([chain.state for chain in self.chains], result.theta)
        return result
