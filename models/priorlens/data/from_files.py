"""Stage 1, for the command: from a file or a folder, and what the user said each column is for, to a `Dataset`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from priorlens.data.cells import Notation, distinct_texts
from priorlens.data.clean import Account
from priorlens.data.dataset import Dataset
from priorlens.data.labels import spelled
from priorlens.data.names import Names, require_distinct
from priorlens.data.partitions import Part, Parts
from priorlens.data.pipeline import dataset_of
from priorlens.data.read import FileOptions, open_table
from priorlens.data.read_layout import FileTable
from priorlens.data.read_parquet import open_parquet
from priorlens.data.rules import Rules
from priorlens.data.survey import NUMERIC_ROLES
from priorlens.data.target import TargetRule
from priorlens.errors import InputError

# A folder of more cells than this goes through Dask.
MOST_CELLS_AT_ONCE = 20_000_000
DROPPED, NOT_ASKED_FOR = "it was named with --drop", "it was not among the columns asked for"


@dataclass(frozen=True)
class Roles:
    """With `use`, only those columns are predictors. The levels of `group` have intercepts, and those of `folds`
    only keep their rows in one fold. The `offset` is a column, or "log(column)".
    """

    target: str
    use: Sequence[str] = ()
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    group: str | None = None
    folds: str | None = None
    ordered: bool = False
    offset: str | None = None
    precisions: str | None = None
    trials: str | None = None
    relative: bool = False
    counts: bool | None = None
    complete_rows: bool = False
    additive: bool = False
    target_rule: TargetRule = TargetRule()  # noqa: RUF009  (a NamedTuple cannot change)


@dataclass(frozen=True)
class Source:
    """Where the training data came from."""

    name: str
    form: str
    account: Account


type Reader = Callable[[Roles], tuple[Dataset, Source]]


def reader_of(
    path: Path, target: str, options: FileOptions, intercept: bool = True, seed: int = 0, on_cluster: bool = False
) -> Reader:
    """The file is opened once, however many ways its columns are then used."""
    name = path.resolve().name if path.is_dir() else path.name
    if path.is_dir():
        folder = open_parquet(path)
        if on_cluster or folder.rows * folder.head.frame.shape[1] > MOST_CELLS_AT_ONCE:
            frames = Parts([slice(k, k + 1) for k in range(len(folder.pieces))], lazy=True).map(folder.frame)
            return lambda roles: training_data(folder.head, name, roles, options, intercept, frames, seed)
    table = open_table(path, [target], options)
    return lambda roles: training_data(table, name, roles, options, intercept)


def training_data(
    table: FileTable,
    name: str,
    roles: Roles,
    options: FileOptions,
    intercept: bool,
    frames: Parts[pd.DataFrame] | None = None,
    seed: int = 0,
) -> tuple[Dataset, Source]:
    """`frames`, if given, hold the rows in place of `table`."""
    columns = table.frame.columns.tolist()
    names = Names(columns)
    offset, log_offset = (None, False) if roles.offset is None else names.require_offset(roles.offset)
    given = {"target": roles.target, "weight": roles.weights, "precision": roles.precisions, "fold": roles.folds}
    given |= {"offset": offset, "group": roles.group, "trials": roles.trials}
    reserved = {role: names.require(column) for role, column in given.items() if column is not None}
    use, keep, drop, categorical = (
        {*map(names.require, each)} for each in (roles.use, roles.keep, roles.drop, roles.categorical)
    )
    for role, column in reserved.items():
        is_number_and_label = role in NUMERIC_ROLES and column in categorical
        if column in drop or [*reserved.values()].count(column) > 1 or is_number_and_label:
            raise InputError(f'"{column}" is given two roles, and can have only one.')
        if "formulas" in table.unusable.get(column, ""):
            raise InputError(f'"{column}" cannot be used: {table.unusable[column]}.')
    use, keep = use - keep, keep | use
    left_out = {column: why for column, why in table.unusable.items() if column not in keep}
    left_out |= {column: NOT_ASKED_FOR for column in names.names if roles.use and column not in keep}
    left_out |= dict.fromkeys(sorted(drop, key=columns.index), DROPPED)
    left_out = {column: why for column, why in left_out.items() if column not in reserved.values()}
    group = reserved.pop("group", None)
    predictors = [column for column in names.names if column not in left_out and column not in reserved.values()]
    require_distinct(column for column in names.names if column not in left_out)
    for position, column in enumerate(columns):
        if not column and any(map(str.strip, distinct_texts(table.frame.iloc[:1000, position])[0])):
            left_out[f"column {position + 1}"] = "it has no name"
    rules = Rules(
        "drop" if roles.complete_rows else "auto",
        intercept,
        keep,
        categorical,
        target=roles.target_rule,
        notation=notation_of(table, options),
        group=group,
        ordered=roles.ordered,
        log_offset=log_offset,
        use=use,
        names=reserved,
        relative=roles.relative,
        counts=roles.counts,
        additive=roles.additive,
    )
    parts = (frames or Parts([table.frame])).map(partial(_split, predictors, reserved))
    data = dataset_of(parts, rules, seed)
    used = tuple(column.name for column in data.encoding.columns)
    data = data.renamed(
        inputs=used, precisions=reserved.get("precision"), offset=reserved.get("offset"), trials=reserved.get("trials")
    )
    account = replace(data.account, notes=(*table.notes, *data.account.notes))
    left_out |= data.left_out
    judged = [column for column, why in left_out.items() if why not in (DROPPED, NOT_ASKED_FOR)]
    unused = None if frames else table.frame.loc[:, table.frame.columns.isin(judged)]
    data = replace(data, left_out=left_out, account=account, unused=unused)
    return data, Source(name, table.form, account)


def notation_of(table: FileTable, options: FileOptions) -> Notation:
    return Notation(options.decimal, options.missing, table.points, table.delimiter == ";", table.guessed)


def _split(predictors: list[str], reserved: dict[str, str], frame: pd.DataFrame) -> Part:
    by_role = frame[list(reserved.values())].set_axis(list(reserved), axis=1).assign(place=np.arange(len(frame)))
    if "fold" in by_role:
        texts, codes = distinct_texts(by_role["fold"])
        by_role["fold"] = pd.Index([spelled(text).casefold() for text in texts])[codes]
    return Part(frame[predictors], by_role, table=frame.drop(columns=reserved["target"]))
