import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import priorlens
from support import noisy


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_it_is_the_normal_fit_of_the_logarithm(prior):
    x, y, _ = noisy("log-normal")
    fit, logged = priorlens.fit(x, y, prior, likelihood="log-normal"), priorlens.fit(x, np.log(y), prior)
    np.testing.assert_allclose(fit.coef_draws, logged.coef_draws)
    ends = ["map", "lower", "upper"]
    np.testing.assert_allclose(fit.predict(x)[ends], np.exp(logged.predict(x)[ends]))
    np.testing.assert_allclose(fit.percentages()["map"], 100 * np.expm1(logged.point.coef))
    drawn = np.exp(
        x @ fit.coef_draws.T + (fit.posterior.intercept + fit.posterior.parameters["sigma"] ** 2 / 2).ravel()
    )
    np.testing.assert_allclose(fit.predict(x)["mean"], drawn.mean(axis=1))
    scores = [priorlens.held_out(each).table["log_score"]["posterior"] for each in (fit, logged)]
    assert scores[0] == pytest.approx(scores[1] - np.log(y).mean())
    assert fit.verify().agrees


def test_its_evidence_is_of_y_itself():
    x, y, _ = noisy("log-normal")
    fits = priorlens.fit(x, y, "ridge", likelihood="log-normal"), priorlens.fit(x, np.log(y), "ridge")
    assert np.subtract(*(priorlens.evidence(each).log_evidence for each in fits)) == pytest.approx(-np.log(y).sum())


@pytest.mark.parametrize("far", [30, 1e3, 1e9, -1e9])
def test_a_far_out_row_has_a_finite_prediction_inside_its_interval(far):
    x, y, _ = noisy("log-normal", rows=25)
    found = priorlens.fit(x, y, "ridge", likelihood="log-normal").predict(far * np.eye(4))
    assert np.isfinite(found.to_numpy() ** 2).all()
    assert found["mean"].between(found["lower"] * (1 - 1e-9), found["upper"] * (1 + 1e-9)).all()


def test_a_dask_table_stays_where_it_is():
    x, y, _ = noisy("log-normal", rows=400)
    frame = pd.DataFrame(x, columns=list("abcd")).assign(o=np.sin(np.arange(400)))
    keywords = {"likelihood": "log-normal", "offset": "o"}
    lazy = priorlens.fit(dd.from_pandas(frame.assign(y=y), npartitions=3), "y", "ridge", **keywords)
    assert not lazy.training.data.in_memory
    np.testing.assert_allclose(lazy.point.coef, priorlens.fit(frame, y, "ridge", **keywords).point.coef)


def test_a_target_that_is_not_positive_is_refused_by_its_line(run):
    pd.DataFrame({"x": [1.5, 2, 3, 4.5, 5], "cost": [3, 1, 0, 4, -2]}).to_csv("t.csv", index=False)
    status, _, error = run("fit", "t.csv", "--target", "cost", "--likelihood", "log-normal")
    assert status == 2 and "has 0 in line 4, and is out of range in 1 more row" in error


@pytest.fixture(scope="module")
def ames_coverage(reference):
    """Of held-out houses, in each fifth of the predicted price."""
    table = reference.csv("as-saved/ames.csv")
    with pytest.warns(priorlens.PriorlensWarning, match="Left out"):
        fit = priorlens.fit(
            table.drop(columns="SalePrice"), table["SalePrice"], "ridge", likelihood="log-normal", missing="fill"
        )
    scores = priorlens.held_out(fit).scores["posterior"]
    return scores["covered"].groupby(pd.qcut(scores["mean"], 5)).mean()


@pytest.mark.slow
def test_on_ames_the_dearest_fifth_is_covered(ames_coverage):
    assert 0.85 <= ames_coverage.iloc[-1] <= 0.95


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="On the log scale cheap houses are the noisiest, and sigma is constant.")
def test_on_ames_every_fifth_is_covered(ames_coverage):
    assert ames_coverage.between(0.85, 0.95).all()
