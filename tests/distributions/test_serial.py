import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from sklearn.model_selection import TimeSeriesSplit

import priorlens
from support import point_fit, random_walks


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2)).cumsum(axis=0) / 5
    return x, 3 + x @ [1.0, -2.0] + lfilter([1], [1, -0.7], rng.normal(size=400))


def test_the_fit_and_its_forecasts_are_those_of_statsmodels(series):
    x, y = series
    fit = priorlens.fit(x[:390], y[:390], "ridge", ordered=True, alpha=0)
    theirs = sm.tsa.ARIMA(y[:390], x[:390], order=(1, 0, 0)).fit()
    ours = [fit.point.intercept, *fit.point.coef, fit.point.parameters["rho"], fit.sigma**2]
    np.testing.assert_allclose(ours, theirs.params, atol=0.025, rtol=0.02)
    found, forecast = fit.predict(x[390:]), theirs.get_forecast(10, exog=x[390:])
    np.testing.assert_allclose(found["mean"], forecast.predicted_mean, atol=0.05)
    np.testing.assert_allclose(found["upper"] - found["lower"], np.diff(forecast.conf_int(alpha=0.1))[:, 0], rtol=0.07)


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_row_that_is_left_out_still_takes_its_step(series):
    x, y = series
    kept = np.random.default_rng(0).random(400) < 0.7
    fit = point_fit(x, np.where(kept, y, np.nan), "ridge", ordered=True, alpha=0, missing="drop")
    times = np.flatnonzero(kept)
    covariance = fit.point.parameters["rho"] ** np.abs(times[:, None] - times)
    theirs = sm.GLS(y[kept], np.column_stack([x[kept], np.ones(kept.sum())]), covariance).fit()
    np.testing.assert_allclose(fit.summary()["map"], theirs.params)
    assert fit.verify().agrees


def test_every_use_of_folds_scores_later_rows(series):
    x, y = series
    fit = priorlens.fit(x, y, "ridge", ordered=True)
    for split, (train, test) in zip(fit.training.splits(), TimeSeriesSplit().split(x), strict=True):
        assert (split.train.dependence.rows.place.tolist(), split.test.dependence.rows.place.tolist()) == (
            train.tolist(),
            test.tolist(),
        )
    tables = [priorlens.select(x, y, **each).table["cv"] for each in ({"ordered": True}, {"cv": TimeSeriesSplit()})]
    pd.testing.assert_series_equal(*tables)
    assert "predicted from the rows before it" in priorlens.compare({"ar": fit, "iid": priorlens.fit(x, y)}).notes[0]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"likelihood": "student-t"}, "normal and log-normal likelihoods only"),
        ({"weights": np.full(400, 2)}, "no weights"),
    ],
)
def test_what_has_no_place_in_time_is_refused(series, keywords, message):
    with pytest.raises(priorlens.InputError, match=message):
        priorlens.fit(*series, ordered=True, **keywords)


@pytest.mark.slow
def test_one_random_walk_seldom_explains_another():
    def is_clear(seed, ordered):
        term = priorlens.fit(*random_walks(seed), ordered=ordered, seed=seed).summary().iloc[0]
        return term["lower"] > 0 or term["upper"] < 0

    assert np.mean([is_clear(seed, True) for seed in range(200)]) <= 0.15
    assert np.mean([is_clear(seed, False) for seed in range(50)]) > 0.6


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", None])
def test_a_table_with_its_newest_rows_first_is_refused(series, form):
    days = pd.date_range("2020-01-01", periods=400)
    frame = pd.DataFrame({"x": series[0][:, 0], "when": days.strftime(form) if form else days})
    with pytest.warns(priorlens.PriorlensWarning, match="holds dates"):
        priorlens.fit(frame, series[1], "ridge", ordered=True)
    with pytest.raises(priorlens.InputError, match='dates in "when"'):
        priorlens.fit(frame[::-1], series[1][::-1], ordered=True)
