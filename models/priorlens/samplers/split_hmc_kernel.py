"""The kernel of `split_hmc`: its start, and the warm-up that fits the quadratic approximation and tunes the moves."""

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
from priorlens.distributions.scale_mixture import Mixture
from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior, Tied
from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.term_priors import TermPriors
from priorlens.numerics.threads import Progress, in_threads
from priorlens.samplers.chains import Chain, Draws, Kernel, Trace
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.quadratic_approx import Target, columns_of
from priorlens.samplers.split_hmc import HMCState, Tuning, empty_tally, sweep_tall, sweep_wide
from priorlens.samplers.split_hmc_aux import AuxProposal
from priorlens.samplers.split_hmc_variants import Variant, variants_for
from priorlens.solvers.glm_loss import GLMLoss

ROUNDS = (10, 10, 15, 15, 25, 25, 40)
MOST_STEPS = 48
ACCEPTANCE = 0.8
# If one kick leaves fewer rejections than this, it is tried with none: 1.8 times as fast at 100,000 × 20.
KICKLESS = 0.08
# Columns of more values than this are read in single precision, while eta's parts are within so many sds of the noise.
# That makes a logistic fit at 100,000 × 20 1.5 times as fast.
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


def _with_priors_free(rows: Standardised, start: Start, priors: TermPriors) -> tuple[Standardised, Start]:
    own, shared = rows.z[:, priors.places], priors.others(rows.z.shape[1])
    free, w = np.split(start.theta, [rows.free_size])
    shifted = rows.rows._replace(offset=rows.rows.offset + own @ priors.means)
    theta = np.concatenate([free, w[priors.places] - priors.means, w[shared]])
    rows = replace(rows, rows=shifted, free=np.hstack([rows.free, own]), z=np.ascontiguousarray(rows.z[:, shared]))
    return rows, Start(replace(start.loss, rows=shifted), theta, start.scale)


