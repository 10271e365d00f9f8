import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import priorlens
from support import point_fit


@pytest.mark.parametrize(
    ("column", "prior", "keywords", "tolerance"),
    [
        ("ls", "ridge", {"alpha": 0}, 5e-4),
        ("lasso", "lasso", {"alpha": 0.20922}, 5e-4),
        ("ridge", "ridge", {"alpha": 24.0, "standardize": False}, 2e-3 + 5e-4),
    ],
)
def test_elements_of_statistical_learning_table_3_3(reference, column, prior, keywords, tolerance):
    """The book prints three decimals. Its Ridge, at 5 degrees of freedom, is known to reproduce to 0.002."""
    table, book = reference.csv("textbook/prostate.csv"), reference.json("textbook/prostate.json")
    x, train = table[book["terms"][1:]], table["train"] == 1
    x = (x - x.mean()) / x.std()
    fit = point_fit(x[train], table["lpsa"][train], prior, **keywords)
    printed = book["table_3_3"][column]
    first = int(column == "ridge")  # the book did not re-centre for Ridge, so its intercept differs
    mode = fit.verify().pymc[book["terms"]]
    np.testing.assert_allclose(mode[first:], [value or 0 for value in printed["coef"]][first:], atol=tolerance)
    assert (mode == 0).tolist() == [value is None for value in printed["coef"]]
    if not first:
        error = np.mean((fit.predict(x[~train])["map"] - table["lpsa"][~train]) ** 2)
        assert error == pytest.approx(printed["test_error"], abs=5e-4)


def test_park_and_casellas_diabetes_posterior(reference):
    figure = reference.json("textbook/diabetes.json")["figure_2"]
    x, y = load_diabetes(return_X_y=True)
    table = priorlens.fit(x, y, scale=1 / 0.237, standardize=False, draws=10_000, seed=0).summary(0.95)[:10]
    for ours, theirs in (("median", "median"), ("lower", "lo95"), ("upper", "hi95")):
        assert np.max(np.abs(table[ours] - figure[theirs]) / table["sd"]) < 0.1


@pytest.mark.filterwarnings("ignore:The target is an exact")
@pytest.mark.parametrize("name", ["norris", "pontius", "noint1", "filip", "wampler1", "wampler4"])
def test_nist_certified_values_to_seven_digits(reference, name):
    table, certified = reference.csv(f"nist/{name}.csv"), reference.json("nist/certified.json")[name]
    intercept = certified["terms"][0] == "1"
    x = table[["x"]].to_numpy(float) ** np.arange(1, len(certified["terms"]) + 1 - intercept)
    summary = priorlens.fit(x, table["y"], alpha=0, intercept=intercept, draws=5000, seed=0).summary()
    np.testing.assert_allclose(np.roll(summary["map"], intercept), certified["coef"], rtol=1e-7)
    dof = len(table) - len(summary)
    np.testing.assert_allclose(np.roll(summary["sd"], intercept) * np.sqrt(1 - 2 / dof), certified["se"], rtol=0.03)


def test_glmnets_ridge_on_hitters(reference):
    x, y = reference.xy("hitters")
    printed = reference.json("mixed/hitters.json")["glmnet_ridge"]
    fit = point_fit(x, y, "ridge", alpha=len(y) * printed["lambda"] / y.std(ddof=0))
    mode = np.roll(fit.summary()["map"], 1)
    scale = np.append(1.0, fit.term_sd)
    assert np.max(np.abs(mode - printed["coef"]) * scale) < 2e-5 * np.max(np.abs(mode) * scale)
