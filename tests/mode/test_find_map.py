"""A user's own model, against scikit-learn and closed forms."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import Lasso, LassoLars, LogisticRegression

import priorlens
from priorlens.mode.interpreted import INTERPRETED
from support import simulate


def regression(x, y, b=0.05, sigma=None):
    with pm.Model() as model:
        w = pm.Laplace("w", 0, b or pm.HalfNormal("b"), shape=x.shape[1])
        pm.Deterministic("twice", 2 * w)
        pm.Normal("y", pm.Flat("a") + x @ w, sigma or pm.HalfFlat("sigma"), observed=y)
    return model


@pytest.mark.parametrize(("n", "p", "units"), [(60, 12, 1.0), (60, 12, 1e4), (30, 400, 1.0)])
def test_it_is_the_lasso_with_its_zeros(n, p, units):
    x, y = simulate(n, p)
    found = priorlens.find_map(regression(x, units * y, None, units), fixed={"b": 0.05 * units})
    expected = LassoLars(alpha=1 / (n * 0.05)).fit(x, y)
    np.testing.assert_allclose(found["w"] / units, expected.coef_, atol=1e-8)
    assert np.array_equal(found["w"] == 0, expected.coef_ == 0) and 0 < np.count_nonzero(found["w"]) < p
    assert found["a"] / units == pytest.approx(expected.intercept_) and found["b"] == pytest.approx(0.05 * units)
    assert np.array_equal(found["twice"], 2 * found["w"])


def test_a_transformed_variable_is_found_beside_them_with_no_jacobian():
    x, y = simulate(60, 8)
    found = priorlens.find_map(regression(x, y, 0.1))
    assert found["sigma"] ** 2 == pytest.approx(np.mean((y - found["a"] - x @ found["w"]) ** 2))
    expected = Lasso(alpha=float(found["sigma"]) ** 2 / (60 * 0.1), tol=1e-14).fit(x, y)
    np.testing.assert_allclose(found["w"], expected.coef_, atol=1e-8)


def test_logistic_regression_on_breast_cancer():
    x, y = load_breast_cancer(return_X_y=True)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Laplace("w", 0, 0.1, shape=30), observed=y)
    expected = LogisticRegression(alpha=10, l1_ratio=1, solver="newton-cd", fit_intercept=False, tol=1e-10).fit(x, y)
    w = priorlens.find_map(model)["w"]
    np.testing.assert_allclose(w, expected.coef_[0], atol=1e-6)
    assert np.array_equal(w == 0, expected.coef_[0] == 0)


def test_several_variables_of_any_shape_and_location_are_soft_thresholded():
    z, centres = np.array([[3.0, 0.2, -2.0], [1.1, 0.9, 5.0]]), np.array([1.0, 0.3, -1.5])
    with pm.Model() as model:
        pm.Normal("z", pm.Laplace("table", centres, 1.0, shape=(2, 3)), 1.0, observed=z)
        first = pm.Laplace("first", 0.0, 2.0)
        second = pm.Laplace("second", first, 1.0)
        pm.Normal("one", first, 1.0, observed=3.0)
        pm.Normal("two", second, 1.0, observed=3.5)
    found = priorlens.find_map(model)
    np.testing.assert_allclose(found["table"], centres + np.sign(z - centres) * np.maximum(np.abs(z - centres) - 1, 0))
    assert found["table"][0, 1] == 0.3 and found["first"] == found["second"] == pytest.approx(3.0)


def test_what_has_no_mode_is_refused_by_name():
    x, y = simulate(30, 3)
    with pytest.raises(priorlens.InputError, match='"w" depends on "b", which is free'):
        priorlens.find_map(regression(x, y, None))
    for fixed, said in (({"c": 1}, "not a free variable"), ({"b": -1}, "cannot take"), ({"b": [1, 2]}, "shape")):
        with pytest.raises(priorlens.InputError, match=said):
            priorlens.find_map(regression(x, y, None), fixed)
    with pm.Model() as separable:
        pm.Bernoulli("y", logit_p=pm.Flat("slope") * x[:, 0], observed=x[:, 0] > 0)
    with pm.Model() as funnel:
        pm.Normal("y", pm.Normal("u", 0, pm.HalfNormal("tau"), shape=5), 1, observed=np.zeros(5))
    with pm.Model() as saddle:
        pm.Normal("y", pm.Normal("u") * pm.Normal("v"), 1, observed=5.0)
    for model in (separable, funnel, saddle):
        with pytest.raises(priorlens.InputError, match="No mode was found"):
            priorlens.find_map(model)


@pytest.mark.parametrize(
    ("add", "said"),
    [
        (lambda w, y: pm.Normal("y", w, observed=pm.Minibatch(y, batch_size=2), total_size=4), '"y" .* pm.Minibatch'),
        (lambda w, y: pm.Normal("y", w + pm.Gamma.dist(1, 1), observed=y), '"y" .* gamma'),
        (lambda w, y: pm.Simulator("y", lambda rng, w, size: rng.normal(w, 1, size), w, observed=y), "Simulator"),
        (lambda w, y: pm.Laplace("v", pm.Normal.dist(), 1), '"v" is random'),
        (lambda w, y: pm.Potential("jolt", w * pm.Normal.dist()), '"jolt" is random'),
        (lambda w, y: pm.Deterministic("new", pm.Normal.dist(w)), 'Deterministic "new" is random'),
    ],
)
def test_a_random_part_is_refused_by_name(add, said):
    with pm.Model() as model:
        add(pm.Laplace("w", 0, 1), np.arange(4.0))
    with pytest.raises(priorlens.InputError, match=said):
        priorlens.find_map(model)


def test_a_distribution_that_is_never_drawn_from_is_not_random():
    with pm.Model() as model:
        w = pm.Laplace("w", 0, 1)
        y = pm.Censored("y", pm.Normal.dist(w), -50, None, observed=[3.0, 5.0])
        pm.Deterministic("residual", y - w + pt.zeros_like(pm.Normal.dist(shape=2)))
    np.testing.assert_allclose(priorlens.find_map(model)["residual"], [-0.5, 1.5])


def test_an_observed_laplace_variable_counts_and_an_initval_chooses_the_mode():
    with pm.Model() as model:
        pm.Normal("y", pm.Laplace("w", 0, 1, initval=-3) ** 2, 1, observed=9)
        pm.Laplace("e", 0, pm.HalfFlat("b"), observed=[1, -2, 3.0])
    found = priorlens.find_map(model)
    assert found["b"] == pytest.approx(2) and found["w"] == pytest.approx(np.roots([2, 0, -18, -1]).min())


def test_a_fixed_value_may_be_at_the_edge_of_its_support_but_not_outside_it():
    with pm.Model() as model:
        level = pm.HalfNormal("s") + pm.Uniform("u") + pm.Dirichlet("p", np.ones(3))[0]
        pm.Normal("y", pm.Laplace("w", 0, 1) + level, 1, observed=5)
    assert priorlens.find_map(model, {"s": 0, "u": 1, "p": [0.5, 0.25, 0.25]})["w"] == pytest.approx(2.5)
    for shares, said in (([0.5, 0.5, 0.5], "cannot take"), ([0.5, 0.5], "shape")):
        with pytest.raises(priorlens.InputError, match=said):
            priorlens.find_map(model, {"p": shares})


def test_the_interpreted_graph_has_no_step_that_calls_python_for_each_element():
    x, values = pt.dvector("x"), np.array([-800.0, -30.0, 0.0, 0.5, 800.0])
    function = pytensor.function([x], [pt.softplus(x), pt.grad((3 * x).sum(), x)], mode=INTERPRETED)
    np.testing.assert_allclose(function(values), [np.logaddexp(0, values), np.full(5, 3.0)], rtol=1e-15)
    assert not {pt.softplus, pt.second} & {node.op for node in function.maker.fgraph.apply_nodes}
