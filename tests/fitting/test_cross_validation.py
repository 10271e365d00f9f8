import numpy as np
import pytest
from sklearn.linear_model import LassoLars, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorlens
from priorlens.data.folds import assign_folds
from priorlens.evaluation.discarded import penalty_spread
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
