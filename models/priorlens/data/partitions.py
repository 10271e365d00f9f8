"""A table in parts, so that the same steps serve one in memory and one on a cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask

NEEDS_DASK = 'So large a folder, or a cluster, needs Dask. Install priorlens with its extra: pip install ".[dask]".'


class Part(NamedTuple):
    """`reserved` has the same rows of the target and of any weights, precisions and groups, under those words.

    `fault` describes the first cell that cannot be read, and `lost` counts the rows that lacked a reserved value.
    `table` has all of a file's columns but the target, whatever their roles, until rows are taken.
    """

    x: pd.DataFrame
    reserved: pd.DataFrame
    fault: str = ""
    lost: Mapping[str, int] = {}
    table: pd.DataFrame | None = None

    def take(self, rows: Mask) -> "Part":
        return self if rows.all() else self._replace(x=self.x[rows], reserved=self.reserved[rows], table=None)


@dataclass(frozen=True)
class Parts[T]:
    """The parts themselves or, if `lazy`, Dask's promises of them."""

    items: Sequence[Any]
    lazy: bool = False

    def map[R](self, function: Callable[..., R], *more: Sequence[Any]) -> "Parts[R]":
        """`function` of each part, and of its entry in each of `more`."""
        if self.lazy:
            try:
                from dask import delayed
            except ImportError as error:
                raise InputError(NEEDS_DASK) from error
            function = delayed(function, traverse=False, pure=False)
        return Parts(list(map(function, self.items, *more)), self.lazy)

    def collect[R](self, function: Callable[..., R], *more: Sequence[Any]) -> list[R]:
        results = self.map(function, *more).items
        if self.lazy:
            from dask import compute

            results = compute(*results)
        return list(results)
