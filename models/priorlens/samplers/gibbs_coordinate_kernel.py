"""Choosing between block draws and coordinate sweeps, from their arithmetic and a trial's autocorrelation.

Nothing is timed, so a seed gives the same draws on a fast machine and on a slow one.
"""

import math

import numpy as np

from priorlens.distributions.scale_mixture import Mixture
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, blocks
from priorlens.samplers import gibbs_coordinate
from priorlens.samplers.chains import WARM_UP, Draws, warming
from priorlens.samplers.diagnostics import diagnose
from priorlens.samplers.gibbs_kernel import GibbsChains, sweep_cost
from priorlens.samplers.hyperparameters import Hyperprior, Kept
from priorlens.samplers.spectrum import determinant_and_rss, spectrum_of

# A block draw must cost this many coordinate sweeps before they are tried. Below that it gives more effective draws.
LEAST_SAVING = 6.0
TRIAL_DRAWS, TRIAL_TERMS = 100, 256
# The diagnostics pass if about this share of the draws is effective: for sigma and tau, and for the slower terms' bulk
# and tails.
HYPER_SHARE, BULK_SHARE, TAIL_SHARE = 0.24, 0.36, 0.28
# Where only sigma and tau are slow, one draw in so many is a block draw.
BLOCK_EVERY = 4


def mixture_chains(
    problem: Problem, scale_prior: ScalePrior, mixture: Mixture, rngs: list[np.random.Generator], cores: int | None
) -> GibbsChains:
    may_gain = (
        sweep_cost(*problem.a.shape) > LEAST_SAVING * coordinate_cost(*problem.a.shape) and len(problem.svd.s) > 0
    )
    kind = CoordinateChains if may_gain and not mixture.is_heavy_tailed() else GibbsChains
    return kind(problem, scale_prior, mixture, rngs, cores)


def coordinate_cost(rows: int, size: int) -> float:
    """As `sweep_cost`."""
    carried = gibbs_coordinate.carried_steps(rows, size)
    return size * (350 + 100 * carried + 1.3 * rows * (1 + carried)) + 200 * rows * (1 + carried) + 3e4


class CoordinateChains(GibbsChains):
    """Each draw takes `repeats` coordinate sweeps. If `mixed`, some take a block draw instead."""

    repeats, mixed = 0, False

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if self.repeats == 0:
            self._rotated = gibbs_coordinate.prepare(self._problem)
            self._w = [self._start(chain) for chain in range(len(self._rngs))]
            self._run(
                self._coordinate_sweeps, 1, WARM_UP // 2, coordinate_cost(*self._problem.a.shape), warming(progress)
            )
            self.choose(warming(progress))
        cost = self._cost(self.repeats, self.mixed)
        if self._warm:  # which only block draws are
            return super().draw(draws, thin, progress)
        if thin * cost < sweep_cost(*self._problem.a.shape):
            return self._run(self._chosen_sweeps, draws, thin, cost, progress)
        return super().draw(draws, 1, progress)._replace(afresh=True)

    def choose(self, progress: Progress) -> None:
        """A short run cannot show a long autocorrelation, so it may be repeated with more sweeps a draw."""
        problem, thin = self._problem, 1
        while True:
            draws = self._run(self._coordinate_sweeps, TRIAL_DRAWS, thin, coordinate_cost(*problem.a.shape), progress)
            terms = diagnose(draws.w[..., :: -(-problem.size // TRIAL_TERMS)], self._cores)
            of_terms = min(np.quantile(terms.ess, 0.1) / BULK_SHARE, np.quantile(terms.ess_tail, 0.25) / TAIL_SHARE)
            hyperprior = diagnose(np.dstack([draws.parameters["sigma"], draws.scale]))
            of_all = np.fmin.reduce(hyperprior.ess / HYPER_SHARE, initial=of_terms)
            needed = np.nan_to_num(draws.scale.size / np.array([of_all, of_terms]), nan=1e9)
            plans = [(math.ceil(thin * each), mixed) for each, mixed in zip(needed, (False, True), strict=True)]
            self.repeats, self.mixed = min(plans, key=lambda plan: self._cost(*plan))
            if self.repeats <= 3 * thin or self._cost(self.repeats, self.mixed) > sweep_cost(*problem.a.shape):
                return
            thin = max(self.repeats // 3, thin + 1)

    def _cost(self, repeats: int, mixed: bool) -> float:
        return (
            repeats * coordinate_cost(*self._problem.a.shape) + mixed * sweep_cost(*self._problem.a.shape) / BLOCK_EVERY
        )

    def _start(self, chain: int) -> Vector:
        """A draw under the Normal prior, which is as widely spread as the posterior is in the slow directions."""
        problem, rng, (sigma, scale) = self._problem, self._rngs[chain], self._at(chain)
        (_, s, vt), ratio = problem.svd, self.mixture.spread(sigma * scale) / sigma
        self._sigma[chain] = math.sqrt(determinant_and_rss(spectrum_of(problem), ratio)[1] / rng.chisquare(problem.dof))
        sigma, z, precision = self._at(chain)[0], rng.standard_normal(problem.size), s**2 + ratio**-2
        along = s * self._rotated.b / precision + sigma * (precision**-0.5 - ratio) * (vt @ z)
        return np.asarray(sigma * ratio * z + along @ vt)

    def _chosen_sweeps(self, chain: int, thin: int, kept: Kept) -> None:
        for part in blocks(len(kept.scale), BLOCK_EVERY if self.mixed else len(kept.scale)):
            if self.mixed:
                self._block_sweeps(chain, thin, kept.part(part.start, part.start + 1))
                self._w[chain][:] = kept.vectors[part.start]
            if part.start + self.mixed < part.stop:
                self._coordinate_sweeps(chain, thin * self.repeats, kept.part(part.start + self.mixed, part.stop))

    def _coordinate_sweeps(self, chain: int, thin: int, kept: Kept) -> None:
        given = (
            self._rotated,
            Hyperprior.of(self.scale_prior),
            self.mixture,
            gibbs_coordinate.carried_steps(*self._problem.a.shape),
        )
        state = (self._w[chain], self._local[chain], *self._at(chain))
        gibbs_coordinate.sweep(self._rngs[chain], *given, *state, thin, kept)
        self._sigma[chain], self._scale[chain] = float(kept.sigma[-1]), float(kept.scale[-1])
