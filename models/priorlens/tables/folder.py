"""A folder of Parquet files, read through Dask by the same rules as one file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from priorlens.base.errors import InputError
from priorlens.data.dataset import Dataset
from priorlens.data.distributed import MOST_LABELS, DistributedDataset, from_parts
from priorlens.data.encoding import nothing_left
from priorlens.data.labels import label
from priorlens.tables.cells import Cells, common_spellings, spelling_notes
from priorlens.tables.files import FileOptions
from priorlens.tables.names import Names, tidy
from priorlens.tables.numbers import read_number
from priorlens.tables.roles import Roles, Source, require_most_rows

PARTITION_SIZE = "64MiB"


class Plan(NamedTuple):
    """How to clean a partition: the numeric columns, what means missing in them, and each label's spelling."""

    numeric: list[str]
    markers: list[float]
    spellings: dict[str, dict[str, str | None]]
    order: list[str]


def read_folder(path: Path, roles: Roles, options: FileOptions, intercept: bool, seed: int) -> tuple[Dataset, Source]:
    files = sorted(file.absolute() for file in path.rglob("*") if file.suffix.lower() in (".parquet", ".parq", ".pq"))
    if not files:
        raise InputError(f'The folder "{path}" holds no Parquet files.')
    try:
        table = dd.read_parquet(
            path.absolute(),
            index=False,
            blocksize=PARTITION_SIZE,
            parquet_file_extension=tuple({file.suffix for file in files}),
        )
        return _training_data(
            table, path.resolve().name, f"{len(files):,} Parquet files", roles, options, intercept, seed
        )
    except InputError:
        raise
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(
            f'The files in "{path}" cannot be read as one table: one is damaged, or their columns differ. ({error})'
        ) from error


def _training_data(
    table: Any, name: str, form: str, roles: Roles, options: FileOptions, intercept: bool, seed: int
) -> tuple[Dataset, Source]:
    table = table[[column for column in table.columns if not column.startswith(("__index_level_", "__null_dask_"))]]
    table = table.rename(columns=tidy)
    roles = roles.spelled_as(Names(list(table.columns)))
    left_out = roles.excluded(list(table.columns))
    numeric, labelled = [], []
    for column, dtype in table.dtypes.drop(list(left_out)).items():
        if column in roles.numeric and dtype.kind not in "biuf":
            raise InputError(f'"{column}" must hold numbers, but is stored as {dtype}.')
        if column in roles.categorical or dtype.kind not in "biufmM":
            labelled.append(column)
        elif dtype.kind in "mM" or (dtype.kind != "f" and roles.names_an_id(column)):
            left_out[column] = "it holds dates" if dtype.kind in "mM" else "it holds identifiers"
        else:
            numeric.append(column)
    markers = [read_number(marker).with_point for marker in options.missing]
    parts = table[numeric + labelled].to_delayed()
    surveys = dask.compute(*(dask.delayed(_survey)(part, numeric, markers, labelled) for part in parts))

    read = sum(survey[0] for survey in surveys)
    ranges = pd.concat([survey[1] for survey in surveys]).groupby(level=0, sort=False)
    ranges = ranges.agg({"lowest": "min", "highest": "max", "present": "sum"})
    present, spellings, notes = ranges["present"].to_dict(), {}, []
    for column in numeric:
        if reason := roles.why_not_a_term(column, ranges.loc[column, ["lowest", "highest"]].to_numpy(float), intercept):
            left_out[column] = reason
    for column in labelled:
        counts: Counter[str] = Counter()
        for survey in surveys:
            counts.update(survey[2][column] if len(counts) < MOST_LABELS else {})
        typed = isinstance(table.dtypes[column], pd.CategoricalDtype)
        cells = Cells(column, pa.chunked_array([list(counts)], pa.string()), str, options.missing)
        if counts and cells.looks_numeric and not (typed or column in roles.categorical or roles.names_an_id(column)):
            raise InputError(
                f'Column "{column}" holds numbers as text. Store it as numbers, or name it with --categorical.'
            )
        cleaned = cells.labels()
        tally = pd.Series(list(counts.values()), dtype=int).groupby(cleaned, observed=True).sum()
        if reason := roles.why_not_a_factor(column, list(tally.index), tally.sum(), typed):
            left_out[column] = reason
            continue
        renamed = common_spellings(column, tally, column in roles.categorical)
        spellings[column] = {
            raw: renamed.get(text, text) if pd.notna(text) else None for raw, text in zip(counts, cleaned, strict=True)
        }
        present[column] = tally.sum()
        notes += spelling_notes(column, renamed)

    order = [column for column in table.columns if column not in left_out]
    if set(order) <= set(roles.reserved):
        raise nothing_left(left_out)
    missing = {column: int(read - present[column]) for column in order if present[column] < read}
    require_most_rows(read, max(missing.values(), default=0), missing)
    plan = dask.delayed(
        Plan([column for column in numeric if column in order], markers, spellings, order), traverse=False
    )
    clean = [
        dask.delayed(_clean, nout=4)(part, plan, roles.target, roles.weights, roles.precisions, number)
        for number, part in enumerate(parts)
    ]
    data = from_parts([tuple(part) for part in clean], roles.target, True, intercept, roles.relative, seed)
    used = sum(data.counts) if isinstance(data, DistributedDataset) else len(data.rows.y)
    require_most_rows(read, read - used if missing else 0, missing)
    data = replace(
        data, encoding=replace(data.encoding, missing=tuple(options.missing)), left_out=left_out | data.left_out
    )
    return data, Source(name, form, read, used, missing, notes)


def _numbers(part: pd.DataFrame, numeric: Sequence[str], markers: Sequence[float]) -> pd.DataFrame:
    values = part[numeric].astype(float)
    return values.mask(values.isin(markers)) if markers else values


def _survey(
    part: pd.DataFrame, numeric: list[str], markers: list[float], labelled: list[str]
) -> tuple[int, pd.DataFrame, dict[str, dict[str, int]]]:
    values = _numbers(part, numeric, markers)
    ranges = pd.DataFrame({"lowest": values.min(), "highest": values.max(), "present": values.count()})
    counts = {name: part[name].value_counts().iloc[:MOST_LABELS] for name in labelled}
    return len(part), ranges, {name: {label(k): n for k, n in seen.items() if n} for name, seen in counts.items()}


def _clean(
    part: pd.DataFrame, plan: Plan, target: str, weights: str | None, precisions: str | None, number: int
) -> tuple[Any, ...]:
    labels = {}
    for name, spelled in plan.spellings.items():
        codes, distinct = pd.factorize(part[name])
        labels[name] = pd.Categorical([*(spelled[label(value)] for value in distinct), None])[codes]
    frame = _numbers(part, plan.numeric, plan.markers).assign(**labels)[plan.order]
    frame.index = pd.Index(np.arange(1, len(frame) + 1), name=f"partition {number + 1}, row")
    frame = frame.dropna()
    named = (target, weights, precisions)
    return frame.drop(columns=[name for name in named if name]), *(frame[name] if name else None for name in named)
