"""Dates as numbers, for the additive prior: the days since 1 January 1970."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from priorlens.numerics.arrays import Vector

EPOCH = pd.Timestamp(0, tz="UTC")
# The day that a spreadsheet gives to the epoch.
SPREADSHEET_EPOCH = 25_569
SECONDS_A_DAY = 86_400
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/.] ?(\d\d?)[-/.]")


def form_of(values: Collection[object]) -> str:
    """How these dates are written, which is stored so that new rows are read alike."""
    numbers = pd.to_numeric(pd.Series([str(value) for value in values]), errors="coerce")
    if numbers.notna().mean() > 0.5:
        ends = {"spreadsheet": 60_000, "yyyymm": 300_000, "yyyymmdd": 3e7, "seconds": 1e11}
        return next((form for form, end in ends.items() if numbers.max() < end), "milliseconds")
    fields = [match.groups() for value in values if (match := _DAY_AND_MONTH.match(str(value)))]
    if not fields:
        return "year first"
    first, second = np.array(fields, dtype=int).T
    if max(first.max(), second.max()) > 12:
        return "day first" if first.max() > 12 else "month first"
    # Then they are monthly or rarer, and the day is the field that changes least.
    return "day first" if len(set(first)) < len(set(second)) else "month first"


def are_months(values: Vector) -> bool:
    """Whether these different numbers all read as yyyymm, in more than one year."""
    year, month = np.divmod(values[~np.isnan(values)], 100)
    return bool(np.isin(month, range(1, 13)).all() and 1800 < year.min() < year.max() < 2200 and len(year) > 5)


def days_in(cells: pd.Series, form: str) -> Vector:
    """Each cell as a day, or NaN if it is missing or no date. Only numerals are read by a numeric form."""
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind == "M":
        return np.asarray(np.append(_days(distinct), np.nan)[codes])
    texts = pd.Series([str(value) for value in distinct], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
    days = _days_of_numbers(numbers, form)
    days[np.isnan(numbers)] = _days([_tidied(text, form) for text in texts[np.isnan(numbers)]])
    return np.asarray(np.append(days, np.nan)[codes])


def dates_at(days: Vector) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.rint(days * SECONDS_A_DAY).astype("datetime64[s]"))


def _days_of_numbers(numbers: Vector, form: str) -> Vector:
    if form == "yyyymm":
        numbers, form = 100 * numbers + 1, "yyyymmdd"
    if form == "yyyymmdd":
        return _days([f"{number:.0f}" for number in numbers], "%Y%m%d")
    if form == "spreadsheet":
        return numbers - SPREADSHEET_EPOCH
    return numbers / {"seconds": SECONDS_A_DAY, "milliseconds": 1000 * SECONDS_A_DAY}.get(form, np.nan)


def _tidied(text: str, form: str) -> str:
    """With any month before its day, and in the punctuation that pandas reads."""
    text = re.sub("[년월年月] ?", "-", text).rstrip("-.일日")
    text = re.sub(r"(?<= \d\d)\.(\d\d)(\.\d\d)?$", r":\1", text)
    if match := _DAY_AND_MONTH.match(text):
        if form not in ("day first", "month first"):
            return ""
        month, day = match.groups()[::-1] if form == "day first" else match.groups()
        return f"{month}/{day}/{text[match.end() :].strip()}"
    return text


def _days(values: Collection[object], pattern: str = "mixed") -> Vector:
    dates = pd.to_datetime(values, errors="coerce", format=pattern, utc=True)
    return np.array((dates.as_unit("s") - EPOCH.as_unit("s")) / pd.Timedelta(days=1).as_unit("s"), dtype=float)
