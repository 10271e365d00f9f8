"""Numbers as people write them: either decimal mark, grouped thousands, units and accountants' signs."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorlens.numerics.arrays import Vector
from priorlens.wording import listed

PLAINLY_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL"]
# Any three capitals would turn "SKU 120" into a number, so the codes are listed.
_CODES = "USD EUR GBP JPY CHF CAD AUD NZD CNY HKD SGD INR KRW SEK NOK DKK PLN CZK HUF RUB TRY BRL MXN ZAR AED Rs Rp kr"
_CURRENCY = rf"(?:US|[ACR])?[$€£¥₩₹₽₺₪]|{_CODES.replace(' ', '|')}"
_SHAPE = re.compile(
    rf"""(?P<sign>[-+]?)\s?(?P<currency>(?:{_CURRENCY})?)\s?(?P<inner>-?)
         (?P<digits>[.,]?\d(?:[\d.,'’\ ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?(?P<trailing>-?)
         \s?(?P<unit>[%‰°]?|{_CURRENCY}|°?[^\W\d_]+(?:[23]|/[^\W\d_]+[23]?)?)""",
    re.VERBOSE,
)
_STYLES = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}([,'’ ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}([.'’ ])\d{3}(?:\1\d{3})*)(?:,\d+)?"),
}
_WORDS = {"true": 1.0, "false": 0.0}
_WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}


class Number(NamedTuple):
    """A cell's value with a point and with a comma as the decimal mark, NaN where it cannot be read so."""

    with_point: float = math.nan
    with_comma: float = math.nan
    unit: str = ""

    def read_with(self, mark: str) -> float:
        return self.with_point if mark == "." else self.with_comma


def read_number(cell: str) -> Number:
    """ "1,234" is Number(1234, 1.234). Percentages become fractions, as a spreadsheet stores them."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    text = text.removeprefix("'")
    if text.lower() in _WORDS:
        return Number(_WORDS[text.lower()], _WORDS[text.lower()])
    bracketed = text.startswith("(") and text.endswith(")")
    shape = _SHAPE.fullmatch(text[1:-1] if bracketed else text)
    if shape is None:
        return Number()
    signs = "-" * bracketed + shape["sign"] + shape["inner"] + shape["trailing"]
    if len(signs) > 1:
        return Number()
    digits, unit = shape["digits"], shape["currency"] + shape["unit"]
    factor = (-1.0 if signs == "-" else 1.0) * (100.0 if unit == "%" else 1.0)
    values = [
        float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + (shape["exponent"] or "")) / factor
        if style.fullmatch(digits) and not (shape["exponent"] and re.search(rf"[^\d{mark}]", digits))
        else math.nan
        for mark, style in _STYLES.items()
    ]
    return Number(values[0], values[1], unit)


def is_symbol(unit: str) -> bool:
    """Whether the unit is one that a spreadsheet shows as a number's format, so that bare numbers may mix in."""
    return not unit or bool(re.fullmatch(_CURRENCY, unit))


def plain_numbers(column: pd.Series, mark: str = ".") -> Vector | None:
    """The values, if every cell of this text is a bare number with this decimal mark, or plainly missing."""

    def read(text: pa.Array) -> Vector:
        text = pc.ascii_trim_whitespace(text)
        if mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
        text = pc.if_else(pc.is_in(text, pa.array(PLAINLY_MISSING)), None, text)
        return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))

    cells = pa.array(column, pa.large_string())
    try:
        read(cells[:100])
        return read(cells)
    except pa.ArrowInvalid:
        return None


class BareNumbers(NamedTuple):
    """`doubtful` is a cell such as 1.234, if there is one. `shows_point`: another's point cannot group thousands."""

    values: Vector
    doubtful: str
    shows_point: bool


def bare_numbers(column: pd.Series) -> BareNumbers | None:
    """None for other text, and for what may be codes or grouped thousands: 008.45, 250.1 and 250.10, 950 and 1.420."""
    values = plain_numbers(column)
    if values is None:
        return None
    texts = pc.unique(pc.ascii_trim_whitespace(pa.array(column, pa.large_string())))

    def matching(pattern: str) -> pa.Array:
        return texts.filter(pc.match_substring_regex(texts, pattern))

    dotted, doubtful = matching(r"\."), matching(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    has_twins = len(pc.unique(dotted.cast(pa.float64()))) < len(dotted)
    if has_twins or len(matching(r"^0\d")) or (len(doubtful) and len(matching(r"^[-+]?\d{3,}$"))):
        return None
    return BareNumbers(values, doubtful[0].as_py() if len(doubtful) else "", len(dotted) > len(doubtful))


def doubt_notes(readings: dict[str, tuple[str, float]]) -> list[str]:
    """`readings` has, for each column that does not show its decimal mark, one of its cells and the value read."""
    if not readings:
        return []
    examples = listed([f'"{text}" in "{name}" as {value:g}' for name, (text, value) in readings.items()], 3)
    return [f"Read {examples}, which could be thousands or decimals. --decimal chooses."]
