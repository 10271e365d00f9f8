"""Containers, encodings, and what a workbook or a folder can hide."""

import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from priorlens import InputError
from priorlens.data.from_files import Roles
from priorlens.data.read import FileOptions
from support import read_training

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 10), "x": rng.normal(9, 2, 30).round(2)})
TABLE["y"] = rng.normal(50, 9, 30).round(2)


def read(path, **options):
    return read_training(path, Roles("y"), FileOptions(**options))[0]


def assert_whole(data):
    assert data.encoding.terms == ["site[a]", "site[b]", "site[c]", "x"]
    np.testing.assert_array_equal(np.column_stack([data.rows.x[:, -1], data.rows.y]), TABLE[["x", "y"]])


@pytest.mark.parametrize("ending", ["csv.gz", "csv.bz2", "csv.xz", "csv.zst", "zip", "ods", "xls"])
def test_every_container_gives_the_same_table(ending, tmp_path):
    path = tmp_path / f"t.{ending}"
    if ending == "ods":
        TABLE.to_excel(path, index=False, startrow=2, startcol=1, engine="odf")
    elif ending == "xls":
        sheet = (book := xlwt.Workbook()).add_sheet("data")
        for (row, column), value in np.ndenumerate(np.vstack([TABLE.columns, TABLE])):
            sheet.write(row + 1, column + 2, value)
        book.save(path)
    elif ending == "csv.zst":
        with pa.output_stream(path, compression="zstd") as stream:
            stream.write(TABLE.to_csv(index=False).encode())
    else:
        TABLE.to_csv(path, index=False)
    assert_whole(read(path))
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError):
        read(path)


def test_what_is_not_read_is_refused_by_its_real_name(tmp_path):
    for text, name in (
        (TABLE.to_json(), "JSON"),
        (json.dumps([{"y": 1}], indent=1), "JSON"),
        (TABLE.to_html(), "HTML"),
    ):
        (tmp_path / "t.xls").write_text(text)
        with pytest.raises(InputError, match=f"is {name}"):
            read(tmp_path / "t.xls")


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Compras", "Produção", "Vendas"]),
        ("cp1252", ["Größe", "a", "b"]),
        ("cp949", ["똠방", "미용실", "샾"]),
    ],
)
def test_text_is_read_as_typed(encoding, labels, tmp_path):
    TABLE.assign(site=labels * 10).to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    assert list(read(tmp_path / "t.csv").encoding.columns[0].levels) == labels


@pytest.mark.parametrize("labels", [["アイ", "アカ", "チイ"], ["東京", "京都", "大阪"], ["ア", "チ", "イ"]])
def test_a_wrong_guess_of_the_encoding_merges_nothing_and_names_the_option(labels, tmp_path):
    TABLE.assign(site=labels * 10).to_csv(tmp_path / "t.csv", index=False, encoding="cp932")
    try:
        data = read(tmp_path / "t.csv")
        assert len(data.encoding.columns[0].levels) == 3 and "--encoding" in data.account.notes[0]
    except InputError as refusal:
        assert "--encoding" in str(refusal)
    assert set(read(tmp_path / "t.csv", encoding="cp932").encoding.columns[0].levels) == set(labels)


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_r_writes_a_header_that_is_one_field_short(delimiter, tmp_path):
    lines = [['"site"', '"x"', '"y"'], *([f'"r{k}"', f'"{s}"', str(x), str(y)] for k, s, x, y in TABLE.itertuples())]
    (tmp_path / "t.txt").write_text("\n".join(map(delimiter.join, lines)))
    assert_whole(read(tmp_path / "t.txt"))


def test_a_label_may_be_the_targets_name(tmp_path):
    TABLE.assign(site=["y", "z"] * 15).to_csv(tmp_path / "t.csv")
    assert len(read(tmp_path / "t.csv").rows.y) == 30


def test_an_error_names_its_line_after_empty_lines_and_cells_of_two(tmp_path):
    rows = TABLE.to_csv(index=False).splitlines()
    for early in (rows[1:4], [rows[1], "", rows[2]], [rows[1], '"a', '",1.5,2.5']):
        (tmp_path / "t.csv").write_text("\n".join([rows[0], *early, *rows[4:20], "b,oops,3.5", *rows[20:]]))
        with pytest.raises(InputError, match='"oops" in line 21'):
            read(tmp_path / "t.csv")


@pytest.fixture
def sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(TABLE.columns), *TABLE.to_numpy().tolist()]:
        book.active.append(row)
    return book.active, lambda: (book.save(tmp_path / "t.xlsx"), read(tmp_path / "t.xlsx"))[1]


def test_merged_cells_are_filled_down_and_hidden_rows_are_said(sheet):
    page, saved = sheet
    for top in (2, 12, 22):
        page.merge_cells(f"A{top}:A{top + 9}")
    page.row_dimensions[5].hidden = page.row_dimensions[6].hidden = True
    assert_whole(data := saved())
    assert "2 hidden rows" in data.account.notes[0]


