"""Independent draws from the posterior under a Normal or a flat prior: one SVD, and no Markov chain."""

import numpy as np

from priorlens.base.threads import blocks, in_threads
from priorlens.data.problem import Problem
from priorlens.inference.hyper import Draws, Hyper
from priorlens.inference.peaks import scale_posterior
from priorlens.inference.spectrum import spectrum_of


def exact_draws(
    problem: Problem, hyper: Hyper, rngs: list[np.random.Generator], draws: int, cores: int | None
) -> Draws:
    """Draw tau from its grid, sigma given tau, and w given both."""
    _, s, vt = problem.svd
    spectrum = spectrum_of(problem)
    result = Draws.empty(len(rngs), draws, problem.size)
    if hyper.cauchy:
        grid, log_density = scale_posterior(spectrum, hyper)
        density = np.exp(log_density - log_density.max())
        cumulative = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
    flat = hyper.scale == np.inf
    dof = problem.dof - flat * len(s)

    def fill(chain: int) -> None:
        rng = rngs[chain]
        for rows in blocks(draws, 2_000_000 // problem.size):
            count = rows.stop - rows.start
            scale = np.full(count, hyper.scale)
            if hyper.cauchy:
                scale = np.exp(np.interp(cumulative[-1] * rng.random(count), cumulative, grid))
            l2 = scale[:, None] ** -2.0
            precision = s**2 + l2
            rss = spectrum.floor + (l2 / precision) @ spectrum.b**2
            sigma = np.full(count, hyper.sigma) if hyper.sigma else np.sqrt(rss / rng.chisquare(dof, count))
            w = result.w[chain, rows]
            rng.standard_normal(out=w)
            noise = w @ vt.T
            along = s * spectrum.b / precision + sigma[:, None] * noise / np.sqrt(precision)
            # In directions that the data do not see, the prior is all there is. A flat one is left at zero.
            width = (sigma * (0.0 if flat or len(s) == problem.size else scale))[:, None]
            w *= width
            w += (along - width * noise) @ vt
            result.sigma[chain, rows], result.scale[chain, rows] = sigma, scale

    in_threads(fill, range(len(rngs)), cores)
    return result
