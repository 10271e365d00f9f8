import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from priorlens import InputError
from priorlens.data.from_files import Roles
from priorlens.data.from_python import prepare
from priorlens.data.read import FileOptions
from priorlens.data.survey_summaries import summary_rows
from support import read_training

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"city": np.repeat(["Bern", "Oslo", "Rome"], 6), "area": rng.integers(40, 200, 18), "y": rng.integers(1e3, 1e4, 18)}
)


def read(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    data, source = read_training(tmp_path / "t.csv", Roles("y"), FileOptions())
    return data, source.account


@pytest.mark.parametrize(("label", "how"), [("Subtotal", "sum"), ("{} Total", "sum"), ("Average {}", "mean")])
def test_subtotals_are_not_data(label, how, tmp_path):
    parts = []
    for city, rows in TABLE.groupby("city"):
        parts += [rows, rows[["area", "y"]].agg([how]).assign(city=label.format(city))]
    grand = TABLE[["area", "y"]].agg(["sum"]).assign(city="Grand Total")
    data, source = read(pd.concat([*parts, grand]), tmp_path)
    assert data.encoding.terms == ["city[Bern]", "city[Oslo]", "city[Rome]", "area"]
    np.testing.assert_array_equal(data.rows.y, TABLE["y"])
    assert "4 rows of totals or other summaries: line 8, line 15, line 22 and line 23" in source.notes[0]


def test_a_level_called_average_is_data_even_if_one_row_happens_to_be_the_mean(tmp_path):
    table = TABLE.assign(city=["Poor", "Average", "Good"] * 6)
    table.loc[1, "y"] = table.loc[0, "y"]
    assert read(table, tmp_path)[1].rows_used == 18


def test_a_shuffled_pandas_index_is_not_a_term(tmp_path):
    table = TABLE.sample(frac=1, random_state=0).reset_index(names="Unnamed: 0")
    assert read(table, tmp_path)[0].left_out == {"Unnamed: 0": "it holds identifiers"}


SHOPS = pd.DataFrame(
    {"shop": [f"Shop {k}" for k in range(30)], "ads": rng.normal(50, 9, 30).round(1), "staff": rng.integers(2, 20, 30)}
).assign(y=rng.normal(300, 40, 30).round(1))


@pytest.mark.parametrize(
    ("above", "within", "below"),
    [
        (["sum"], [], []),
        ([], ["sum"], []),
        ([], ["mean"], []),
        ([], [], ["sum", "median"]),
        ([], [], ["mean", "std", "min", "max"]),
        ([], [], ["max"]),
        (["sum", "count"], [], ["mean"]),
        (["median"], ["sum"], []),
    ],
    ids=str,
)
@pytest.mark.parametrize("digits", [2, 12])
def test_a_summary_is_known_by_its_arithmetic_whatever_its_place_and_label(above, within, below, digits, tmp_path):
    def made(kinds):
        return [SHOPS.iloc[:, 1:].agg([kind]).round(digits).assign(shop=f"Ω{len(kind)}{kind[1]}") for kind in kinds]

    data, _ = read(pd.concat([*made(above), SHOPS[:13], *made(within), SHOPS[13:], *made(below)]), tmp_path)
    np.testing.assert_array_equal(data.rows.y, SHOPS["y"])


def test_a_last_row_whose_condition_is_average_is_data(tmp_path):
    assert read(SHOPS.assign(shop=["Good", "Poor"] * 14 + ["Good", "Average"]), tmp_path)[1].rows_used == 30


@pytest.mark.slow
@given(
    st.integers(0, 10**6), st.integers(8, 80), st.integers(1, 6), st.sampled_from(["real", "rating", "count", "sorted"])
)
@settings(max_examples=300)
def test_rows_of_data_are_not_taken_for_summaries(seed, rows, columns, kind):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 1)) + rng.normal(size=(rows, columns + 1))
    values = {
        "real": (50 + 9 * values).round(1),
        "rating": np.clip(3 + values, 1, 5).round(),
        "count": np.exp(1 + values).round(),
        "sorted": np.sort(10 + 2 * values, axis=0).round(),
    }[kind]
    assert not summary_rows(values, pd.DataFrame({"who": [f"p{k}" for k in range(rows)]})).any()


