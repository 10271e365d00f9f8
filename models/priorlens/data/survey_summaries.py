"""Stage 2: rows that summarise the others, known by their arithmetic: totals, means, extremes and the like.

`values` has some of the numeric columns, the target first. `text` has the columns that are not plainly numbers.
"""

import re
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

from priorlens.data.cells import Cells, NumberStyle, kind_of, numbers_in, text_counts
from priorlens.data.frames import place_in
from priorlens.data.numbers import bare_numbers, plain_numbers
from priorlens.data.partitions import Part, Parts
from priorlens.data.rules import Rules
from priorlens.data.survey import are_labels, may_be_labels
from priorlens.data.survey_subtotals import (
    CHANCE,
    HINT,
    LONGEST_GROUP,
    TOTAL,
    WEAK,
    half_last_digit,
    labelled_as,
    share_within_rounding,
    subtotal_rows,
)
from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask, Matrix, Vector
from priorlens.wording import counted, listed

COLUMNS, LONGEST_BLOCK = 12, 9
SUM, MEAN, MIN, MAX, SD, VARIANCE = 0, 1, 2, 3, 4, 6


def without_summary_rows(parts: Parts[Part], rules: Rules) -> tuple[Parts[Part], list[str]]:
    """Skip the summary rows, with a note that names them. Rows in Dask are not searched."""
    part = parts.items[0]
    if parts.lazy or not (found := _summaries_in(part, rules)).any():
        return parts, []
    rest, numbers = part.take(~found), {}
    # A column that was text only for a label such as "Total" becomes numbers.
    for name, column in part.x.select_dtypes("string").items():
        if plain_numbers(column[found]) is None and (bare := bare_numbers(rest.x[name])) and not bare.doubtful:
            numbers[str(name)] = bare.values
    where = listed([place_in(part.x)(int(row)) for row in np.flatnonzero(found)], 5)
    note = f"Skipped {counted(int(found.sum()), 'row')} of totals or other summaries: {where}."
    return Parts([rest._replace(x=rest.x.assign(**numbers))]), [note]


def _summaries_in(part: Part, rules: Rules) -> Mask:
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
    kind, style = kind_of(name, column), NumberStyle()
    if kind in ("date", "other", "category") or name in rules.categorical:
        return None
    if may_be_labels(name, kind, rules):
        counts = text_counts(column)
        cells = Cells.sampled(counts, rules.notation.missing)
        if name and are_labels(name, counts, cells, rules):
            return None
        style = NumberStyle(cells.likeliest_mark, cells.unit)
    return numbers_in(column, style, rules.notation.missing)[0]


def summary_rows(values: Matrix, text: pd.DataFrame) -> Mask:
    found = np.zeros(len(values), dtype=bool)
    if len(values) > 5:
        with np.errstate(all="ignore"):
            found = subtotal_rows(values, text)
            rest = np.flatnonzero(~found)
            if found.any():
                values, text = values[rest], text.iloc[rest]
            found[rest[_overall(values, text)]] = True
    return found


def _refuse_other_totals(found: Mask, text: pd.DataFrame, has_target: Mask) -> None:
    """Where subtotals were found, a row that is labelled as they are cannot be taken for data."""
    if found.sum() < 2:
        return
    for name, column in text.items():
        is_total = labelled_as(rf"(?i)(?:^| ){TOTAL}:?\s*$", column)
        left = np.flatnonzero(is_total & ~found & has_target)
        if 0 < len(left) <= np.sum(is_total & found):
            raise InputError(
                f'Column "{name}" has "{column.iloc[left[0]]}" in {place_in(text)(int(left[0]))}, like other rows that '
                "are totals, but this one does not add up. Delete the totals or, if that row is data, rename it."
            )


def _overall(values: Matrix, text: pd.DataFrame) -> list[int]:
    """The rows that summarise the whole table. They spoil each other's arithmetic, so candidates are set aside
    together, and the smallest set with the most matches wins.
    """
    best, most, usualness = list[int](), 0, cache(partial(_usualness, text))
    for rows in sorted(_candidates(values, text), key=len):
        summaries = [row for row in rows if np.isfinite(values[row, 0])]
        if len(summaries) <= most or len(values) - len(rows) < 4:
            continue
        leading = _matches(values[summaries, :3], _statistics(np.delete(values[:, :3], rows, 0)))
        if np.sum(leading[:, :, 0].any(axis=1) | leading[:, SUM].any(axis=1)) <= most:
            continue
        others, chances, proof = np.delete(values, rows, 0), [], np.inf
        statistics = _statistics(others)
        matches = _matches(values[summaries], statistics)
        is_exact = matches[:, [SUM, MEAN]].sum(axis=2).max(axis=1) > 1
        is_throughout = np.any(np.mean(matches | np.isnan(values[summaries, None]), axis=2) > 0.8, axis=1)
        if not (is_exact.any() or np.all(is_throughout | matches[:, SUM].any(axis=1))):
            continue
        for row, exact in zip(summaries, is_exact, strict=True):
            at_an_end = rows.index(row) == row or rows[::-1].index(row) == len(values) - 1 - row
            chance = _chance(values[row], others, statistics, 1 if at_an_end else len(others), len(summaries) > 1)
            chance *= usualness(row) if chance < np.inf else 1.0
            limit = WEAK if at_an_end or row - 1 in rows or row + 1 in rows else CHANCE
            chances.append(chance if chance <= limit else np.inf)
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
    if any(re.fullmatch(rf"(?i){TOTAL}:?", cell) for cell in last) and _usualness(text, len(text) - 1) < 0.01 + 1e-9:
        return [len(values) - 1] if "" in last or not np.any(values[:-1, 0] >= values[-1, 0]) else []
    return []


