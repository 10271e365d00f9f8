"""Whatever a caller passes as X, y or weights, as a DataFrame or a checked vector."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from priorlens.data.names import require_distinct
from priorlens.data.partitions import Part
from priorlens.errors import InputError
from priorlens.limits import LARGEST_VALUE, check_size
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.wording import counted

type Place = Callable[[int], str]
"""Says where a row is, given its position: "row 3" in a frame, "line 5" in a file."""


def has_names(x: Any) -> bool:
    """Whether the columns have names of their own. pandas' default 0, 1, 2 ... are only positions."""
    if isinstance(x, pd.DataFrame):
        return not x.columns.equals(pd.RangeIndex(x.shape[1]))
    return hasattr(x, "to_pandas") or (isinstance(x, pd.Series) and x.name is not None)


def as_frame(x: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, or a dense or sparse array. Names are text: x0, x1, ... if it has none."""
    named = has_names(x)
    if scipy.sparse.issparse(x):
        check_size(x.shape[0], x.shape[-1])
        x = x.toarray()
    if hasattr(x, "to_delayed"):
        raise InputError(
            "Only priorlens.fit takes a Dask DataFrame or array. Here, pass X.compute() or a partition of it."
        )
    if isinstance(x, dict):
        raise InputError("X is a dict. Pass pandas.DataFrame(X).")
    if hasattr(x, "to_pandas"):
        x = x.to_pandas()
    if not isinstance(x, pd.DataFrame | pd.Series):
        x = _as_array(x, "X")
        if x.ndim not in (1, 2):
            raise InputError(f"X must be a table of rows and columns, but it has {x.ndim} dimensions.")
    frame = pd.DataFrame(x, copy=False).infer_objects()
    names = [str(name) for name in frame.columns] if named else array_names(frame.shape[1])
    require_distinct(names)
    return frame.set_axis(names, axis=1)


def array_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


def with_columns(frame: pd.DataFrame, parsed: dict[str, Any], dropped: Iterable[str] = ()) -> pd.DataFrame:
    """Replace columns by their `parsed` values, which come last. `assign` would insert them one at a time."""
    replaced = [*parsed, *dropped]
    if not replaced:
        return frame
    return pd.concat([frame.drop(columns=replaced), pd.DataFrame(parsed, frame.index, copy=False)], axis=1)


def place_in(frame: pd.DataFrame | pd.Series) -> Place:
    """Rows are named by their index labels, under the index's own name if it has one."""
    return lambda position: f"{frame.index.name or 'row'} {frame.index[position]}"


def require_aligned(given: dict[str, Any]) -> None:
    """Rows are matched by position. Labels that would match them otherwise make that a guess."""
    labelled = [(name, each.index) for name, each in given.items() if isinstance(each, pd.Series | pd.DataFrame)]
    for (first, other), (name, index) in pairwise(labelled):
        if len(index) == len(other) and not index.equals(other) and index.isin(other).all():
            raise InputError(
                f"{name} has the row labels of {first.replace('The', 'the', 1)} in another order. Align them with "
                ".loc or, if their positions already match, pass .to_numpy()."
            )


def as_target(values: Any, what: str, frame: pd.DataFrame) -> Any:
    """Numbers as floats. Booleans and text stay as they are, since they may be the labels of two classes."""
    array = one_for_each_row(values, what, frame)
    is_label = array.dtype.kind == "b" or (array.dtype.kind == "O" and any(isinstance(v, str | bool) for v in array))
    return (
        pd.Series(array, frame.index, dtype=object) if is_label else as_vector(array, what, frame, allow_missing=True)
    )


def one_for_each_row(values: Any, what: str, frame: pd.DataFrame) -> Any:
    if isinstance(values, str):
        raise InputError(f'{what} is given as the name "{values}". Pass that column itself, and leave it out of X.')
    array = _as_array(values, what)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} must be one column of numbers, but its shape is {array.shape}.")
    if len(array) != len(frame):
        raise InputError(f"{what} has {counted(len(array), 'value')}, but X has {counted(len(frame), 'row')}.")
    return array


def as_vector(values: Any, what: str, frame: pd.DataFrame, allow_missing: bool = False) -> Vector:
    """One finite number for each row of `frame` or, with `allow_missing`, NaN."""
    array, place = one_for_each_row(values, what, frame), place_in(frame)
    if array.dtype.kind in "cmM":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}.")
    if array.dtype.kind not in "biuf":
        numbers = pd.to_numeric(pd.Series(array), errors="coerce").to_numpy(float, na_value=np.nan)
        if len(text := np.flatnonzero(np.isnan(numbers) & ~pd.isna(array))):
            raise InputError(f'{what} must hold numbers, but has "{array[text[0]]}" in {place(text[0])}.')
        array = numbers
    vector = np.array(array, dtype=float)
    require_finite(vector[:, None], [what], place, allow_missing)
    return vector


def require_finite(values: Matrix, subjects: Sequence[str], place: Place, allow_missing: bool = False) -> None:
    """`subjects` names the columns of `values` as a sentence would begin."""
    if values.size == 0 or (values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE):
        return
    bad = np.abs(values) > LARGEST_VALUE if allow_missing else ~(np.abs(values) <= LARGEST_VALUE)
    if not bad.any():
        return
    column = int(bad.any(axis=0).argmax())
    row = int(bad[:, column].argmax())
    value = values[row, column]
    if np.isnan(value):
        raise missing_value(subjects[column], place(row))
    raise too_large(subjects[column], value, place(row))


def too_large(subject: str, value: float, where: str) -> InputError:
    kind = "an infinite value (inf)" if np.isinf(value) else f"{value:g}, which is too large to square and sum,"
    return InputError(f"{subject} has {kind} in {where}; correct or remove it.")


def missing_value(subject: str, where: str) -> InputError:
    return InputError(f'{subject} has a missing value (NaN) in {where}. Drop such rows, or fit with missing="fill".')


def _as_array(values: Any, what: str) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {what} are not all the same length.") from error
    # NumPy turns the numbers of a list that also holds text into text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def target_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return "y" if name is None or name == "" else str(name)


def subject_of(role: str, name: str) -> str:
    """How a message begins about the column with this role and name."""
    return {"target": f'The target "{name}"', "trials": "The number of trials"}.get(role, f"The {role}")


def checked_part(x: Any, y: Any, by_role: Mapping[str, Any]) -> Part:
    """Match up the caller's rows. Each keeps its `place` among them."""
    subjects = {role: subject_of(role, target_name(y)) for role in ("target", *by_role)}
    require_aligned({"X": x, subjects["target"]: y} | {subjects[role]: values for role, values in by_role.items()})
    frame = as_frame(x)
    reserved = {"target": as_target(y, subjects["target"], frame), "place": np.arange(len(frame))}
    for role, values in by_role.items():
        if role == "trials" and isinstance(values, Real):
            values = np.full(len(frame), values)
        reserved[role] = as_vector(values, subjects[role], frame, allow_missing=True)
    return Part(frame, pd.DataFrame(reserved, frame.index, copy=False))
