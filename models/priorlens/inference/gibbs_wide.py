"""Collapsed Gibbs for a Normal scale mixture, when there are more terms than rows. A sweep costs n²p."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled
from priorlens.base.linalg import add_multiple, dot
from priorlens.data.problem import Problem
from priorlens.inference.hyper import Hyper, Spectrum, draw_sigma, log_marginal, slice_step, weighted_rss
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

    Each sweep takes one eigendecomposition of the n×n matrix A Λ Aᵀ. From it come tau and sigma with w
    integrated out, and w by Bhattacharya, Chakraborty and Mallick (2016). Then come the local variances.
    """
    size, rows = data.columns.shape
    w, shortfall = np.empty(size), np.empty(rows)
    for step in range(thin * len(kept[1])):
        eigenvalues, vectors = np.linalg.eigh(_weighted_gram(data.columns, local))
        eigenvalues = np.maximum(eigenvalues, 0.0)
        spectrum = Spectrum(eigenvalues, (data.b @ vectors) ** 2, data.floor, data.dof)
        if hyper.scale == 0:
            scale = math.exp(slice_step(rng, log_marginal, math.log(scale), 2.0, (hyper, spectrum)))
        sigma = draw_sigma(rng, hyper, scale, data.dof, weighted_rss(spectrum, scale))

        # Simulate data from the prior, then correct that w by the regression of what its data fall short.
        for i in range(rows):
            shortfall[i] = data.b[i] - sigma * rng.standard_normal()
        for j in range(size):
            w[j] = sigma * scale * math.sqrt(local[j]) * rng.standard_normal()
            add_multiple(shortfall, -w[j], data.columns[j])
        solved = vectors @ (shortfall @ vectors / (eigenvalues + 1 / (scale * scale)))
        for j in range(size):
            w[j] += local[j] * dot(data.columns[j], solved)

        draw_local(mixture, rng, w, sigma * scale, local)
        if (step + 1) % thin == 0:
            kept[0][step // thin], kept[1][step // thin], kept[2][step // thin] = w, sigma, scale


@compiled
def _weighted_gram(columns: Matrix, weights: Vector) -> Matrix:
    """A diag(weights) Aᵀ, in blocks that stay in the processor's cache."""
    size, rows = columns.shape
    gram, scaled = np.zeros((rows, rows)), np.empty((BLOCK, rows))
    for start in range(0, size, BLOCK):
        block = columns[start : start + BLOCK]
        for j in range(len(block)):
            for i in range(rows):
                scaled[j, i] = weights[start + j] * block[j, i]
        gram += block.T @ scaled[: len(block)]
    return gram
