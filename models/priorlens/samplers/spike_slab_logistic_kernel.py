"""Running the chains of `logistic_subsets`: a warm-up fits the stand-in, and finds whether it is worth using."""

import math

import numpy as np
from scipy.special import softmax

from priorlens.data.standardised import Standardised
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress
from priorlens.samplers.chains import Draws, in_stretches, latent_every, warming
from priorlens.samplers.hyperparameters import Hyperprior
from priorlens.samplers.quadratic_approx import Position
from priorlens.samplers.spike_slab import jumps_for
from priorlens.samplers.spike_slab_kernel import favour, starts
from priorlens.samplers.spike_slab_logistic import Plan, sweep, weighted
from priorlens.samplers.split_hmc import Kept
from priorlens.samplers.split_hmc_kernel import Start, target_of
from priorlens.samplers.sweep_operator import cross_of

TRIED_ROWS = 100_000
ROUNDS = (20, 30, 40, 40)
# The stand-in takes this share of the sweeps if it is accepted at least so often.
SHARE, USEFUL = 0.9, 0.15


class LogisticSubsetChains:
    """Its draws' `w` is θ, as in `Standardised`. `plain` is the least-squares problem of the same rows."""

    method = "subsets"
    most_thin = math.inf

    def __init__(
        self,
        rows: Standardised,
        plain: Problem,
        scale_prior: ScalePrior,
        start: Start,
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._rows, self._loss, self._hyper = rows, start.loss, Hyperprior.of(scale_prior)
        self._rngs, self._cores, self._warm = rngs, cores, False
        self._observed, (count, size) = Observed.of(rows.rows), rows.z.shape
        self._x = rows.columns
        self._subsets, self._scale = map(list, zip(*starts(plain, scale_prior, rngs), strict=True))
        at = start.loss.settled(rows.eta(start.theta))
        self._positions = [Position(start.theta.copy(), at.u.copy(), at.eta.copy()) for _ in rngs]
        self._own = [np.array([start.loss.parameters.get("group_sd", 1.0)], float) for _ in rngs]
        z = plain.a.T @ plain.b / np.maximum(plain.column_norms, 1e-300) / math.sqrt(plain.total / plain.dof)
        chance = softmax(np.minimum(np.abs(z), 8.0) * 1.5) * 0.8 + 0.2 / size
        picking = (min(2 * size, TRIED_ROWS // count), chance, np.cumsum(chance), np.where(z < 0, -1.0, 1.0))
        self._plan = Plan(rows.free_size, 0.0, jumps_for(size, count), *picking)
        self._may_stand_in = start.loss.groups is None and count > 2 * size
        self._stand_in(start.theta[None])

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        if not self._warm:
            self._run(1, 2, warming(progress))  # which brings θ into line with the members
            for sweeps in ROUNDS:
                self._plan = self._plan._replace(share=self._may_stand_in * SHARE * 0.8)
                found, accepted = self._run(sweeps, 1, warming(progress))
                if self._may_stand_in:
                    self._stand_in(found.w[:, sweeps // 4 :: 2].reshape(-1, len(self._x)))
            self._plan, self._warm = self._plan._replace(share=SHARE * (accepted > USEFUL)), True
        return self._run(draws, thin, progress)[0]

    def _stand_in(self, thetas: Matrix) -> None:
        """With the means of eta and its derivatives over these."""
        rows, loss = self._rows.rows, self._loss
        eta, slope, curvature = sum(
            np.array([each, *loss.derivatives(each)]) for each in map(self._rows.eta, thetas)
        ) / len(thetas)  # type: ignore[misc]
        self._target = target_of(loss, 0.0, eta, slope, curvature)
        fixed = weighted(self._x, self._plan.free, self._target, curvature, eta - rows.offset + slope / curvature, 1.0)
        self._fixed = fixed._replace(data=cross_of(*fixed.data[:2], 0.0, 0.0, self._may_stand_in))

    def _run(self, draws: int, thin: int, progress: Progress) -> tuple[Draws, float]:
        (size, count), chains, groups = self._x.shape, len(self._rngs), self._target.groups
        every, likelihood = latent_every(chains * draws, groups), self._loss.likelihood.compiled(self._observed)
        thetas, scales, sds = np.empty((chains, draws, size)), np.empty((chains, draws)), np.empty((chains, draws, 1))
        latent, accepted = np.empty((chains, -(-draws // every), groups)), np.zeros(chains)

        def advance(chain: int, part: slice) -> None:
            kept = Kept(thetas[chain, part], scales[chain, part], sds[chain, part], latent[chain], part.start, every)
            given = (likelihood, self._target, self._x, self._fixed, self._hyper, self._plan)
            state = (self._subsets[chain], self._positions[chain], self._own[chain], self._scale[chain])
            accepted[chain] += sweep(self._rngs[chain], *given, *state, thin, kept) * (part.stop - part.start) / draws
            self._scale[chain] = float(kept.scale[-1])

        cost = count * (size * min(size, count) + 1e3 + 100 * self._plan.tries) + 1e3 * size
        in_stretches(advance, chains, draws, thin, cost, self._cores, progress)
        favour(self._subsets, thetas[..., self._plan.free :])
        parameters = {"group_sd": sds[..., 0]} if groups else {}
        return Draws(thetas, scales, parameters, latent=latent if groups else None), float(accepted.mean())
