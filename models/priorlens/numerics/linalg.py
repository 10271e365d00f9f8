"""Dense linear algebra for compiled loops, where a call into BLAS would cost more than the arithmetic."""

import math

import numpy as np

from priorlens.numerics.arrays import Array, Indices, Matrix, Single, Vector
from priorlens.numerics.jit import compiled, vectorised


@vectorised
def dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@vectorised
def one_norm(w: Vector) -> float:
    total = 0.0
    for j in range(len(w)):
        total += abs(w[j])
    return total


@vectorised
def count_nonzero(w: Vector) -> int:
    count = 0
    for j in range(len(w)):
        count += w[j] != 0
    return count


@vectorised
def copy(y: Vector | Single, x: Vector | Single) -> None:
    """y[:] = x, which takes numba seconds to compile."""
    for i in range(len(x)):
        y[i] = x[i]


@vectorised
def add_multiple(y: Vector, factor: float, x: Vector) -> None:
    """y += factor x."""
    for i in range(len(x)):
        y[i] += factor * x[i]


@vectorised
def solve_lower(lower: Matrix, x: Vector) -> None:
    """Overwrite x with L⁻¹x, where L is the leading len(x) rows of `lower`."""
    for i in range(len(x)):
        total = 0.0
        for k in range(i):
            total += lower[i, k] * x[k]
        x[i] = (x[i] - total) / lower[i, i]


@vectorised
def solve_lower_transposed(lower: Matrix, x: Vector) -> None:
    """Overwrite x with L⁻ᵀx, where L is the leading len(x) rows of `lower`."""
    for i in range(len(x) - 1, -1, -1):
        row = lower[i]
        solved = x[i] / row[i]
        x[i] = solved
        for k in range(i):
            x[k] -= solved * row[k]


@compiled
def product(left: Array | Single, right: Array | Single, out: Array | Single) -> None:
    """By BLAS. A `lean` function cannot call np.dot itself, and numba compiles each other spelling of it anew."""
    np.dot(left, right, out)


@compiled
def log_product(values: Vector) -> float:
    """One logarithm serves many factors."""
    total, running = 0.0, 1.0
    for value in values:
        running *= value
        if not 1e-100 < running < 1e100:
            total, running = total + math.log(running), 1.0
    return total + math.log(running)


@compiled
def largest(values: Vector, count: int) -> Indices:
    """The positions of the largest values, largest first, by insertion into a short list."""
    best, filled = np.empty(count + 1, np.intp), 0
    for j in range(len(values)):
        place = filled
        while place > 0 and values[best[place - 1]] < values[j]:
            best[place] = best[place - 1]
            place -= 1
        best[place], filled = j, min(filled + 1, count)
    return best[:filled]


@vectorised
def orthogonalise(columns: Matrix, follow: Matrix, lower: Matrix) -> float:
    """Make the others orthogonal to the free columns F, which come first. Gives log det L, where FᵀF = LLᵀ.

    `follow` gets L⁻¹Fᵀ of each of the others.
    """
    free, total = len(lower), 0.0
    for j in range(len(columns)):
        column, along = columns[j], lower[j] if j < free else follow[j - free]
        for k in range(min(j, free)):
            along[k] = dot(columns[k], column)
            add_multiple(column, -along[k], columns[k])
        if j < free:
            along[j] = math.sqrt(dot(column, column))
            total += math.log(along[j])
            for i in range(len(column)):
                column[i] /= along[j]
    return total


@compiled
def gathered(matrix: Matrix, terms: Indices) -> Matrix:
    result = np.empty((len(terms), matrix.shape[1]))
    for i in range(len(terms)):
        copy(result[i], matrix[terms[i]])
    return result
