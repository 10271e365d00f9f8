"""The mode of the PyMC model: `find_MAP` from zero, finished by Newton steps on the model's own derivatives.

Nothing here sees a solver's answer, or even alpha: only the prior, sigma and tau.
"""

import warnings
from dataclasses import dataclass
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
from priorlens.likelihoods import Likelihood
from priorlens.numerics.arrays import Vector
from priorlens.priors import PenalisedPrior
from priorlens.quadratic.problem import Problem

MAX_ITERATIONS = 3000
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
    return _mode(model, prior, units, 0, len(problem.b), float(np.linalg.norm(problem.b)) / sigma)


def row_mode(rows: Standardised, likelihood: Likelihood, prior: PenalisedPrior, scale: float) -> PyMCMode:
    """Its `w` is θ."""
    size = float(np.sqrt(rows.weights.sum()))
    units = np.append(np.full(rows.free_size, size), np.where(rows.column_norms > 0, rows.column_norms, 1.0)) / 4
    return _mode(row_mode_model(rows, likelihood, prior, scale, units), prior, units, rows.free_size, len(rows.y), size)


def _mode(model: Any, prior: PenalisedPrior, units: Vector, free: int, rows: int, size: float) -> PyMCMode:
    """The model's variables are `free` unbounded ones, and then w or else its positive and negative parts."""
    variables, terms = model.value_vars, len(units) - free
    split = "plus" in model.named_vars
    with warnings.catch_warnings():
        # Its report of success means little either way. The answer is judged by the duality gap instead.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        result = pm.find_MAP(
            "L-BFGS-B",
            model=model,
            initvals={variable.name: np.zeros(variable.type.shape) for variable in variables},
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
        start = np.concatenate([found[:free], np.maximum(kept, 0.0), np.maximum(-kept, 0.0)])
        point, steps = finish_bounded(derivatives, start, free, size, free + most + 1)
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
