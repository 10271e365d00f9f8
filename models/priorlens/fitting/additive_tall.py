"""An additive GLM of very many rows, which are visited only a few times and not at every sweep.

As in streamed.py, the Normal sweep samples a quadratic approximation, and one more pass weighs its draws.
"""

from functools import partial

import numpy as np

from priorlens.data.basis import Basis
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.threads import blocks, serial_blas, silent
from priorlens.samplers.additive_kernel import AdditiveKernel
from priorlens.samplers.chains import Draws
from priorlens.samplers.importance import BLOCK_ROWS, ImportanceResampler, log_likelihoods, parameter_grid

# The approximation is moved to the mean of a short run so many times.
ROUNDS, DRAWS = 3, 50


def resampler(model: AdditiveModel, kernel: AdditiveKernel, rng: np.random.Generator) -> ImportanceResampler:
    likelihood, parameters, grid = model.likelihood, dict(model.pilot.parameters), None
    assert isinstance(likelihood, GLMLikelihood) and model.over_rows is not None
    over_rows = model.over_rows

    def exact(points: Coefficients, parameters: Parameters) -> Vector:
        return np.asarray(
            np.sum(over_rows(partial(_log_likelihoods, model.basis, likelihood, points, parameters)), axis=0)
        )

    def at_last_draw(name: str, values: Vector) -> Vector:
        return exact(Coefficients(*(np.repeat(each[-1:], len(values), axis=0) for each in points)), {name: values})

    for turn in range(ROUNDS):
        points = kernel.finish(kernel.run_chains(DRAWS, 2, silent)).as_coefficients()
        for name in parameters.keys() - likelihood.fixed.keys() if turn else ():
            grid = parameter_grid(name, parameters[name], partial(at_last_draw, name), likelihood)
            parameters[name] = float(grid.quantile(0.5))
        problem = model.loss.quadratic(model.to_fitted(points.mean, None)[None], parameters)
        kernel.approximate(problem)

    def approximate(points: Coefficients) -> Vector:
        thetas = (
            model.to_fitted(Coefficients(coef[None], intercept[None]), None)
            for coef, intercept in zip(*points, strict=True)
        )
        return np.array([theta @ (problem.xty - problem.times(theta) / 2) for theta in thetas])

    return ImportanceResampler(kernel, Draws.as_coefficients, approximate, parameters, grid, exact, rng)


def _log_likelihoods(
    basis: Basis, likelihood: GLMLikelihood, points: Coefficients, parameters: Parameters, rows: Rows
) -> Vector:
    totals = np.zeros(len(points.coef))
    with serial_blas():  # in a worker too, whose neighbours have the other cores
        for part in blocks(len(rows.y), BLOCK_ROWS):
            some = rows.take(part)
            totals += log_likelihoods(likelihood, points, parameters, some._replace(x=basis.expand(some.x).to_dense()))
    return totals
