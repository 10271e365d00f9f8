import json
import re
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.preprocessing import scale

import priorlens
from priorlens import InputError
from support import point_fit, two_classes


def assert_agrees(fit):
    check = fit.verify()
    assert check.agrees and np.array_equal(check.pymc == 0, check.solver == 0), repr(check)
    return check


def test_the_heart_disease_fit_is_the_one_in_print(reference):
    table = reference.csv("likelihoods/saheart.csv")
    fit = priorlens.fit(table.drop(columns=["chd", "adiposity", "typea"]), table["chd"], alpha=0)
    printed = {"sbp": 0.00576, "tobacco": 0.07953, "ldl": 0.18478, "famhist[Present]": 0.93919, "obesity": -0.03454}
    printed |= {"alcohol": 0.00061, "age": 0.04254, "intercept": -4.12960}
    np.testing.assert_allclose(assert_agrees(fit).pymc[list(printed)], list(printed.values()), atol=1e-5)
    errors = [0.0056, 0.0262, 0.0574, 0.2249, 0.0291, 0.0045, 0.0102, 0.9642]
    np.testing.assert_allclose(fit.summary()["sd"][list(printed)], errors, rtol=0.08)
    assert fit.ratios()["map"]["famhist[Present]"] == pytest.approx(2.558, abs=1e-3)


@pytest.mark.slow
def test_the_leukemia_lasso_is_glmnets(reference):
    table = reference.csv("wide/leukemia.csv")
    mode = assert_agrees(point_fit(table.drop(columns="aml"), table["aml"], "lasso", alpha=0.2)).pymc
    expected = {"g626": -0.0223, "g956": 0.2093, "g979": 0.3660, "g1182": 0.1080, "g1652": 0.3009, "g2481": 0.1107}
    assert mode[mode != 0].to_dict() == pytest.approx(expected | {"g3441": -0.0366, "intercept": -0.7465}, abs=2e-4)


@pytest.mark.parametrize(("share", "event"), [(0.5, 1), (0.02, 0), (0.001, 0), (0.001, 1)])
@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net"])
@pytest.mark.slow
def test_find_map_agrees_along_the_path_of_the_breast_cancer_data(prior, share, event):
    x, y = load_breast_cancer(return_X_y=True)
    assert_agrees(point_fit(x, y, prior, alpha=share * (100 if prior == "ridge" else 0.4), event=event))


@pytest.mark.parametrize("shape", [(120, 6), (30, 60)])
@pytest.mark.parametrize(("prior", "ratio"), [("ridge", 0.0), ("lasso", 1.0), ("elastic-net", 0.5)])
def test_the_path_is_scikit_learns(prior, ratio, shape):
    x, y = two_classes(*shape)
    weights, cs = 1 + np.arange(len(y)) % 3, np.array([0.1, 0.4])
    path = priorlens.path(
        scale(x), y, prior, 1 / cs / (weights.sum() if ratio else 1), weights=weights, standardize=False
    )
    for coef, c in zip(path.coef, cs, strict=True):
        model = LogisticRegression(
            alpha=1 / c, l1_ratio=ratio, solver="saga", tol=1e-10, max_iter=200_000, random_state=0
        )
        np.testing.assert_allclose(coef, model.fit(scale(x), y, sample_weight=weights).coef_[0], atol=1e-6)
        assert coef.any()


@pytest.mark.parametrize(
    "layout", [{"intercept": False}, {"standardize": False}, {"unpenalized": [1]}, {"alpha": "cv"}], ids=str
)
@pytest.mark.parametrize("shape", [(120, 6), (40, 60)])
@pytest.mark.slow
def test_every_layout_is_verified(shape, layout):
    assert_agrees(point_fit(*two_classes(*shape), "lasso", **layout))


def test_twin_columns_share_their_effect_and_a_wrong_alpha_fails_the_check():
    x, y = two_classes(120, 3)
    fit = point_fit(np.column_stack([x, x[:, 0]]), y, "lasso", alpha=0.01)
    check = assert_agrees(fit)
    assert check.undetermined == ("x0", "x3") and check.pymc["x0"] == pytest.approx(check.pymc["x3"])
    wrong = replace(fit, point=replace(fit.point, alpha=1.001 * fit.alpha)).verify()
    assert "the answers differ" in wrong.failures


