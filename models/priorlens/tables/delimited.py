"""CSV and its relatives."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from bs4 import UnicodeDammit

from priorlens.base.errors import InputError
from priorlens.base.limits import MAX_TEXT_BYTES
from priorlens.tables.grid import (
    HEADER_SEARCH_ROWS,
    Grid,
    Row,
    check_shape,
    find_header,
    grid_from_rows,
)

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read_delimited(path: Path, wanted: Sequence[str], encoding: str | None) -> Grid:
    """The separator is the one under which a row holds the `wanted` names, and that row is the header."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(
            f'"{path}" is {path.stat().st_size / 1e9:.1f} GB, and the limit for text is {MAX_TEXT_BYTES / 1e9:g} GB. '
            "Save it as Parquet."
        )
    content, encoding = _as_utf8(path, encoding)
    if not content or content.isspace():
        raise InputError(f'"{path}" is empty.')
    if sum(byte < 9 for byte in content[:400]) > 8:
        raise InputError(f'"{path}" is not a table in {encoding} text. If it is text, name its --encoding.')

    headers = {delimiter: find_header(_head(content, delimiter), wanted) for delimiter in ",;\t|"}
    # Names often hold spaces, so spaces separate columns only if nothing else finds the names.
    best = max(headers.values())
    if best.matches == 0 and ((spaced := find_header(_head(content, " "), wanted)).matches or best.filled == 1):
        headers[" "] = spaced
    delimiter = max(headers, key=lambda candidate: headers[candidate][:2])
    header = headers[delimiter]
    if header.filled == 0:
        raise InputError(f'"{path}" is empty: it holds only separators.')
    check_shape(content.count(b"\n"), header.filled)
    rows = _rows(content, delimiter, lenient=header.position)
    first = next(islice(rows, header.position, None))
    return grid_from_rows(first, rows, "line", f"{encoding} text, separated by {DELIMITERS[delimiter]}", delimiter)


def _as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    raw = path.read_bytes()
    if encoding is None:
        decoded = UnicodeDammit(raw, user_encodings=["utf-8", "euc-kr", "cp1252"])
        return (decoded.unicode_markup or "").encode(errors="replace"), decoded.original_encoding or "utf-8"
    try:
        return raw.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except LookupError as error:
        raise InputError(f'There is no encoding "{encoding}". Try utf-8, utf-16, cp949 or cp1252.') from error
    except UnicodeError as error:
        raise InputError(f'"{path}" is not {encoding} text. Name another --encoding, or none.') from error


def _head(content: bytes, delimiter: str) -> list[Row]:
    """The first rows, or as many as make a few megabytes."""
    head = []
    cells = 0
    for row in islice(_rows(content, delimiter, lenient=HEADER_SEARCH_ROWS), HEADER_SEARCH_ROWS):
        head.append(row)
        cells += len(row[1])
        if cells > 100_000 and len(head) > 3:
            break
    return head


def _rows(content: bytes, delimiter: str, lenient: int) -> Iterator[Row]:
    """Rows with the line that each starts on. Among the first `lenient`, one with broken quotes is empty."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    count = 0
    while True:
        number, count = reader.line_num + 1, count + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if count > lenient:
                raise InputError(
                    f"Line {number} has a quotation mark that is not closed where its cell ends, or a cell too "
                    f"long to be data ({error}). Correct that line."
                ) from error
            yield number, []
