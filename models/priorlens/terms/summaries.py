"""Rows that summarise the others, known by their arithmetic: totals, means, extremes and the like.

`values` has some of the numeric columns, the target first. `text` has the columns that are not plainly numbers.
"""

import re
from functools import cache, partial
from itertools import pairwise, product

import numpy as np
import pandas as pd

from priorlens.base.errors import InputError
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.terms.cells import Cells, Style, numbers_in, text_counts
from priorlens.terms.frames import place_in
from priorlens.terms.parts import Part
from priorlens.terms.roles import Rules, are_labels, kind_of

COLUMNS, LONGEST_BLOCK, LONGEST_GROUP = 12, 9, 20_000
# A row is a summary if a row of data would match as well with a probability below this.
CHANCE = 1e-3
# Beside one that is, this will do. It is also all that an extreme or a median of few values can show.
WEAK = 0.1
SUM, MEAN, MIN, MAX, SD, VARIANCE = 0, 1, 2, 3, 4, 6
_TOTAL = r"(?:grand |sub-?)?(?:totals?|totaal|totale|sum|summe|gesamt|합계|총계|총합계|소계)"
_HINT = rf"(?i)(?:^| )(?:{_TOTAL}|mean|average|avg|median|min|max|minimum|maximum|sd|std|stdev|평균)(?:$|[ :.])"


def summaries_in(part: Part, rules: Rules) -> Mask:
    """The summary rows, judged on the whole table: a column that is not a predictor is evidence all the same."""
    table, target = part.x if part.table is None else part.table, part.reserved["target"]
    is_judged = any(rules.judges(name) or name in rules.use for name in table.columns)
    y = _numbers_of("", target, rules) if is_judged else None
    if y is None or np.isnan(y).all():
        return np.zeros(len(table), dtype=bool)
    values, labels, written = [y], list[int](), list[int]()
    for position, (name, dtype) in enumerate(table.dtypes.items()):
        is_plain = dtype.kind in "biuf"
        if len(values) == COLUMNS and (is_plain or len(labels) >= COLUMNS):
            continue
        numbers = _numbers_of(str(name), table.iloc[:, position], rules)
        if numbers is None:
            labels.append(position)
        elif len(values) < COLUMNS:
            values.append(numbers)
            if not is_plain:
                written.append(position)
    text = table.iloc[:, (labels + written)[:COLUMNS]]
    found = summary_rows(np.array(values).T, text)
    _refuse_other_totals(found, text, np.isfinite(y))
    return found


def _numbers_of(name: str, column: pd.Series, rules: Rules) -> Vector | None:
    """The likeliest values, or None for labels and dates. Nothing is refused, since the column may never be used.

    The target is given no name, and is never judged to be labels.
    """
    kind, style = kind_of(name, column), Style()
    if kind in ("date", "other", "category") or name in rules.categorical:
        return None
    if rules.may_be_labels(name, kind):
        counts = text_counts(column)
        cells = Cells.sampled(counts, rules.writing.missing)
        if name and are_labels(name, counts, cells, rules):
            return None
        style = Style(cells.likeliest_mark, cells.unit)
    return numbers_in(column, style, rules.writing.missing)[0]


def summary_rows(values: Matrix, text: pd.DataFrame) -> Mask:
    found = np.zeros(len(values), dtype=bool)
    if len(values) > 5:
        with np.errstate(all="ignore"):
            found = _subtotals(values, text) | _subtotals(values[::-1], text.iloc[::-1])[::-1]
            found |= _restated(values, text) | _nested(values, text)
            rest = np.flatnonzero(~found)
            found[rest[_overall(values[rest], text.iloc[rest]) if found.any() else _overall(values, text)]] = True
    return found


def _refuse_other_totals(found: Mask, text: pd.DataFrame, has_target: Mask) -> None:
    """Where subtotals were found, a row that is labelled as they are cannot be taken for data."""
    if found.sum() < 2:
        return
    for name, column in text.items():
        is_total = column.astype(str).str.contains(rf"(?i)(?:^| ){_TOTAL}:?\s*$").to_numpy(bool, na_value=False)
        left = np.flatnonzero(is_total & ~found & has_target)
        if 0 < len(left) <= np.sum(is_total & found):
            raise InputError(
                f'Column "{name}" has "{column.iloc[left[0]]}" in {place_in(text)(int(left[0]))}, like other rows that '
                "are totals, but this one does not add up. Delete the totals or, if that row is data, rename it."
            )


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
    rounding = _rounding(values)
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
    scale, filled = np.minimum(np.abs(cells), np.abs(cells).mean(axis=0)), np.isfinite(values).sum(axis=1)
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
        is_better = (2 * count >= filled) & (count >= np.minimum(filled, 2)) & (chance < chances)
        starts[is_better], chances[is_better] = first[is_better], chance[is_better]
    return starts, chances


