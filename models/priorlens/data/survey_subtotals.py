"""Stage 2: rows that total or average a group of other rows, known by their arithmetic.

`values` has some of the numeric columns, the target first. `text` has the columns that are not plainly numbers.
"""

import re
from itertools import pairwise, product

import numpy as np
import pandas as pd

from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector

LONGEST_GROUP = 20_000
# A row is a summary if a row of data would match as well with a probability below this.
CHANCE = 1e-3
# Beside one that is, this will do. It is also all that an extreme or a median of few values can show.
WEAK = 0.1
TOTAL = r"(?:grand |sub-?)?(?:totals?|totaal|totale|sum|summe|gesamt|합계|총계|총합계|소계)"
HINT = rf"(?i)(?:^| )(?:{TOTAL}|mean|average|avg|median|min|max|minimum|maximum|sd|std|stdev|평균)(?:$|[ :.])"


def subtotal_rows(values: Matrix, text: pd.DataFrame) -> Mask:
    """Find the subtotals: below their groups or above them, gathered in a block, or nested."""
    found = _subtotals(values, text) | _subtotals(values[::-1], text.iloc[::-1])[::-1]
    return found | _restated(values, text) | _nested(values, text)


def _nested(values: Matrix, text: pd.DataFrame) -> Mask:
    """Totals at several levels, above or below their rows.

    A total may itself be broken down, say by sex. So the rows are also tried sorted by each column whose labels take
    turns, which puts each sex's totals beside its own rows.
    """
    found = np.zeros(len(values), dtype=bool)
    if len(values) > LONGEST_GROUP:
        return found
    keys = [np.zeros(len(values), dtype=np.intp)]
    for column in (*(column.astype(str) for _, column in text.items()), *values.T):
        codes, distinct = pd.factorize(column)
        successions = len(np.unique(codes[:-1] * len(codes) + codes[1:]))
        if successions <= 2 * len(distinct) <= 2 * len(codes) / 3 and np.mean(np.diff(codes) != 0) > 0.9:
            keys.append(codes)
    rounding = half_last_digit(values)
    for key, step in product(keys, (1, -1)):
        rest = np.flatnonzero(~found)
        rows = rest[np.argsort(key[rest], kind="stable")][::step]
        found[rows] = _tree_of_totals(values[rows], rounding[rows])
    return found


def _tree_of_totals(values: Matrix, rounding: Matrix) -> Mask:
    """Rows that sum the run above them, level by level: once one level is set aside, the next sums plain rows too.

    None are found unless the lowest level accounts for most of the other rows, and is too exact for chance.
    """
    is_total, is_summed = np.zeros((2, len(values)), dtype=bool)
    lowest = np.zeros(0)
    while True:
        rest = np.flatnonzero(~is_total)
        starts, chances = _runs_summed(values[rest], rounding[rest])
        limit, totals = len(rest), []
        for row in np.flatnonzero((chances <= WEAK) & ~is_summed[rest])[::-1]:
            if row < limit:  # otherwise it was summed as data
                is_total[rest[row]] = True
                if not _repeats(values[rest[row]], values[rest[starts[row] : row]]):  # which would prove nothing
                    is_summed[rest[starts[row] : row]] = True
                    limit = starts[row]
                    totals.append(row)
        if len(lowest) == 0:
            lowest, covered = chances[totals], is_summed.sum()
            if len(lowest) < 2 or np.log(lowest).sum() > 2 * np.log(CHANCE) or 3 * covered < len(values):
                return np.zeros(len(values), dtype=bool)
        elif not is_total[rest].any():
            return is_total if covered >= 0.75 * len(rest) else np.zeros(len(values), dtype=bool)


def _repeats(cells: Vector, run: Matrix) -> bool:
    """Whether a row of the run has most of these cells, as it does if it is alone, or if the others are zeros."""
    return len(run) < 2 or bool(np.any(2 * np.sum(run == cells, axis=1) > np.isfinite(cells).sum()))


def _runs_summed(values: Matrix, rounding: Matrix) -> tuple[Indices, Vector]:
    """For each row, the start of the run just above that it sums in most columns, and the chance of such a match.

    The chance is infinite if there is no such run. Each row of the run may have been rounded on its own.
    """
    cells = np.nan_to_num(values, posinf=0, neginf=0)
    sums = np.vstack([np.zeros(cells.shape[1]), np.cumsum(cells, axis=0)])
    scale = np.minimum(np.abs(cells), np.abs(cells).mean(axis=0))
    present = np.isfinite(values).sum(axis=1)
    starts, chances = np.zeros(len(cells), dtype=np.intp), np.full(len(cells), np.inf)
    ties = np.empty(cells.shape)  # a value that many other rows have is no surprise here
    for j, column in enumerate(cells.T):
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        ties[:, j] = np.maximum((counts[value] - 1) / len(cells), 2e-3)
    # The running sum of a column without negative values is sorted, so the nearest start can be looked up in it.
    for j in np.flatnonzero((cells >= 0).all(axis=0))[:4]:
        first = np.searchsorted((sums[:-1, j] + sums[1:, j]) / 2, sums[:-1, j] - cells[:, j])
        lengths = np.arange(len(cells)) - first
        errors = np.abs(sums[:-1] - sums[first] - values)
        matches = errors <= rounding * (1 + 1.5 * np.sqrt(lengths - 1))[:, None]
        shares = np.where(matches, np.clip(2 * (errors + rounding) / scale, ties, 1.0), 1.0)
        # Columns may depend on each other, so the most surprising counts in full, and the next two by half.
        least, count = np.sort(shares, axis=1)[:, :3], matches.sum(axis=1)
        chance = least[:, 0] * np.sqrt(least[:, 1:].prod(axis=1))
        is_better = (2 * count >= present) & (count >= np.minimum(present, 2)) & (chance < chances)
        starts[is_better], chances[is_better] = first[is_better], chance[is_better]
    return starts, chances


