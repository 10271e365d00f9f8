"""Numbers, names, lists and suggestions as messages and reports show them."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Names in quotes as an English list, cut short after `most`."""
    return listed([f'"{name}"' for name in names], most)


def listed(items: Sequence[str], most: int = 8) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists them if none is near."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f'Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else f"There are {quoted(known, 12)}."


def number(value: float, digits: int = 3) -> str:
    """The value to this many significant digits, with an exponent only when it is very large or small."""
    if math.isnan(value):
        return "–"
    if value == 0 or math.isinf(value):
        return {0: "0", math.inf: "∞", -math.inf: "−∞"}[value]
    rounded = float(f"{value:.{digits - 1}e}")
    magnitude = math.floor(math.log10(abs(rounded)))
    if -5 < magnitude < max(digits, 7):
        return f"{value:,.{max(digits - 1 - magnitude, 0)}f}".replace("-", "−")
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}".replace("-", "−")


def to_precision(value: float, sd: float) -> str:
    """The value down to the second digit of `sd`, but never so coarsely that it wrongly looks like zero."""
    if not (sd > 0 and math.isfinite(sd) and math.isfinite(value) and value != 0):
        return number(value, 6)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(sd)) + 2
    return number(value, min(max(digits, 1), 15))


def rounded(value: float, step: float) -> str:
    """The value as a multiple of the greatest power of ten that is at most `step`."""
    if not (0 < step < math.inf and math.isfinite(value)):
        return number(value)
    place = math.floor(math.log10(step))
    value = round(value, -place)
    return number(value, min(math.floor(math.log10(abs(value))) - place + 1, 15)) if value else "0"


def percent(share: float) -> str:
    return f"{100 * share:.0f}%"


def share(value: float) -> str:
    """A number between 0 and 1, with three digits of its distance from the nearer end."""
    return f"{value:.{min(2 - math.floor(math.log10(1 - value)), 16)}g}"


def level_name(level: float) -> str:
    return f"{100 * level:g}%"


def probability(value: float) -> str:
    """A probability to two decimals, but never 0 or 1: a share of draws is no certainty."""
    if value > 0.995:
        return ">0.99"
    return "<0.01" if value < 0.005 else f"{value:.2f}"


def printable(text: str, most: int | None = None) -> str:
    """The text without the control characters that would act on a terminal or spoil a page, and at most this long."""
    text = "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") and c != "\n" else c for c in text)
    if most is not None and len(text) > most:
        return f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text
