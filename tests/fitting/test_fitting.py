import subprocess
import sys

import arviz
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr
from sklearn.linear_model import Lasso, Ridge

import priorlens
from priorlens import InputError, PriorlensWarning
from support import AWKWARD_NAMES, point_fit, simulate

PRIORS = ["ridge", "lasso"]


@pytest.mark.parametrize("prior", PRIORS)
def test_the_learned_mode_is_scikit_learns_fit_at_the_posterior_medians(standardised, prior):
    x, y = standardised
    fit = priorlens.fit(x, y, prior, seed=0)
    sigma, scale = (float(fit.idata.posterior[name].median()) for name in ("sigma", "scale"))
    model = Ridge(1 / scale**2) if prior == "ridge" else Lasso(sigma / (len(y) * scale), tol=1e-14, max_iter=100_000)
    assert (fit.sigma, fit.alpha) == pytest.approx((sigma, model.alpha))
    np.testing.assert_allclose(fit.summary()["map"], [*model.fit(x, y).coef_, model.intercept_], atol=1e-8)


def test_the_summary_is_arvizs(diabetes):
    fit = priorlens.fit(*diabetes, seed=0)
    ours = fit.summary(0.8)
    theirs = arviz.summary(fit.idata, ["coef", "intercept"], ci_prob=0.8, ci_kind="eti", round_to="none")
    assert list(ours.columns) == ["map", "mean", "sd", "median", "lower", "upper", "p_positive", "ess", "r_hat"]
    np.testing.assert_allclose(
        ours[["mean", "sd", "lower", "upper", "ess", "r_hat"]],
        theirs[["mean", "sd", "eti80_lb", "eti80_ub", "ess_bulk", "r_hat"]],
        rtol=2e-3,
    )


@pytest.mark.parametrize("shape", [(8, 2), (20, 50)])
@pytest.mark.parametrize("level", [0.5, 0.999])
def test_prediction_intervals_hold_their_share_of_the_mixture(shape, level):
    x, y = simulate(*shape)
    fit = priorlens.fit(x, y, "ridge", seed=0)
    new = np.vstack([x[:3], 10 * x[:3]])
    centres = new @ fit.coef_draws.T + fit.posterior.intercept.ravel()
    predicted = fit.predict(new, level)
    for side, share in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
        below = stats.norm.cdf(predicted[[side]], centres, fit.posterior.parameters["sigma"].ravel()).mean(axis=1)
        np.testing.assert_allclose(below, share, atol=1e-6)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_huge_offset_changes_only_the_intercept(diabetes, prior):
    x, y = diabetes
    plain, shifted = (priorlens.fit(x, y + offset, prior, seed=0).summary() for offset in (0, 1e9))
    shifted.loc["intercept", ["map", "mean", "median", "lower", "upper"]] -= 1e9
    pd.testing.assert_frame_equal(plain.drop(columns="p_positive"), shifted.drop(columns="p_positive"), rtol=1e-4)


@given(st.sampled_from(PRIORS), st.integers(-12, 12), st.integers(-12, 12), st.sampled_from([4, 30]))
def test_results_follow_a_change_of_units(prior, x_power, y_power, columns):
    x, y = simulate(20, columns)
    units = 2.0 ** (x_power * (np.arange(columns) % 3))
    plain, rescaled = point_fit(x, y, prior), point_fit(x * units, y * 4.0**y_power, prior)
    np.testing.assert_allclose(rescaled.coef_draws * units / 4.0**y_power, plain.coef_draws, atol=1e-6)
    np.testing.assert_allclose(rescaled.point.coef * units / 4.0**y_power, plain.point.coef, atol=1e-6)


def test_a_penalty_that_zeroes_everything_leaves_a_proper_posterior(diabetes):
    fit = priorlens.fit(*diabetes, alpha=500, seed=0)
    table = fit.summary()[:10]
    assert fit.converged and fit.verify().agrees
    assert not table["map"].any()
    assert np.all((table["sd"] > 0) & np.isfinite(table["sd"]))


@pytest.mark.parametrize("prior", PRIORS)
def test_sigma_is_inferred_with_more_columns_than_rows(prior):
    fit = priorlens.fit(*simulate(50, 100), prior, seed=0)
    lower, upper = np.quantile(fit.posterior.parameters["sigma"], [0.005, 0.995])
    assert fit.converged and 0 < lower < 1 < upper < 3


@pytest.mark.parametrize("prior", PRIORS)
def test_an_exact_linear_target_gives_its_coefficients_and_says_so(diabetes, prior):
    x, coef = diabetes[0], np.arange(10.0) - 3
    with pytest.warns(PriorlensWarning, match="no noise to infer"):
        fit = priorlens.fit(x, x @ coef + 7, prior, seed=0)
    for column in ("map", "lower", "upper"):
        np.testing.assert_allclose(fit.summary()[column], [*coef, 7], atol=1e-9)
        np.testing.assert_allclose(fit.predict(x)[column], x @ coef + 7)
    assert fit.sigma == 0 and fit.converged and fit.verify().agrees


