import numpy as np
import pytest

from priorlens.samplers.cholesky import factor_precision


@pytest.mark.parametrize("size", [1, 2, 3, 7, 10, 64, 131])
@pytest.mark.parametrize("collinear", [False, True])
def test_the_factor_is_that_of_a_qr_even_where_the_gram_matrix_is_singular(size, collinear):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(size + 5, size))
    if collinear:
        rows = rows[:, :1] + 1e-9 * rows
    a, extra = np.ascontiguousarray(np.linalg.qr(rows).R), rng.uniform(1, 2, size) * (1e-18 if collinear else 1)
    lower = np.zeros((size, size))
    factor_precision(a, a.T @ a, extra, lower)
    upper = np.linalg.qr(np.vstack([a, np.diag(np.sqrt(extra))])).R
    np.testing.assert_allclose(np.abs(np.tril(lower)), np.abs(upper.T), rtol=1e-4, atol=1e-14)
