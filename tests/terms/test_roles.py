"""One table gives one set of terms, whether it comes as a frame, a file or a folder."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from priorlens import InputError
from priorlens.data.from_files import Roles, read_training
from priorlens.data.preparation import prepare
from priorlens.files.opening import FileOptions
from priorlens.terms.roles import Rules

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
