"""Sampling until the diagnostics pass, with the sampler that suits the prior and the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from priorlens.base.arrays import Array, Matrix
from priorlens.base.errors import counted, listed
from priorlens.base.threads import Progress
from priorlens.data.design import Design
from priorlens.inference.diagnostics import Mixing, mixing
from priorlens.inference.exact import exact_draws
from priorlens.inference.gibbs import GibbsChains
from priorlens.inference.hyper import Draws, Hyper
from priorlens.priors import Prior

MAX_R_HAT = 1.01
MIN_ESS = 400
# Enough for refits whose predictions are only averaged into a score.
ROUGH_R_HAT, ROUGH_ESS = 1.05, 100
NUTS_MAX_THIN = 4


@dataclass(frozen=True)
class Sampling:
    """How to sample. A chain that has not converged goes on, with up to `max_thin` sweeps per kept draw."""

    sampler: str = "auto"
    draws: int = 1000
    chains: int = 4
    seed: int = 0
    max_thin: int = 64
    cores: int | None = None


@dataclass(frozen=True)
class Posterior:
    """Draws in the user's units, by chain and draw, and how far they can be trusted.

    `mixing` has a value for each term, then for the intercept, sigma and the scale.
    """

    coef: Array
    intercept: Array
    sigma: Array
    scale: Array
    mixing: Mixing
    method: str
    thin: int = 1
    divergences: int = 0
    rough: bool = False

    @property
    def limits(self) -> tuple[float, int]:
        return (ROUGH_R_HAT, ROUGH_ESS) if self.rough else (MAX_R_HAT, MIN_ESS)

    @property
    def largest_r_hat(self) -> float:
        return float(np.fmax.reduce(self.mixing.r_hat))

    @property
    def smallest_ess(self) -> float:
        """Over the bulk and both 5% tails of every quantity."""
        return float(np.fmin.reduce(np.fmin(self.mixing.ess, self.mixing.ess_tail)))

    @cached_property
    def problems(self) -> str:
        """Why the draws cannot be trusted, or "" if they can."""
        if not (np.isfinite(self.coef.sum()) and np.isfinite(self.sigma.sum())):
            return "some draws are not finite"
        if self.method == "none":
            return ""
        found, (most, least) = [], self.limits
        if self.method == "exact":
            # Independent draws have nothing to converge to, and estimates of R-hat would only raise false alarms.
            if self.sigma.size < least:
                found.append(f"there are only {self.sigma.size} draws, and {least} are needed")
        else:
            if not self.largest_r_hat <= most:
                found.append(f"R-hat reaches {self.largest_r_hat:.3f} (limit {most})")
            if not self.smallest_ess >= least:
                found.append(f"the effective sample size falls to {self.smallest_ess:.0f} ({least} needed)")
        if self.divergences:
            found.append(f"there were {counted(self.divergences, 'divergent transition')}")
        return listed(found)


def sample(
    design: Design, prior: Prior, hyper: Hyper, sampling: Sampling, progress: Progress, watched: Matrix | None = None
) -> Posterior:
    """Each chain has its own random stream, so the draws do not depend on the number of cores.

    If only predictions are wanted, those at the rows `watched` are diagnosed, roughly, in place of the
    coefficients.
    """
    own_rng, *rngs = np.random.default_rng(sampling.seed).spawn(sampling.chains + 1)

    def finish(draws: Draws, method: str, thin: int = 1, divergences: int = 0) -> Posterior:
        shape = draws.sigma.shape
        coef, intercept = design.to_user(draws.w.reshape(draws.sigma.size, -1), draws.sigma.ravel(), own_rng)
        coef, intercept = coef.reshape(*shape, -1), intercept.reshape(shape)
        progress("checking convergence", 0.0)
        judged = coef if watched is None else coef @ watched.T + intercept[..., None]
        parts = mixing(judged, sampling.cores), mixing(np.dstack([intercept, draws.sigma, draws.scale]))
        measured = Mixing(*np.hstack(parts))
        return Posterior(
            coef, intercept, draws.sigma, draws.scale, measured, method, thin, divergences, watched is not None
        )

    problem = design.problem
    if sampling.sampler == "nuts":
        from priorlens.inference.nuts import NutsChains

        nuts = NutsChains(problem, prior, hyper, rngs[0], sampling.chains, sampling.cores)

        def by_nuts(thin: int) -> Posterior:
            draws, divergences = nuts.draw(sampling.draws, thin, progress)
            return finish(draws, "nuts", thin, divergences)

        return _until_converged(by_nuts, min(sampling.max_thin, NUTS_MAX_THIN))
    if prior.mixture is None or hyper.scale == np.inf:
        return finish(exact_draws(problem, hyper, rngs, sampling.draws, sampling.cores), "exact")
    gibbs = GibbsChains(problem, hyper, prior.mixture, rngs, sampling.cores)
    gibbs.warm_up(progress)
    return _until_converged(
        lambda thin: finish(gibbs.draw(sampling.draws, thin, progress), "gibbs", thin), sampling.max_thin
    )


def _until_converged(run: Callable[[int], Posterior], max_thin: int) -> Posterior:
    """Each failed run becomes warm-up for one that is thinned more, so memory stays as it was."""
    thin = 1
    while True:
        posterior = run(thin)
        count, least = posterior.sigma.size, posterior.limits[1]
        if not posterior.problems or thin >= max_thin or count < least:
            return posterior
        # R-hat needs several times the least effective size to stay under its limit for every term.
        shortfall = min(4 * least, count) / np.fmax(posterior.smallest_ess, 1.0)
        thin = min(thin * min(max(math.ceil(shortfall), 2), 8), max_thin)
        del posterior