def test_formulas_without_results_are_named_and_an_error_is_missing(sheet):
    page, saved = sheet
    page["A3"] = "#CALC!"
    assert saved().account.missing == {"site": 1}
    for row in range(2, 32):
        page[f"C{row}"] = f"=2*B{row}"
    with pytest.raises(InputError, match="formulas that were never calculated"):
        saved()


@pytest.mark.parametrize(
    ("saved_as", "reason"),
    [("xlsx", "never calculated"), ("xls", "it is empty"), ("xlsx with zeros", "it is constant")],
)
def test_a_column_of_uncalculated_formulas_is_left_out_for_the_documented_reason(saved_as, reason, tmp_path):
    path = tmp_path / "t.book"
    if saved_as == "xls":
        page = (book := xlwt.Workbook()).add_sheet("data")
        for (row, column), value in np.ndenumerate(np.vstack([TABLE.columns, TABLE])):
            page.write(row, column + 1, value)
        for row in range(len(TABLE) + 1):
            page.write(row, 0, xlwt.Formula(f"2*C{row + 1}") if row else "double")
        book.save(path)
    else:
        TABLE.assign(double="=2*B2").to_excel(tmp_path / "t.xlsx", index=False, engine="openpyxl")
        result = b"<v>0</v>" if "zeros" in saved_as else b"<v/>"
        with zipfile.ZipFile(tmp_path / "t.xlsx") as written, zipfile.ZipFile(path, "w") as changed:
            for name in written.namelist():
                changed.writestr(name, re.sub(rb"<v ?/>|<v></v>", result, written.read(name)))
    assert_whole(data := read(path))
    assert reason in data.left_out["double"]


def test_a_stray_far_cell_is_refused_before_memory_runs_out(sheet):
    page, saved = sheet
    page["XFD1000000"] = 1
    with pytest.raises(InputError, match="Delete stray ones"):
        saved()


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_folder_has_the_rows_that_pyarrow_reads(on_cluster, tmp_path):
    def saved():
        return read_training(tmp_path, Roles("y"), FileOptions(), on_cluster=on_cluster)[0]

    TABLE.to_parquet(tmp_path, partition_cols=["site"], index=False)
    (tmp_path / "_temporary").mkdir()
    TABLE.to_parquet(tmp_path / "_temporary/0.parquet")
    pq.write_metadata(pa.Schema.from_pandas(TABLE), tmp_path / "_metadata")
    assert saved().factor.count == pq.read_table(tmp_path).num_rows == 30 and "site[c]" in saved().encoding.terms
    TABLE[["x", "y"]].assign(late=rng.normal(size=30), y=TABLE["y"] + 1).to_parquet(tmp_path / "site=c/z.parquet")
    assert saved().factor.count == 60 and '"late"' in saved().account.notes[0] and "late" in saved().encoding.terms
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        saved()


def test_a_folder_may_have_files_without_an_ending_and_codes_for_keys(tmp_path):
    for code, rows in (("01", TABLE[:15]), ("10", TABLE[15:])):
        (tmp_path / f"zone={code}").mkdir()
        rows.to_parquet(tmp_path / f"zone={code}/000001_0")
    assert read(tmp_path).encoding.terms[-1] == "zone[10]" and read(tmp_path).factor.count == 30


def test_a_dotted_label_does_not_turn_european_thousands_into_decimals(tmp_path):
    (tmp_path / "t.csv").write_text("x;version;y\n1;1.2;1.715\n4;2.5;691\n2;1.2;2.730\n3;2.5;1.100\n")
    with pytest.raises(InputError, match="--decimal"):
        read(tmp_path / "t.csv")


def test_a_repeated_name_in_parquet_is_not_called_damage(tmp_path):
    pq.write_table(pa.table([TABLE["x"], TABLE["x"], TABLE["y"]], names=["x", "x", "y"]), tmp_path / "t.parquet")
    with pytest.raises(InputError, match='More than one column is named "x"'):
        read(tmp_path / "t.parquet")


def test_an_ods_over_the_cell_limit_is_not_called_damaged(tmp_path):
    far_cell = (
        b'<table:table-row table:number-rows-repeated="900000"><table:table-cell/></table:table-row>'
        b'<table:table-row><table:table-cell table:number-columns-repeated="1000"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row></table:table>'
    )
    TABLE[:3].to_excel(tmp_path / "small.ods", index=False, engine="odf")
    with zipfile.ZipFile(tmp_path / "small.ods") as small, zipfile.ZipFile(tmp_path / "t.ods", "w") as large:
        for name in small.namelist():
            large.writestr(name, small.read(name).replace(b"</table:table>", far_cell))
    with pytest.raises(InputError, match="over the limit of 100,000,000 cells"):
        read(tmp_path / "t.ods")
