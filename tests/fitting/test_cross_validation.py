import numpy as np
import pytest
from sklearn.linear_model import LassoLars, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorlens
from priorlens.data.folds import assign_folds
from priorlens.distributions.registry import prior_named
from priorlens.evaluation.discarded import penalty_spread
from priorlens.fitting.cross_validation import cross_validate, tuned
from support import point_fit, simulate


@pytest.mark.parametrize(("prior", "model"), [("ridge", Ridge), ("lasso", LassoLars)])
@pytest.mark.parametrize("shape", [(63, 8), (32, 50)])
def test_errors_are_those_of_a_pipeline_that_rescales_in_each_fold(prior, model, shape):
    x, y = simulate(*shape)
    fit = point_fit(x, y, prior, alpha="cv")
    curve = penalty_spread(fit).curve
    assert fit.alpha == curve.best
    for index in (10, curve.best_index):
        pipeline = make_pipeline(StandardScaler(), model(curve.values[index]))
        predicted = cross_val_predict(pipeline, x, y, cv=PredefinedSplit(assign_folds(len(y), 0)))
        assert curve.mean[index] == pytest.approx(np.mean((predicted - y) ** 2))


def test_the_grid_is_extended_when_its_end_is_best():
    x, y = simulate(200, 30, noise=1e-4)
    assert point_fit(x, y, "lasso", alpha="cv").alpha < priorlens.path(x, y).alphas[-1] / 10


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_an_optimum_at_infinity_is_reported(prior):
    x, y = simulate(40, 5)
    unrelated = y - np.column_stack([x, np.ones(40)]) @ np.linalg.lstsq(np.column_stack([x, np.ones(40)]), y)[0]
    fit = point_fit(x, unrelated + 1e-3 * x[:, 0], prior, alpha="cv")
    assert "optimum is at infinity" in fit.notes[0] and np.abs(fit.point.coef).max() < 1e-4


@pytest.mark.parametrize(("noise", "stops"), [(3.0, True), (1e-3, False)])
def test_a_baselines_path_stops_early_only_at_the_alpha_that_the_whole_path_picks(noise, stops):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((260, 120))
    y = x[:, :4].sum(axis=1) + noise * rng.standard_normal(260)
    training = priorlens.fit(x, y, "ridge").training
    given = training.model, prior_named("lasso"), training.splits()
    short, whole = tuned(*given).curve, cross_validate(*given)
    assert short.best == whole.best and (len(short.values) < len(whole.values)) == stops
    np.testing.assert_allclose(short.errors, whole.errors[:, : len(short.values)], rtol=1e-8)
