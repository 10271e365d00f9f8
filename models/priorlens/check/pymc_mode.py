"""The mode of the PyMC model: `find_MAP` from zero, finished by Newton steps on the model's own derivatives.

Nothing here sees a solver's answer, or even alpha: only the prior, tau and the model's own parameters.
"""

import warnings
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

from priorlens.check.newton import Derivatives, finish_bounded, finish_smooth
from priorlens.check.pymc_models import reduced_mode_model, row_mode_model
from priorlens.data.standardised import Standardised
from priorlens.dependence import Groups
from priorlens.likelihoods import RowWiseLikelihood
from priorlens.likelihoods.base import Parameters
from priorlens.numerics.arrays import Vector
from priorlens.priors import PenalisedPrior
from priorlens.quadratic.problem import Problem

MAX_ITERATIONS = 3000
# With more unbounded variables than this, such as the intercepts of groups, no Hessian is stored.
MOST_DENSE = 300
# The graph is a few matrix products, which NumPy runs in less time than compiling them would take.
INTERPRETED = Mode(linker="py", optimizer="merge")


@dataclass(frozen=True)
class PyMCMode:
    """The mode on the fitted scale, the point where `find_MAP` stopped, and the work that each stage did."""

    w: Vector
    found: Vector
    iterations: int
    newton_steps: int


def reduced_mode(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float) -> PyMCMode:
    # Each variable is measured in the amount that moves the fit by one sigma. That changes no mode, and
    # spares the optimiser the columns' units.
    units = np.where(problem.column_norms > 0, problem.column_norms, 1.0) / sigma
    model = reduced_mode_model(problem, prior, sigma, scale, units)
    return _mode(model, prior, units, 0, len(problem.b), float(np.linalg.norm(problem.b)) / sigma, np.zeros(len(units)))


def row_mode(
    rows: Standardised,
    likelihood: RowWiseLikelihood,
    groups: Groups | None,
    parameters: Parameters,
    prior: PenalisedPrior,
    scale: float,
    near: Vector | None,
) -> PyMCMode:
    """Its `w` is θ. Where there may be several modes, it starts from the u and θ that are `near` the one wanted."""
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
    mode = _mode(model, prior, units, first + rows.free_size, len(own.y), size + float(np.abs(start).max()), start)
    return replace(mode, w=(mode.w + shift)[first:], found=(mode.found + shift)[first:])


def _mode(
    model: Any, prior: PenalisedPrior, units: Vector, free: int, rows: int, size: float, start: Vector
) -> PyMCMode:
    """The model's variables are `free` unbounded ones, and then w or else its positive and negative parts."""
    variables, terms = model.value_vars, len(units) - free
    split = "plus" in model.named_vars

    def parted(point: Vector) -> Vector:
        return np.concatenate([point[:free], np.maximum(point[free:], 0.0), np.maximum(-point[free:], 0.0)])

    starts = np.split(parted(start) if split else start, np.cumsum([each.type.shape[0] for each in variables])[:-1])
    with warnings.catch_warnings():
        # Its report of success means little either way. The answer is judged by the duality gap instead.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        result = pm.find_MAP(
            "L-BFGS-B",
            model=model,
            initvals={variable.name: value for variable, value in zip(variables, starts, strict=True)},
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            compile_kwargs={"mode": INTERPRETED},
            bounds=[(None, None)] * free + [(0, None)] * (2 * terms) if split else None,
            ftol=0,
            gtol=1e-12,
            maxiter=MAX_ITERATIONS,
            maxfun=2 * MAX_ITERATIONS,
        )
    found = np.concatenate([result.posterior[variable.name].values.ravel() for variable in variables])
    derivatives = _derivatives(model)

    def joined(point: Vector) -> Vector:
        return np.append(point[:free], point[free : free + terms] - point[free + terms :])

    if split:
        found = joined(found)
        # A stalled run leaves far more non-zero terms than the rows can support without a quadratic penalty.
        # The finish readmits any that it needs.
        kept, most = found[free:].copy(), 2 * min(rows, terms)
        if prior.penalty(1.0, 1.0).l2 == 0:
            kept[np.argsort(-np.abs(kept))[most:]] = 0.0
        dense = min(free, MOST_DENSE) + most + 1
        point, steps = finish_bounded(derivatives, parted(np.append(found[:free], kept)), free, size, dense)
        finished = joined(point)
    else:
        # With more terms than rows the Hessian is a multiple of I plus low rank in the coefficients' own units.
        # Columns in outsized units would ruin its condition there, so they are scaled down.
        own_units = units / np.maximum(units / (10 * np.median(units)), 1.0)
        finished, steps = finish_smooth(derivatives, found, own_units if terms > rows else np.ones(len(units)))
    return PyMCMode(finished / units, found / units, int(result.optimizer_result["nit"]), steps)


def _derivatives(model: Any) -> Derivatives:
    """The gradient of the model's negative log density, and its Hessian times a vector."""
    point, direction = pt.dvector("point"), pt.dvector("direction")
    ends = np.cumsum([0, *(variable.type.shape[0] for variable in model.value_vars)]).tolist()
    pieces = {
        variable: pt.specify_shape(point[start:stop], stop - start)
        for variable, (start, stop) in zip(model.value_vars, pairwise(ends), strict=True)
    }
    # As written, a sure row's log density is log(1 - 1). PyMC's own rewrites make it stable.
    loss = graph_replace(-rewrite_pregrad(model.logp(jacobian=False)), pieces)
    gradient = pt.grad(loss, point)
    product = pt.grad(pt.dot(gradient, direction), point)
    return Derivatives(
        pytensor.function([point], gradient, mode=INTERPRETED),
        pytensor.function([point, direction], product, mode=INTERPRETED, on_unused_input="ignore"),
    )
