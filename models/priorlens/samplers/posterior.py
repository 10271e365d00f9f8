"""Sampling until the diagnostics pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import Draws, Sampler, latent_every
from priorlens.samplers.diagnostics import Diagnostics, diagnose
from priorlens.wording import counted, listed

MAX_R_HAT = 1.01
MIN_ESS = 400
# A run that falls short by no more than this factor is not thrown away.
KEPT_SHORTFALL = 4
# Enough for refits whose predictions are only averaged into a score.
ROUGH_R_HAT, ROUGH_ESS = 1.05, 100
# A term that is mostly exactly zero is judged by the Monte Carlo error of its probability, and not at all if that is
# tiny.
INCLUSION_ERROR, SELDOM, MOSTLY = 0.0125, 0.02, 0.9
# That of a probability of a half, from MIN_ESS draws.
COLUMN_ERROR = 0.025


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

    Independent draws need no diagnosis, so they have no `known_diagnostics` until those are asked for.
    `latent` has the groups' intercepts or the last residual, for one draw in `latent_every`. `blocks` is as in `Draws`.

    An additive model's blocks can stand in for each other, so not every term is judged. It has the diagnostics of what
    is `judged`, and the largest Monte Carlo `column_error` of the probability that a column matters.
    """

    coef: Array
    intercept: Array
    scale: Array
    parameters: dict[str, Array]
    known_diagnostics: Diagnostics | None
    method: str
    thin: int = 1
    divergences: int = 0
    rough: bool = False
    latent: Array | None = None
    stats: dict[str, Array] | None = None
    blocks: Array | None = None
    judged: Diagnostics | None = None
    column_error: float = 0.0

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """A value for each term, then for the intercept, the likelihood's own `parameters` and the scale."""
        return self.diagnosed(None, None) if self.known_diagnostics is None else self.known_diagnostics

    def diagnosed(self, watched: Matrix | None, cores: int | None) -> Diagnostics:
        """With eta at any `watched` rows in place of the terms. A term that is nearly always zero has NaN."""
        judged = self.coef if watched is None else self.coef @ watched.T + self.intercept[..., None]
        scale, seen = self.scale, np.ones(judged.shape[-1], dtype=bool)
        if self.has_zeros and watched is None:
            seen = self.inclusion >= SELDOM
        if self.method == "subsets" and np.ptp(scale) > 0:
            # There tau swings with the number of terms, which matters only through their probabilities.
            scale = scale * np.sqrt(np.maximum(np.count_nonzero(self.coef, axis=-1), 1))
        terms = np.full((3, len(seen)), np.nan)
        terms[:, seen] = diagnose(judged if seen.all() else judged[..., seen], cores)
        others = diagnose(np.dstack([self.intercept, *self.parameters.values(), scale]))
        return Diagnostics(*np.hstack([terms, others]))

    @property
    def has_zeros(self) -> bool:
        return self.method in ("subsets", "blocks")

    @property
    def points(self) -> Coefficients:
        """A row for each draw of every chain."""
        return Coefficients(self.coef.reshape(self.scale.size, -1), self.intercept.ravel())

    @cached_property
    def mean(self) -> Coefficients:
        return self.points.mean

    @property
    def latent_every(self) -> int:
        return 1 if self.latent is None else latent_every(self.scale.size, self.latent.shape[-1])

    def thinned(self, every: int) -> tuple[Coefficients, dict[str, Array]]:
        """The points and the parameters of one draw in so many."""
        coef, intercept = self.coef[:, ::every], self.intercept[:, ::every].ravel()
        parameters = {name: draws[:, ::every].ravel() for name, draws in self.parameters.items()}
        return Coefficients(coef.reshape(len(intercept), -1), intercept), parameters

    @property
    def limits(self) -> tuple[float, int]:
        return (ROUGH_R_HAT, ROUGH_ESS) if self.rough else (MAX_R_HAT, MIN_ESS)

    @cached_property
    def inclusion(self) -> Vector:
        """Each term's share of draws that are not zero."""
        return np.asarray(np.count_nonzero(self.coef, axis=(0, 1)) / self.scale.size)

    @cached_property
    def _deciding(self) -> Diagnostics:
        """Those of the quantities that the usual limits suit."""
        if self.judged is not None:
            return self.judged
        usual = np.ones(len(self.diagnostics.ess), dtype=bool)
        if self.has_zeros and not self.rough:
            usual[: len(self.inclusion)] = self.inclusion > MOSTLY
        return Diagnostics(*(each[usual] for each in self.diagnostics))

    @cached_property
    def inclusion_error(self) -> float:
        """The largest Monte Carlo error of the probability that a term is not zero.

        The coefficient's effective sample size stands for its indicator's, where that is enough.
        """
        if self.method != "subsets" or self.rough:
            return self.column_error
        variances, ess = self.inclusion * (1 - self.inclusion), self.diagnostics.ess[: len(self.inclusion)].copy()
        doubtful = variances / ess > INCLUSION_ERROR**2
        ess[doubtful] = diagnose((self.coef[..., doubtful] != 0).astype(float)).ess
        return float(np.sqrt(np.fmax.reduce(variances / ess, initial=0.0)))

    @property
    def _inclusion_limit(self) -> float:
        return INCLUSION_ERROR if self.judged is None else COLUMN_ERROR

    @property
    def largest_r_hat(self) -> float:
        return float(np.fmax.reduce(self._deciding.r_hat))

    @property
    def smallest_ess(self) -> float:
        """Over the bulk of every quantity and, unless the draws are only to be averaged, both its 5% tails."""
        _, bulk, tails = self._deciding
        return float(np.fmin.reduce(bulk if self.rough else np.fmin(bulk, tails)))

    @property
    def shortfall(self) -> float:
        """About how many times as long the chains must be to pass with something to spare."""
        most, least = self.limits
        of_each = (
            1.5 * least / np.fmax(self.smallest_ess, 1.0),
            1.4 * (self.largest_r_hat - 1) / (most - 1),
            1.2 * (self.inclusion_error / self._inclusion_limit) ** 2,
        )
        return float(np.nan_to_num(np.fmax.reduce(of_each), posinf=least))

    @cached_property
    def problems(self) -> str:
        """Why the draws cannot be trusted, or "" if they can."""
        if not (np.isfinite(self.coef.sum()) and all(np.isfinite(each.sum()) for each in self.parameters.values())):
            return "some draws are not finite"
        if self.method == "none":
            return ""
        found, (most, least) = [], self.limits
        if self.method == "exact":
            # Independent draws have nothing to converge to, and estimates of R-hat would only raise false alarms.
            if self.scale.size < least:
                found.append(f"there are only {self.scale.size} draws, and {least} are needed")
        else:
            if not self.largest_r_hat <= most:
                found.append(f"R-hat reaches {self.largest_r_hat:.3f} (limit {most})")
            if not self.smallest_ess >= least:
                found.append(f"the effective sample size falls to {self.smallest_ess:.0f} ({least} needed)")
            if self.inclusion_error > (allowed := self._inclusion_limit * max(4000 / self.scale.size, 1) ** 0.5):
                found.append(
                    f"a probability has a Monte Carlo error of {self.inclusion_error:.3f} (limit {allowed:.3g})"
                )
        if self.divergences:
            found.append(f"there were {counted(self.divergences, 'divergent transition')}")
        return listed(found)


