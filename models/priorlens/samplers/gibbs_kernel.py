"""Running Gibbs chains that draw all the coefficients at once, from starts in every mode."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import cycle

import numpy as np

from priorlens.distributions.scale_mixture import Mixture
from priorlens.distributions.scale_prior import Fixed, ScalePrior, Tied
from priorlens.distributions.tempered import Tempered
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers import gibbs_tall, gibbs_wide
from priorlens.samplers.chains import WARM_UP, Draws, in_stretches, warming
from priorlens.samplers.hyperparameters import Hyperprior, Kept
from priorlens.samplers.local_jumps import Wide
from priorlens.samplers.mode_jumping import Peaks, peaks_of
from priorlens.samplers.spectrum import spectrum_of


def sweep_cost(rows: int, size: int) -> float:
    """Of a block draw, if A has this shape. Roughly, in the time of a multiplication within a matrix product."""
    if rows < size:
        return rows**2 * (0.6 * size + 1.5 * rows + 200) + 1500 * size + 3e4
    return size**2 * (size / 3 + 50) + 1000 * size + 2e4


class GibbsChains:
    """Chains that go on from where they stopped each time they are asked for draws. Their prior is `Tempered` by
    `power`.
    """

    method = "gibbs"
    most_thin = math.inf
    power = 1.0

    def __init__(
        self,
        problem: Problem,
        scale_prior: ScalePrior,
        mixture: Mixture,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._problem, self.scale_prior, self.mixture, self._warm = problem, scale_prior, mixture, False
        self._rngs, self._cores = rngs, cores
        self._local = [rng.exponential(2.0, problem.size) for rng in rngs]
        sd = float(np.sqrt(problem.total / problem.dof))
        self._sigma = [sd * float(np.exp(rng.standard_normal() / 2)) for rng in rngs]
        self._scale = [math.nan] * len(rngs)
        self._peaks = Peaks(np.zeros(1), 0.0)
        if not isinstance(scale_prior.tau, Fixed):
            self._peaks = peaks_of(spectrum_of(problem), scale_prior)
            starts = zip(cycle(self._peaks.centres), rngs, strict=False)
            self._scale = [float(np.exp(centre + rng.standard_normal())) for centre, rng in starts]

    @cached_property
    def _blocks(self) -> tuple[Callable[..., None], gibbs_tall.Tall | Wide]:
        likelihood = gibbs_wide if self._problem.wide else gibbs_tall
        return likelihood.sweep, likelihood.prepare(self._problem)

    def warm_up(self, progress: Progress, sweeps: int = WARM_UP) -> None:
        self._warm = True
        self.in_blocks(10, max(sweeps // 10, 1), warming(progress))

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            self.warm_up(progress)
        return self.in_blocks(draws, thin, progress)

    def in_blocks(self, draws: int, thin: int, progress: Progress, local: bool = False) -> Draws:
        """With `local`, the draws hold the local variables in place of the coefficients."""
        return self._run(self._block_sweeps, draws, thin, sweep_cost(*self._problem.a.shape), progress, local)

    def _block_sweeps(self, chain: int, thin: int, kept: Kept) -> None:
        sweep, data = self._blocks
        given = (
            data,
            Hyperprior.of(self.scale_prior),
            self._peaks,
            Tempered(self.mixture, self.power),
            self._local[chain],
        )
        sweep(self._rngs[chain], *given, *self._at(chain), thin, kept)
        self._sigma[chain], self._scale[chain] = float(kept.sigma[-1]), float(kept.scale[-1])

    def _at(self, chain: int) -> tuple[float, float]:
        """Its sigma and tau."""
        tau = self.scale_prior.tau
        scale = tau.scale if isinstance(tau, Fixed) else self._scale[chain]
        return tau.ratio * scale if isinstance(tau, Tied) else self.scale_prior.sigma or self._sigma[chain], scale

    def _run(
        self,
        sweeps: Callable[[int, int, Kept], None],
        draws: int,
        thin: int,
        cost: float,
        progress: Progress,
        local: bool = False,
    ) -> Draws:
        result = Draws.empty(len(self._rngs), draws, self._problem.size, "sigma")

        def advance(chain: int, part: slice) -> None:
            sigmas = result.parameters["sigma"][chain, part]
            sweeps(chain, thin, Kept(result.w[chain, part], sigmas, result.scale[chain, part], local))

        in_stretches(advance, len(self._rngs), draws, thin, cost, self._cores, progress)
        return result
