"""Weights that are not counts add no evidence."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn import linear_model as lm

import priorlens
from priorlens import PriorlensWarning

pytestmark = pytest.mark.filterwarnings("ignore:Your model has class_weight")
FAMILIES = {"normal": sm.families.Gaussian(), "logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def survey(likelihood, rows=1500, seed=0):
    """Only x0 matters. The weights depend on x1 and x2, so each term has its own design effect."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=rows), rng.random(rows) < 0.3, rng.normal(size=(rows, 3))])
    eta, weights = 0.5 * x[:, 0], np.where(x[:, 1], 1.0, 6.0) * np.exp(0.5 * x[:, 2])
    y = {"normal": eta + rng.normal(size=rows), "logistic": rng.random(rows) < expit(eta)}
    return x, 1.0 * y.get(likelihood, rng.poisson(np.exp(eta))), weights


def rare_events(seed, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, (rng.random(rows) < expit(0.7 * x[:, 0] - 3.6)).astype(int)


def sandwich_sd(x, y, weights, likelihood):
    model = sm.GLM(y, sm.add_constant(x), FAMILIES[likelihood], var_weights=weights)
    return model.fit(cov_type="HC0").bse[1:]


@pytest.mark.parametrize("likelihood", FAMILIES)
def test_survey_weights_give_each_term_its_sandwich_variance_whatever_their_total(likelihood):
    x, y, weights = survey(likelihood)
    small, large = (
        priorlens.fit(x, y, "ridge", likelihood=likelihood, alpha=k, weights=k * weights) for k in (1e-3, 50)
    )
    np.testing.assert_allclose(large.summary()["sd"][:5], sandwich_sd(x, y, weights, likelihood), rtol=0.15)
    np.testing.assert_allclose(small.summary()[["map", "sd"]], large.summary()[["map", "sd"]], rtol=0.05)
    assert (large.alpha, large.count) == (50, 1500)


@pytest.mark.parametrize(("prior", "model"), [("ridge", lm.Ridge(900.0)), ("lasso", lm.Lasso(0.05, tol=1e-12))])
def test_the_mode_stays_scikit_learns_and_is_verified_and_saved(prior, model, tmp_path):
    x, y, weights = survey("normal", 200)
    fit = priorlens.fit(x, y, prior, alpha=model.alpha, weights=weights, standardize=False).verified()
    expected = model.fit(x, y, weights).coef_
    np.testing.assert_allclose(fit.point.coef, expected, atol=1e-8)
    np.testing.assert_allclose(
        priorlens.path(x, y, prior, [model.alpha], weights=weights, standardize=False).coef[0], expected, atol=1e-8
    )
    assert fit.check.agrees
    np.testing.assert_allclose(priorlens.load(fit.save(tmp_path / "fit.nc")).alpha_draws, model.alpha)


def test_a_sample_weight_has_the_sandwich_variance():
    x, y, weights = survey("normal")
    fit = priorlens.from_sklearn(lm.Ridge().fit(x, y, weights), x, y, weights=weights)
    np.testing.assert_allclose(fit.summary()["sd"][:5], sandwich_sd(x, y, weights, "normal"), rtol=0.15)


def test_class_weights_keep_the_map_and_have_the_sandwich_variance_with_counts_too():
    x, y = rare_events(0)
    model = lm.LogisticRegression(class_weight={0: 1, 1: 30}, tol=1e-10).fit(x, y)
    fit = priorlens.from_sklearn(model, x, y)
    assert fit.origin.distance < 1e-5 and fit.alpha == 1
    np.testing.assert_allclose(fit.summary()["sd"][:5], sandwich_sd(x, y, 1 + 29 * y, "logistic"), rtol=0.2)
    nine = np.full(len(y), 9)
    counted = priorlens.from_sklearn(model.fit(x, y, nine), x, y, weights=nine, counts=True)
    np.testing.assert_allclose(3 * counted.summary()["sd"][:5], sandwich_sd(x, y, 1 + 29 * y, "logistic"), rtol=0.1)


def test_whole_weights_are_counts_unless_they_are_said_not_to_be():
    x, y, weights = survey("normal")
    weights = np.rint(300 * weights)
    with pytest.warns(PriorlensWarning, match="1,500 rows stand for .* counts=False"):
        counted = priorlens.fit(x, y, "ridge", alpha=1, weights=weights)
    relative = priorlens.fit(x, y, "ridge", alpha=1, weights=weights, counts=False)
    assert counted.count == weights.sum()
    np.testing.assert_allclose(relative.summary()["sd"][:5], sandwich_sd(x, y, weights, "normal"), rtol=0.15)


def test_overdispersed_counts_may_be_worth_less_than_one_poisson_row():
    x, _, weights = survey("poisson", 300)
    y = np.random.default_rng(0).poisson(1e5 * np.exp(x[:, 0] / 2) * np.random.default_rng(1).gamma(4, 0.25, 300))
    fit = priorlens.fit(x, y, "ridge", likelihood="poisson", alpha=1, weights=weights)
    assert fit.weight < 1
    np.testing.assert_allclose(fit.summary()["sd"][:5], sandwich_sd(x, y, weights, "poisson"), rtol=0.3)


def test_dask_has_the_same_width():
    x, y, weights = survey("normal")
    frame = dd.from_pandas(pd.DataFrame(x).add_prefix("x").assign(y=y, w=weights), npartitions=3)
    spread, local = priorlens.fit(frame, "y", "ridge", weights="w"), priorlens.fit(x, y, "ridge", weights=weights)
    assert not spread.training.data.in_memory
    np.testing.assert_allclose(spread.summary()["sd"], local.summary()["sd"], rtol=0.03)


@pytest.mark.slow
def test_no_finding_counts_a_weight_as_so_many_independent_rows(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 5)), columns=list("abcde")).assign(n=rng.integers(50, 400, 40))
    table["share"] = rng.binomial(table["n"], expit(0.6 * table["a"])) / table["n"]
    table.to_csv("shares.csv", index=False)
    run("fit", "shares.csv", "--target", "share", "--weights", "n", "--likelihood", "normal", "--prior", "ridge")
    assert json.loads(Path("priorlens-out/summary.json").read_bytes())["effects"] == {"a": "higher"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The weights were taken as counts")
def test_findings_trust_whole_weights_of_classes_only_in_a_frequency_table():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 5)), columns=list("abcde"))
    surveyed = priorlens.study(x, rng.random(300) < expit(x["a"]), "ridge", weights=rng.integers(5, 200, 300))
    assert surveyed.effects == {"a": "higher"}
    cells = pd.MultiIndex.from_product([[0, 1]] * 4, names=["a", "b", "c", "y"]).to_frame(index=False)
    p = expit(cells["a"] - 0.4 * cells["b"] + 1.5 * (cells["a"] - 0.5) * (cells["c"] - 0.5))
    counts = np.rint(600 * np.where(cells["y"], p, 1 - p))
    tabled = priorlens.study(cells.drop(columns="y"), cells["y"], "ridge", weights=counts)
    assert tabled.effects == {"a": "higher", "b": "lower"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["class weights", "survey weights", "rates"])
@pytest.mark.experiment
def test_noise_terms_intervals_exclude_zero_about_one_time_in_ten(kind):
    excluded = []
    for seed in range(60):
        if kind == "class weights":
            (x, y), weights, model = rare_events(seed, 1200), None, lm.LogisticRegression(class_weight="balanced")
        elif kind == "survey weights":
            (x, y, weights), model = survey("normal", 400, seed), lm.Ridge()
        else:
            (x, _, weights), model = survey("poisson", 200, seed), lm.PoissonRegressor(alpha=1e-3)
            y = np.round(1000 * np.random.default_rng(seed).poisson(weights * np.exp(x[:, 0] / 2 - 1)) / weights, 3)
        fit = priorlens.from_sklearn(model.fit(x, y, weights), x, y, weights=weights, draws=150, max_thin=1, seed=seed)
        noise = fit.summary().iloc[1:5]
        excluded.append((noise["lower"] > 0) | (noise["upper"] < 0))
    assert 0.05 <= np.mean(excluded) <= 0.15
