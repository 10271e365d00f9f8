"""Counts and transformed targets from scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import ElasticNet, Lasso, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorlens
from support import noisy


@pytest.mark.parametrize("weighted", ["no", "by exposure", "otherwise"])
def test_a_poisson_regressor_is_the_mode(weighted):
    x, y, _ = noisy("poisson")
    weights = None if weighted == "no" else np.random.default_rng(0).uniform(2, 30, len(y))
    target = y / weights if weighted == "by exposure" else y
    model = make_pipeline(StandardScaler(), PoissonRegressor(alpha=0.3, tol=1e-12, solver="newton-cholesky"))
    fit = priorlens.from_sklearn(
        model.fit(x, target, poissonregressor__sample_weight=weights), x, target, weights=weights
    )
    np.testing.assert_allclose(fit.predict(x)["map"], model.predict(x), rtol=1e-7)
    assert fit.likelihood == "poisson" and fit.origin.distance < 1e-6 and fit.count == pytest.approx(len(y))


@pytest.mark.parametrize(
    ("model", "func", "inverse"),
    [
        (Ridge(20), np.log, np.exp),
        (Lasso(0.03, tol=1e-13), np.log10, lambda z: 10**z),
        (ElasticNet(0.1, tol=1e-13), np.log2, np.exp2),
        (Lasso(0.03, tol=1e-13), np.log1p, np.expm1),
    ],
)
def test_a_model_of_a_logarithm_is_log_normal(model, func, inverse, tmp_path):
    x, y, _ = noisy("log-normal")
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), model), func=func, inverse_func=inverse).fit(
        x, y
    )
    fit = priorlens.load(priorlens.from_sklearn(model, x, y).verified().save(tmp_path / "fit.nc"))
    np.testing.assert_allclose(fit.predict(x)["map"], model.predict(x), rtol=1e-7)
    assert fit.likelihood == "log-normal" and fit.origin.distance < 1e-6 and fit.check.agrees


def test_another_transformation_is_refused():
    x, y, _ = noisy("log-normal")
    model = TransformedTargetRegressor(Ridge(), func=np.sqrt, inverse_func=np.square).fit(x, y)
    with pytest.raises(priorlens.InputError, match="not a logarithm"):
        priorlens.from_sklearn(model, x, y)


def exposed(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=(rows, 3)), rng.uniform(0.5, 4, rows)
    return x, rng.poisson(years * np.exp(0.5 * x[:, 0] - 1)), years


@pytest.mark.parametrize(
    "spelling",
    [
        lambda events, years: (events / years, years),
        lambda events, years: (1000 * events / years, years),
        lambda events, years: (events / years, 365 * years),
        lambda events, years: (np.round(events / years, 3), years),
        lambda events, years: (np.round(1e5 * events / years), np.round(100 * years)),
        lambda events, years: (events / years / 365, years / 1000),
    ],
    ids=["plain", "per 1,000", "in days", "rounded", "whole per 100,000", "tiny"],
)
@pytest.mark.slow
def test_rates_have_the_posterior_of_their_counts_in_any_unit(spelling):
    x, events, years = exposed()
    rates, weights = spelling(events, years)
    model = PoissonRegressor(alpha=1e-3 * rates.mean(), tol=1e-12, solver="newton-cholesky").fit(x, rates, weights)
    fit = priorlens.from_sklearn(model, x, rates, weights=weights)
    counted = sm.GLM(events, sm.add_constant(x), sm.families.Poisson(), exposure=years).fit()
    np.testing.assert_allclose(fit.summary()["sd"][:3], counted.bse[1:], rtol=0.15)
    np.testing.assert_allclose(fit.predict(x)["map"], model.predict(x), rtol=1e-6)


@pytest.mark.slow
def test_rates_are_verified_scored_and_predicted_in_their_own_unit(tmp_path):
    x, events, years = exposed()
    rates = 1000 * events / years
    fit = priorlens.from_sklearn(PoissonRegressor(alpha=1, tol=1e-12).fit(x, rates, years), x, rates, weights=years)
    assert fit.verify().agrees and "read as rates" in str(fit.origin)
    np.testing.assert_array_equal(fit.to_arviz(draws=5).observed_data["y"], rates)
    predicted = priorlens.load(fit.save(tmp_path / "fit.nc")).predict(x, precisions=years)
    scores = priorlens.held_out(fit).table.loc["posterior"]
    assert scores["rmse"] == pytest.approx(np.average((rates - predicted["mean"]) ** 2, weights=years) ** 0.5, rel=0.03)
    covered = np.mean((predicted["lower"] <= rates) & (rates <= predicted["upper"]))
    assert 0.9 < covered < 0.99 and scores["coverage"] == pytest.approx(covered, abs=0.02)


def test_a_transformer_whose_inverse_is_another_function_is_refused():
    x, y, _ = noisy("log-normal")
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.expm1, check_inverse=False).fit(x, y)
    with pytest.raises(priorlens.InputError, match="true inverse"):
        priorlens.from_sklearn(model, x, y)
