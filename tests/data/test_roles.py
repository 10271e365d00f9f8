"""One table gives one set of terms, whether it comes as a frame, a file or a folder."""

from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from priorlens import InputError
from priorlens.data.cells import Cells, Notation, numbers_in, styles_of
from priorlens.data.from_files import Roles
from priorlens.data.from_python import prepare, with_group
from priorlens.data.new_rows import new_rows
from priorlens.data.read import FileOptions
from priorlens.data.rules import Rules
from support import read_training

rng = np.random.default_rng(0)
ROWS = 60
BASE = pd.DataFrame({"size": rng.normal(50, 9, ROWS).round(1), "y": rng.normal(300, 40, ROWS).round(1)})
NUMBER, IDENTIFIERS, DATES = "number", "it holds identifiers", "it holds dates"


def cycled(*values):
    return [values[k % len(values)] for k in rng.permutation(ROWS)]


COLUMNS = [
    ("her2", cycled("+", "-"), ["+", "-"]),
    ("region", cycled("NA", "EMEA", "APAC"), ["APAC", "EMEA", "NA"]),
    ("pool", cycled("", "NA", "Good"), ["(missing)", "Good", "NA"]),
    ("mix", cycled("10-10-10", "5-10-10", "12-12-12"), ["10-10-10", "12-12-12", "5-10-10"]),
    ("product", cycled("Junior 15", "Marine 20", "Decaf 12"), ["Decaf 12", "Junior 15", "Marine 20"]),
    ("store_id", cycled(1, 2, 3), ["1", "2", "3"]),
    ("zip", cycled("00501", "10001", "02134"), ["00501", "02134", "10001"]),
    ("colour", cycled("red", "red", " Red", "blue"), ["blue", "red"]),
    ("sales_to_date", rng.integers(30_000, 55_000, ROWS), NUMBER),
    ("cost", [f"EUR {k}" for k in rng.integers(100, 900, ROWS)], NUMBER),
    ("rate", cycled("5%", "7.5%", "0", "12%"), NUMBER),
    ("mass", [f"{k / 7:.2f}".replace(".", ",") for k in range(ROWS)], NUMBER),
    ("year", np.arange(1950, 1950 + ROWS), NUMBER),
    ("week", np.arange(1, ROWS + 1), NUMBER),
    ("paid", rng.choice(900_000, ROWS, replace=False), NUMBER),
    ("dose_mg", np.arange(1, ROWS + 1), NUMBER),
    ("amount_paid", 10**6 + rng.choice(10**7, ROWS, replace=False), NUMBER),
    ("rooms", ["-", *"12345" * 11, *"1234"], NUMBER),
    ("S.No", np.arange(1, ROWS + 1), IDENTIFIERS),
    ("case", rng.permutation(75)[:ROWS] + 1, IDENTIFIERS),
    ("PID", 526_301_100 + rng.choice(10**8, ROWS, replace=False), IDENTIFIERS),
    ("account", [f"{k:07d}" for k in rng.choice(10**6, ROWS, replace=False)], IDENTIFIERS),
    ("sold", cycled("03/01/2024", "14/02/2024", "29/02/2024"), DATES),
    ("seen", [f"{k % 20 + 1} March 2021" for k in range(ROWS)], DATES),
    ("day", cycled(20240105, 20240211, 20231231), DATES),
]


def by_every_way(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    table.to_excel(folder / "t.xlsx", index=False)
    table.to_parquet(folder / "t.parquet")
    (folder / "parts").mkdir()
    for k in range(3):
        table[20 * k : 20 * k + 20].to_parquet(folder / f"parts/{k}.parquet")
    yield prepare(table.drop(columns="y"), table["y"], rules=Rules("auto"))
    for name in ("t.csv", "t.xlsx", "t.parquet", "parts"):
        yield read_training(folder / name, Roles("y"), FileOptions())[0]
    yield read_training(folder / "parts", Roles("y"), FileOptions(), on_cluster=True)[0]


@pytest.mark.parametrize(("name", "cells", "expected"), COLUMNS, ids=[case[0] for case in COLUMNS])
def test_a_column_has_one_role_by_every_way(name, cells, expected, tmp_path):
    first, *others = found = list(by_every_way(BASE.assign(**{name: cells}), tmp_path))
    for data in found:
        roles = {column.name: list(column.levels) or NUMBER for column in data.encoding.columns} | data.left_out
        assert roles == {"size": NUMBER, name: expected} and data.factor.count == ROWS - (name == "rooms")
    for data in others:
        np.testing.assert_allclose(data.factor.mean, first.factor.mean)


def test_stored_types_mean_the_same_in_a_file_and_a_folder(tmp_path):
    table = BASE.assign(tax=[Decimal(k) / 4 for k in range(ROWS)], grade=pd.Categorical(cycled(1, 2, 3)))
    table = table.set_axis(pd.Index(rng.integers(10**4, size=ROWS), name="parcel"))
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "t.parquet")
    table[:30].to_parquet(tmp_path / "parts/a.parquet")
    table[30:].to_parquet(tmp_path / "parts/b.parquet")
    for name, on_cluster in (("t.parquet", False), ("parts", False), ("parts", True)):
        data = read_training(tmp_path / name, Roles("y"), FileOptions(), on_cluster=on_cluster)[0]
        assert data.encoding.terms == ["size", "tax", "grade[1]", "grade[2]", "grade[3]"]
        assert data.left_out == {"parcel": "it is the table's index"}


