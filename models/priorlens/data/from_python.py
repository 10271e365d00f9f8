"""Stage 1, for Python callers: from a frame or an array, and the values beside it, to a `Dataset`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.clean import MIN_ROWS, Account, left_out_lines, missing_value_lines
from priorlens.data.dataset import Dataset
from priorlens.data.encoding import Column, Encoding
from priorlens.data.folds import checked_groups
from priorlens.data.frames import (
    array_names,
    as_frame,
    checked_part,
    has_names,
    one_for_each_row,
    require_aligned,
    target_name,
)
from priorlens.data.names import Names
from priorlens.data.partitions import Parts
from priorlens.data.pipeline import dataset_of
from priorlens.data.rows import PrecisionScale, Rows
from priorlens.data.rules import Rules, Weighting
from priorlens.errors import InputError, PriorlensWarning
from priorlens.limits import LARGEST_VALUE, check_size
from priorlens.numerics.arrays import Vector, is_constant
from priorlens.numerics.design import Design, Layout, build_design
from priorlens.numerics.factor import Factor, factorise
from priorlens.wording import quoted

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
        offset, log_offset = Names(list(map(str, columns_of_x))).require_offset(weighting.offset)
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
    rules = replace(rules, names=names, named=named, relative=weighting.relative, counts=weighting.counts)
    data = dataset_of(parts, rules, seed or 0)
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


def prepare_design(x: Any, y: Any, standardize: bool, intercept: bool) -> tuple[list[str], Design]:
    """The terms and the least-squares problem, for public functions that do not need the rows again."""
    data = prepare(x, y, rules=Rules(intercept=intercept))
    warn_of(data, depth=4)
    return data.encoding.terms, build_design(data.factor, Layout(data.every_term, standardize, intercept))


def _are_floats(x: Any, y: Any) -> bool:
    """Whether they are arrays that need no encoding, and y is plainly not two classes."""
    if not all(type(array) is np.ndarray and array.dtype == float for array in (x, y)):
        return False
    return x.ndim == 2 and y.shape == (len(x),) and x.size > 0 and len(set(y[:50].tolist())) >= MIN_ROWS


def _is_clean(lowest: Vector, highest: Vector) -> bool:
    """Whether columns with these ends need no message. NaN fails."""
    return bool(np.all(np.maximum(-lowest, highest) <= LARGEST_VALUE) and not is_constant(lowest, highest).any())


def _of_clean_arrays(x: Any, y: Any, rules: Rules) -> Dataset | None:
    """What `dataset_of` gives for arrays that need no cleaning. At 442 × 10 a Ridge fit is 1.5 times as fast."""
    target = rules.target
    is_plain = target.reads in ("numbers", "either") and not target.counts and target.log_shift is None
    if not (is_plain and rules.missing != "fill" and rules.group is None and not rules.ordered and _are_floats(x, y)):
        return None
    if not _is_clean(np.append(x.min(axis=0), y.min()), np.append(x.max(axis=0), y.max())):
        return None
    check_size(*x.shape)
    names = tuple(array_names(x.shape[1]))
    encoding, account = Encoding(tuple(map(Column, names)), names, False), Account(len(y), len(y))
    return Dataset(Rows.plain(x.copy("K"), y.copy()), encoding, "y", {}, account, PrecisionScale(1.0, 1.0))


def factor_of_clean_arrays(x: Any, y: Any) -> Factor | None:
    """Factorise arrays, for a caller that needs no rows. None if the factor shows that they need cleaning."""
    if not _are_floats(x, y):
        return None
    check_size(*x.shape)
    with np.errstate(all="ignore"):
        factor = factorise(x, y)
        return factor if _is_clean(factor.lowest, factor.highest) and factor.sd.min() >= 1 / LARGEST_VALUE else None


def warn_of(data: Dataset, messages: Sequence[str] = (), depth: int = 3) -> None:
    """Tell the caller of a public function what they would otherwise have to look for."""
    dropped = missing_value_lines(
        replace(data.account, missing={}, imputed=False) if data.account.imputed else data.account
    )
    for message in [*messages, *data.account.notes, *dropped, *left_out_lines(data.left_out)]:
        warnings.warn(message, PriorlensWarning, stacklevel=depth)
