import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorlens
from priorlens.cli.predictions_file import spreadsheet_safe
from support import simulate


@pytest.fixture
def fit(run):
    x, y = simulate(40, 2)
    fit = priorlens.fit(
        pd.DataFrame({"a": x[:, 0], "mean": x[:, 1], "g": ["=1+1", "나", "C", "None"] * 10}), y, "ridge"
    )
    fit = replace(fit, encoding=replace(fit.encoding, missing=("-99",)))
    fit.save("fit.nc")
    return fit


def test_each_input_row_gets_one_output_row(run, fit):
    lines = ["@note;G;mean;a", "=cmd();=1+1;1,5;-2", "x;;1;2", ";;;", "+x;c;0;-99", "y;None;2;3", "z;나;2;3"]
    Path("new.csv").write_text("\n".join(lines), encoding="utf-8")
    status, out, _ = run("predict", "fit.nc", "new.csv", "--out", "out.csv", "--level", 0.5)
    assert status == 0 and "2 rows got empty predictions" in out
    header, *rows = csv.reader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert header == ["'@note", "G", "mean (input)", "a", "map", "mean", "lower", "upper", "note"]
    assert rows[0][:4] == ["'=cmd()", "'=1+1", "1,5", "-2"]
    assert [row[4:8] for row in rows[2:4]] == [[""] * 4] * 2 and "a is missing" in rows[3][8]
    expected = fit.predict(pd.DataFrame({"a": [-2, 3, 3], "mean": [1.5, 2, 2], "g": ["=1+1", "None", "나"]}), 0.5)
    np.testing.assert_allclose(np.array([rows[k][4:8] for k in (0, 4, 5)], float), expected)


def test_one_odd_row_never_stops_a_file(run, fit):
    Path("new.csv").write_text("a,mean,g\n1,2,C\n1,2,E\nten,2,C\n1,inf,C\n1,2,C,9\n1,,C\n1,2,C\n")
    status, out, _ = run("predict", "fit.nc", "new.csv")
    written = pd.read_csv("predictions.csv")
    assert status == 0 and '"g" ("E")' in out and "Line 6 has 4 fields" in out
    assert written["map"].notna().tolist() == [True, True, False, False, False, False, True]
    assert written["note"].isna().tolist() == [True, *[False] * 5, True] and "ten" in written["note"][2]


def test_a_file_with_no_complete_row_still_gets_its_rows(run, fit):
    Path("new.csv").write_text("a,mean,g\n1,,C\n")
    assert run("predict", "fit.nc", "new.csv")[0] == 0
    assert Path("predictions.csv").read_text().splitlines()[1] == "1,,C,,,,,no prediction: mean is missing"


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,g\n1,C\n", ["fit.nc", "new.csv"], 'lacks "mean"'),
        ("a,mean,g\n5%,2,C\n7%,2,C\n", ["fit.nc", "new.csv"], "is in %, but the fit was trained on bare numbers"),
        ("a,mean,g\n1,2,C\n", ["new.csv", "new.csv"], "not a saved fit"),
        ("a,mean,g\n1,2,C\n", ["fit.nc", "new.csv", "--out", "new.csv"], "one of the inputs"),
    ],
)
def test_bad_input_is_refused_and_loses_nothing(run, fit, content, arguments, message):
    Path("new.csv").write_text(content)
    Path("predictions.csv").write_text("earlier")
    status, _, error = run("predict", *arguments)
    assert status == 2 and message in error
    assert (Path("predictions.csv").read_text(), Path("new.csv").read_text()) == ("earlier", content)


@given(st.text("=+-@;\t a1(", max_size=6))
def test_no_cell_can_start_a_formula(text):
    for piece in spreadsheet_safe(text).replace("\t", ";").split(";"):
        assert not piece.strip().startswith(("=", "+", "-", "@")) or piece.strip()[1:].isdigit()


def test_new_rows_in_another_unit_or_with_a_doubtful_mark_are_refused(run):
    rows = [f"{k % 7 + 1}.{k}00\t{60 + k * k % 11},5 kg\t{k % 4 + 1}%\t{100 + 7 * k}" for k in range(1, 10)]
    Path("t.tsv").write_text("\n".join(["area\tmass\trate\ty", *rows]))
    assert run("fit", "t.tsv", "--target", "y", "--prior", "ridge", "--out", ".")[0] == 0

    def predict(row, *more):
        Path("new.tsv").write_text(f"area\tmass\trate\n{row}\n")
        status, _, error = run("predict", "ridge.nc", "new.tsv", *more)
        return error if status else pd.read_csv("predictions.csv")["map"][0]

    expected = priorlens.load("ridge.nc").predict([[1200, 70, 0.05]])["map"][0]
    assert predict("1.200\t70 kg\t5%", "--decimal", ",") == pytest.approx(expected)
    assert predict("1200\t70\t0.05") == pytest.approx(expected)
    assert "Pass --decimal" in predict("1.200\t70 kg\t5%")
    assert "is in lb, but the fit was trained on kg" in predict("1200\t154 lb\t5%")
    assert "trained on percentages" in predict("1200\t70 kg\t5")


def test_a_suffix_is_not_dropped_and_one_stray_comma_does_not_set_the_files_mark(run, fit):
    Path("new.csv").write_text("a,mean,g\n1.2k,2,C\n")
    assert "is in k, but the fit was trained on bare numbers" in run("predict", "fit.nc", "new.csv")[2]
    Path("new.csv").write_text('a,mean,g\n"1,200",2.5,C\n3,"20,5",C\n4,"21,5",C\n')
    assert "--decimal" in run("predict", "fit.nc", "new.csv")[2]


def test_long_whole_numbers_and_an_empty_column_of_dates_pass_through(run):
    x = np.random.default_rng(0).normal(size=(30, 2))
    priorlens.fit(pd.DataFrame({"x": x[:, 0]}), x[:, 1], "ridge").save("f.nc")
    new = {"x": [1.5, -0.0], "id": [821012345678, None], "end": pd.to_datetime([None, None])}
    pd.DataFrame(new).to_parquet("new.parquet")
    assert run("predict", "f.nc", "new.parquet", "--out", "p.csv")[0] == 0
    lines = Path("p.csv").read_text(encoding="utf-8").splitlines()[1:]
    assert [line.split(",")[:3] for line in lines] == [["1.5", "821012345678", ""], ["0", "", ""]]
