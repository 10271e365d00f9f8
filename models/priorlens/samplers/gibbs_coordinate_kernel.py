"""The coordinate Gibbs kernel, which gives way to block draws where those are the cheaper.

The choice rests on counts of arithmetic and a trial's autocorrelation. Nothing is timed, so a seed gives the same
draws on a fast machine and on a slow one.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, blocks
from priorlens.samplers import gibbs_coordinate
from priorlens.samplers.chains import WARM_UP, Chain, Trace
from priorlens.samplers.diagnostics import diagnose
from priorlens.samplers.gibbs_kernel import BlockGibbs, GibbsState, block_cost
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.spectrum import determinant_and_rss, spectrum_of
from priorlens.samplers.term_priors import OwnTerms, draw_own, fill_response

# A block draw must cost this many coordinate sweeps before they are tried. Below that it gives more effective draws.
LEAST_SAVING = 6.0
TRIAL_DRAWS, TRIAL_TERMS = 100, 256
# The diagnostics pass if about this share of the draws is effective: for sigma and tau, and for the slower terms' bulk
# and tails.
HYPER_SHARE, BULK_SHARE, TAIL_SHARE = 0.24, 0.36, 0.28
# Where only sigma and tau are slow, one draw in so many is a block draw. That halves the time of a fit at 150 × 5,000.
BLOCK_EVERY = 4


def coordinate_cost(rows: int, size: int) -> float:
    """The `sweep_cost` of a coordinate sweep, if A has this shape."""
    steps = gibbs_coordinate.noncentred_steps(rows, size)
    return size * (350 + 100 * steps + 1.3 * rows * (1 + steps)) + 200 * rows * (1 + steps) + 3e4


def suits_coordinates(problem: Problem, mixture: Mixture) -> bool:
    """Whether coordinate sweeps are worth a trial. At 300 × 300 they are over 60 times as fast as block draws."""
    if mixture.is_heavy_tailed():
        return False
    return block_cost(*problem.a.shape) > LEAST_SAVING * coordinate_cost(*problem.a.shape) and len(problem.svd.s) > 0


class Schedule(NamedTuple):
    """Each draw takes `repeats` coordinate sweeps. If `mixed`, one in `BLOCK_EVERY` is a block draw instead."""

    repeats: int = 1
    mixed: bool = False


class CoordinateGibbs(BlockGibbs):
    """It follows the `schedule` that a trial finds cheapest, until it changes to drawing only `in_blocks`."""

    schedule = Schedule()
    in_blocks = False

    def sweep_cost(self) -> float:
        return super().sweep_cost() if self.in_blocks else self._cost_of(self.schedule)

    def warm_up(self, progress: Progress) -> None:
        self._rotated = gibbs_coordinate.prepare(self.problem)
        self._own = OwnTerms.of(self._whole, self.problem.svd.u, self.chains[0].state.beta)
        for chain in self.chains:
            self._start_as_ridge(chain)
        self.run_chains(1, WARM_UP // 2, progress)
        self.schedule = self._cheapest_schedule(progress)

    def switch_method(self, thin: int, progress: Progress) -> bool:
        if self.in_blocks or thin * self.sweep_cost() < super().sweep_cost():
            return False
        self.in_blocks = True
        super().warm_up(progress)
        return True

    def advance(self, chain: Chain[GibbsState], thin: int, trace: Trace) -> None:
        if self.in_blocks:
            super().advance(chain, thin, trace)
        elif not self.schedule.mixed:
            self._coordinate_sweeps(chain, thin, trace)
        else:
            for draws in blocks(len(trace.scale), BLOCK_EVERY):
                first = trace.part(draws.start, draws.start + 1)
                super().advance(chain, thin, first)
                chain.resume_from(first)
                chain.state.w[:] = first.theta[0, : self.problem.size]
                if draws.stop > draws.start + 1:
                    self._coordinate_sweeps(chain, thin, trace.part(draws.start + 1, draws.stop))

    def _coordinate_sweeps(self, chain: Chain[GibbsState], thin: int, trace: Trace) -> None:
        hyperprior = Hyperprior.of(self.scale_prior)
        sigma, scale = self.scale_prior.constrained(float(chain.aux_params[0]), chain.scale)
        steps = gibbs_coordinate.noncentred_steps(*self.problem.a.shape)
        local, w, beta = chain.state
        model = (self._rotated, self._own._replace(beta=beta), hyperprior, self.mixture, steps)
        gibbs_coordinate.sweep(chain.rng, *model, w, local, sigma, scale, thin * self.schedule.repeats, trace)
        chain.resume_from(trace)

    def _cost_of(self, schedule: Schedule) -> float:
        cost = schedule.repeats * coordinate_cost(*self.problem.a.shape)
        return cost + super().sweep_cost() / BLOCK_EVERY if schedule.mixed else cost

    def _cheapest_schedule(self, progress: Progress) -> Schedule:
        """A short run cannot show a long autocorrelation, so the trial may be repeated with more sweeps a draw."""
        thin = 1
        while True:
            draws = self.run_chains(TRIAL_DRAWS, thin, progress)
            terms = diagnose(draws.theta[..., :: math.ceil(self.size / TRIAL_TERMS)], self.cores)
            of_terms = min(np.quantile(terms.ess, 0.1) / BULK_SHARE, np.quantile(terms.ess_tail, 0.25) / TAIL_SHARE)
            of_scales = diagnose(np.dstack([draws.parameters["sigma"], draws.scale])).ess / HYPER_SHARE
            effective = np.array([np.fmin.reduce(of_scales, initial=of_terms), of_terms])
            for_all, for_terms = thin * np.nan_to_num(draws.scale.size / effective, nan=1e9)
            best = min(Schedule(math.ceil(for_all)), Schedule(math.ceil(for_terms), mixed=True), key=self._cost_of)
            if best.repeats <= 3 * thin or self._cost_of(best) > super().sweep_cost():
                return best
            thin = max(best.repeats // 3, thin + 1)

    def _start_as_ridge(self, chain: Chain[GibbsState]) -> None:
        """A draw under the Normal prior, which is as widely spread as the posterior is in the slow directions."""
        problem, rng = self.problem, chain.rng
        _, s, vt = problem.svd
        sigma, scale = self.scale_prior.constrained(float(chain.aux_params[0]), chain.scale)
        ratio = self.mixture.spread(sigma * scale) / sigma
        rss = determinant_and_rss(spectrum_of(self._whole), ratio)[1]
        sigma, _ = self.scale_prior.constrained(math.sqrt(rss / rng.chisquare(problem.dof)), scale)
        z, precision = rng.standard_normal(problem.size), s**2 + ratio**-2
        own, b = self._own._replace(beta=chain.state.beta), np.empty(len(s))
        if len(own.beta):
            draw_own(rng, own, own.columns / (precision * ratio**2), sigma)
        fill_response(own, b)
        along = s * b / precision + sigma * (precision**-0.5 - ratio) * (vt @ z)
        chain.aux_params[0] = sigma
        chain.state.w[:] = sigma * ratio * z + along @ vt
