"""Parquet, as one file or as a folder of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from priorlens.data.names import require_distinct, tidy
from priorlens.data.read_layout import FileTable, check_shape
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
class ParquetTable:
    """Files that are opened but not yet read. `types` are unified over them, and `head` is the table without rows."""

    path: Path
    types: dict[str, Any]
    categorical: set[str]
    pieces: list[Piece]
    head: FileTable

    @property
    def rows(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    def frame(self, which: slice) -> pd.DataFrame:
        """Read these pieces. A column that a file lacks has its folder's key, or else is missing."""
        import pyarrow.parquet as pq

        tables, pieces = [pa.schema(self.types).empty_table()], self.pieces[which]
        with _readable(self.path):
            for piece in pieces:
                with pq.ParquetFile(piece.file) as file:
                    read = file.read_row_groups(piece.row_groups)
                columns, stored = {}, set(read.column_names)
                for name, kind in self.types.items():
                    cells = read[name] if name in stored else pa.repeat(piece.keys.get(name), len(read))
                    columns[name] = cells.cast(kind, safe=False)
                tables.append(pa.table(columns))
        frame = pa.concat_tables(tables).to_pandas().astype(dict.fromkeys(self.categorical, "category"))
        first = pieces[0].rows.start if pieces else 0
        return frame.set_axis(pd.RangeIndex(first, first + len(frame), name="row")).rename(columns=tidy)

    def to_table(self) -> FileTable:
        check_shape(self.rows, len(self.types))
        frame = self.frame(slice(None))
        pa.default_memory_pool().release_unused()  # or it keeps as much again as the table
        return replace(self.head, frame=frame)


def open_parquet(path: Path) -> ParquetTable:
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    files = _files_in(path) if path.is_dir() else [str(path.absolute())]
    with _readable(path):
        require_distinct(pq.read_schema(files[0]).names)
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
    names = [set(each.names) for each in schemas[1:]]
    notes = []
    if partial := sorted(set.union(*names) - set.intersection(*names)):
        notes.append(f"Only some of the files have {quoted(partial)}. In the others, the values are missing.")
    unusable = {tidy(name): "it is the table's index" for name in index if name in types}
    form = counted(len(files), "Parquet file") if path.is_dir() else "Parquet"
    head = FileTable(pd.DataFrame(columns=list(map(tidy, types))), form, notes, unusable)
    return ParquetTable(path, types, categorical & types.keys(), pieces, head)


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
        for position, group in enumerate(fragment.row_groups, 1):
            groups, count = [*groups, group.id], count + group.num_rows
            if count * width >= PIECE_CELLS or position == fragment.num_row_groups:
                keys = get_partition_keys(fragment.partition_expression)
                yield Piece(fragment.path, groups, keys, range(start, start + count))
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