def test_keep_and_a_lack_of_names_or_of_other_columns_save_a_counter():
    x = BASE[["size"]].assign(visit=np.arange(ROWS))
    assert prepare(x, BASE["y"]).encoding.terms == ["size"]
    assert prepare(x, BASE["y"], rules=Rules(keep={"visit"})).encoding.terms == ["size", "visit"]
    assert prepare(x.to_numpy(), BASE["y"]).encoding.terms == ["x0", "x1"]
    assert prepare(x[["visit"]], BASE["y"]).encoding.terms == ["visit"]


@pytest.mark.parametrize("cells", [("1.518 €", "883 €", "2.327 €"), ("1.518 €", "2.327 €"), ("1.518", "883")])
def test_thousands_or_decimals_is_refused_until_it_is_settled(cells, tmp_path):
    pd.DataFrame({"rooms": cycled(2, 3, 4), "y": cycled(*cells)}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="--decimal"):
        read_training(tmp_path / "t.csv", Roles("y"), FileOptions())
    assert 1518 in read_training(tmp_path / "t.csv", Roles("y"), FileOptions(decimal=","))[0].rows.y


def saved(table, path):
    if path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, index=False)
    return path


def in_style(values, pattern, marks):
    """`marks` are those for thousands and for decimals."""
    return [pattern.format(value).translate(str.maketrans(",.", marks)) for value in values]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("marks", [".,", ",."])
@pytest.mark.parametrize(("pattern", "least"), [("{:,} €", 400), ("{:,} €", 1000), ("{:,} kg", 400), ("{:,}", 400)])
def test_thousands_are_not_read_with_the_decimal_mark_of_other_columns(pattern, least, marks, ending, tmp_path):
    rents = least + 25 * rng.permutation(ROWS)
    table = pd.DataFrame({"size": in_style(BASE["size"], "{}", marks[::-1]), "rent": in_style(rents, pattern, marks)})
    path = saved(table.assign(y=np.arange(ROWS) % 7), tmp_path / f"t.{ending}")
    with pytest.raises(InputError, match=r'Column "rent" .* Pass --decimal'):
        read_training(path, Roles("y"), FileOptions())
    with pytest.raises(InputError, match='Column "rent"'):
        prepare(table, BASE["y"])
    data, _ = read_training(path, Roles("y"), FileOptions(decimal=marks[1]))
    np.testing.assert_array_equal(data.rows.x, np.column_stack([BASE["size"], rents]))
    new = table[rents > 1000][:1].replace(r"[ €kg]", "", regex=True)
    with pytest.raises(InputError, match='Column "rent"'):
        new_rows(data.encoding, new)
    assert new_rows(data.encoding, new, Notation(marks[1])).x[0, 1] == rents[rents > 1000][0]


def test_one_fraction_does_not_turn_thousands_into_fractions(tmp_path):
    path = saved(BASE.assign(rent=["899.5", *cycled("950", "1.420", "720")[1:]]), tmp_path / "t.csv")
    with pytest.raises(InputError, match="Pass --decimal"):
        read_training(path, Roles("y"), FileOptions())
    with pytest.raises(InputError, match=r'decimal comma except for "899\.5" in line 2'):
        read_training(path, Roles("y"), FileOptions(decimal=","))


@pytest.mark.parametrize("cell", ["1.420", "1.420 kg"])
def test_a_mark_that_only_other_columns_show_is_said(cell, tmp_path):
    path = saved(BASE.assign(mass=[cell, cell.replace("1", "2")] * 30), tmp_path / "t.csv")
    assert f'"{cell}" in "mass" as 1.42' in read_training(path, Roles("y"), FileOptions())[0].account.notes[0]