def test_a_repeated_row_of_wide_data_is_no_proof_of_zero_noise():
    x, y = simulate(20, 60)
    rows = [*range(20), 3, 3, 8]
    with pytest.warns(PriorlensWarning, match="Repeated rows"):
        repeated = priorlens.fit(x[rows], y[rows], "ridge", seed=0)
    assert repeated.sigma == pytest.approx(priorlens.fit(x, y, "ridge", seed=0).sigma, rel=0.3)


def test_least_squares_with_a_category_names_what_is_not_determined():
    x, y = simulate(45, 1)
    frame = pd.DataFrame({"x": x[:, 0], "g": list("abc") * 15})
    with pytest.warns(PriorlensWarning, match=r'do not determine "g\[a\]", "g\[b\]" and "g\[c\]"'):
        fit = priorlens.fit(frame, y, alpha=0, seed=0)
    full = pd.get_dummies(frame).to_numpy(float)
    np.testing.assert_allclose(fit.predict(frame)["map"], full @ np.linalg.lstsq(full, y)[0])
    assert fit.verify().agrees and not fit.verify().unique


def test_awkward_names_stay_as_typed():
    x, y = simulate(40, len(AWKWARD_NAMES))
    fit = priorlens.fit(pd.DataFrame(x, columns=AWKWARD_NAMES), y, seed=0)
    assert list(fit.summary().index) == [*AWKWARD_NAMES, "(intercept)"]
    assert list(fit.idata.posterior["term"].values) == AWKWARD_NAMES


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"alpha": 1, "scale": 1}, "not both"),
        ({"alpha": -1}, "alpha must be zero or a positive"),
        ({"alpha": float("nan")}, "alpha must be"),
        ({"alpha": "auto"}, 'number or "cv"'),
        ({"sigma": 0}, "sigma must be a positive"),
        ({"prior": "laso"}, 'Did you mean "lasso"'),
        ({"sampler": "hmc"}, "sampler must be"),
        ({"draws": 10**9}, "over the limit"),
        ({"chains": 0}, "chains must be"),
        ({"alpha": 0}, "there is no posterior"),
    ],
)
def test_bad_arguments_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        priorlens.fit(*simulate(10, 20), **keywords)


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys, priorlens, priorlens.cli.app
assert not {"numpy", "pandas", "numba"} & set(sys.modules)
fit = priorlens.fit([[1, 2], [2, 1], [3, 5], [4, 3], [0, 1]], [1, 3, 2, 5, 1], "ridge")
fit.summary(), fit.predict([[1, 1]]), fit.idata, repr(fit)
assert not {"pymc", "pytensor", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("role", ["y", "weights", "precisions"])
def test_a_series_in_another_order_is_refused_even_beside_a_default_index(role):
    x, y = simulate(30, 2)
    given = {"y": y, role: pd.Series(np.abs(y)).sort_values()}
    with pytest.raises(priorlens.InputError, match="another order"):
        priorlens.fit(pd.DataFrame(x), **given)


def test_without_an_intercept_both_of_two_levels_have_a_mean():
    y = np.tile([10.0, 20.0], 20) + np.random.default_rng(0).normal(size=40)
    fit = priorlens.fit(pd.DataFrame({"g": ["a", "b"] * 20}), y, alpha=0, intercept=False)
    np.testing.assert_allclose(fit.summary()["map"][["g[a]", "g[b]"]], [y[::2].mean(), y[1::2].mean()])


@pytest.mark.parametrize("likelihood", ["normal", "log-normal"])
def test_intervals_from_condensed_draws_are_those_of_all_the_draws(likelihood):
    x, y = simulate(1500, 4)
    fit = priorlens.fit(x, np.exp(y / 30) if likelihood == "log-normal" else y, likelihood=likelihood)
    new = np.vstack([x[:6], 1.4 * np.abs(x).max(axis=0) * [1, -1, 1, -1], x[6:9]])  # one row is far less sure
    found, posterior = fit.predict(new), fit.posterior
    eta, sigma = new @ posterior.points.coef.T + posterior.points.intercept, posterior.parameters["sigma"].ravel()
    link = np.log if likelihood == "log-normal" else np.asarray
    for end, share in (("lower", 0.05), ("upper", 0.95)):
        np.testing.assert_allclose(ndtr((link(found[end].to_numpy())[:, None] - eta) / sigma).mean(1), share, atol=2e-5)
    mean = np.exp(eta + sigma**2 / 2) if likelihood == "log-normal" else eta
    np.testing.assert_allclose(found["mean"], mean.mean(axis=1), rtol=1e-5)
