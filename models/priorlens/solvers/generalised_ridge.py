"""Generalised Ridge: minimise ‖y - Zθ‖² + Σ precision_j·θ_j². A term whose precision is infinite stays at zero."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix

# A solve treats a flat prior as this precision, in units of one row's. Repeating it on what is left removes the error.
DAMPING = 1e-6
CG_TOLERANCE, CG_STEPS = 1e-7, 2000


class Tall(NamedTuple):
    """ZᵀZ, Zᵀy and yᵀy. `cross` has every term's products with the dense ones, and `links` those among the rest."""

    cross: Matrix
    links: Any
    xty: Vector
    yty: float

    @staticmethod
    def of(z: BlockMatrix, y: Vector) -> "Tall":
        cross = np.vstack([z.dense.T @ z.dense, z.sparse.T @ z.dense])
        return Tall(cross, csr_array(z.sparse.T @ z.sparse), z.transposed_times(y), float(y @ y))

    @staticmethod
    def summed(parts: Sequence["Tall"]) -> "Tall":
        return Tall._make(sum(each[1:], each[0]) for each in zip(*parts, strict=True))

    @property
    def diagonal(self) -> Vector:
        return np.append(self.cross.diagonal(), self.links.diagonal())

    def products(self, first: Indices | slice, second: Indices | slice) -> Matrix:
        """Of these dense terms with those."""
        return self.cross[first][:, second]

    def times(self, theta: Vector) -> Vector:
        """ZᵀZθ."""
        split = self.cross.shape[1]
        return np.append(theta @ self.cross, self.cross[split:] @ theta[:split] + self.links @ theta[split:])

    def shifted(self, origin: Vector) -> "Tall":
        """For θ measured from this origin."""
        fitted = self.times(origin)
        return self._replace(xty=self.xty - fitted, yty=float(self.yty - origin @ (2 * self.xty - fitted)))

    def transformed(self, change: Any) -> "Tall":
        """For the dense terms Z·change."""
        split, cross = change.shape[0], self.cross @ change
        xty = np.append(self.xty[:split] @ change, self.xty[split:])
        return self._replace(cross=np.vstack([change.T @ cross[:split], cross[split:]]), xty=xty)

    def solver(self, precision: Vector) -> Callable[[Vector], Vector]:
        """Multiplication by (ZᵀZ + diag(precision))⁻¹.

        The longest run of sparse terms that share no row is eliminated exactly. If there are other sparse terms, that
        and their diagonal precondition conjugate gradients, so that no matrix is ever levels × levels.
        """
        split, live = self.cross.shape[1], np.isfinite(precision)
        dense, sparse = np.flatnonzero(live[:split]), np.flatnonzero(live[split:])
        last = split + sparse[_unlinked(self.links[sparse][:, sparse])]
        precision = np.where(live, np.maximum(precision, DAMPING), 0.0)
        pivots, border = np.where(live, self.diagonal + precision, np.inf), self.cross[np.ix_(last, dense)]
        schur = self.cross[np.ix_(dense, dense)] - border.T @ (border / pivots[last, None])
        factor = scipy.linalg.lu_factor(schur + np.diag(precision[dense]))

        def eliminated(values: Vector) -> Vector:
            solution = values / pivots
            solution[dense] = scipy.linalg.lu_solve(factor, values[dense] - solution[last] @ border)
            solution[last] -= border @ solution[dense] / pivots[last]
            return solution

        if len(last) == len(sparse):
            return eliminated
        shape = (len(live), len(live))
        matrix = LinearOperator(shape, lambda theta: live * self.times(theta) + precision * theta, dtype=float)
        guess = LinearOperator(shape, eliminated, dtype=float)
        return lambda values: cg(matrix, live * values, rtol=CG_TOLERANCE, maxiter=CG_STEPS, M=guess)[0]


class Wide(NamedTuple):
    """The same for many more terms than rows: Zᵀ itself, and y."""

    columns: Matrix
    y: Vector

    @property
    def xty(self) -> Vector:
        return self.columns @ self.y

    @property
    def yty(self) -> float:
        return float(self.y @ self.y)

    @property
    def diagonal(self) -> Vector:
        return np.asarray(np.vecdot(self.columns, self.columns))

    def products(self, first: Indices | slice, second: Indices | slice) -> Matrix:
        return self.columns[first] @ self.columns[second].T

    def times(self, theta: Vector) -> Vector:
        return self.columns @ (theta @ self.columns)

    def shifted(self, origin: Vector) -> "Wide":
        return self._replace(y=self.y - origin @ self.columns)

    def transformed(self, change: Any) -> "Wide":
        return Wide(np.ascontiguousarray(change.T @ self.columns), self.y)

    def solver(self, precision: Vector) -> Callable[[Vector], Vector]:
        """By Woodbury's identity, in the space of the rows."""
        variances, columns = 1 / np.maximum(precision, np.sqrt(DAMPING)), self.columns
        factor = scipy.linalg.lu_factor((columns.T * variances) @ columns + np.eye(len(self.y)))
        return lambda values: (
            variances * (values - columns @ scipy.linalg.lu_solve(factor, variances * values @ columns))
        )


type LeastSquares = Tall | Wide


def is_wide(rows: int, terms: int) -> bool:
    """Whether ZᵀZ would be much larger than Z."""
    return terms > max(3 * rows, 600)


def least_squares(z: BlockMatrix, y: Vector) -> LeastSquares:
    return Wide(np.ascontiguousarray(z.to_dense().T), y) if is_wide(*z.dense.shape) else Tall.of(z, y)


def _unlinked(links: Any) -> Any:
    """The longest run of terms whose products with each other are all zero, such as the levels of one category."""
    pairs, size = links.tocoo(), links.shape[0]
    below = pairs.col < pairs.row
    starts = np.zeros(size, np.intp)
    np.maximum.at(starts, pairs.row[below], pairs.col[below] + 1)
    starts, places = np.maximum.accumulate(starts), np.arange(size)
    end = np.argmax(places - starts) if size else 0
    return (starts[end : end + 1].sum() <= places) & (places <= end)
