"""Running split HMC: its start, the warm-up that fits the stand-in and the steps, and short stretches on all cores."""

import math
from collections.abc import Callable

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.likelihoods import RowWiseLikelihood
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import Progress, blocks, in_threads, silent
from priorlens.priors import Prior
from priorlens.priors.normal import NoMixture
from priorlens.priors.strength import FLAT, Fixed, Strength
from priorlens.samplers.gibbs import STRETCH
from priorlens.samplers.hyper import Hyper
from priorlens.samplers.protocol import Draws
from priorlens.samplers.split_hmc import INNER_SWEEPS, Tally, Target, Tuning, columns_of, sweep_tall, sweep_wide

ROUNDS = (10, 10, 15, 15, 25, 25, 40)
MOST_STEPS = 48
ACCEPTANCE = 0.8
# With more terms than this for each row, the sweep in eta is the cheaper.
WIDE = 1.2


class RowChains:
    """Its draws' `w` is θ: the free coefficients, and then the penalised ones.

    `start` is a θ near the posterior, under a Normal prior of the sd `start_scale`.
    """

    method = "split-hmc"
    most_thin = math.inf

    def __init__(
        self,
        rows: Standardised,
        likelihood: RowWiseLikelihood,
        prior: Prior,
        strength: Strength,
        start: Vector,
        start_scale: float,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._kernel, self._hyper = rows, likelihood.kernel, Hyper.of(strength)
        self._rngs, self._cores, self._damping, self._flat = rngs, cores, strength.damping, strength.tau == FLAT
        free, (count, size) = rows.free_size, rows.z.shape
        self._rotated = prior.mixture is None or self._flat
        self._wide = not self._rotated and size > WIDE * count
        self._mixture = NoMixture() if prior.mixture is None or self._flat else prior.mixture
        eta = rows.eta(start)
        if self._rotated:
            start = np.append(start[:free], rows.svd.vt @ start[free:])
        penalised = rows.rotated.z if self._rotated else rows.svd.u if self._wide else rows.z
        self._x = np.ascontiguousarray(np.hstack([rows.free, penalised]).T)
        self._loadings = np.ascontiguousarray(rows.svd.vt.T * rows.svd.s) if self._wide else np.empty((0, 0))
        self._theta = [start.copy() for _ in rngs]
        self._local = [rng.exponential(2.0, len(start) - free) for rng in rngs]
        self._scale = [start_scale * math.exp(rng.standard_normal()) for rng in rngs]
        if isinstance(strength.tau, Fixed):
            self._scale = [float(strength.tau.scale)] * len(rngs)
        self._tuning, self._warm = Tuning(2, start_scale, 0.1, 1.0), False
        self._stand_in(eta, likelihood.slope(rows.y, eta), likelihood.curvature(rows.y, eta))

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            progress("warming up (the first run also compiles)", 0.0)
            self._warm_up()
        result = self._run(draws, thin, progress, watching=False)[0]
        return self._unrotated(result) if self._rotated else result

    def _stand_in(self, eta: Vector, slope: Vector, curvature: Vector) -> None:
        rows = self._rows
        pull, curvature = rows.weights * (slope + curvature * eta), rows.weights * (curvature + self._damping + 1e-12)
        self._target = Target(rows.y, rows.weights, self._damping, curvature, pull)
        self._columns = None if self._wide else columns_of(self._x, rows.free_size, self._target)

    def _warm_up(self) -> None:
        """The stand-in has the derivatives' posterior means. The steps are the fewest that mostly succeed."""
        pooled = np.zeros((3, len(self._rows.y))), np.zeros(3)
        for sweeps in ROUNDS:
            tallies = self._run(1, sweeps, silent, watching=True)[1]
            by_row, counts = sum(np.array(each[1:4]) for each in tallies), sum(each.counts for each in tallies)
            pooled = pooled[0] / 2 + by_row, pooled[1] / 2 + counts
            self._stand_in(*pooled[0] / pooled[1][0])
            # The share that is rejected falls as the square of the steps.
            rejected = 1 - np.asarray(counts)[1] / np.asarray(counts)[0]
            steps = self._tuning.steps * (2.0 if rejected > 0.7 else math.sqrt(max(rejected, 0.02) / (1 - ACCEPTANCE)))
            stretch = 2.0 / math.sqrt(2 + pooled[1][2] / pooled[1][0])
            # Given w, log tau is known to 1/√p. A stretch that moves it much less than that is seldom worth its cost.
            gain = stretch * math.sqrt(len(self._x))
            stretches = 4.0 if gain > 2.5 else 1.0 if gain > 1 else 0.1
            usual = float(np.sqrt(self._tuning.usual * np.median(self._scale)))
            self._tuning = Tuning(int(np.clip(math.ceil(steps - 0.2), 1, MOST_STEPS)), usual, stretch, stretches)
        self._warm = True

    def _run(self, draws: int, thin: int, progress: Progress, watching: bool) -> tuple[Draws, list[Tally]]:
        size, count = self._x.shape
        result = Draws.empty(len(self._rngs), draws, len(self._theta[0]))
        tallies = [Tally(watching, *np.zeros((3, count * watching)), np.zeros(3)) for _ in self._rngs]  # type: ignore[call-arg]
        cost = size**3 / 3 + (self._tuning.steps + 1) * count * (10 * size + 200)
        if self._wide:
            cost = INNER_SWEEPS * cost + (size**2 + 1e3) * len(self._loadings)
        for part in blocks(draws, int(STRETCH / cost) // thin):

            def advance(chain: int, part: slice = part) -> None:
                given = (
                    self._hyper,
                    self._mixture,
                    self._tuning,
                    self._theta[chain],
                    self._local[chain],
                    self._scale[chain],
                )
                kept = (result.w[chain, part], result.scale[chain, part], tallies[chain])
                sweep: Callable[..., None] = sweep_wide if self._wide else sweep_tall
                columns = (self._x, self._loadings) if self._wide else (self._columns,)
                sweep(self._rngs[chain], self._kernel, self._target, *columns, *given, thin, *kept)
                self._scale[chain] = float(kept[1][-1])

            in_threads(advance, range(len(self._rngs)), self._cores)
            progress("sampling" if thin == 1 else f"sampling on, {thin} sweeps a draw", part.stop / draws)
        return result, tallies

    def _unrotated(self, draws: Draws) -> Draws:
        """w = Vu. In directions that the data do not see, the prior is all there is; a flat one is left at zero."""
        free, vt = self._rows.free_size, self._rows.svd.vt
        theta = np.zeros((*draws.scale.shape, free + vt.shape[1]))

        def fill(chain: int) -> None:
            unseen = np.zeros((1, vt.shape[1]))
            if len(vt) < vt.shape[1] and not self._flat:
                unseen = draws.scale[chain, :, None] * self._rngs[chain].standard_normal(theta[chain, :, free:].shape)
            theta[chain, :, :free] = draws.w[chain, :, :free]
            theta[chain, :, free:] = unseen + (draws.w[chain, :, free:] - unseen @ vt.T) @ vt

        in_threads(fill, range(len(self._rngs)), self._cores)
        return draws._replace(w=theta)
