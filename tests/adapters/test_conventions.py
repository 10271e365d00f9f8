from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from sklearn.linear_model import Lasso, Ridge, SGDRegressor

import priorlens
from priorlens import InputError, convert

ROW, COLUMN = np.arange(1.0, 41), np.arange(1.0, 5)
X = COLUMN * np.sin(ROW[:, None] * COLUMN + COLUMN**2) + np.cos(ROW / 3)[:, None]
Y = 3 + 8 * X[:, 0] - 3 * X[:, 2] + 5 * np.cos(ROW**2)


def our_fit(value, source, mixing, standardize=False):
    prior = {0: "ridge", 1: "lasso"}.get(mixing, "elastic-net")
    mixed = prior == "elastic-net"
    found = convert(value, source, "sklearn", prior, n=40, y_sd=Y.std(), l1_ratio=mixing if mixed else None)
    path = priorlens.path(
        X, Y, prior, [found.value], l1_ratio=found.l1_ratio if mixed else None, standardize=standardize
    )
    return [*path.intercept, *path.coef[0]]


@pytest.mark.parametrize(("tool", "standardize"), [("glmnet", True), ("pytorch", False)])
def test_against_numbers_made_with_the_real_tool(tool, standardize):
    made = pd.read_csv(Path(__file__).parent / "other_tools" / f"{tool}.csv", comment="#").to_numpy()
    assert len(made) > 1
    for mixing, penalty, *expected in made:
        np.testing.assert_allclose(our_fit(penalty, tool, mixing, standardize), expected, atol=1e-8)


@pytest.mark.parametrize("mixing", [0, 0.3, 1])
def test_against_statsmodels(mixing):
    model = sm.OLS(Y, sm.add_constant(X))
    expected = model.fit_regularized(alpha=np.array([0] + [2.0] * 4), L1_wt=mixing, cnvrg_tol=1e-12, maxiter=500).params
    np.testing.assert_allclose(our_fit(2.0, "statsmodels", mixing), expected, atol=1e-5)


@pytest.mark.parametrize("mixing", [0, 0.3, 1])
def test_against_the_textbook_objective(mixing):
    def objective(v):
        return np.mean((Y - v[0] - X @ v[1:]) ** 2) + 0.2 * (
            mixing * np.abs(v[1:]).sum() + (1 - mixing) * v[1:] @ v[1:]
        )

    best = minimize(objective, np.ones(5), method="Powell", options={"xtol": 1e-10, "ftol": 1e-15})
    np.testing.assert_allclose(our_fit(0.2, "textbook", mixing), best.x, atol=1e-4)


def test_against_sgd_with_weight_decay():
    sgd = SGDRegressor(alpha=0.5, max_iter=20_000, tol=None, random_state=0).fit(X, Y)
    np.testing.assert_allclose(our_fit(0.5, "weight-decay", 0), [*sgd.intercept_, *sgd.coef_], atol=0.01)


@pytest.mark.parametrize(("prior", "density"), [("ridge", stats.norm), ("lasso", stats.laplace)])
def test_a_scale_converts_to_the_alpha_at_which_scikit_learn_finds_that_priors_mode(prior, density):
    x, y = X[:, :1] - X[:, 0].mean(), Y - Y.mean()

    def loss(w):
        return -stats.norm.logpdf(y, w * x[:, 0], 2.0).sum() - density.logpdf(w, 0, 2.0 * 0.3)

    alpha = float(convert(0.3, "scale", "sklearn", prior, n=len(y), sigma=2.0))
    solved = {"ridge": Ridge, "lasso": Lasso}[prior](alpha).fit(x, y).coef_[0]
    assert solved != 0 and solved == pytest.approx(minimize_scalar(loss).x, rel=1e-6)


def test_glmnets_ridge_on_diabetes(diabetes):
    found = convert(1.742211, "glmnet", "sklearn", "ridge", n=442, y_sd=diabetes[1].std(ddof=0))
    assert found.value == pytest.approx(10, abs=1e-5)


NAMES = st.sampled_from(["scale", "sklearn", "glmnet", "statsmodels", "textbook"])


@given(NAMES, NAMES, st.floats(1e-4, 1e4), st.floats(0.01, 0.99))
def test_a_round_trip_changes_nothing(source, to, value, ratio):
    facts = {"n": 70, "sigma": 2.5, "y_sd": 9.0}
    there = convert(value, source, to, "elastic-net", l1_ratio=ratio, **facts)
    back = convert(there.value, to, source, "elastic-net", l1_ratio=there.l1_ratio, **facts)
    assert (back.value, back.l1_ratio) == pytest.approx((value, ratio))


def test_what_is_missing_or_impossible_is_named(run):
    with pytest.raises(InputError, match="glmnet needs y_sd"):
        convert(1, "sklearn", "glmnet", "ridge", n=10)
    with pytest.raises(InputError, match="cannot express an L1"):
        convert(1, "sklearn", "pytorch", "lasso", n=10)
    status, out, _ = run("convert", 4, "--prior", "ridge", "--n", 8)
    assert status == 0 and {line.split()[0]: line.split()[1] for line in out.splitlines()} == {
        "scale": "0.5",
        "sklearn": "4",
        "C": "0.25",
        "glmnet": "–",
        "glmnet-binomial": "0.5",
        "statsmodels": "0.5",
        "textbook": "0.5",
        "weight-decay": "0.5",
        "pytorch": "1",
    }
    assert run("convert", 4, "--to", "glmnt")[0] == 2


def test_glmnet_rescales_penalty_factors_to_sum_to_the_number_of_columns():
    """Its factors 0, 1 and 1 become 0, 1.5 and 1.5."""
    assert convert(0.3, "glmnet", "sklearn", n=50, penalty_factors=[0, 1, 1]).value == pytest.approx(0.45)
    assert convert(0.45, "sklearn", "glmnet", n=50, penalty_factors=[0, 1, 1]).value == pytest.approx(0.3)
