"""The kernel of `gibbs_dependent`: the stacked rows, and for each chain a step that suits the prior and the shape."""

import math
from itertools import cycle
from typing import NamedTuple

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.prior import Prior
from priorlens.distributions.prior_normal import NoMixture
from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import WARM_UP, Chain, Draws, Kernel, Trace, one_draw
from priorlens.samplers.gibbs_dependent import Step, SubsetStep, Summary, TallStep, WideStep, sweep
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.local_jumps import no_neighbours
from priorlens.samplers.mode_jumping import peaks_of
from priorlens.samplers.spike_slab_kernel import favour, starts


class DependentState(NamedTuple):
    """The step with its own state, the trace that holds its w, sigma and tau, and phi's next value."""

    step: Step
    one: Trace
    phi: Vector


class DependentGibbs(Kernel[DependentState]):
    """Its θ is as in `Standardised`. `problem` is that of the same rows, taken as independent."""

    method = "gibbs"
    aux_names = ("sigma", "phi")

    def __init__(
        self,
        rows: Standardised,
        dependence: Dependence,
        problem: Problem,
        prior: Prior,
        scale_prior: ScalePrior,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._dependence, self.cores = rows, dependence, cores
        tau, hyperprior = scale_prior.tau, Hyperprior.of(scale_prior)
        self._priors = priors = problem.priors
        self._flat = tau == FLAT and not priors.size
        z, own = rows.rotated.z if self._flat else rows.z[:, problem.shared], rows.z[:, priors.places]
        self._level = rows.at_level(float(rows.rows.response.mean()))  # taken out, so that a large one costs no digits
        response = rows.rows.response - rows.free @ self._level - own @ priors.means
        stack = dependence.stack(np.column_stack([rows.free, z, own, response]))
        columns = np.ascontiguousarray(stack.values.T)
        self._summary = Summary(columns, rows.free_size, stack.classes, int(stack.classes.max()) + 1, priors)
        self._whitener = stack.whitener
        terms = z.shape[1]
        self.size = rows.free_size + terms + priors.size
        is_wide = len(stack.values) < terms
        peaks = peaks_of(problem, scale_prior)
        mixture = NoMixture() if prior.mixture is None or tau == FLAT else prior.mixture
        dof = float(problem.dof - terms if self._flat else problem.dof)
        self.chains = []
        for rng, centre in zip(rngs, cycle(peaks.centres), strict=False):
            phi = np.array([0.5 + rng.standard_normal()])
            local: Vector = rng.exponential(np.full(terms, 2.0))
            step: Step = TallStep(hyperprior, peaks, mixture, local, dof)
            if is_wide:
                step = WideStep(
                    hyperprior, peaks, mixture, local, dof, problem.column_norms[problem.shared], no_neighbours(terms)
                )
            scale = tau.scale if isinstance(tau, Fixed) else math.exp(centre + rng.standard_normal())
            one = one_draw(np.zeros(terms + priors.size), 1)
            one.aux_params[0, 0], one.scale[0] = scale_prior.constrained(math.sqrt(problem.total / problem.dof), scale)
            self.chains.append(Chain(rng, scale, np.empty(2), DependentState(step, one, phi)))
        self._subsets = []
        if prior.sparse:
            self.method = "subsets"
            for chain, start in zip(self.chains, starts(problem, scale_prior, rngs), strict=True):
                self._subsets.append(start.state)
                chain.state = chain.state._replace(step=SubsetStep(hyperprior, start.state, dof, is_wide))
                chain.state.one.scale[0] = start.scale

    def sweep_cost(self) -> float:
        width, count = self._summary.columns.shape
        return float(3 * width * count * min(width, count) + 1e3 * (width + count) + 1e4)

    def warm_up(self, progress: Progress) -> None:
        self.run_chains(WARM_UP // 4, 4, progress)

    def advance(self, chain: Chain[DependentState], thin: int, trace: Trace) -> None:
        step, one, phi = chain.state
        phi[0] = sweep(chain.rng, self._summary, self._whitener, step, one, phi[0], thin, trace)

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        result = super().run_chains(draws, thin, progress)
        if self._subsets:
            favour(self._subsets, result.theta[..., self._rows.free_size :])
        return result

    def finish(self, draws: Draws) -> Draws:
        free, theta, sigma = self._rows.free_size, draws.theta, draws.parameters["sigma"]
        theta[..., :free] += self._level
        if self._flat:
            theta = np.dstack([theta[..., :free], theta[..., free:] @ self._rows.svd.vt])
        elif self._priors.size:
            w = self._priors.merged(*np.split(theta[..., free:], [-self._priors.size], axis=-1))
            theta = np.dstack([theta[..., :free], w])
        parameter = self._dependence.from_phi(draws.parameters["phi"], sigma)
        return Draws(theta, draws.scale, {"sigma": sigma, self._dependence.parameter: parameter})
