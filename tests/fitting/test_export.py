"""A fit in ArviZ and PyMC. PyMC's own densities are the reference."""

from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import priorlens
from priorlens.fitting.storage import save

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning", "ignore:The effect of Potentials"),
]
QUIET = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
CASES = [
    ("ridge", "normal", {"unpenalized": ["b"]}),
    ("lasso", "normal", {"precisions": 1.0 + np.arange(60) % 3}),
    ("ridge", "normal", {"weights": 1 + np.arange(60) % 2}),
    ("horseshoe", "normal", {}),
    ("spike-slab", "normal", {}),
    ("ridge", "normal", {"group": "g"}),
    ("ridge", "log-normal", {"ordered": True}),
    ("ridge", "logistic", {}),
    ("ridge", "student-t", {}),
    ("ridge", "poisson", {"offset": np.linspace(0, 1, 60)}),
    ("ridge", "negative-binomial", {}),
]


def fitted(prior="ridge", likelihood="normal", **keywords):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(5, 3, 60), "b": rng.normal(size=60), "g": np.resize(list("pqrst"), 60)})
    eta = 0.2 * x["a"] + 0.5 * (x["g"] == "q") + 0.4 * rng.normal(size=60)
    counts = rng.poisson(np.exp(eta))
    y = {"logistic": counts > 3, "poisson": counts, "negative-binomial": counts}.get(likelihood, np.exp(eta))
    return x, priorlens.fit(x, y, prior, likelihood=likelihood, seed=0, **keywords)


@pytest.mark.parametrize(("prior", "likelihood", "keywords"), CASES)
def test_pymc_finds_the_same_densities_and_predictions_from_the_free_variables(prior, likelihood, keywords):
    x, fit = fitted(prior, likelihood, **keywords)
    tree, model = fit.to_arviz(draws=50), fit.pymc_model()
    free = tree.copy()
    free["posterior"] = tree.posterior.to_dataset()[[rv.name for rv in model.free_RVs]]
    theirs = pm.compute_log_likelihood(free, model=model, extend_inferencedata=False, **QUIET)["y"]
    np.testing.assert_allclose(theirs * keywords.get("weights", 1), tree.log_likelihood["y"], rtol=1e-7, atol=1e-9)
    simulated = pm.sample_posterior_predictive(free, model, random_seed=0, **QUIET).posterior_predictive["y"].values
    ours = tree.posterior_predictive["y"].values
    assert np.abs(ours.mean(axis=(0, 1)) - simulated.mean(axis=(0, 1))).max() < 0.5 * ours.std(axis=(0, 1)).max()
    assert az.loo(fit.to_arviz()).p > 0 and az.loo_pit(fit.to_arviz())["y"].shape == (60,)
    assert {rv.name for rv in model.copy().free_RVs} == {rv.name for rv in model.free_RVs}
    if fit.ordered:
        with pytest.raises(priorlens.InputError, match="use predict"):
            fit.pymc_data(x[:7])
        return
    offset = {"offset": 0.3} if "offset" in keywords else {}
    pm.set_data(fit.pymc_data(x[:7], **offset), model=model)
    new = pm.sample_posterior_predictive(free, model, predictions=True, random_seed=0, **QUIET).predictions["y"].values
    errors = (new.mean(axis=(0, 1)) - fit.predict(x[:7], **offset)["mean"]) / new.std(axis=(0, 1))
    assert np.abs(errors).max() < 4.5 / np.sqrt(200)


def test_the_model_takes_interventions_and_observations():
    fit = fitted("lasso")[1]
    model, point = fit.pymc_model(), fit.pymc_model().initial_point()
    assert point["centred_intercept"] == pytest.approx(fit.trained("").training.data.rows.y.mean())
    assert np.all(pm.draw(pm.do(model, {"w": np.zeros(len(fit.terms))})["coef"]) == 0)
    assert "scale" in [rv.name for rv in pm.observe(model, {"scale": 0.2}).observed_RVs]
    mode = priorlens.find_map(model, {"scale": fit.scale, "log_sigma": np.log(fit.sigma)})
    np.testing.assert_allclose(mode["coef"], fit.point.coef, atol=1e-8)


def test_arviz_compares_and_plots():
    trees = {name: fitted(likelihood=name)[1].to_arviz(draws=200) for name in ("normal", "log-normal")}
    assert az.compare(trees, round_to="none").index[0] == "log-normal"
    plt.switch_backend("agg")
    for plot in (az.plot_trace, az.plot_rank):
        plot(trees["normal"], var_names=["coef", "sigma"])
    az.plot_ppc_dist(trees["normal"])
    az.plot_ppc_rootogram(fitted(likelihood="poisson")[1].to_arviz(draws=100))
    az.plot_ppc_pava(fitted(likelihood="logistic")[1].to_arviz(draws=100))
    assert len(plt.get_fignums()) == 5
    plt.close("all")


def test_too_many_rows_times_draws_are_refused_with_a_number_that_fits(monkeypatch):
    monkeypatch.setattr("priorlens.fitting.export.MOST_VALUES", 24_000)
    fit = fitted()[1]
    with pytest.raises(priorlens.InputError, match=r"to_arviz\(draws=100\)"):
        fit.to_arviz()
    assert fit.to_arviz(draws=100).log_likelihood["y"].shape == (4, 100, 60)


def test_nuts_keeps_its_statistics_even_when_saved(tmp_path):
    fit = fitted(sampler="nuts")[1]
    stats = fit.to_arviz().sample_stats
    assert stats["diverging"].dtype == bool and stats["energy"].std() > 0
    assert {"lp", "acceptance_rate", "tree_depth"} < set(stats) and not {"logp", "depth"} & set(stats)
    assert {"divergent", "treedepth", "bfmi"} <= set(az.diagnose(fit.idata, return_diagnostics=True)[1])
    assert priorlens.load(fit.save(tmp_path / "fit.nc")).idata.sample_stats.equals(stats)
    assert np.array_equal(az.from_netcdf(tmp_path / "fit.nc").sample_stats["energy"], stats["energy"])


def test_statistics_saved_under_nutpies_names_open_under_arvizs(tmp_path):
    fit = fitted()[1]
    depth = np.resize(np.array([3, 9, 10, 4], np.uint64), fit.posterior.scale.shape)
    saved = {"depth": depth, "logp": -1.0 * depth, "mean_tree_accept": depth / 20, "diverging": depth == 4}
    path = save(replace(fit, posterior=replace(fit.posterior, stats=saved)), tmp_path / "fit.nc")
    stats = priorlens.load(path).idata.sample_stats
    for ours, theirs in zip(("tree_depth", "lp", "acceptance_rate", "diverging"), saved, strict=True):
        np.testing.assert_array_equal(stats[ours], saved[theirs], strict=True)
    assert len(stats) == 5 and stats["reached_max_treedepth"].mean() == 0.25
