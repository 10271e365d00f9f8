"""Running Gibbs chains: starts in every mode, a warm-up, and short stretches on all cores."""

import math
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np

from priorlens.numerics.threads import Progress, blocks, in_threads, silent
from priorlens.priors.mixture import Mixture
from priorlens.priors.strength import Fixed, Strength, Tied
from priorlens.quadratic.problem import Problem
from priorlens.samplers import gibbs_tall, gibbs_wide
from priorlens.samplers.hyper import Hyper, Kept
from priorlens.samplers.jumps import Wide
from priorlens.samplers.peaks import Peaks, peaks_of
from priorlens.samplers.protocol import Draws
from priorlens.samplers.spectrum import spectrum_of

WARM_UP = 100
# Compiled code cannot be interrupted, so it returns after about this much arithmetic: half a second.
STRETCH = 4e9


def sweep_cost(problem: Problem) -> float:
    """Roughly, in arithmetic operations."""
    return len(problem.b) ** 2 * problem.size + 1e3 * problem.size + 1e4


def in_stretches(
    advance: Callable[[int, slice], None],
    chains: int,
    draws: int,
    thin: int,
    cost: float,
    cores: int | None,
    progress: Progress,
) -> None:
    """Have `advance` fill some of the draws of one chain, until all have been. `cost` is that of a sweep."""
    for part in blocks(draws, int(STRETCH / cost) // thin):
        in_threads(partial(advance, part=part), range(chains), cores)  # type: ignore[call-arg]
        progress("sampling" if thin == 1 else f"sampling on, {thin} sweeps a draw", part.stop / draws)


class GibbsChains:
    """Chains that go on from where they stopped each time they are asked for draws."""

    method = "gibbs"
    most_thin = math.inf

    def __init__(
        self, problem: Problem, strength: Strength, mixture: Mixture, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        kernel = gibbs_wide if problem.wide else gibbs_tall
        self._sweep: Callable[..., None] = kernel.sweep
        self._data: gibbs_tall.Tall | Wide = kernel.prepare(problem)
        self.strength, self.mixture, self._warm = strength, mixture, False
        self._rngs, self._cores, self._size = rngs, cores, problem.size
        self._cost = sweep_cost(problem)
        self._local = [rng.exponential(2.0, problem.size) for rng in rngs]
        sd = float(np.sqrt(problem.total / problem.dof))
        self._sigma = [sd * float(np.exp(rng.standard_normal() / 2)) for rng in rngs]
        self._scale = [math.nan] * len(rngs)
        self._peaks = Peaks(np.zeros(1), 0.0)
        if not isinstance(strength.tau, Fixed):
            self._peaks = peaks_of(spectrum_of(problem), strength)
            starts = zip(cycle(self._peaks.centres), rngs, strict=False)
            self._scale = [float(np.exp(centre + rng.standard_normal())) for centre, rng in starts]

    def warm_up(self, progress: Progress, sweeps: int = WARM_UP) -> None:
        progress("warming up (the first run also compiles)", 0.0)
        self._warm = True
        self.draw(10, max(sweeps // 10, 1), silent)

    def draw(self, draws: int, thin: int, progress: Progress, local: bool = False) -> Draws:
        """With `local`, the draws hold the local variables in place of the coefficients."""
        if not self._warm:
            self.warm_up(progress)
        hyper, tau = Hyper.of(self.strength), self.strength.tau
        result = Draws.empty(len(self._rngs), draws, self._size, "sigma")

        def advance(chain: int, part: slice) -> None:
            kept = Kept(
                result.w[chain, part], result.parameters["sigma"][chain, part], result.scale[chain, part], local
            )
            scale = tau.scale if isinstance(tau, Fixed) else self._scale[chain]
            sigma = tau.ratio * scale if isinstance(tau, Tied) else self.strength.sigma or self._sigma[chain]
            given = (self._data, hyper, self._peaks, self.mixture, self._local[chain], sigma, scale)
            self._sweep(self._rngs[chain], *given, thin, kept)
            self._sigma[chain], self._scale[chain] = float(kept.sigma[-1]), float(kept.scale[-1])

        in_stretches(advance, len(self._rngs), draws, thin, self._cost, self._cores, progress)
        return result
