"""Targets that leave the likelihood in doubt: a count with an offset, and more than two labels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorlens
from priorlens import InputError
from support import point_fit, simulate


def claims(rows=300):
    """Older policies have more claims, but no higher a rate."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"old": rng.integers(2, size=rows), "risk": rng.normal(size=rows)})
    years = rng.uniform(1, 2, rows) * (1 + 4 * table["old"])
    return table, rng.poisson(years * np.exp(table["risk"] / 2)), years


@pytest.mark.parametrize("function", [priorlens.fit, priorlens.path, priorlens.select])
def test_an_offset_on_a_count_needs_the_likelihood(function):
    table, counts, years = claims()
    with pytest.raises(InputError, match=r'looks like a count.*"poisson"'):
        function(table, counts, offset=np.log(years))
    with pytest.raises(InputError, match="looks like a count"):
        function(table.assign(years=years), counts, offset="log(years)")
    function(table, counts, offset=np.log(years), likelihood="normal")


@pytest.mark.slow
def test_the_plain_fits_of_the_command_are_then_of_counts(run):
    table, counts, years = claims()
    table.assign(claims=counts, years=years).to_csv("claims.csv", index=False)
    status, said, _ = run("fit", "claims.csv", "--target", "claims", "--offset", "log(years)", "--prior", "ridge")
    summary = json.loads(Path("priorlens-out/summary.json").read_bytes())
    assert status == 0 and "the likelihood is poisson" in said and summary["effects"] == {"risk": "higher"}
    assert summary["fits"]["ridge"]["likelihood"] == "poisson"
    assert abs(summary["fits"]["ridge"]["terms"]["old"]["mean"]) < 0.15


def test_a_study_asks_where_the_offset_is_on_the_scale_of_the_target():
    table, counts, _ = claims()
    before = 50 + np.arange(300) % 30
    with pytest.raises(InputError, match="needs the likelihood to be named"):
        priorlens.study(table, before + counts, offset=before)


@pytest.mark.parametrize(("labels", "event"), [(["red", "green", "blue"], "green"), ([3, 1, 2], 1)])
def test_an_event_is_fitted_against_all_the_other_labels(labels, event):
    x, y = simulate(90, 3)
    y = np.array(labels)[np.digitize(y, np.quantile(y, [0.3, 0.6]))]
    fit = point_fit(x, y, "ridge", alpha=1.0, event=event)
    assert (fit.likelihood, fit.event) == ("logistic", str(event))
    np.testing.assert_allclose(fit.point.coef, point_fit(x, y == event, "ridge", alpha=1.0).point.coef)
    with pytest.raises(InputError, match='The event "7" is not a value'):
        priorlens.fit(x, y, event=7)
    with pytest.raises(InputError, match="against the rest"):
        priorlens.fit(x, y, likelihood="logistic")