def sample(
    sampler: Sampler,
    to_user: Callable[[Draws], Coefficients],
    sampling: Sampling,
    progress: Progress,
    watched: Matrix | None,
    judge: Callable[[Posterior], Posterior] | None = None,
) -> Posterior:
    """Run the chains until they converge. A failed run is followed by one that is thinned more, in the same memory.

    If it nearly passed, it is thinned too and becomes the start of the next. Otherwise it was only warm-up.
    If only predictions are wanted, those at the rows `watched` are diagnosed, roughly, in place of the coefficients.
    Otherwise a `judge`, if given, diagnoses the draws.
    """

    def warming_up(stage: str, done: float) -> None:
        progress("warming up (the first run also compiles)", done)

    sampler.warm_up(warming_up)
    thin, max_thin = 1, min(sampling.max_thin, sampler.max_thin)
    earlier: list[Array] = []
    while True:
        if sampler.switch_method(thin, warming_up):
            thin = 1
        needed = sampling.draws - earlier[0].shape[1] if earlier else sampling.draws
        draws = sampler.finish(sampler.run_chains(needed, thin, progress))
        posterior = _posterior(draws, to_user(draws), earlier, sampler.method, thin, rough=watched is not None)
        del draws
        if judge is not None and watched is None:
            progress("checking convergence", 0.0)
            posterior = judge(posterior)
        elif sampler.method not in ("exact", "none"):
            progress("checking convergence", 0.0)
            posterior = replace(posterior, known_diagnostics=posterior.diagnosed(watched, sampling.cores))
        if not posterior.problems or thin >= max_thin or posterior.scale.size < posterior.limits[1]:
            return posterior
        thinner = thin * min(max(math.ceil(posterior.shortfall), 2), 8)
        if 1.5 * thinner > max_thin:  # a last run must be worth starting
            thinner = int(max_thin)
        earlier = _worth_keeping(posterior, thinner)
        thin = thinner
        del posterior


def _posterior(
    draws: Draws, coefficients: Coefficients, earlier: list[Array], method: str, thin: int, rough: bool
) -> Posterior:
    """The new draws, after any `earlier` ones."""
    shape = draws.scale.shape
    arrays = [coefficients.coef.reshape(*shape, -1), coefficients.intercept.reshape(shape), draws.scale]
    arrays += draws.parameters.values()
    if draws.blocks is not None:
        arrays.append(draws.blocks)
    if earlier:
        arrays = [np.hstack(pair) for pair in zip(earlier, arrays, strict=True)]
    blocks = None if draws.blocks is None else arrays.pop()
    coef, intercept, scale, *aux_params = arrays
    parameters = dict(zip(draws.parameters, aux_params, strict=True))
    return Posterior(
        coef,
        intercept,
        scale,
        parameters,
        None,
        method,
        thin,
        draws.divergences,
        rough,
        draws.latent,
        draws.stats,
        blocks,
    )


def _worth_keeping(posterior: Posterior, thin: int) -> list[Array]:
    """Its arrays as they would be at this thinning, or none if that would leave too few or cannot be done."""
    every, remainder = divmod(thin, posterior.thin)
    if every > KEPT_SHORTFALL or remainder or posterior.latent is not None or posterior.stats is not None:
        return []
    arrays = [posterior.coef, posterior.intercept, posterior.scale, *posterior.parameters.values()]
    if posterior.blocks is not None:
        arrays.append(posterior.blocks)
    # Counted back from the last draw, which the chains go on from.
    return [each[:, ::-every][:, ::-1].copy() for each in arrays]
