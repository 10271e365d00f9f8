import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorlens
from priorlens.numerics.factor import factorise, merge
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


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("closeness", [1.0, 1e-2, 1e-4, 1e-7])
def test_a_tall_table_keeps_its_digits_however_it_is_conditioned(order, closeness):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 20)), rng.integers(1, 4, 5000).astype(float)
    x[:, 1] = x[:, 0] + closeness * x[:, 1]
    y = x.sum(axis=1) + rng.normal(size=5000)
    x[:, 2] += 1e7
    factor = factorise(np.asarray(x, order=order), y, weights)
    table = np.column_stack([x, y])
    mean = np.average(table.astype(np.longdouble), axis=0, weights=weights)
    expected = np.linalg.qr(np.sqrt(weights)[:, None] * (table - mean).astype(float), mode="r")
    np.testing.assert_allclose(np.abs(np.diag(factor.root)), np.abs(np.diag(expected)), rtol=1e-11 + 1e-15 / closeness)
    np.testing.assert_allclose(factor.mean, mean.astype(float), rtol=1e-15, atol=1e-13)
    np.testing.assert_array_equal([factor.lowest, factor.highest], [table.min(axis=0), table.max(axis=0)])


@pytest.mark.parametrize("rows", [30, 5000])
def test_plain_arrays_get_the_same_path_and_the_same_messages_as_frames(rows):
    x, y = simulate(rows, 4)
    np.testing.assert_allclose(priorlens.path(x, y).coef, priorlens.path(pd.DataFrame(x), y).coef, atol=1e-12)
    for bad, message in [(np.nan, "missing value"), (np.inf, "infinite"), (1e200, "too large")]:
        x[17, 2] = bad
        with pytest.raises(priorlens.InputError, match=f'"x2" has .*{message}.* row 17'):
            priorlens.path(x, y)
    x[:, 2] = 3.0
    with pytest.warns(priorlens.PriorlensWarning, match="x2.*constant"):
        assert priorlens.path(x, y).terms == ["x0", "x1", "x3"]
