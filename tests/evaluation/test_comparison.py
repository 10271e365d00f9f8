import tracemalloc

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from sklearn.linear_model import Ridge

import priorlens
from priorlens import InputError, compare
from priorlens.data.rows import Rows
from priorlens.evaluation.leverage import left_out_residuals
from priorlens.evaluation.psis import leave_one_out
from priorlens.numerics.pareto import smoothed
from priorlens.numerics.problem import Penalty
from priorlens.solvers.minimisers import minimisers
from support import design_of, simulate


def fits_of(x, y, *priors, **keywords):
    return {prior: priorlens.fit(x, y, prior, **keywords) for prior in priors}


def test_smoothed_weights_are_arvizs():
    log_ratios = np.random.default_rng(0).normal(size=(6, 2000)) * np.linspace(0.2, 3, 6)[:, None]
    weights, k = smoothed(log_ratios)
    log_weights, their_k = array_stats.psislw(-log_ratios, r_eff=1.0)
    np.testing.assert_allclose(k, their_k, atol=1e-6)
    np.testing.assert_allclose(weights, np.exp(log_weights), rtol=1e-6)


def test_psis_gives_the_exact_leave_one_out_density():
    x, y = simulate(60, 3)
    fit = priorlens.fit(x, y, "ridge", alpha=5.0, sigma=1.0, standardize=False, draws=5000)
    full = np.column_stack([x, np.ones(60)])
    hat = full @ np.linalg.solve(full.T @ full + np.diag([5, 5, 5, 0]), full.T)
    room = 1 - hat.diagonal()
    exact = stats.norm.logpdf((y - hat @ y) / room, scale=room**-0.5)
    np.testing.assert_allclose(leave_one_out(fit.trained(""), Rows.plain(x, y))["log_score"], exact, atol=0.03)

    design, penalty = design_of(x, y, standardize=False), Penalty(0.0, 5.0)
    residuals = left_out_residuals(Rows.plain(x, y), design, penalty, minimisers(design.problem, [penalty])[0])
    assert residuals[7] == pytest.approx(y[7] - Ridge(5.0).fit(np.delete(x, 7, 0), np.delete(y, 7)).predict(x[[7]])[0])


def test_on_diabetes_there_is_no_clear_difference(diabetes):
    found = compare(fits_of(*diabetes, "ridge", "lasso"))
    assert (found.best, found.method) == (None, "psis-loo") and "no clear difference" in found.verdict
    assert found.table["kind"].tolist() == ["posterior"] * 2 + ["point"] * 2
    assert found.table["log_bayes_factor"].abs().max() < np.log(2)
    # The scale is integrated out, whatever the fits were given.
    at_cv = compare(fits_of(*diabetes, "ridge", "lasso", alpha="cv"))
    assert at_cv.table["log_evidence"].dropna().to_dict() == found.table["log_evidence"].dropna().to_dict()


@pytest.mark.slow
def test_on_sparse_wide_data_it_refits_and_the_horseshoe_wins():
    x, y = simulate(40, 80, correlation=0, noise=0.3)
    found = compare(fits_of(x, y, "ridge", "lasso", "horseshoe"))
    assert (found.best, found.method) == ("horseshoe", "folds")
    assert found.table["pareto_k"]["ridge"] > 0.7
    assert found.table["log_bayes_factor"][["lasso", "horseshoe"]].isna().tolist() == [False, True]
    assert "The point estimate wins: lasso" in compare(fits_of(x, y, "ridge", "lasso"), bayes_factors=False).verdict


def test_memory_does_not_grow_as_rows_times_draws():
    fits = fits_of(*simulate(8000, 3), "ridge", "lasso")
    tracemalloc.start()
    compare(fits, bayes_factors=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 4000 * 8 / 3


def test_fits_of_different_data_are_refused():
    x, y = simulate(40, 3)
    first = priorlens.fit(x, y, "ridge")
    for other in ((x, y[::-1]), (x[:30], y[:30]), (x + np.eye(40, 3), y)):
        with pytest.raises(InputError, match="different data"):
            compare({"a": first, "b": priorlens.fit(*other, "ridge")})
    assert compare({"all": first, "one": priorlens.fit(x[:, :1], y, "ridge")}).best == "all"


@pytest.mark.slow
def test_the_projection_finds_the_terms_that_matter():
    x, y = simulate(100, 40, correlation=0.3, noise=0.3)
    found = priorlens.project(priorlens.fit(x, y, "horseshoe"))
    assert found.enough and sorted(found.terms) == ["x0", "x1", "x2"]
    assert set(found.terms) < set(found.lasso_terms)
    least_squares = Ridge(1e-9).fit(x[:, :3], y).coef_
    np.testing.assert_allclose(found.table["mean"].sort_index(), least_squares, atol=0.02)


@pytest.mark.parametrize(
    ("make", "faults"),
    [
        (lambda mean, rng: mean + rng.normal(size=500), []),
        (lambda mean, rng: mean + rng.standard_t(3, size=500), ["shape"]),
        (lambda mean, rng: mean + rng.exponential(size=500), ["shape"]),
        (lambda mean, rng: mean + (mean + 5) / 5 * rng.normal(size=500), ["spread"]),
        (lambda mean, rng: mean + 0.3 * mean**2 + rng.normal(size=500), ["curve"]),
        (lambda mean, rng: 1.0 * (mean + rng.normal(size=500) > 0), ["binary"]),
    ],
)
def test_the_model_check_names_the_fault_that_is_there(make, faults):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (500, 3))
    assert (
        list(priorlens.check_model(priorlens.fit(x, make(3 * x[:, 0], rng), "ridge", likelihood="normal")).problems)
        == faults
    )


@pytest.mark.slow
def test_the_model_check_seldom_raises_a_false_alarm():
    alarms = [priorlens.check_model(priorlens.fit(*simulate(60, 5, seed), "ridge")).problems for seed in range(25)]
    assert sum(map(bool, alarms)) <= 1


def test_a_projection_keeps_an_unpenalised_column():
    x, y = simulate(200, 6)
    found = priorlens.project(priorlens.fit(x, y, unpenalized=["x5"]))
    assert found.terms[:3] == ["x5", "x0", "x1"] or found.terms[:3] == ["x5", "x1", "x0"]
    least_squares = np.linalg.lstsq(np.column_stack([x[:, [int(t[1]) for t in found.terms]], np.ones(200)]), y)[0]
    np.testing.assert_allclose(found.table["mean"], least_squares[:-1], atol=0.05)