def _overall(values: Matrix, text: pd.DataFrame) -> list[int]:
    """Summaries spoil each other's arithmetic, so suspects are set aside together. The smallest set with the most
    matches wins.
    """
    best, most, usualness = list[int](), 0, cache(partial(_usualness, text))
    for rows in sorted(_suspects(values, text), key=len):
        summaries = [row for row in rows if np.isfinite(values[row, 0])]
        if len(summaries) <= most or len(values) - len(rows) < 4:
            continue
        leading = _matches(values[summaries, :3], _statistics(np.delete(values[:, :3], rows, 0)))
        if np.sum(leading[:, :, 0].any(axis=1) | leading[:, SUM].any(axis=1)) <= most:
            continue
        others, chances, proof = np.delete(values, rows, 0), [], np.inf
        matches = _matches(values[summaries], statistics := _statistics(others))
        is_exact = matches[:, [SUM, MEAN]].sum(axis=2).max(axis=1) > 1
        is_whole = np.any(np.mean(matches | np.isnan(values[summaries, None]), axis=2) > 0.8, axis=1)
        if not (is_exact.any() or np.all(is_whole | matches[:, SUM].any(axis=1))):
            continue
        for row, exact in zip(summaries, is_exact, strict=True):
            at_an_end = rows.index(row) == row or rows[::-1].index(row) == len(values) - 1 - row
            chance = _chance(values[row], others, statistics, 1 if at_an_end else len(others), len(summaries) > 1)
            chance *= usualness(row) if chance < np.inf else 1.0
            chances.append(
                chance if chance <= (WEAK if at_an_end or row - 1 in rows or row + 1 in rows else CHANCE) else np.inf
            )
            if exact:
                proof = min(proof, chance)
        # A sum or a mean that is right only without some rows shows that they are not data either.
        matched = int(np.isfinite(chances).sum())
        if matched > most and (proof <= CHANCE / 100 or (matched == len(chances) and min(chances) <= CHANCE)):
            best, most = list(rows), matched
    if best:
        return best
    # A total that no longer adds up is still one, if it is so called, ends the table, and is bare or exceeds every row.
    last = [cell.strip() if isinstance(cell, str) else "" for cell in text.iloc[-1]]
    if any(re.fullmatch(rf"(?i){_TOTAL}:?", cell) for cell in last) and _usualness(text, len(text) - 1) < 0.01 + 1e-9:
        return [len(values) - 1] if "" in last or not np.any(values[:-1, 0] >= values[-1, 0]) else []
    return []


