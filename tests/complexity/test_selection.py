import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import comb, gammaln, logsumexp
from scipy.stats import norm
from sklearn.linear_model import LassoLars, LinearRegression, Ridge, RidgeCV, lars_path
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from priorlens import InputError, select
from support import simulate

CRITERIA = ["cv", "cv_1se", "loo", "aic", "bic", "evidence", "mdl", "srm"]
MSE = {"scoring": "neg_mean_squared_error"}


def cubic(rows=60, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, 4 * x[:, 0] ** 3 - 2 * x[:, 0] + noise * rng.normal(size=rows)


@pytest.mark.parametrize("shape", [(40, 6), (20, 50)])
def test_ridges_loo_and_df_are_exact(shape):
    x, y = simulate(*shape)
    table = select(x, y, values=[1e-3, 1, 50], standardize=False).table
    expected = RidgeCV(table.index, store_cv_results=True).fit(x, y).cv_results_.mean(axis=0)
    np.testing.assert_allclose(table["loo"], expected, rtol=1e-6)
    traces = [np.trace(Ridge(alpha).fit(x, np.eye(len(y))).predict(x)) for alpha in table.index]
    np.testing.assert_allclose(table["df"], traces)


def test_the_lassos_loo_refits_and_its_approximation_is_close(monkeypatch):
    x, y = simulate(60, 5)
    exact = select(x, y, prior="lasso", values=[0.3, 0.05]).table
    pipelines = [make_pipeline(StandardScaler(), LassoLars(alpha)) for alpha in exact.index]
    np.testing.assert_allclose(
        exact["loo"], [-cross_val_score(each, x, y, cv=LeaveOneOut(), **MSE).mean() for each in pipelines]
    )
    monkeypatch.setattr("priorlens.complexity.family.MOST_REFITS", 0)
    rough = select(x, y, prior="lasso", values=[0.3, 0.05])
    np.testing.assert_allclose(rough.table["loo"], exact["loo"], rtol=0.05)
    assert any("approximate" in note for note in rough.notes)


@pytest.mark.parametrize(("splitter", "groups"), [(GroupKFold(3), np.arange(60) // 10), (TimeSeriesSplit(4), None)])
def test_any_splitter_gives_scikit_learns_errors(splitter, groups):
    x, y = simulate(60, 4)
    table = select(x, y, values=[7.0], cv=splitter, groups=groups).table
    errors = -cross_val_score(make_pipeline(StandardScaler(), Ridge(7.0)), x, y, cv=splitter, groups=groups, **MSE)
    assert table[["cv", "cv_se"]].iloc[0].tolist() == pytest.approx(
        [errors.mean(), errors.std(ddof=1) / len(errors) ** 0.5]
    )


def test_polynomials_are_scored_as_least_squares_on_powers():
    x, y = cubic()
    found = select(x, y, "degree")
    for degree in (1, 3, 6):
        row, k = found.table.loc[degree], degree + 2
        ols = sm.OLS(y, x ** np.arange(degree + 1)).fit()
        assert row["aic"] == pytest.approx(ols.aic + 2 + 2 * k * (k + 1) / (60 - k - 1))
        assert row["bic"] == pytest.approx(ols.bic + np.log(60))
        model = make_pipeline(PolynomialFeatures(degree), LinearRegression())
        assert row["loo"] == pytest.approx(-cross_val_score(model, x, y, cv=LeaveOneOut(), **MSE).mean())
    assert (
        list(found.chosen) == CRITERIA
        and min(found.chosen.values()) >= 3
        and found.chosen["bic"] == found.table["bic"].idxmin()
    )


def test_the_basis_does_not_mind_a_far_off_column_or_a_high_degree():
    x, y = cubic(200)
    near, far = (select(column, y, "degree", values=range(26)).table for column in (x, 2e6 + 10 * x))
    pd.testing.assert_frame_equal(near, far, rtol=1e-4)
    residuals = y - np.polynomial.Chebyshev.fit(x[:, 0], y, 25)(x[:, 0])
    assert near["train_error"][25] == pytest.approx(np.mean(residuals**2))


def test_terms_come_in_the_order_of_lars_and_pay_for_being_named(standardised):
    x, y = standardised
    table = select(x, y, "terms").table
    entered = list(
        x.columns[
            np.argsort((lars_path(x.to_numpy(), np.asarray(y - y.mean()), method="lasso")[2] != 0).argmax(axis=1))
        ]
    )
    assert table["added"].tolist() == ["", *entered]
    assert table["train_error"][3] == pytest.approx(sm.OLS(y, sm.add_constant(x[entered[:3]])).fit().ssr / 442)
    # Three standardised terms under the Normal prior, with sigma integrated out and tau summed on a grid.
    z, centred, taus = x[entered[:3]].to_numpy(), np.asarray(y - y.mean()), np.geomspace(1e-3, 1e3, 400)
    precisions = z.T @ z + np.eye(3) / taus[:, None, None] ** 2
    rss = centred @ centred - np.linalg.solve(precisions, z.T @ centred) @ (z.T @ centred)
    at_tau = -np.linalg.slogdet(precisions)[1] / 2 - 3 * np.log(taus) - 441 / 2 * np.log(np.pi * rss)
    cauchy = 2 / np.pi / (taus * 3**0.5 + 1 / (taus * 3**0.5)) * np.log(taus[1] / taus[0])
    alone = logsumexp(at_tau, b=cauchy) + gammaln(441 / 2) - np.log(2 * np.sqrt(442))
    assert table["evidence"][3] == pytest.approx(alone - np.log(comb(10, 3)), abs=1e-3)


def test_searching_many_noise_columns_does_not_fool_the_honest_criteria():
    rng = np.random.default_rng(0)
    found = select(rng.normal(size=(40, 300)), rng.normal(size=40), "terms")
    assert max(found.chosen[name] for name in ("cv_1se", "evidence", "mdl")) <= 1
    assert found.table["loo"][15] > found.table["loo"][0] > 5 * found.table["train_error"][15]


@pytest.mark.parametrize(
    "keywords",
    [{}, pytest.param({"prior": "lasso"}, marks=[pytest.mark.slow, pytest.mark.experiment]), {"over": "terms"}],
    ids=str,
)
def test_on_wide_data_every_defined_criterion_chooses_and_bic_says_why_not(keywords, tmp_path):
    found = select(*simulate(50, 100), **keywords)
    assert [name for name, choice in found.chosen.items() if choice is None] == list(found.undefined) == ["bic"]
    assert "bic is undefined" in found.report(tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_lassos_evidence_chooses_park_and_casellas_lambda(standardised):
    alpha = select(*standardised, prior="lasso").chosen["evidence"]
    assert np.sqrt(442) * alpha / 54.2 == pytest.approx(0.237, rel=0.08)


def test_an_exact_polynomial_is_found_and_has_no_evidence():
    found = select(*cubic(noise=0), "degree")
    assert set(found.chosen.values()) == {3, None}
    assert set(found.undefined) == {"evidence", "mdl"}


def test_ridges_code_is_as_long_as_a_message_that_is_really_sent():
    """The slope, the intercept and log sigma are rounded to shifted grids, of steps √12 posterior sds."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    x = (x - x.mean()) / x.std()
    y = 3 + x[:, 0] + rng.normal(size=400)
    slope, level = x[:, 0] @ y / 404, y.mean()
    sigma = np.sqrt((np.sum((y - level - slope * x[:, 0]) ** 2) + 4 * slope**2) / 401)
    steps = np.sqrt(12 / np.array([404 / sigma**2, 400 / sigma**2, 2 * 401]))
    w, b, log_sigma = ([slope, level, np.log(sigma)] + steps * rng.uniform(-0.5, 0.5, (4000, 3))).T
    nats = -np.log(steps).sum() - norm.logpdf(w, 0, np.exp(log_sigma) / 2)
    nats -= (norm.logpdf(y[:, None], b + x * w, np.exp(log_sigma)) + np.log(0.01)).sum(axis=0)
    assert select(x, y, values=[4.0], precision=0.01).table["mdl"].iloc[0] == pytest.approx(
        nats.mean() / np.log(2), abs=0.1
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"over": "degree"}, "take one column"),
        ({"over": "size"}, "over must be"),
        ({"cv": 1}, "at least 2 folds"),
        ({"cv": GroupKFold()}, "suits these rows"),
        ({"prior": "horseshoe"}, "no finite mode"),
        ({"over": "terms", "values": [50]}, "more than these data can fit"),
    ],
)
def test_bad_requests_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        select(*simulate(20, 3), **keywords)


def test_the_command_prints_the_table_and_writes_the_report(run):
    x, y = cubic()
    pd.DataFrame({"<b>x": x[:, 0], "other": np.nan, "site": np.arange(60) // 6, "y": y}).to_csv("t.csv", index=False)
    status, out, _ = run("select", "t.csv", "--target", "y", "--over", "degree", "--column", "<B>x", "--group", "site")
    chosen = json.loads(Path("priorlens-out/selection.json").read_text(encoding="utf-8"))["chosen"]
    assert status == 0 and all(name in out for name in CRITERIA)
    assert chosen["evidence"] == select(x, y, "degree").chosen["evidence"] and min(chosen.values()) >= 3
    page = Path("priorlens-out/selection.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3 and "<b>x" not in page
