"""Stage 1: opening a table, whatever its format."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa

from priorlens.data.numbers import bare_numbers, doubt_notes
from priorlens.data.read_csv import read_delimited
from priorlens.data.read_layout import FileTable, without_surroundings
from priorlens.data.read_parquet import open_parquet
from priorlens.data.read_workbook import read_workbook
from priorlens.errors import InputError
from priorlens.limits import MAX_TEXT_BYTES
from priorlens.numerics.threads import in_threads
from priorlens.wording import quoted

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKED: dict[bytes, Callable[[Path], IO[bytes] | gzip.GzipFile]] = {
    _ZIP: lambda path: _only_member(path),
    b"\x1f\x8b": gzip.GzipFile,
    **{b"BZh%d1AY&" % level: bz2.BZ2File for level in range(1, 10)},
    b"\xfd7zXZ": lzma.LZMAFile,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, "zstd"),
}
_FOREIGN = {
    "JSON": rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])',
    "HTML or XML": rb"(\xef\xbb\xbf)?\s*<(\?xml|!(?i:doctype)|(?i:html|table))",
    "a PDF": rb"%PDF",
    "an SQLite database": rb"SQLite format",
    "a Feather file": rb"ARROW1",
    "a pickle": rb"\x80[\x02-\x05]",
    "HDF5 or netCDF": rb"\x89HDF",
    "a tar archive": rb"(?s).{257}ustar",
}


@dataclass(frozen=True)
class FileOptions:
    """What settles a file that could be read in more than one way."""

    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal must be "." or ",", not "{self.decimal}".')


def open_table(path: Path, wanted: Sequence[str], options: FileOptions, verbatim: bool = False) -> FileTable:
    """The `wanted` names locate the sheet, the separator and the header. `verbatim` keeps every row and spelling."""
    if not path.exists():
        raise InputError(f'There is no file "{path}".')
    try:
        with path.open("rb") if path.is_file() else pa.BufferReader(b"PAR1") as file:
            start = file.read(8)
        if start.startswith(_OLD_OFFICE) or (start.startswith(_ZIP) and _is_workbook(path)):
            table = read_workbook(path, wanted, options.sheet)
        elif options.sheet is not None:
            raise InputError(f'--sheet was given, but "{path}" is not a workbook.')
        elif start.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
            return open_parquet(path).to_table()
        else:
            table = read_delimited(_text_bytes(path, start), path, wanted, options.encoding, verbatim)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError) as error:
        raise InputError(f'"{path}" is a damaged or truncated workbook or archive. Save it again.') from error
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from error
    if verbatim:
        return table
    if table.faults:
        raise InputError(next(iter(table.faults.values())))
    return _with_plain_numbers(without_surroundings(table), options.decimal)


def _is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name == "content.xml" or name.startswith("xl/") for name in archive.namelist())


def _text_bytes(path: Path, start: bytes) -> bytes:
    too_large = InputError(f'"{path}" is over the limit for text, {MAX_TEXT_BYTES / 1e9:g} GB. Save it as Parquet.')
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise too_large
    unpack = next((opener for signature, opener in _PACKED.items() if start.startswith(signature)), None)
    if unpack is None:
        raw = path.read_bytes()
    else:
        with unpack(path) as file:
            pieces = [file.read(1 << 24) for _ in range(1 + (MAX_TEXT_BYTES >> 24))]
        if sum(map(len, pieces)) > MAX_TEXT_BYTES:
            raise too_large
        raw = b"".join(pieces)
    if not raw:
        raise InputError(f'"{path}" is empty.')
    if raw.startswith((_ZIP, _OLD_OFFICE, b"PAR1")):
        raise InputError(f'"{path}" holds a workbook or a Parquet file. Unpack it first.')
    for name, signature in _FOREIGN.items():
        if re.match(signature, raw):
            raise InputError(f'"{path}" is {name}, which priorlens does not read. Save it as CSV, XLSX or Parquet.')
    return raw


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [each for each in archive.infolist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", each.filename)]
        tables = [each for each in files if each.filename.lower().endswith((".csv", ".tsv"))] or files
        if len(tables) != 1 or tables[0].flag_bits & 1:
            held = quoted(each.filename for each in tables) or "no file"
            raise InputError(f'"{path}" is a zip archive of {held}, not of one open table. Unpack it, and name one.')
        return archive.open(tables[0])


def _with_plain_numbers(table: FileTable, decimal: str | None) -> FileTable:
    """Columns of bare numbers become floats, unless their spelling has yet to be judged.

    A column with nothing but 1.234 and the like stays text, unless the other columns all show a decimal point.
    """
    columns = [column for _, column in table.frame.items()]
    text = [j for j, column in enumerate(columns) if column.dtype.kind != "f"]
    read = dict(zip(text, in_threads(lambda j: bare_numbers(columns[j]), text), strict=True))
    numbers = {j: each for j, each in read.items() if each is not None}
    points = len(text) < len(columns) or any(each.shows_point for each in numbers.values())
    commas = any(columns[j].iloc[:1000].str.contains(r"\d,\d").any() for j in read.keys() - numbers.keys())
    may_assume = points and not commas and table.delimiter != ";" and decimal is None
    settled, readings = {}, {}
    for j, each in numbers.items():
        if not each.doubtful or each.shows_point:
            settled[j] = each.values
        elif may_assume:
            settled[j] = each.values
            readings[str(table.frame.columns[j])] = (each.doubtful, float(each.doubtful))
    if not settled:
        return replace(table, points=points)
    frame = pd.DataFrame({j: settled.get(j, column) for j, column in enumerate(columns)}, table.frame.index, copy=False)
    notes = [*table.notes, *doubt_notes(readings)]
    return replace(table, frame=frame.set_axis(table.frame.columns, axis=1), points=points, notes=notes)