def _suspects(values: Matrix, text: pd.DataFrame) -> set[tuple[int, ...]]:
    """Blocks at the two ends, with or without the rows elsewhere that their labels or their sizes point to."""
    count = len(values)
    edge = min(LONGEST_BLOCK, count // 2 - 2)
    inner = values[edge:-edge]
    rough = _statistics(inner[:: 1 + len(inner) // 2000])
    reach = rough[SD] * (0.05 + 4 / np.sqrt(min(len(inner), 1000)))

    def is_plausible(row: int) -> bool:
        cells, filled = values[row], np.isfinite(values[row])
        near = np.abs(cells - rough) <= reach
        near[VARIANCE] = np.abs(np.sqrt(cells) - rough[SD]) <= reach
        near[MIN], near[MAX] = cells <= rough[MIN], cells >= rough[MAX]
        near[SUM] = 2 * np.sum(near[MIN] | near[MAX]) >= filled.sum() and np.any(
            (cells < rough[MIN] - rough[SD]) | (cells > rough[MAX] + rough[SD])
        )
        return bool(not filled[0] or np.ptp(cells[filled]) == 0 or near[:, filled].mean(axis=1).max() >= 0.75)

    def extent(rows: range) -> int:
        """To the innermost plausible row, past at most two others in a run."""
        last = 0
        for k, row in enumerate(rows):
            last = k + 1 if k - last < 3 and is_plausible(row) else last
        return min(last + (0 < last < edge), edge)

    top, bottom = extent(range(edge)), extent(range(count - 1, count - 1 - edge, -1))
    # A lone total is half the sum of all rows, and a lone mean is their mean.
    centres = [np.nansum(values[:, :1], axis=0) / 2]
    middles: set[tuple[int, ...]] = {()}
    if count <= LONGEST_GROUP and text.shape[1]:
        centres += list(_statistics(values)[1:])
        hints = [column.astype(str).str.contains(_HINT).to_numpy(bool, na_value=False) for _, column in text.items()]
        middles |= {tuple(np.flatnonzero(hint).tolist()) for hint in hints if hint.sum() <= LONGEST_BLOCK}
    for centre in centres:
        distance = np.abs(values[:, : len(centre)] - centre) / rough[SD, : len(centre)]
        row = int(np.where(np.isnan(distance[:, 0]), np.inf, np.nan_to_num(distance, posinf=0).sum(axis=1)).argmin())
        if is_plausible(row) or (len(centre) == 1 and count <= LONGEST_GROUP):
            middles.add((row,))
    sets = product(range(top + 1), range(bottom + 1), middles)
    return {tuple(sorted({*range(k), *range(count - m, count), *mid})) for k, m, mid in sets if k + m <= 2 or not mid}


def _statistics(values: Matrix) -> Matrix:
    """A row for each statistic. After SD come the other sd, the variance, the count and the quartiles."""
    ordered = np.sort(values, axis=0)
    count, sums = np.sum(~np.isnan(values), axis=0), np.nansum(values, axis=0)
    squares = np.nansum((values - sums / count) ** 2, axis=0)
    places = np.maximum(count - 1, 0) * np.array([[0], [1], [0.25], [0.5], [0.75]])
    below, above = (np.take_along_axis(ordered, side(places).astype(np.intp), 0) for side in (np.floor, np.ceil))
    least, most, *quartiles = below + places % 1 * (above - below)
    spreads = [*np.sqrt([squares / (count - 1), squares / count]), squares / (count - 1)]
    return np.array([sums, sums / count, least, most, *spreads, count, *quartiles])


def _rounding(cells: Array) -> Array:
    """Half a unit in the last decimal place that each shows."""
    steps = 10.0 ** -np.arange(10)
    shown = np.abs(cells[..., None] / steps - np.rint(cells[..., None] / steps)) < 1e-6
    return np.asarray(np.where(shown.any(axis=-1), steps[shown.argmax(axis=-1)], 0.0) * 0.5001 + 1e-9 * np.abs(cells))


def _matches(rows: Matrix, statistics: Matrix) -> Mask:
    """By row, statistic and column. The others may show fewer digits than went into their sum."""
    slack = np.zeros((len(rows), *statistics.shape))
    slack[:, SUM], slack[:, [MEAN, SD, SD + 1]] = 3e-4 * np.abs(rows), 1e-3 * statistics[SD]
    slack[:, VARIANCE] = 2e-3 * statistics[VARIANCE]
    rounding = _rounding(rows)[:, None]
    slack *= np.where(rounding > 2e-9 * np.abs(rows[:, None]), 1.0, 3e-3)  # unless this row shows all of its own
    return np.asarray(np.abs(rows[:, None] - statistics) <= rounding + slack)


def _chance(cells: Vector, others: Matrix, statistics: Matrix, places: int, in_a_block: bool) -> float:
    """That some row of data, in this many places, would match one statistic so well. Infinite if this row does not."""
    filled = np.isfinite(cells)
    cells, others, statistics = cells[filled], others[:, filled], statistics[:, filled]
    matches, alike = _matches(cells[None], statistics)[0], np.abs(others - cells) <= _rounding(cells)
    towering = matches[SUM] & (np.abs(cells) > 2.1 * np.abs(statistics[[MIN, MAX]]).max(axis=0))
    if towering.any() and (matches[SUM] | matches[MEAN]).mean() >= 0.5:  # a total may average or recompute its rates
        return float(np.prod(np.sort(np.maximum(2 * _rounding(cells) / np.abs(cells), CHANCE)[towering])[:3]))
    if alike.all(axis=1).any() and not in_a_block:  # a repeated row
        return np.inf
    # Columns may depend on each other, so only the three most surprising count.
    ties, chances = alike.mean(axis=0), [np.inf]
    is_coarse = len(np.unique(others[:1000, 0])) < 0.8 * len(others[:1000])
    for kind in np.flatnonzero(matches[:, 0] & (np.sum(~matches, axis=1) <= len(cells) // 6)):
        is_smooth = kind in (MEAN, SD, SD + 1, VARIANCE)
        shares = np.maximum(ties, _share_within_rounding(cells, statistics[SD]) if is_smooth else 1 / len(others))
        chance = places * float(np.prod(np.sort(shares[matches[kind]])[:3]))
        chances.append(WEAK if is_coarse and not is_smooth else chance)
    return min(chances)


def _usualness(text: pd.DataFrame, row: int) -> float:
    """A label that no other row has, where labels repeat or it names a statistic, is evidence. It is never proof."""
    least = 1.0
    for _, column in text.items():
        cells = column.astype(str).fillna("")
        if (cells == cells.iloc[row]).sum() <= (LONGEST_BLOCK if cells.iloc[row] == "" else 1):
            is_odd = cells.iloc[row] == "" or 3 * cells.iloc[:300].nunique() < len(cells.iloc[:300])
            least = min(least, 0.01 if re.search(_HINT, cells.iloc[row]) else 0.1 if is_odd else 1.0)
    return least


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
            shares = np.nan_to_num(_share_within_rounding(values[rows], np.nanstd(values, axis=0)), nan=1.0)
            named = [any(re.search(_HINT, str(cell)) for cell in text.iloc[row]) for row in rows[:20]]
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

    for order in (np.arange(count), np.arange(count)[::-1]) if cells.shape[1] > 1 else ():
        block = order[: min(count // 3, LONGEST_GROUP)]
        for size in np.flatnonzero(adds_up(np.cumsum(cells[block], axis=0), total / 2)[1:])[:1]:
            found[block[: size + 2]] = True
    for _, column in text.items() if count <= 10 * LONGEST_GROUP else ():
        labels = column.astype(str)
        if 1 < (hinted := labels.str.contains(_HINT).to_numpy(bool, na_value=False)).sum() < count / 2:
            totals = hinted & labels.str.contains(f"(?i){_TOTAL}").to_numpy(bool, na_value=False)
            sums, rest = cells[totals].sum(axis=0)[None], cells[~hinted].sum(axis=0)
            found |= totals & any(adds_up(sums, levels * rest)[0] for levels in range(1, 5))
            for row in np.flatnonzero(hinted & ~found)[:200] if totals.any() else ():
                found[row] = _sums_the_run_above(values[row, :4], cells[:row][~hinted[:row]])
    return found


def _sums_the_run_above(cells: Vector, above: Matrix) -> bool:
    sums, filled = np.cumsum(above[::-1][:2000], axis=0)[1:], np.isfinite(cells)
    made = np.vstack([sums, sums / np.arange(2, len(sums) + 2)[:, None]])
    return bool(filled[0] and np.all(np.abs(made - cells)[:, filled] <= _rounding(cells[filled]), axis=1).any())


def _share_within_rounding(cells: Array, sd: Vector) -> Array:
    """Roughly the most that a value could, by chance, be as close to a given one."""
    return np.asarray(np.clip(2 * _rounding(cells) / sd, 2e-3, 1.0))


def _next_subtotal(values: Matrix, mean: bool) -> int | None:
    """The first row whose target, and most other cells, are the sum or mean of those above."""

    def are_made(rows: Indices, table: Matrix) -> Mask:
        above, cells = table[: rows[-1]], table[rows]
        made = np.nancumsum(above, axis=0)[rows - 1] / (np.cumsum(np.isfinite(above), axis=0)[rows - 1] if mean else 1)
        excess = np.abs(cells - made) - 3e-4 * np.abs(cells) * (not mean)
        close = excess <= 0.5001
        close[close] = excess[close] <= _rounding(cells[close])
        return np.asarray(close)

    for size in (64, LONGEST_GROUP) if len(values) > 64 else (64,):
        rows = np.arange(1 + mean, min(size, len(values)))
        if len(rows) == 0 or len(rows := rows[are_made(rows, values[:, :1])[:, 0] & (values[rows, 0] != 0)]) == 0:
            continue
        agreed = np.sum(np.where(are_made(rows, values), 1, -3 if mean else -1) * np.isfinite(values[rows]), axis=1)
        if (agreed > 0).any():
            return int(rows[np.argmax(agreed > 0)])
    return None
