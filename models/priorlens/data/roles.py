"""What each column is: numbers, labels, or neither. Frames, files and folders are all judged here."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.cells import (
    MOST_LABELS,
    NUMERIC_OBJECTS,
    Cells,
    Style,
    Writing,
    mark_notes,
    styles_of,
    unit_note,
)
from priorlens.data.labels import FEW_LABELS, are_codes, common_spellings, spelled, why_not_a_category
from priorlens.data.target import TargetRule
from priorlens.errors import InputError
from priorlens.numerics.arrays import Matrix
from priorlens.wording import listed

_NAMES_AN_ID = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z](Id|ID)")
_NAMES_A_COUNTER = re.compile(
    r"(?i)index|idx|order|row([ _.]?(names?|num(ber)?))?|(.*[ _.])?(no|nr)\.?|#|unnamed: \d+|번호|순번"
)
_NAMES_A_DATE = re.compile(r"(?i)(?!.*to.date)(.*[ _.-])?(date|datum|timestamp|날짜|일자)([ _.-].*)?")
# A design or a calendar also gives each row the next whole number.
_NAMES_A_STEP = re.compile(
    r"(?i)[a-z]\d*|(.*[ _.-])?(time|trend|hour|day|week|month|quarter|year|period|age|dose|rank)s?([ _.(-].*)?"
)
_TOO_MANY_LEVELS = f"it has too many levels. There must be fewer than {MOST_LABELS:,}, so merge some or use fewer rows"


@dataclass(frozen=True)
class Rules:
    """What the user said. Columns in `keep` are used whatever they look like, and with `literal` all of them are.

    Codes in `keep` are read as numbers, unless they are also in `use`: only chosen as predictors.
    The column `group` is read as labels, and is not a term. If `ordered`, the rows are in time order.
    """

    missing: str = "refuse"
    intercept: bool = True
    keep: Collection[str] = ()
    categorical: Collection[str] = ()
    literal: bool = False
    target: TargetRule = TargetRule()  # noqa: RUF009  (a NamedTuple cannot change)
    writing: Writing = field(default_factory=Writing)
    group: str | None = None
    ordered: bool = False
    log_offset: bool = False
    use: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.group is not None:
            if self.ordered:
                raise InputError("group and ordered cannot be combined: AR(1) noise within groups is not supported.")
            object.__setattr__(self, "categorical", {*self.categorical, self.group})
        if self.missing not in ("refuse", "fill", "drop", "auto"):
            raise InputError(f'missing must be "refuse", "fill", "drop" or "auto", not {self.missing!r}.')

    @staticmethod
    def given(missing: str, intercept: bool, target: TargetRule, *keep: Sequence[str | int] | str) -> "Rules":
        """From a public function's arguments. Each of `keep` is a column's name, or several."""
        names = [name for each in keep for name in ([each] if isinstance(each, str | int) else each)]
        return Rules(missing, intercept, frozenset(map(str, names)), target=target)

    def judges(self, name: str) -> bool:
        return not (self.literal or name in self.keep)

    def may_be_labels(self, name: str, kind: str) -> bool:
        is_code = name in self.categorical or (kind == "number" and self.judges(name) and _NAMES_AN_ID.fullmatch(name))
        return kind in ("text", "category") or bool(is_code and kind != "other")


class Plan(NamedTuple):
    """How to read the columns that are not plainly numbers: the style of numbers, or each label's spelling."""

    styles: dict[str, Style]
    spellings: dict[str, dict[str, str]]
    left_out: dict[str, str]
    notes: list[str]


def kinds_of(frame: pd.DataFrame) -> dict[str, str]:
    """By their types alone: "number", "text", "category", "date" or "other"."""
    return {
        name: "number" if dtype.kind in "biuf" else kind_of(name, frame[name]) for name, dtype in frame.dtypes.items()
    }


def plan_for(
    kinds: dict[str, str], texts: dict[str, Counter[str]], numeric: Collection[str], rows: int, rules: Rules
) -> Plan:
    """`texts` counts the cells of each column that may be labels. Those in `numeric` must be numbers."""
    reasons = {"date": "it holds dates", "other": "it holds neither numbers nor labels"}
    left_out = {name: reasons[kind] for name, kind in kinds.items() if kind in reasons and name not in texts}
    numbers, spellings, notes = dict[str, Cells](), {}, []
    for name, counts in texts.items():
        cells = Cells.sampled(counts, rules.writing.missing)
        if name in numeric and not (cells.are_numbers or cells.unit or cells.absent.all()):
            raise InputError(
                f'"{name}" must hold numbers, but holds other things, such as "{max(counts, key=counts.__getitem__)}".'
            )
        as_told = kinds[name] == "category" or name in rules.categorical
        if name in numeric or not (as_told or are_labels(name, counts, cells, rules)):
            numbers |= {name: cells} if kinds[name] != "number" else {}
        elif len(counts) >= MOST_LABELS or (len(counts) > rows / 2 + 1000 and not as_told and name not in rules.keep):
            held = "" if as_told or name in rules.keep else why_not_a_category(list(counts), counts.total())
            left_out[name] = f"it holds {held}" if held else _TOO_MANY_LEVELS
        else:
            is_code = cells.has_fractions and are_codes(counts)
            spelling = {text: spelled(text, is_code) for text in counts}
            if cells.are_numbers and not as_told:
                if cells.strays.any():
                    stray = cells.texts[int(cells.strays.argmax())]
                    notes.append(f'"{name}" was read as labels, since it has "{stray}" among a few whole numbers.')
                elif is_code:
                    notes.append(
                        f'"{name}" was read as codes, since its zeros seem to matter. For numbers, use --keep.'
                    )
            tally: Counter[str] = Counter()
            for text, count in counts.items():
                tally[spelling[text]] += count
            is_exact = kinds[name] == "category" or (len(tally) > max(FEW_LABELS, rows / 2) and not as_told)
            renamed = (
                {} if is_exact else common_spellings(name, tally, as_told or name in rules.keep, rules.writing.guessed)
            )
            spellings[name] = {text: renamed.get(level, level) for text, level in spelling.items()}
            if renamed:
                changes = listed([f'"{old}" as "{new}"' for old, new in renamed.items()], 4)
                notes.append(f'In "{name}", read {changes}.')
    styles = styles_of(numbers, rules.writing)
    notes += mark_notes(numbers, styles)
    notes += [unit_note(name, style.unit) for name, style in styles.items() if style.unit]
    return Plan(styles, spellings, left_out, notes)


