"""The Poisson and negative binomial likelihoods."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import softmax

import priorlens
from support import noisy, point_fit, z_score


def test_poisson_with_an_exposure_is_statsmodels_glm():
    x, _, _ = noisy("poisson", rows=600)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(10, 5000, 600)
    y = rng.poisson(exposure * np.exp(-5 + 0.3 * x[:, 0]))
    fit = priorlens.fit(x, y, "ridge", likelihood="poisson", alpha=0, offset=np.log(exposure))
    theirs = sm.GLM(y, np.column_stack([x, np.ones(600)]), sm.families.Poisson(), exposure=exposure).fit(tol=1e-13)
    np.testing.assert_allclose(fit.summary()["map"], theirs.params, rtol=1e-8)
    np.testing.assert_allclose(fit.summary()["sd"], theirs.bse, rtol=0.06)
    np.testing.assert_allclose(fit.predict(x, offset=np.log(exposure))["map"], theirs.fittedvalues)
    np.testing.assert_allclose(fit.ratios()["map"], np.exp(theirs.params[:4]))
    assert fit.verify().agrees
    with pytest.raises(priorlens.InputError, match="new rows need one"):
        fit.predict(x)
    with pytest.raises(priorlens.InputError, match="logarithm of the exposure"):
        priorlens.fit(x, y, likelihood="poisson", offset=exposure)


@pytest.mark.slow
def test_the_poisson_lasso_is_statsmodels():
    x, y, _ = noisy("poisson")
    fit = point_fit(x, y, "lasso", likelihood="poisson", alpha=0.4, standardize=False)
    model = sm.GLM(y, np.column_stack([x, np.ones(len(y))]), sm.families.Poisson())
    theirs = model.fit_regularized(alpha=[0.4] * 4 + [0], maxiter=2000, cnvrg_tol=1e-12)
    np.testing.assert_allclose(fit.summary()["map"], theirs.params, atol=2e-4)
    assert 0 < np.count_nonzero(fit.point.coef) < 4


def test_quine_has_the_published_fit(reference):
    table = reference.csv("likelihoods/quine.csv")
    x, y = pd.get_dummies(table.drop(columns="Days"), drop_first=True, dtype=float), table["Days"]
    published = [-0.56937, 0.08232, -0.44843, 0.08808, 0.35690, 0.29211, 2.89458]
    held = priorlens.fit(x, y, "ridge", likelihood="negative-binomial", alpha=0, theta=1.27489)
    np.testing.assert_allclose(held.summary()["map"], published, atol=2e-5)
    np.testing.assert_allclose(held.summary()["sd"].iloc[[0, -1]], [0.15333, 0.22842], rtol=0.08)
    free = priorlens.fit(x, y, "ridge", likelihood="negative-binomial", alpha=0)
    assert free.point.parameters["theta"] == pytest.approx(1.27489, abs=0.08) and free.verify().agrees


def test_negative_binomial_draws_match_quadrature():
    x, y, _ = noisy("negative-binomial", rows=20, columns=1)
    x = (x - x.mean()) / x.std()
    level, w, variation = np.meshgrid(np.linspace(-1, 3.5, 70), np.linspace(-1, 2.5, 70), np.arange(0.01, 3, 0.02))
    mu, theta = np.exp(level[..., None] + w[..., None] * x[:, 0]), variation[..., None] ** -2
    mass = softmax(stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum(axis=-1) - w**2 / 0.5 - variation)
    posterior = priorlens.fit(x, y, "ridge", likelihood="negative-binomial", scale=0.5, draws=5000).posterior
    draws = np.dstack([posterior.intercept, posterior.coef, posterior.parameters["theta"] ** -0.5])
    assert z_score(draws, [np.sum(mass * each) for each in (level, w, variation)]) < 4


@pytest.mark.parametrize(("value", "shown"), [(-1, "-1 in row 3"), (2.5, "2.5 in row 3")])
def test_what_is_not_a_count_is_refused_by_its_row(value, shown):
    x, y, _ = noisy("poisson")
    with pytest.raises(priorlens.InputError, match=shown):
        priorlens.fit(x, np.where(np.arange(len(y)) == 3, value, y), likelihood="negative-binomial")


def test_a_level_of_only_zeros_has_no_unpenalised_fit():
    x, y, _ = noisy("poisson")
    frame = pd.DataFrame({"x": x[:, 0], "closed": (np.arange(len(y)) < 9) * 1.0})
    with pytest.raises(priorlens.InputError, match=r'zeros are separated .* by "closed"'):
        priorlens.fit(frame, y * (1 - frame["closed"]), "ridge", likelihood="poisson", alpha=0)


@pytest.mark.slow
def test_the_command_takes_the_log_of_an_exposure_in_training_and_in_new_rows(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=200), "years": rng.uniform(1, 900, 200)})
    table.assign(claims=rng.poisson(table["years"] * np.exp(-4 + 0.5 * table["age"]))).to_csv("t.csv", index=False)
    assert run("fit", "t.csv", "--target", "claims", "--likelihood", "poisson", "--offset", "log(years)")[0] == 0
    ratio = json.loads(Path("priorlens-out/summary.json").read_text(encoding="utf-8"))["fits"]["ridge"]["ratios"]["age"]
    assert ratio["lower"] < np.exp(0.5) + 0.05 and ratio["upper"] > np.exp(0.5) - 0.05
    pd.DataFrame({"age": 0, "years": [100, 1000]}).to_csv("new.csv", index=False)
    assert run("predict", "priorlens-out/ridge.nc", "new.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["mean"], np.exp(-4) * np.array([100, 1000]), rtol=0.08)
