"""What roles and the encoding are decided from: a summary of each column that can be merged across parts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.frames import place_in, require_finite
from priorlens.data.partitions import Part
from priorlens.data.roles import Wholes, whole_columns
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector


class Profile(NamedTuple):
    """`observations` sums the weights, and `weight` the weights times the precisions. The vectors follow `numeric`.

    `target` has its least and greatest values, and a third if there is one. `weight_ends` has the least and the
    greatest weight of a trial, and a fractional one if there is one. Unless `trials` are given, a row is one.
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
    gaps: Vector
    wholes: dict[str, Wholes]
    labels: dict[str, Counter[str]]
    shares: dict[str, Counter[str]]


def profile(judged: bool, part: Part) -> Profile:
    """Of a part whose columns are floats or categories. Only if they are `judged` are whole numbers looked for."""
    if part.fault:
        raise InputError(part.fault)
    x, reserved = part.x, part.reserved
    is_label = np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in x.dtypes], dtype=bool)
    numeric = x.columns[~is_label].tolist()
    values = (x.loc[:, ~is_label] if is_label.any() else x).to_numpy(dtype=float, na_value=np.nan)
    lowest, highest, gaps = (
        values.min(axis=0, initial=np.inf),
        values.max(axis=0, initial=-np.inf),
        np.zeros(len(numeric)),
    )
    for j in np.flatnonzero(np.isnan(lowest)):
        present = values[~np.isnan(values[:, j]), j]
        lowest[j], highest[j], gaps[j] = (
            present.min(initial=np.inf),
            present.max(initial=-np.inf),
            len(x) - len(present),
        )
    for j in np.flatnonzero(np.maximum(-lowest, highest) > 1e50):
        require_finite(values[:, [j]], [f'Column "{numeric[j]}"'], place_in(x), gaps=True)
    ones = np.ones(len(x))
    weights, precisions, trials = (np.asarray(reserved.get(role, ones)) for role in ("weight", "precision", "trials"))
    labels, shares = {}, {}
    for name in x.columns[is_label]:
        cells = x[name].cat
        tallies = (np.bincount(cells.codes, each, len(cells.categories)).tolist() for each in (None, weights))
        labels[name], shares[name] = (+Counter(dict(zip(cells.categories, tally, strict=True))) for tally in tallies)
    y = reserved["target"].to_numpy()
    ends = {float(y.min()), float(y.max())} if len(y) else set()
    ends.update(y[(y > min(ends, default=0)) & (y < max(ends, default=0))][:1].tolist())
    wholes = whole_columns(numeric, values) if judged else {}
    each = weights / trials
    weight_ends = {each.min(), each.max(), *each[each % 1 > 0][:1]} if len(x) else set()
    totals = float(weights.sum()), float(weights @ precisions), float(trials.sum()), weight_ends
    return Profile([len(x)], Counter(part.lost), *totals, ends, numeric, lowest, highest, gaps, wholes, labels, shares)


def merged(profiles: Sequence[Profile]) -> Profile:
    """A level may occur in only some parts, and a column be constant in each but not in all."""
    filled = [each for each in profiles if each.rows[0]] or profiles[:1]
    wholes = {
        name: Wholes(*map(all, zip(*(each.wholes[name] for each in filled), strict=True)))
        for name in filled[0].wholes
        if all(name in each.wholes for each in filled)
    }
    return Profile(
        [each.rows[0] for each in profiles],
        sum((Counter(each.lost) for each in profiles), Counter()),
        sum(each.observations for each in filled),
        sum(each.weight for each in filled),
        sum(each.trials for each in filled),
        set[float]().union(*(each.weight_ends for each in filled)),
        set[float]().union(*(each.target for each in filled)),
        filled[0].numeric,
        np.vstack([each.lowest for each in filled]).min(axis=0),
        np.vstack([each.highest for each in filled]).max(axis=0),
        np.sum([each.gaps for each in filled], axis=0),
        wholes,
        {name: sum((each.labels[name] for each in filled), Counter()) for name in filled[0].labels},
        {name: sum((each.shares[name] for each in filled), Counter()) for name in filled[0].shares},
    )
