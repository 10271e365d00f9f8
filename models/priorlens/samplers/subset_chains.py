"""Running the spike and slab's chains under Normal noise."""

import math

import numpy as np

from priorlens.numerics.threads import Progress, silent
from priorlens.priors.strength import Fixed, Strength
from priorlens.quadratic.problem import Problem
from priorlens.samplers.hyper import Hyper, Kept
from priorlens.samplers.protocol import Draws
from priorlens.samplers.stretches import WARM_UP, in_stretches
from priorlens.samplers.subset_table import Table, cross_of, empty_table
from priorlens.samplers.subsets import sweep
from priorlens.solvers.forward import forward_search

MOST_GRAM_TERMS = 5000


def starts(
    problem: Problem, rows: int, strength: Strength, rngs: list[np.random.Generator]
) -> list[tuple[Table, float]]:
    """For each chain its members and tau: more or fewer of the terms that a forward search finds first.

    Started empty on wide data, a chain can drift to many small effects before it has found a few large ones.
    """
    order, found = forward_search(problem, min(int(problem.dof) // 4, 20)), []
    for chain, rng in enumerate(rngs):
        table, members = empty_table(problem.size, rows), order[: len(order) // 2 ** (chain % 4)]
        table.slot[members] = 0
        tau = strength.tau
        scale = tau.scale if isinstance(tau, Fixed) else Hyper.of(strength).cauchy * math.exp(rng.standard_normal() / 2)
        found.append((table, float(scale)))
    return found


def jumps_for(size: int, rows: int) -> int:
    return 3 if size > rows else 1


class SubsetChains:
    method = "subsets"
    most_thin = math.inf

    def __init__(
        self, problem: Problem, strength: Strength, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        rows, size = problem.a.shape
        columns = np.ascontiguousarray(problem.a.T)
        self._data = cross_of(columns, problem.b, problem.floor, float(problem.dof), size <= MOST_GRAM_TERMS)
        self._hyper, self._rngs, self._cores, self._jumps = Hyper.of(strength), rngs, cores, 0
        self._tables, self._scale = map(list, zip(*starts(problem, rows, strength, rngs), strict=True))

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if self._jumps == 0:
            progress("warming up (the first run also compiles)", 0.0)
            self._run(1, WARM_UP // 4, silent)
            self._jumps = jumps_for(*self._data.columns.shape)
            self._run(10, WARM_UP // 10, silent)
        return self._run(draws, thin, progress)

    def _run(self, draws: int, thin: int, progress: Progress) -> Draws:
        size, rows = self._data.columns.shape
        result = Draws.empty(len(self._rngs), draws, size, "sigma")

        def advance(chain: int, part: slice) -> None:
            kept = Kept(
                result.w[chain, part], result.parameters["sigma"][chain, part], result.scale[chain, part], False
            )
            state = (self._tables[chain], self._scale[chain])
            sweep(self._rngs[chain], self._data, self._hyper, *state, self._jumps, thin, kept)
            self._scale[chain] = float(kept.scale[-1])

        in_stretches(
            advance, len(self._rngs), draws, thin, 2 * rows**2 * size + 1e3 * size + 1e4, self._cores, progress
        )
        return result