@given(
    st.lists(st.integers(100, 999), min_size=1, max_size=5),
    st.lists(st.integers(1000, 10**7), min_size=1, max_size=5),
    st.sampled_from(["{:,}", "{:,} €", "${:,}", "{:,} kg", "{:,.2f}"]),
    st.sampled_from([".,", ",."]),
    st.sampled_from(["2.5", "2,5", "2"]),
)
@settings(max_examples=60, derandomize=True, deadline=None)
def test_grouped_amounts_are_read_right_or_refused(small, large, pattern, marks, other):
    texts = in_style(amounts := small + large, pattern, marks)
    columns = {"amount": Cells.sampled(Counter(texts), ()), "other": Cells.sampled(Counter([other]), ())}
    try:
        styles = styles_of(columns, Notation())
    except InputError:
        styles = styles_of(columns, Notation(marks[1]))
    assert numbers_in(pd.Series(texts), styles["amount"], ())[0].tolist() == amounts
    assert numbers_in(pd.Series([other]), styles["other"], ())[0] == float(other.replace(",", "."))


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3", "4+"],
        ["4", "6", "8", "rotary"],
        ["5", "6", "7", "<5"],
        ["008.45", "250", "250.0", "250.00", "250.1", "250.10"],
        ["250.1", "250.10", "401.9", "428.0"],
        ["008.45", "250.01", "401.90"],
    ],
    ids=str,
)
def test_labels_that_look_like_numbers_keep_their_spelling(levels, tmp_path):
    table = BASE.assign(code=cycled(*levels))
    path = saved(table, tmp_path / "t.csv")
    for data in (
        prepare(table[["code"]], table["y"]),
        read_training(path, Roles("y", drop=["size"]), FileOptions())[0],
        read_training(path, Roles("y", use=["code"]), FileOptions())[0],
    ):
        assert list(data.encoding.columns[0].levels) == levels
        new = new_rows(data.encoding, pd.DataFrame({"code": [f" {level}" for level in levels]}))
        np.testing.assert_array_equal(new.x, np.eye(len(levels)))


def test_a_code_is_seen_below_the_first_rows_and_keep_makes_it_a_number(tmp_path):
    table = pd.DataFrame({"code": ["250.1", "401.9"] * 100 + ["008.45"], "y": rng.normal(size=201)})
    path = saved(table, tmp_path / "t.csv")
    assert read_training(path, Roles("y"), FileOptions())[0].encoding.terms[0] == "code[008.45]"
    assert read_training(path, Roles("y", keep=["code"]), FileOptions())[0].rows.x[-1, 0] == 8.45


@pytest.mark.parametrize("patterns", [["{:06.2f}"], ["{:.1f}", "{:.2f}"]], ids=str)
def test_measurements_stay_numbers_though_padded_or_in_two_formats(patterns):
    values = rng.integers(50, 90, 300) / 10
    x = pd.DataFrame({"mass": [patterns[k % len(patterns)].format(value) for k, value in enumerate(values)]})
    np.testing.assert_array_equal(prepare(x, rng.normal(size=300)).rows.x[:, 0], values)


@pytest.mark.parametrize("cells", [range(20, 79), [1.5, 2.5, 4] * 19 + [1, 2]], ids=["varied", "fractions"])
def test_a_stray_cell_among_measurements_is_refused(cells):
    with pytest.raises(InputError, match='numeric except for "<5" in row 59'):
        prepare(pd.DataFrame({"dose": [*map(str, cells), "<5"]}), BASE["y"])


def test_a_group_that_cannot_be_used_is_refused_for_its_true_cause(monkeypatch):
    x = BASE[["size"]].assign(a=np.arange(ROWS) // 2, b=cycled("u", "v"))
    with pytest.raises(InputError, match='list of column names, "a" and "b"'):
        with_group(x, ["a", "b"], Rules(), False)
    monkeypatch.setattr("priorlens.data.survey.MOST_LABELS", 20)
    with pytest.raises(InputError, match='"a" cannot be the group: it has too many levels'):
        prepare(x, BASE["y"], rules=Rules(group="a"))


def test_three_decimals_among_whole_amounts_of_the_same_size_are_fractions():
    pay = pd.DataFrame({"pay": ["475", "480", "517.143", "91.5", "750", "1100", "612.500"]})
    assert prepare(pay, np.arange(7.0) ** 2).rows.x[:, 0].tolist() == [475, 480, 517.143, 91.5, 750, 1100, 612.5]
