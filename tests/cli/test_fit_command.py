import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorlens
from priorlens.fitting import gaussian
from support import AWKWARD_NAMES, simulate


def summary_in(folder):
    return json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))


def test_the_default_run_writes_a_report_a_summary_and_fits_that_match(run, diabetes):
    status, out, _ = run("fit", "--out", "out")
    assert status == 0 and "independent solver agrees" in out and len(out.splitlines()) <= 30
    assert sorted(file.name for file in Path("out").iterdir()) == [
        "best.nc",
        "lasso.nc",
        "report.html",
        "ridge.nc",
        "summary.json",
    ]
    summary = summary_in("out")
    assert (summary["data"]["rows_read"], summary["data"]["terms"]) == (442, list(diabetes[0].columns))
    for prior, written in summary["fits"].items():
        assert written["converged"] and written["check"]["agrees"] and written["check"]["unique"]
        loaded = priorlens.load(f"out/{prior}.nc")
        assert written["terms"] == loaded.summary().to_dict("index")
        assert loaded.summary()["map"].tolist() == loaded.verify().pymc.tolist()
        np.testing.assert_allclose(loaded.coef_draws, priorlens.fit(*diabetes, prior, seed=0).coef_draws, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "target", "read", "used", "term"),
    [("hitters", "Salary", 322, 263, "League[N]"), ("penguins", "body_mass_g", 344, 333, "species[Gentoo]")],
)
def test_real_tables_with_categories_and_missing_values(run, reference, file, target, read, used, term):
    status, out, _ = run("fit", reference.folder / f"mixed/{file}.csv", "--target", target, "--prior", "laplace")
    data = summary_in("priorlens-out")["data"]
    assert (status, data["rows_read"], data["rows_used"]) == (0, read, used)
    assert term in data["terms"] and f"Left out {read - used} rows" in out


def test_failing_to_converge_is_status_1_with_files_that_say_so(run):
    x, y = simulate(30, len(AWKWARD_NAMES))
    pd.DataFrame(x, columns=AWKWARD_NAMES).assign(y=y).to_csv("t.csv", index=False)
    status, out, _ = run("fit", "t.csv", "--target", "y", "--prior", "lasso", "--draws", 20, "--verbose")
    summary = summary_in("priorlens-out")
    assert status == 1 and not summary["fits"]["lasso"]["converged"]
    assert summary["findings"][0].startswith("Sampling did not converge")
    assert summary["data"]["terms"] == AWKWARD_NAMES
    assert all(f"\n{name} " in out for name in AWKWARD_NAMES)


def test_a_prior_of_ones_own_reaches_the_headline_and_the_difference_that_is_asked_for(run):
    rng = np.random.default_rng(0)
    arm, age = rng.choice(["A", "B"], 120), rng.normal(50, 10, 120)
    table = pd.DataFrame({"arm": arm, "age": age, "y": age / 10 + 0.4 * (arm == "B") + rng.normal(size=120)})
    table.to_csv("t.csv", index=False)
    given = ["--term-prior", "arm[B]=normal(0.4, 0.01)", "--penalty-factor", "age=0.5"]
    asked = ["--difference", "arm", "A", "B", "--ratio-below", 1.05]
    status, out, _ = run("fit", "t.csv", "--target", "y", "--prior", "ridge", *given, *asked)
    summary, best = summary_in("priorlens-out"), priorlens.load("priorlens-out/best.nc")
    assert status == 0 and summary["drivers"]["arm"] == "differs" and "The prior decides this" in out
    assert summary["sizes"]["arm"]["mean"] == pytest.approx(0.4, abs=0.005) and not best.settings.likelihood.log_link
    ratio = best.difference("arm", "A", "B", ratio=True, X=table)["mean"]
    assert summary["difference"]["ratio"]["mean"] == pytest.approx(ratio) and "P(ratio < 1.05) <0.01" in out
    assert summary["best"]["options"].endswith("--penalty-factor age=0.5 --term-prior 'arm[B]=normal(0.4, 0.01)'")


