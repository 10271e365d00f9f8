"""Predictions as CSV, beside the rows that they are for."""

import csv
import io
import re
from collections.abc import Iterator

import pandas as pd

from priorlens.data.names import label

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def predictions_csv(given: pd.DataFrame, predicted: pd.DataFrame) -> bytes:
    """The file's own columns and then the predictions, which are empty where they are NaN."""
    taken = set(predicted.columns)
    names = [f"{name} (input)" if name in taken else name for name in given.columns]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*map(spreadsheet_safe, names), *predicted.columns])
    writer.writerows(_rows(given, predicted))
    # Excel needs the byte-order mark to read anything beyond ASCII, and other readers are happier without it.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def spreadsheet_safe(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text.

    So does text after a semicolon or a tab, where a spreadsheet in another locale starts a new cell.
    """
    if _NUMBER.fullmatch(cell.strip()):
        return cell
    return re.sub(r'(^|[;\t\r\n])(?=[\s"]*[-+=@＝＋－＠])', r"\1'", cell)


def _rows(given: pd.DataFrame, predicted: pd.DataFrame) -> Iterator[list[str]]:
    for start in range(0, len(predicted), 10_000):
        parts = [frame.iloc[start : start + 10_000] for frame in (given, predicted)]
        columns = [column.astype(object).fillna("").tolist() for part in parts for _, column in part.items()]
        for row in zip(*columns, strict=True):
            yield [label(cell) if isinstance(cell, float) else spreadsheet_safe(str(cell)) for cell in row]
