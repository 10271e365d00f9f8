"""Opening a table, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from priorlens.base.errors import InputError, quoted
from priorlens.tables.cells import Cells
from priorlens.tables.grid import Grid


@dataclass(frozen=True)
class FileOptions:
    """What settles a file that could be read in more than one way."""

    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal must be "." or ",", not "{self.decimal}".')


def open_grid(path: Path, wanted: Sequence[str], options: FileOptions) -> Grid:
    """The `wanted` column names locate the sheet, the separator and the header."""
    if not path.is_file():
        raise InputError(f'"{path}" is a folder, not a table.' if path.is_dir() else f'There is no file "{path}".')
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if not start:
            raise InputError(f'"{path}" is empty.')
        if start == b"\xd0\xcf\x11\xe0":
            raise InputError(f'"{path}" is an old or password-protected workbook. Save it as plain XLSX or CSV.')
        if start == b"PK\x03\x04" or suffix in (".xlsx", ".xlsm"):
            from priorlens.tables.workbook import read_workbook

            return read_workbook(path, wanted, options.sheet)
        if options.sheet is not None:
            raise InputError(f'--sheet was given, but "{path}" is not a workbook.')
        if start == b"PAR1" or suffix == ".parquet":
            from priorlens.tables.parquet import read_parquet

            return read_parquet(path)
        if suffix in (".gz", ".bz2", ".xz", ".zst"):
            raise InputError(f'"{path}" is compressed. Unpack it first.')
        from priorlens.tables.delimited import read_delimited

        return read_delimited(path, wanted, options.encoding)
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror or error}.') from error


def cells_of(grid: Grid, names: Sequence[str], options: FileOptions) -> dict[str, Cells]:
    """The cells of these columns, in the order of the file."""
    wanted = set(names)
    if repeated := [name for name, count in Counter(grid.names).items() if count > 1 and name in wanted]:
        raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")
    pairs = zip(grid.names, grid.columns, strict=True)
    return {name: Cells(name, column, grid.place, options.missing) for name, column in pairs if name in wanted}


def agreed_mark(numeric: Sequence[Cells]) -> str:
    """The decimal mark of a file, if its columns of numbers show only one."""
    marks = {cells.shown_mark for cells in numeric} - {""}
    return marks.pop() if len(marks) == 1 else ""
