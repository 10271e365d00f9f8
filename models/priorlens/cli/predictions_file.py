"""Predictions as CSV, beside the rows that they are for."""

import codecs
import re
from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.data.names import label
from priorlens.numerics.threads import available_cores, blocks, in_threads
from priorlens.writing import staged

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
# Most cells need neither quotes nor an apostrophe.
_PLAIN = r'^([-+]?[0-9.]+([eE][-+]?[0-9]+)?|(\w[^,;"\t\r\n]*)?)$'
BLOCK_CELLS = 300_000


def write_predictions(path: Path, given: pd.DataFrame, predicted: pd.DataFrame) -> None:
    """The file's own columns and then the predictions, which are empty where they are NaN."""
    names = [f"{name} (input)" if name in predicted.columns else name for name in given.columns]
    header = ",".join(map(_field, [*names, *predicted.columns]))
    columns = [_for_arrow(column) for frame in (given, predicted) for _, column in frame.items()]
    texts = [column for column in columns if column.type == pa.large_string()]
    with staged(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        # Excel needs the byte-order mark to read anything beyond ASCII, and other readers are happier without it.
        if not header.isascii() or any(pc.all(pc.string_is_ascii(each)).as_py() is False for each in texts):
            file.write(codecs.BOM_UTF8)
        file.write(f"{header}\r\n".encode())
        file.writelines(_lines(columns))


def spreadsheet_safe(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.

    So does text after a semicolon or a tab, where a spreadsheet in another locale starts a new cell.
    """
    if _NUMBER.fullmatch(cell.strip()):
        return cell
    return re.sub(r'(^|[;\t\r\n])(?=[\s"]*[-+=@＝＋－＠])', r"\1'", cell)


def _field(cell: str) -> str:
    cell = spreadsheet_safe(cell)
    return '"{}"'.format(cell.replace('"', '""')) if re.search(r'[,"\r\n]', cell) else cell


def _for_arrow(column: pd.Series) -> pa.ChunkedArray:
    """Numbers as they are, and all else as text."""
    if column.dtype.kind in "iuf":
        return pa.chunked_array(pa.array(column))
    if isinstance(column.dtype, pd.StringDtype):
        return pa.chunked_array(pa.array(column, pa.large_string()))
    cells = column.astype(object).fillna("").tolist()
    return pa.chunked_array(
        [[label(each) if isinstance(each, float) else str(each) for each in cells]], pa.large_string()
    )


def _lines(columns: list[pa.ChunkedArray]) -> Iterator[bytes]:
    def of_block(part: slice) -> bytes:
        lines = pc.binary_join_element_wise(*(_fields(column[part]) for column in columns), ",")
        return "\r\n".join([*lines.to_pylist(), ""]).encode()

    for parts in batched(blocks(len(columns[0]), BLOCK_CELLS // len(columns)), 2 * available_cores()):
        yield from in_threads(of_block, parts)


def _fields(column: pa.ChunkedArray) -> pa.Array:
    cells = column.cast(pa.string()).combine_chunks().fill_null("")
    if pa.types.is_floating(column.type):  # whole numbers may be identifiers, which an exponent would spoil
        values = column.to_numpy().astype(float)
        is_whole = (np.abs(values) < 1e16) & (values == np.rint(values))
        return pc.replace_with_mask(cells, is_whole, pa.array(values[is_whole].astype(np.int64)).cast(pa.string()))
    if column.type != pa.large_string():
        return cells
    is_odd = pc.invert(pc.match_substring_regex(cells, _PLAIN))
    odd = cells.filter(is_odd).dictionary_encode()
    written = pa.array(map(_field, odd.dictionary.to_pylist()), pa.string()).take(odd.indices)
    return pc.replace_with_mask(cells, is_odd, written)
