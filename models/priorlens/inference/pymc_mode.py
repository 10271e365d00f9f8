"""The mode of the PyMC model: `find_MAP` from zero, finished by Newton steps on the model's own derivatives.

Nothing here sees a solver's answer, or even alpha: only the prior, sigma and tau.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

from priorlens.base.arrays import Vector
from priorlens.data.problem import Problem
from priorlens.inference.newton import Derivatives, finish_bounded, finish_smooth
from priorlens.inference.pymc_models import mode_model
from priorlens.priors import PenalisedPrior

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


def pymc_mode(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float) -> PyMCMode:
    # Each variable is measured in the amount that moves the fit by one sigma. That changes no mode, and
    # spares the optimiser the columns' units.
    units = np.where(problem.column_norms > 0, problem.column_norms, 1.0) / sigma
    model = mode_model(problem, prior, sigma, scale, units)
    variables = model.value_vars
    split = len(variables) == 2
    start = {variable.name: np.zeros(problem.size) for variable in variables}
    with warnings.catch_warnings():
        # Its report of success means little either way. The answer is judged by the duality gap instead.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        result = pm.find_MAP(
            "L-BFGS-B",
            model=model,
            initvals=start,
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            compile_kwargs={"mode": INTERPRETED},
            bounds=[(0, None)] * (2 * problem.size) if split else None,
            ftol=0,
            gtol=1e-12,
            maxiter=MAX_ITERATIONS,
            maxfun=2 * MAX_ITERATIONS,
        )
    parts = [result.posterior[variable.name].values.ravel() for variable in variables]
    derivatives = _derivatives(model)
    size = float(np.linalg.norm(problem.b)) / sigma
    if split:
        found = parts[0] - parts[1]
        # A stalled run leaves far more non-zero terms than the rows can support without a quadratic penalty.
        # The finish readmits any that it needs.
        kept, most = found.copy(), 2 * len(problem.b)
        if prior.penalty(1.0, 1.0).l2 == 0:
            kept[np.argsort(-np.abs(found))[most:]] = 0.0
        point, steps = finish_bounded(derivatives, np.maximum(np.append(kept, -kept), 0.0), size, most + 1)
        finished = point[: problem.size] - point[problem.size :]
    else:
        found = parts[0]
        # With more terms than rows the Hessian is a multiple of I plus low rank in the coefficients' own units.
        # Columns in outsized units would ruin its condition there, so they are scaled down.
        own_units = units / np.maximum(units / (10 * np.median(units)), 1.0)
        finished, steps = finish_smooth(derivatives, found, own_units if problem.wide else np.ones(problem.size))
    return PyMCMode(finished / units, found / units, int(result.optimizer_result["nit"]), steps)


def _derivatives(model: Any) -> Derivatives:
    """The gradient of the model's negative log density, and its Hessian times a vector."""
    point, direction = pt.dvector("point"), pt.dvector("direction")
    size = model.value_vars[0].type.shape[0]
    pieces = {
        variable: pt.specify_shape(point[index * size : (index + 1) * size], size)
        for index, variable in enumerate(model.value_vars)
    }
    loss = graph_replace(-model.logp(jacobian=False), pieces)
    gradient = pt.grad(loss, point)
    product = pt.grad(pt.dot(gradient, direction), point)
    return Derivatives(
        pytensor.function([point], gradient, mode=INTERPRETED),
        pytensor.function([point, direction], product, mode=INTERPRETED, on_unused_input="ignore"),
    )
