"""Excel workbooks."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from priorlens.base.errors import InputError, quoted
from priorlens.base.limits import MAX_WORKBOOK_BYTES
from priorlens.tables.grid import HEADER_SEARCH_ROWS, Grid, Row, find_header, grid_from_rows
from priorlens.tables.names import Names
from priorlens.tables.numbers import unambiguous


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> Grid:
    """Read the sheet that is named, or the only one whose header holds the `wanted` names."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_WORKBOOK_BYTES:
            raise InputError(
                f'"{path}" unpacks to {unpacked / 1e9:.1f} GB, and the limit for a workbook is '
                f"{MAX_WORKBOOK_BYTES / 1e9:g} GB. Save the sheet as CSV or Parquet."
            )
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts, which are not read
            # Streamed, so a sheet that claims a million rows costs only the rows that are looked at.
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                return _read(path, {page.title: page for page in book.worksheets}, wanted, sheet)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        TypeError,
        SyntaxError,
        OSError,
    ) as error:
        raise InputError(f'"{path}" is not an XLSX workbook, or it is damaged. Save it again.') from error


def _read(path: Path, pages: dict[str, Any], wanted: Sequence[str], sheet: str | None) -> Grid:
    if sheet is None:
        titles = [title for title, page in pages.items() if page.sheet_state == "visible"]
    else:
        titles = [Names(list(pages)).require(sheet, "sheet")]
    headers = {title: find_header(list(islice(_rows(pages[title]), HEADER_SEARCH_ROWS)), wanted) for title in titles}
    title = max(headers, key=lambda title: headers[title][:2], default=None)
    if title is None or headers[title].filled == 0:
        raise InputError(f'"{path}" is empty.' if sheet is None else f'The sheet "{title}" is empty.')
    best = headers[title]
    rivals = [name for name, header in headers.items() if header.matches == best.matches > 0 and header.filled > 1]
    if len(rivals) > 1:
        raise InputError(f"The sheets {quoted(rivals)} each have {quoted(wanted, 3)}. Choose one with --sheet.")
    rows = _rows(pages[title])
    return grid_from_rows(next(islice(rows, best.position, None)), rows, "row", f'workbook, sheet "{title}"')


def _rows(page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # the stated size is often wrong, and openpyxl would trust it
    for number, values in enumerate(page.iter_rows(values_only=True), start=1):
        yield number, [_text(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return unambiguous(value)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
