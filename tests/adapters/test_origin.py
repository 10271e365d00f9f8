"""`from_sklearn` on models that it could misread or misjudge."""

import numpy as np
import pytest
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn import preprocessing as pre
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import priorlens
from priorlens import from_sklearn
from priorlens.evaluation.discarded import zeros
from support import simulate


def test_a_zero_is_not_judged_under_the_alpha_that_made_it(standardised):
    x, y = standardised[0] / np.sqrt(442), standardised[1]
    judged = zeros(from_sklearn(lm.Lasso().fit(x, y), x, y).trained("test"))
    assert judged.refitted and "sex" in judged.named("contradicted")


@pytest.mark.parametrize("model", [lm.LinearRegression(), lm.Lasso(0.05, tol=1e-12)], ids=repr)
def test_sample_weights_are_relative_unless_they_are_counts(model):
    x, y = simulate(80, 4)
    weights = np.random.default_rng(0).uniform(0.5, 2, 80)

    def spread(given, **keywords):
        fit = from_sklearn(model.fit(x, y, sample_weight=given), x, y, weights=given, **keywords)
        assert fit.origin.distance < 1e-7
        return np.append(fit.summary()["sd"], fit.predict(x[:1])["upper"])

    np.testing.assert_allclose(spread(100 * weights), spread(weights), rtol=1e-6)
    np.testing.assert_allclose(spread(weights / weights.sum()), spread(weights), rtol=1e-6)
    assert np.all(spread(100 * weights, counts=True)[:4] < spread(weights)[:4] / 5)


def test_a_ridge_keeps_its_intervals_when_alpha_and_the_weights_grow_together():
    x, y = simulate(80, 4)
    weights = np.random.default_rng(0).uniform(0.5, 2, 80)
    first, second = (
        from_sklearn(lm.Ridge(3 * k).fit(x, y, sample_weight=k * weights), x, y, weights=k * weights) for k in (1, 100)
    )
    assert second.origin.distance < 1e-9
    np.testing.assert_allclose(first.predict(x), second.predict(x))


def test_a_transformer_that_works_in_place_leaves_the_callers_rows_alone():
    x, y = simulate(80, 4)
    model, before = make_pipeline(pre.StandardScaler(copy=False), lm.Ridge(5.0)).fit(x.copy(), y), x.copy()
    predicted = from_sklearn(model, x, y).predict(x)
    np.testing.assert_array_equal(x, before)
    np.testing.assert_allclose(predicted["map"], model.predict(before))


def test_least_squares_on_raw_powers_is_reached_and_the_users_shortfall_is_told():
    rng = np.random.default_rng(0)
    x = rng.uniform(200, 600, (120, 1))
    y = np.sin(x[:, 0] / 50) + 0.1 * rng.normal(size=120)
    model = make_pipeline(pre.PolynomialFeatures(7), lm.LinearRegression()).fit(x, y)
    with pytest.warns(priorlens.PriorlensWarning) as told:
        fit = from_sklearn(model, x, y)
    np.testing.assert_allclose(fit.predict(x)["map"], np.polynomial.Chebyshev.fit(x[:, 0], y, 7)(x[:, 0]), atol=1e-6)
    assert any("off the true optimum" in str(each.message) for each in told)


@pytest.fixture(scope="module")
def grouped():
    """Columns that identify the group, so that shuffled folds favour a weak penalty."""
    rng = np.random.default_rng(0)
    groups = np.arange(300) // 15
    x = rng.normal(size=(20, 30))[groups] + 0.1 * rng.normal(size=(300, 30))
    y = x[:, 0] + 2 * rng.normal(size=20)[groups] + 0.3 * rng.normal(size=300)
    search = ms.GridSearchCV(lm.Ridge(), {"alpha": np.logspace(-2, 5, 15)}, cv=ms.GroupKFold(5))
    return search.set_params(scoring="neg_mean_squared_error").fit(x, y, groups=groups), x, y, groups


def test_an_alpha_chosen_on_groups_is_judged_on_them_or_not_at_all(grouped):
    search, x, y, groups = grouped
    assert from_sklearn(search.best_estimator_, x, y).origin.supported is False
    assert from_sklearn(search, x, y, groups=groups).origin.supported is True
    assert from_sklearn(search.best_estimator_, x, y, groups=groups).origin.supported is True
    unknown = from_sklearn(search, x, y).origin
    assert unknown.supported is None and "not judged" in str(unknown)


def test_splits_stored_in_the_model_are_used(grouped):
    _, x, y, groups = grouped
    model = lm.LassoCV(cv=list(ms.GroupKFold(5).split(x, y, groups)), alphas=20, eps=0.05, max_iter=20_000).fit(x, y)
    origin = from_sklearn(model, x, y).origin
    assert origin.supported and "your own splits" in str(origin)


def test_terms_chosen_by_looking_at_the_target_get_no_scores_and_no_findings(tmp_path):
    noise = np.random.default_rng(0).normal(size=(60, 501))
    x, y = noise[:, 1:], noise[:, 0]
    model = make_pipeline(make_pipeline(SelectKBest(f_regression)), lm.Lasso(0.05)).fit(x, y)
    with pytest.warns(priorlens.PriorlensWarning, match="SelectKBest made these terms from the target"):
        fit = from_sklearn(model, x, y)
    with pytest.raises(priorlens.InputError, match="no row can be held out"):
        priorlens.held_out(fit)
    assert fit.origin.supported is None and "is higher with" not in fit.report(tmp_path / "r.html").read_text("utf-8")


def test_held_out_scores_follow_the_models_own_splits_or_are_refused(grouped):
    _, x, y, groups = grouped
    for cv in (list(ms.GroupKFold(5).split(x, y, groups)), ms.KFold(5)):
        fit = from_sklearn(lm.RidgeCV(np.logspace(-2, 4, 13), cv=cv, scoring="neg_mean_squared_error").fit(x, y), x, y)
        assert fit.origin.supported and priorlens.held_out(fit).table["rmse"].min() > 1.5
    with pytest.raises(priorlens.InputError, match="not independent"):
        priorlens.held_out(from_sklearn(lm.RidgeCV(cv=ms.TimeSeriesSplit()).fit(x, y), x, y))


def test_spent_splits_fall_back_on_folds_of_whole_groups(grouped):
    _, x, y, groups = grouped
    model = lm.LassoCV(cv=ms.GroupKFold(5).split(x, y, groups), alphas=20, eps=0.05, max_iter=20_000).fit(x, y)
    assert from_sklearn(model, x, y, groups=groups).origin.supported


def test_an_alpha_tuned_on_one_validation_split_is_supported(standardised):
    search = ms.GridSearchCV(
        lm.Ridge(), {"alpha": np.logspace(-1, 3, 9)}, cv=ms.PredefinedSplit([-1] * 330 + [0] * 112)
    )
    assert from_sklearn(search.fit(*standardised), *standardised).origin.supported
