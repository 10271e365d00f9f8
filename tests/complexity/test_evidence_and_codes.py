import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge

import priorlens
from support import point_fit, simulate

RAW = {"standardize": False, "intercept": False}


@pytest.fixture
def bishop(reference):
    powers = (np.arange(10) / 9)[:, None] ** np.arange(10)
    return powers, reference.csv("textbook/curvefitting.csv")["t"], reference.json("textbook/curvefitting.json")


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_bishops_table_1_1(bishop, degree):
    powers, t, book = bishop
    coef = priorlens.path(powers[:, : degree + 1], t, "ridge", [0], **RAW).coef[0]
    np.testing.assert_allclose(coef, book["table_1_1"][f"M={degree}"], atol=0.0051, rtol=1e-6)


@pytest.mark.parametrize(("column", "alpha"), [("ln_lambda=-18", 1.03744e-7), ("ln_lambda=0", 10)])
def test_bishops_table_1_2_at_the_penalties_that_really_made_it(bishop, column, alpha):
    powers, t, book = bishop
    np.testing.assert_allclose(
        priorlens.path(powers, t, "ridge", [alpha], **RAW).coef[0], book["table_1_2"][column], atol=0.0051
    )


def test_bishops_evidence_peaks_at_degree_four(bishop):
    powers, t, _ = bishop
    known = {"sigma": 11.1**-0.5, "scale": (11.1 / 0.005) ** 0.5, **RAW}
    found = [priorlens.evidence(point_fit(powers[:, : m + 1], t, "ridge", **known)).log_evidence for m in range(10)]
    assert np.argmax(found) == 4 and found[3:5] == pytest.approx([-13.93, -13.71], abs=0.005)


@pytest.mark.parametrize("shape", [(30, 4), (10, 25)])
def test_the_normal_evidence_is_a_gaussian_density_and_splits_into_fit_and_occam(shape):
    x, y = simulate(*shape)
    fit = point_fit(x, y, "ridge", scale=0.8, sigma=1.5, **RAW)
    found = priorlens.evidence(fit)
    assert found.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=2.25 * (np.eye(len(y)) + 0.64 * x @ x.T)).logpdf(y)
    )
    w = fit.point.coef
    occam = -w @ w / (2 * 1.2**2) - np.linalg.slogdet(np.eye(len(w)) + 0.64 * x.T @ x)[1] / 2
    assert (found.fit, found.occam) == pytest.approx((stats.norm.logpdf(y, x @ w, 1.5).sum(), occam))


def test_the_laplace_evidence_peaks_at_park_and_casellas_lambda():
    curve = priorlens.evidence_curve(priorlens.fit(*load_diabetes(return_X_y=True), standardize=False))
    assert 1 / curve["log_evidence"].idxmax() == pytest.approx(0.237, abs=0.008)


def test_mackays_precisions_are_bayesian_ridges_and_satisfy_his_equations():
    x, y = simulate(50, 8)
    found = priorlens.mackay(x, y, **RAW)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, max_iter=5000, compute_score=True, **flat).fit(x, y)
    assert (found.alpha, found.beta, found.log_evidence) == pytest.approx(
        (theirs.lambda_, theirs.alpha_, theirs.scores_[-1]), rel=1e-5
    )
    centred = priorlens.mackay(x, y, standardize=False)
    assert centred.alpha * (centred.coef @ centred.coef) == pytest.approx(centred.gamma, rel=1e-5)
    assert centred.beta * np.sum((y - centred.intercept - x @ centred.coef) ** 2) == pytest.approx(
        49 - centred.gamma, rel=1e-5
    )


def test_mackays_alpha_is_infinite_when_the_columns_explain_nothing():
    x = np.tile([[1.0], [-1.0]], (10, 1))
    found = priorlens.mackay(x, np.tile([1.0, 1.0, 2.0, 2.0], 5))
    assert (found.alpha, found.gamma) == (np.inf, 0)


@pytest.mark.parametrize(("prior", "family"), [("ridge", stats.norm), ("lasso", stats.laplace)])
def test_bits_are_those_of_the_discretised_densities_and_fewest_at_the_map(prior, family):
    x, y = simulate(30, 3)
    fit = point_fit(x, y, prior, scale=0.2, sigma=1.0, standardize=False)
    code = priorlens.description_length(fit, precision=1e-3, weight_precision=1e-5)
    residuals = y - fit.predict(x)["map"]
    assert code.data == pytest.approx(
        -np.log2(stats.norm.cdf(residuals + 5e-4) - stats.norm.cdf(residuals - 5e-4)).sum()
    )
    cells = family.cdf(fit.point.coef + 5e-6, scale=0.2) - family.cdf(fit.point.coef - 5e-6, scale=0.2)
    assert code.model == pytest.approx(-np.log2(cells).sum())
    shortest = minimize(
        lambda w: priorlens.description_length(fit, w).total, np.ones(3), method="Nelder-Mead", tol=1e-9
    )
    np.testing.assert_allclose(shortest.x, fit.point.coef, atol=1e-4)
