"""Stage 3: leaving out the rows and columns that cannot be used, with an account of them."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.clean_cells import parsed_part
from priorlens.data.clean_profile import Profile, profile_of, why_not_a_term
from priorlens.data.frames import missing_value, place_in
from priorlens.data.labels import NAN, missing_levels, why_not_a_category
from priorlens.data.partitions import Part, Parts
from priorlens.data.rules import Rules
from priorlens.data.survey import Survey
from priorlens.errors import InputError
from priorlens.numerics.arrays import is_constant
from priorlens.wording import counted, listed, quoted

MIN_ROWS = 3
DATES = "it holds dates"
# With missing="auto", incomplete rows are left out up to this share.
FEW = 0.05
# A column that is missing more than this is left out. Labels need no imputation, so they stay if this many rows have
# one.
MOSTLY, ENOUGH_LABELS = 0.9, 30


@dataclass(frozen=True)
class Account:
    """`lost` counts the rows without a target or a weight, and `missing` the missing values of each predictor.

    Those were `imputed`, or else their rows were left out.
    """

    rows_read: int = 0
    rows_used: int = 0
    lost: dict[str, int] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)
    imputed: bool = False
    notes: tuple[str, ...] = ()


class CleanTable(NamedTuple):
    """The `parts` that still have rows, the `counts` of those, and the reason why each column was `left_out`."""

    parts: Parts[Part]
    counts: list[int]
    profile: Profile
    left_out: dict[str, str]
    account: Account


def cleaned(parts: Parts[Part], survey: Survey, rules: Rules) -> CleanTable:
    parts = parts.map(partial(parsed_part, survey, rules))
    profile = parsed = profile_of(parts, find_integers=not rules.is_literal)
    rows = sum(profile.rows)
    if rows == 0 < survey.rows:
        if profile.lost:
            raise InputError(f"Too few rows: every row lacks a value in {quoted(profile.lost)}. Fill them in.")
        raise InputError("Every weight or number of trials is zero, so no row is left to fit.")
    _require_rows(rows)

    blanks = {name: missing_levels(counts, rules.notation.missing) for name, counts in profile.level_counts.items()}
    missing = dict(zip(profile.numeric, map(int, profile.missing), strict=True))
    missing |= {name: sum(profile.level_counts[name][level] for level in levels) for name, levels in blanks.items()}
    left_out = survey.left_out | _unusable(profile, survey.kinds, missing, blanks, rules)
    missing = {name: missing[name] for name in survey.kinds if name not in left_out and missing[name]}

    if rules.missing == "refuse":
        if refused := [name for name in missing if name not in blanks or NAN in blanks[name]]:
            parts.collect(partial(_refuse_missing, refused))
        missing = {}
    elif missing and rules.missing != "fill":
        complete = parts.map(partial(_complete_rows, {name: blanks.get(name) for name in missing}))
        remaining = profile_of(complete, find_integers=False)
        if rules.missing == "drop" or rows - sum(remaining.rows) <= FEW * rows:
            parts, profile = complete, remaining
    rows_used = sum(profile.rows)
    _require_rows(rows_used)

    left_out = dict.fromkeys(_constant_columns(profile, rules.intercept), "it is constant") | left_out
    left_out = {name: left_out[name] for name in survey.kinds if name in left_out}
    if rules.group is not None and rules.group in left_out:
        raise InputError(f'"{rules.group}" cannot be the group: {left_out[rules.group]}.')
    will_have_dates = rules.additive and DATES in left_out.values()
    if not (survey.kinds.keys() - left_out.keys() - {rules.group} or will_have_dates):
        reasons = "".join(f' "{name}" is left out: {why}.' for name, why in list(left_out.items())[:5])
        way_out = " The additive prior, named alone, takes dates." if DATES in left_out.values() else ""
        raise InputError(f"No column is left to predict from.{reasons}{way_out}")

    notes = []
    # These are the days of the years 2000 to 2040, as a spreadsheet counts them. Amounts can look the same.
    for name in compress(profile.numeric, (profile.lowest > 36_525) & (profile.highest < 51_502) & (rows > 10)):
        if name in parsed.integers and name not in left_out and rules.judges(name):
            notes.append(f'"{name}" is used as a number, but looks like spreadsheet dates. If so, drop it.')
    is_imputed = bool(missing) and rows_used == rows
    account = Account(survey.rows, rows_used, dict(parsed.lost), missing, is_imputed, tuple(notes))
    parts = replace(parts, items=list(compress(parts.items, profile.rows)))
    return CleanTable(parts, list(filter(None, profile.rows)), profile, left_out, account)


def _require_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}.")


def _unusable(
    profile: Profile, kinds: dict[str, str], missing: dict[str, int], blanks: dict[str, set[str]], rules: Rules
) -> dict[str, str]:
    """The reason for each column that is mostly missing, or holds dates, identifiers or free text."""
    rows, reasons, counters = sum(profile.rows), {}, {}
    if rules.missing != "refuse":
        for name, count in missing.items():
            has_enough_labels = name in blanks and rows - count >= ENOUGH_LABELS
            if count == rows:
                reasons[name] = "it is empty"
            elif count > MOSTLY * rows and name not in rules.keep and not has_enough_labels:
                reasons[name] = f"it is missing in over {MOSTLY:.0%} of the rows"
    for name, counts in profile.level_counts.items():
        levels = [level for level in counts if level not in blanks[name]]
        is_wanted = kinds[name] == "category" or name in rules.categorical or name in rules.keep
        if levels and not is_wanted and (reason := why_not_a_category(levels, rows - missing[name])):
            reasons.setdefault(name, f"it holds {reason}")
    for name, lowest, highest in zip(profile.numeric, profile.lowest, profile.highest, strict=True):
        is_judged = name in profile.integers and rules.judges(name)
        if is_judged and (
            reason := why_not_a_term(name, profile.integers[name], lowest, highest, rows - missing[name])
        ):
            counters[name] = reason
    # If there is nothing else to predict from, the count is what was meant.
    return reasons if len(counters | reasons) == len(missing) else counters | reasons


def _constant_columns(profile: Profile, intercept: bool) -> list[str]:
    """One value beside missing ones is not constant. Without an intercept, a constant other than 0 serves as one."""
    is_flat = is_constant(profile.lowest, profile.highest) & (profile.missing == 0)
    numeric = compress(profile.numeric, is_flat if intercept else is_flat & (profile.highest == 0))
    return [*numeric, *(name for name, levels in profile.level_counts.items() if len(levels) == 1)]


def _refuse_missing(names: list[str], part: Part) -> None:
    for name in names:
        cells = part.x[name]
        is_missing = cells.isin([NAN]) if cells.dtype == "category" else cells.isna()
        if is_missing.any():
            raise missing_value(f'Column "{name}"', place_in(part.x)(int(is_missing.argmax())))


def _complete_rows(blanks: dict[str, set[str] | None], part: Part) -> Part:
    complete = np.ones(len(part.x), dtype=bool)
    for name, levels in blanks.items():
        complete &= ~(part.x[name].isna() if levels is None else part.x[name].isin(levels)).to_numpy()
    return part.take(complete)


def require_time_order(unused: pd.DataFrame, left_out: dict[str, str]) -> None:
    """If the table has columns of dates, one of them must run forwards."""
    names = [name for name, why in left_out.items() if why == DATES]
    if names and not any(_runs_forwards(unused[name].dropna()) for name in names):
        raise InputError(
            f'The rows must be in time order, oldest first, but the dates in "{names[0]}" are not. Sort by them '
            "or, if they are not the rows' times, leave that column out."
        )


def _runs_forwards(cells: pd.Series) -> bool:
    if cells.dtype.kind in "iufM":
        return bool(cells.is_monotonic_increasing)
    read = partial(pd.to_datetime, cells.astype(str), errors="coerce", format="mixed", utc=True)
    return any(read(dayfirst=first).dropna().is_monotonic_increasing for first in (False, True))


def missing_value_lines(account: Account) -> list[str]:
    def named(counts: dict[str, int]) -> str:
        return listed([f'"{name}" ({count:,})' for name, count in counts.items()])

    lines = []
    left_out = account.lost | ({} if account.imputed else account.missing)
    if left_out:
        rows = counted(account.rows_read - account.rows_used, "row")
        lines.append(f"Left out {rows} with missing values, in {named(left_out)}; {account.rows_used:,} remain.")
    if account.imputed:
        lines.append(
            f"Kept the rows with missing values in {named(account.missing)}. A missing label is a level. A number is "
            "imputed from the row's other columns, and gets a term that marks it."
        )
    return lines


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    by_reason = {why: [name for name in left_out if left_out[name] == why] for why in dict.fromkeys(left_out.values())}
    return [
        f"Left out {quoted(names, 20)}: {why if len(names) == 1 else re.sub('^it ', 'each ', why)}."
        for why, names in by_reason.items()
    ]