@pytest.mark.parametrize(
    ("values", "event", "expected"),
    [
        ((0, 1), None, "1"),
        ((2.5, -1), None, "2.5"),
        ((True, False), None, "True"),
        (("Yes", "no"), None, "Yes"),
        (("sick", "well"), None, "well"),
        (("sick", "well"), "Sick", "sick"),
        ((1, 2), 1, "1"),
    ],
)
def test_the_event_is_the_larger_true_yes_last_or_named(values, event, expected):
    x, y = two_classes(80, 2)
    labels = pd.Series(values)[y].to_numpy()
    fit = priorlens.fit(x, labels, event=event)
    assert (fit.likelihood, fit.event) == ("logistic", expected)
    assert (fit.point.coef[0] > 0) == (str(values[1]) == expected)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda y: np.array(["a", "b", "c"])[np.arange(80) % 3], {}, '3 labels: "a", "b" and "c"'),
        (lambda y: np.arange(80) % 3, {"likelihood": "logistic"}, "needs a target of two values"),
        (lambda y: y, {"event": "yes"}, "not a value of"),
        (lambda y: y, {"likelihood": "logistic", "sigma": 1}, 'sigma belongs to the likelihood "normal"'),
        (lambda y: y, {"precisions": 1 + np.arange(80)}, "Pass them as weights"),
        (lambda y: y, {"l1ratio": 0.3}, 'Did you mean "l1_ratio"'),
    ],
)
def test_what_it_cannot_fit_is_refused_by_name(change, keywords, message):
    x, y = two_classes(80, 2)
    with pytest.raises(InputError, match=message):
        priorlens.fit(x, change(y), **keywords)


def test_sigma_the_name_or_a_regressor_keep_two_values_normal():
    x, y = two_classes(80, 2)
    fits = [priorlens.fit(x, y, sigma=0.4), priorlens.fit(x, y == 1, likelihood="normal")]
    assert {fit.likelihood for fit in [*fits, priorlens.BayesianRegressor().fit(x, y).fit_]} == {"normal"}


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net", "horseshoe"])
@pytest.mark.slow
def test_separable_classes_have_a_posterior_under_a_proper_prior(prior):
    x = np.random.default_rng(0).normal(size=(60, 3))
    fit = priorlens.fit(x, x[:, 1] > 0.3, prior)
    assert fit.converged and fit.summary()["lower"]["x1"] > 1 and (not fit.has_mode or fit.verify().agrees)


def test_a_flat_prior_on_terms_that_separate_is_refused_by_their_names():
    x, y = two_classes(80, 3)
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    with pytest.raises(InputError, match='separated by "a" and "c"'):
        priorlens.fit(frame, frame["a"] > frame["c"], alpha=0)
    rare = frame.assign(rare=(y == 1) & (frame.index < 9))
    for keywords in ({"alpha": 0}, {"unpenalized": ["rare"]}):
        with pytest.raises(InputError, match='separated by "rare"'):
            priorlens.fit(rare, y, **keywords)


def test_predictions_are_probabilities_with_the_delta_methods_interval():
    x, y = two_classes(3000, 3)
    predicted = priorlens.fit(x, y, alpha=0).predict(x[:50])
    expected = sm.Logit(y, sm.add_constant(x)).fit(disp=0).get_prediction(sm.add_constant(x)[:50])
    np.testing.assert_allclose(predicted["map"], expected.predicted)
    np.testing.assert_allclose(predicted[["lower", "upper"]], expected.conf_int(alpha=0.1), atol=0.005)


def test_folds_are_stratified_so_a_rare_class_is_in_each():
    x, _ = two_classes(200, 3)
    fit = priorlens.fit(x, x[:, 0] + np.random.default_rng(1).normal(size=200) > 6, "ridge", alpha="cv")
    events = [refit.rows.y.sum() for refit in priorlens.held_out(fit).refits]
    assert np.ptp(events) <= 1 <= min(events)


def test_the_point_is_overconfident_where_the_posterior_is_not():
    x, y = two_classes(80, 60, strength=0.5)
    table = priorlens.held_out(priorlens.fit(x, y, "ridge", alpha=0.05)).table
    assert list(table) == ["log_score", "log_score_se", "brier", "brier_se"]
    assert table["log_score"]["posterior"] > table["log_score"]["map"] + 0.1


def test_select_and_compare_score_as_scikit_learn_does():
    x, y = two_classes(120, 4)
    model, folds = LogisticRegression(alpha=2.0, tol=1e-10), StratifiedKFold(4)
    line = priorlens.select(x, y, values=[2.0], cv=folds, standardize=False).table.iloc[0]
    assert line["cv"] == pytest.approx(
        -2 * cross_val_score(model, x, y, cv=folds, scoring="neg_log_loss").mean(), rel=1e-3
    )
    loo = log_loss(y, cross_val_predict(model, x, y, cv=LeaveOneOut(), method="predict_proba"))
    assert line["loo"] == pytest.approx(2 * loo, rel=0.005) and np.isnan(line["evidence"])
    found = priorlens.compare(
        {"all": priorlens.fit(x, y, "ridge", alpha=2, standardize=False), "few": priorlens.fit(x[:, :1], y)}
    )
    assert found.best == "all" and found.table["elpd"]["all"] == pytest.approx(-120 * loo, abs=1.0)
    assert "Normal likelihood only" in found.notes[-1]