def test_verify_prints_both_answers_and_fails_when_they_differ(run, monkeypatch):
    status, out, _ = run("verify", "--prior", "lasso", "--alpha", 5)
    assert status == 0 and "agrees" in out and "duality gap" in out
    assert next(line for line in out.splitlines() if line.startswith("age")).split()[1:3] == ["0", "0"]
    honest = gaussian.shortest_minimisers
    monkeypatch.setattr(gaussian, "shortest_minimisers", lambda *arguments: 1.0001 * honest(*arguments))
    status, out, _ = run("verify", "--prior", "lasso", "--alpha", 5)
    assert status == 1 and "the check failed" in out


GOOD = "x,price\n1,2\n2,5\n3,5\n4,9\n"


@pytest.mark.parametrize(
    ("content", "more", "message"),
    [
        (GOOD + "inf,3\n", [], '"x" has an infinite value (inf) in line 6'),
        (GOOD.replace("price", "prize"), [], 'no column "price". Did you mean "prize"?'),
        ("x,price\n1,2\n2,2\n3,2\n", [], "is constant (2 in every row)"),
        ("x,price\n1,2\n2,3\n", [], "Too few rows"),
        ("x,price\n1,2\n", [], "Too few rows"),
        ("x,price\n", [], "Too few rows"),
        ("", [], "is empty"),
        (GOOD, ["--alpha", "big"], 'alpha must be a number or "cv"'),
        (GOOD, ["--term-prior", "x=cauchy(0, 1)"], 'The prior of "x" is a cauchy distribution'),
        (GOOD, ["--penalty-factor", "x"], 'takes a term, "=" and a value'),
        (GOOD, ["--ratio-below", 0.8], "needs --difference"),
        (GOOD, ["--drop", "z"], 'no column "z"'),
        (GOOD, ["--level", 90], "level must be between 0 and 1"),
        (GOOD, ["--out", "t.csv"], "is not a folder"),
    ],
)
def test_bad_input_is_one_line_status_2_and_loses_nothing(run, content, more, message):
    Path("t.csv").write_text(content)
    Path("priorlens-out").mkdir()
    Path("priorlens-out/report.html").write_text("earlier")
    status, _, error = run("fit", "t.csv", "--target", "price", *more)
    assert status == 2 and message in error and error.count("\n") == 1
    assert [file.read_text() for file in Path("priorlens-out").iterdir()] == ["earlier"]


@pytest.mark.slow
def test_a_folder_never_mixes_runs_and_loses_nothing_that_is_not_the_last_runs(run):
    assert run("fit")[0] == 0
    out = Path("priorlens-out")
    (out / "notes.txt").write_text("mine")
    (out / "horseshoe.nc").write_text("also mine")
    assert run("fit", "--prior", "ridge", "--use", "bmi")[0] == 0
    assert {path.name for path in out.iterdir()} == {
        "report.html",
        "summary.json",
        "ridge.nc",
        "best.nc",
        "notes.txt",
        "horseshoe.nc",
    }


def test_percentages_are_told_and_asked_for_as_the_file_has_them(run):
    rng = np.random.default_rng(0)
    discount = rng.choice([0, 10, 20, 30, 40], 200)
    returns = 5 + 0.25 * discount + rng.normal(0, 0.5, 200)
    table = {"discount": [f"{each}%" for each in discount], "returns": [f"{each:.1f}%" for each in returns]}
    pd.DataFrame(table | {"other": rng.normal(size=200)}).to_csv("t.csv", index=False)
    command = "fit", "t.csv", "--target", "returns", "--prior", "ridge", "--best", "ridge", "--difference", "discount"
    status, out, _ = run(*command, "0%", "40%")
    out = " ".join(out.split())
    assert status == 0 and "from 10% to 30%: 5" in out and "(RMSE) is 0.5" in out
    assert float(out.partition("40% against 0%: difference ")[2].partition(" points")[0]) == pytest.approx(10, abs=0.3)
    status, _, error = run(*command, "0", "40")
    assert status == 2 and 'write "40" with its % sign' in error
