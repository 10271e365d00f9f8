"""Text that is not numbers: missing values, spellings, and what must not become a category."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from priorlens.data.names import loose, tidy
from priorlens.errors import InputError
from priorlens.wording import quoted

# Up to this many different labels are a category, however seldom each occurs.
FEW_LABELS = 12
# The level of an empty cell; and of NaN, where that is to be refused.
EMPTY, NAN = "(missing)", "\0"
MARKERS = {"", "na", "n/a", "n.a", "nan", "null", "<na>", "nat", "\\n", "?", ".", "-", "--", "–", "—"}
SPREADSHEET_ERROR = re.compile(r"#([A-Z][A-Z/0_]*[!?]|N/A|NV)", re.IGNORECASE)

_NUMERAL = re.compile(r" *'?(?P<whole>[0-9]+)(?:[.,](?P<fraction>[0-9]{1,20}))? *")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE_SHAPE = re.compile(rf"(?i)\d{{4}}[-/.] ?\d\d?|\d+[-/.] ?\d+[-/.] ?\d+\b.*|\d{{4}}-.*T.*|(?=.*\d\d).*({_MONTH}).*")


def spelled(text: str, is_code: bool = False) -> str:
    """A cell as a level. 3.0 is 3, unless it is a code. A marker such as NA keeps its spelling."""
    text = tidy(text) if is_code else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", tidy(text))
    return EMPTY if not text or SPREADSHEET_ERROR.fullmatch(text) else text


def spelled_levels(counts: Counter[str], is_code: bool = False) -> tuple[dict[str, str], Counter[str]]:
    """From the counts of a column's texts, each text's level and each level's count."""
    levels, level_counts = {text: spelled(text, is_code) for text in counts}, Counter[str]()
    for text, count in counts.items():
        level_counts[levels[text]] += count
    return levels, level_counts


def are_codes(counts: Counter[str]) -> bool:
    """Whether these numerals have zeros that a number would lose: leading, as in 008.45, or in 250.10 beside 250.1.

    Measurements may be written so too. But they repeat only as far as their range and their decimals force them to.
    """
    numerals = [match for match in map(_NUMERAL.fullmatch, counts) if match]
    is_padded = any(len(match["whole"]) > 1 and match["whole"][0] == "0" for match in numerals)
    decimals = [match for match in numerals if match["fraction"]]
    places = {len(match["fraction"]) for match in decimals}
    if not decimals or (is_padded and len(places) > 1):
        return is_padded
    values = [float(f"{match['whole']}.{match['fraction']}") for match in decimals]
    spellings = Counter(value for value, match in zip(values, decimals, strict=True) if counts[match.string] > 1)
    # If most values have two spellings, tables with different formats were joined.
    has_twins = 0 < sum(count > 1 for count in spellings.values()) <= len(spellings) / 2
    step = 10.0 ** -max(len(match["fraction"].rstrip("0")) for match in decimals)
    possible = min(counts.total(), (max(values) - min(values)) / step)
    return (is_padded or has_twins) and len(counts) <= max(FEW_LABELS, possible / 2)


def missing_levels(levels: Collection[str], markers: Collection[str]) -> set[str]:
    """The levels that stand for a missing value. `markers` are the user's markers."""
    markers = {loose(marker) for marker in markers}
    marked = {level for level in levels if level in (EMPTY, NAN) or loose(level) in MARKERS | markers}
    others = [level for level in levels if level not in marked]
    # Beside K and Ca, Na is sodium; beside EU and AS, NA is North America; beside +, - is a sign.
    real = {"Na", "Nan", "Nat"}
    if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", level) for level in others):
        real.add("NA")
    if "+" in others:
        real |= {"-", "--", "–"}
    return {level for level in marked if level not in real or loose(level) in markers}


def common_spellings(name: str, counts: Counter[str], insist: bool, guessed: bool) -> dict[str, str]:
    """For each label that differs from a commoner one only in case or width, that commoner one.

    If the encoding was `guessed`, letters beyond ASCII may be halves of other characters, and are left alone.
    """
    groups: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups.setdefault(text if guessed and not text.isascii() else loose(text), []).append(text)
    renamed: dict[str, str] = {}
    for key, (usual, *others) in groups.items():
        if not (others and len(key) > 1 == len(set(key))):  # AA and Aa are genotypes, or credit ratings
            renamed |= dict.fromkeys(others, usual)
        elif not insist:
            raise InputError(
                f'Column "{name}" has {quoted([usual, *others])}, which may or may not be one level. Spell them '
                'alike, or keep them apart with --categorical or, in Python, .astype("category").'
            )
    return renamed


def why_not_a_category(distinct: Sequence[str], count: int) -> str:
    """What `count` cells with these different texts are, as in "it holds ...", if not a category; otherwise ""."""
    sample = distinct[:200]
    if _are_dates(sample):
        return "dates"
    words = np.mean([len(text.split()) for text in sample])
    if len(distinct) == count > 3 or len(distinct) > max(FEW_LABELS, count / 2):
        if all(re.match(r"\d\d?:\d\d", text) for text in sample):
            return "times"
        return "free text" if words > 3.5 else "identifiers"
    return "free text" if len(distinct) > FEW_LABELS and words > 8 else ""


def _are_dates(texts: Sequence[str]) -> bool:
    """Whether all are dates, but for a typing error in twenty. A few values like 10-10-10 are more likely codes."""
    texts = [re.sub("[년월年月] ?", "-", text).rstrip("-.일日") for text in texts]
    shaped = [text for text in texts if _DATE_SHAPE.fullmatch(text)]
    if len(shaped) <= 0.95 * len(texts) or (len(texts) <= FEW_LABELS and not re.search(r"\d{4}|/", shaped[0])):
        return False
    with_points = [re.sub(r"(?<= \d\d)\.(\d\d)(\.\d\d)?$", r":\1", text) for text in shaped]
    return bool(
        pd.to_datetime(with_points, errors="coerce", format="mixed", utc=True).notna().sum() > 0.95 * len(texts)
    )
