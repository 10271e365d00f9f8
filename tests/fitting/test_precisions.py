import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import multivariate_normal
from sklearn import linear_model as lm

import priorlens
from support import point_fit, simulate, z_score


@pytest.fixture(scope="module")
def uneven():
    x, y = simulate(300, 4, noise=0.0)
    rng = np.random.default_rng(1)
    precisions = 7 * np.exp(1.3 * rng.normal(size=300))
    return x, y + 3 * rng.normal(size=300) / np.sqrt(precisions), precisions


def test_a_flat_prior_gives_the_intervals_of_weighted_least_squares(uneven):
    x, y, precisions = (part[:25] for part in uneven)
    fit = priorlens.fit(x, y, alpha=0, precisions=precisions, draws=10_000)
    full = sm.add_constant(x, prepend=False)
    wls = sm.WLS(y, full, precisions).fit()
    draws = np.dstack([fit.posterior.coef, fit.posterior.intercept])
    assert z_score((draws < wls.conf_int(0.1)[:, 0]).astype(float), 0.05) < 4
    expected = wls.get_prediction(full, weights=precisions).conf_int(obs=True, alpha=0.1)
    np.testing.assert_allclose(fit.predict(x, precisions=precisions)[["lower", "upper"]], expected, atol=0.03)


@pytest.mark.parametrize(
    ("prior", "model"),
    [("ridge", lm.Ridge(900.0)), ("lasso", lm.Lasso(0.4, tol=1e-13)), ("elastic-net", lm.ElasticNet(0.4, tol=1e-13))],
)
def test_both_modes_are_scikit_learns_fit_with_those_sample_weights(uneven, prior, model):
    x, y, precisions = uneven
    check = point_fit(x, y, prior, alpha=model.alpha, precisions=precisions, standardize=False).verify()
    model.fit(x, y, sample_weight=precisions)
    assert check.agrees
    np.testing.assert_allclose(check.pymc, [*model.coef_, model.intercept_], atol=1e-8)
    path = priorlens.path(x, y, prior, [model.alpha], precisions=precisions, standardize=False)
    np.testing.assert_allclose(path.coef[0], model.coef_, atol=1e-8)


def test_the_evidence_is_the_density_of_the_targets(uneven):
    x, y, precisions = (part[:30] for part in uneven)
    fit = priorlens.fit(x, y, "ridge", scale=0.5, sigma=3, precisions=precisions, standardize=False, intercept=False)
    covariance = 9 * (np.diag(1 / precisions) + 0.25 * x @ x.T)
    assert priorlens.evidence(fit).log_evidence == pytest.approx(multivariate_normal(cov=covariance).logpdf(y))


def test_the_pymc_model_gives_each_row_its_own_noise(uneven):
    x, y, precisions = uneven
    fit = point_fit(x, y, "ridge", scale=0.3, sigma=1.0, precisions=precisions)
    level = fit.point.intercept + np.average(x, axis=0, weights=precisions) @ fit.point.coef
    point = {"w": fit.point.coef * fit.term_sd, "centred_intercept": np.array(level)}
    np.testing.assert_allclose(fit.pymc_model().compile_dlogp(mode="FAST_COMPILE")(point), 0, atol=1e-7)


def test_held_out_intervals_cover_precise_and_vague_rows_alike(uneven):
    x, y, precisions = uneven
    fit = priorlens.fit(x, y, "ridge", precisions=precisions)
    scores = priorlens.held_out(fit)
    vague = scores.rows.precisions < np.median(scores.rows.precisions)
    for method in ("posterior", "map", "cv_error"):
        assert scores.scores[method]["covered"].groupby(vague).mean().between(0.83, 0.96).all()
    assert priorlens.compare({"with": fit, "without": priorlens.fit(x, y, "ridge")}).best == "with"


@pytest.mark.parametrize("over", ["terms", "degree"])
def test_select_scores_as_weighted_least_squares_does(uneven, over):
    x, y, precisions = uneven
    x, size = (x, 4) if over == "terms" else (x[:, :1], 1)
    line = priorlens.select(x, y, over, precisions=precisions).table.loc[size]
    wls = sm.WLS(y, sm.add_constant(x), precisions).fit()
    assert line["bic"] == pytest.approx(wls.bic + np.log(300))
    leverage = sm.OLS(wls.model.wendog, wls.model.wexog).fit().get_influence().hat_matrix_diag
    assert line["loo"] == pytest.approx(np.average((wls.resid / (1 - leverage)) ** 2, weights=precisions))


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_select_chooses_the_same_fit_whatever_the_total(uneven, prior):
    x, y, precisions = (part[:60] for part in uneven)
    first, second = (priorlens.select(x, y, prior=prior, precisions=precisions * unit).table for unit in (1, 1e4))
    columns = ["df", "cv", "loo", "aic", "bic", "srm", "mdl"]
    np.testing.assert_allclose(first[columns], second[columns], rtol=1e-6)


def test_the_command_takes_a_column_of_precisions(uneven, run):
    x, y, precisions = uneven
    pd.DataFrame(x).add_prefix("x").assign(y=y, trust=precisions).to_csv("table.csv", index=False)
    assert run("fit", "table.csv", "--target", "y", "--precisions", "trust", "--prior", "ridge")[0] == 0
    expected = priorlens.fit(x, y, "ridge", precisions=precisions)
    np.testing.assert_allclose(priorlens.load("priorlens-out/ridge.nc").coef_draws, expected.coef_draws, atol=1e-8)
    assert run("predict", "priorlens-out/ridge.nc", "table.csv")[0] == 0
    upper = expected.predict(x, precisions=precisions)["upper"]
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["upper"], upper)
