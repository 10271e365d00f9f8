"""Telling a column of categories from text that must not become one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

# Up to this many different labels are a category, however seldom each occurs.
FEW_LABELS = 12

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:\d{4}|\d\d)"
_DATE = re.compile(
    rf"""(?: \d{{4}} [-/.년]\s? (?:0?[1-9]|1[0-2]) (?: [-/.월]\s? {_DAY} [.일]? | 월 )?
           | {_DAY} [-/.]\s? {_DAY} [-/.]\s? {_YEAR}
           | {_DAY} \.? [-/\ ]? {_MONTH} [-/\ ,]* {_YEAR}
           | (?:[a-z]+,\ )? {_MONTH} [-/\ ] (?:{_DAY} ,? [-/\ ])? {_YEAR} )
         (?: [T\ ,]+ \d{{1,2}} [:.] \d\d .* )?""",
    re.IGNORECASE | re.VERBOSE,
)


def label(value: Any) -> str:
    """A level as text. 3 and 3.0 are one level, since a missing value turns whole numbers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def why_not_a_category(distinct: Sequence[str], count: int) -> str:
    """What `count` cells with these different texts are, as in "it holds ...", if not a category; otherwise ""."""
    sample = distinct[:200]
    if sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.8 * len(sample):
        return "dates"
    if len(distinct) == count > 3 or len(distinct) > max(FEW_LABELS, count / 2):
        if all(re.match(r"\d\d?:\d\d", text) for text in sample):
            return "times"
        return "free text" if np.mean([len(text.split()) for text in sample]) > 3.5 else "identifiers"
    if len(distinct) > FEW_LABELS and np.mean([len(text.split()) for text in sample]) > 8:
        return "free text"
    return ""
