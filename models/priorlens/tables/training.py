"""From a file to training data, with an account of what was read and what was left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError, counted, listed
from priorlens.data.dataset import Dataset, prepare, require_rows
from priorlens.data.labels import why_not_a_category
from priorlens.tables.cells import Cells
from priorlens.tables.files import FileOptions, agreed_mark, cells_of, open_grid
from priorlens.tables.grid import Grid, without_footer
from priorlens.tables.names import Names

_NAMES_AN_ID = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z](Id|ID)")
_NAMES_A_COUNTER = re.compile(r"(?i)index|idx|row([ _.]?(names?|num(ber)?))?|no\.?|nr\.?|#|unnamed: \d+|번호|순번")
_NAMES_A_DATE = re.compile(r"(?i)(.*[ _.-])?(date|datum|timestamp|날짜|일자)([ _.-].*)?")


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns. With `use`, only those columns are predictors."""

    target: str
    use: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None


@dataclass(frozen=True)
class Source:
    """Where the training data came from. `missing` counts the missing values of each column that had any."""

    name: str
    form: str
    rows_read: int
    rows_used: int
    missing: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()


def read_training(path: Path, roles: Roles, options: FileOptions, intercept: bool = True) -> tuple[Dataset, Source]:
    return training_data(open_grid(path, [roles.target], options), path.name, roles, options, intercept)


def training_data(grid: Grid, name: str, roles: Roles, options: FileOptions, intercept: bool) -> tuple[Dataset, Source]:
    grid = without_footer(grid.keep(~grid.blank))
    frame, target, weights, left_out, notes = training_frame(grid, roles, options, intercept)
    if len(frame) > 3 and _is_total(frame[target].to_numpy()):
        notes.append(f"Skipped {grid.place(len(frame) - 1)}: its target is the sum of all the others.")
        frame = frame.iloc[:-1]

    gaps = frame.isna()
    missing = {name: int(count) for name, count in gaps.sum().items() if count}
    complete = frame[~gaps.any(axis=1)] if missing else frame
    require_most_rows(len(frame), len(complete), missing)
    predictors = complete.drop(columns=[target, weights] if weights else [target])
    data = prepare(predictors, complete[target], complete[weights] if weights else None, intercept)
    data = replace(
        data,
        encoding=replace(data.encoding, missing=tuple(options.missing)),
        left_out=left_out | data.left_out,
    )
    return data, Source(name, grid.form, len(frame), len(complete), missing, notes)


def require_most_rows(read: int, complete: int, missing: dict[str, int]) -> None:
    if 2 * complete < read:
        worst = sorted(missing, key=lambda name: -missing[name])
        raise InputError(
            f"Leaving out incomplete rows would lose {read - complete:,} of {read:,}. Values are missing in "
            + listed([f'"{name}" ({missing[name]:,})' for name in worst])
            + ". Leave out the worst columns with --drop, or fill them in."
        )


