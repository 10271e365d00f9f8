"""From what a caller passes, or a file holds, to a `Dataset`."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.cleaning import MIN_ROWS, Account, usable_rows
from priorlens.data.dataset import Dataset, Precisions
from priorlens.data.duplicates import spread_out
from priorlens.data.encoding import Column, Encoding
from priorlens.data.folds import SAMPLED_ROWS, checked_groups, sample_of
from priorlens.data.frames import array_names, as_frame, has_names, one_for_each_row, require_aligned
from priorlens.data.imputation import filled, filling_of
from priorlens.data.impute_numbers import Link
from priorlens.data.names import Names
from priorlens.data.offsets import offset_column, require_plain_offset
from priorlens.data.partitions import Part, Parts
from priorlens.data.roles import Rules
from priorlens.data.rows import Rows, Weighting, checked_part, encoded, target_name
from priorlens.data.target import classes_of
from priorlens.data.weights import weights_of, with_row_counts
from priorlens.errors import InputError, PriorlensWarning
from priorlens.limits import LARGEST_VALUE, MAX_SMALLER_SIDE, check_size
from priorlens.numerics.arrays import Vector, is_constant
from priorlens.numerics.design import Design, Layout, build_design
from priorlens.numerics.factor import Factor, factorise
from priorlens.wording import counted, listed, quoted

# What messages call the values of each role, if they are not a column.
UNNAMED = {"weight": "weights", "precision": "precisions", "offset": "offset", "trials": "trials"}


def prepare(
    x: Any,
    y: Any,
    weighting: Weighting | None = None,
    rules: Rules | None = None,
    groups: Any = None,
    seed: int | None = None,
) -> Dataset:
    """`groups` only keep rows in one fold. An offset and trials may be given as the names of columns of x.

    Only with a `seed`, which fixes its folds, is a Dask table taken.
    """
    weighting, rules = weighting or Weighting(), rules or Rules()
    if isinstance(weighting.offset, str):
        columns_of_x = getattr(x, "columns", ()) if hasattr(x, "to_delayed") else as_frame(x).columns
        offset, log_offset = offset_column(weighting.offset, Names(list(map(str, columns_of_x))))
        weighting, rules = weighting._replace(offset=offset), replace(rules, log_offset=log_offset)
    by_role = weighting.by_role
    if not by_role and groups is None and (clean := _of_clean_arrays(x, y, rules)):
        return clean
    columns = {role: by_role[role] for role in ("offset", "trials") if isinstance(by_role.get(role), str)}
    if hasattr(x, "to_delayed") and seed is not None:
        from priorlens.data.distributed import parts_of

        parts, target, named = parts_of(x, y, weighting)
    else:
        named, target = has_names(x), target_name(y)
        for role, wanted in columns.items():
            frame = as_frame(x)
            columns[role] = Names(frame.columns.tolist()).require(wanted)
            x, by_role[role] = frame.drop(columns=columns[role]), frame[columns[role]]
        parts = Parts([checked_part(x, y, by_role)])
        if groups is not None:
            parts.items[0].reserved["fold"] = checked_groups(groups, len(parts.items[0].x))
    names = {"target": target} | {role: columns.get(role, UNNAMED[role]) for role in by_role}
    data = dataset_of(parts, names, named, weighting, rules, seed or 0)
    return data.renamed(**{role: columns.get(role, "") for role in ("offset", "trials") if role in by_role})


def with_group(x: Any, group: Any, rules: Rules, ordered: bool) -> tuple[Any, Rules]:
    """`group` is the name of a column of x, or a label for each row, which then becomes a column."""
    if not isinstance(ordered, bool | np.bool_):
        raise InputError("ordered must be True or False. Put the rows in time order first.")
    if group is None:
        return x, replace(rules, ordered=bool(ordered))
    is_lazy = hasattr(x, "to_delayed")
    frame, literal = x if is_lazy else as_frame(x), rules.literal or not (is_lazy or has_names(x))
    columns = list(map(str, getattr(frame, "columns", ())))
    if isinstance(group, int | np.integer) and 0 <= group < len(columns):
        group = columns[group]
    is_list = isinstance(group, list | tuple | pd.Index | np.ndarray) and np.iterable(group)
    if is_list and (is_lazy or len(group) != len(frame)) and len(group) and set(map(str, group)) <= set(columns):
        raise InputError(
            f"group is a list of column names, {quoted(map(str, group))}, but a fit has only one grouping. Give one "
            "name, without the list, or join those columns into one."
        )
    if isinstance(group, str):
        name = Names(columns).require(group)
    elif is_lazy:
        raise InputError("With a Dask X, group must be the name of one of its columns.")
    else:
        name = str(getattr(group, "name", None) or "group")
        require_aligned({"X": x, "The group": group})
        frame = frame.assign(**{name: one_for_each_row(group, "The group", frame)})
    return frame, replace(rules, group=name, ordered=bool(ordered), literal=literal)


def dataset_of(
    parts: Parts[Part], names: Mapping[str, str], named: bool, weighting: Weighting, rules: Rules, seed: int = 0
) -> Dataset:
    """Columns without names are taken at their word. The values of `weighting` are in the parts already."""
    usable, found, encoding, left_out, account, labelled = usable_rows(
        parts, names, named, replace(rules, literal=rules.literal or not named)
    )
    weights, remarks = weights_of(found, weighting.counts, "precision" in names)
    account = replace(account, notes=(*account.notes, *remarks))
    if "trials" in names or not weights.are_counts:
        encoding = replace(encoding, columns=tuple(with_row_counts(column, found) for column in encoding.columns))
    if is_constant(min(found.target), max(found.target)):
        raise InputError(
            f'The target "{names["target"]}" is constant ({min(found.target):g} in every row), so there is nothing '
            "to explain."
        )
    classes, event = classes_of(names["target"], found.target, labelled, rules.target) or (None, None)
    has_noise, independent = classes is None and not rules.target.counts, not (rules.group or rules.ordered)
    if "precision" in names and not has_noise and rules.target.integers:
        raise InputError(
            "Precisions divide the noise's variance, and classes and counts have none. Pass them as weights, with "
            'counts=False or --no-counts; or name the likelihood "normal".'
        )
    # With fewer rows, a quadratic stand-in for classes or counts would be poor, and they are easily held.
    is_tall = account.rows_used > max(SAMPLED_ROWS, 20 * len(encoding.terms))
    stays_lazy = parts.lazy and independent and (rules.target.reduces if has_noise else is_tall)
    check_size(min(account.rows_used, MAX_SMALLER_SIDE + 1) if stays_lazy else account.rows_used, len(encoding.terms))
    average = found.weight / found.observations if "precision" in names else 1.0
    unit, counts = average if weighting.relative else 1.0, [count for count in found.rows if count]
    usable = replace(usable, items=[part for part, count in zip(usable.items, found.rows, strict=True) if count])
    rows = usable.map(partial(encoded, encoding, rules.target, weights.unit, unit, event))
    if classes and event is not None and len(found.target) > 2 and not any(rows.collect(_has_events)):
        raise InputError(f'The event "{classes[1]}" is not a value of "{names["target"]}".')
    if "offset" in names and rules.target.reads == "either" and not classes:
        require_plain_offset(names["target"], sample_of(rows, counts, 0), rules.log_offset)
    if account.gaps or rules.missing == "fill":
        link: Link = "logit" if classes else "log" if rules.target.counts else "identity"
        imputer = filling_of(encoding, rows, counts, link)
        encoding, rows = replace(encoding, imputer=imputer), rows.map(partial(filled, imputer))
    described = (
        encoding,
        names["target"],
        left_out,
        account,
        Precisions(unit, average / unit),
    )
    if stays_lazy:
        from priorlens.data.distributed import distributed_dataset

        data = distributed_dataset(rows, counts, seed, *described)
        own = spread_out(data.rows) if classes and data.in_memory and weights.are_counts else data.rows
        return replace(data, classes=classes, rows=own, weights=weights)
    kept = groups = unused = None
    if parts.lazy:
        own = _gathered(rows, list(compress(parts.collect(_length), found.rows)))
    else:
        own, given, reserved = rows.items[0], parts.items[0].x, usable.items[0].reserved
        unused = given[list(left_out)] if left_out else pd.DataFrame(index=given.index)
        if len(own.y) < len(given):
            kept = np.full(len(given), -1)
            kept[own.place] = np.arange(len(own.y))
        if "fold" in reserved:
            groups = checked_groups(reserved["fold"], len(reserved))
    groups = own.group if rules.group else groups
    if classes and weights.are_counts and groups is None and not rules.literal:
        own = spread_out(own)  # held out whole, a count of events would be predicted from the non-events beside it
    data = Dataset(
        own, *described, kept, groups, classes=classes, forward=rules.ordered, unused=unused, weights=weights
    )
    if rules.ordered and (dates := data.dates_out_of_order()):
        raise InputError(
            f'The rows must be in time order, oldest first, but the dates in "{dates}" are not. Sort by them '
            f"or, if they are not the rows' times, leave that column out."
        )
    return data


def _has_events(rows: Rows) -> bool:
    return bool(rows.y.any())


def _length(part: Part) -> int:
    return len(part.x)


def _gathered(parts: Parts[Rows], lengths: list[int]) -> Rows:
    pieces = zip(parts.collect(partial(Rows.take, which=slice(None))), np.cumsum([0, *lengths]), strict=False)
    return Rows.joined([rows._replace(place=rows.place + start) for rows, start in pieces])


def prepare_design(x: Any, y: Any, standardize: bool, intercept: bool) -> tuple[list[str], Design]:
    """The terms and the least-squares problem, for public functions that do not need the rows again."""
    data = prepare(x, y, rules=Rules(intercept=intercept))
    warn_of(data, depth=4)
    return data.encoding.terms, build_design(data.factor, Layout(data.penalised(()), standardize, intercept))


def _are_floats(x: Any, y: Any) -> bool:
    """Whether they are arrays that need no encoding, and y is plainly not two classes."""
    if not all(type(array) is np.ndarray and array.dtype == float for array in (x, y)):
        return False
    return x.ndim == 2 and y.shape == (len(x),) and x.size > 0 and len(set(y[:50].tolist())) >= MIN_ROWS


def _is_clean(lowest: Vector, highest: Vector) -> bool:
    """Whether columns with these ends need no message. NaN fails."""
    return bool(np.all(np.maximum(-lowest, highest) <= LARGEST_VALUE) and not is_constant(lowest, highest).any())


def _of_clean_arrays(x: Any, y: Any, rules: Rules) -> Dataset | None:
    """What `dataset_of` gives for them. On a small table, its way through pandas takes longer than the fit."""
    target = rules.target
    is_plain = (
        target.reads in ("numbers", "either")
        and not target.counts
        and target.log_shift is None
        and rules.missing != "fill"
    )
    if not (is_plain and rules.group is None and not rules.ordered and _are_floats(x, y)):
        return None
    if not _is_clean(np.append(x.min(axis=0), y.min()), np.append(x.max(axis=0), y.max())):
        return None
    check_size(*x.shape)
    names = tuple(array_names(x.shape[1]))
    encoding, account = Encoding(tuple(map(Column, names)), names, False), Account(len(y), len(y))
    return Dataset(Rows.plain(x.copy("K"), y.copy()), encoding, "y", {}, account, Precisions(1.0, 1.0))


def factor_of_clean_arrays(x: Any, y: Any) -> Factor | None:
    """For a caller that needs nothing else. Their factor shows whether anything in them needs a message."""
    if not _are_floats(x, y):
        return None
    check_size(*x.shape)
    with np.errstate(all="ignore"):
        factor = factorise(x, y)
        return factor if _is_clean(factor.lowest, factor.highest) and factor.sd.min() >= 1 / LARGEST_VALUE else None


def gap_lines(account: Account) -> list[str]:
    def named(counts: dict[str, int]) -> str:
        return listed([f'"{name}" ({count:,})' for name, count in counts.items()])

    lines = []
    left_out = account.lost | ({} if account.filled else account.gaps)
    if left_out:
        rows = counted(account.rows_read - account.rows_used, "row")
        lines.append(f"Left out {rows} with missing values, in {named(left_out)}; {account.rows_used:,} remain.")
    if account.filled:
        lines.append(
            f"Kept the rows with gaps in {named(account.gaps)}. Among labels a gap is a level. A number is filled "
            "from the row's other columns, and gets a term that marks it."
        )
    return lines


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    by_reason = {why: [name for name in left_out if left_out[name] == why] for why in dict.fromkeys(left_out.values())}
    return [
        f"Left out {quoted(names, 20)}: {why if len(names) == 1 else re.sub('^it ', 'each ', why)}."
        for why, names in by_reason.items()
    ]


def warn_of(data: Dataset, messages: Sequence[str] = (), depth: int = 3) -> None:
    """Tell the caller of a public function what they would otherwise have to look for."""
    dropped = gap_lines(replace(data.account, gaps={}, filled=False) if data.account.filled else data.account)
    for message in [*messages, *data.account.notes, *dropped, *left_out_lines(data.left_out)]:
        warnings.warn(message, PriorlensWarning, stacklevel=depth)
