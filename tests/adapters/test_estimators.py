import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from priorlens import BayesianClassifier, BayesianRegressor
from support import simulate


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
@parametrize_with_checks(
    [
        BayesianRegressor(),
        BayesianRegressor("ridge", likelihood="log-normal"),
        BayesianRegressor("additive", draws=100, chains=2, max_thin=1),
        BayesianClassifier(),
    ]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_searches_and_cross_validation(diabetes):
    search = GridSearchCV(BayesianRegressor("ridge"), {"alpha": [1e5, 10.0]}, cv=3).fit(*diabetes)
    assert search.best_params_ == {"alpha": 10.0}
    assert cross_val_score(BayesianRegressor(), *diabetes, cv=3).mean() > 0.45


def test_its_spread_and_intervals_are_those_of_new_observations():
    x, y = simulate(2400, 3, noise=2.0)
    with pytest.warns(UserWarning, match="it is constant"):
        model = make_pipeline(PolynomialFeatures(), BayesianRegressor()).fit(x[:400], y[:400])
    mean, sd = model.predict(x[400:], return_std=True)
    lower, upper = model[-1].predict_interval(model[0].transform(x[400:]), level=0.8).T
    assert np.std((y[400:] - mean) / sd) == pytest.approx(1, abs=0.08)
    assert np.mean((lower < y[400:]) & (y[400:] < upper)) == pytest.approx(0.8, abs=0.04)
    assert model[-1].coef_[0] == 0