def _subtotals(values: Matrix, text: pd.DataFrame) -> Mask:
    """Rows that each sum, or each average, those since the last of them, all the way through the table."""
    marked = np.zeros(len(values), dtype=bool)
    for mean, first in product((False, True), (0, 1)):
        ends = [first - 1]
        while (end := _next_subtotal(values[ends[-1] + 1 :], mean)) is not None:
            ends.append(ends[-1] + 1 + end)
        sizes, rows = np.diff(ends) - 1, ends[1:]
        varied = np.array([np.ptp(values[start + 1 : end, 0]) != 0 for start, end in pairwise(ends)], dtype=bool)
        if varied.sum() > 1 and len(values) - 1 - ends[-1] <= 2:
            shares = np.nan_to_num(share_within_rounding(values[rows], np.nanstd(values, axis=0)), nan=1.0)
            named = [any(re.search(HINT, str(cell)) for cell in text.iloc[row]) for row in rows[:20]]
            chances = (sizes + 1) * np.sort(shares, axis=1)[:, :3].prod(axis=1)
            if np.log(chances[varied]).sum() + sum(named) * np.log(0.01) < 2 * np.log(CHANCE):
                marked[rows] = True
                break
    return marked


def _restated(values: Matrix, text: pd.DataFrame) -> Mask:
    """Group totals in any arrangement: rows that together add up to the rest, or to it once for each level of totals.

    They are tried as a block at either end, and as the rows so labelled. A labelled row may also sum the run above it.
    """
    count, cells = len(values), np.nan_to_num(values[:, :4])
    total, found = cells.sum(axis=0), np.zeros(count, dtype=bool)

    def adds_up(sums: Matrix, wanted: Vector) -> Mask:
        close = (np.abs(sums - wanted) <= 1e-5 * np.abs(wanted)) & (np.abs(wanted) > 0)
        return np.asarray(
            close[:, 0] & (2 * close.sum(axis=1) > cells.shape[1]) & (np.abs(wanted[0]) > 100 or wanted[0] % 1 > 0)
        )

    if cells.shape[1] > 1:
        for order in (np.arange(count), np.arange(count)[::-1]):
            block = order[: min(count // 3, LONGEST_GROUP)]
            for size in np.flatnonzero(adds_up(np.cumsum(cells[block], axis=0), total / 2)[1:])[:1]:
                found[block[: size + 2]] = True
    if count > 10 * LONGEST_GROUP:
        return found
    for _, column in text.items():
        hinted = labelled_as(HINT, column)
        if 1 < hinted.sum() < count / 2 and (totals := hinted & labelled_as(f"(?i){TOTAL}", column)).any():
            sums, rest = cells[totals].sum(axis=0)[None], cells[~hinted].sum(axis=0)
            found |= totals & any(adds_up(sums, levels * rest)[0] for levels in range(1, 5))
            for row in np.flatnonzero(hinted & ~found)[:200]:
                found[row] = _sums_the_run_above(values[row, :4], cells[:row][~hinted[:row]])
    return found


def _sums_the_run_above(cells: Vector, above: Matrix) -> bool:
    sums, present = np.cumsum(above[::-1][:2000], axis=0)[1:], np.isfinite(cells)
    made = np.vstack([sums, sums / np.arange(2, len(sums) + 2)[:, None]])
    return bool(
        present[0] and np.all(np.abs(made - cells)[:, present] <= half_last_digit(cells[present]), axis=1).any()
    )


def _next_subtotal(values: Matrix, mean: bool) -> int | None:
    """The first row whose target, and most other cells, are the sum or mean of those above."""

    def are_made(rows: Indices, table: Matrix) -> Mask:
        above, cells = table[: rows[-1]], table[rows]
        made = np.nancumsum(above, axis=0)[rows - 1] / (np.cumsum(np.isfinite(above), axis=0)[rows - 1] if mean else 1)
        excess = np.abs(cells - made) - 3e-4 * np.abs(cells) * (not mean)
        close = excess <= 0.5001
        close[close] = excess[close] <= half_last_digit(cells[close])
        return np.asarray(close)

    if len(values) <= 1 + mean:
        return None
    for size in sorted({min(64, len(values)), min(LONGEST_GROUP, len(values))}):  # most groups are short
        rows = np.arange(1 + mean, size)
        rows = rows[are_made(rows, values[:, :1])[:, 0] & (values[rows, 0] != 0)]
        if len(rows) == 0:
            continue
        agreed = np.sum(np.where(are_made(rows, values), 1, -3 if mean else -1) * np.isfinite(values[rows]), axis=1)
        if (agreed > 0).any():
            return int(rows[np.argmax(agreed > 0)])
    return None


def labelled_as(pattern: str, column: pd.Series) -> Mask:
    return np.asarray(column.astype(str).str.contains(pattern).to_numpy(bool, na_value=False))


def half_last_digit(cells: Array) -> Array:
    """Half a unit in the last decimal place that each shows."""
    steps = 10.0 ** -np.arange(10)
    shown = np.abs(cells[..., None] / steps - np.rint(cells[..., None] / steps)) < 1e-6
    return np.asarray(np.where(shown.any(axis=-1), steps[shown.argmax(axis=-1)], 0.0) * 0.5001 + 1e-9 * np.abs(cells))


def share_within_rounding(cells: Array, sd: Vector) -> Array:
    """Roughly the most that a value could, by chance, be as close to a given one."""
    return np.asarray(np.clip(2 * half_last_digit(cells) / sd, 2e-3, 1.0))
