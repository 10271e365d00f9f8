import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer as by_column
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

import priorlens
from priorlens import InputError, from_sklearn

pytestmark = pytest.mark.filterwarnings("ignore:Filled gaps")
NUMBERS, LABELS = ["bmi", "bp"], ["band", "sex"]


@pytest.fixture(scope="module")
def table(diabetes):
    x, y = diabetes
    band = pd.Series(np.array(list("abcabcabcabdabcabe"))[x.index % 18]).mask(x.index % 11 == 0)
    return x[["bmi", "bp", "sex", "age"]].assign(bp=x["bp"].mask(x.index % 9 == 0), band=band), y + 40 * (band == "b")


def scaled(**options):
    return make_pipeline(SimpleImputer(**options), pre.StandardScaler())


FRONTS = {
    "plain": [by_column((scaled(), NUMBERS), (pre.OneHotEncoder(), LABELS))],
    "flags, first dropped": [
        by_column((scaled(add_indicator=True), NUMBERS), (pre.OneHotEncoder(drop="first"), LABELS))
    ],
    "labels imputed, all scaled": [
        by_column(
            (make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder()), ["band"]),
            (SimpleImputer(strategy="median"), NUMBERS),
            remainder="passthrough",
        ),
        pre.StandardScaler(),
    ],
    "rare levels, sparse": [
        by_column((scaled(), NUMBERS), (pre.OneHotEncoder(min_frequency=30), LABELS), sparse_threshold=1.0),
        pre.MaxAbsScaler(),
    ],
}


@pytest.mark.parametrize("front", FRONTS)
def test_such_a_pipeline_has_its_columns_names_and_contrasts_and_is_saved(table, front, tmp_path):
    x, y = table
    model = make_pipeline(*FRONTS[front], lm.Ridge(5.0, tol=1e-12)).fit(x, y)
    fit = priorlens.load(from_sklearn(model, x, y).save(tmp_path / "fit.nc"))
    new = x.assign(bmi=x["bmi"].mask(x.index == 3) * 1.5)[x.columns[::-1]]
    np.testing.assert_allclose(fit.predict(new)["map"], model.predict(new[x.columns]), rtol=1e-7)
    assert {"bmi", "bp", "band[b]"} <= set(fit.terms) and not any("__" in term for term in fit.terms)
    assert fit.contrasts()["lower"]["band[b]"] > 0 and "band[a]" in fit.contrasts().index
    assert fit.origin.distance < 1e-7 and '"bp" with one constant' in str(fit.origin)


def test_a_step_that_mixes_columns_still_predicts_but_is_not_saved(table, tmp_path):
    x, y = table
    model = make_pipeline(by_column((KNNImputer(), NUMBERS), (pre.OneHotEncoder(), LABELS)), lm.Ridge()).fit(x, y)
    fit = from_sklearn(model, x, y)
    np.testing.assert_allclose(fit.predict(x)["map"], model.predict(x))
    with pytest.raises(InputError, match="holds only data"):
        fit.save(tmp_path / "fit.nc")


def test_the_estimator_takes_a_column_transformers_sparse_output(table):
    x, y = table
    sparse, dense = (
        make_pipeline(
            by_column((scaled(), NUMBERS), (pre.OneHotEncoder(), LABELS), sparse_threshold=share),
            priorlens.BayesianRegressor("ridge"),
        ).fit(x, y)
        for share in (1.0, 0.0)
    )
    np.testing.assert_allclose(sparse.predict(x), dense.predict(x))


def test_a_marker_of_gaps_and_a_coded_column_of_two_numbers_are_not_extrapolated(table):
    x, y = table
    marked = make_pipeline(SimpleImputer(missing_values=-999), lm.Ridge()).fit(x[["bmi"]], y)
    new = pd.DataFrame({"bmi": [-999.0]})
    assert from_sklearn(marked, x[["bmi"]], y).predict(new)["map"][0] == pytest.approx(marked.predict(new)[0])
    coded = make_pipeline(pre.OneHotEncoder(drop="first"), lm.Ridge()).fit(x[["sex"]], y)
    assert from_sklearn(coded, x[["sex"]], y).terms == ["sex[2]"]
