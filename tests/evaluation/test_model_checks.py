"""The checks of dependence, dispersion and influence: what they find, and how seldom they cry wolf."""

import numpy as np
import pandas as pd
import pytest

import priorlens
from priorlens.evaluation.dependence_checks import residuals_of, serial_correlation, shared_residuals
from priorlens.evaluation.influence import deciding_rows
from support import noisy, random_walks, schools, simulate

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def checked(x, y, **keywords):
    return priorlens.check_model(priorlens.fit(x, y, "ridge", **keywords))


@pytest.mark.slow
def test_serial_correlation_is_found_until_it_is_modelled():
    x, y = random_walks(0)
    assert checked(x, y).serial > 0.8 and not checked(x, y, ordered=True).problems
    assert checked(np.column_stack([np.arange(150) / 3, x]), y).serial > 0.5


@pytest.mark.parametrize("keys", [["y"], ["a"], ["kind", "y"]])
def test_a_sorted_table_is_not_a_time_series(keys):
    x, y = simulate(300, 2, noise=2.0)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": list("uvw") * 100, "y": y + 0.2 * x[:, 0] ** 2})
    table = table.sort_values(keys)
    assert checked(table.drop(columns="y"), table["y"]).serial is None


@pytest.mark.parametrize("column", ["used", "left out"])
def test_shared_residuals_are_found_in_any_column(column):
    x, school, y = schools(0)
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=300), "y": y})
    frame["school"] = x if column == "used" else pd.Timestamp("2020-01-01") + pd.to_timedelta(school, "D")
    frame = frame.sample(frac=1, random_state=0)
    found = checked(frame.drop(columns="y"), frame["y"])
    assert found.shared == {"school": pytest.approx(0.45, abs=0.15)} and '"school"' in found.problems["shared"]
    assert not checked(frame.drop(columns="y"), frame["y"], group="school").problems


@pytest.mark.slow
def test_overdispersion_is_found_and_compare_prefers_its_remedy():
    x, y, _ = noisy("negative-binomial", rows=300)
    fits = {name: priorlens.fit(x, y, "ridge", likelihood=name) for name in ("poisson", "negative-binomial", "normal")}
    assert "overdispersed" in priorlens.check_model(fits["poisson"]).problems["dispersion"]
    assert not priorlens.check_model(fits["negative-binomial"]).problems
    assert priorlens.compare(fits).best == "negative-binomial"


def test_against_counts_a_continuous_fit_is_scored_on_the_whole_number():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 2)), rng.poisson(0.05, 400)
    y[0] = 2
    table = priorlens.compare(
        {name: priorlens.fit(x, y, "ridge", likelihood=name) for name in ("normal", "poisson")}
    ).table
    assert (
        priorlens.held_out(priorlens.fit(x, y, "ridge")).table["log_score"]["posterior"] * 400
        > table["elpd"]["poisson"]
    )
    assert table["elpd"]["normal"] < table["elpd"]["poisson"]


@pytest.mark.slow
def test_the_four_giant_stars_are_named_by_their_lines(reference, run):
    path = reference.folder / "likelihoods/starsCYG.csv"
    giants = np.flatnonzero(pd.read_csv(path)["log.Te"] < 3.6) + 2
    out = run("fit", path, "--target", "log.light", "--verbose")[1]
    assert "4 rows decide the effect of log.Te: line {}, line {}, line {} and line {}.".format(*giants) in out
    assert 1.8 < float(out.partition("and without, ")[2][:3]) < 2.1 and "a square" not in out


@pytest.mark.parametrize("rows", [60, 30_000])
def test_a_mistyped_cell_is_named(rows):
    x, y = simulate(rows, 3)
    x[17, 0] *= 1e4
    assert checked(x, y).deciding["x0"] == ["row 17"]


def test_a_level_that_one_row_has_rests_on_that_row():
    x, y = simulate(200, 2, noise=0.3)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "roof": ["tile"] + ["slate", "tin"] * 99 + ["tin"]})
    fit = priorlens.fit(frame, y + 8 * (frame["roof"] == "tile"))
    assert priorlens.check_model(fit).deciding == {"roof[tile]": ["row 0"]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sampling did not converge")
@pytest.mark.parametrize(
    ("likelihood", "shape"),
    [
        ("normal", (40, 5)),
        ("normal", (300, 8)),
        ("normal", (50, 100)),
        ("student-t", (100, 4)),
        ("logistic", (200, 4)),
        ("poisson", (100, 4)),
    ],
)
def test_each_check_of_the_rows_is_a_false_alarm_in_at_most_one_run_of_a_hundred(likelihood, shape):
    alarms = []
    for seed in range(300):
        x, y, _ = noisy(likelihood, *shape, seed=seed)
        x[:, 2:4] = np.round(x[:, 2:4] * [1, 4])
        fit = priorlens.fit(x, y, "ridge", likelihood=likelihood, chains=1, draws=400, max_thin=1).trained("")
        found = residuals_of(fit)
        alarms.append(
            [serial_correlation(found) is not None, bool(shared_residuals(fit, found)), bool(deciding_rows(fit))]
        )
    print(np.sum(alarms, axis=0))
    assert np.mean(alarms, axis=0).max() <= 0.01


@pytest.mark.slow
@pytest.mark.experiment
def test_poisson_counts_are_called_overdispersed_in_at_most_one_run_of_a_hundred():
    found = [checked(*noisy("poisson", seed=seed)[:2], likelihood="poisson").problems for seed in range(100)]
    print([each for each in found if each])
    assert sum("dispersion" in each for each in found) <= 1
