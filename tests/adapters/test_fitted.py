import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import priorlens
from priorlens import InputError, from_sklearn

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
MODELS = [
    lm.Ridge(3.0),
    lm.Ridge(3.0, fit_intercept=False),
    lm.RidgeCV(),
    lm.Lasso(2.0, **TIGHT),
    lm.LassoCV(alphas=10, **TIGHT),
    lm.LassoLars(2.0),
    lm.LassoLarsCV(),
    lm.ElasticNet(1.0, l1_ratio=0.7, **TIGHT),
    lm.ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=5, **TIGHT),
    lm.LinearRegression(),
    make_pipeline(pre.StandardScaler(), lm.Lasso(2.0, **TIGHT)),
    make_pipeline(pre.StandardScaler(), lm.Ridge(30.0, fit_intercept=False)),
    make_pipeline(pre.MinMaxScaler(), pre.RobustScaler(), lm.Ridge(30.0)),
    make_pipeline(pre.StandardScaler(), pre.PolynomialFeatures(interaction_only=True), lm.LassoLars(2.0)),
    make_pipeline(PCA(4), lm.Ridge(300.0)),
    GridSearchCV(make_pipeline(pre.StandardScaler(), lm.Ridge()), {"ridge__alpha": [1, 30]}),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(repr(model).split())[:70])
def test_the_map_predicts_as_the_users_model_does(model, diabetes):
    x, y = diabetes
    fit = from_sklearn(model.fit(x[:400], y[:400]), x[:400], y[:400])
    predicted = fit.predict(x[400:][x.columns[::-1]])
    np.testing.assert_allclose(predicted["map"], model.predict(x[400:]), atol=1e-6)
    assert predicted.index.equals(x.index[400:])
    assert fit.converged and fit.origin.distance < 1e-7


def test_a_scaled_pipeline_is_reported_in_the_users_units_and_can_be_saved(diabetes, tmp_path):
    x, y = (part.to_numpy() for part in diabetes)
    fit = from_sklearn(make_pipeline(pre.StandardScaler(), lm.LassoLars(2.0)).fit(x, y), x, y)
    pd.testing.assert_frame_equal(fit.summary(), priorlens.fit(x, y, alpha=2.0).summary(), atol=1e-6)
    assert fit.verify().agrees
    assert f"Laplace with scale {fit.sigma**2 / (442 * 2.0):.2f}" in repr(fit)
    loaded = priorlens.load(fit.save(tmp_path / "fit.nc"))
    assert loaded.predict(x[:3]).equals(fit.predict(x[:3])) and loaded.origin == fit.origin


def test_it_says_when_the_model_is_not_the_optimum_and_when_alpha_is_unsupported(standardised):
    x, y = standardised
    weights = 1 + np.arange(442) % 4 * 3
    model = lm.Lasso(0.6, **TIGHT).fit(x, y, sample_weight=weights)
    assert from_sklearn(model, x, y, weights=weights).origin.distance < 1e-8
    with pytest.warns(priorlens.PriorlensWarning, match="off the true optimum"):
        assert from_sklearn(model, x, y).origin.supported
    strong = from_sklearn(lm.Lasso(25).fit(x, y), x, y).origin
    assert not strong.supported and "too strong" in str(strong)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, y: lm.Lasso(positive=True).fit(x, y), "positive=True"),
        (lambda x, y: lm.Ridge().fit(x, np.column_stack([y, y])), "several targets"),
        (lambda x, y: lm.MultiTaskLasso().fit(x, np.column_stack([y, y])), "several targets"),
        (lambda x, y: lm.RidgeClassifier().fit(x, y > 150), "RidgeClassifier is not a model"),
        (lambda x, y: lm.Ridge(), "not fitted"),
        (lambda x, y: GridSearchCV(lm.Ridge(), {"alpha": [1]}, refit=False).fit(x, y), "refit=True"),
        (lambda x, y: lm.Ridge().fit(x.to_numpy()[:, :3], y), "10 columns, but the model has 3"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(standardised, make, message):
    with pytest.raises(InputError, match=message):
        from_sklearn(make(*standardised), *standardised)
