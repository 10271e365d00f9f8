"""Running the spike and slab's chains under Normal noise."""

import math
from collections.abc import Sequence

import numpy as np

from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.numerics.arrays import Array
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import WARM_UP, Draws, in_stretches, warming
from priorlens.samplers.hyperparameters import Hyperprior, Kept
from priorlens.samplers.spike_slab import jumps_for, sweep
from priorlens.samplers.sweep_operator import Subset, cross_of
from priorlens.solvers.forward import forward_search

# With more terms than this, products of columns are computed as they are needed.
GRAM_TERMS_A_ROW = 10
# In a sweep, about so many terms are offered a flip at random. As many again, and more for each member, are favourites.
OFFERED, OFFERED_A_MEMBER = 80, 8


def starts(problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator]) -> list[tuple[Subset, float]]:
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
        found.append((subset, float(scale)))
    return found


def favour(subsets: Sequence[Subset], w: Array) -> None:
    """From now on, offer terms the more often the more of these draws they were in. Any chances leave it exact."""
    if w.shape[1] < WARM_UP // 4:  # too few to go by
        return
    included = np.count_nonzero(w, axis=(0, 1))
    budget = OFFERED + OFFERED_A_MEMBER * min(np.median(np.count_nonzero(w, axis=-1)), 20)
    chance = np.minimum(OFFERED / w.shape[-1] + budget * included / max(included.sum(), 1), 1.0)
    for subset in subsets:
        subset.chance[:] = chance if w.shape[-1] > 2 * budget else 1.0


class SubsetChains:
    method = "subsets"
    most_thin = math.inf

    def __init__(
        self, problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        size = problem.size
        columns = np.ascontiguousarray(problem.a.T)
        self._data = cross_of(
            columns, problem.b, problem.rss_offset, float(problem.dof), size <= GRAM_TERMS_A_ROW * len(problem.b)
        )
        self._hyper, self._rngs, self._cores, self._jumps = Hyperprior.of(scale_prior), rngs, cores, 0
        self._subsets, self._scale = map(list, zip(*starts(problem, scale_prior, rngs), strict=True))

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if self._jumps == 0:
            self._run(1, WARM_UP // 10, warming(progress))
            self._jumps = jumps_for(*self._data.columns.shape)
            self._run(WARM_UP // 4, 1, warming(progress))
            self._run(WARM_UP, 2, warming(progress))
        return self._run(draws, thin, progress)

    def _run(self, draws: int, thin: int, progress: Progress) -> Draws:
        size, rows = self._data.columns.shape
        result = Draws.empty(len(self._rngs), draws, size, "sigma")

        def advance(chain: int, part: slice) -> None:
            kept = Kept(
                result.w[chain, part], result.parameters["sigma"][chain, part], result.scale[chain, part], False
            )
            state = (self._subsets[chain], self._scale[chain])
            sweep(self._rngs[chain], self._data, self._hyper, *state, self._jumps, thin, kept)
            self._scale[chain] = float(kept.scale[-1])

        in_stretches(
            advance,
            len(self._rngs),
            draws,
            thin,
            rows * (rows + 200) * self._subsets[0].chance.sum() + 300 * size + 1e4,
            self._cores,
            progress,
        )
        favour(self._subsets, result.w)
        return result
