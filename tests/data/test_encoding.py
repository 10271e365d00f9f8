import numpy as np
import pandas as pd
import pytest

import priorlens
from priorlens import InputError
from priorlens.data.cells import text_counts
from support import point_fit, simulate


@pytest.fixture
def mixed():
    x, y = simulate(60, 2)
    frame = pd.DataFrame({"a": x[:, 0], "group": list("ABCD") * 15, "b": x[:, 1], "side": list("lrr") * 20})
    return frame, y + 2 * (frame["group"] == "C")


def test_every_level_has_an_indicator_and_two_levels_have_one(mixed):
    terms = point_fit(*mixed, "ridge").terms
    assert terms == ["a", "group[A]", "group[B]", "group[C]", "group[D]", "b", "side[r]"]


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_results_do_not_depend_on_which_level_sorts_first(mixed, prior):
    x, y = mixed
    renamed = x.replace({"A": "Z", "l": "z"})
    first, second = point_fit(x, y, prior, alpha=0.02), point_fit(renamed, y, prior, alpha=0.02)
    np.testing.assert_allclose(first.predict(x)["map"], second.predict(renamed)["map"])
    assert first.summary()["map"]["group[A]"] == pytest.approx(second.summary()["map"]["group[Z]"])


def test_new_rows_are_matched_by_name(diabetes):
    x, y = diabetes
    fit = priorlens.fit(x, y, "ridge", seed=0)
    new = x.iloc[100:105]
    predicted = fit.predict(new[new.columns[::-1]].assign(other="text"))
    mode = fit.summary()["map"]
    np.testing.assert_allclose(predicted["map"], new @ mode[x.columns] + mode["intercept"])
    assert predicted.index.equals(new.index)
    with pytest.raises(InputError, match='lack "bmi"'):
        fit.predict(new.drop(columns="bmi"))
    with pytest.raises(InputError, match="9 columns"):
        fit.predict(new.to_numpy()[:, 1:])


def test_a_constant_column_is_named_and_changes_nothing(diabetes):
    x, y = diabetes
    rounding = np.where(np.arange(len(x)) % 2, 0.3, 0.1 + 0.2)
    with pytest.warns(priorlens.PriorlensWarning, match='"flat" and "same": each is constant'):
        padded = priorlens.fit(x.assign(flat=rounding, same="a"), y, seed=1)
    pd.testing.assert_frame_equal(padded.summary(), priorlens.fit(x, y, seed=1).summary(), atol=1e-9)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("b", np.nan, '"b" has a missing value .* row 7'),
        ("b", np.inf, '"b" has an infinite value .* row 7'),
        ("b", 1e200, '"b" has 1e.200, which is too large'),
        ("b", "12.5 kg", '"b" is numeric except for "12.5 kg" in row 7'),
        ("group", None, '"group" has a missing value .* row 7'),
    ],
)
def test_a_bad_cell_is_refused_by_column_and_row(mixed, column, value, message):
    x = mixed[0].astype(object)
    x.loc[7, column] = value
    with pytest.raises(InputError, match=message):
        priorlens.fit(x, mixed[1])


def test_nullable_columns_are_numbers_and_their_missing_values_are_refused(mixed):
    x, y = mixed
    np.testing.assert_allclose(
        point_fit(x.convert_dtypes(), y, "ridge").point.coef, point_fit(x, y, "ridge").point.coef
    )
    with pytest.raises(InputError, match='"a" has a missing value'):
        priorlens.fit(x.convert_dtypes().assign(a=lambda frame: frame["a"].shift()), y)


def test_dates_and_identifiers_are_left_out(mixed):
    x, y = mixed
    x = x.assign(when=pd.date_range("2020-01-01", periods=60), who=[f"p{i}" for i in range(60)])
    assert point_fit(x, y, "ridge").left_out == {"when": "it holds dates", "who": "it holds identifiers"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, y[:-1]), "has 59 values, but X has 60 rows"),
        (lambda x, y: (x, 0 * y + 3), "3 in every row"),
        (lambda x, y: (x[:2], y[:2]), "Too few rows"),
        (lambda x, y: (x, np.column_stack([y, y])), "one column"),
        (lambda x, y: (x, x["group"]), "has 4 labels"),
        (lambda x, y: (x[::-1], y), "another order"),
        (lambda x, y: (x[["a", "a"]], y), 'More than one column is named "a"'),
        (lambda x, y: (x[[]], y), "No column is left"),
    ],
)
def test_unusable_data_is_refused(mixed, change, message):
    with pytest.raises(InputError, match=message):
        priorlens.fit(*change(*mixed))


def test_a_sample_of_a_columns_texts_reaches_its_end():
    counts = text_counts(pd.Series([str(k) for k in range(19)]), most=10)
    assert len(counts) == 10 and max(map(int, counts)) >= 17
