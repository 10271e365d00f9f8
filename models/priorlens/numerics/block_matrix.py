"""A design matrix whose first columns are dense, and whose others are indicators of many levels."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector


class BlockMatrix(NamedTuple):
    """Z = [`dense`, `sparse`]. The second is a SciPy CSR array, so that memory does not grow with rows × levels."""

    dense: Matrix
    sparse: Any

    @staticmethod
    def of(dense: Matrix, *sparse: Any) -> "BlockMatrix":
        return BlockMatrix(dense, hstack(sparse, format="csr") if sparse else csr_array((len(dense), 0)))

    @property
    def size(self) -> int:
        return int(self.dense.shape[1] + self.sparse.shape[1])

    def times(self, coef: Array) -> Array:
        """Z·coef, by row and then by any draw. The terms are on the last axis of `coef`."""
        split = self.dense.shape[1]
        product = self.dense @ coef[..., :split].T
        if self.sparse.nnz:
            used = np.unique(self.sparse.indices)
            product += self.sparse[:, used] @ coef[..., split + used].T
        return np.asarray(product)

    def transposed_times(self, values: Vector) -> Vector:
        return np.append(values @ self.dense, self.sparse.T @ values)

    def scaled_rows(self, factors: Vector) -> "BlockMatrix":
        return BlockMatrix(factors[:, None] * self.dense, csr_array(self.sparse * factors[:, None]))

    def columns(self, which: Mask) -> "BlockMatrix":
        split = self.dense.shape[1]
        return BlockMatrix(self.dense[:, which[:split]], self.sparse[:, which[split:]])

    def to_dense(self) -> Matrix:
        return np.hstack([self.dense, self.sparse.toarray()]) if self.sparse.shape[1] else self.dense


def indicators(codes: Indices, size: int, values: Vector | float = 1.0) -> Any:
    """A CSR array with each row's value in the column of its code. A row whose code is -1 has none."""
    rows = np.flatnonzero(codes >= 0)
    return csr_array((np.broadcast_to(values, len(codes))[rows], (rows, codes[rows])), shape=(len(codes), size))
