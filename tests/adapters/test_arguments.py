"""from_sklearn understands each argument of a model, or refuses it."""

import inspect

import numpy as np
import pytest
from sklearn import linear_model as lm
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from priorlens import InputError, from_sklearn
from priorlens.adapters.arguments import CLASSIFIED
from priorlens.adapters.penalties import SUPPORTED
from support import noisy, simulate

# Of what may wrap the model. Its steps and its transformer of the target are read once they are fitted, and a
# search only chooses the model that is then read.
OF_WRAPPERS = frozenset(
    {"steps", "memory", "transform_input", "regressor", "transformer", "func", "inverse_func", "check_inverse"}
    | {"estimator", "param_grid", "param_distributions", "n_iter", "pre_dispatch", "error_score", "return_train_score"}
)


@pytest.mark.parametrize("kind", SUPPORTED, ids=lambda kind: kind.__name__)
def test_every_constructor_argument_is_classified(kind):
    assert set(inspect.signature(kind).parameters) - CLASSIFIED == set()


@pytest.mark.parametrize("kind", [Pipeline, TransformedTargetRegressor, GridSearchCV, RandomizedSearchCV])
def test_so_is_every_argument_of_what_stands_around_a_model(kind):
    assert set(inspect.signature(kind).parameters) - CLASSIFIED - OF_WRAPPERS == set()


@pytest.mark.parametrize(("ratio", "prior"), [(1.0, "lasso"), (0.4, "elastic-net")])
def test_a_poisson_regressor_keeps_its_l1_penalty(ratio, prior):
    x, y, _ = noisy("poisson", columns=6)
    model = lm.PoissonRegressor(alpha=0.5, l1_ratio=ratio, tol=1e-12).fit(x, y)
    fit = from_sklearn(model, x, y, draws=200)
    assert fit.prior == prior and (fit.alpha, fit.l1_ratio) == pytest.approx((0.5, ratio))
    assert 0 < np.count_nonzero(model.coef_) < 6
    np.testing.assert_allclose(fit.point.coef, model.coef_, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lm.LassoLars(0.1, fit_path=False),
        lm.Ridge([2.0], solver="lsqr", tol=1e-12),
        lm.RidgeCV(alpha_per_target=True, gcv_mode="svd", store_cv_results=True),
        lm.LassoLarsIC("bic", noise_variance=2.0),
        lm.ElasticNet(0.1, l1_ratio=1.0, selection="random", precompute=True, tol=1e-12),
        lm.ElasticNetCV(l1_ratio=[0.2, 0.9], eps=0.1, alphas=5, tol=1e-12),
    ],
    ids=lambda model: type(model).__name__,
)
def test_arguments_that_only_guide_the_fit_leave_the_map_the_models(model):
    x, y = simulate(60, 4)
    assert from_sklearn(model.fit(x, y), x, y, draws=200).origin.distance < 1e-6


class Shifted(lm.Ridge):
    def __init__(self, alpha=1.0, towards=0.5):
        super().__init__(alpha)
        self.towards = towards


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (lm.LassoLars(0.1, jitter=0.5), "jitter=0.5"),
        (lm.Lasso(positive=True), "positive=True"),
        (Shifted(), "towards="),
    ],
)
def test_what_may_change_the_objective_is_refused_by_name(model, named):
    x, y = simulate(30, 3)
    with pytest.raises(InputError, match=named):
        from_sklearn(model.fit(x, y), x, y)


def test_weights_are_refused_for_a_model_that_takes_none():
    x, y = simulate(30, 3)
    with pytest.raises(InputError, match="takes no sample_weight"):
        from_sklearn(lm.LassoLars(0.1).fit(x, y), x, y, weights=1 + np.arange(30))
