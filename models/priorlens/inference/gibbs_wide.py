"""Collapsed Gibbs for a Normal scale mixture, when there are more terms than rows. A sweep costs n²p."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled, vectorised
from priorlens.base.lapack import add_cross_product, rotate, tridiagonalise
from priorlens.base.linalg import copy
from priorlens.data.problem import Problem
from priorlens.inference.hyper import (
    Hyper,
    Spectrum,
    determinant_and_rss,
    draw_sigma,
    keep,
    log_marginal,
    next_pivot,
    slice_step,
)
from priorlens.priors.mixture import Mixture, draw_local

BLOCK = 256


class Wide(NamedTuple):
    """`columns` holds a column of A in each row."""

    columns: Matrix
    b: Vector
    floor: float
    dof: float


def prepare(problem: Problem) -> Wide:
    return Wide(np.ascontiguousarray(problem.a.T), problem.b, problem.floor, float(problem.dof))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Wide,
    hyper: Hyper,
    mixture: Mixture,
    local: Vector,
    scale: float,
    thin: int,
    kept: tuple[Matrix, Vector, Vector],
) -> None:
    """Fill `kept` (w, sigma, tau) with every `thin`-th state of the chain that starts at `local` and `scale`.

    Each sweep takes one reduction of the n×n matrix A Λ Aᵀ. From it come tau and sigma with w integrated
    out, and w by Bhattacharya, Chakraborty and Mallick (2016). Then come the local variances.
    """
    size, rows = data.columns.shape
    w, shortfall = np.empty(size), np.empty(rows)
    gram, betas = np.empty((rows, rows)), np.empty(rows)
    spectrum = Spectrum(np.empty(rows), np.zeros(rows), np.empty(rows), data.floor, data.dof)
    for step in range(thin * len(kept[1])):
        weighted_gram(data.columns, local, gram)
        tridiagonalise(gram, spectrum.diagonal, spectrum.beside, betas)
        copy(spectrum.b, data.b)
        rotate(gram, betas, spectrum.b, True)
        if hyper.scale == 0:
            scale = math.exp(slice_step(rng, log_marginal, math.log(scale), 2.0, (hyper, spectrum)))
        sigma = draw_sigma(rng, hyper, scale, data.dof, determinant_and_rss(spectrum, scale)[1])

        # Simulate data from the prior, then correct that w by the regression of what its data fall short.
        for i in range(rows):
            shortfall[i] = data.b[i] - sigma * rng.standard_normal()
        for j in range(size):
            w[j] = sigma * scale * math.sqrt(local[j]) * rng.standard_normal()
        np.subtract(shortfall, w @ data.columns, shortfall)
        rotate(gram, betas, shortfall, True)
        _solve(spectrum, scale, shortfall)
        rotate(gram, betas, shortfall, False)
        pull = data.columns @ shortfall
        for j in range(size):
            w[j] += scale * scale * local[j] * pull[j]

        draw_local(mixture, rng, w, sigma * scale, local)
        keep(kept, step, thin, w, sigma, scale)


@vectorised
def weighted_gram(columns: Matrix, weights: Vector, gram: Matrix) -> None:
    """The lower triangle of A diag(weights) Aᵀ, in blocks that stay in the processor's cache."""
    size, rows = columns.shape
    scaled = np.empty((BLOCK, rows))
    gram.fill(0.0)
    for start in range(0, size, BLOCK):
        count = min(BLOCK, size - start)
        for j in range(count):
            root, column = math.sqrt(weights[start + j]), columns[start + j]
            for i in range(rows):
                scaled[j, i] = root * column[i]
        add_cross_product(gram, scaled[:count])


@compiled
def _solve(spectrum: Spectrum, scale: float, x: Vector) -> None:
    """Overwrite x with (I + tau² T)⁻¹ x."""
    square = scale * scale
    pivots = np.empty(len(x))
    pivots[0] = 1 + square * spectrum.diagonal[0]
    for i in range(1, len(x)):
        link = square * spectrum.beside[i - 1]
        x[i] -= link / pivots[i - 1] * x[i - 1]
        pivots[i] = next_pivot(square * spectrum.diagonal[i], link, pivots[i - 1])
    x[-1] /= pivots[-1]
    for i in range(len(x) - 2, -1, -1):
        x[i] = (x[i] - square * spectrum.beside[i] * x[i + 1]) / pivots[i]
