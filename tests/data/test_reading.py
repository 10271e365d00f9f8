import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlens import InputError
from priorlens.data.from_files import Roles
from priorlens.data.names import unambiguous
from priorlens.data.numbers import read_number
from priorlens.data.read import FileOptions
from support import read_training

HEADER = ["id", "sold", "area", "tax", "tilt", "district", "garage", "price"]
ROWS = [
    [
        i + 1,
        f"2024-03-{i + 1:02d}",
        40.5 + 7 * (i % 9),
        950 + 311 * (i % 7),
        (i % 5 - 2) / 4,
        ["Süd", "North"][i % 2],
        ["None", "Single", "Double"][i % 3],
        90_000.25 + 1371 * i,
    ]
    for i in range(24)
]
TERMS = ["area", "tax", "tilt", "district[Süd]", "garage[Double]", "garage[None]", "garage[Single]"]
EXPECTED = np.array(
    [
        [*row[2:5], row[5] == "Süd", *(row[6] == level for level in ("Double", "None", "Single")), row[7]]
        for row in ROWS
    ],
    float,
)


def each_cell(change, kinds=(int, float)):
    return [
        HEADER,
        *([change(cell) if isinstance(cell, kinds) and j else cell for j, cell in enumerate(row)] for row in ROWS),
    ]


def with_cell(row, column, value):
    rows = [list(line) for line in [HEADER, *ROWS]]
    rows[row][HEADER.index(column)] = value
    return rows


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def save(folder, rows, form="csv", encoding="utf-8", **dialect):
    path = folder / f"homes.{form}"
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        text = io.StringIO()
        csv.writer(text, **dialect).writerows(rows)
        path.write_bytes(text.getvalue().encode(encoding))
    return path


def read(path, target="price", options=None, **roles):
    data, source = read_training(path, Roles(target, **roles), FileOptions(**options or {}))
    return data, source.account


def assert_clean(path, **keywords):
    data, source = read(path, **keywords)
    assert [term.lower() for term in data.encoding.terms] == [term.lower() for term in TERMS]
    np.testing.assert_array_equal(np.column_stack(data.rows[:2]), EXPECTED)
    assert (source.rows_read, source.rows_used) == (24, 24)
    assert sorted(data.left_out.values()) == ["it holds dates", "it holds identifiers"]


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Homes by price"], [], ["exported", "today"], HEADER, *ROWS],
    "two headers": [["sale", "", "house", "", "", "", "", "money"], HEADER, *ROWS],
    "empty rows": [HEADER, *ROWS[:5], [], [""] * 8, *ROWS[5:], [""] * 8, []],
    "empty columns": [["", *row[:3], "", *row[3:], ""] for row in [HEADER, *ROWS]],
    "padded": [[f" {name}\u00a0" for name in HEADER], *each_cell(lambda cell: f" {cell} ", (str, int, float))[1:]],
    "capitals": [[name.upper() for name in HEADER], *ROWS],
    "label case": with_cell(2, "garage", "SINGLE."),
    "decomposed accent": with_cell(1, "district", "Su\u0308d"),
    "labelled total": [HEADER, *ROWS, ["Total", "", 1.0, 2, 3, "", "", 4.5]],
    "bare total": [HEADER, *ROWS, ["", "", "", "", "", "", "", sum(row[7] for row in ROWS)]],
    "footnote": [HEADER, *ROWS, [], ["Source: the land registry"]],
    "decimal comma": each_cell(lambda number: str(number).replace(".", ",")),
    "thousands commas": each_cell("{:,}".format),
    "thousands points": each_cell(german),
    "thousands spaces": each_cell(lambda number: german(number).replace(".", "\u202f")),
    "accounting": each_cell(lambda number: f"(${-number:,})" if number < 0 else f"${number:,}"),
    "minus sign": each_cell(lambda number: str(number).replace("-", "−")),
    "exponents": each_cell("{:.10E}".format),
    "units": [HEADER, *([*row[:2], f"{row[2]} m²", *row[3:]] for row in ROWS)],
}


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_reads_the_same_however_it_was_typed(tmp_path, layout, form):
    assert_clean(save(tmp_path, LAYOUTS[layout], form))


