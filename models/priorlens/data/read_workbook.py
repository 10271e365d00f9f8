"""Workbooks: XLSX, XLS and ODS."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from priorlens.data.names import Names, unambiguous
from priorlens.data.read_layout import (
    HEADER_SEARCH_ROWS,
    FileTable,
    Row,
    find_header,
    frame_of,
    gathered,
    names_in,
    skipped_above,
)
from priorlens.errors import InputError
from priorlens.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from priorlens.wording import counted, quoted

UNCALCULATED = "it holds formulas that were never calculated. Open the workbook in a spreadsheet, and save it"
# calamine does not report these, so they are looked for in the sheet's XML.
_HIDDEN_ROW = rb'<row [^>]*hidden="(?:1|true)"|<table:table-row [^>]*table:visibility="(?:collapse|filter)"'
_NO_RESULT = rb'<c r="([A-Z]+)\d+"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
_FAR_CELL = rb'<c r="([A-Z]{2,3})\d+"[^>]*(?<!/)>'
_MERGED_IN_ODS = rb'table:number-rows-spanned="(?!1")'


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> FileTable:
    """Read the sheet that is named, or the only visible one whose header holds the `wanted` names."""
    try:
        markup = _markup(path)
        # Left to detect the format, calamine hides why it could not load an ODS.
        is_ods = path.suffix == ".ods" and any(b"table:name=" in xml[:2000] for xml in markup.values())
        with path.open("rb") as file, CalamineWorkbook.from_object(path if is_ods else file) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            titles = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
            titles = titles if sheet is None else [Names([each.name for each in sheets]).require(sheet, "sheet")]
            pages = {title: _page(book, title, markup.get(title, b"")) for title in titles}
    except PasswordError as error:
        raise InputError(f'"{path}" is protected by a password. Save it without one.') from error
    except (CalamineError, KeyError, ElementTree.ParseError) as error:
        if "Cell limit exceeded" in str(error):
            raise InputError(
                f'A sheet of "{path}" spans over the limit of {MAX_SHEET_CELLS:,} cells. Delete stray ones, or save '
                "the table as CSV."
            ) from error
        raise InputError(f'"{path}" is not a workbook, or it is damaged. Save it again.') from error
    headers = {title: find_header(list(islice(_rows(*pages[title]), HEADER_SEARCH_ROWS)), wanted) for title in titles}
    title = max(headers, key=lambda title: headers[title][:2], default=None)
    if title is None or headers[title].filled == 0:
        raise InputError(f'"{path}" is empty.' if sheet is None else f'The sheet "{title}" is empty.')
    best, xml = headers[title], markup.get(title, b"")
    tied = [name for name, header in headers.items() if header.matches == best.matches > 0 and header.filled > 1]
    if len(tied) > 1:
        raise InputError(f"The sheets {quoted(tied)} each have {quoted(wanted, 3)}. Choose one with --sheet.")
    if re.search(_MERGED_IN_ODS, xml):
        raise InputError(f'The sheet "{title}" has merged cells, which cannot be read from ODS. Save it as XLSX.')
    rows = _rows(*pages[title])
    header = next(islice(rows, best.position, None))
    names, notes = names_in(header), skipped_above(header, "row")
    columns, numbers, beside = gathered((row for row in rows if "".join(row[1]).strip()), len(names))
    if beside:
        notes.append(f"Cells to the right of the table, from row {min(beside)} on, were skipped.")
    if hidden := len(re.findall(_HIDDEN_ROW, xml)):
        notes.append(
            f"The sheet has {counted(hidden, 'hidden row')}, used like the rest. To leave rows out, delete them."
        )
    uncalculated = Counter(_column_number(letters) for letters in re.findall(_NO_RESULT, xml))
    unusable = {
        names[j]: UNCALCULATED for j, count in uncalculated.items() if j < len(names) and 2 * count > len(numbers)
    }
    if uncalculated and not unusable:
        notes.append(f"Read {counted(uncalculated.total(), 'formula')} as missing: the workbook never calculated them.")
    return FileTable(frame_of(names, columns, numbers, "row"), f'workbook, sheet "{title}"', notes, unusable)


def _markup(path: Path) -> dict[str, bytes]:
    """Each sheet's XML by its title. XLS and XLSB have none."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f'"{path}" unpacks to more than the limit for a workbook, {MAX_WORKBOOK_BYTES / 1e9:g} GB. '
                "Save the sheet as CSV or Parquet."
            )
        if "content.xml" in archive.namelist():
            sheets = archive.read("content.xml").split(b"<table:table ")[1:]
            titles = (re.findall(rb'table:name=("[^"]*")', xml[:2000])[0] for xml in sheets)
            return {
                ElementTree.XML(b"<a b=%s/>" % name).attrib["b"]: xml for name, xml in zip(titles, sheets, strict=True)
            }
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        links = {
            each.get("Id"): each.attrib["Target"]
            for each in ElementTree.XML(archive.read("xl/_rels/workbook.xml.rels"))
        }
        return {
            sheet.attrib["name"]: archive.read("xl/" + links[value].removeprefix("/").removeprefix("xl/"))
            for sheet in ElementTree.XML(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }


def _page(book: CalamineWorkbook, title: str, xml: bytes) -> tuple[Any, list[Any]]:
    """A sheet and its merged ranges. calamine fills the rectangle around the cells, so its size is checked first."""
    width = 1 + max(map(_column_number, set(re.findall(_FAR_CELL, xml))), default=0)
    last = re.search(rb' r="(\d+)"', xml[max(xml.rfind(b"<row ", 0, max(xml.rfind(b"</c>"), 0)), 0) :][:500])
    if last and width * int(last[1]) > MAX_SHEET_CELLS:
        raise InputError(
            f'The sheet "{title}" spans over {MAX_SHEET_CELLS:,} cells. Delete stray ones, or name a --sheet.'
        )
    has_merges = not xml.startswith(b"table:") and b"<table:" not in xml[:5000]
    page = book.get_sheet_by_name(title, load_merged_cells=has_merges)
    return page, page.merged_cell_ranges if has_merges else []


def _rows(page: Any, merged: list[Any]) -> Iterator[Row]:
    """A cell that is merged downwards stands in each of its rows."""
    if page.start is None:
        return
    from_above = {
        (row, left) for (top, left), (bottom, _) in merged for row in range(top + 1, min(bottom, page.end[0]) + 1)
    }
    above: list[str] = []
    for row, values in enumerate(page.iter_rows()):
        cells = [""] * page.start[1] + [_text(value) for value in values]
        above = [above[j] if (row, j) in from_above else cell for j, cell in enumerate(cells)] if from_above else cells
        yield row + 1, above


def _text(value: Any) -> str:
    return unambiguous(value) if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))) - 1
