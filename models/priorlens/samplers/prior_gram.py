"""A Λ Aᵀ, the covariance that the prior gives the fit. With more terms than rows, it is most of a sweep's work."""

import math

import numpy as np

from priorlens.distributions.scale_mixture import Mixture, is_heavy_tailed, variance
from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.jit import compiled, vectorised
from priorlens.numerics.lapack import add_cross_product, cross_product_buffer

# While its trace is below this many times the noise's variance, single precision's rounding is lost in the noise.
# Single precision makes a fit at 150 × 5,000 twice as fast.
SINGLE_TRACE = 3e4


@vectorised
def weighted_gram(columns: Matrix, weights: Vector, gram: Matrix | Single) -> None:
    """The lower triangle of A diag(weights) Aᵀ, in blocks that stay in the processor's cache."""
    scaled, count = cross_product_buffer(gram), 0
    gram.fill(0.0)
    for j in range(len(columns)):
        if weights[j] != 0:
            root, column, out = math.sqrt(weights[j]), columns[j], scaled[count]
            for i in range(len(column)):
                out[i] = root * column[i]
            count += 1
        if count == len(scaled) or (count > 0 and j == len(columns) - 1):
            add_cross_product(gram, scaled[:count])
            count = 0


@compiled
def prior_gram(
    columns: Matrix, norms: Vector, mixture: Mixture, local: Vector, width: float, sharpness: float
) -> tuple[Vector, Matrix]:
    """Λ, and the lower triangle of A Λ Aᵀ. `sharpness` is width² over the noise's variance."""
    size, rows = columns.shape
    variances, gram, trace = np.empty(size), np.empty((rows, rows)), 0.0
    for j in range(size):
        variances[j] = variance(mixture, local[j], width)
        trace += variances[j] * norms[j] ** 2
    if is_heavy_tailed(mixture) or not 0 < sharpness * trace < SINGLE_TRACE:
        weighted_gram(columns, variances, gram)
        return variances, gram
    shares, single = np.empty(size), np.empty((rows, rows), np.float32)
    for j in range(size):
        shares[j] = variances[j] / trace
    weighted_gram(columns, shares, single)
    for i in range(rows):
        for k in range(rows):
            gram[i, k] = trace * single[i, k]
    return variances, gram
