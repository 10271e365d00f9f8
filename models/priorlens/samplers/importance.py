"""Draws from a quadratic stand-in for a likelihood, and their correction by importance resampling."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit

from priorlens.base.errors import InputError
from priorlens.data.rows import Rows
from priorlens.likelihoods.base import Parameters
from priorlens.likelihoods.row_wise import Kernel, Observed, RowWiseLikelihood, log_likelihood
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.pareto import pareto_limit, smoothed
from priorlens.numerics.threads import Progress, blocks
from priorlens.quadratic.design import Design, Points
from priorlens.quadratic.factor import Factor
from priorlens.samplers.protocol import Draws, Sampler

BLOCK_ROWS, BLOCK_DRAWS = 2048, 32
GRID_POINTS, GRID_ROUNDS = 41, 4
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
    def points(draws: Draws) -> Points:
        return Points(draws.w[..., :-1].reshape(draws.scale.size, -1), draws.w[..., -1].ravel())


class OwnGrid(NamedTuple):
    """A proposal for the likelihood's own parameter: at some of its `logs`, its log likelihood and its distribution."""

    name: str
    logs: Vector
    heights: Vector
    below: Vector

    @property
    def median(self) -> float:
        return math.exp(np.interp(0.5, self.below, self.logs))


def own_grid(name: str, guess: float, heights: Callable[[Vector], Vector], likelihood: RowWiseLikelihood) -> OwnGrid:
    """The grid closes in on the parameter's posterior, at the coefficients for which `heights` is."""
    logs, kernel = math.log(guess) + np.linspace(-5, 35, GRID_POINTS), likelihood.kernel(Observed(*np.ones((3, 1))))
    found, shares = heights(np.exp(logs)), expit(np.linspace(-9, 9, GRID_POINTS))
    for rounds_left in reversed(range(GRID_ROUNDS)):
        fine = np.interp(np.linspace(0, len(logs) - 1, 40 * len(logs)), np.arange(len(logs)), logs)
        between = np.interp(fine, logs, found)
        density = between + [kernel.log_prior(each) for each in np.exp(fine)[:, None]]
        below = cumulative_trapezoid(np.exp(density - density.max()), fine, initial=0)
        grid = OwnGrid(name, fine, between, below / below[-1])
        if rounds_left:  # more points where the mass is, and halfway from there to each point's neighbours
            quantiles = np.interp(shares, grid.below, fine)
            places = np.interp(quantiles, logs, np.arange(len(logs)))
            halves = np.interp(np.concatenate([places - 0.5, places + 0.5]).round(1), np.arange(len(logs)), logs)
            more = np.setdiff1d(np.append(quantiles, halves), logs)
            order = np.argsort(logs := np.append(logs, more))
            logs, found = logs[order], np.append(found, heights(np.exp(more)))[order]
    return grid


@dataclass(frozen=True)
class Corrected:
    """`heights` gives the true log likelihood at each of some points and parameters, in one pass over the rows."""

    stand_in: Sampler
    local: Factor
    own: OwnGrid | None
    heights: Callable[[Points, Parameters], Vector]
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
        if (own := self.own) is not None:
            logs = np.interp(self.rng.random(found.scale.size), own.below, own.logs)
            parameters[own.name], proposed = (
                np.exp(logs).reshape(shape),
                proposed + np.interp(logs, own.logs, own.heights),
            )
        progress("weighing the draws on every row", 0.0)
        ratios = self.heights(points, {name: values.ravel() for name, values in parameters.items()}) - proposed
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


def log_likelihoods(likelihood: RowWiseLikelihood, points: Points, parameters: Parameters, rows: Rows) -> Vector:
    """Of these rows, at each point. Only a small block of rows × points is held at a time."""
    totals = np.zeros(len(points.coef))
    own = np.array([np.broadcast_to(parameters[name], len(totals)) for name in likelihood.parameters], float)
    own, coef = np.ascontiguousarray(own.reshape(-1, len(totals)).T), np.column_stack([*points, np.ones(len(totals))])
    for part in blocks(len(rows.y), BLOCK_ROWS):
        some = rows.take(part)
        observed = Observed(*map(np.ascontiguousarray, some[1:4]))
        columns = np.ascontiguousarray(np.vstack([some.x.T, np.ones(len(some.y)), some.offset]))
        _add_heights(likelihood.kernel(observed), observed, columns, np.ascontiguousarray(coef), own, totals)
    return totals


@compiled
def _add_heights(kernel: Kernel, rows: Observed, columns: Matrix, coef: Matrix, own: Matrix, totals: Vector) -> None:
    etas = np.empty((BLOCK_DRAWS, len(rows.y)))
    for start in range(0, len(coef), BLOCK_DRAWS):
        count = min(BLOCK_DRAWS, len(coef) - start)
        np.dot(coef[start : start + count], columns, etas[:count])
        for k in range(count):
            totals[start + k] += log_likelihood(kernel, rows, etas[k], own[start + k])
