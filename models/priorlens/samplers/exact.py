"""Independent draws from the posterior under a Normal or a flat prior: one SVD, and no Markov chain."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior
from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.jit import lean
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, blocks, in_threads
from priorlens.samplers.chains import Draws
from priorlens.samplers.mode_jumping import scale_posterior
from priorlens.samplers.spectrum import spectrum_of

BLOCK_VALUES = 100_000
# On wide data two products are most of the work. They take single precision unless the fit is this far above the noise.
SINGLE_SIGNAL = 1e3


@lean
def fill_normal(rng: np.random.Generator, out: Matrix | Single) -> None:
    """Three times as fast as the generator's own method."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = rng.standard_normal()


@dataclass(frozen=True)
class ExactSampler:
    problem: Problem
    scale_prior: ScalePrior
    rngs: list[np.random.Generator]
    cores: int | None

    method = "exact"
    most_thin = 1

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        """Draw tau from its grid, sigma given tau, and w given both."""
        problem, scale_prior, rngs, tau = self.problem, self.scale_prior, self.rngs, self.scale_prior.tau
        _, s, vt = problem.svd
        spectrum = spectrum_of(problem)
        result = Draws.empty(len(rngs), draws, problem.size, "sigma")
        if not isinstance(tau, Fixed):
            grid, log_density = scale_posterior(spectrum, scale_prior)
            density = np.exp(log_density - log_density.max())
            cumulative = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
        flat = tau == FLAT
        single = vt.astype(np.float32) if problem.wide and not flat else vt
        dof = problem.dof - flat * len(s)

        def fill(chain: int) -> None:
            rng = rngs[chain]
            for rows in blocks(draws, max(BLOCK_VALUES // problem.size, 64)):
                count = rows.stop - rows.start
                if isinstance(tau, Fixed):
                    scale = np.full(count, tau.scale)
                else:
                    scale = np.exp(np.interp(cumulative[-1] * rng.random(count), cumulative, grid))
                l2 = scale[:, None] ** -2.0
                precision = s**2 + l2
                rss = spectrum.rss_offset + (l2 / precision) @ spectrum.b**2
                sigma = (
                    np.sqrt(rss / rng.chisquare(dof, count))
                    if scale_prior.sigma is None
                    else np.full(count, scale_prior.sigma)
                )
                # In directions that the data do not see, the prior is all there is. A flat one is left at zero.
                width = np.zeros((count, 1)) if flat or len(s) == problem.size else scale[:, None]
                mean = s * spectrum.b / precision / sigma[:, None]
                signal = max(scale.max() * s.max(initial=1e-9), np.abs(mean * s).max(initial=0))
                basis = single if scale.min() > 1e-12 and signal < SINGLE_SIGNAL else vt
                z: Any = np.empty((count, problem.size), basis.dtype)
                fill_normal(rng, z)
                along = mean + (precision**-0.5 - width) * (z @ basis.T)
                z *= width.astype(basis.dtype)
                z += along.astype(basis.dtype) @ basis
                np.multiply(z, sigma[:, None], out=result.w[chain, rows])
                result.parameters["sigma"][chain, rows], result.scale[chain, rows] = sigma, scale

        in_threads(fill, range(len(rngs)), self.cores if result.w.size > BLOCK_VALUES else 1)
        return result


@dataclass(frozen=True)
class Certainty:
    """As sigma goes to zero, the posterior closes in on the least-squares fit `w`."""

    w: Vector
    chains: int

    method = "none"
    most_thin = 1

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        shape = (self.chains, draws)
        return Draws(np.tile(self.w, (*shape, 1)), np.full(shape, np.inf), {"sigma": np.zeros(shape)})
