"""Parquet, as one file or as a folder of them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from priorlens.data.names import tidy
from priorlens.data.read_header import Table, check_shape
from priorlens.errors import InputError
from priorlens.wording import counted, quoted

PIECE_CELLS = 8_000_000
# Their logs say which of the files are current.
LOGGED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class Piece(NamedTuple):
    """Row groups of one file, and the values that its folders' names give all its rows."""

    file: str
    row_groups: list[int]
    keys: dict[str, Any]
    rows: range


@dataclass(frozen=True)
class Schema:
    path: Path
    types: dict[str, Any]
    categorical: set[str]

    def frame(self, *pieces: Piece) -> pd.DataFrame:
        import pyarrow.parquet as pq

        tables = [pa.schema(self.types).empty_table()]
        with _readable(self.path):
            for piece in pieces:
                with pq.ParquetFile(piece.file) as file:
                    read = file.read_row_groups(piece.row_groups)
                given = {
                    name: pa.repeat(piece.keys.get(name), len(read)) for name in self.types.keys() - read.column_names
                }
                columns = {name: given[name] if name in given else read[name] for name in self.types}
                tables.append(
                    pa.table({name: columns[name].cast(kind, safe=False) for name, kind in self.types.items()})
                )
        frame = pa.concat_tables(tables).to_pandas().astype(dict.fromkeys(self.categorical, "category"))
        first = pieces[0].rows.start if pieces else 0
        return frame.set_axis(pd.RangeIndex(first, first + len(frame), name="row")).rename(columns=tidy)


@dataclass(frozen=True)
class Parquet:
    """`head` has the columns, and no rows."""

    head: Table
    schema: Schema
    pieces: list[Piece]

    @property
    def rows(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    def frame(self, piece: int) -> pd.DataFrame:
        return self.schema.frame(self.pieces[piece])

    def to_table(self) -> Table:
        check_shape(self.rows, len(self.schema.types))
        frame = self.schema.frame(*self.pieces)
        pa.default_memory_pool().release_unused()  # or it keeps as much again as the table
        return Table(frame, self.head.form, self.head.notes, self.head.unusable)


def open_parquet(path: Path) -> Parquet:
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    files = _files_in(path) if path.is_dir() else [str(path.absolute())]
    with _readable(path):
        if repeated := [name for name, count in Counter(pq.read_schema(files[0]).names).items() if count > 1]:
            raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")
        base = str((path if path.is_dir() else path.parent).absolute())
        dataset = ds.dataset(files, format="parquet", partitioning="hive", partition_base_dir=base)
        # A key such as zip=02134 is a code, which PyArrow would turn into a number.
        if codes := {key for file in files for key in re.findall(r"([^/\\=]+)=0\d+[/\\]", file.removeprefix(base))}:
            keys = [
                (each.name, pa.string() if each.name in codes else each.type) for each in dataset.partitioning.schema
            ]
            hive = ds.partitioning(pa.schema(keys), flavor="hive")
            dataset = ds.dataset(files, format="parquet", partitioning=hive, partition_base_dir=base)
        fragments = list(dataset.get_fragments())
        schemas = [dataset.schema, *(fragment.physical_schema for fragment in fragments)]
        plain = [pa.schema([(field.name, _plain(field.type)) for field in schema]) for schema in schemas]
        types = {field.name: field.type for field in pa.unify_schemas(plain, promote_options="permissive")}
        pieces = list(_pieces(fragments, len(types)))
    from_pandas = dataset.schema.pandas_metadata or {}
    index = [name for name in from_pandas.get("index_columns", []) if isinstance(name, str)]
    types = {name: kind for name, kind in types.items() if not name.startswith(("__index_level_", "__null_dask_"))}
    categorical = {field.name for field in schemas[1] if pa.types.is_dictionary(field.type)}
    categorical |= {
        each["field_name"] for each in from_pandas.get("columns", []) if each["pandas_type"] == "categorical"
    }
    schema = Schema(path, types, categorical & types.keys())
    names = [set(each.names) for each in schemas[1:]]
    notes = []
    if partial := sorted(set.union(*names) - set.intersection(*names)):
        notes.append(f"Only some of the files have {quoted(partial)}. In the others, the values are missing.")
    unusable = {tidy(name): "it is the table's index" for name in index if name in types}
    form = counted(len(files), "Parquet file") if path.is_dir() else "Parquet"
    return Parquet(Table(schema.frame(), form, notes, unusable), schema, pieces)


def _files_in(folder: Path) -> list[str]:
    """As in PyArrow, a name that starts with _ or . is a writer's scratch, and no part of the table."""
    for pattern, kind in LOGGED.items():
        if any(folder.glob(pattern)):
            raise InputError(f'"{folder}" is a {kind} table, whose files include deleted rows. Export it as Parquet.')
    files = [
        str(file.absolute())
        for file in sorted(folder.rglob("*"))
        if file.is_file() and (file.suffix.lower() in (".parquet", ".parq", ".pq") or _starts_as_parquet(file))
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f'The folder "{folder}" holds no Parquet files.')
    return files


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _pieces(fragments: list[Any], width: int) -> Iterator[Piece]:
    from pyarrow.dataset import get_partition_keys

    start = 1
    for fragment in fragments:
        groups, count = list[int](), 0
        for group in (every := fragment.row_groups):
            groups, count = [*groups, group.id], count + group.num_rows
            if count * width >= PIECE_CELLS or group is every[-1]:
                yield Piece(
                    fragment.path,
                    groups,
                    get_partition_keys(fragment.partition_expression),
                    range(start, start + count),
                )
                groups, count, start = [], 0, start + count


def _plain(kind: Any) -> Any:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.float64() if pa.types.is_decimal(kind) else kind


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        if path.is_dir():
            raise InputError(
                f'The files in "{path}" cannot be read as one table: one is damaged, or their columns differ. ({error})'
            ) from error
        raise InputError(f'"{path}" is not a Parquet file, or it is truncated or damaged.') from error