@pytest.mark.parametrize(
    "keywords",
    [
        *({"delimiter": delimiter} for delimiter in ";\t| "),
        *({"encoding": encoding} for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *({"lineterminator": end} for end in "\r\n"),
        {"quoting": csv.QUOTE_ALL},
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["title", "thousands points"])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, layout, keywords):
    assert_clean(save(tmp_path, LAYOUTS[layout], **keywords))


def test_parquet_and_korean_text(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).astype({"sold": "datetime64[s]", "garage": "category"})
    frame.to_parquet(tmp_path / "homes.parquet")
    assert_clean(tmp_path / "homes.parquet")
    rows = [["나이", "지역", "값"], *([i % 7, ["서울", "부산"][i % 2], i] for i in range(9))]
    assert read(save(tmp_path, rows, encoding="cp949"), "값")[0].encoding.terms == ["나이", "지역[서울]"]


@pytest.mark.parametrize("spelling", ["", "NA", "n/a", "#N/A", "NaN", "null", "?", "-", "#DIV/0!"])
@pytest.mark.parametrize("column", ["area", "garage"])
def test_the_usual_spellings_of_missing_cost_one_row(tmp_path, spelling, column):
    data, source = read(save(tmp_path, with_cell(3, column, spelling)))
    assert (source.rows_used, source.missing, data.encoding.terms) == (23, {column: 1}, TERMS)


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_cell(13, "area", "12.5 kg"), r'"area" is numeric except for "12.5 kg" in (line|row) 14'),
        (with_cell(4, "area", "47,5"), r'decimal point except for "47,5" in (line|row) 5'),
        (with_cell(4, "price", "ask"), r'"price" is numeric except for "ask"'),
        ([HEADER, *ROWS[:9], HEADER, *ROWS[9:]], r"header is repeated on (line|row) 11"),
        ([[*HEADER, "area"], *([*row, 1] for row in ROWS)], 'More than one column is named "area"'),
        ([["x", "price"], *([f"{i},{i}25", i] for i in range(1, 9))], "Pass --decimal"),
        ([["x", "price"], *([["AA", "Aa", "aa"][i % 3], i] for i in range(9))], "may or may not be one level"),
        ([["x", "price"], *([i, "ab"[i % 2]] for i in range(9))], '"price" must hold numbers'),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, rows, message, form):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, rows, form))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"x,price\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields"),
        ("t.csv", b'x,price\n1,2\n"3,4\n6,7\n8,9\n', "Line 3 has a quotation mark"),
        ("t.csv", b"x;price\n1.250;2\n950;4\n2.100;7\n", "Pass --decimal"),
        ("t.csv", bytes(range(256)) * 3, "no column|not a table"),
        ("t.csv", b" \n\n", "is empty"),
        ("t.xlsx", b"PK\x03\x04 and no more", "damaged"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "not a workbook, or it is damaged"),
        ("t.parquet", b"PAR1 and no more", "truncated or damaged"),
    ],
)
def test_broken_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_options_settle_what_is_ambiguous(tmp_path):
    rows = [
        ["x", "code", "Größe", "price"],
        *([f"{i},{i}25", i % 3, -99.0 if i == 2 else i % 4, i] for i in range(1, 9)),
    ]
    path = save(tmp_path, rows, encoding="mac-roman")
    options = {"decimal": ",", "encoding": "mac-roman", "missing": ["-99"]}
    rows_with_comma = [[str(cell).replace(".", ",") for cell in row] for row in rows]
    data, source = read(
        save(tmp_path, rows_with_comma, encoding="mac-roman"), options=options, categorical=["code"], complete_rows=True
    )
    assert data.encoding.terms == ["x", "code[0]", "code[1]", "code[2]", "Größe"]
    assert data.rows.x[0, 0] == 1.125 and source.missing == {"Größe": 1}
    assert read(path, options={**options, "decimal": "."}, use=["x"])[0].rows.x[0].tolist() == [1125]
    assert read(save(tmp_path, LAYOUTS["clean"]), use=["ID", "tax", "area"], drop=["area"])[0].encoding.terms == [
        "id",
        "tax",
    ]


