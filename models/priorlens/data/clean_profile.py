"""Stage 3: a summary of each parsed column, which can be merged across parts, and what it shows of whole numbers."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.frames import place_in, require_finite
from priorlens.data.partitions import Part, Parts
from priorlens.numerics.arrays import Matrix, Vector

_NAMES_A_COUNTER = re.compile(
    r"(?i)index|idx|order|row([ _.]?(names?|num(ber)?))?|(.*[ _.])?(no|nr)\.?|#|unnamed: \d+|번호|순번"
)
_NAMES_A_DATE = re.compile(r"(?i)(?!.*to.date)(.*[ _.-])?(date|datum|timestamp|날짜|일자)([ _.-].*)?")
# A design or a calendar also gives each row the next whole number.
_NAMES_A_STEP = re.compile(
    r"(?i)[a-z]\d*|(.*[ _.-])?(time|trend|hour|day|week|month|quarter|year|period|age|dose|rank)s?([ _.(-].*)?"
)


class Integers(NamedTuple):
    """Whether a column's whole numbers are all different, and whether they all read as yyyymmdd."""

    distinct: bool
    dates: bool


class Profile(NamedTuple):
    """`rows` has each part's count. `observations` sums the weights, and `weight` the weights times the precisions.

    `target` has its least and greatest values, and a third if there is one. `weight_ends` has the least and the
    greatest weight of a trial, and a fractional one if there is one. Unless `trials` are given, a row is one.
    The vectors follow `numeric`. Each other column has the `level_counts` of its rows, and their `level_weights`.
    """

    rows: list[int]
    lost: Counter[str]
    observations: float
    weight: float
    trials: float
    weight_ends: set[float]
    target: set[float]
    numeric: list[str]
    lowest: Vector
    highest: Vector
    missing: Vector
    integers: dict[str, Integers]
    level_counts: dict[str, Counter[str]]
    level_weights: dict[str, Counter[str]]


def profile_of(parts: Parts[Part], find_integers: bool) -> Profile:
    """Summarise parts whose columns are floats or categories.

    A level may occur in only some parts, and a column be constant in each but not in all.
    """
    profiles = parts.collect(partial(_profile, find_integers))
    used = [each for each in profiles if each.rows[0]] or profiles[:1]
    integers = {
        name: Integers(*map(all, zip(*(each.integers[name] for each in used), strict=True)))
        for name in used[0].integers
        if all(name in each.integers for each in used)
    }
    return Profile(
        [each.rows[0] for each in profiles],
        sum((each.lost for each in profiles), Counter()),
        sum(each.observations for each in used),
        sum(each.weight for each in used),
        sum(each.trials for each in used),
        set[float]().union(*(each.weight_ends for each in used)),
        set[float]().union(*(each.target for each in used)),
        used[0].numeric,
        np.vstack([each.lowest for each in used]).min(axis=0),
        np.vstack([each.highest for each in used]).max(axis=0),
        np.sum([each.missing for each in used], axis=0),
        integers,
        {name: sum((each.level_counts[name] for each in used), Counter()) for name in used[0].level_counts},
        {name: sum((each.level_weights[name] for each in used), Counter()) for name in used[0].level_weights},
    )


def _profile(find_integers: bool, part: Part) -> Profile:
    x, reserved = part.x, part.reserved
    is_label = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in x.dtypes], dtype=bool)
    numeric = x.columns[~is_label].tolist()
    values = (x.loc[:, ~is_label] if is_label.any() else x).to_numpy(dtype=float, na_value=np.nan)
    lowest, highest = values.min(axis=0, initial=np.inf), values.max(axis=0, initial=-np.inf)
    missing = np.zeros(len(numeric))
    for j in np.flatnonzero(np.isnan(lowest)):
        present = values[~np.isnan(values[:, j]), j]
        lowest[j], highest[j] = present.min(initial=np.inf), present.max(initial=-np.inf)
        missing[j] = len(x) - len(present)
    for j in np.flatnonzero(np.maximum(-lowest, highest) > 1e50):
        require_finite(values[:, [j]], [f'Column "{numeric[j]}"'], place_in(x), allow_missing=True)
    ones = np.ones(len(x))
    weights, precisions, trials = (np.asarray(reserved.get(role, ones)) for role in ("weight", "precision", "trials"))
    counts = {name: _sums_by_level(x[name], None) for name in x.columns[is_label]}
    sums = {name: _sums_by_level(x[name], weights) for name in counts}
    y = reserved["target"].to_numpy()
    ends = {float(y.min()), float(y.max())} if len(y) else set()
    ends.update(y[(y > min(ends, default=0)) & (y < max(ends, default=0))][:1].tolist())
    integers = _integer_columns(numeric, values) if find_integers else {}
    each = weights / trials
    weight_ends = {each.min(), each.max(), *each[each % 1 > 0][:1]} if len(x) else set()
    totals = float(weights.sum()), float(weights @ precisions), float(trials.sum()), weight_ends
    return Profile(
        [len(x)], Counter(part.lost), *totals, ends, numeric, lowest, highest, missing, integers, counts, sums
    )


def _sums_by_level(cells: pd.Series, weights: Vector | None) -> Counter[str]:
    sums = np.bincount(cells.cat.codes, weights, len(cells.cat.categories)).tolist()
    return +Counter(dict(zip(cells.cat.categories, sums, strict=True)))


def _integer_columns(names: list[str], values: Matrix) -> dict[str, Integers]:
    """Find the columns that could be counters, identifiers or dates. The first rows rule out nearly all others."""
    head = np.sort(values[:200], axis=0)
    with np.errstate(invalid="ignore"):
        candidate = ~np.any(head % 1 > 0, axis=0) & ~np.any(head < 0, axis=0)
        candidate &= ~np.any(np.diff(head, axis=0) == 0, axis=0) | np.any(head > 20_000, axis=0)
    found = {}
    for j in np.flatnonzero(candidate):
        present = np.sort(values[np.isfinite(values[:, j]), j])
        if np.all(present == np.rint(present)):
            month, day = divmod(present[:: 1 + len(present) // 10_000] % 10_000, 100)
            dates = np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31))
            found[names[j]] = Integers(bool(np.all(np.diff(present) > 0)), bool(dates))
    return found


def why_not_a_term(name: str, integers: Integers, lowest: float, highest: float, count: int) -> str:
    """Why a column of `count` whole numbers is left out, or "" if they are measurements."""
    is_serial_day_or_second = (lowest > 20_000 and highest < 60_000) or lowest > 1e7
    if (integers.dates and 19e6 < lowest < highest < 21e6 and count > 5) or (
        _NAMES_A_DATE.fullmatch(name) and is_serial_day_or_second
    ):
        return "it holds dates"
    span = highest - lowest + 1
    if not integers.distinct or span < count or _NAMES_A_STEP.fullmatch(name):
        return ""
    # Measurements that filled half their range would collide. Years fill it too, but start far from 1.
    starts_like_a_count = lowest <= 1 + 20 * (span / count - 1) or (lowest >= 100 and not 1500 < lowest < 2100)
    counts_rows = count >= 15 and span <= 2 * count and starts_like_a_count
    is_long_code = re.fullmatch(r"(?i)(?!bid|.*(aid|acid))[a-z]+id", name) and lowest > 1e6
    is_named_counter = _NAMES_A_COUNTER.fullmatch(name) and count >= 8
    return "it holds identifiers" if counts_rows or is_long_code or is_named_counter else ""