def are_labels(name: str, counts: Counter[str], cells: Cells, rules: Rules) -> bool:
    """Whether a column with these counts of its cells is a category, and not numbers with perhaps a stray cell."""
    if not cells.are_numbers:
        return True
    if cells.unit:
        return False
    distinct, count = cells.readable.sum(), cells.counts[cells.readable].sum()
    if cells.strays.any() and not cells.has_fractions and distinct <= min(FEW_LABELS, count / 2):
        return True  # such as 1, 2, 3 and 4+
    if name in rules.keep and name not in rules.use:
        return False
    if cells.has_fractions:
        return are_codes(counts)
    # A file's plain numbers arrive as numbers, so a few that are still text were stored as text on purpose.
    on_purpose = len(counts) <= FEW_LABELS and all(re.fullmatch(r"(-?[0-9]+)?", text) for text in counts)
    return bool(on_purpose or _NAMES_AN_ID.fullmatch(name) or are_codes(counts))


class Wholes(NamedTuple):
    """Of a column of whole numbers: whether they are all different, and whether they all read as yyyymmdd."""

    distinct: bool
    dates: bool


def whole_columns(names: list[str], values: Matrix) -> dict[str, Wholes]:
    """Those that could be counters, identifiers or dates. The first rows rule out nearly all others."""
    head = np.sort(values[:200], axis=0)
    with np.errstate(invalid="ignore"):
        suspect = ~np.any(head % 1 > 0, axis=0) & ~np.any(head < 0, axis=0)
        suspect &= ~np.any(np.diff(head, axis=0) == 0, axis=0) | np.any(head > 20_000, axis=0)
    found = {}
    for j in np.flatnonzero(suspect):
        present = np.sort(values[np.isfinite(values[:, j]), j])
        if np.all(present == np.rint(present)):
            month, day = divmod(present[:: 1 + len(present) // 10_000] % 10_000, 100)
            dates = np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31))
            found[names[j]] = Wholes(bool(np.all(np.diff(present) > 0)), bool(dates))
    return found


def why_not_a_term(name: str, wholes: Wholes, lowest: float, highest: float, count: int) -> str:
    """For `count` whole numbers, or "" if they are measurements."""
    is_serial_day_or_second = (lowest > 20_000 and highest < 60_000) or lowest > 1e7
    if (wholes.dates and 19e6 < lowest < highest < 21e6 and count > 5) or (
        _NAMES_A_DATE.fullmatch(name) and is_serial_day_or_second
    ):
        return "it holds dates"
    span = highest - lowest + 1
    if not wholes.distinct or span < count or _NAMES_A_STEP.fullmatch(name):
        return ""
    # Measurements that filled half their range would collide. Years fill it too, but start far from 1.
    starts_like_a_count = lowest <= 1 + 20 * (span / count - 1) or (lowest >= 100 and not 1500 < lowest < 2100)
    counts_rows = count >= 15 and span <= 2 * count and starts_like_a_count
    is_long_code = re.fullmatch(r"(?i)(?!bid|.*(aid|acid))[a-z]+id", name) and lowest > 1e6
    return (
        "it holds identifiers"
        if counts_rows or is_long_code or (_NAMES_A_COUNTER.fullmatch(name) and count >= 8)
        else ""
    )


def kind_of(name: str, column: Any) -> str:
    if column.dtype.kind in "biuf":
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind == "c":
        raise InputError(f'Column "{name}" holds complex numbers, which cannot be fitted.')
    inferred = pd.api.types.infer_dtype(column)
    if column.dtype.kind in "mM" or inferred in ("date", "datetime", "time", "timedelta"):
        return "date"
    if inferred in NUMERIC_OBJECTS:
        return "number"
    is_nested = inferred != "string" and any(isinstance(v, list | dict | set | bytes | np.ndarray) for v in column)
    return "other" if is_nested else "text"
