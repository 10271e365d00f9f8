"""Running the chains of `whitened`: their starts, a warm-up, and short stretches on all cores."""

import math
from itertools import cycle

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.dependence import Dependence
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import Progress
from priorlens.priors import Prior
from priorlens.priors.normal import NoMixture
from priorlens.priors.strength import FLAT, Fixed, Strength, Tied
from priorlens.quadratic.problem import Problem
from priorlens.samplers.hyper import Hyper, Kept
from priorlens.samplers.jumps import RIVALS
from priorlens.samplers.peaks import Peaks, peaks_of
from priorlens.samplers.protocol import Draws
from priorlens.samplers.spectrum import spectrum_of
from priorlens.samplers.stretches import WARM_UP, in_stretches, warming
from priorlens.samplers.subset_chains import favour, starts
from priorlens.samplers.whitened import Step, SubsetStep, Summary, TallStep, WideStep, sweep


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
        strength: Strength,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._dependence, self._rngs, self._cores = rows, dependence, rngs, cores
        tau, hyper = strength.tau, Hyper.of(strength)
        self._flat, self._warm = tau == FLAT, False
        z = rows.rotated.z if self._flat else rows.z
        self._level = rows.at_level(float(rows.rows.response.mean()))  # taken out, so that a large one costs no digits
        stack = dependence.stack(np.column_stack([rows.free, z, rows.rows.response - rows.free @ self._level]))
        self._summary = Summary(
            np.ascontiguousarray(stack.values.T), rows.free_size, stack.classes, int(stack.classes.max()) + 1
        )
        self._whitener, size = stack.whitener, z.shape[1]
        peaks = Peaks(np.zeros(1), 0.0) if isinstance(tau, Fixed) else peaks_of(spectrum_of(plain), strength)
        mixture = NoMixture() if prior.mixture is None or self._flat else prior.mixture
        self._steps: list[Step] = []
        self._states, self._phi = [], [0.5 + rng.standard_normal() for rng in rngs]
        for rng, centre in zip(rngs, cycle(peaks.centres), strict=False):
            local: Vector = rng.exponential(np.full(size, 2.0))
            shared = (hyper, peaks, mixture, local, float(plain.dof - self._flat * size))
            rivals = np.full((size, min(RIVALS, size)), -1, dtype=np.intp)
            self._steps.append(
                WideStep(*shared, plain.column_norms, rivals) if len(stack.values) < size else TallStep(*shared)
            )
            scale = tau.scale if isinstance(tau, Fixed) else math.exp(centre + rng.standard_normal())
            sigma = tau.ratio * scale if isinstance(tau, Tied) else strength.sigma or math.sqrt(plain.total / plain.dof)
            self._states.append(Kept(np.zeros((1, size)), np.array([sigma], float), np.array([scale], float), False))

        if prior.sparse:
            self.method, count = "subsets", len(stack.values)
            for chain, (subset, scale) in enumerate(starts(plain, strength, rngs)):
                self._steps[chain] = SubsetStep(hyper, subset, float(plain.dof), size > count)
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
