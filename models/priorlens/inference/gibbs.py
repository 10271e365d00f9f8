"""Running Gibbs chains: dispersed starts, a warm-up, and short stretches on all cores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorlens.base.threads import Progress, blocks, in_threads, silent
from priorlens.data.problem import Problem
from priorlens.inference import gibbs_tall, gibbs_wide
from priorlens.inference.hyper import Draws, Hyper
from priorlens.priors.mixture import Mixture

WARM_UP = 100
# Compiled code cannot be interrupted, so it returns after about this much arithmetic: half a second.
STRETCH = 4e9


class GibbsChains:
    """Chains that go on from where they stopped each time they are asked for draws."""

    def __init__(
        self,
        problem: Problem,
        hyper: Hyper,
        mixture: Mixture,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        kernel = gibbs_wide if problem.wide else gibbs_tall
        self._sweep: Callable[..., None] = kernel.sweep
        self._given: tuple[Any, ...] = (kernel.prepare(problem), hyper, mixture)
        self._rngs, self._cores, self._size = rngs, cores, problem.size
        self._sweeps_per_stretch = int(STRETCH / (len(problem.b) ** 2 * problem.size + 1e4))
        self._local = [rng.exponential(2.0, problem.size) for rng in rngs]
        typical = hyper.cauchy or np.sqrt(problem.total / problem.dof) / (hyper.tie or 1.0)
        self._scale = [hyper.scale or float(typical * np.exp(rng.standard_normal())) for rng in rngs]
        self._warm = False

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            self._warm = True
            progress("warming up (the first run also compiles)", 0.0)
            self.draw(WARM_UP // 10, 10, silent)
        result = Draws.empty(len(self._rngs), draws, self._size)
        for rows in blocks(draws, self._sweeps_per_stretch // thin):

            def advance(chain: int, rows: slice = rows) -> None:
                kept = tuple(values[chain, rows] for values in result)
                self._sweep(self._rngs[chain], *self._given, self._local[chain], self._scale[chain], thin, kept)
                self._scale[chain] = float(kept[-1][-1])

            in_threads(advance, range(len(self._rngs)), self._cores)
            progress("sampling" if thin == 1 else f"sampling on, {thin} sweeps a draw", rows.stop / draws)
        return result
