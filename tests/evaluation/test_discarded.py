from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import priorlens
from priorlens.data.folds import assign_folds
from priorlens.evaluation import discarded
from support import simulate, z_score


def test_the_drop_from_the_mode_of_a_normal_posterior_is_half_a_chi_square():
    fit = priorlens.fit(*simulate(50, 12), "ridge", alpha=3, sigma=1.1, seed=0)
    drops = discarded.density_drops(fit).reshape(4, -1)
    assert z_score(np.dstack([drops, drops < stats.chi2.ppf(0.2, 12) / 2]), [6, 0.2]) < 4


def test_twins_are_the_entangled_pair_and_the_mode_is_where_the_contours_touch():
    x, y = simulate(80, 6, correlation=0)
    x[:, 4] = x[:, 1] + 0.05 * x[:, 4]
    fit = priorlens.fit(x, y, "ridge", seed=0)
    pair = discarded.entangled_pair(fit)
    assert pair.terms == ("x1", "x4") and pair.correlation < -0.9
    np.testing.assert_allclose(pair.slope, -fit.alpha * fit.point.coef[[1, 4]] * pair.scales)


def test_zeros_get_the_verdict_that_the_design_implies():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(5000, 3)), columns=["strong", "weak", "absent"])
    x["twin"] = x["strong"] + 1e-3 * rng.normal(size=5000)
    y = 2 * x["strong"] + 0.08 * x["weak"] + rng.normal(size=5000)
    fit = priorlens.fit(x, y, scale=1.0, seed=0)
    sparse = replace(fit, point=replace(fit.point, coef=np.array([2.0, 0, 0, 0])))
    verdicts = discarded.zeros(sparse.trained("test"), 0.99).table["verdict"]
    assert list(verdicts.items()) == [("weak", "contradicted"), ("twin", "unsettled"), ("absent", "supported")]


def test_held_out_errors_are_scikit_learns_and_coverage_is_nominal():
    x, y = simulate(1500, 4)
    scores = priorlens.held_out(priorlens.fit(x, y, alpha=0, seed=3), level=0.8)
    predicted = cross_val_predict(LinearRegression(), x, y, cv=PredefinedSplit(assign_folds(1500, 3)))
    table = scores.table
    assert table["rmse"]["map"] == pytest.approx(np.sqrt(np.mean((y - predicted) ** 2)))
    assert table["coverage_se"]["posterior"] == pytest.approx(np.sqrt(0.8 * 0.2 / 1500), rel=0.1)
    assert np.all(np.abs(table["coverage"] - 0.8) < 3 * table["coverage_se"])
    assert np.all(np.abs(table["log_score"] + stats.norm.entropy()) < 3 * table["log_score_se"])


def test_plug_in_intervals_fail_on_wide_data_where_the_posteriors_do_not():
    table = priorlens.held_out(priorlens.fit(*simulate(60, 150), "ridge", seed=0)).table
    assert table["coverage"]["posterior"] > 0.8 > table["coverage"]["cv"]


def test_a_level_that_one_fold_lacks_can_still_be_scored():
    x, y = simulate(30, 2)
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(g=["rare", *"xy" * 14, "x"])
    assert np.isfinite(priorlens.held_out(priorlens.fit(frame, y, seed=0)).table).all(axis=None)
