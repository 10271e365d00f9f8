"""Additive fits as users meet them: their terms, their mode, new rows, and what must not matter."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import priorlens
from priorlens.data.dates import days_in, form_of

ROWS = 300


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.uniform(-2, 2, ROWS), "b": rng.lognormal(size=ROWS), "k": rng.integers(0, 8, ROWS)})
    x = x.assign(arm=rng.choice(["A", "B"], ROWS), site=[f"s{k}" for k in rng.integers(0, 40, ROWS)])
    eta = np.sin(2 * x["a"]) + 0.5 * (x["arm"] == "B") + 0.5 * rng.normal(size=40)[x["site"].str[1:].astype(int)]
    return x, eta, eta + 0.4 * rng.normal(size=ROWS)


@pytest.fixture(scope="module")
def fit(table):
    return priorlens.fit(table[0], table[2], "additive")


def test_a_curve_and_many_levels_are_recovered(table, fit):
    curve = fit.partial_dependence("a", np.linspace(-1.8, 1.8, 9))["mean"]
    assert fit.converged and np.ptp(curve - np.sin(2 * curve.index)) < 0.3 and fit.sigma == pytest.approx(0.4, abs=0.04)
    assert fit.inclusion()[["a[curve 1]", "arm[B]", "site[s0]"]].min() > 0.99 > 0.5 > fit.inclusion()["b"]
    assert fit.contrasts()["rows"].to_dict() == {f"site[{k}]": n for k, n in table[0]["site"].value_counts().items()}


def test_the_mode_is_scikit_learns_ridge_on_terms_scaled_by_their_blocks(table, fit):
    z = fit.expand(fit.training.data.rows.x).to_dense()
    scales = np.quantile(fit.posterior.blocks, 0.5, axis=(0, 1), method="lower")[fit.basis.block_of_term]
    sds = scales * fit.training.additive.scaling.widths
    assert 0 < np.mean(sds > 0) < 1
    np.testing.assert_allclose(fit.point.coef, sds * Ridge(1.0).fit(z * sds, table[2]).coef_, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "options"),
    [
        ("normal", {"ordered": True}),
        ("log-normal", {"intercept": False, "precisions": np.linspace(1, 3, ROWS)}),
        ("student-t", {}),
        ("logistic", {"group": "site", "unpenalized": ["arm"]}),
        ("negative-binomial", {"offset": np.linspace(0, 1, ROWS)}),
    ],
)
def test_pymc_has_the_same_mode_and_the_same_densities(table, likelihood, options):
    import pymc as pm

    x, _, y = table
    y = {"logistic": y > 0, "log-normal": np.exp(y), "negative-binomial": np.floor(np.exp(y))}.get(likelihood, y)
    fit = priorlens.fit(x, y, "additive", likelihood=likelihood, **options)
    assert fit.converged and fit.verify().agrees
    tree = fit.to_arviz(draws=3)
    theirs = pm.compute_log_likelihood(tree.drop_nodes("log_likelihood"), model=fit.pymc_model(), progressbar=False)
    np.testing.assert_allclose(theirs["log_likelihood"]["y"], tree["log_likelihood"]["y"], atol=1e-9)


@pytest.mark.slow
def test_the_check_fails_if_the_solver_has_other_strengths(table, fit, monkeypatch):
    model = type(fit.training.additive)
    precision = model.precision
    monkeypatch.setattr(model, "precision", lambda self, scales: precision(self, 1.01 * scales))
    assert not priorlens.fit(table[0], table[2], "additive").verify().agrees


def test_a_saved_fit_predicts_alike_and_a_new_level_is_vaguer(table, fit, tmp_path):
    x, loaded = table[0][:20], priorlens.load(fit.save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.predict(x), fit.predict(x))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_series_equal(loaded.difference("a", 0, 1, X=x), fit.difference("a", 0, 1, X=x))
    with pytest.raises(priorlens.InputError, match="X="):
        loaded.partial_dependence("a")
    with pytest.warns(priorlens.PriorlensWarning, match="new level"):
        new = loaded.predict(x.assign(site="elsewhere"))
    known = fit.predict(x)
    assert np.all(new["upper"] - new["lower"] > 1.15 * (known["upper"] - known["lower"]))


@pytest.mark.parametrize("prior", ["ridge", "additive"])
def test_a_difference_is_that_of_the_mean_predictions(table, fit, prior):
    x = table[0]
    fit = fit if prior == "additive" else priorlens.fit(x, np.exp(table[2]), prior, likelihood="log-normal")
    before, after = (fit.predict(x.assign(arm=arm))["mean"].mean() for arm in "AB")
    assert fit.difference("arm", "A", "B")["mean"] == pytest.approx(after - before, rel=1e-6)
    assert fit.partial_dependence("arm")["mean"].to_dict() == pytest.approx({"A": before, "B": after}, rel=0.01)
    with pytest.raises(priorlens.InputError, match='no level "C"'):
        fit.difference("arm", "A", "C")


@pytest.mark.slow
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-6, 6), st.floats(-100, 100))
def test_units_and_the_order_of_rows_and_columns_change_no_prediction(table, fit, seed, power, shift):
    (x, _, y), rng = table, np.random.default_rng(seed)
    other = x.assign(a=(shift - x["a"]) * 10**power, k=0.37 * x["k"], b=x["b"] * 10**-power)[rng.permutation(x.columns)]
    order = rng.permutation(ROWS)
    again = priorlens.fit(other.iloc[order], y.iloc[order], "additive", seed=seed)
    assert len(again.terms) == len(fit.terms)
    # A prediction's posterior sd is about 0.2, and it has 400 effective draws or more.
    np.testing.assert_allclose(again.predict(other)["mean"], fit.predict(x)["mean"], atol=4 * 0.2 * np.sqrt(2 / 400))


@given(st.lists(st.dates(pd.Timestamp(1950, 1, 1).date(), pd.Timestamp(2060, 1, 1).date()), max_size=5))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_dates_are_the_same_days_however_they_are_written(dates):
    dates = pd.Series(pd.to_datetime([*dates, pd.Timestamp(2021, 3, 25).date()]))
    days = (dates - pd.Timestamp(0)).dt.days.to_numpy()
    for pattern in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%Y년 %m월 %d일"):
        texts = dates.dt.strftime(pattern)
        np.testing.assert_array_equal(days_in(texts, form_of(texts)), days)


@pytest.mark.parametrize("pattern", ["%Y%m", "%d/%m/%Y"])
def test_a_date_gives_a_trend_and_a_season(pattern):
    months, rng = pd.Series(pd.date_range("2015-01-01", periods=108, freq="MS")), np.random.default_rng(0)
    truth = np.arange(108) / 50 + 2.0 * (months.dt.month == 12)
    x = pd.DataFrame({"when": months.dt.strftime(pattern).astype(int if pattern == "%Y%m" else str)})
    fit = priorlens.fit(x[:96], truth[:96] + 0.2 * rng.normal(size=96), "additive")
    np.testing.assert_allclose(fit.predict(x[96:])["mean"], truth[96:], atol=0.4)


@pytest.mark.slow
def test_a_large_category_is_never_held_as_indicators():
    rng = np.random.default_rng(0)
    level, effects = rng.integers(0, 2000, 20_000), rng.normal(size=2000)
    x = pd.DataFrame({"level": [f"s{k}" for k in level], "a": rng.normal(size=20_000)})
    y = effects[level] + x["a"] + rng.normal(size=20_000)
    priorlens.fit(x[:2000].assign(level=level[:2000] % 40), y[:2000], "additive")
    tracemalloc.start()
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge"):
        fit = priorlens.fit(x, y, "additive", draws=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 2000 / 4 and fit.sigma == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_many_counts_through_dask_have_the_posterior_of_all_their_rows(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=21_000), "b": rng.integers(0, 2, 21_000)})
    table["y"] = rng.poisson(np.exp(np.sin(table["a"]) + 0.3 * table["b"]) * rng.gamma(3, 1 / 3, 21_000))
    lazy = priorlens.fit(dd.from_pandas(table, npartitions=3), "y", "additive", likelihood="negative-binomial")
    monkeypatch.setattr("priorlens.fitting.additive.SAMPLED_ROWS", 30_000)
    whole = priorlens.fit(table[["a", "b"]], table["y"], "additive", likelihood="negative-binomial", draws=500)
    assert lazy.converged and not lazy.training.data.in_memory and whole.training.additive.over_rows is None
    ours, theirs = (each.summary().loc["b"] for each in (lazy, whole))
    assert abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs["sd"]
    assert ours["sd"] == pytest.approx(theirs["sd"], rel=0.15)
    assert lazy.point.parameters["theta"] == pytest.approx(whole.point.parameters["theta"], rel=0.01)


def test_what_needs_one_penalty_is_refused_by_name(table, fit):
    for call in (priorlens.project, priorlens.evidence, priorlens.description_length, priorlens.plots.penalty):
        with pytest.raises(priorlens.InputError, match="additive"):
            call(fit)
    with pytest.raises(priorlens.InputError, match="no one alpha"):
        priorlens.fit(table[0], table[2], "additive", alpha=1)


def test_a_check_names_the_column_that_curves(table):
    x = table[0][["a", "b", "k"]]
    y = x["a"] ** 2 + x["k"] + 0.3 * np.random.default_rng(0).normal(size=ROWS)
    assert "curve with a." in priorlens.check_model(priorlens.fit(x, y, "ridge")).problems["curve"]


def test_copies_of_rows_are_no_sign_that_there_is_no_noise(table):
    x, y = table[0][["a", "b"]][:40], table[2][:40]
    once, copied = (priorlens.fit(pd.concat([x] * k), np.tile(y, k), "additive") for k in (1, 4))
    assert copied.sigma == pytest.approx(once.sigma, rel=0.03)


def test_a_column_is_set_before_a_pipeline_makes_terms_of_it(table):
    x = table[0][["a", "b"]]
    y = x["a"] ** 2 + 0.1 * table[2]
    model = make_pipeline(PolynomialFeatures(2, include_bias=False), Ridge(0.01)).fit(x, y)
    fit, (before, after) = priorlens.from_sklearn(model, x, y), (model.predict(x.assign(a=a)).mean() for a in (0, 2))
    assert fit.difference("a", 0, 2, X=x)["mean"] == pytest.approx(after - before, abs=0.01)
    with pytest.raises(priorlens.InputError, match="X="):
        fit.partial_dependence("a")


def test_rows_to_average_over_take_an_offset(table):
    x, y = table[0][["a", "b"]], table[2]
    fit = priorlens.fit(x, y, "ridge", offset=np.full(ROWS, 5.0))
    assert fit.partial_dependence("a", [0], X=x, offset=6.0)["mean"][0] == pytest.approx(
        fit.partial_dependence("a", [0])["mean"][0] + 1
    )


def test_a_duration_is_left_out_and_an_additive_fit_is_compared_with_a_line(table, fit):
    x, y = table[0], table[2]
    with pytest.warns(priorlens.PriorlensWarning, match='Left out "took"'):
        priorlens.fit(x[["a"]].assign(took=pd.to_timedelta(x["b"], "D")), y, "additive")
    assert priorlens.compare({"additive": fit, "ridge": priorlens.fit(x, y, "ridge")}).best == "additive"
