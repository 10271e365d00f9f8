"""Draws from a quadratic approximation of a likelihood, and their correction by importance resampling (Rubin 1988).

The prior is the same in both, so a draw's weight is its true likelihood over its approximate one. The weights are
Pareto-smoothed (Vehtari and others 2024), and refused if their tail is too heavy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import CompiledLikelihood, GLMLikelihood, Observed, log_likelihood
from priorlens.errors import InputError
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.jit import compiled
from priorlens.numerics.pareto import pareto_limit, smoothed
from priorlens.numerics.threads import Progress, blocks
from priorlens.samplers.chains import Draws, Sampler

BLOCK_ROWS, BLOCK_DRAWS = 2048, 32
GRID_POINTS = 256
# In log density below the peak.
NEGLIGIBLE = 20
# Weights whose logarithms differ by less than this have no tail to fit.
EVEN = 0.5
IN_MEMORY = "Fit it in memory, where no approximation is used."


class ApproximationError(InputError):
    """The draws of a quadratic approximation cannot be corrected."""


class ParameterGrid(NamedTuple):
    """A proposal for the likelihood's parameter: its log likelihood and posterior `cdf` at evenly spaced `logs`."""

    name: str
    logs: Vector
    log_likelihood: Vector
    cdf: Vector

    def quantile(self, share: Vector | float) -> Vector:
        return np.asarray(np.exp(np.interp(share, self.cdf, self.logs)))


def parameter_grid(
    name: str, guess: float, log_likelihood_at: Callable[[Vector], Vector], likelihood: GLMLikelihood
) -> ParameterGrid:
    """Narrow the grid until the parameter's posterior fills a quarter of it. Each round is one pass over the rows.

    A round keeps the points that have mass and their two neighbours, so it cannot lose a peak between points.
    """
    densities = likelihood.compiled(Observed(*np.ones((3, 1))))
    logs = math.log(guess) + np.linspace(-15, 35, GRID_POINTS)
    while True:
        found = log_likelihood_at(np.exp(logs))
        logp = found + [densities.log_prior(each) for each in np.exp(logs)[:, None]]
        with_mass = np.flatnonzero(logp >= logp.max() - NEGLIGIBLE)
        first, last = max(with_mass[0] - 1, 0), min(with_mass[-1] + 1, GRID_POINTS - 1)
        if last - first > GRID_POINTS / 4:
            cdf = cumulative_trapezoid(np.exp(logp - logp.max()), logs, initial=0)
            return ParameterGrid(name, logs, found, cdf / cdf[-1])
        logs = np.linspace(logs[first], logs[last], GRID_POINTS)


@dataclass
class ImportanceResampler(Sampler):
    """Its θ is in the user's units.

    The `proposal` samples under the `approximate` log likelihood, which was made at the auxiliary parameters `held`.
    `exact` gives the true log likelihood at each of some draws, in one pass over the rows.
    """

    proposal: Sampler
    to_user: Callable[[Draws], Coefficients]
    approximate: Callable[[Coefficients], Vector]
    held: Parameters
    grid: ParameterGrid | None
    exact: Callable[[Coefficients, Parameters], Vector]
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.method = self.proposal.method if self.proposal.method in ("subsets", "blocks") else "importance"
        self.max_thin = self.proposal.max_thin

    def warm_up(self, progress: Progress) -> None:
        self.proposal.warm_up(progress)

    def switch_method(self, thin: int, progress: Progress) -> bool:
        return self.proposal.switch_method(thin, progress)

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        """Each chain is resampled in its own order, so that repeats show in the effective sample size."""
        proposed = self.proposal.finish(self.proposal.run_chains(draws, thin, progress))
        points, shape = self.to_user(proposed), proposed.scale.shape
        parameters = {name: np.full(proposed.scale.size, value) for name, value in self.held.items()}
        log_proposal = self.approximate(points)
        if self.grid is not None:
            values = parameters[self.grid.name] = self.grid.quantile(self.rng.random(proposed.scale.size))
            log_proposal += np.interp(np.log(values), self.grid.logs, self.grid.log_likelihood)
        progress("weighing the draws on every row", 0.0)
        ratios = self.exact(points, parameters) - log_proposal
        (weights,), (k,) = smoothed(ratios[None])
        if not (np.ptp(ratios) < EVEN or k <= pareto_limit(len(ratios))):
            raise ApproximationError(
                f"The posterior is too far from its quadratic approximation to be corrected: Pareto k is {k:.2f}, and "
                f"the limit is {pareto_limit(len(ratios)):.2f}. Some terms may rest on few events, or a given "
                f"penalty may be far too strong. {IN_MEMORY}"
            )
        kept = np.empty(shape, np.intp)
        for chain, cumulative in enumerate(np.cumsum(weights.reshape(shape), axis=1)):
            systematic = (np.arange(draws) + self.rng.random()) / draws
            kept[chain] = chain * draws + np.searchsorted(cumulative, systematic * cumulative[-1])
        parameters = {name: values[kept] for name, values in parameters.items()}
        scales = None if proposed.blocks is None else proposed.blocks.reshape(kept.size, -1)[kept]
        return Draws(np.column_stack(points)[kept], proposed.scale.ravel()[kept], parameters, blocks=scales)


def log_likelihoods(likelihood: GLMLikelihood, points: Coefficients, parameters: Parameters, rows: Rows) -> Vector:
    """Of these rows, at each point. Only a small block of rows × points is held at a time."""
    totals = np.zeros(len(points.coef))
    aux_params = np.array([np.broadcast_to(parameters[name], len(totals)) for name in likelihood.parameters], float)
    aux_params = np.ascontiguousarray(aux_params.reshape(-1, len(totals)).T)
    coef = np.column_stack([*points, np.ones(len(totals))])
    for part in blocks(len(rows.y), BLOCK_ROWS):
        some = rows.take(part)
        observed = Observed(*map(np.ascontiguousarray, some[1:4]))
        columns = np.ascontiguousarray(np.vstack([some.x.T, np.ones(len(some.y)), some.offset]))
        _accumulate(likelihood.compiled(observed), observed, columns, np.ascontiguousarray(coef), aux_params, totals)
    return totals


@compiled
def _accumulate(
    likelihood: CompiledLikelihood, rows: Observed, columns: Matrix, coef: Matrix, aux_params: Matrix, totals: Vector
) -> None:
    etas = np.empty((BLOCK_DRAWS, len(rows.y)))
    for start in range(0, len(coef), BLOCK_DRAWS):
        count = min(BLOCK_DRAWS, len(coef) - start)
        np.dot(coef[start : start + count], columns, etas[:count])
        for k in range(count):
            totals[start + k] += log_likelihood(likelihood, rows, etas[k], aux_params[start + k])
