"""Running the chains of `whitened`: their starts, a warm-up, and short stretches on all cores."""

import math
from itertools import cycle

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.prior import Prior
from priorlens.distributions.prior_normal import NoMixture
from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior, Tied
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import WARM_UP, Draws, in_stretches, warming
from priorlens.samplers.gibbs_dependent import Step, SubsetStep, Summary, TallStep, WideStep, sweep
from priorlens.samplers.hyperparameters import Hyperprior, Kept
from priorlens.samplers.local_jumps import RIVALS
from priorlens.samplers.mode_jumping import Peaks, peaks_of
from priorlens.samplers.spectrum import spectrum_of
from priorlens.samplers.spike_slab_kernel import favour, starts


class WhitenedChains:
    """Its draws' `w` is θ, as in `Standardised`. `plain` is the problem of the same rows taken as independent."""

    method = "gibbs"
    most_thin = math.inf

    def __init__(
        self,
        rows: Standardised,
        dependence: Dependence,
        plain: Problem,
        prior: Prior,
        scale_prior: ScalePrior,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._dependence, self._rngs, self._cores = rows, dependence, rngs, cores
        tau, hyperprior = scale_prior.tau, Hyperprior.of(scale_prior)
        self._flat, self._warm = tau == FLAT, False
        z = rows.rotated.z if self._flat else rows.z
        self._level = rows.at_level(float(rows.rows.response.mean()))  # taken out, so that a large one costs no digits
        stack = dependence.stack(np.column_stack([rows.free, z, rows.rows.response - rows.free @ self._level]))
        self._summary = Summary(
            np.ascontiguousarray(stack.values.T), rows.free_size, stack.classes, int(stack.classes.max()) + 1
        )
        self._whitener, size = stack.whitener, z.shape[1]
        peaks = Peaks(np.zeros(1), 0.0) if isinstance(tau, Fixed) else peaks_of(spectrum_of(plain), scale_prior)
        mixture = NoMixture() if prior.mixture is None or self._flat else prior.mixture
        self._steps: list[Step] = []
        self._states, self._phi = [], [0.5 + rng.standard_normal() for rng in rngs]
        for rng, centre in zip(rngs, cycle(peaks.centres), strict=False):
            local: Vector = rng.exponential(np.full(size, 2.0))
            shared = (hyperprior, peaks, mixture, local, float(plain.dof - self._flat * size))
            rivals = np.full((size, min(RIVALS, size)), -1, dtype=np.intp)
            self._steps.append(
                WideStep(*shared, plain.column_norms, rivals) if len(stack.values) < size else TallStep(*shared)
            )
            scale = tau.scale if isinstance(tau, Fixed) else math.exp(centre + rng.standard_normal())
            sigma = (
                tau.ratio * scale if isinstance(tau, Tied) else scale_prior.sigma or math.sqrt(plain.total / plain.dof)
            )
            self._states.append(Kept(np.zeros((1, size)), np.array([sigma], float), np.array([scale], float), False))

        if prior.sparse:
            self.method, count = "subsets", len(stack.values)
            for chain, (subset, scale) in enumerate(starts(plain, scale_prior, rngs)):
                self._steps[chain] = SubsetStep(hyperprior, subset, float(plain.dof), size > count)
                self._states[chain].scale[0] = scale

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            self._warm = True
            self.draw(WARM_UP // 4, 4, warming(progress))
        (width, count), free = self._summary.columns.shape, self._rows.free_size
        kept = np.empty((len(self._rngs), draws, width + 2))
        cost = 3 * width * count * min(width, count) + 1e3 * (width + count) + 1e4

        def advance(chain: int, part: slice) -> None:
            state = (self._steps[chain], self._states[chain], self._phi[chain])
            self._phi[chain] = sweep(self._rngs[chain], self._summary, self._whitener, *state, thin, kept[chain, part])

        in_stretches(advance, len(self._rngs), draws, thin, cost, self._cores, progress)
        theta, (sigma, scale, phi) = kept[..., :-3], np.moveaxis(kept[..., -3:], -1, 0).copy()
        theta[..., :free] += self._level
        if self.method == "subsets":
            favour([step.subset for step in self._steps if isinstance(step, SubsetStep)], theta[..., free:])
        if self._flat:
            theta = np.dstack([theta[..., :free], theta[..., free:] @ self._rows.svd.vt])
        return Draws(theta, scale, {"sigma": sigma, self._dependence.parameter: self._dependence.from_phi(phi, sigma)})