def test_free_text_constants_and_unnamed_columns_are_named_and_left_out(tmp_path):
    rows = [["", "x", "note", "same", "region", "price"]]
    rows += [[i, i % 5, f"this is remark number {i}", "a", ["NA", "EU", "AS"][i % 3], i] for i in range(9)]
    data, _ = read(save(tmp_path, rows))
    assert data.left_out == {"column 1": "it has no name", "note": "it holds free text", "same": "it is constant"}
    assert "region[NA]" in data.encoding.terms


def test_a_table_past_the_limits_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("priorlens.data.read_layout.MAX_CELLS", 100)
    pd.DataFrame(ROWS, columns=HEADER).to_parquet(tmp_path / "homes.parquet")
    for path in (
        save(tmp_path, LAYOUTS["clean"]),
        save(tmp_path, LAYOUTS["clean"], "xlsx"),
        tmp_path / "homes.parquet",
    ):
        with pytest.raises(InputError, match="The limits are"):
            read(path)


@given(st.integers(-(10**12), 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_read_back(whole, places, marks):
    text = f"{whole / 10**places:,.{places}f}".translate(str.maketrans(",.", marks))
    assert read_number(text)[marks[1] == ","] == whole / 10**places


@given(st.floats(allow_nan=False))
def test_a_workbooks_numbers_cannot_be_misread(value):
    number = read_number(unambiguous(value))
    assert number.with_point == value and (np.isnan(number.with_comma) or number.with_comma == value)


@given(st.text("0123456789.,-+e ()%$'x٣", max_size=8))
def test_any_cell_is_a_number_or_not_without_crashing(text):
    assert np.isnan(read_number(text).with_point) or any(character.isdigit() for character in text)


@pytest.mark.parametrize(
    ("file", "target", "keywords", "read_and_used", "terms", "left_out"),
    [
        ("winequality-red.csv", "quality", {}, (1599, 1599), 11, []),
        ("air_quality_semicolon.csv", "C6H6(GT)", {}, (9357, 9357), 12 + 24, []),
        (
            "air_quality_semicolon.csv",
            "C6H6(GT)",
            {"options": {"missing": ["-200"]}, "drop": ["NMHC(GT)"], "complete_rows": True},
            (9357, 6941),
            11 + 24,
            ["NMHC(GT)"],
        ),
        ("seoul_temperature_cp949.csv", "평균기온(℃)", {}, (39_926, 39_168), 2, ["날짜", "지점"]),
    ],
)
def test_real_files(reference, file, target, keywords, read_and_used, terms, left_out):
    data, source = read(reference.folder / "as-saved" / file, target, **keywords)
    assert (source.rows_read, source.rows_used) == read_and_used
    assert (len(data.encoding.terms), list(data.left_out)) == (terms, left_out)


@pytest.mark.parametrize(
    ("file", "target", "keywords", "message"),
    [
        ("air_quality_damaged_header.csv", "C6H6(GT)", {}, "more than the 15 names in the header"),
        ("algerian_forest_fires.csv", "FWI", {}, "repeated on line 127"),
        ("korea_fuel_economy.xlsx", "도심주행연비", {}, '"퀴즈1" and "Sheet 1 .*--sheet'),
    ],
)
def test_real_files_that_need_the_user(reference, file, target, keywords, message):
    with pytest.raises(InputError, match=message):
        read(reference.folder / "as-saved" / file, target, **keywords)
