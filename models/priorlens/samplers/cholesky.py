"""The Cholesky factor of AᵀA + diag(d), once per Gibbs sweep."""

import math

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import copy

# A pivot this far below its diagonal entry has lost half its digits to the Gram matrix.
SMALLEST_PIVOT = 1e-8


@lean
def factor_precision(a: Matrix, gram: Matrix, extra: Vector, lower: Matrix) -> None:
    """Overwrite `lower` with the factor of `gram` + diag(`extra`), where `gram` = AᵀA."""
    is_accurate = try_factor(gram, extra, lower)
    for j in range(len(extra)):
        is_accurate &= lower[j, j] ** 2 > SMALLEST_PIVOT * gram[j, j]
    if not is_accurate:
        _by_rotations(a, extra, lower)


@lean
def try_factor(gram: Matrix, extra: Vector, lower: Matrix) -> bool:
    """`factor_precision` without A. Says whether there is a factor, however few digits it has kept."""
    for j in range(len(extra)):
        copy(lower[j], gram[j, : j + 1])
        lower[j, j] += extra[j]
    return cholesky(lower)


@vectorised
def _by_rotations(a: Matrix, extra: Vector, lower: Matrix) -> None:
    """Rotate the rows of A into diag(√extra). Slower, but it does not square the condition number."""
    size = len(extra)
    upper, row = np.zeros((size, size)), np.empty(size)
    for k in range(size):
        upper[k, k] = math.sqrt(extra[k])
    for i in range(len(a)):
        copy(row, a[i])
        for k in range(size):
            if row[k] != 0:
                length = math.hypot(upper[k, k], row[k])
                cos, sin = upper[k, k] / length, row[k] / length
                for c in range(k, size):
                    upper[k, c], row[c] = cos * upper[k, c] + sin * row[c], cos * row[c] - sin * upper[k, c]
    for j in range(size):
        for k in range(j + 1):
            lower[j, k] = upper[k, j]
