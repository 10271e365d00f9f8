import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import priorlens
from priorlens import PriorlensWarning
from priorlens.data.folds import assign_folds
from priorlens.data.from_python import prepare
from priorlens.data.rules import Rules
from support import noisy


def chain(rows, columns, seed=0):
    """Neighbours are correlated 0.7, and the first two columns matter."""
    rng = np.random.default_rng(seed)
    covariance = 0.7 ** np.abs(np.subtract.outer(range(columns), range(columns)))
    x = rng.normal(size=(rows, columns)) @ np.linalg.cholesky(covariance).T
    return pd.DataFrame(x).add_prefix("x"), 2 * x[:, 0] - x[:, 1] + rng.normal(size=rows), covariance, rng


def gaps_in_the_first(x, rng, informative):
    """A quarter of them: at random, or mostly where the neighbour is high."""
    score = informative * x["x1"] + rng.normal(size=len(x))
    return x.assign(x0=x["x0"].mask(score > score.quantile(0.75)))


@pytest.mark.parametrize("columns", [4, 40])
def test_a_missing_value_gets_its_conditional_mean_whatever_else_the_row_lacks(columns):
    x, y, covariance, rng = chain(8000, columns)
    x = gaps_in_the_first(x, rng, 1.0).mask((rng.random(x.shape) < 0.1) & (x.columns != "x1"))
    data = prepare(x, y, rules=Rules("fill"))
    filled, errors = data.rows.x[:, data.encoding.numeric_terms], []
    for values, ours in zip(x.to_numpy()[:500], filled, strict=False):
        m = np.isnan(values)
        errors += list(ours[m] - covariance[m][:, ~m] @ np.linalg.solve(covariance[~m][:, ~m], values[~m]))
    assert np.sqrt(np.mean(np.square(errors))) < 0.06


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "informative"),
    [(3, 1.0), *(pytest.param(*each, marks=pytest.mark.experiment) for each in [(3, 0.0), (40, 1.0)])],
)
def test_intervals_cover_with_a_quarter_of_a_correlated_column_missing(columns, informative):
    covered = []
    for seed in range(300):
        x, y, _, rng = chain(300, columns, seed)
        x = gaps_in_the_first(x, rng, informative)
        found = priorlens.fit(x, y, alpha=0, missing="fill", draws=200, seed=seed).summary().loc[["x0", "x1"]]
        covered.append((found["lower"] < [2, -1]) & (found["upper"] > [2, -1]))
    assert np.mean(covered, axis=0).min() >= 0.85


def test_a_saved_fit_imputes_as_before_and_its_imputer_grows_with_p(tmp_path):
    sizes = []
    for columns in (40, 160):
        x, y, _, rng = chain(200, columns)
        x = x.mask(rng.random(x.shape) < 0.05)
        fit = priorlens.fit(x, y, "ridge", missing="fill", draws=100)
        with pytest.warns(PriorlensWarning, match="Filled gaps in"):
            assert priorlens.load(fit.save(tmp_path / "fit.nc")).predict(x).equals(fit.predict(x))
        sizes.append(sum(model.precision.size for model in fit.encoding.imputer.models))
    assert sizes[1] < 6 * sizes[0]


def test_a_folds_imputer_never_sees_the_fold():
    x, y, _, rng = chain(100, 3)
    x = gaps_in_the_first(x, rng, 0.0)
    moved = x.mul(np.where(assign_folds(100, 0) == 0, -9.0, 1.0), axis=0)
    first, second = (prepare(each, y, rules=Rules("fill")).folds(0)[0].others for each in (x, moved))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours.root, theirs.root)


def test_dask_imputes_as_memory_does():
    x, y, _, rng = chain(9000, 3)
    x = gaps_in_the_first(x, rng, 1.0).assign(g=rng.choice(["a", "b", None], 9000))
    local = priorlens.fit(x, y, "ridge", missing="fill")
    spread = priorlens.fit(dd.from_pandas(x.assign(y=y), npartitions=3), "y", "ridge", missing="fill")
    assert local.terms == spread.terms == ["x0", "x0[missing]", "x1", "x2", "g[(missing)]", "g[a]", "g[b]"]
    np.testing.assert_allclose(spread.coef_draws, local.coef_draws, atol=1e-7)
    np.testing.assert_allclose(priorlens.held_out(spread).table, priorlens.held_out(local).table, rtol=1e-6)


def test_imputed_rows_get_intervals_that_cover():
    x, y, _, _ = chain(3000, 3)
    fit = priorlens.fit(x[:1000], y[:1000], "ridge", missing="fill")
    with pytest.warns(PriorlensWarning, match=r'2,000 rows.*"x0"'):
        predicted = fit.predict(x[1000:].assign(x0=np.nan))
    assert np.mean((predicted["lower"] < y[1000:]) & (y[1000:] < predicted["upper"])) == pytest.approx(0.9, abs=0.03)


