import numpy as np
import pandas as pd
import pytest

from priorlens.tables.files import FileOptions
from priorlens.tables.roles import Roles
from priorlens.tables.training import read_training

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"city": np.repeat(["Bern", "Oslo", "Rome"], 6), "area": rng.integers(40, 200, 18), "y": rng.integers(1e3, 1e4, 18)}
)


def read(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    return read_training(tmp_path / "t.csv", Roles("y"), FileOptions())


@pytest.mark.parametrize(("label", "how"), [("Subtotal", "sum"), ("{} Total", "sum"), ("Average {}", "mean")])
def test_subtotals_are_not_data(label, how, tmp_path):
    parts = []
    for city, rows in TABLE.groupby("city"):
        parts += [rows, rows[["area", "y"]].agg([how]).assign(city=label.format(city))]
    grand = TABLE[["area", "y"]].agg(["sum"]).assign(city="Grand Total")
    data, source = read(pd.concat([*parts, grand]), tmp_path)
    assert data.encoding.terms == ["city[Bern]", "city[Oslo]", "city[Rome]", "area"]
    np.testing.assert_array_equal(data.rows.y, TABLE["y"])
    assert "Skipped 3 subtotals, the first on line 8." in source.notes


def test_a_level_called_average_is_data_even_if_one_row_happens_to_be_the_mean(tmp_path):
    table = TABLE.assign(city=["Poor", "Average", "Good"] * 6)
    table.loc[1, "y"] = table.loc[0, "y"]
    assert read(table, tmp_path)[1].rows_used == 18


def test_a_shuffled_pandas_index_is_not_a_term(tmp_path):
    table = TABLE.sample(frac=1, random_state=0).reset_index(names="Unnamed: 0")
    assert read(table, tmp_path)[0].left_out == {"Unnamed: 0": "it holds identifiers"}
