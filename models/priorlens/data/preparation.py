"""From what a caller passes, or a file holds, to a `Dataset`."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from priorlens.base.errors import InputError, PriorlensWarning
from priorlens.base.limits import LARGEST_VALUE, MAX_SMALLER_SIDE, check_size
from priorlens.base.wording import counted, listed, quoted
from priorlens.data.copies import spread_out
from priorlens.data.dataset import Dataset, Precisions
from priorlens.data.folds import checked_groups
from priorlens.data.gaps import filled, filling_of
from priorlens.data.rows import Rows, Weighting, checked_part, encoded, target_name
from priorlens.numerics.arrays import is_constant
from priorlens.quadratic.design import Design, Layout, build_design
from priorlens.quadratic.factor import Factor, factorise
from priorlens.terms.frames import has_names
from priorlens.terms.parts import Part, Parts
from priorlens.terms.roles import Rules
from priorlens.terms.target import classes_of
from priorlens.terms.training import MIN_ROWS, Account, usable_rows


def prepare(
    x: Any, y: Any, weighting: Weighting | None = None, rules: Rules | None = None, groups: Any = None
) -> Dataset:
    weighting, rules = weighting or Weighting(), rules or Rules()
    part = checked_part(x, y, weighting.weights, weighting.precisions)
    if groups is not None:
        part.reserved["group"] = checked_groups(groups, len(part.x))
    return dataset_of(Parts([part]), role_names(target_name(y)), has_names(x), weighting.relative, rules)


def role_names(target: str) -> dict[str, str]:
    return {"target": target, "weight": "weights", "precision": "precisions"}


def dataset_of(
    parts: Parts[Part], names: Mapping[str, str], named: bool, relative: bool, rules: Rules, seed: int = 0
) -> Dataset:
    """Columns without names are taken at their word. If `relative`, precisions are rescaled to average 1."""
    usable, found, encoding, left_out, account, labelled = usable_rows(
        parts, names, named, replace(rules, literal=rules.literal or not named)
    )
    if found.observations < MIN_ROWS:
        raise InputError(
            f"The weights sum to {found.observations:g}. They are frequency weights, so their sum is the number of "
            f"observations, and a fit needs at least {MIN_ROWS}. Relative weights are precisions."
        )
    if is_constant(min(found.target), max(found.target)):
        raise InputError(
            f'The target "{names["target"]}" is constant ({min(found.target):g} in every row), so there is nothing '
            "to explain."
        )
    classes, event = classes_of(names["target"], found.target, labelled, rules.target) or (None, None)
    stays_lazy = parts.lazy and classes is None  # only Normal rows reduce to a factor
    check_size(min(account.rows_used, MAX_SMALLER_SIDE + 1) if stays_lazy else account.rows_used, len(encoding.terms))
    unit, counts = found.weight / found.observations if relative else 1.0, [count for count in found.rows if count]
    usable = replace(usable, items=[part for part, count in zip(usable.items, found.rows, strict=True) if count])
    rows = usable.map(partial(encoded, encoding, unit, event))
    if account.gaps or rules.missing == "fill":
        filling = filling_of(encoding, rows, counts, has_noise=classes is None)
        encoding, rows = replace(encoding, filling=filling), rows.map(partial(filled, filling))
    described = (
        encoding,
        names["target"],
        left_out,
        account,
        Precisions(unit, found.weight / found.observations / unit),
    )
    if parts.lazy and not stays_lazy:
        return Dataset(Rows.joined(rows.collect(partial(Rows.take, which=slice(None)))), *described, classes=classes)
    if parts.lazy:
        from priorlens.data.distributed import distributed_dataset

        return distributed_dataset(rows, counts, seed, *described)
    reserved, given = usable.items[0].reserved, len(parts.items[0].x)
    kept = groups = None
    if len(reserved) < given and "place" in reserved:
        kept = np.full(given, -1)
        kept[reserved["place"]] = np.arange(len(reserved))
    if "group" in reserved:
        groups = checked_groups(reserved["group"], len(reserved))
    # Held out whole, a count of events would be predicted from the count of non-events beside it.
    own = spread_out(rows.items[0]) if classes and groups is None and not rules.literal else rows.items[0]
    return Dataset(own, *described, kept, groups, classes=classes)


def prepare_design(x: Any, y: Any, standardize: bool, intercept: bool) -> tuple[list[str], Design]:
    """The terms and the least-squares problem, for public functions that do not need the rows again."""
    data = prepare(x, y, rules=Rules(intercept=intercept))
    warn_of(data, depth=4)
    return data.encoding.terms, build_design(data.factor, Layout(data.penalised(()), standardize, intercept))


def factor_of_clean_arrays(x: Any, y: Any) -> Factor | None:
    """Arrays of floats need no encoding, and their factor shows whether anything in them needs a message."""
    if not all(type(array) is np.ndarray and array.dtype == float for array in (x, y)):
        return None
    if x.ndim != 2 or y.shape != (len(x),) or len(x) < MIN_ROWS or x.size == 0:
        return None
    if len(set(y[:50].tolist())) < 3:  # perhaps two classes
        return None
    check_size(*x.shape)
    with np.errstate(all="ignore"):
        factor = factorise(x, y)
        in_range = np.maximum(-factor.lowest, factor.highest) <= LARGEST_VALUE
        return factor if np.all(in_range & ~factor.constant & (factor.sd >= 1 / LARGEST_VALUE)) else None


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