def test_an_unseen_level_is_the_average_rows_with_the_spread_between_levels():
    rng = np.random.default_rng(0)
    levels, effects = np.repeat(["a", "b", "c"], [600, 300, 100]), np.array([0.0, 4.0, 10.0])
    y = np.repeat(effects, [600, 300, 100]) + rng.normal(size=1000)
    fit = priorlens.fit(pd.DataFrame({"g": levels}), y, "ridge")
    with pytest.warns(PriorlensWarning, match=r'1 row: "g" \("new"\)'):
        row = fit.predict(pd.DataFrame({"g": ["new"]})).iloc[0]
    assert row["map"] == pytest.approx(y.mean())
    assert row["upper"] - row["lower"] == pytest.approx(3.29 * np.sqrt(1 + np.mean((effects - 2.2) ** 2)), rel=0.03)


@pytest.mark.parametrize(("incomplete", "rows", "filled"), [(5, 95, False), (6, 100, True)])
def test_up_to_a_twentieth_of_the_rows_are_left_out_and_new_rows_are_imputed_either_way(incomplete, rows, filled):
    x, y, _, _ = chain(100, 3)
    x.iloc[:incomplete, 0] = np.nan
    data = prepare(x, y, rules=Rules("auto"))
    assert (len(data.rows.y), "x0[missing]" in data.encoding.terms) == (rows, filled) and data.encoding.imputer


def test_only_a_row_without_a_target_is_lost_and_a_column_of_missing_values_is_named():
    x, y, _, _ = chain(100, 3)
    x = x.assign(rare=x["x2"].where(x.index < 4), ticked=np.where(x.index % 3, np.nan, 1.0))
    with pytest.warns(PriorlensWarning) as told:
        fit = priorlens.fit(x, np.where(x.index == 50, np.nan, y), missing="fill")
    assert fit.count == 99 and list(fit.left_out) == ["rare"] and fit.terms[-1] == "ticked[1]" and len(told) == 2


@pytest.mark.slow
@pytest.mark.experiment
def test_ames_goes_in_whole_and_every_other_house_gets_an_interval(reference, run):
    table = pd.read_csv(reference.folder / "as-saved/ames.csv", dtype=str, keep_default_na=False)
    train, test = train_test_split(table, test_size=0.2, random_state=0)
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    assert run("fit", "train.csv", "--target", "SalePrice", "--prior", "lasso")[0] == 0
    assert run("predict", "priorlens-out/lasso.nc", "test.csv")[0] == 0
    fit, predicted = priorlens.load("priorlens-out/lasso.nc"), pd.read_csv("predictions.csv")
    assert fit.count == len(train) and {"Order", "PID"} < fit.left_out.keys() and predicted["upper"].notna().all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
def test_over_five_splits_of_ames_the_error_is_no_worse_than_a_pipelines(reference):
    path = reference.folder / "as-saved/ames.csv"
    as_typed = pd.read_csv(path, dtype=str, keep_default_na=False).astype(str).replace("", np.nan)
    numeric = pd.read_csv(path).drop(columns=["Order", "PID"])
    y = numeric.pop("SalePrice")
    as_typed = as_typed[numeric.columns].assign(**numeric.select_dtypes("number").drop(columns="MS SubClass"))
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    peer, errors = make_pipeline(columns, StandardScaler(), LassoCV(max_iter=20_000)), []
    for seed in range(5):
        train, test = train_test_split(y.index, test_size=0.2, random_state=seed)
        ours = priorlens.fit(as_typed.loc[train], y[train], missing="fill").predict(as_typed.loc[test])["mean"]
        theirs = peer.fit(numeric.loc[train], y[train]).predict(numeric.loc[test])
        errors.append([np.sqrt(np.mean((each - y[test]) ** 2)) for each in (ours, theirs)])
    assert np.diff(np.mean(errors, axis=0)) >= 0


def by_many_levels(rng, rows):
    levels = rng.integers(30, size=rows)
    u = levels / 7 + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"u": u, "k": "k" + levels.astype(str)}), 3 * u, {"u": 3}


def by_many_columns(rng, rows):
    x = pd.DataFrame(rng.normal(size=(rows, 40))).add_prefix("x")
    u = 0.8 * x.sum(axis=1) / 40**0.5 + 0.6 * rng.normal(size=rows)
    return x.assign(u=u), 3 * u, {"u": 3}


def skewed(rng, rows):
    u, v = np.exp(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], rows).T)
    return pd.DataFrame({"u": u, "v": v}), 3 * u + v, {"u": 3, "v": 1}


@pytest.mark.slow
@pytest.mark.experiment
@pytest.mark.parametrize("make", [by_many_levels, by_many_columns, skewed])
def test_intervals_cover_when_a_missing_value_depends_on_many_terms_or_is_skewed(make):
    covered = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        x, mean, truth = make(rng, 600)
        x["u"] = x["u"].mask(rng.random(600) < 0.25)
        y = mean + rng.normal(size=600)
        found = priorlens.fit(x, y, "ridge", alpha=1e-9, missing="fill", draws=200, seed=seed).summary()
        covered.append([found["lower"][term] < value < found["upper"][term] for term, value in truth.items()])
    assert np.mean(covered, axis=0).min() >= 0.85


