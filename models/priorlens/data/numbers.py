"""Numbers as people write them: either decimal mark, grouped thousands, units and accountants' signs."""

import math
import re
import unicodedata
from typing import NamedTuple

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
