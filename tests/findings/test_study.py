"""The best model, and the columns that are named from it."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import priorlens
from priorlens.findings.choice import honest_scores
from priorlens.findings.collinearity import exact_relations
from support import noisy, random_walks, schools

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 8))).add_prefix("c")
    return table.assign(y=table["c0"] - 0.5 * table["c1"] + rng.normal(size=200))


def of(table, **keywords):
    return priorlens.study(table.drop(columns="y"), table["y"], **keywords)


def structure(fit):
    return fit.prior, fit.likelihood, fit.group, fit.ordered


def test_clean_rows_keep_normal_noise_and_the_first_sentence_names_the_real_columns(table):
    study = of(table)
    assert structure(study.best) == ("additive", "normal", None, False)
    assert study.drivers == study.effects == {"c0": "higher", "c1": "lower"}
    assert study.findings[0] == "y is higher with c0, and lower with c1."
    assert list(study.fits) == ["ridge", "lasso"] and all(fit.check.agrees for fit in study.fits.values())


@pytest.mark.slow
@pytest.mark.parametrize("key", ["y", "c0", "c5"])
def test_a_sorted_table_gives_the_findings_of_the_shuffled_one(table, key):
    study = of(table.sort_values(key))
    assert study.effects == {"c0": "higher", "c1": "lower"} and not study.best.ordered


@pytest.mark.slow
def test_skewed_noise_gets_the_likelihood_that_compare_prefers():
    x, y, _ = noisy("log-normal", rows=200)
    fits = {name: priorlens.fit(x, y, "ridge", likelihood=name) for name in ("normal", "log-normal")}
    assert priorlens.study(x, y, "ridge").best.likelihood == priorlens.compare(fits).best == "log-normal"


@pytest.mark.slow
def test_what_the_user_gives_is_kept_and_the_strength_is_still_learned():
    x, y, _ = noisy("log-normal", rows=300)
    assert priorlens.study(x, y).best.likelihood == "log-normal"
    study = priorlens.study(x, y, "ridge", likelihood="normal", alpha=1e6, unpenalized=[3])
    assert study.best.likelihood == "normal" and study.best.settings.learned and study.fits["ridge"].alpha == 1e6
    assert study.effects["x0"] == "higher" and study.best.inclusion()["x3"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels", [np.arange(100, 125), np.array([f"s{k}" for k in range(25)])], ids=["numbers", "text"]
)
def test_a_label_gets_intercepts_and_its_noise_column_is_not_named(labels):
    x, school, y = schools(1)
    study = priorlens.study(pd.DataFrame({"size": x, "school": labels[school]}), y)
    assert (study.best.group, study.drivers) == (None, {"school": "differs"})


def test_a_measurement_with_few_values_stays_a_term():
    rng, dose = np.random.default_rng(0), np.tile(np.arange(12), 30)
    y = dose + 0.7 * rng.normal(size=12)[dose] + rng.normal(size=360)
    study = priorlens.study(pd.DataFrame({"dose": dose}), y, likelihood="normal")
    assert study.effects == {"dose": "higher"}


@pytest.mark.slow
def test_where_a_fault_has_no_remedy_its_conclusions_are_withheld():
    x, y = next(pair for pair in map(random_walks, range(20)) if abs(np.corrcoef(*pair)[0, 1]) > 0.5)
    study = priorlens.study(x, y, ordered=False)
    assert study.drivers == {} and "No conclusion is drawn for x0" in " ".join(study.findings)
    assert not any("intervals of Ridge" in finding for finding in study.findings)


def test_a_term_that_turns_is_not_said_to_rise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1.5, size=(500, 2))
    study = priorlens.study(x, x[:, 0] ** 2 + x[:, 1] + 0.5 * rng.normal(size=500), likelihood="normal")
    assert study.drivers == {"x0": "curved", "x1": "higher"} and study.effects == {"x1": "higher"}


@pytest.mark.slow
def test_one_row_makes_no_finding(table):
    roof = np.array(["tile", *np.resize(["slate", "tin"], 199)])
    study = of(table.assign(roof=roof, y=table["y"] + 40 * (roof == "tile")), likelihood="normal")
    assert set(study.effects) == {"c0", "c1"}


@pytest.mark.slow
def test_a_median_that_falls_while_the_mean_rises_is_no_finding():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"treated": rng.integers(0, 2, 600), "x": rng.normal(size=600)})
    sd = np.where(table["treated"], 1.1, 0.4)
    study = of(
        table.assign(y=np.exp(sd * rng.normal(size=600) - sd**2 / 2 + 0.15 * table["treated"] + table["x"] / 2)),
        likelihood="log-normal",
    )
    assert study.effects == {"x": "higher"} and "but not the mean" in " ".join(study.findings)


def test_a_column_that_matters_only_in_a_pair_is_named(table):
    y = table["c0"] * table["c1"] + table["c2"] + np.random.default_rng(1).normal(size=200) / 2
    assert of(table.assign(y=y), likelihood="normal").drivers == {"c2": "higher", "c0": "differs", "c1": "differs"}


def test_the_findings_can_rest_on_a_named_prior(table):
    study = of(table, priors="lasso", best="normal", alpha=0.1)
    assert study.best.prior == "ridge" and study.best.alpha == 0.1 and study.drivers == {"c0": "higher", "c1": "lower"}
    with pytest.raises(priorlens.InputError, match="only as the best"):
        of(table, priors="additive", best="ridge")


@pytest.mark.slow
def test_copies_of_rows_and_a_shuffled_time_series_make_no_finding():
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 4)), columns=list("abcy"))
        assert of(pd.concat([noise[:40]] * 4, ignore_index=True), priors="ridge").effects == {}
        walks = noise.cumsum().assign(year=np.arange(1920, 2020)).sample(frac=1, random_state=0)
        assert of(walks, priors="ridge").drivers.keys() <= {"year"}


@pytest.mark.slow
def test_many_near_copies_of_one_signal_form_a_set():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=200)
    x = np.column_stack([signal[:, None] + 0.01 * rng.normal(size=(200, 9)), rng.normal(size=200)])
    (found,) = priorlens.fit(x, signal + rng.normal(size=200), "spike-slab", seed=0).credible_sets()
    assert len(found) >= 6 and "x9" not in found


def test_an_exact_relation_is_named(table):
    fit = priorlens.fit(table[["c0", "c1", "c2"]].assign(total=table["c0"] + 2 * table["c1"] + 5), table["y"], "ridge")
    assert exact_relations(fit.trained("")) == [(["c0", "c1", "total"], "total = c0 + 2.00·c1 + 5.00")]


@pytest.mark.slow
def test_a_fold_is_not_scored_by_a_likelihood_that_only_its_own_rows_made_the_winner(table):
    study = of(table, priors="ridge")
    choice, folds = study._choice, priorlens.held_out(study.best).refits
    # The Student-t is made to gain on every row, but to lose more than that in the first fold.
    log_density = choice.elpd.log_density
    log_density["student-t"], choice.elpd.residuals["student-t"] = (
        log_density["normal"] + 1,
        choice.elpd.residuals["normal"],
    )
    log_density.loc[folds[0].sampled, "student-t"] -= 6
    scores = honest_scores(choice, 0.9, lambda *_: None).refits
    assert [ours is theirs for ours, theirs in zip(scores, folds, strict=True)] == [False, True, True, True, True]


@pytest.mark.slow
def test_held_out_scores_gain_nothing_from_choosing_curves_and_pairs_among_noise():
    x = np.random.default_rng(0).normal(size=(100, 41))
    scores = priorlens.study(x[:, 1:], x[:, 0], "ridge").held_out
    assert scores.table["rmse"]["posterior"] > 0.98 * scores.guess_error


@pytest.mark.slow
def test_a_dask_table_gets_its_likelihood_and_its_findings():
    x, y, _ = noisy("log-normal", rows=2000)
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=y)
    study = priorlens.study(dd.from_pandas(frame, npartitions=3), "y", "ridge")
    assert study.best.likelihood == "log-normal" and not study.best.training.data.in_memory
    assert study.drivers == of(frame, priors="ridge").drivers != {} and study.held_out.converged


@pytest.mark.slow
def test_the_options_that_the_command_states_give_the_best_fit_again(run, reference):
    arguments = ("fit", reference.folder / "likelihoods/sleepstudy.csv", "--target", "Reaction")
    assert run(*arguments)[0] == 0
    summary = json.loads(Path("priorlens-out/summary.json").read_text(encoding="utf-8"))
    assert summary["drivers"] == {"Subject": "differs", "Days": "higher"} and summary["best"]["check"]["agrees"]
    assert run(*arguments, *summary["best"]["options"].split(), "--out", "again")[0] == 0
    fits = priorlens.load("priorlens-out/best.nc"), priorlens.load(f"again/{summary['best']['prior']}.nc")
    np.testing.assert_array_equal(*(fit.coef_draws for fit in fits))


@pytest.mark.slow
def test_unemployment_in_order_has_serial_noise_and_is_scored_forward():
    table = sm.datasets.macrodata.load_pandas().data
    study = priorlens.study(table[["pop", "m1", "realgovt", "tbilrate", "cpi"]], table["unemp"], ordered=True)
    assert study.best.point.parameters["rho"] > 0.8 and not any(
        "held-out rows" in finding for finding in study.findings
    )
    assert all(np.all(np.diff(refit.rows.place[np.argsort(refit.rows.place)]) == 1) for refit in study.held_out.refits)


@pytest.mark.slow
def test_visits_to_a_doctor_are_counts():
    table = sm.datasets.randhie.load_pandas().data[:2000]
    best = priorlens.study(table.drop(columns="mdvis"), table["mdvis"]).best
    assert best.likelihood == "negative-binomial" and best.predict(table[:100])["lower"].min() == 0


@pytest.mark.slow
@pytest.mark.experiment
def test_on_ames_no_roof_is_a_finding_and_the_sum_is_named(reference):
    table = reference.csv("as-saved/ames.csv")
    study = priorlens.study(table.drop(columns="SalePrice"), table["SalePrice"], "ridge", likelihood="log-normal")
    assert study.effects["Overall Qual"] == "higher"
    rare = table["Roof Matl"].value_counts().loc[lambda counts: counts < 5].index
    assert not {f"Roof Matl[{roof}]" for roof in rare} & set(study.effects)
    assert "Gr Liv Area = 1st Flr SF + 2nd Flr SF + Low Qual Fin SF" in [
        each for _, each in exact_relations(study.best.trained(""))
    ]


@pytest.mark.slow
def test_days_absent_sorted_within_their_cells_are_counts_and_no_time_series(reference):
    table = reference.csv("likelihoods/quine.csv")
    study = priorlens.study(table.drop(columns="Days"), table["Days"], "ridge")
    assert structure(study.best)[1:] == ("negative-binomial", None, False)
    assert not any("neighbour" in finding.lower() for finding in study.findings)


@pytest.mark.slow
def test_a_dropped_column_plays_no_part_in_the_advice(run, table):
    table.assign(y=table["y"].round(1), again=np.exp(table["y"].round(1))).to_csv("table.csv", index=False)
    status, printed = run("fit", "table.csv", "--target", "y", "--drop", "again", "--prior", "ridge")[:2]
    assert status == 0 and "not independent" not in printed


@pytest.mark.slow
def test_a_table_whose_terms_are_too_many_to_hold_has_the_same_drivers_from_a_sample(monkeypatch):
    x = np.random.default_rng(0).normal(size=(3000, 5))
    y = 0.2 * x[:, 0] + 0.15 * x[:, 1] ** 2 + x[:, 4]
    monkeypatch.setattr("priorlens.fitting.training.MOST_EXPANDED", 0)
    monkeypatch.setattr("priorlens.fitting.training.SAMPLED_ROWS", 800)
    study = priorlens.study(x[:, :4], y, likelihood="normal")
    assert study.drivers == {"x0": "higher", "x1": "curved"} and study.sensitivity["likelihood"].isna().all()
    assert "The check passed for Ridge and Lasso:" in repr(study)
