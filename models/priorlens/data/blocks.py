"""Which blocks a column gives. Each is Ridge on some basis: see Wood (2017), sections 5.4 and 5.8.

They are made from the different rows of x alone, so neither the target nor the rows' order plays a part.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from priorlens.data.basis import Basis, Block, Feature
from priorlens.data.dates import dates_at
from priorlens.data.encoding import Encoding
from priorlens.data.names import label
from priorlens.numerics.arrays import Indices, Matrix, Vector

KNOTS = 10
COSINES = 60
# A number may be a label if it has so many values, so many rows to each, and at most this share that occur once.
FEWEST_LEVELS, ROWS_A_LEVEL, MOST_SINGLE = 5, 2.5, 0.2
# Under a log link, a positive column whose ends differ by more than this factor also has a line in its logarithm.
LOG_RANGE = 5
MOST_PAIR_TERMS = 64
# A label of so many levels is like a group: its pairs are random slopes, and its rows may not be independent.
MANY_LEVELS = 10
# Each part of a date that can have a season, with its own length and that of its cycle, in days.
CYCLES = {"month": (31, 365), "day_of_week": (1, 7), "hour": (1 / 24, 1)}


def basis_of(encoding: Encoding, x: Matrix, more: Iterable[Block], log_link: bool, apart: Collection[int]) -> Basis:
    """The lines and the levels of categories, which every column has, and some `more` blocks.

    The columns that are set `apart` have a block for each level.

    Under a log link a line is an exponential, so it stops at the ends of the training range.
    """
    blocks, inputs = [], list[int]()
    for index, (column, span) in enumerate(zip(encoding.columns, encoding.spans, strict=True)):
        if column.category is not None:
            levels = Feature("levels", span.start, span.stop, np.arange(len(column.category.levels), dtype=float))
            more = [*more, Block("levels", (index,), tuple(column.category.terms), (levels,))]
            continue
        inputs += range(span.start, span.stop)
        if len(column.levels) > 2 and index not in apart:
            blocks.append(Block("levels", (index,), tuple(column.terms)))
        else:
            blocks += [Block("line", (index,), (term,)) for term in column.terms]
    lowest, highest = np.full(len(inputs), -np.inf), np.full(len(inputs), np.inf)
    if log_link:
        lowest, highest = x.min(axis=0)[inputs], x.max(axis=0)[inputs]
    blocks += sorted(more, key=lambda block: block.is_sparse)
    return Basis(tuple(blocks), np.array(inputs, np.intp), lowest, highest)


def beyond_line(encoding: Encoding, index: int, x: Matrix, repeats: Vector, log_link: bool) -> Iterator[Block]:
    """A number's curve, levels and logarithm; or a date's trend and seasons. Each row of x has so many `repeats`."""
    column, start = encoding.columns[index], encoding.spans[index].start
    observed = x[:, start + 1] == 0 if column.flagged else np.ones(len(x), dtype=bool)
    values, which, counts = np.unique(x[observed, start], return_inverse=True, return_counts=True)
    if column.levels or column.category or len(values) < 3:
        return

    def block(kind: str, names: Iterable[object], feature: Feature) -> Block:
        return Block(kind, (index,), tuple(f"{column.name}[{name}]" for name in names), (feature,))

    if column.dates:
        frequencies = np.arange(1.0, min(COSINES, len(values) - 1) + 1)
        cosines = Feature("cosines", start, start + 1, values[[0, -1]], frequencies)
        # With weights 1/k they are a random walk: its Karhunen-Loève expansion.
        walk = replace(cosines, mixing=np.eye(len(frequencies) + 1, len(frequencies)) / frequencies)
        yield block("trend", (f"trend {k:g}" for k in frequencies), walk)
        for cycle, (step, length) in CYCLES.items():
            seen = np.unique(getattr(dates_at(values), cycle)).astype(float)
            gap = np.median(np.diff(values))
            if np.ptp(values) + gap > 1.99 * length and gap < 4 * step and len(seen) > 1:
                season = Feature("levels", start, start + 1, seen, cycle=cycle)
                part = cycle.replace("_", " ")
                yield block("season", (f"{part} {each:g}" for each in seen), season)
                # Most seasons are smooth. Among the levels alone, a column that shares one would keep a part of it.
                angles = 2 * np.pi * seen / round(length / step)
                wave = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), np.zeros(2)])
                yield block("season", (f"{part} {each}" for each in ("cosine", "sine")), replace(season, mixing=wave))
        return

    has_log = log_link and 0 < LOG_RANGE * values[0] < values[-1]
    if has_log:
        logarithm = Feature("log", start, start + 1, values[[0, -1]])
        mixing = _mixing(logarithm.values(x), np.eye(2)[:, :1], np.eye(2)[:, 1:])
        yield block("line", ["log"], replace(logarithm, mixing=mixing))
    if len(values) > 3 or not has_log:
        curve = _curve(_spline(start, values, counts), x, has_log)
        yield block("curve", (f"curve {k + 1}" for k in range(curve.size)), curve)
    if _may_be_labels(values, np.bincount(which, repeats[observed])):
        yield block("labels", map(label, values), Feature("levels", start, start + 1, values))


def pairs_among(encoding: Encoding, x: Matrix, columns: list[int], labels: dict[int, Block]) -> list[Block]:
    """Products of two columns' smoothest functions or indicators. `labels` has the levels of those that are labels."""
    features = {index: _for_pair(encoding, index, x, labels) for index in columns}
    largest_first = sorted(features.items(), key=lambda each: -each[1].size)
    return [pair for two in combinations(largest_first, 2) if (pair := _pair(encoding, x, *two[0], *two[1]))]


