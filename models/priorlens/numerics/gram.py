"""The cross-products and ranges of a tall table, in one pass over it."""

import math
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.lapack import add_cross_product, cross_product_buffer
from priorlens.numerics.linalg import copy
from priorlens.numerics.threads import blocks, in_threads


class Gram(NamedTuple):
    """The weighted cross-products of [1, [X y] - shift], as a lower triangle. NaN in the rows shows only there."""

    products: Matrix
    shift: Vector
    lowest: Vector
    highest: Vector


def gram_of(x: Matrix, y: Vector, weights: Vector, cores: int | None) -> Gram:
    some = slice(None, None, max(len(y) // 64, 1))
    shift = np.append(x[some].mean(axis=0), y[some].mean())  # near the mean, so that a large one costs no digits
    size = len(shift)

    def of_block(rows: slice) -> Gram:
        part = Gram(np.zeros((size + 1, size + 1)), shift, np.full(size, np.inf), np.full(size, -np.inf))
        _add_rows(part, x, y, weights, rows.start, rows.stop)
        return part

    parts = 2 * math.ceil(len(y) / max(4096, 8 * size, 500_000 // size))  # of one size, so that no core waits
    total, *others = in_threads(of_block, blocks(len(y), math.ceil(len(y) / parts)), cores)
    for part in others:
        np.add(total.products, part.products, out=total.products)
        np.minimum(total.lowest, part.lowest, out=total.lowest)
        np.maximum(total.highest, part.highest, out=total.highest)
    return total


@compiled
def _add_rows(gram: Gram, x: Matrix, y: Vector, weights: Vector, start: int, stop: int) -> None:
    products, shift, lowest, highest = gram
    size = len(shift)
    buffer = cross_product_buffer(products)
    for first in range(start, stop, len(buffer)):
        tile = x[first : min(first + len(buffer), stop)]
        if x.strides[1] < x.strides[0]:  # in the order of x's memory
            for i in range(len(tile)):
                copy(buffer[i, 1:], tile[i])
        else:
            for j in range(size - 1):
                for i in range(len(tile)):
                    buffer[i, j + 1] = tile[i, j]
        for i in range(len(tile)):
            root = math.sqrt(weights[first + i])
            buffer[i, 0], buffer[i, size] = root, y[first + i]
            row = buffer[i, 1:]
            for j in range(size):
                lowest[j] = row[j] if row[j] < lowest[j] else lowest[j]
                highest[j] = row[j] if row[j] > highest[j] else highest[j]
                row[j] = root * (row[j] - shift[j])
        add_cross_product(products, buffer[: len(tile)])
