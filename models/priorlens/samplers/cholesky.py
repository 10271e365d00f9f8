"""The Cholesky factor of AᵀA + diag(d), once per Gibbs sweep."""

import math

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import copy

# A pivot this far below its diagonal entry has lost half its digits to the Gram matrix.
SMALLEST_PIVOT = 1e-8
# Above this size LAPACK is the faster.
LAPACK_SIZE = 100


@lean
def factor_precision(a: Matrix, gram: Matrix, extra: Vector, lower: Matrix) -> None:
    """Overwrite `lower` with the factor of `gram` + diag(`extra`), where `gram` = AᵀA."""
    if not _accurately(gram, extra, lower):
        _by_rotations(a, extra, lower)


@lean
def try_factor(gram: Matrix, extra: Vector, lower: Matrix) -> bool:
    """The same without A. Says whether there is a factor, however few digits it has kept."""
    if _accurately(gram, extra, lower):
        return True
    for j in range(len(extra)):
        copy(lower[j], gram[j, : j + 1])
        lower[j, j] += extra[j]
    return cholesky(lower)


@lean
def _accurately(gram: Matrix, extra: Vector, lower: Matrix) -> bool:
    return _by_lapack(gram, extra, lower) if len(extra) > LAPACK_SIZE else _from_gram(gram, extra, lower)


@compiled
def _by_lapack(gram: Matrix, extra: Vector, lower: Matrix) -> bool:
    for j in range(len(extra)):
        copy(lower[j], gram[j, : j + 1])
        lower[j, j] += extra[j]
    accurate = cholesky(lower)
    for j in range(len(extra)):
        accurate &= lower[j, j] ** 2 > SMALLEST_PIVOT * gram[j, j]
    return accurate


@vectorised
def _from_gram(gram: Matrix, extra: Vector, lower: Matrix) -> bool:
    """Column by column, two columns and four rows at a time so that each load serves several products."""
    size = len(extra)
    for j in range(0, size, 2):
        k = min(j + 1, size - 1)
        first, second = lower[j, :j], lower[k, :j]
        jj = jk = kk = 0.0
        for c in range(j):
            jj += first[c] * first[c]
            jk += first[c] * second[c]
            kk += second[c] * second[c]
        pivot = gram[j, j] + extra[j] - jj
        if not pivot > SMALLEST_PIVOT * gram[j, j]:
            return False
        lower[j, j] = math.sqrt(pivot)
        if k == j:
            break
        over_j = 1 / lower[j, j]
        link = lower[k, j] = (gram[k, j] - jk) * over_j
        pivot = gram[k, k] + extra[k] - kk - link * link
        if not pivot > SMALLEST_PIVOT * gram[k, k]:
            return False
        lower[k, k] = math.sqrt(pivot)
        over_k = 1 / lower[k, k]
        for i in range(k + 1, size, 4):
            i1, i2, i3 = min(i + 1, size - 1), min(i + 2, size - 1), min(i + 3, size - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for c in range(j):
                a0 += lower[i, c] * first[c]
                a1 += lower[i1, c] * first[c]
                a2 += lower[i2, c] * first[c]
                a3 += lower[i3, c] * first[c]
                b0 += lower[i, c] * second[c]
                b1 += lower[i1, c] * second[c]
                b2 += lower[i2, c] * second[c]
                b3 += lower[i3, c] * second[c]
            for row, along_j, along_k in ((i, a0, b0), (i1, a1, b1), (i2, a2, b2), (i3, a3, b3)):
                lower[row, j] = (gram[row, j] - along_j) * over_j
                lower[row, k] = (gram[row, k] - along_k - lower[row, j] * link) * over_k
    return True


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
