"""A fit's model at fixed parameters, in units that suit an optimiser.

Nothing here sees a solver's answer, or even alpha: only the prior, tau and the model's own parameters.
"""

from typing import Any, NamedTuple

import numpy as np

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.mode.find_map import MAX_ITERATIONS, Found, Guide, exact_mode, run_find_map
from priorlens.mode.positive_parts import PositiveParts
from priorlens.mode.pymc_model import reduced_mode_model, row_mode_model
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Problem


class ModeModel(NamedTuple):
    """Its variables are `units` times a point less `shift`. The fitted scale's coefficients start at `first`."""

    model: Any
    guide: Guide
    units: Vector
    shift: Vector
    first: int = 0

    def _fitted(self, point: Vector) -> Vector:
        return np.asarray(point / self.units + self.shift)[self.first :]

    def exact(self) -> Found:
        """As `find_map` finds it, but judged by the caller."""
        shapes = {each.name: each.type.shape for each in self.model.value_vars}
        found = exact_mode(PositiveParts(self.model, shapes, {}), self.guide)
        return found._replace(mode=self._fitted(found.mode), stopped=self._fitted(found.stopped))

    def plain(self) -> Vector:
        """Where `pm.find_MAP` stops on the model as it is written, with its default tolerances."""
        return self._fitted(run_find_map(self.model, self.guide.start, maxfun=2 * MAX_ITERATIONS)[0])


def reduced_mode(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float) -> ModeModel:
    # Each variable is measured in the amount that moves the fit by one sigma. That changes no mode, and
    # spares the optimiser the columns' units.
    units = np.where(problem.column_norms > 0, problem.column_norms, 1.0) / sigma
    model = reduced_mode_model(problem, prior, sigma, scale, units)
    size, zero = float(np.linalg.norm(problem.b)) / sigma, np.zeros(len(units))
    return ModeModel(model, _guide(prior, units, len(units), len(problem.b), size, zero), units, zero)


def row_mode(
    rows: Standardised,
    likelihood: GLMLikelihood,
    groups: Groups | None,
    parameters: Parameters,
    prior: PenalisedPrior,
    scale: float,
    near: Vector | None,
) -> ModeModel:
    """Of θ. Where there may be several modes, it starts from the u and θ that are `near` the one wanted."""
    own, unit, level = rows.rows, float(likelihood.unit(parameters)), likelihood.level(rows.rows)
    # Each variable is measured in about the amount that the likelihood can tell.
    steepness = np.sqrt(np.mean(likelihood.curvature(own.y, own.offset + level, parameters, own.precisions)))
    steepness = (steepness if likelihood.convex else 1.0) / unit
    size, origin = float(np.sqrt(own.weight)), rows.at_level(level)
    of_groups = (
        np.empty(0)
        if groups is None
        else np.hypot(steepness * np.sqrt(groups.pooling.totals), 1 / parameters["group_sd"])
    )
    norms = np.append(np.full(rows.free_size, size), np.where(rows.column_norms > 0, rows.column_norms, 1.0))
    units, first = np.append(of_groups, steepness * norms), len(of_groups)
    shift = np.concatenate([np.zeros(first), origin, np.zeros(rows.z.shape[1])])
    start = np.zeros(len(units)) if near is None else (near - shift) * units
    model = row_mode_model(rows, likelihood, groups, parameters, prior, unit * scale, origin, units)
    guide = _guide(prior, units, rows.z.shape[1], len(own.y), size + float(np.abs(start).max()), start)
    return ModeModel(model, guide, units, shift, first)


def _guide(prior: PenalisedPrior, units: Vector, terms: int, rows: int, size: float, start: Vector) -> Guide:
    # With more terms than rows the Hessian is a multiple of I plus low rank in the coefficients' own units.
    # Columns in outsized units would ruin its condition there, so they are scaled down.
    own_units = units / np.maximum(units / (10 * np.median(units)), 1.0)
    return Guide(start, size, rows, prior.penalty(1.0, 1.0).l2 == 0, own_units if terms > rows else None)