def test_the_projection_finds_the_terms_that_matter_and_the_check_finds_a_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 8))
    fit = priorlens.fit(x, rng.random(800) < expit(1.5 * x[:, 2] - x[:, 5]))
    short = priorlens.project(fit)
    assert short.terms == ["x2", "x5"] and not priorlens.check_model(fit).problems
    assert np.all((short.table["lower"] < [1.5, -1]) & (short.table["upper"] > [1.5, -1]))
    curved = priorlens.fit(x, rng.random(800) < expit(x[:, 2] + x[:, 2] ** 2 - 1))
    assert "curve" in priorlens.check_model(curved).problems


@pytest.mark.parametrize("ask", [priorlens.evidence, priorlens.evidence_curve, priorlens.description_length])
def test_what_is_normal_only_says_so(ask):
    with pytest.raises(InputError, match="for the Normal likelihood only"):
        ask(priorlens.fit(*two_classes(80, 2)))


def test_weights_are_repeated_rows_and_dask_is_memory():
    x, y = two_classes(60, 3)
    weights = 1 + np.arange(60) % 3
    table = (
        pd.DataFrame(x.repeat(weights, axis=0)).assign(y=np.array(["no", "yes"])[y.repeat(weights)]).rename(columns=str)
    )
    spread, weighted = priorlens.fit(dd.from_pandas(table, npartitions=3), "y"), priorlens.fit(x, y, weights=weights)
    np.testing.assert_allclose(spread.coef_draws, weighted.coef_draws, atol=1e-6)


@pytest.mark.slow
def test_the_command_reports_odds_ratios_and_predicts_probabilities_from_labels_and_gaps(run):
    x, y = two_classes(150, 2)
    table = pd.DataFrame(x, columns=["dose", "age"]).assign(site=list("abc") * 50, cured=np.array(["no", "yes"])[y])
    table.assign(age=table["age"].mask(table.index % 7 == 0)).to_csv("t.csv", index=False)
    status, out, _ = run("fit", "t.csv", "--target", "cured")
    page, summary = (
        Path("priorlens-out", name).read_text(encoding="utf-8") for name in ("report.html", "summary.json")
    )
    assert status == 0 and 'The event is "yes"' in out and "probability of cured = yes is higher with dose" in out
    assert all(words in page for words in ("Odds ratio", "Calibration", "Brier score")) and "sigma" not in page
    assert json.loads(summary)["fits"]["lasso"]["ratios"]["dose"]["lower"] > 1
    assert run("predict", "priorlens-out/lasso.nc", "t.csv")[0] == 0
    predicted = pd.read_csv("predictions.csv")
    assert predicted[["map", "mean", "lower", "upper"]].stack().between(0, 1).all()
    assert predicted["mean"].mean() == pytest.approx(y.mean(), abs=0.01)
    assert priorlens.load("priorlens-out/lasso.nc").event == "yes"


def test_a_table_of_counts_is_scored_as_its_rows_are():
    doses, outcomes = np.repeat(np.arange(5.0), 2)[:, None], np.tile([0, 1], 5)
    counts = np.array([55, 5, 48, 12, 33, 27, 20, 40, 6, 54])
    short = priorlens.fit(doses, outcomes, "ridge", weights=counts, draws=300)
    long = priorlens.fit(doses.repeat(counts, axis=0), outcomes.repeat(counts), "ridge", draws=300)
    pd.testing.assert_frame_equal(priorlens.held_out(short).table, priorlens.held_out(long).table)
    assert priorlens.fit(doses, outcomes, "ridge", weights=1_000_003 * counts).count == 300_000_900


def test_probabilities_that_are_all_too_high_fail_the_check():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2))
    y = rng.random(500) < expit(x[:, 0] - 2)
    assert (
        "of the rows are events" in priorlens.check_model(priorlens.fit(x, y, intercept=False)).problems["calibration"]
    )
    assert not priorlens.check_model(priorlens.fit(x, y)).problems


def test_the_default_event_does_not_depend_on_capitals():
    x, y = two_classes(60, 2)
    assert point_fit(x, np.where(y, "Positive", "negative"), "ridge", alpha=1).event == "Positive"


@pytest.mark.slow
def test_a_horseshoe_with_an_unpenalised_column_has_a_report_whose_ratios_are_for_sensible_steps(tmp_path):
    x, y = two_classes(80, 3)
    page = priorlens.fit(x * [1, 1, 1e-4], y, "horseshoe", unpenalized=[0]).report(tmp_path / "report.html")
    assert re.search(r"from 0\.000\d+ to 0\.000\d+", page.read_text(encoding="utf-8"))


def test_the_check_passes_where_some_rows_probabilities_underflow():
    x = np.random.default_rng(1).normal(size=(600, 3))
    fit = priorlens.fit(x, x[:, 0] > 0, "ridge")
    assert np.abs(x @ fit.point.coef).max() > 250 and fit.verify().agrees
