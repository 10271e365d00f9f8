"""Independent draws from the posterior under a Normal or a flat prior: one SVD, and no Markov chain."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior
from priorlens.numerics.arrays import Array, Matrix, Single, Vector
from priorlens.numerics.jit import lean
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, blocks
from priorlens.samplers.chains import Chain, Draws, Kernel, Sampler, Trace
from priorlens.samplers.mode_jumping import scale_posterior
from priorlens.samplers.spectrum import spectrum_of

BLOCK_VALUES = 100_000
# With fewer terms than this, one thread is the faster: 1.6 times, on diabetes.
THREADED_TERMS = 25
# On wide data two products are most of the work. They take single precision unless the fit is this far above the noise.
# That makes a fit at 150 × 5,000 1.5 times as fast.
SINGLE_SIGNAL = 1e3


class ExactSampler(Kernel[Any]):
    """With A = U diag(s) Vᵀ, it draws tau from a grid of its marginal posterior, sigma given tau, and w given both:

    sigma² ~ (penalised RSS)/χ²,    Vᵀw ~ Normal(s·Uᵀb/(s² + 1/tau²), sigma²/(s² + 1/tau²)).
    """

    method = "exact"
    max_thin: float = 1

    def __init__(
        self, problem: Problem, scale_prior: ScalePrior, rngs: list[np.random.Generator], cores: int | None
    ) -> None:
        self.problem, self.scale_prior, self.size = problem, scale_prior, problem.size
        self.chains = [Chain(rng, math.nan, np.empty(1), None) for rng in rngs]
        self.cores = cores if problem.size > THREADED_TERMS else 1
        self._spectrum = spectrum_of(problem)
        self._single_vt = problem.svd.vt.astype(np.float32) if problem.wide and scale_prior.tau != FLAT else None

    def warm_up(self, progress: Progress) -> None:
        if not isinstance(self.scale_prior.tau, Fixed):
            self._grid, log_density = scale_posterior(self._spectrum, self.scale_prior)
            density = np.exp(log_density - log_density.max())
            self._cumulative = np.append(0.0, np.cumsum(density[1:] + density[:-1]))

    def sweep_cost(self) -> float:
        return exact_cost(*self.problem.a.shape)

    def advance(self, chain: Chain[Any], thin: int, trace: Trace) -> None:
        for rows in blocks(len(trace.scale), max(BLOCK_VALUES // self.size, 64)):
            scale = self._draw_scale(chain.rng, rows.stop - rows.start)
            sigma = self._draw_sigma(chain.rng, scale)
            trace.scale[rows], trace.aux_params[rows, 0] = scale, sigma
            self._draw_coefficients(chain.rng, sigma[:, None], scale[:, None], self._spectrum.b, trace.theta[rows])

    def _draw_scale(self, rng: np.random.Generator, count: int) -> Vector:
        if isinstance(self.scale_prior.tau, Fixed):
            return np.full(count, self.scale_prior.tau.scale)
        shares = self._cumulative[-1] * rng.random(count)
        return np.asarray(np.exp(np.interp(shares, self._cumulative, self._grid)))

    def _draw_sigma(self, rng: np.random.Generator, scale: Vector) -> Vector:
        if self.scale_prior.sigma is not None:
            return np.full(len(scale), self.scale_prior.sigma)
        s, l2 = self.problem.svd.s, scale[:, None] ** -2.0
        rss = self._spectrum.rss_offset + (l2 / (s**2 + l2)) @ self._spectrum.b**2
        dof = self.problem.dof - len(s) if self.scale_prior.tau == FLAT else self.problem.dof
        return np.asarray(np.sqrt(rss / rng.chisquare(dof, len(scale))))

    def _draw_coefficients(self, rng: np.random.Generator, sigma: Matrix, scale: Matrix, b: Array, out: Matrix) -> None:
        """`b` is the response along the singular vectors: one for all the draws, or one for each."""
        _, s, vt = self.problem.svd
        precision = s**2 + scale**-2.0
        # In directions that the data do not see, the prior is all there is. A flat one is left at zero.
        width = np.zeros_like(scale) if self.scale_prior.tau == FLAT or len(s) == self.problem.size else scale
        mean = s * b / precision / sigma
        signal = max(scale.max() * s.max(initial=1e-9), np.abs(mean * s).max(initial=0))
        basis: Any = vt
        if self._single_vt is not None and scale.min() > 1e-12 and signal < SINGLE_SIGNAL:
            basis = self._single_vt
        z = np.empty(out.shape, basis.dtype)
        _fill_normal(rng, z)
        along = mean + (precision**-0.5 - width) * (z @ basis.T)
        z *= width.astype(basis.dtype)
        z += along.astype(basis.dtype) @ basis
        np.multiply(z, sigma, out=out)


def exact_cost(rows: int, size: int) -> float:
    """The `sweep_cost` of an independent draw, if A has this shape."""
    return size * (2 * rows + 100)


@lean
def _fill_normal(rng: np.random.Generator, out: Matrix | Single) -> None:
    """Standard Normal values, three times as fast as by the generator's own method."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = rng.standard_normal()


@dataclass
class PointMass(Sampler):
    """As sigma goes to zero, the posterior closes in on the least-squares fit `w`."""

    w: Vector
    chains: int
    method = "none"
    max_thin = 1

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        shape = (self.chains, draws)
        return Draws(np.tile(self.w, (*shape, 1)), np.full(shape, np.inf), {"sigma": np.zeros(shape)})