def smokers(rows, seed, gap_means="unknown"):
    """Coffee is correlated with smoking, and has no effect. A quarter of the labels are gaps."""
    rng = np.random.default_rng(seed)
    coffee, is_gap = rng.normal(size=rows), rng.random(rows) < 0.25
    smokes = coffee + rng.normal(size=rows) > 0
    table = pd.DataFrame({"smoker": np.where(is_gap, "NA", np.where(smokes, "yes", "no")), "coffee": coffee})
    eta = 2.0 * np.where(is_gap & (gap_means == "none"), -1, smokes) - 1
    return table, eta + rng.normal(size=rows)


@pytest.mark.parametrize("gap_means", ["unknown", "none"])
def test_a_missing_label_hands_no_effect_to_a_neighbour_and_none_still_counts(gap_means, tmp_path):
    table, y = smokers(4000, 0, gap_means)
    fit = priorlens.fit(table, y, "ridge", missing="fill")
    effects = fit.effects()
    assert abs(effects["mean"]["coffee"]) < 3 * effects["sd"]["coffee"]  # as a level alone, it is 8 sd out
    by_level = pd.Series(y).groupby(table["smoker"]).mean()
    np.testing.assert_allclose(fit.contrasts()["mean"], by_level - y.mean(), atol=0.06)
    new = pd.DataFrame({"smoker": [None, None], "coffee": [-1.5, 1.5]})
    with warnings.catch_warnings(record=True, action="always") as told:
        predicted = priorlens.load(fit.save(tmp_path / "fit.nc")).predict(new)
    assert predicted["mean"].diff()[1] == pytest.approx(1.7 if gap_means == "unknown" else 0, abs=0.2)
    assert any("Filled gaps in 2 rows" in str(each.message) for each in told) == (gap_means == "unknown")


def test_a_folds_imputer_of_labels_never_sees_the_folds_targets():
    table, y = smokers(300, 0)
    moved = np.where(assign_folds(300, 0) == 0, -9.0 * y, y)
    first, second = (prepare(table, each, rules=Rules("fill")).folds(0)[0].others for each in (y, moved))
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_allclose(ours.root.T @ ours.root, theirs.root.T @ theirs.root, atol=1e-9)


@pytest.mark.parametrize("likelihood", ["logistic", "poisson", "negative-binomial"])
@pytest.mark.slow
def test_a_fit_of_classes_or_counts_with_imputed_values_is_verified(likelihood):
    x, y, _ = noisy(likelihood)
    x[::4, 0] = np.nan
    fit = priorlens.fit(x, y, likelihood=likelihood, missing="fill")
    assert fit.training.data.rows.precisions.min() < 0.9 and fit.verify().agrees


def strong_gappy_term(likelihood, seed, rows=1000):
    x, _, _, rng = chain(rows, 3, seed)
    eta = (3 if likelihood == "logistic" else 1) * x["x0"]
    y = eta > rng.logistic(size=rows) if likelihood == "logistic" else rng.poisson(np.exp(eta))
    return gaps_in_the_first(x, rng, 0.0), y


@pytest.mark.slow
def test_an_imputed_value_does_not_shrink_the_log_odds_under_any_sampler():
    x, y = strong_gappy_term("logistic", 0, 12_000)
    for prior in ("ridge", "spike-slab"):
        found = priorlens.fit(x, y, prior, missing="fill", draws=100, max_thin=1).summary().loc["x0"]
        assert found["mean"] == pytest.approx(3, abs=2.5 * found["sd"]) and found["sd"] < 0.08


@pytest.mark.slow
@pytest.mark.parametrize("case", ["labels", "logistic", "poisson"])
def test_intervals_cover_with_missing_values_among_labels_and_under_other_likelihoods(case):
    covered, likelihood = [], "normal" if case == "labels" else case
    truth = (
        {"coffee": 0}
        if case == "labels"
        else {"x0": 3 if case == "logistic" else 1, "x1": 0, "x2": 0, "x0[missing]": 0}
    )
    for seed in range(200):
        x, y = smokers(500, seed) if case == "labels" else strong_gappy_term(case, seed)
        fit = priorlens.fit(x, y, "ridge", likelihood=likelihood, scale=5, missing="fill", draws=150, max_thin=1)
        found = fit.summary().loc[list(truth)]
        covered.append((found["lower"] < pd.Series(truth)) & (found["upper"] > pd.Series(truth)))
    assert np.mean(covered, axis=0).min() >= 0.85


def test_a_missing_value_beside_an_amount_of_zero_is_not_imputed():
    table, y = smokers(300, 0)
    for packs, is_filled in ((1 + np.arange(300) % 7, True), (np.where(table["smoker"] == "NA", 0, 2.5), False)):
        assert bool(prepare(table.assign(packs=packs), y, rules=Rules("fill")).encoding.imputer.categories) == is_filled