def _pair(encoding: Encoding, x: Matrix, first: int, one: Feature, second: int, other: Feature) -> Block | None:
    """A label of many levels gives a number's slope for each. There is no block of too many products."""
    if one.size >= MANY_LEVELS:
        if other.mixing is None:
            return None
        other = replace(other, mixing=other.mixing[:, :1])
        number, codes = (
            pd.Series(other.values(x)[:, 0]),
            one.codes(x) if one.kind == "levels" else one.values(x).argmax(axis=1),
        )
        if number.groupby(codes).transform("mean").var() > number.var() / 2:
            return None  # its slopes would be the levels' own intercepts again
    else:
        one, other = (_centred(each, x) if each.mixing is None else each for each in (one, other))
    if one.size * other.size > MOST_PAIR_TERMS and one.mixing is not None:
        return None
    name = f"{encoding.columns[first].name} × {encoding.columns[second].name}"
    terms = tuple(f"{name}[{j + 1}, {k + 1}]" for j, k in product(range(one.size), range(other.size)))
    return Block("pair", (first, second), terms, (one, other))


def _for_pair(encoding: Encoding, index: int, x: Matrix, labels: dict[int, Block]) -> Feature:
    """A label's indicators; or a number's u, and a parabola in u that is half as large."""
    span = encoding.spans[index]
    if index in labels:
        return labels[index].factors[0]
    if len(encoding.columns[index].levels) > 2:
        return Feature("inputs", span.start, span.stop)
    values, counts = np.unique(x[:, span.start], return_counts=True)
    if len(values) < 3:
        return _centred(Feature("inputs", span.start, span.start + 1), x)
    spline = _spline(span.start, values, counts)
    u, square = (np.pad(spline.heights**power, (0, 3))[:, None] for power in (1, 2))
    functions = spline.values(x)
    parts = [_mixing(functions, u, u[:, :0]), _mixing(functions, square, u)]
    mixing = [size * each / (functions @ each[:-1]).std() for size, each in zip((1, 0.5), parts, strict=True)]
    return replace(spline, mixing=np.hstack(mixing))


def _spline(start: int, values: Vector, counts: Indices) -> Feature:
    """Its u is half way between the values and their ranks, so that it follows both the tails and the bulk."""
    ranks = np.cumsum(counts) - counts / 2
    u = ((values - values[0]) / np.ptp(values) + (ranks - ranks[0]) / np.ptp(ranks)) / 2
    places = np.linspace(0, len(values) - 1, min(KNOTS, len(values)))
    knots, heights = (np.interp(places, np.arange(len(values)), each) for each in (values, u))
    return Feature("spline", start, start + 1, knots, heights)


def _curve(spline: Feature, x: Matrix, has_log: bool) -> Feature:
    """Functions whose Ridge penalty is ∫f″(u)², u itself and the column's square; less what its lines can do."""
    # f″ is linear between the knots, so two Gauss points in each interval integrate its square exactly.
    middles, halves = (spline.heights[1:] + spline.heights[:-1]) / 2, np.diff(spline.heights) / 2
    points = np.append(middles - halves / np.sqrt(3), middles + halves / np.sqrt(3))
    _, roughness, bends = np.linalg.svd(np.sqrt(np.tile(halves, 2))[:, None] * spline.splines(points, 2))
    bends = bends[:-2].T / roughness[: len(bends) - 2]
    bends = np.vstack([bends, np.zeros((3, bends.shape[1]))])
    u, (square, line, log) = np.pad(spline.heights, (0, 3))[:, None], np.eye(len(bends))[-3:, :, None]
    functions, lines = spline.values(x), np.hstack([line, log]) if has_log else line
    size = np.linalg.norm((functions @ _mixing(functions, bends, u)[:-1]).std(axis=0)) / (functions @ u).std()
    parabola = size * square * (functions @ u).std() / (functions @ _mixing(functions, square, line)[:-1]).std()
    mixing = _mixing(functions, np.hstack([bends, size * u, parabola / 2]), lines)
    _, spread, axes = np.linalg.svd(functions @ mixing[:-1] + mixing[-1], full_matrices=False)
    return replace(spline, mixing=mixing @ axes[spread > 1e-6 * spread[0]].T * np.sqrt(len(x)) / spread[0])


def _mixing(functions: Matrix, wanted: Matrix, unwanted: Matrix) -> Matrix:
    """A `Feature.mixing`: the `wanted` mixtures of the functions, centred and orthogonal to the `unwanted` ones."""
    mean = functions.mean(axis=0)
    mixing = wanted - unwanted @ np.linalg.lstsq((functions - mean) @ unwanted, (functions - mean) @ wanted)[0]
    return np.vstack([mixing, -mean @ mixing])


def _centred(feature: Feature, x: Matrix) -> Feature:
    mean = feature.values(x).mean(axis=0)
    return replace(feature, mixing=np.vstack([np.eye(len(mean)), -mean]))


def _may_be_labels(values: Vector, counts: Vector) -> bool:
    """A measurement's values repeat too, by chance. But then many occur only once, and there are gaps between them."""
    if len(values) < FEWEST_LEVELS or counts.mean() < ROWS_A_LEVEL or not _are_whole(values):
        return False
    is_filled = len(values) > (1 - MOST_SINGLE) * np.ptp(values) / np.diff(values).min()
    return bool(is_filled or np.mean(counts < 2) <= MOST_SINGLE)


def _are_whole(values: Vector) -> bool:
    """Whether these sorted values are whole numbers in some unit, so that the user's unit plays no part."""
    steps = (values - values[0]) / np.diff(values).min()
    multiples = (parts * steps for parts in range(1, 101))
    return not np.any(values % 1) or any(np.abs(each - np.rint(each)).max() < 1e-4 for each in multiples)
