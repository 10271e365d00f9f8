import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.linalg import solve

import priorlens
from support import noisy, point_fit, schools


@pytest.fixture(scope="module")
def table():
    x, y, group = noisy("normal", rows=150, columns=2, groups=15, group_sd=2.0)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": [f"s{each}" for each in group], "y": y})


@pytest.fixture(scope="module")
def fit(table):
    return priorlens.fit(table.drop(columns="y"), table["y"], "ridge", group="site", alpha=0)


def test_sleepstudy_has_the_published_fit(reference):
    table = reference.csv("likelihoods/sleepstudy.csv")
    fit = priorlens.fit(table[["Days", "Subject"]], table["Reaction"], "ridge", group="Subject", alpha=0)
    assert fit.terms == ["Days"]
    np.testing.assert_allclose(fit.summary()["map"], [10.4673, 251.4051], atol=1e-4)
    np.testing.assert_allclose(fit.summary()["sd"], [0.8042, 9.7467], rtol=0.08)
    np.testing.assert_allclose([*fit.point.parameters.values()], np.sqrt([960.5, 1378.2]), rtol=0.03)


def test_it_agrees_with_statsmodels_on_unequal_groups(table, fit):
    theirs = smf.mixedlm("y ~ a + b", table, groups="site").fit()
    np.testing.assert_allclose(fit.point.coef, theirs.params[["a", "b"]], atol=1e-3)
    effects = pd.DataFrame(theirs.random_effects).iloc[0]
    np.testing.assert_allclose(fit.group_effects()["map"][effects.index], effects, atol=5e-3)
    np.testing.assert_allclose(fit.predict(table)["map"], theirs.fittedvalues, atol=5e-3)


def test_the_mode_is_ridge_with_an_indicator_for_each_group(table):
    fit = point_fit(table.drop(columns="y"), table["y"], "ridge", group="site", alpha=40, standardize=False)
    x = np.column_stack([table[["a", "b"]], np.ones(150), pd.get_dummies(table["site"], dtype=float)])
    l2 = (fit.sigma / fit.point.parameters["group_sd"]) ** 2
    exact = solve(x.T @ x + np.diag([40, 40, 0, *[l2] * 15]), x.T @ table["y"])
    np.testing.assert_allclose([*fit.point.coef, fit.point.intercept, *fit.point.latent], exact)
    assert fit.verify().agrees


def test_a_new_level_is_predicted_with_the_groups_sd_added(table, fit):
    found = fit.predict(pd.DataFrame({"a": 2.0, "b": 2.0, "site": ["s3", "elsewhere"]}))
    sd = (found["upper"] - found["lower"]) / 3.29
    np.testing.assert_allclose(
        sd, [fit.sigma * 1.05, np.hypot(fit.sigma, 1.07 * fit.point.parameters["group_sd"])], rtol=0.08
    )
    with pytest.warns(priorlens.PriorlensWarning, match='no "site"'):
        np.testing.assert_allclose(fit.predict(pd.DataFrame({"a": [2.0], "b": 2.0})), found[1:])


def test_every_use_of_folds_keeps_groups_whole(table, fit):
    for fold in fit.training.model.folds(fit.training.data, 0):
        assert not set(fold.held_out.dependence.rows.group) & {
            group for part in fold.others for group in part.dependence.rows.group
        }
    plain = priorlens.fit(table.drop(columns="y"), table["y"], "ridge")
    rmse = priorlens.compare({"plain": plain, "grouped": fit}).table["rmse"]
    assert priorlens.held_out(plain).table["rmse"]["posterior"] < 0.7 < 1.5 < rmse.min()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"group": "site", "ordered": True}, "group and ordered cannot be combined"),
        ({"group": "sight"}, 'no column "sight"'),
        ({"group": np.arange(150)}, "Every group has one row"),
        ({"group": np.zeros(150)}, "cannot be the group: it is constant"),
        ({"group": np.arange(9)}, "has 9 values"),
    ],
)
def test_what_cannot_be_a_group_is_refused(table, keywords, message):
    with pytest.raises(priorlens.InputError, match=message):
        priorlens.fit(table.drop(columns="y"), table["y"], **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["normal", pytest.param("poisson", marks=pytest.mark.experiment)])
def test_ten_thousand_groups_need_no_indicators(likelihood):
    x, y, group = noisy(likelihood, rows=40_000, groups=10_200)
    tracemalloc.start()
    fit = priorlens.fit(x, y, group=group, likelihood=likelihood)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged and peak < 3e8
    assert fit.point.parameters["group_sd"] == pytest.approx(0.6, abs=0.02) and fit.verify().agrees


@pytest.mark.slow
def test_a_group_level_noise_column_is_seldom_clear():
    def is_clear(seed, grouped):
        x, school, y = schools(seed)
        term = priorlens.fit(x, y, group=school if grouped else None, seed=seed).summary().iloc[0]
        return term["lower"] > 0 or term["upper"] < 0

    assert np.mean([is_clear(seed, True) for seed in range(200)]) <= 0.15
    assert np.mean([is_clear(seed, False) for seed in range(50)]) > 0.3


def test_rows_without_a_label_are_not_one_group(table):
    x = table.drop(columns="y").assign(site=table["site"].mask(table.index % 9 == 0))
    with pytest.warns(priorlens.PriorlensWarning, match='Left out 17 rows with missing values, in "site"'):
        assert len(priorlens.fit(x, table["y"], "ridge", group="site", missing="fill").group_effects()) == 15
