"""A prediction outside what the data cover says so, and is never absurd."""

import warnings

import numpy as np
import pandas as pd
import pytest

import priorlens
from priorlens import InputError, PriorlensWarning
from priorlens.distributions.registry import LIKELIHOODS
from support import noisy, simulate

LOG_LINKS = ["log-normal", "poisson", "negative-binomial"]


def quietly(fit, rows, **keywords):
    with warnings.catch_warnings(action="error"):
        return fit.predict(rows, **keywords)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_far_row_is_marked_in_the_file_and_warned_of_and_new_rows_like_the_old_are_not(likelihood, run):
    x, y, _ = noisy(likelihood, rows=240)
    x = pd.DataFrame(x, columns=list("abcd"))
    fit = priorlens.fit(x[:120], y[:120], "ridge", likelihood=likelihood)
    quietly(fit, x[120:])
    new = x[:2].assign(a=[x["a"][0], 1e4])
    with pytest.warns(PriorlensWarning) as told:
        predicted = fit.predict(new)
    assert 'far outside the training range, where the data say nothing, in 1 row: "a"' in str(told[0].message)
    if likelihood in LOG_LINKS:
        assert predicted["map"][1] == pytest.approx(10 * y[:120].max()) and predicted.max().max() < 50 * y.max()
    new.to_csv("new.csv", index=False)
    assert run("predict", fit.save("fit.nc"), "new.csv")[0] == 0
    notes = pd.read_csv("predictions.csv")["note"]
    assert pd.isna(notes[0]) and notes[1].startswith("a is far outside its training range")


def test_of_thousands_of_columns_only_one_that_moves_the_prediction_is_far_out():
    x, y = simulate(90, 1500)
    quietly(priorlens.fit(x[:40], y[:40], "ridge", draws=100), x[40:])


def test_growth_is_followed_past_the_last_row():
    days = np.arange(40.0)
    cases = np.random.default_rng(0).poisson(20 * np.exp(0.1 * days))
    fit = priorlens.fit(pd.DataFrame({"day": days}), cases, "ridge", likelihood="poisson")
    assert quietly(fit, pd.DataFrame({"day": [55.0]}))["mean"][0] == pytest.approx(20 * np.exp(5.5), rel=0.1)


def test_a_row_within_each_range_but_off_the_line_of_two_twins_is_held():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1)) + 1e-4 * rng.normal(size=(50, 2))
    y = np.exp(x[:, 0] + rng.normal(size=50))
    with pytest.warns(PriorlensWarning, match="Held predictions within a factor of ten"):
        predicted = priorlens.fit(x, y, likelihood="log-normal", alpha=0).predict(np.array([[1.0, -1.0], [-1.0, 1.0]]))
    assert predicted.min().min() > y.min() / 100 and predicted.max().max() < 100 * y.max()


@pytest.mark.parametrize("role", ["level", "group"])
@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [("poisson", "ridge"), pytest.param("negative-binomial", "horseshoe", marks=pytest.mark.slow)],
)
def test_a_new_level_has_the_mean_of_the_known_ones_though_one_has_no_events(role, likelihood, prior):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.repeat(list("abcd"), 40), "x": rng.normal(size=160)})
    y = rng.poisson(np.repeat([0, 3, 4, 5], 40))
    fit = priorlens.fit(table, y, prior, likelihood=likelihood, group="site" if role == "group" else None)
    with pytest.warns(PriorlensWarning, match='"site" \\("e"\\)'):
        new = fit.predict(pd.DataFrame({"site": ["e"], "x": [0.0]})).iloc[0]
    assert new["mean"] == pytest.approx(y.mean(), rel=0.1) and 5 < new["upper"] < 10 * y.max()


def test_an_exposure_in_place_of_its_logarithm_is_noticed():
    x, y, _ = noisy("poisson")
    fit = priorlens.fit(x, y, "ridge", likelihood="poisson", offset=np.log(1 + np.arange(120) % 3))
    quietly(fit, x, offset=0)
    with pytest.warns(PriorlensWarning, match="An offset is its logarithm"):
        fit.predict(x, offset=12)
    with pytest.raises(InputError, match="365 in row 0, and must be the logarithm"):
        fit.predict(x, offset=365)
