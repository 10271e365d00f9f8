"""Ridge regression at the penalty that generalised cross-validation picks (Golub, Heath and Wahba 1979)."""

from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector


class GcvRidge(NamedTuple):
    """For each target, a column of `slopes` and one of `fitted` values, and the noise's variance at weight 1."""

    slopes: Matrix
    fitted: Matrix
    noise: Vector


def gcv_ridge(x: Matrix, y: Matrix, weights: Vector, count: float, judged: slice = slice(None)) -> GcvRidge:
    """With an intercept, on `count` observations. The columns of y share the penalty that suits the `judged` ones."""
    roots = np.sqrt(weights)[:, None]
    x_mean = weights @ x / weights.sum()
    y_mean = weights @ y / weights.sum()
    a, b = (x - x_mean) * roots, (y - y_mean) * roots
    tall = len(a) > a.shape[1]
    squares, basis = np.linalg.eigh(a.T @ a if tall else a @ a.T)
    kept = squares > 1e-10 * squares.max(initial=0.0)
    squares, basis = squares[kept], basis[:, kept]
    singular = np.sqrt(squares)[:, None]
    along = basis.T @ (a.T @ b) / singular if tall else basis.T @ b
    penalties = squares.sum() / max(len(squares), 1) * np.logspace(3, -5, 33)
    # The first candidate is an infinite penalty.
    resolved = np.vstack([np.zeros(len(squares)), squares / (squares + penalties[:, None])])
    rss = np.maximum(np.sum(b**2, axis=0) - (resolved * (2 - resolved)) @ along**2, 0.0)
    dof = min(count, len(a)) - 1 - resolved.sum(axis=1)
    best = int(np.argmin(np.where(dof >= 2, rss[:, judged].sum(axis=1) / np.maximum(dof, 2) ** 2, np.inf)))
    rotated = resolved[best, :, None] * along / singular
    slopes = basis @ rotated if tall else a.T @ (basis @ (rotated / singular))
    noise = rss[best] / max(dof[best], 1) * min(count, len(a)) / count
    return GcvRidge(slopes, y_mean + (x - x_mean) @ slopes, noise)
