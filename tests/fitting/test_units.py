"""A target in large units, and unstandardised columns of very different sizes."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet
from sklearn.metrics import r2_score

import priorlens
from support import point_fit, simulate


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e5])
def test_a_learned_elastic_net_reports_the_scikit_learn_fit_that_its_mode_is(unit):
    x, y = simulate(80, 8)
    fit = priorlens.fit(x, unit * y, "elastic-net")
    model = ElasticNet(fit.alpha, l1_ratio=fit.l1_ratio, tol=1e-13, max_iter=100_000).fit(x / x.std(axis=0), unit * y)
    np.testing.assert_allclose(fit.point.coef * x.std(axis=0), model.coef_, atol=1e-7 * unit)
    assert fit.verify().agrees and r2_score(unit * y, fit.predict(x)["mean"]) > 0.5
    lower, upper = np.quantile(fit.alpha_draws, [0.3, 0.7])
    assert lower < fit.alpha < upper


def with_a_large_idle_column(diabetes, size):
    x, y = diabetes
    return x.assign(idle=size * (1 + 0.3 * np.random.default_rng(0).normal(size=len(y)))), y


@pytest.mark.parametrize("size", [5e2, 5e4, 5e6, 5e10])
@pytest.mark.parametrize(
    ("prior", "alpha"),
    [*((prior, None) for prior in ("ridge", "lasso", "elastic-net", "horseshoe")), ("ridge", "cv"), ("lasso", "cv")],
)
@pytest.mark.slow
def test_a_large_idle_column_does_not_switch_off_the_others(diabetes, prior, alpha, size):
    x, y = with_a_large_idle_column(diabetes, size)
    fit = priorlens.fit(x, y, prior, alpha=alpha, standardize=False)
    assert fit.converged and not any("infinity" in note for note in fit.notes)
    assert r2_score(y, fit.predict(x)["mean"]) > (0.505 if alpha else 0.48)
    assert not fit.has_mode or fit.verify().agrees


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net"])
@pytest.mark.parametrize("shape", [(60, 8), (30, 70)], ids=["tall", "wide"])
def test_a_column_1e9_times_the_others_is_as_good_as_unpenalised(prior, shape):
    x, y = simulate(*shape)
    units = np.where(np.arange(shape[1]) == 1, 1e9, 1.0)
    exempt = priorlens.fit(x, y, prior, scale=0.3, standardize=False, unpenalized=[1], sigma=1.0)
    large = priorlens.fit(x * units, y, prior, scale=0.3, standardize=False, sigma=1.0)
    np.testing.assert_allclose(large.point.coef * units, exempt.point.coef, atol=1e-7)
    spread = exempt.coef_draws.std(axis=0)
    assert np.all(np.abs((large.coef_draws * units).mean(axis=0) - exempt.coef_draws.mean(axis=0)) < 0.2 * spread)
    np.testing.assert_allclose((large.coef_draws * units).std(axis=0), spread, rtol=0.15)
    assert large.converged and large.verify().agrees


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize("shape", [(60, 8), (30, 70)], ids=["tall", "wide"])
def test_the_check_holds_for_columns_spread_over_nine_decades(prior, shape):
    x, y = simulate(*shape)
    assert point_fit(x * np.geomspace(1, 1e9, shape[1]), y, prior, standardize=False).verify().agrees


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_a_majority_of_large_idle_columns_does_not_switch_off_the_one_that_matters(prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 5)) * [0.01, 1e6, 1e6, 1e6, 1e6]
    found = priorlens.fit(x, 100 * x[:, 0] + rng.normal(size=100), prior, standardize=False).summary()
    assert found["lower"]["x0"] < 100 < found["upper"]["x0"] and found["lower"]["x0"] > 50


def test_on_wide_data_one_columns_outsized_units_do_not_round_the_others_away():
    rng = np.random.default_rng(0)
    own, factors = rng.normal(size=(25, 200)), rng.normal(size=(25, 3))
    x, y = factors @ rng.normal(size=(3, 200)) + 0.1 * own, 2 * own[:, 0] + 3 * factors[:, 0] + rng.normal(0, 0.5, 25)
    modest, vast = (
        priorlens.fit(np.column_stack([unit * own[:, 0], x[:, 1:]]), y, standardize=False).sigma for unit in (1e6, 1e40)
    )
    assert vast == pytest.approx(modest, rel=0.03)