class SplitHMC(Kernel[HMCState]):
    """Its θ is as in `Standardised`. Under a Normal or flat prior, the chains run on the singular vectors.

    Terms that have `priors` of their own are measured from their means, and run among the free ones.
    """

    method = "split-hmc"

    def __init__(
        self,
        rows: Standardised,
        prior: Prior,
        scale_prior: ScalePrior,
        start: Start,
        priors: TermPriors,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._priors = priors
        if priors.size:
            rows, start = _with_priors_free(rows, start, priors)
        loss, likelihood = start.loss, start.loss.likelihood
        self._rows, self._loss, self._scale_prior, self.cores = rows, loss, scale_prior, cores
        self._likelihood = likelihood.compiled(Observed.of(rows.rows))
        self._mixture: Mixture = NoMixture()
        if prior.mixture is not None and scale_prior.tau != FLAT:
            self._mixture = prior.mixture
        self._is_rotated = isinstance(self._mixture, NoMixture)

        free, theta = rows.free_size, start.theta
        at = loss.profiled(rows.eta(theta))
        if self._is_rotated:
            theta = np.append(theta[:free], rows.svd.vt @ theta[free:])
        self.size, self.latent_size, self.aux_names = len(theta), len(at.u), list(loss.parameters)
        aux_params = np.array([*loss.parameters.values()], dtype=float)
        self.chains = []
        for rng in rngs:
            state = HMCState(theta.copy(), at.u.copy(), rng.exponential(2.0, len(theta) - free), empty_tally(0))
            scale = start.scale * math.exp(rng.standard_normal())
            if isinstance(scale_prior.tau, Fixed):
                scale = float(scale_prior.tau.scale)
            elif isinstance(scale_prior.tau, Tied):
                scale = float(aux_params[0] / scale_prior.tau.ratio)
            self.chains.append(Chain(rng, scale, aux_params.copy(), state))

        moving = np.flatnonzero([name not in likelihood.fixed for name in self.aux_names])
        self._proposal = AuxProposal(
            has_sigma=likelihood.width_parameter is not None,
            precision=rows.rows.weight / float(rows.rows.weights.sum()),
            moving=moving,
            origin=np.log(aux_params[moving]),
            centre=np.log(aux_params[moving]),
            root=np.eye(len(moving)) / math.sqrt(len(rows.z)),
            known=False,
            tries=4,
        )
        self._tuning = Tuning(steps=2, usual=start.scale, rescale_sd=0.1, rescalings=1.0, inner=0, diagonal=False)
        slope, curvature = loss.derivatives(at.eta)
        self._variants = variants_for(rows, prior, scale_prior, loss, self._is_rotated, curvature * start.scale**2)
        self._use(self._variants[0])
        self._approximate(theta, at.eta, slope / rows.rows.weights, curvature / rows.rows.weights)

    def sweep_cost(self) -> float:
        factors = 1 + self._proposal.tries if self.aux_names else 1
        return self._variant.cost(self._tuning.steps, factors, self.latent_size)

    def advance(self, chain: Chain[HMCState], thin: int, trace: Trace) -> None:
        sweep: Callable[..., None] = sweep_wide if self._variant.wide else sweep_tall
        columns = (self._x, self._loadings) if self._variant.wide else (self._columns,)
        model = (self._likelihood, self._target, *columns, Hyperprior.of(self._scale_prior), self._mixture)
        sweep(chain.rng, *model, self._tuning, self._proposal, chain.state, chain.aux_params, chain.scale, thin, trace)

    def warm_up(self, progress: Progress) -> None:
        """After each round, the approximation takes the derivatives' posterior means, and the moves are tuned."""
        count = len(self._rows.z)
        by_row, counts = np.zeros((3, count)), np.zeros(3)
        history: list[Matrix] = []
        fewest = 0
        for sweeps in ROUNDS:
            self._start_tallies(count)
            draws = self.run_chains(sweeps, 1, progress)
            tallies = [chain.state.tally for chain in self.chains]
            latest = np.sum([tally.counts for tally in tallies], axis=0)
            # Earlier rounds count for half as much at each.
            by_row = by_row / 2 + np.sum([tally.by_row for tally in tallies], axis=0)
            counts = counts / 2 + latest
            self._approximate(draws.theta.mean(axis=(0, 1)), *by_row / counts[0])

            tried, rejected = self._tuning.steps, 1 - latest[1] / latest[0]
            if rejected > (0.35 if tried else 1 - ACCEPTANCE) and sweeps > ROUNDS[0]:
                fewest = tried + 1
            self._tune_steps(rejected, fewest)
            self._tune_rescaling(max(counts[2], 0.0) / counts[0])
            if len(self._proposal.moving):
                history.append(np.log([draws.parameters[self.aux_names[k]].ravel() for k in self._proposal.moving]))
                self._tune_proposal(np.hstack(history[len(history) // 2 :]), known=len(history) >= 4)
            elif self._tuning.steps == tried == 0:
                break  # the approximation is all but exact
        self._start_tallies(0)
        self._proposal = self._proposal._replace(tries=2 if count > 100 else 4)

    def switch_method(self, thin: int, progress: Progress) -> bool:
        """From a diagonal Gaussian to the full one, which seldom needs more than two kicks and two sweeps a draw."""
        full = self._variants[-1]
        if not self._variant.diagonal or thin * self._variant.cost(self._tuning.steps) <= 2 * full.cost(2):
            return False
        self._use(full)
        self._fit_columns(self.chains[0].state.theta)
        self.warm_up(progress)
        return True

    def finish(self, draws: Draws) -> Draws:
        if self._is_rotated:
            draws = self._unrotated(draws)
        if not self._priors.size:
            return draws
        free, own, w = np.split(draws.theta, [self._rows.free_size - self._priors.size, self._rows.free_size], axis=-1)
        return draws._replace(theta=np.dstack([free, self._priors.merged(w, own)]))

    def _unrotated(self, draws: Draws) -> Draws:
        """w = Vu. In directions that the data do not see, the prior is all there is; a flat one is left at zero."""
        free, vt = self._rows.free_size, self._rows.svd.vt
        theta = np.zeros((*draws.scale.shape, free + vt.shape[1]))
        widths = draws.scale * self._loss.likelihood.unit(draws.parameters)

        def fill(k: int) -> None:
            unseen = np.zeros((1, vt.shape[1]))
            if len(vt) < vt.shape[1] and self._scale_prior.tau != FLAT:
                unseen = widths[k, :, None] * self.chains[k].rng.standard_normal(theta[k, :, free:].shape)
            theta[k, :, :free] = draws.theta[k, :, :free]
            theta[k, :, free:] = unseen + (draws.theta[k, :, free:] - unseen @ vt.T) @ vt

        in_threads(fill, range(len(self.chains)), self.cores)
        return draws._replace(theta=theta)

    def _use(self, variant: Variant) -> None:
        rows, self._variant = self._rows, variant
        if variant.wide:
            self._x = replace(rows, z=rows.svd.u).columns
            self._loadings = np.ascontiguousarray(rows.svd.vt.T * rows.svd.s)
        else:
            self._x = rows.rotated.columns if self._is_rotated else rows.columns
        self._tuning = self._tuning._replace(steps=2, inner=variant.inner, diagonal=variant.diagonal)

    def _approximate(self, theta: Vector, eta: Vector, slope: Vector, curvature: Vector) -> None:
        """Expand the log likelihood about eta, given its derivatives for one observation of each row."""
        rows, damping = self._rows.rows, float(self._scale_prior.damping)
        curvature = np.maximum(curvature, 0.0) + damping + 1e-12 * rows.precisions
        slope = slope - damping * eta
        target = target_of(self._loss, damping, eta, rows.weights * slope, rows.weights * curvature)
        sigma = float(self._loss.likelihood.unit(self._loss.parameters))
        self._target = target._replace(priors=self._priors, sigma=sigma)
        self._fit_columns(theta)

    def _fit_columns(self, theta: Vector) -> None:
        """A diagonal approximation has the likelihood's gradient at this θ."""
        if self._variant.wide:
            return
        self._columns = columns_of(self._x, self._rows.free_size, self._target, self._variant.diagonal)
        if self._variant.diagonal:
            self._columns.xty[:] = self._x @ self._target.slope + self._columns.gram[0] * theta
        if self._x.size > SINGLE_VALUES and self._single_is_safe(theta):
            self._columns = self._columns._replace(single=self._single)

    def _single_is_safe(self, theta: Vector) -> bool:
        """Rounding moves the log likelihood by about 1e-7 times the size of eta's parts, in units of the noise."""
        layout, gram = self._rows.layout, self._columns.gram
        if not layout.standardize or layout.scales is not None or self._scale_prior.tau == FLAT or self.latent_size:
            return False
        squares = gram[0] if self._variant.diagonal else gram.diagonal()
        unit = float(self.chains[0].aux_params[0]) if self._proposal.has_sigma else 1.0
        return bool(squares @ theta**2 < (SINGLE_SIZE * unit) ** 2 and 1e-12 < unit < 1e12)

    @cached_property
    def _single(self) -> Single:
        return self._x.astype(np.float32)

    def _start_tallies(self, rows: int) -> None:
        for chain in self.chains:
            chain.state = chain.state._replace(tally=empty_tally(rows))

    def _tune_steps(self, rejected: float, fewest: int) -> None:
        """The fewest kicks that mostly succeed. The share that is rejected falls as the square of their number."""
        tried = self._tuning.steps
        if tried == 1 and rejected < KICKLESS and len(self._rows.z) > 50 * len(self._x):
            wanted = 0.0
        elif rejected > 0.7:
            wanted = 2.0 * tried
        else:
            wanted = tried * math.sqrt(max(rejected, 0.02) / (1 - ACCEPTANCE))
        self._tuning = self._tuning._replace(steps=min(max(math.ceil(wanted - 0.2), fewest), MOST_STEPS))

    def _tune_rescaling(self, curvature: float) -> None:
        """Given w, log tau is known to 1/√p. A rescaling that moves it much less than that is seldom worth its cost."""
        sd = 2.0 / math.sqrt(2 + curvature)
        gain = sd * math.sqrt(len(self._x))
        if gain > 2.5:
            rescalings = 4.0
        elif gain > 1:
            rescalings = 1.0
        else:
            rescalings = 0.1
        usual = float(np.sqrt(self._tuning.usual * np.median([chain.scale for chain in self.chains])))
        self._tuning = self._tuning._replace(usual=usual, rescale_sd=sd, rescalings=rescalings)

    def _tune_proposal(self, logs: Matrix, known: bool) -> None:
        earlier = self._proposal.root @ self._proposal.root.T
        root = np.linalg.cholesky(np.atleast_2d(np.cov(logs)) + earlier / 20)
        self._proposal = self._proposal._replace(centre=logs.mean(axis=1), root=root, known=known)
