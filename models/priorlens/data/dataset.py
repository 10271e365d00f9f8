"""Stage 5, the training data: checked, encoded, summarised, and divided into folds."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from priorlens.data.clean import Account
from priorlens.data.duplicates import factor_of_copies, find_copies, identical_rows
from priorlens.data.encoding import Encoding
from priorlens.data.folds import FOLDS, Fold, Splits, Splitting, fold_of, sampled_positions
from priorlens.data.frames import place_in
from priorlens.data.impute import imputers_by_fold, reimputed
from priorlens.data.impute_numbers import Imputer
from priorlens.data.rows import PrecisionScale, Rows, WeightScale
from priorlens.errors import InputError
from priorlens.limits import LARGEST_VALUE
from priorlens.numerics.arrays import Indices, Mask, Vector
from priorlens.numerics.factor import Factor
from priorlens.numerics.threads import blocks, in_threads

BLOCK_VALUES = 1_000_000
LEADING_ROWS = 100_000


@dataclass(frozen=True)
class Dataset:
    """`kept` has the place here of each of the caller's rows, or -1.

    Rows with the same number in `groups` share a fold. `splits` are the caller's own way to cross-validate, and are
    empty if that is known not to be shuffled folds, but cannot be repeated. `leak` names a step that made the terms
    from the targets, if there was one. `classes` are the target's labels that became 0 and 1. If `forward`, only later
    rows are held out. `unused` has the columns that were left out, with the index of the table as it was given.
    `implied_likelihood` names the likelihood that an offset chose, if the user left it open.
    """

    rows: Rows
    encoding: Encoding
    target: str
    left_out: dict[str, str]
    account: Account
    precisions: PrecisionScale
    kept: Indices | None = None
    groups: Indices | None = None
    splits: Splits | None = None
    leak: str = ""
    classes: tuple[str, str] | None = None
    forward: bool = False
    unused: pd.DataFrame | None = None
    weights: WeightScale = WeightScale()  # noqa: RUF009  (a NamedTuple cannot change)
    implied_likelihood: str | None = None
    _folds: dict[int, list[Fold[Factor]]] = field(default_factory=dict, init=False, repr=False)

    @property
    def in_memory(self) -> bool:
        """Whether `rows` are all the rows."""
        return True

    @property
    def row_count(self) -> float:
        """As users count them: a frequency weight of 3 is three rows, and any other weight or number of trials one."""
        counts_rows = self.weights.are_counts and self.encoding.trials is None
        return self.factor.count if counts_rows else float(self.account.rows_used)

    @property
    def has_weights(self) -> bool:
        """Whether some row of the caller's table weighs other than one observation."""
        return not self.weights.are_counts or not np.isclose(self.factor.count, self.account.rows_used, rtol=1e-12)

    def observation_weights(self, rows: Rows) -> Vector:
        """The weight that goes when one observation of each of these rows is left out."""
        return np.minimum(rows.weights, rows.trials) if self.weights.are_counts else rows.weights

    def reweighted(self, factor: float) -> Self:
        """Multiply every weight by `factor`."""
        weights = self.weights._replace(unit=self.weights.unit / factor)
        return replace(self, rows=self.rows.reweighted(factor), weights=weights)

    @cached_property
    def copy_of(self) -> Indices | None:
        return find_copies(self.rows)

    @cached_property
    def copies(self) -> Indices | None:
        """For each row, which distinct row it is, if any repeat. Unlike `copy_of`, it is found in tall tables too."""
        return identical_rows(self.rows) if self.copy_of is None else self.copy_of

    @property
    def together(self) -> Indices | None:
        """Rows with the same number must be held out together."""
        return self.copies if self.groups is None else self.groups

    @property
    def splitting(self) -> Splitting:
        return Splitting(self.together, self.rows.y if self.classes else None, self.forward)

    @cached_property
    def factor(self) -> Factor:
        factor = self.factor_of(slice(None))
        tiny = ~factor.constant & (factor.sd < 1 / LARGEST_VALUE)
        if tiny.any():
            name = [*self.encoding.terms, self.target][int(tiny.argmax())]
            raise InputError(f'The values of "{name}" are too small to square. Use a smaller unit.')
        return factor

    def factor_of(self, which: Indices | Mask | slice, imputer: Imputer | None = None) -> Factor:
        rows = reimputed(self.encoding, imputer, self.rows.take(which))
        return rows.factor() if self.copy_of is None else factor_of_copies(rows, self.copy_of[which])

    def over_rows[T](self, function: Callable[[Rows], T]) -> list[T]:
        """`function` of each block of the rows."""
        parts = blocks(len(self.rows.y), BLOCK_VALUES // self.rows.x.shape[1])
        return in_threads(lambda part: function(self.rows.take(part)), parts)

    def sample(self, seed: int) -> Rows:
        return self.rows.take(sampled_positions(len(self.rows.y), seed))

    def sampled(self, seed: int, most: int) -> "Dataset":
        """A table in memory of the first so many rows of the sample, in their own order. A smaller table is itself."""
        if self.in_memory and len(self.rows.y) <= most:
            return self
        order = np.argsort(
            sampled_positions(self.account.rows_used if not self.in_memory else len(self.rows.y), seed)[:most]
        )
        rows = self.sample(seed).take(order)
        given = {each.name: getattr(self, each.name) for each in fields(Dataset) if each.init}
        return replace(Dataset(**given), rows=rows, kept=None, groups=rows.group if self.encoding.group else None)

    def leading(self, once: bool) -> Rows:
        """The first rows of the table, in its order. If `once`, without those that repeat an earlier one."""
        first = self.rows.take(slice(LEADING_ROWS))
        keys = first.place if self.copies is None else self.copies[:LEADING_ROWS]
        return first.take(np.sort(np.unique(keys, return_index=True)[1])) if once else first

    def scored_forward(self, forward: bool) -> Self:
        if forward and self.groups is not None:
            raise InputError("Give groups or ordered, not both.")
        return replace(self, forward=True) if forward else self

    def renamed(self, **names: Any) -> Self:
        """Change these fields of the encoding."""
        return replace(self, encoding=replace(self.encoding, **names))

    def row_name(self, place: int) -> str:
        """What a message calls the row at this place, such as "line 14"."""
        return f"row {place}" if self.unused is None else place_in(self.unused)(place)

    def require_no_leak(self) -> None:
        if self.leak:
            raise InputError(f"The pipeline's {self.leak} has seen every row's target, so no row can be held out.")

    def folds(self, seed: int) -> list[Fold[Factor]]:
        if seed not in self._folds:
            self._folds[seed] = self._split(seed, self.factor_of)
        return self._folds[seed]

    def row_folds(self, seed: int) -> list[Fold[Rows]]:
        return self._split(seed, lambda which, imputer: reimputed(self.encoding, imputer, self.rows.take(which)))

    def _split[T](self, seed: int, part: Callable[[Indices | Mask, Imputer | None], T]) -> list[Fold[T]]:
        self.require_no_leak()
        if self.splits is not None and self.groups is None:
            raise InputError(
                "The model's own splits say that its rows are not independent, so none are held out at random."
            )
        count = len(self.rows.y)
        assigned = self.splitting.assigned(count, seed)
        if len(labels := np.unique(assigned[assigned >= 0]).tolist()) < 2:
            raise InputError("All the rows are in one group, so none can be held out.")
        sample, sampled = self.sample(seed), assigned[sampled_positions(count, seed)]
        seen = {k: sampled < k if self.forward else sampled != k for k in labels}
        imputers, parts, folds = imputers_by_fold(self.encoding, sample, seen), dict[int, T](), []
        for k in labels:
            imputer = imputers.get(k)
            if imputers or not parts:
                parts = {each: part(assigned == each, imputer) for each in labels}
            others = [parts[other] for other in labels if other != k]
            if self.forward:
                earlier = np.flatnonzero(assigned < k)
                others = [part(run, imputer) for run in np.array_split(earlier, np.clip(len(earlier) // 4, 1, FOLDS))]
            folds.append(fold_of(k, parts[k], others, reimputed(self.encoding, imputer, sample), sampled, self.forward))
        return folds

    @property
    def every_term(self) -> Mask:
        return np.ones(len(self.encoding.terms), dtype=bool)
