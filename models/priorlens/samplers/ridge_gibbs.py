"""Ridge where some terms have priors of their own, so that the draws cannot be independent.

With w integrated out, a chain of those terms, tau and sigma costs O(n) a step along the singular vectors. w is then
drawn as in `exact`.
"""

import math

import numpy as np

from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.jit import compiled
from priorlens.numerics.linalg import copy
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import WARM_UP, Chain, Draws, Trace, record
from priorlens.samplers.exact import ExactSampler
from priorlens.samplers.hyperparameters import Hyperprior, draw_sigma, slice_step
from priorlens.samplers.mode_jumping import Peaks, jumped, peaks_of
from priorlens.samplers.spectrum import Spectrum, determinant_and_rss, log_marginal, spectrum_of
from priorlens.samplers.term_priors import OwnTerms, draw_own, fill_response, record_own


class RidgeGibbs(ExactSampler):
    """A chain's state is β, as in `OwnTerms`. If the shared prior is flat, the problem must have no term under it."""

    method = "gibbs"
    max_thin = math.inf

    def __init__(
        self, problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        super().__init__(problem.given(problem.priors.means), scale_prior, rngs, cores)
        self.size, self.cores, self._peaks = problem.size, cores, peaks_of(problem, scale_prior)
        self._own = OwnTerms.of(problem, self.problem.svd.u, np.zeros(problem.priors.size))
        for chain in self.chains:
            tau, chain.state = scale_prior.tau, self._own.beta.copy()
            chain.scale = tau.scale if isinstance(tau, Fixed) else math.exp(chain.rng.choice(self._peaks.centres))
            chain.aux_params[0] = scale_prior.sigma or math.sqrt(problem.total / problem.dof)

    def sweep_cost(self) -> float:
        return super().sweep_cost() + 300 * len(self._own.b) + 1e4

    def warm_up(self, progress: Progress) -> None:
        self.run_chains(1, WARM_UP, progress)

    def advance(self, chain: Chain[np.ndarray], thin: int, trace: Trace) -> None:
        responses = np.empty((len(trace.scale), len(self._own.b)))
        model = (spectrum_of(self.problem), self._own._replace(beta=chain.state), Hyperprior.of(self.scale_prior))
        _sweep(chain.rng, *model, self._peaks, chain.aux_params[0], chain.scale, thin, trace, responses)
        if self.problem.size:
            w = trace.theta[:, : self.problem.size]
            self._draw_coefficients(chain.rng, trace.aux_params, trace.scale[:, None], responses, w)

    def finish(self, draws: Draws) -> Draws:
        return draws._replace(theta=self._own.priors.merged(*np.split(draws.theta, [self.problem.size], axis=-1)))


@compiled
def _sweep(
    rng: np.random.Generator,
    spectrum: Spectrum,
    own: OwnTerms,
    hyperprior: Hyperprior,
    peaks: Peaks,
    sigma: float,
    scale: float,
    thin: int,
    trace: Trace,
    responses: Matrix,
) -> None:
    """Fill `trace`, but for w; and `responses` with what is left of the response at each draw."""
    solved, b = own.columns.copy(), np.empty(len(own.b))
    for step in range(thin * len(trace.scale)):
        for k in range(len(solved)):
            for i in range(len(b)):
                solved[k, i] = own.columns[k, i] / (1 + scale * scale * spectrum.diagonal[i])
        draw_own(rng, own, solved, sigma)
        spectrum = Spectrum(spectrum.diagonal, spectrum.off_diagonal, b, fill_response(own, b), spectrum.dof)
        if not hyperprior.tau_is_fixed:
            scale = jumped(rng, peaks, hyperprior, spectrum, scale) if rng.random() < peaks.chance else scale
            scale = math.exp(slice_step(rng, log_marginal, math.log(scale), 2.0, (hyperprior, spectrum)))
        sigma = draw_sigma(rng, hyperprior, scale, spectrum.dof, determinant_and_rss(spectrum, scale)[1])
        record(trace, step, thin, b[:0], scale, (sigma,), b)
        record_own(trace, step, thin, own)
        copy(responses[step // thin], b)
