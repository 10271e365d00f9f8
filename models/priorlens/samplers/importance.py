"""Draws from a quadratic stand-in for a likelihood, and their correction by importance resampling."""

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
from priorlens.numerics.design import Coefficients, Design
from priorlens.numerics.factor import Factor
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


@dataclass(frozen=True)
class FromStandIn:
    """Its draws' `w` is in the user's units: the coefficients, and then the intercept."""

    normal: Sampler
    design: Design
    held: Parameters
    rng: np.random.Generator

    @property
    def method(self) -> str:
        return self.normal.method

    @property
    def most_thin(self) -> float:
        return self.normal.most_thin

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        found = self.normal.draw(draws, thin, progress)
        points = self.design.to_user(found.w.reshape(found.scale.size, -1), np.ones(found.scale.size), self.rng)
        held = {name: np.full(found.scale.shape, value) for name, value in self.held.items()}
        return found._replace(w=np.column_stack(points).reshape(*found.scale.shape, -1), parameters=held)

    @staticmethod
    def points(draws: Draws) -> Coefficients:
        return Coefficients(draws.w[..., :-1].reshape(draws.scale.size, -1), draws.w[..., -1].ravel())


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


@dataclass(frozen=True)
class Corrected:
    """`exact` gives the true log likelihood at each of some points and parameters, in one pass over the rows."""

    stand_in: Sampler
    local: Factor
    grid: ParameterGrid | None
    exact: Callable[[Coefficients, Parameters], Vector]
    rng: np.random.Generator
    way_out: str

    @property
    def method(self) -> str:
        return "subsets" if self.stand_in.method == "subsets" else "importance"

    @property
    def most_thin(self) -> float:
        return self.stand_in.most_thin

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        """Each chain is resampled in its own order, so that repeats show in the effective sample size."""
        found = self.stand_in.draw(draws, thin, progress)
        points, parameters, shape = FromStandIn.points(found), dict(found.parameters), found.scale.shape
        proposed = -self.local.mean_squared_error(*points) * self.local.weight / 2
        if (grid := self.grid) is not None:
            values = grid.quantile(self.rng.random(found.scale.size))
            parameters[grid.name] = values.reshape(shape)
            proposed += np.interp(np.log(values), grid.logs, grid.log_likelihood)
        progress("weighing the draws on every row", 0.0)
        ratios = self.exact(points, {name: values.ravel() for name, values in parameters.items()}) - proposed
        (weights,), (k,) = smoothed(ratios[None])
        if not (np.ptp(ratios) < EVEN or k <= pareto_limit(len(ratios))):
            raise InputError(
                f"The posterior is too far from its quadratic stand-in to be corrected: Pareto k is {k:.2f}, and the "
                f"limit is {pareto_limit(len(ratios)):.2f}. Some terms may rest on few events, or a given "
                f"penalty may be far too strong. {self.way_out}"
            )
        below = np.cumsum(weights.reshape(shape), axis=1)
        kept = np.array(
            [np.searchsorted(each, (np.arange(draws) + self.rng.random()) / draws * each[-1]) for each in below]
        )
        which = np.arange(len(kept))[:, None], kept
        parameters = {name: values[which] for name, values in parameters.items()}
        return found._replace(w=found.w[which], scale=found.scale[which], parameters=parameters)


def log_likelihoods(likelihood: GLMLikelihood, points: Coefficients, parameters: Parameters, rows: Rows) -> Vector:
    """Of these rows, at each point. Only a small block of rows × points is held at a time."""
    totals = np.zeros(len(points.coef))
    own = np.array([np.broadcast_to(parameters[name], len(totals)) for name in likelihood.parameters], float)
    own, coef = np.ascontiguousarray(own.reshape(-1, len(totals)).T), np.column_stack([*points, np.ones(len(totals))])
    for part in blocks(len(rows.y), BLOCK_ROWS):
        some = rows.take(part)
        observed = Observed(*map(np.ascontiguousarray, some[1:4]))
        columns = np.ascontiguousarray(np.vstack([some.x.T, np.ones(len(some.y)), some.offset]))
        _accumulate(likelihood.compiled(observed), observed, columns, np.ascontiguousarray(coef), own, totals)
    return totals


@compiled
def _accumulate(
    likelihood: CompiledLikelihood, rows: Observed, columns: Matrix, coef: Matrix, own: Matrix, totals: Vector
) -> None:
    etas = np.empty((BLOCK_DRAWS, len(rows.y)))
    for start in range(0, len(coef), BLOCK_DRAWS):
        count = min(BLOCK_DRAWS, len(coef) - start)
        np.dot(coef[start : start + count], columns, etas[:count])
        for k in range(count):
            totals[start + k] += log_likelihood(likelihood, rows, etas[k], own[start + k])
