"""Successes out of trials, against a binomial GLM."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import priorlens
from priorlens import InputError
from support import z_between


def plates(rows=40, seed=0, between=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(seeds=rng.integers(20, 200, rows))
    return table, pd.Series(rng.binomial(table["seeds"], expit(table["a"] / 2 + between * rng.normal(size=rows))))


def test_it_is_the_binomial_glm():
    table, grown = plates()
    fit = priorlens.fit(table, grown, alpha=0, trials="seeds")
    outcomes = np.column_stack([grown, table["seeds"] - grown])
    glm = sm.GLM(outcomes, sm.add_constant(table[list("abcd")], prepend=False), sm.families.Binomial()).fit()
    np.testing.assert_allclose(fit.verify().pymc, glm.params, atol=1e-8)
    np.testing.assert_allclose(fit.summary()["sd"], glm.bse, rtol=0.05)
    assert fit.verify().agrees and (fit.likelihood, fit.count) == ("logistic", 40)
    tree = fit.to_arviz(draws=2)
    p = expit(
        tree.posterior["coef"].values @ table[list("abcd")].to_numpy().T + tree.posterior["intercept"].values[..., None]
    )
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.binom.logpmf(grown, table["seeds"], p))
    np.testing.assert_array_equal(tree.observed_data["y"], grown)


@pytest.mark.parametrize("prior", ["lasso", pytest.param("spike-slab", marks=pytest.mark.slow)])
def test_it_has_the_posterior_of_one_row_for_each_trial(prior):
    table, grown = plates(12)
    x = table.drop(columns="seeds")
    outcomes = np.concatenate([np.arange(n) < k for n, k in zip(table["seeds"], grown, strict=True)])
    each, together = (
        priorlens.fit(x.loc[x.index.repeat(table["seeds"])], outcomes, prior),
        priorlens.fit(x, grown, prior, trials=table["seeds"]),
    )
    assert z_between(each.posterior.coef, together.posterior.coef) < 4
    assert z_between(each.posterior.coef**2, together.posterior.coef**2) < 4


def test_a_prediction_is_of_the_probability_or_given_trials_of_the_successes(tmp_path):
    table, grown = plates()
    fit = priorlens.load(priorlens.fit(table, grown, "ridge", trials="seeds").save(tmp_path / "fit.nc"))
    new = plates(6, seed=1)[0]
    chance, successes = fit.predict(new.drop(columns="seeds")), fit.predict(new)
    np.testing.assert_allclose(successes[["map", "mean"]], chance[["map", "mean"]].mul(new["seeds"], axis=0))
    p = expit(fit.coef_draws @ new[list("abcd")].to_numpy().T + fit.posterior.intercept.reshape(-1, 1))
    for end, share in (("lower", 0.05), ("upper", 0.95)):
        below, within = (stats.binom.cdf(successes[end] - step, new["seeds"], p).mean(axis=0) for step in (1, 0))
        assert np.all((below < share + 0.002) & (within > share - 0.002))
    assert fit.predict(new, trials=1)["upper"].eq(1).all()
    with pytest.raises(InputError, match=r"2\.5 in row 0"):
        fit.predict(new, trials=2.5)


def test_a_row_is_held_out_whole():
    table, grown = plates()
    rows = priorlens.held_out(priorlens.fit(table, grown, "ridge", trials="seeds")).rows
    assert sorted(rows.place) == list(range(40)) and np.array_equal(rows.weights, table["seeds"][rows.place])


def test_a_dask_table_takes_a_column_of_trials():
    table, grown = plates()
    spread = priorlens.fit(dd.from_pandas(table.assign(y=grown), npartitions=2), "y", alpha=0, trials="seeds")
    np.testing.assert_allclose(spread.point.coef, priorlens.path(table, grown, alphas=[0], trials="seeds").coef[0])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("grown", 999, '999 successes in row 7, but "seeds" has only'),
        ("grown", 0.25, "must count successes, but has 0.25 in row 7. If it is a proportion"),
        ("grown", -1, "must count successes, but has -1 in row 7"),
        ("seeds", 150.5, '"seeds" must count trials, but has 150.5 in row 7'),
    ],
)
def test_a_row_that_is_no_count_of_successes_is_refused(column, value, message):
    table, grown = plates()
    table = table.assign(grown=grown).astype(float)
    table.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        priorlens.fit(table.drop(columns="grown"), table["grown"], trials="seeds")


def test_trials_are_for_the_logistic_likelihood_alone():
    with pytest.raises(InputError, match="trials are for the logistic likelihood"):
        priorlens.fit(*plates(), trials="seeds", likelihood="poisson")


@pytest.mark.slow
def test_the_command_names_no_noise_though_rows_differ_more_than_trials_would_and_predicts_successes(run):
    table, grown = plates(60, between=0.4)
    table.assign(grown=grown).to_csv("plates.csv", index=False)
    assert run("fit", "plates.csv", "--target", "grown", "--trials", "seeds", "--prior", "ridge")[0] == 0
    summary = json.loads(Path("priorlens-out/summary.json").read_bytes())
    assert summary["effects"] == {"a": "higher"} and "dispersion" in summary["model_check"]
    assert run("predict", "priorlens-out/best.nc", "plates.csv")[0] == 0
    assert pd.read_csv("predictions.csv")["mean"].sum() == pytest.approx(grown.sum(), rel=0.01)


def test_levels_count_their_rows_and_not_their_trials():
    table, grown = plates()
    fit = priorlens.fit(table.assign(shelf=np.repeat(list("uvw"), [5, 15, 20])), grown, "ridge", trials="seeds")
    assert fit.contrasts()["rows"].tolist() == [5, 15, 20]


def test_under_survey_weights_a_row_of_trials_is_one_cluster():
    table, grown = plates(400, between=0.5)
    x, weights = table[list("abcd")], np.exp(table["b"] / 2)
    fit = priorlens.fit(table, grown, "ridge", alpha=1, trials="seeds", weights=weights)
    glm = sm.GLM(
        grown / table["seeds"], sm.add_constant(x), sm.families.Binomial(), var_weights=weights * table["seeds"]
    )
    np.testing.assert_allclose(fit.summary()["sd"][:4], glm.fit(cov_type="HC0").bse[1:], rtol=0.15)


def test_the_trials_of_a_row_share_its_gap():
    table, grown = plates(400)
    table = table.assign(a=table["a"].mask(table.index % 4 == 0), seeds=10 * table["seeds"])
    grown = np.random.default_rng(0).binomial(table["seeds"], expit(plates(400)[0]["a"] / 2))
    filled, complete = (priorlens.fit(table, grown, alpha=0, trials="seeds", missing=how) for how in ("fill", "drop"))
    noise = filled.summary().loc[["b", "c", "d", "a[missing]"]]
    assert (noise["mean"].abs() < 3 * noise["sd"]).all()
    np.testing.assert_allclose(
        noise["sd"][:3], complete.summary()["sd"][1:4], rtol=0.06
    )  # such rows add almost nothing
