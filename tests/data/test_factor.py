import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from priorlens.data.factor import factorise, merge
from support import design_of, simulate


@given(st.integers(2, 40), st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0.0, 1e8]))
def test_merged_parts_give_the_weighted_covariance_of_the_whole(rows, columns, seed, offset):
    x, y = simulate(rows, columns, seed)
    weights = np.random.default_rng(seed).integers(1, 5, rows)
    parts = [part for part in np.array_split(np.arange(rows), 1 + seed % 5) if len(part)]
    factor = merge([factorise(x[part] + offset, y[part], weights[part].astype(float)) for part in parts])
    expected = np.cov(np.column_stack([x, y]).T, fweights=weights, ddof=0)
    np.testing.assert_allclose(factor.root.T @ factor.root / weights.sum(), expected, atol=1e-12 + 1e-14 * offset)
    assert len(factor.root) == min(rows - 1, columns + 1)


@given(st.integers(3, 30), st.integers(1, 40), st.integers(0, 1000))
def test_the_reduced_problem_has_the_residuals_of_the_rows(rows, columns, seed):
    x, y = simulate(rows, columns, seed)
    design = design_of(x, y)
    w = np.random.default_rng(seed).normal(size=(1, columns))
    coef, intercept = design.to_user(w.copy())
    np.testing.assert_allclose(design.problem.rss(w), np.sum((y - intercept - x @ coef[0]) ** 2))
    np.testing.assert_allclose(design.factor.mean_squared_error(coef, intercept + 1), design.problem.rss(w) / rows + 1)
