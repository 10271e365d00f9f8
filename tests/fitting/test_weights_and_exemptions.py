import numpy as np
import pandas as pd
import polars as pl
import pytest

import priorlens
from priorlens import InputError
from support import point_fit, simulate, z_score

PRIORS = ["ridge", "lasso", "elastic-net"]


@pytest.mark.filterwarnings("ignore:Repeated rows")
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("shape", [(30, 4), (14, 25)])
def test_integer_weights_are_repeated_rows(prior, shape):
    x, y = simulate(*shape)
    weights = np.arange(len(y)) % 4
    weighted = point_fit(x, y, prior, weights=weights)
    repeated = point_fit(x.repeat(weights, axis=0), y.repeat(weights), prior)
    np.testing.assert_allclose(weighted.coef_draws, repeated.coef_draws, atol=1e-8)
    np.testing.assert_allclose(weighted.verify().pymc, repeated.summary()["map"], atol=1e-8)


@pytest.mark.parametrize("shape", [(30, 5), (14, 25)])
def test_exempt_columns_have_the_closed_form_posterior(shape):
    x, y = simulate(*shape)
    fit = priorlens.fit(x, y, "ridge", alpha=9.0, sigma=1.2, unpenalized=[3, "x1"], standardize=False, draws=4000)
    full = np.column_stack([x, np.ones(len(y))])
    inverse = np.linalg.inv(
        full.T @ full + np.diag([0.0 if j in (1, 3, shape[1]) else 9.0 for j in range(shape[1] + 1)])
    )
    np.testing.assert_allclose(fit.verify().pymc, inverse @ full.T @ y, atol=1e-9)
    deviations = np.dstack([fit.posterior.coef, fit.posterior.intercept]) - inverse @ full.T @ y
    assert z_score(deviations, 0) < 4
    assert z_score(deviations * deviations[..., [1]], 1.44 * inverse[1]) < 4


def test_an_exempt_column_survives_any_lasso_penalty():
    x, y = simulate(40, 4)
    fit = priorlens.fit(x, y, alpha=1e3, unpenalized="x2")
    np.testing.assert_allclose(fit.summary()["map"][["x2", "intercept"]], np.polyfit(x[:, 2], y, 1))
    assert np.count_nonzero(fit.point.coef) == 1 and fit.verify().agrees and fit.converged


def test_the_mode_is_stationary_in_the_pymc_model_of_the_weighted_rows():
    x, y = simulate(30, 4)
    fit = point_fit(x, y, "ridge", scale=0.3, sigma=1.0, weights=1 + np.arange(30) % 3, unpenalized=[1])
    w = fit.point.coef * fit.term_sd
    level = fit.point.intercept + np.average(x, axis=0, weights=1 + np.arange(30) % 3) @ fit.point.coef
    point = {"w": w[[0, 2, 3]], "w_exempt": w[[1]], "centred_intercept": np.array(level)}
    np.testing.assert_allclose(fit.pymc_model().compile_dlogp(mode="FAST_COMPILE")(point), 0, atol=1e-9)


def test_polars_and_pandas_frames_give_the_same_fit():
    x, y = simulate(30, 2)
    columns = {"a": x[:, 0], "g": list("uvw") * 10, "flag": x[:, 1] > 2}
    theirs = priorlens.fit(
        pl.DataFrame(columns).cast({"g": pl.Categorical}), pl.Series("y", y), weights=pl.Series([1, 2] * 15)
    )
    ours = priorlens.fit(pd.DataFrame(columns), y, weights=[1, 2] * 15)
    pd.testing.assert_frame_equal(theirs.summary(), ours.summary())
    pd.testing.assert_frame_equal(theirs.predict(pl.DataFrame(columns)), ours.predict(pd.DataFrame(columns)))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": [-1] + [1] * 9}, "row 0 is negative"),
        ({"weights": [0.1] * 10, "counts": True}, "As counts, their sum"),
        ({"unpenalized": ["x11"]}, 'Did you mean "x1"'),
        ({"unpenalized": [0, 1]}, "Every column is exempt"),
    ],
)
def test_bad_weights_and_exemptions_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        priorlens.fit(*simulate(10, 2), **keywords)