def _candidates(values: Matrix, text: pd.DataFrame) -> set[tuple[int, ...]]:
    """Blocks at the two ends, with or without the rows elsewhere that their labels or their sizes point to."""
    count = len(values)
    edge = min(LONGEST_BLOCK, count // 2 - 2)
    inner = values[edge:-edge]
    rough = _statistics(inner[:: 1 + len(inner) // 2000])
    reach = rough[SD] * (0.05 + 4 / np.sqrt(min(len(inner), 1000)))

    def is_plausible(row: int) -> bool:
        cells, present = values[row], np.isfinite(values[row])
        near = np.abs(cells - rough) <= reach
        near[VARIANCE] = np.abs(np.sqrt(cells) - rough[SD]) <= reach
        near[MIN], near[MAX] = cells <= rough[MIN], cells >= rough[MAX]
        near[SUM] = 2 * np.sum(near[MIN] | near[MAX]) >= present.sum() and np.any(
            (cells < rough[MIN] - rough[SD]) | (cells > rough[MAX] + rough[SD])
        )
        return bool(not present[0] or np.ptp(cells[present]) == 0 or near[:, present].mean(axis=1).max() >= 0.75)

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
        hints = [labelled_as(HINT, column) for _, column in text.items()]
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


def _matches(rows: Matrix, statistics: Matrix) -> Mask:
    """Compare by row, statistic and column. The other rows may show fewer digits than went into their sum."""
    slack = np.zeros((len(rows), *statistics.shape))
    slack[:, SUM], slack[:, [MEAN, SD, SD + 1]] = 3e-4 * np.abs(rows), 1e-3 * statistics[SD]
    slack[:, VARIANCE] = 2e-3 * statistics[VARIANCE]
    rounding = half_last_digit(rows)[:, None]
    slack *= np.where(rounding > 2e-9 * np.abs(rows[:, None]), 1.0, 3e-3)  # unless this row shows all of its own
    return np.asarray(np.abs(rows[:, None] - statistics) <= rounding + slack)


def _chance(cells: Vector, others: Matrix, statistics: Matrix, places: int, in_a_block: bool) -> float:
    """The chance that a row of data, in this many places, matches a statistic so well. Infinite if this does not."""
    present = np.isfinite(cells)
    cells, others, statistics = cells[present], others[:, present], statistics[:, present]
    matches = _matches(cells[None], statistics)[0]
    alike = np.abs(others - cells) <= half_last_digit(cells)
    towering = matches[SUM] & (np.abs(cells) > 2.1 * np.abs(statistics[[MIN, MAX]]).max(axis=0))
    if towering.any() and (matches[SUM] | matches[MEAN]).mean() >= 0.5:  # a total may average or recompute its rates
        return float(np.prod(np.sort(np.maximum(2 * half_last_digit(cells) / np.abs(cells), CHANCE)[towering])[:3]))
    if alike.all(axis=1).any() and not in_a_block:  # a repeated row
        return np.inf
    # Columns may depend on each other, so only the three most surprising count.
    ties, chances = alike.mean(axis=0), [np.inf]
    is_coarse = len(np.unique(others[:1000, 0])) < 0.8 * len(others[:1000])
    for kind in np.flatnonzero(matches[:, 0] & (np.sum(~matches, axis=1) <= len(cells) // 6)):
        is_smooth = kind in (MEAN, SD, SD + 1, VARIANCE)
        shares = np.maximum(ties, share_within_rounding(cells, statistics[SD]) if is_smooth else 1 / len(others))
        chance = places * float(np.prod(np.sort(shares[matches[kind]])[:3]))
        chances.append(WEAK if is_coarse and not is_smooth else chance)
    return min(chances)


def _usualness(text: pd.DataFrame, row: int) -> float:
    """A label that no other row has, where labels repeat or it names a statistic, is evidence. It is never proof."""
    least = 1.0
    for _, column in text.items():
        cells = column.astype(str).fillna("")
        if (cells == cells.iloc[row]).sum() <= (LONGEST_BLOCK if cells.iloc[row] == "" else 1):
            if re.search(HINT, cells.iloc[row]):
                return 0.01
            if cells.iloc[row] == "" or 3 * cells.iloc[:300].nunique() < len(cells.iloc[:300]):
                least = 0.1
    return least
