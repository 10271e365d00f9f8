"""Running split HMC: its start, the warm-up that fits the stand-in and the steps, and short stretches on all cores."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.prior import Prior
from priorlens.distributions.prior_normal import NoMixture
from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior, Tied
from priorlens.numerics.arrays import Array, Single, Vector
from priorlens.numerics.threads import Progress, in_threads
from priorlens.samplers.chains import Draws, in_stretches, latent_every, warming
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.quadratic_approx import Target, columns_of
from priorlens.samplers.split_hmc import Chain, Kept, Tally, Tuning, sweep_tall, sweep_wide
from priorlens.samplers.split_hmc_aux import Own
from priorlens.samplers.split_hmc_variants import Plan, plans_for
from priorlens.solvers.glm_loss import GLMLoss

ROUNDS = (10, 10, 15, 15, 25, 25, 40)
MOST_STEPS = 48
ACCEPTANCE = 0.8
# If one kick leaves fewer rejections than this, the stand-in is tried with none.
KICKLESS = 0.08
# Columns of more values than this are read in single precision, while eta's parts are within so many sds of the noise.
SINGLE_VALUES, SINGLE_SIZE = 50_000, 5000.0


class Start(NamedTuple):
    """A θ near the posterior: the minimum of this loss under a Normal prior with this tau."""

    loss: GLMLoss
    theta: Vector
    scale: float


def target_of(loss: GLMLoss, damping: float, eta: Vector, slope: Vector, curvature: Vector) -> Target:
    rows, groups = loss.rows, loss.groups
    grouping = (rows.group, 0) if groups is None else (groups.pooling.codes, len(groups.levels))
    return Target(Observed.of(rows), rows.offset, *grouping, damping, eta, slope, curvature)


class RowChains:
    """Its draws' `w` is θ: the free coefficients, and then the penalised ones."""

    method = "split-hmc"
    most_thin = math.inf

    def __init__(
        self,
        rows: Standardised,
        prior: Prior,
        scale_prior: ScalePrior,
        start: Start,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        loss, likelihood, tau = start.loss, start.loss.likelihood, scale_prior.tau
        self._rows, self._loss, self._hyper = rows, loss, Hyperprior.of(scale_prior)
        self._rngs, self._cores, self._damping, self._flat = rngs, cores, scale_prior.damping, tau == FLAT
        self._observed = Observed.of(rows.rows)
        self._kernel = likelihood.compiled(self._observed)
        free, count = rows.free_size, len(rows.z)
        self._rotated = prior.mixture is None or self._flat
        self._mixture = NoMixture() if prior.mixture is None or self._flat else prior.mixture
        at = loss.settled(rows.eta(start.theta))
        theta = np.append(start.theta[:free], rows.svd.vt @ start.theta[free:]) if self._rotated else start.theta
        self._names, own = list(loss.parameters), np.array([*loss.parameters.values()], dtype=float)
        self._chains = [
            Chain(theta.copy(), at.u.copy(), rng.exponential(2.0, len(theta) - free), own.copy()) for rng in rngs
        ]
        self._scale = [start.scale * math.exp(rng.standard_normal()) for rng in rngs]
        if isinstance(tau, Fixed | Tied):
            self._scale = [float(tau.scale if isinstance(tau, Fixed) else own[0] / tau.ratio)] * len(rngs)
        moving = np.flatnonzero([name not in likelihood.fixed for name in self._names])
        origin, spread = np.log(own[moving]), np.eye(len(moving)) / math.sqrt(count)
        precision = rows.rows.weight / float(rows.rows.weights.sum())
        self._own = Own(likelihood.width_parameter is not None, precision, moving, origin, origin, spread, False, 4)
        self._tuning, self._warm = Tuning(2, start.scale, 0.1, 1.0, 0, False), False
        slope, curvature = loss.derivatives(at.eta)
        self._plans = plans_for(rows, prior, scale_prior, loss, self._rotated, curvature * start.scale**2)
        self._follow(self._plans[0])
        self._stand_in(theta, at.eta, slope / rows.rows.weights, curvature / rows.rows.weights)

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            self._warm_up(warming(progress))
        if afresh := self._is_too_slow(thin):
            self._follow(self._plans[-1])
            self._fit_columns(self._chains[0].theta)
            self._warm_up(warming(progress))
        result = self._run(draws, 1 if afresh else thin, progress, watching=False)[0]._replace(afresh=afresh)
        return self._unrotated(result) if self._rotated else result

    def _follow(self, plan: Plan) -> None:
        rows, self._plan = self._rows, plan
        self._x = (rows.rotated if self._rotated else replace(rows, z=rows.svd.u) if plan.wide else rows).columns
        self._loadings = np.ascontiguousarray(rows.svd.vt.T * rows.svd.s) if plan.wide else np.empty((0, 0))
        self._tuning = self._tuning._replace(steps=2, inner=plan.inner, diagonal=plan.diagonal)

    def _is_too_slow(self, thin: int) -> bool:
        """Beside the full Gaussian, which seldom needs more than two kicks and two sweeps a draw."""
        return self._plan.diagonal and thin * self._plan.cost(self._tuning.steps) > 2 * self._plans[-1].cost(2)

    def _stand_in(self, theta: Vector, eta: Vector, slope: Vector, curvature: Vector) -> None:
        rows = self._rows.rows
        curvature = np.maximum(curvature, 0.0) + self._damping + 1e-12 * rows.precisions
        weighted = (rows.weights * (slope - self._damping * eta), rows.weights * curvature)
        self._target = target_of(self._loss, float(self._damping), eta, *weighted)
        self._fit_columns(theta)

    def _fit_columns(self, theta: Vector) -> None:
        """A diagonal stand-in has the likelihood's gradient at this θ."""
        if self._plan.wide:
            return
        columns = columns_of(self._x, self._rows.free_size, self._target, self._plan.diagonal)
        squares = columns.gram[0] if columns.diagonal else columns.gram.diagonal()
        if columns.diagonal:
            columns.pull[:] = self._x @ self._target.slope + squares * theta
        # Rounding moves the log likelihood by about 1e-7 times the size of eta's parts, in units of the noise.
        unit = float(self._chains[0].own[0]) if self._own.has_sigma else 1.0
        is_safe = squares @ theta**2 < (SINGLE_SIZE * unit) ** 2 and 1e-12 < unit < 1e12 and not self._target.groups
        is_scaled = self._rows.layout.standardize and self._rows.layout.scales is None and not self._flat
        if is_safe and is_scaled and self._x.size > SINGLE_VALUES:
            columns = columns._replace(single=self._single)
        self._columns = columns

    @cached_property
    def _single(self) -> Single:
        return self._x.astype(np.float32)

    def _warm_up(self, progress: Progress) -> None:
        """The stand-in has the derivatives' posterior means. The steps are the fewest that mostly succeed."""
        pooled, history = (np.zeros((3, len(self._observed.y))), np.zeros(3)), []
        fewest = 0
        for sweeps in ROUNDS:
            was, (draws, tallies) = self._tuning.steps, self._run(sweeps, 1, progress, watching=True)
            by_row, counts = sum(np.array(each[1:4]) for each in tallies), sum(each.counts for each in tallies)
            pooled = pooled[0] / 2 + by_row, pooled[1] / 2 + counts
            self._stand_in(draws.w.mean(axis=(0, 1)), *pooled[0] / pooled[1][0])
            # The share that is rejected falls as the square of the steps.
            rejected = 1 - np.asarray(counts)[1] / np.asarray(counts)[0]
            steps = self._tuning.steps * (2.0 if rejected > 0.7 else math.sqrt(max(rejected, 0.02) / (1 - ACCEPTANCE)))
            if self._tuning.steps == 1 and rejected < KICKLESS and len(self._observed.y) > 50 * len(self._x):
                steps = 0.0
            if rejected > (0.35 if self._tuning.steps else 1 - ACCEPTANCE) and sweeps > ROUNDS[0]:
                fewest = self._tuning.steps + 1
            stretch = 2.0 / math.sqrt(2 + max(pooled[1][2], 0.0) / pooled[1][0])
            # Given w, log tau is known to 1/√p. A stretch that moves it much less than that is seldom worth its cost.
            gain = stretch * math.sqrt(len(self._x))
            stretches = 4.0 if gain > 2.5 else 1.0 if gain > 1 else 0.1
            usual = float(np.sqrt(self._tuning.usual * np.median(self._scale)))
            steps = int(np.clip(math.ceil(steps - 0.2), min(fewest, MOST_STEPS), MOST_STEPS))
            self._tuning = self._tuning._replace(steps=steps, usual=usual, stretch=stretch, stretches=stretches)
            if self._tuning.steps == was == 0 and not len(self._own.moving):
                break  # the stand-in is all but exact
            if len(self._own.moving):
                history.append(np.log([draws.parameters[self._names[k]].ravel() for k in self._own.moving]))
                self._fit_proposal(np.hstack(history[len(history) // 2 :]), known=len(history) >= 4)
        self._own, self._warm = self._own._replace(tries=2 if len(self._observed.y) > 100 else 4), True

    def _fit_proposal(self, logs: Array, known: bool) -> None:
        earlier = self._own.root @ self._own.root.T
        root = np.linalg.cholesky(np.atleast_2d(np.cov(logs)) + earlier / 20)
        self._own = self._own._replace(centre=logs.mean(axis=1), root=root, known=known)

    def _run(self, draws: int, thin: int, progress: Progress, watching: bool) -> tuple[Draws, list[Tally]]:
        count, chains, groups = len(self._observed.y), len(self._rngs), self._target.groups
        every = draws if watching else latent_every(chains * draws, groups)
        thetas, scales = np.empty((chains, draws, len(self._chains[0].theta))), np.empty((chains, draws))
        own, latent = np.empty((chains, draws, len(self._names))), np.empty((chains, -(-draws // every), groups))
        tallies = [Tally(watching, *np.zeros((3, count * watching)), np.zeros(3)) for _ in self._rngs]  # type: ignore[call-arg]
        cost = self._plan.cost(self._tuning.steps, 1 + self._own.tries * bool(self._names), groups)
        sweep: Callable[..., None] = sweep_wide if self._plan.wide else sweep_tall
        columns = (self._x, self._loadings) if self._plan.wide else (self._columns,)
        given = (self._kernel, self._target, *columns, self._hyper, self._mixture, self._tuning, self._own)

        def advance(chain: int, part: slice) -> None:
            kept = Kept(thetas[chain, part], scales[chain, part], own[chain, part], latent[chain], part.start, every)
            sweep(self._rngs[chain], *given, self._chains[chain], self._scale[chain], thin, kept, tallies[chain])
            self._scale[chain] = float(kept.scale[-1])

        in_stretches(advance, chains, draws, thin, cost, self._cores, progress)
        parameters = {name: own[..., k].copy() for k, name in enumerate(self._names)}
        return Draws(thetas, scales, parameters, latent=latent if groups else None), tallies

    def _unrotated(self, draws: Draws) -> Draws:
        """w = Vu. In directions that the data do not see, the prior is all there is; a flat one is left at zero."""
        free, vt = self._rows.free_size, self._rows.svd.vt
        theta = np.zeros((*draws.scale.shape, free + vt.shape[1]))
        widths = draws.scale * self._loss.likelihood.unit(draws.parameters)

        def fill(chain: int) -> None:
            unseen = np.zeros((1, vt.shape[1]))
            if len(vt) < vt.shape[1] and not self._flat:
                unseen = widths[chain, :, None] * self._rngs[chain].standard_normal(theta[chain, :, free:].shape)
            theta[chain, :, :free] = draws.w[chain, :, :free]
            theta[chain, :, free:] = unseen + (draws.w[chain, :, free:] - unseen @ vt.T) @ vt

        in_threads(fill, range(len(self._rngs)), self._cores)
        return draws._replace(w=theta)
