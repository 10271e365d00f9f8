"""A table in parts, so that the same steps serve one in memory and one on a cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask

NEEDS_DASK = 'So large a folder, or a cluster, needs Dask. Install priorlens with its extra: pip install ".[dask]".'


class Part(NamedTuple):
    """Some rows of a table. `reserved` has their target and any weights, offset and so on, each under its role.

    `lost` counts the rows that were dropped for lack of a reserved value. `table` has all of a file's columns but the
    target, whatever their roles, until rows are taken.
    """

    x: pd.DataFrame
    reserved: pd.DataFrame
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