def training_frame(
    grid: Grid, roles: Roles, options: FileOptions, intercept: bool
) -> tuple[pd.DataFrame, str, str | None, dict[str, str], list[str]]:
    """Typed columns; the target's and the weights' names as the file has them; columns left out; and notes."""
    names = Names(grid.names)
    target = names.require(roles.target)
    weights = None if roles.weights is None else names.require(roles.weights)
    use, drop, categorical = (
        {names.require(name) for name in given} for given in (roles.use, roles.drop, roles.categorical)
    )
    special = {target, weights or target}
    if clash := special & (drop | categorical) or ({target} & {weights}):
        raise InputError(f'"{clash.pop()}" is the target or the weights, so it cannot have another role as well.')
    require_rows(len(grid.numbers))

    left_out = {name: "it was named with --drop" for name in names.names if name in drop}
    left_out |= {name: "it was not named with --use" for name in names.names if use and name not in use | special}
    for position, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True), start=1):
        if not name and any(str(value or "").strip() for value in column[:1000].to_pylist()):
            left_out[f"column {position}"] = "it has no name"
    columns = cells_of(grid, [name for name in names.names if name not in left_out], options)
    for name in special:
        if not columns[name].looks_numeric and len(found := columns[name].labels().dropna()):
            raise InputError(f'"{name}" must hold numbers, but has "{found.iloc[0]}" in {grid.place(found.index[0])}.')

    numeric = {name for name, cells in columns.items() if name not in categorical and cells.looks_numeric} | special
    mark = agreed_mark([columns[name] for name in numeric])
    typed, notes = {}, list(grid.notes)
    if (options.decimal or mark) == ",":
        notes.append("Numbers were read with a decimal comma.")
    for name in list(columns):
        cells = columns.pop(name)
        chosen = name in use or name in special
        if name in numeric and (chosen or not _NAMES_AN_ID.fullmatch(name) or _has_fractions(cells)):
            values = cells.numbers(options.decimal, mark, grid.delimiter)
            reason = "" if name in special else _why_not_a_term(name, values, chosen, intercept)
            if not (reason or chosen) and _could_be_serial_dates(values):
                notes.append(f'"{name}" is used as a number, but looks like spreadsheet dates. If so, --drop it.')
            if cells.unit and not reason:
                notes.append(
                    f'"{name}" was read as {"fractions" if cells.unit == "%" else f"numbers in {cells.unit}"}.'
                )
        elif name in numeric:
            reason = "it holds identifiers"
        elif cells.kind == "other" or (cells.kind == "date" and name not in categorical):
            reason = "it holds dates" if cells.kind == "date" else "it holds neither numbers nor labels"
        else:
            values = cells.labels()
            reason = _why_not_a_factor(values, name in categorical or cells.kind == "category")
            if not reason:
                values, merged = cells.merged_spellings(values, name in categorical)
                notes += [f'In "{name}", read {listed(merged, 4)}.'] * bool(merged)
                values = values.array
        if reason:
            left_out[name] = reason
        else:
            typed[name] = values
    if len(typed) == len(special):
        reasons = "".join(f' "{name}" is left out: {why}.' for name, why in list(left_out.items())[:5])
        raise InputError(f"No column is left to predict from, of {counted(len(names.names), 'column')}.{reasons}")
    return pd.DataFrame(typed, index=pd.Index(grid.numbers, name=grid.unit)), target, weights, left_out, notes


def _has_fractions(cells: Cells) -> bool:
    """A column called ID may be an inner diameter."""
    return bool(cells.shown_mark) and cells.labels().astype(str).str.contains(r"[.,]\d*[1-9]").any()


def _why_not_a_term(name: str, values: Vector, chosen: bool, intercept: bool) -> str:
    present = values[np.isfinite(values)]
    if np.isnan(values).all():
        return "it is empty"
    if np.isinf(values).any():
        return ""
    if present.min() == present.max() and intercept:
        return "it is constant"
    if not chosen and _NAMES_A_COUNTER.fullmatch(name) and np.all(np.diff(present) >= 1) and not np.any(present % 1):
        return "it holds identifiers"
    if not chosen and _NAMES_A_DATE.fullmatch(name) and present.min() > 20_000:
        return "it holds dates"
    return ""


def _could_be_serial_dates(values: Vector) -> bool:
    """Whole numbers, all among the days of the years 2000 to 2040 as a spreadsheet counts them."""
    present = values[np.isfinite(values)]
    return bool(len(present) > 10 and present.min() > 36_525 and present.max() < 51_502 and not np.any(present % 1))


def _why_not_a_factor(labels: pd.Series, chosen: bool) -> str:
    if labels.nunique() < 2:
        return "it is constant" if labels.count() else "it is empty"
    reason = "" if chosen else why_not_a_category(labels)
    return reason and f"it holds {reason}"


def _is_total(target: Vector) -> bool:
    rest = target[:-1][np.isfinite(target[:-1])]
    stands_out = len(rest) > 4 and abs(target[-1]) > 2 * np.abs(rest).max()
    return bool(stands_out and np.isclose(target[-1], rest.sum(), rtol=1e-4, atol=0))
