"""Counts and transformed targets from scikit-learn."""

import numpy as np
import pytest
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


def test_rates_that_happen_to_be_whole_are_still_rates():
    x, y, _ = noisy("poisson")
    years = np.resize([0.01, 0.02, 0.05], len(y))
    rates = np.round(y / years)
    fit = priorlens.from_sklearn(PoissonRegressor().fit(x, rates, years), x, rates, weights=years)
    np.testing.assert_array_equal(fit.training.data.rows.y, y)
