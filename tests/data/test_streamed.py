"""Classes and counts through Dask, against the samplers that hold every row."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit

import priorlens
from priorlens import InputError
from priorlens.distributions.likelihood_negative_binomial import NegativeBinomial
from priorlens.samplers import importance

pytestmark = pytest.mark.slow


def table_of(likelihood, rows=24_000):
    """One level has about twenty events, so its posterior is visibly skewed."""
    rng = np.random.default_rng(2)
    x, is_rare = rng.normal(size=(rows, 3)) + rng.normal(size=(rows, 1)), np.arange(rows) % 60 == 0
    eta = -2 + x @ [0.5, -0.4, 0] - 1.2 * is_rare
    rates = np.exp(eta) * (rng.gamma(1.5, 1 / 1.5, rows) if likelihood == "negative-binomial" else 1)
    y = np.where(rng.random(rows) < expit(eta), "yes", "no") if likelihood == "logistic" else rng.poisson(rates)
    return pd.DataFrame({"far": x[:, 0] + 1e4, "near": x[:, 1], "noise": x[:, 2], "rare": 1.0 * is_rare, "y": y})


def largest_z(one, other):
    def moments(fit, centre):
        posterior = fit.posterior
        logs = [np.log(each) for each in (*posterior.parameters.values(), posterior.scale)]
        draws = np.dstack([posterior.coef, posterior.intercept, *logs])
        centre = draws.mean(axis=(0, 1)) if centre is None else centre
        draws = np.dstack([draws, (draws - centre) ** 2])
        return centre, draws.mean(axis=(0, 1)), array_stats.mcse(draws, chain_axis=0, draw_axis=1)

    centre, ours, our_error = moments(one, None)
    _, theirs, their_error = moments(other, centre)
    return np.max(np.abs(ours - theirs) / np.hypot(our_error, their_error))


@pytest.mark.parametrize(
    ("likelihood", "prior"), [("logistic", "lasso"), ("poisson", "ridge"), ("negative-binomial", "lasso")]
)
def test_the_posterior_is_the_one_in_memory(client, likelihood, prior):
    table = table_of(likelihood)
    streamed = priorlens.fit(dd.from_pandas(table, npartitions=5), "y", prior, likelihood=likelihood)
    held = priorlens.fit(table.drop(columns="y"), table["y"], prior, likelihood=likelihood)
    assert streamed.posterior.method == "importance" and streamed.converged
    assert largest_z(streamed, held) < 4
    assert streamed.verify().agrees and streamed.verify().row_violation < 1e-10


def test_a_negative_binomial_of_poisson_counts_has_thetas_long_tail():
    table, keywords = table_of("poisson"), {"prior": "ridge", "likelihood": "negative-binomial"}
    streamed = priorlens.fit(dd.from_pandas(table, npartitions=3), "y", **keywords)
    assert (
        streamed.converged and largest_z(streamed, priorlens.fit(table.drop(columns="y"), table["y"], **keywords)) < 4
    )


@pytest.mark.parametrize("sd", [1e-4, 0.01, 0.3])
def test_the_grid_finds_thetas_posterior_wherever_it_lies_between_points(sd):
    shares = np.array([0.001, 0.1, 0.5, 0.9, 0.999])
    for centre in np.linspace(-4, 4, 23):

        def log_likelihood(theta, centre=centre):
            """Less the log prior of log theta, so that its posterior is Normal."""
            return stats.norm.logpdf(np.log(theta), centre, sd) + np.log(theta) / 2 + theta**-0.5

        grid = importance.parameter_grid("theta", 1.0, log_likelihood, NegativeBinomial())
        np.testing.assert_allclose((np.log(grid.quantile(shares)) - centre) / sd, stats.norm.ppf(shares), atol=0.05)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_theta_that_the_rows_fix_closely_has_the_posterior_in_memory(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(60_000, 3)), columns=list("abc"))
    y = rng.poisson(np.exp(1 + x.to_numpy() @ [0.5, -0.3, 0]) * rng.gamma(2, 1 / 2, len(x)))
    keywords = {"likelihood": "negative-binomial", "seed": seed}
    streamed = priorlens.fit(dd.from_pandas(x.assign(y=y), npartitions=4), "y", **keywords)
    assert streamed.converged and streamed.posterior.smallest_ess > 2000
    assert largest_z(streamed, priorlens.fit(x, y, draws=400, **keywords)) < 4


def test_the_stand_in_alone_would_be_told_apart(monkeypatch):
    table = table_of("logistic")
    held = priorlens.fit(table.drop(columns="y"), table["y"], alpha=1e-4, draws=3000)

    def streamed():
        return priorlens.fit(dd.from_pandas(table, npartitions=3), "y", alpha=1e-4, draws=3000)

    def skew(fit):
        draws = fit.coef_draws[:, 3]
        return np.mean((draws - draws.mean()) ** 3) / draws.std() ** 3

    corrected = streamed()
    np.testing.assert_allclose(corrected.point.coef, held.point.coef, atol=1e-8)
    monkeypatch.setattr(importance, "smoothed", lambda ratios: (np.ones(ratios.shape), np.zeros(1)))
    assert skew(held) < -0.12 and abs(skew(corrected) - skew(held)) < 0.1 < skew(streamed()) - skew(held)


def test_a_posterior_far_from_quadratic_is_refused():
    table = table_of("logistic")
    flags = {f"flag{k}": 1.0 * (table.index % 2000 == k) for k in range(1, 41)}
    table = table.assign(**flags, y=table["y"].mask(sum(flags.values()) > 0, "no"))
    with pytest.raises(InputError, match=r"Pareto k|did not settle"):
        priorlens.fit(dd.from_pandas(table, npartitions=3), "y", "ridge", scale=3.0)


def test_the_command_reports_on_a_folder_of_classes(client, run):
    dd.from_pandas(table_of("logistic"), npartitions=4).to_parquet("parts")
    status, _, error = run("fit", "parts", "--target", "y", "--out", "out", "--scheduler", client.scheduler.address)
    assert status == 0, error
    summary = json.loads(Path("out/summary.json").read_text(encoding="utf-8"))
    assert summary["effects"] == {"far": "higher", "near": "lower", "rare": "lower"}
    # With twenty events in a level, the additive posterior is too skewed to be corrected.
    assert "rest on the Lasso fit, which has no curves or pairs" in Path("out/report.html").read_text(encoding="utf-8")


def test_held_out_refits_of_a_negative_binomial_keep_its_theta():
    table, keywords = table_of("negative-binomial"), {"prior": "ridge", "likelihood": "negative-binomial"}
    streamed = priorlens.fit(dd.from_pandas(table, npartitions=3), "y", **keywords)
    in_memory = priorlens.fit(table.drop(columns="y"), table["y"], draws=200, **keywords)
    assert streamed.posterior.method == "importance"
    ours, theirs = (priorlens.held_out(fit).scores["posterior"]["log_score"].mean() for fit in (streamed, in_memory))
    assert ours == pytest.approx(theirs, abs=0.002)


def test_some_of_the_rows_cannot_be_fitted_without_them_in_memory():
    training = priorlens.fit(dd.from_pandas(table_of("logistic"), npartitions=3), "y", "ridge").training
    with pytest.raises(InputError, match="needs the rows in memory"):
        training.model.part(training.data, np.arange(100))
