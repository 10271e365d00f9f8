"""Switching terms between shrunk and free, with every coefficient integrated out.

Under a heavy-tailed prior a shrunk coefficient keeps its variance small and a small variance keeps it shrunk,
so Gibbs steps alone take hundreds of sweeps to let a term in. These Metropolis moves do it in one.
"""

import math

import numpy as np

from priorlens.base.arrays import Matrix, Vector
from priorlens.base.jit import compiled, vectorised
from priorlens.base.lapack import invert
from priorlens.base.linalg import dot
from priorlens.inference.hyper import Hyper
from priorlens.priors.mixture import Mixture, draw_heavy_tail, log_local

# A term is free if its prior variance is over this multiple of its sampling variance.
FREE = 1.0
# The log of that multiple is proposed from an Exponential of this mean.
REACH = 2.0
# Beyond this multiple, taking a term's variance back out would cancel too many digits. Gibbs steps reach it.
LARGEST = 1e6


@compiled
def jump_locals(
    rng: np.random.Generator,
    columns: Matrix,
    b: Vector,
    floor: float,
    dof: float,
    hyper: Hyper,
    mixture: Mixture,
    scale: float,
    local: Vector,
    gram: Matrix,
) -> None:
    """Offer each shrunk term a large variance, and each free one a draw from the prior. `gram` is kept up."""
    square = scale * scale
    inverse = square * gram
    for i in range(len(b)):
        inverse[i, i] += 1.0
    if not invert(inverse):
        return
    solved = np.empty(len(b))
    rss = floor + _product(inverse, b, solved)
    for j in range(len(local)):
        # The term's precision and score given all the others, that is, with its own variance taken out.
        information = _product(inverse, columns[j], solved)
        score = dot(solved, b)
        kept = 1 - square * local[j] * information
        if not (kept > 0.1 / LARGEST and information > 0):
            continue
        unit = square * information / kept
        explained = score * score / (information * kept)
        entering = local[j] * unit < FREE
        proposal = (
            FREE / unit * math.exp(REACH * rng.standard_exponential()) if entering else draw_heavy_tail(mixture, rng)
        )
        large = proposal if entering else local[j]
        if (proposal * unit < FREE) == entering or large * unit > LARGEST:
            continue
        new_rss = rss + explained * (1 / (1 + proposal * unit) - kept)
        gain = -math.log((1 + proposal * unit) * kept) / 2
        gain -= (new_rss - rss) / (2 * hyper.sigma**2) if hyper.sigma > 0 else dof / 2 * math.log(new_rss / rss)
        prior_over_proposal = log_local(mixture, large, 1.0) + math.log(REACH) + math.log(large * unit / FREE) / REACH
        if gain + (prior_over_proposal if entering else -prior_over_proposal) > -rng.standard_exponential():
            change = proposal - local[j]
            _add_outer(inverse, -square * change / (1 + square * change * information), solved)
            _add_outer(gram, change, columns[j])
            local[j], rss = proposal, new_rss


@vectorised
def _product(matrix: Matrix, x: Vector, out: Vector) -> float:
    """Overwrite `out` with Mx for a symmetric M, and give xᵀMx."""
    size = len(x)
    out.fill(0.0)
    for i in range(0, size - 3, 4):
        x0, x1, x2, x3 = x[i], x[i + 1], x[i + 2], x[i + 3]
        for k in range(size):
            out[k] += x0 * matrix[i, k] + x1 * matrix[i + 1, k] + x2 * matrix[i + 2, k] + x3 * matrix[i + 3, k]
    for i in range(size - size % 4, size):
        for k in range(size):
            out[k] += x[i] * matrix[i, k]
    return dot(out, x)


@vectorised
def _add_outer(matrix: Matrix, factor: float, x: Vector) -> None:
    for i in range(len(x)):
        multiple = factor * x[i]
        for k in range(len(x)):
            matrix[i, k] += multiple * x[k]
