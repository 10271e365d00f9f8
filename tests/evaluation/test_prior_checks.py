"""What the prior assumed, and what a finding owes to it."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

import priorlens
from priorlens.distributions.registry import prior_named
from priorlens.evaluation.explained import explained
from support import noisy, simulate


@pytest.mark.parametrize(
    ("name", "options", "density"),
    [
        ("ridge", {}, lambda w: stats.norm.pdf(w, 0, 2)),
        ("lasso", {}, lambda w: stats.laplace.pdf(w, 0, 2)),
        ("elastic-net", {"l1_ratio": 0.3}, lambda w: np.exp(-(0.3 * np.abs(w) + 0.7 * w**2 / 2) / 2)),
    ],
)
def test_a_priors_draws_have_its_density(name, options, density):
    draws, grid = (
        prior_named(name, **options).draw(np.random.default_rng(0), np.full((1, 1), 2.0), 5000),
        np.linspace(-30, 30, 6001),
    )
    cdf = np.cumsum(density(grid)) / density(grid).sum()
    assert stats.kstest(draws[0], lambda w: np.interp(w, grid, cdf)).pvalue > 0.01


def test_the_prior_group_has_the_prior_and_holds_what_is_flat():
    x, y, group = noisy("student-t", groups=5)
    own = stats.laplace(1, 0.3)
    fit = priorlens.fit(x, y, "ridge", likelihood="student-t", group=group, unpenalized=["x1"], term_priors={"x0": own})
    tree = fit.to_arviz()
    prior, posterior = tree["prior"], tree["posterior"]
    standard = prior["coef"].sel(term="x2") * x[:, 2].std() / prior["scale"] / prior["sigma"]
    expected = [
        (prior["coef"].sel(term="x0"), own),
        (standard, stats.norm()),
        (prior["scale"], stats.halfcauchy(0, 2**-0.5)),
        (prior["nu"], stats.gamma(2, scale=10)),
        (prior["group_sd"] / prior["sigma"], stats.halfcauchy()),
    ]
    assert min(stats.kstest(draws.values.ravel(), each.cdf).pvalue for draws, each in expected) > 0.002
    np.testing.assert_array_equal(prior["coef"].sel(term="x1"), posterior["coef"].sel(term="x1"))
    np.testing.assert_allclose(
        prior["intercept"] + prior["coef"].values @ x.mean(axis=0), posterior["centred_intercept"]
    )
    np.testing.assert_allclose(tree["log_prior"]["coef_laplace"], own.logpdf(posterior["coef_laplace"]))


def test_the_explained_share_is_that_of_the_signal():
    """With p unit columns, w ~ Normal(0, sigma·tau) gives a signal of about p·tau² times the noise."""
    x, y = simulate(2000, 40, correlation=0)
    fit = priorlens.fit(x, y, "ridge", scale=0.1)
    found = explained(fit.trained("test"))
    assert np.median(found.prior) == pytest.approx(0.4 / 1.4, abs=0.02)
    assert np.median(found.posterior) == pytest.approx(1 - 1 / y.var(), abs=0.06)
    assert "expects the terms to explain 28%" in " ".join(priorlens.plots.prior_check(fit).get_suptitle().split())


def test_the_origin_says_what_a_small_alpha_assumed():
    x, y = simulate(100, 10, noise=8)
    assert "explain over 99%" in str(priorlens.from_sklearn(Lasso(0.001).fit(x, y), x, y).origin)


@pytest.mark.parametrize(
    ("own", "diagnosis"),
    [
        (stats.norm(0, 100), ""),
        (stats.norm(0, 0.1), "prior and data may conflict"),
        (stats.norm(0.45, 0.005), "the prior decides"),
    ],
)
def test_the_diagnosis_tells_a_weak_prior_from_a_conflicting_and_a_deciding_one(own, diagnosis):
    x, y = simulate(40, 3)
    slope = np.linalg.lstsq(np.column_stack([x, np.ones(40)]), y)[0][0]
    x[:, 0] *= slope / 0.45
    assert priorlens.fit(x, y, "ridge", term_priors={"x0": own}).sensitivity().loc["x0", "diagnosis"] == diagnosis


@pytest.mark.parametrize(
    ("likelihood", "prior", "options"),
    [
        ("normal", "lasso", {"alpha": 0.2, "ordered": True}),
        ("logistic", "additive", {"term_priors": {"x0": stats.norm(0, 0.1)}}),
        ("negative-binomial", "horseshoe", {"group": np.arange(120) % 5}),
        ("log-normal", "spike-slab", {}),
    ],
)
@pytest.mark.slow
def test_the_sensitivities_are_arvizs(likelihood, prior, options):
    import arviz as az

    fit = priorlens.fit(*noisy(likelihood)[:2], prior, likelihood=likelihood, **options)
    theirs = az.psense_summary(fit.to_arviz(), var_names="coef", coords={"term": fit.terms[:2]}, round_to=6)
    scores = ["prior", "likelihood"]
    np.testing.assert_allclose(fit.sensitivity()[scores][:2], theirs[scores], rtol=0.02, atol=1e-3)


@pytest.mark.slow
def test_arviz_and_pymc_can_draw_the_prior():
    import arviz as az
    import matplotlib.pyplot as plt
    import pymc as pm

    fit = priorlens.fit(*simulate(30, 3), unpenalized=["x1"], term_priors={"x0": stats.norm(7, 0.01)})
    az.plot_prior_posterior(fit.to_arviz(), var_names="coef", backend="matplotlib")
    plt.close("all")
    drawn = pm.sample_prior_predictive(20, fit.pymc_model(), random_seed=0)
    np.testing.assert_allclose(drawn["prior"]["coef"].sel(term="x0"), 7, atol=0.05)


def test_under_a_log_link_a_very_wide_prior_expects_to_explain_nearly_everything():
    x, _ = simulate(200, 8)
    y = np.random.default_rng(0).poisson(np.exp(1 + 0.3 * x[:, 0]))
    found = explained(priorlens.fit(x, y, "ridge", likelihood="poisson", scale=100).trained("test"))
    assert np.quantile(found.prior, 0.05) > 0.99
