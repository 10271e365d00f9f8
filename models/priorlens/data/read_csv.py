"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from priorlens.data.names import loose
from priorlens.data.numbers import PLAINLY_MISSING
from priorlens.data.read_layout import (
    HEADER_SEARCH_ROWS,
    FileTable,
    Row,
    check_shape,
    find_header,
    frame_of,
    gathered,
    names_in,
    skipped_above,
)
from priorlens.errors import InputError

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp949"]
# With three decimals, the point might separate thousands.
_SURE_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][-+]?\d+)?")
_PADDED_OR_HUNDREDS = re.compile(r"0\d.*|-?\d{3,}")


def read_delimited(raw: bytes, path: Path, wanted: Sequence[str], encoding: str | None, as_text: bool) -> FileTable:
    """The separator is the one under which a row holds the `wanted` names, and that row is the header."""
    content, name = _decoded(raw, path, encoding)
    heads = {delimiter: _head(content, delimiter) for delimiter in DELIMITERS}
    headers = {delimiter: find_header(head, wanted) for delimiter, head in heads.items()}
    # Names often hold spaces, so spaces separate columns only if nothing else finds the names.
    best = max(header for delimiter, header in headers.items() if delimiter != " ")
    if best.matches or not (headers[" "].matches or best.filled == 1):
        del headers[" "]
    delimiter = max(headers, key=lambda candidate: headers[candidate][:2])
    if headers[delimiter].filled == 0:
        raise InputError(f'"{path}" is empty.')
    position = headers[delimiter].position
    header, *below = heads[delimiter][position:]
    names, notes = names_in(header), skipped_above(header, "line")
    start = below[0][0] if below else header[0] + 1
    offset = sum(len(line.encode()) for line in islice(_lines(content), start - 1))
    if _has_row_names(names, below, content[offset : offset + 10_000]):
        names = ["", *names]
        notes.append("The header is one field short, as R writes it: the first field is the row's name.")
    faults: dict[int, str] = {}
    columns = _by_arrow(content, offset, delimiter, len(names), below, as_text)
    if columns is not None:
        numbers: Sequence[int] = range(start, start + len(columns[0]))
    else:
        rows = islice(_rows(content, delimiter, lenient=position), position + 1, None)
        columns, numbers, too_long = gathered(rows, len(names))
        faults = {
            number: f"Line {number} has {count} fields, more than the {len(names)} names in the header on line "
            f"{header[0]}, so its columns cannot be matched. Name every column, and quote cells that hold the "
            "separator."
            for number, count in too_long.items()
        }
    guessed = encoding is None and not name.startswith(("utf", "ascii"))
    if guessed and (sample := re.search(rb"\w*[\x80-\xff][\w\x80-\xff]{0,40}", content)):
        shown = sample[0].decode(errors="ignore")
        notes.append(f'The encoding, {name}, is a guess. If "{shown}" is not as typed, name another --encoding.')
    form = f"{name} text, separated by {DELIMITERS[delimiter]}"
    return FileTable(frame_of(names, columns, numbers, "line"), form, notes, {}, faults, delimiter, guessed)


def _decoded(raw: bytes, path: Path, encoding: str | None) -> tuple[bytes, str]:
    """As UTF-8, with the name of the encoding that it had."""
    examined = 10_000 if raw.isascii() else len(raw)
    encoding = encoding or chardet.detect(raw, max_bytes=examined, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f'"{path}" is not a table. If it is text, name its --encoding.')
    try:
        same = encoding == "ascii" and raw.isascii()
        return raw if same else raw.decode(encoding).removeprefix("\ufeff").encode(), encoding.lower()
    except LookupError as error:
        raise InputError(f'There is no encoding "{encoding}". Try utf-8, utf-16, cp949 or cp1252.') from error
    except UnicodeError as error:
        raise InputError(f'"{path}" is not {encoding} text. Name its --encoding, such as cp932 or cp1250.') from error


def _by_arrow(
    content: bytes, offset: int, delimiter: str, width: int, head: list[Row], as_text: bool
) -> list[pa.ChunkedArray] | None:
    """The columns, if every line is one whole row. Otherwise PyArrow could not say on which line a row stands.

    At 100,000 × 30 a table is read 9 times as fast as by the csv module, and 4 times as fast as with every cell as
    text.
    """
    end = len(content)
    while end > offset and content[end - 1] in b"\r\n":
        end -= 1
    body = pa.py_buffer(content)[offset:end]
    sample = [cells for _, cells in head if len(cells) >= width]
    if not sample or delimiter == " " or f'{delimiter} "'.encode() in content[offset : offset + 1_000_000]:
        return None
    ending = ord("\n" if b"\n" in content else "\r")
    pieces = np.array_split(np.frombuffer(body, np.uint8), 1 + len(body) // 250_000)
    lines = 1 + sum(int(np.count_nonzero(piece == ending)) for piece in pieces)
    check_shape(lines, width)
    by_column = list(zip(*sample, strict=False))
    decimals = {j for j in range(width) if not as_text and _are_measurements(by_column[j])}
    attempts = [decimals, set()] if decimals else [decimals]  # text further down a column fails the first
    for floats in attempts:
        types = {str(j): pa.float64() if j in floats else pa.large_string() for j in range(len(by_column))}
        try:
            read = pyarrow.csv.read_csv(
                body,
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=max(1 << 20, 200 * width)),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=PLAINLY_MISSING),
            )
        except pa.ArrowInvalid:
            continue
        beyond = any(cell.as_py().strip() for column in read.columns[width:] for cell in column.unique())
        return read.columns[:width] if read.num_rows == lines and not beyond else None
    return None


def _are_measurements(cells: Sequence[str]) -> bool:
    """Whether a column that starts so can be parsed as floats at once, since its spelling will not be needed."""
    seldom_repeat = len(set(cells)) > 0.9 * len(cells)
    return (
        seldom_repeat
        and any(map(_SURE_DECIMAL.fullmatch, cells))
        and not any(map(_PADDED_OR_HUNDREDS.fullmatch, cells))
    )


def _has_row_names(names: list[str], below: list[Row], body: bytes) -> bool:
    """R quotes them though it quotes no number, or else they count the rows. Otherwise any name may be the lost one."""
    rows = [cells for _, cells in below if cells]
    if len({cells[0] for cells in rows if len(cells) == len(names) + 1 and cells[-1]}) < max(len(rows), 2):
        return False
    counts = [cells[0] for cells in rows] == [str(k + 1) for k in range(len(rows))]
    quoted = body.startswith(b'"') and body.splitlines()[0].count(b'"') < 2 * len(rows[0])
    return quoted or (counts and not re.search(r"id$|^(no|nr|index|row|order)$", loose(names[0])))


def _head(content: bytes, delimiter: str) -> list[Row]:
    """The first rows, or as many as make a few megabytes."""
    head: list[Row] = []
    for row in islice(_rows(content, delimiter, lenient=HEADER_SEARCH_ROWS), HEADER_SEARCH_ROWS):
        head.append(row)
        if len(head) > 3 and len(head) * len(row[1]) > 100_000:
            break
    return head


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _rows(content: bytes, delimiter: str, lenient: int) -> Iterator[Row]:
    """Rows with the line that each starts on. Among the first `lenient`, one with broken quotes is empty."""
    reader = csv.reader(_lines(content), delimiter=delimiter, skipinitialspace=True, strict=True)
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
