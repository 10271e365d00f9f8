import numpy as np
import pytest
from sklearn import linear_model as lm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorlens
from priorlens import InputError, convert, from_sklearn
from support import two_classes

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated in version 1.10:FutureWarning")
TIGHT = {"tol": 1e-10, "max_iter": 100_000}
MODELS = [
    lm.LogisticRegression(**TIGHT),
    lm.LogisticRegression(alpha=0, **TIGHT),
    lm.LogisticRegression(C=0.1, fit_intercept=False, **TIGHT),
    make_pipeline(StandardScaler(), lm.LogisticRegression(alpha=10, l1_ratio=1, solver="saga", **TIGHT)),
    make_pipeline(StandardScaler(), lm.LogisticRegression(alpha=10, l1_ratio=0.3, solver="saga", **TIGHT)),
    lm.LogisticRegressionCV(l1_ratios=(0,), scoring="neg_log_loss", **TIGHT),
    GridSearchCV(lm.LogisticRegression(**TIGHT), {"C": [0.01, 1]}),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: " ".join(repr(model).split())[:80])
@pytest.mark.slow
def test_the_map_is_the_users_classifier(model):
    x, y = two_classes(150, 4)
    labels = np.array(["yes", "zero"])[y]  # scikit-learn's event is the one that sorts last
    fit = from_sklearn(model.fit(x, labels), x, labels)
    np.testing.assert_allclose(fit.predict(x)["map"], model.predict_proba(x)[:, 1], atol=1e-6)
    assert fit.event == "zero" and fit.converged and fit.origin.distance < 1e-5


def test_it_says_what_prior_c_stands_for():
    x, y = two_classes(150, 4)
    said = str(from_sklearn(lm.LogisticRegression(C=0.25).fit(x, y), x, y).origin)
    assert "C of 0.250" in said and "is Normal with scale 0.500" in said


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 4}])
def test_class_and_sample_weights_are_accounted_for(class_weight):
    x, y = two_classes(150, 4)
    weights = 100.0 * (1 + np.arange(150) % 3)
    model = lm.LogisticRegression(C=0.001, class_weight=class_weight, **TIGHT).fit(x, y, sample_weight=weights)
    with pytest.warns(priorlens.PriorlensWarning, match="reweighted"):
        fit = from_sklearn(model, x, y, weights=weights)
    assert fit.origin.distance < 1e-5 and fit.count == pytest.approx(150)


def test_what_cannot_be_represented_is_refused_and_a_regressor_stays_normal():
    x, y = two_classes(150, 4)
    with pytest.raises(InputError, match="liblinear, which penalises the intercept"):
        from_sklearn(lm.LogisticRegression(solver="liblinear").fit(x, y), x, y)
    with pytest.raises(InputError, match="has 3 classes"):
        from_sklearn(lm.LogisticRegression().fit(x, np.arange(150) % 3), x, np.arange(150) % 3)
    assert from_sklearn(lm.Ridge().fit(x, y), x, y).likelihood == "normal"


@pytest.mark.parametrize(("prior", "alpha", "scale"), [("ridge", 4.0, 0.5), ("lasso", 4.0, 0.25)])
def test_convert_knows_c_and_glmnets_binomial_lambda(prior, alpha, scale):
    found = [convert(0.25, "C", to, prior, n=100).value for to in ("alpha", "scale", "glmnet-binomial", "glmnet")]
    assert found == pytest.approx([alpha, scale, 0.04, 0.04])
    assert convert(0.04, "glmnet", "C", prior, n=100).value == pytest.approx(0.25)


@pytest.mark.parametrize("labels", [("EU", "NA"), ("00", "01")])
def test_a_models_classes_are_taken_at_their_word(labels):
    x, y = two_classes(80, 3)
    y = np.where(y, labels[1], labels[0])
    model = lm.LogisticRegression(**TIGHT).fit(x, y)
    fit = from_sklearn(model, x, y)
    assert fit.event == labels[1] and fit.predict(x)["map"].to_numpy() == pytest.approx(
        model.predict_proba(x)[:, 1], abs=1e-6
    )
