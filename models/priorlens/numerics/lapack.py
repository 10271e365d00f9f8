"""BLAS and LAPACK routines for compiled code, which numba's own np.linalg does not offer.

They are SciPy's, bound by name so that their callers can be cached. Arrays are C-ordered, so what Fortran
calls the upper triangle is the lower one here.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.jit import compiled


def _bind(library: str, name: str, arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"priorlens_{name}", address)
    return types.ExternalFunction(f"priorlens_{name}", types.void(*[types.voidptr] * arguments))


_dgemm = _bind("blas", "dgemm", 13)
_sgemm = _bind("blas", "sgemm", 13)
_dgeqrt = _bind("lapack", "dgeqrt", 9)
_dpotrf = _bind("lapack", "dpotrf", 5)
_dpotri = _bind("lapack", "dpotri", 5)
_dsytrd = _bind("lapack", "dsytrd", 10)
_UPPER, _PLAIN, _TRANSPOSED = (np.array([ord(letter)], np.uint8) for letter in "UNT")
_ONE, _SINGLE_ONE = np.ones(1), np.ones(1, np.float32)


@compiled
def cross_product_buffer(gram: Matrix | Single) -> Any:
    """A buffer of as many rows as suit `add_cross_product` with this `gram`, each padded to start on a cache line."""
    line = 64 // gram.itemsize
    rows, width = 4 * _strip(len(gram)), (len(gram) + line - 1) // line * line
    storage = np.zeros(rows * width + line, gram.dtype)
    skip = line - np.int64(storage.ctypes.data) // gram.itemsize % line
    return storage[skip : skip + rows * width].reshape(rows, width)


@compiled
def _strip(size: int) -> int:
    return 16 * (1 + size // 256)


@compiled
def add_cross_product(gram: Matrix | Single, rows: Matrix | Single) -> None:
    """Add rowsᵀ rows to the lower triangle of `gram`. `rows` are the first of a `cross_product_buffer`.

    It goes in strips because OpenBLAS multiplies small matrices in place. That makes a Lasso fit at 150 × 5,000 from
    1.3 to 1.6 times as fast as one product does.
    """
    sizes = np.array((0, 0, len(rows), rows.shape[1], len(gram)), np.int32)
    m, n, k, stride, order = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes, sizes[3:].ctypes, sizes[4:].ctypes
    plain, transposed, strip = _PLAIN.ctypes, _TRANSPOSED.ctypes, _strip(len(gram))
    for start in range(0, len(gram), strip):
        sizes[0] = min(start + strip, len(gram))
        sizes[1] = sizes[0] - start
        part, out = rows[0, start:].ctypes, gram[start].ctypes
        if gram.itemsize == 8:
            _dgemm(plain, transposed, m, n, k, _ONE.ctypes, rows.ctypes, stride, part, stride, _ONE.ctypes, out, order)
        else:
            one = _SINGLE_ONE.ctypes
            _sgemm(plain, transposed, m, n, k, one, rows.ctypes, stride, part, stride, one, out, order)


@compiled
def householder(columns: Matrix) -> None:
    """Overwrite the lower triangle with Rᵀ, where `columns`ᵀ = QR. SciPy's own wrapper holds the interpreter lock."""
    size, count = columns.shape
    work, sizes = np.empty((2, 32 * size)), np.array((count, size, min(size, 32), 0), np.int32)
    m, n, block, status = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes, sizes[3:].ctypes
    _dgeqrt(m, n, block, columns.ctypes, m, work[0].ctypes, block, work[1].ctypes, status)


@compiled
def cholesky(matrix: Matrix) -> bool:
    """Overwrite the lower triangle with its Cholesky factor. Says whether it was positive definite."""
    if len(matrix) == 0:
        return True
    numbers = np.array((len(matrix), 0), np.int32)
    _dpotrf(_UPPER.ctypes, numbers.ctypes, matrix.ctypes, numbers.ctypes, numbers[1:].ctypes)
    return bool(numbers[1] == 0)


@compiled
def invert(matrix: Matrix) -> bool:
    """Overwrite a symmetric matrix, given by its lower triangle, with its whole inverse. Says whether it could."""
    if not cholesky(matrix):
        return False
    numbers = np.array((len(matrix), 0), np.int32)
    _dpotri(_UPPER.ctypes, numbers.ctypes, matrix.ctypes, numbers.ctypes, numbers[1:].ctypes)
    for i in range(len(matrix)):
        for k in range(i):
            matrix[k, i] = matrix[i, k]
    return bool(numbers[1] == 0)


@compiled
def tridiagonalise(matrix: Matrix, diagonal: Vector, off_diagonal: Vector, betas: Vector) -> None:
    """Write a symmetric matrix as Q T Qᵀ. T goes into the two diagonals, and Q into `matrix` and `betas`."""
    work = np.empty(32 * len(matrix))
    numbers = np.array((len(matrix), len(work), 0), np.int32)
    n, storage, status = numbers.ctypes, numbers[1:].ctypes, numbers[2:].ctypes
    _dsytrd(
        _UPPER.ctypes,
        n,
        matrix.ctypes,
        n,
        diagonal.ctypes,
        off_diagonal.ctypes,
        betas.ctypes,
        work.ctypes,
        storage,
        status,
    )


@compiled
def rotate(matrix: Matrix, betas: Vector, x: Vector, transposed: bool) -> None:
    """Overwrite x with Qx or Qᵀx, for the Q that `tridiagonalise` left: a product of Householder reflections."""
    for step in range(len(x) - 1):
        i = len(x) - 2 - step if transposed else step
        along = x[i]
        for k in range(i):
            along += matrix[i + 1, k] * x[k]
        along *= betas[i]
        x[i] -= along
        for k in range(i):
            x[k] -= along * matrix[i + 1, k]
