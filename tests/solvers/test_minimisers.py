import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, LassoLars, Ridge

import priorlens
from priorlens.numerics.optimality import duality_gap
from priorlens.numerics.problem import Penalty
from priorlens.solvers.minimisers import minimisers
from support import design_of, simulate

SHAPES = [(80, 12), (13, 12), (25, 150)]


@pytest.mark.parametrize("shape", SHAPES)
def test_ridge_is_scikit_learns(shape):
    x, y = simulate(*shape)
    found = priorlens.path(x, y, "ridge", [0.01, 30.0, 1.0], standardize=False)
    for alpha, coef, intercept in zip(found.alphas, found.coef, found.intercept, strict=True):
        expected = Ridge(alpha, solver="svd").fit(x, y)
        np.testing.assert_allclose([*coef, intercept], [*expected.coef_, expected.intercept_], atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_the_lasso_path_is_that_of_lars(shape, intercept):
    x, y = simulate(*shape, correlation=0.9)
    found = priorlens.path(x, y, standardize=False, intercept=intercept)
    assert not found.coef[0].any() and found.coef[1].any()
    for alpha, coef in zip(found.alphas[5::15], found.coef[5::15], strict=True):
        expected = LassoLars(alpha, fit_intercept=intercept, max_iter=5000).fit(x, y).coef_
        np.testing.assert_allclose(coef, expected, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_both_penalties_together_are_the_elastic_net(shape):
    x, y = simulate(*shape)
    w = minimisers(design_of(x, y, standardize=False).problem, [Penalty(len(y) * 0.02, len(y) * 0.98)])[0]
    expected = ElasticNet(1.0, l1_ratio=0.02, tol=1e-14, max_iter=100_000).fit(x, y).coef_
    np.testing.assert_allclose(w, expected, atol=1e-9)


@given(st.integers(4, 30), st.integers(1, 90), st.integers(0, 999), st.sampled_from([0, 0.9, 0.9999]), st.booleans())
def test_the_gap_closes_on_correlated_tied_and_repeated_columns(rows, columns, seed, correlation, coarse):
    x, y = simulate(rows, columns, seed, correlation)
    x = np.column_stack([x, -x[:, :2]])
    problem = design_of(np.round(x) if coarse else x, y).problem
    top = np.abs(problem.a.T @ problem.b).max() or 1.0
    penalties = [Penalty(top * share, 0.0) for share in (1e-5, 0.5, 0.003)]
    for penalty, w in zip(penalties, minimisers(problem, penalties), strict=True):
        assert duality_gap(problem, penalty, w) < 1e-11


def test_terms_enter_in_the_published_order(reference, diabetes):
    found = priorlens.path(*diabetes, alphas=np.geomspace(46, 0.01, 2000))
    order = np.argsort((found.coef != 0).argmax(axis=0)) + 1
    assert order.tolist() == reference.json("textbook/diabetes.json")["lars_entry_order_1based"]
