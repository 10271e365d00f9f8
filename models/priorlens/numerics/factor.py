"""All that a Gaussian linear model needs of its rows, in a form that can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrcon

from priorlens.numerics.arrays import Mask, Matrix, Vector, is_constant
from priorlens.numerics.gram import gram_of
from priorlens.numerics.lapack import householder
from priorlens.numerics.problem import GRAM_CONDITION
from priorlens.numerics.threads import blocks, in_threads

BLOCK_ROWS = 2048


@dataclass(frozen=True)
class Factor:
    """A summary of the rows of [X y]: `root`ᵀ `root` is their centred cross-product matrix.

    `root` has min(rows - 1, columns) rows. A row weighs its count times its precision. `weight` is the sum of
    those products, `count` that of the counts, and `log_precision` that of count·log(precision). If repeated rows
    are to be taken for copies, `repeats` has the count of each distinct row.
    """

    weight: float
    count: float
    repeats: Vector | None
    log_precision: float
    mean: Vector
    root: Matrix
    lowest: Vector
    highest: Vector

    @cached_property
    def sd(self) -> Vector:
        return np.asarray(np.linalg.norm(self.root, axis=0) / np.sqrt(self.weight))

    @property
    def distinct(self) -> float:
        return self.count if self.repeats is None else min(float(len(self.repeats)), self.count)

    @property
    def precision(self) -> float:
        """The average row's."""
        return self.weight / self.count

    @property
    def constant(self) -> Mask:
        return is_constant(self.lowest, self.highest)

    def fitted_by(self, coef: Vector, intercept: float) -> "Factor":
        """The same rows, with these predictions for their target."""
        root, mean = self.root[:, :-1], self.mean[:-1]
        return replace(self, root=np.column_stack([root, root @ coef]), mean=np.append(mean, mean @ coef + intercept))

    def mean_squared_error(self, coef: Matrix, intercept: Vector) -> Vector:
        """Of each row of `coef`, with its intercept, on the summarised rows."""
        spread = self.root[:, -1:] - self.root[:, :-1] @ coef.T
        bias = self.mean[-1] - coef @ self.mean[:-1] - intercept
        return np.asarray(np.sum(spread**2, axis=0) / self.weight + bias**2)


def factorise(x: Matrix, y: Vector, weights: Vector | None = None, cores: int | None = None) -> Factor:
    """Summarise the rows block by block, so that no second copy of a tall table is made.

    Rotations keep the factor as well conditioned as the data. A tall table first tries the Gram matrix, which makes a
    path at 20,000 × 100 twice as fast.
    """
    counts = np.ones(len(y)) if weights is None else weights
    size = max(BLOCK_ROWS, 16 * x.shape[1])
    if len(y) > size and (quick := _through_gram(x, y, counts, cores)):
        return quick
    return merge(in_threads(lambda rows: _of_rows(x[rows], y[rows], counts[rows]), blocks(len(y), size), cores))


def merge(parts: Sequence[Factor]) -> Factor:
    """The factor of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    mean, between = _centre(np.array([part.mean for part in parts]), np.array([part.weight for part in parts]))
    repeats = [part.repeats for part in parts if part.repeats is not None]
    return Factor(
        weight=sum(part.weight for part in parts),
        count=sum(part.count for part in parts),
        repeats=np.concatenate(repeats) if len(repeats) == len(parts) else None,
        log_precision=sum(part.log_precision for part in parts),
        mean=mean,
        root=triangular(np.vstack([*(part.root for part in parts), between])),
        lowest=np.vstack([part.lowest for part in parts]).min(axis=0),
        highest=np.vstack([part.highest for part in parts]).max(axis=0),
    )


def triangular(rows: Matrix) -> Matrix:
    """The R of a QR decomposition, or the rows themselves if they are fewer than the columns."""
    columns = rows.shape[1]
    if len(rows) < columns:
        return rows
    householder(reflected := np.array(rows.T, order="C"))
    return np.asarray(np.triu(reflected.T[:columns]))


def _through_gram(x: Matrix, y: Vector, weights: Vector, cores: int | None) -> Factor | None:
    """The Cholesky factor of the cross-products of [1 X y] holds the mean in its first row, and `root` below."""
    products, shift, lowest, highest = gram_of(x, y, weights, cores)
    upper, failed = dpotrf(products.T)
    if failed or not np.isfinite(upper[-1, -1]) or dtrcon(upper / np.sqrt(np.diag(products)))[0] < 1 / GRAM_CONDITION:
        return None
    return _counted(weights, shift + upper[0, 1:] / upper[0, 0], upper[1:, 1:], lowest, highest)


def _of_rows(x: Matrix, y: Vector, weights: Vector) -> Factor:
    rows = np.empty((len(y), x.shape[1] + 1), order="F")
    rows[:, :-1], rows[:, -1] = x, y
    lowest, highest = rows.min(axis=0), rows.max(axis=0)
    mean, centred = _centre(rows, weights)
    return _counted(weights, mean, triangular(centred), lowest, highest)


def _counted(weights: Vector, mean: Vector, root: Matrix, lowest: Vector, highest: Vector) -> Factor:
    total = float(weights.sum())
    return Factor(total, total, None, 0.0, mean, root, lowest, highest)


def _centre(rows: Matrix, weights: Vector) -> tuple[Vector, Matrix]:
    """The weighted mean, and one row fewer with the same centred cross-products. Overwrites `rows`."""
    share = weights / weights.sum()
    first = rows[0].copy()
    rows -= first  # exact for nearby values, so a large mean costs no digits
    shift = share @ rows
    # Centring leaves the rows one dimension short. A Householder reflection gathers that in the first row.
    rows -= shift / (1 + np.sqrt(share[0]))
    rows *= np.sqrt(weights)[:, None]
    return first + shift, rows[1:]