def totalled(kind):
    numbers = SHOPS.iloc[:, 1:]
    groups = [SHOPS[start : start + 5] for start in range(0, 30, 5)]

    def row(rows, label, how="sum"):
        return rows.iloc[:, 1:].agg([how]).round(2).assign(shop=label)

    subtotals = [part for k, rows in enumerate(groups) for part in (rows, row(rows, f"Area {k} Total"))]
    return {
        "variance too": [SHOPS, *(row(SHOPS, how, how) for how in ("sum", "mean", "var"))],
        "percentiles": [SHOPS, numbers.describe(percentiles=[0.05, 0.5, 0.95]).reset_index(names="shop")],
        "a budget below": [SHOPS, row(SHOPS, "Total"), row(SHOPS[3:], "Budget")],
        "a recomputed rate": [row(SHOPS, "All").assign(y=301.7), SHOPS],
        "a block of groups": [SHOPS, *(row(rows, f"Area {k}") for k, rows in enumerate(groups))],
        "two levels": [*subtotals[:6], row(SHOPS[:15], "West Total"), *subtotals[6:], row(SHOPS[15:], "East Total")],
        "sums and means": [p for rows in groups for p in (rows, row(rows, "Subtotal"), row(rows, "Average", "mean"))],
        "sorted": [pd.concat(subtotals).sort_values("ads")],
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "variance too",
        "percentiles",
        "a budget below",
        "a recomputed rate",
        "a block of groups",
        "two levels",
        "sums and means",
        "sorted",
    ],
)
def test_summaries_in_other_arrangements_are_not_data(kind, tmp_path):
    np.testing.assert_array_equal(np.sort(read(pd.concat(totalled(kind)), tmp_path)[0].rows.y), np.sort(SHOPS["y"]))


def test_the_last_of_a_doubling_series_is_data(tmp_path):
    x = 2.0 ** np.arange(15)
    assert read(pd.DataFrame({"dose": x, "y": (1.7 * x).round(1)}), tmp_path)[1].rows_used == 15


@pytest.mark.parametrize(
    "roles", [{"use": ["homes", "rate"]}, {"drop": ["homes", "people"]}, {"use": ["rate"]}], ids=str
)
def test_rows_are_judged_on_the_whole_table_whichever_columns_are_used(roles, tmp_path):
    table = SHOPS[["shop"]].assign(homes=100 * SHOPS["staff"], people=10 * SHOPS["ads"], rate=SHOPS["ads"] / 20)
    table["y"] = SHOPS["y"]
    total = table.iloc[:, 1:].agg(["sum"]).assign(shop="Everywhere", rate=2.4, y=301.7)
    pd.concat([total, table])[table.columns].to_csv(tmp_path / "t.csv", index=False)
    data, _ = read_training(tmp_path / "t.csv", Roles("y", **roles), FileOptions())
    np.testing.assert_array_equal(data.rows.y, SHOPS["y"])


def test_the_label_of_a_total_does_not_turn_years_into_a_category(tmp_path):
    table = SHOPS.assign(shop=[2021, 2022, 2023] * 10)
    data, _ = read(pd.concat([table, table.iloc[:, 1:].agg(["sum"]).assign(shop="Total")]), tmp_path)
    assert data.encoding.terms == ["shop", "ads", "staff"] and len(data.rows.y) == 30


def census(rng, totals_first, both_sexes, word):
    """A country, its regions and their towns, each by sex, with labels written once. Also the targets of the data."""

    def rows_of(region, town, counts):
        rows = [["men", *counts[0]], ["women", *counts[1]]]
        if both_sexes:
            rows.insert(0 if totals_first else 2, [word, *counts.sum(axis=0)])
        return [[region, town, *rows[0]], *(["", "", *row] for row in rows[1:])]

    def joined(total, rows):
        return total + rows if totals_first else rows + total

    regions = [rng.integers([500, 100, 20], [9000, 4000, 400], (size, 2, 3)) for size in (3, *rng.integers(1, 6, 3))]
    rows = []
    for k, towns in enumerate(regions):
        own = [row for j, town in enumerate(towns) for row in rows_of("", f"Town {k}{j}", town)]
        rows += joined(rows_of(f"Region {k}", word, towns.sum(axis=0)), own)
    towns = np.concatenate(regions)
    rows = joined(rows_of("Country", word, towns.sum(axis=0)), rows)
    return pd.DataFrame(rows, columns=["region", "town", "sex", "young", "old", "y"]), towns[:, :, 2].ravel()


@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.sampled_from(["Total", "All"]))
@settings(max_examples=12, derandomize=True, deadline=None)
def test_nested_totals_are_not_data(seed, totals_first, both_sexes, word):
    table, targets = census(np.random.default_rng(seed), totals_first, both_sexes, word)
    found = summary_rows(table[["y", "young", "old"]].to_numpy(float), table[["region", "town", "sex"]])
    np.testing.assert_array_equal(table["y"][~found], targets)


def test_a_subtotal_that_does_not_add_up_beside_others_that_do_is_named(tmp_path):
    table = pd.concat(totalled("two levels"), ignore_index=True)
    table.loc[11, ["ads", "staff", "y"]] *= 2
    with pytest.raises(InputError, match='"Area 1 Total" in line 13'):
        read(table, tmp_path)


def test_a_panel_of_zeros_and_repeated_values_has_no_totals():
    rng = np.random.default_rng(0)
    since, days = np.repeat(rng.integers(4, size=50), 3), np.repeat(rng.choice([30, 90, 90, 180], 50), 3)
    law = 1.0 * (np.tile([0, 1, 2], 50) >= since)
    table = pd.DataFrame({"year": np.tile([85, 90, 95], 50), "law": law, "first": law * days})
    assert len(prepare(table, law * np.repeat(rng.choice([90, 365], 50), 3)).rows.y) == 150
