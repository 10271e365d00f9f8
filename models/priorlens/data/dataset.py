"""The training data: checked, encoded, summarised, and divided into folds."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from priorlens.base.arrays import Indices, Mask
from priorlens.base.errors import InputError, PriorlensWarning, quoted, suggestion
from priorlens.base.limits import LARGEST_VALUE, check_size
from priorlens.base.threads import blocks, in_threads
from priorlens.data.copies import factor_of_copies, find_copies
from priorlens.data.design import Design, Layout, build_design
from priorlens.data.encoding import Encoding, encoding_from, profile
from priorlens.data.factor import Factor, factorise, is_constant
from priorlens.data.folds import Fold, Splits, assign_by_group, checked_groups, fold_of, sampled_positions
from priorlens.data.frames import array_names, has_names
from priorlens.data.rows import Rows, Weighting, checked_rows, target_name

MIN_ROWS = 3
BLOCK_VALUES = 1_000_000


@dataclass(frozen=True)
class Dataset:
    """The caller's precisions were divided by `precision_unit`, and `kept` has each of their rows' place here, or -1.

    Rows with the same number in `groups` share a fold. `splits` are the caller's own way to cross-validate, and are
    empty if that is known not to be shuffled folds, but cannot be repeated. `leak` names a step that made the terms
    from the targets, if there was one.
    """

    rows: Rows
    encoding: Encoding
    target: str
    left_out: dict[str, str]
    precision_unit: float = 1.0
    kept: Indices | None = None
    groups: Indices | None = None
    splits: Splits | None = None
    leak: str = ""
    _folds: dict[int, list[Fold]] = field(default_factory=dict, init=False, repr=False)

    @property
    def whole(self) -> bool:
        """Whether `rows` are all the rows."""
        return True

    @cached_property
    def copy_of(self) -> Indices | None:
        return find_copies(self.rows)

    @cached_property
    def factor(self) -> Factor:
        factor = self.factor_of(slice(None))
        tiny = ~factor.constant & (factor.sd < 1 / LARGEST_VALUE)
        if tiny.any():
            name = [*self.encoding.terms, self.target][int(tiny.argmax())]
            raise InputError(f'The values of "{name}" are too small to square. Use a smaller unit.')
        return factor

    def factor_of(self, which: Indices | Mask | slice) -> Factor:
        rows = self.rows.take(which)
        return rows.factor() if self.copy_of is None else factor_of_copies(rows, self.copy_of[which])

    def over_rows[T](self, function: Callable[[Rows], T]) -> list[T]:
        """`function` of each block of the rows."""
        parts = blocks(len(self.rows.y), BLOCK_VALUES // self.rows.x.shape[1])
        return in_threads(lambda part: function(self.rows.take(part)), parts)

    def sample(self, seed: int) -> Rows:
        return self.rows.take(sampled_positions(len(self.rows.y), seed))

    def require_no_leak(self) -> None:
        if self.leak:
            raise InputError(f"The pipeline's {self.leak} has seen every row's target, so no row can be held out.")

    def folds(self, seed: int) -> list[Fold]:
        self.require_no_leak()
        if seed not in self._folds:
            count = len(self.rows.y)
            assigned = assign_by_group(count, self.copy_of if self.groups is None else self.groups, seed)
            factors = {int(k): self.factor_of(assigned == k) for k in np.unique(assigned)}
            if len(factors) < 2:
                raise InputError("All the rows are in one group, so none can be held out.")
            sample, sampled = self.sample(seed), assigned[sampled_positions(count, seed)]
            self._folds[seed] = [fold_of(k, factors, sample, sampled) for k in factors]
        return self._folds[seed]

    def penalised(self, exempt: Sequence[str | int] | str) -> Mask:
        """Which terms are penalised, if these columns (by name or position) are not."""
        inputs = self.encoding.inputs
        names = set()
        for column in [exempt] if isinstance(exempt, str | int) else exempt:
            by_position = isinstance(column, int | np.integer) and 0 <= column < len(inputs)
            name = inputs[int(column)] if by_position else str(column)
            if name not in inputs:
                raise InputError(f'There is no column "{name}" to leave unpenalised. {suggestion(name, inputs)}')
            names.add(name)
        penalised = np.array([column.name not in names for column in self.encoding.columns])
        if not penalised.any():
            raise InputError("Every column is exempt from the penalty. For least squares, give alpha 0 instead.")
        return penalised[self.encoding.column_of_term]


def prepare(x: Any, y: Any, weighting: Weighting | None = None, intercept: bool = True, groups: Any = None) -> Dataset:
    weights, precisions, relative = weighting or Weighting()
    given, target = checked_rows(x, y, weights, precisions), target_name(y)
    frame, count = given.frame, float(given.weights.sum())
    if len(frame) == 0 < len(given.kept):
        raise InputError("Every weight is zero, so no row is left to fit.")
    require_usable(len(frame), count, given.y.min(initial=np.inf), given.y.max(initial=-np.inf), target)
    encoding, left_out = encoding_from(profile(frame), has_names(x), intercept)
    check_size(len(frame), len(encoding.terms))
    unit = float(given.weights @ given.precisions) / count if relative and precisions is not None else 1.0
    kept = None if given.kept.all() else np.where(given.kept, np.cumsum(given.kept) - 1, -1)
    labels = None if groups is None else checked_groups(groups, len(given.kept))[given.kept]
    return Dataset(given.encoded(encoding.matrix(frame), unit), encoding, target, left_out, unit, kept, labels)


def prepare_design(
    x: Any,
    y: Any,
    standardize: bool,
    intercept: bool,
    weighting: Weighting | None = None,
    exempt: Sequence[str | int] = (),
) -> tuple[list[str], Design]:
    """The terms and the least-squares problem, for public functions that do not need the rows again."""
    unweighted = weighting is None or (weighting.weights is None and weighting.precisions is None)
    if unweighted and np.size(exempt) == 0 and (factor := _factor_of_clean_arrays(x, y)):
        size = x.shape[1]
        return array_names(size), build_design(factor, Layout(np.ones(size, dtype=bool), standardize, intercept))
    data = prepare(x, y, weighting, intercept)
    warn_of(data.left_out, depth=4)
    return data.encoding.terms, build_design(data.factor, Layout(data.penalised(exempt), standardize, intercept))


def _factor_of_clean_arrays(x: Any, y: Any) -> Factor | None:
    """Arrays of floats need no encoding, and their factor shows whether anything in them needs a message."""
    if not all(type(array) is np.ndarray and array.dtype == float for array in (x, y)):
        return None
    if x.ndim != 2 or y.shape != (len(x),) or len(x) < MIN_ROWS or x.size == 0:
        return None
    check_size(*x.shape)
    with np.errstate(all="ignore"):
        factor = factorise(x, y)
        in_range = np.maximum(-factor.lowest, factor.highest) <= LARGEST_VALUE
        return factor if np.all(in_range & ~factor.constant & (factor.sd >= 1 / LARGEST_VALUE)) else None


def require_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}.")


def require_usable(count: int, weight: float, lowest: float, highest: float, target: str) -> None:
    require_rows(count)
    if weight < MIN_ROWS:
        raise InputError(
            f"The weights sum to {weight:g}. They are frequency weights, so their sum is the number of "
            f"observations, and a fit needs at least {MIN_ROWS}. Relative weights are precisions."
        )
    if is_constant(lowest, highest):
        raise InputError(
            f'The target "{target}" is constant ({lowest:g} in every row), so there is nothing to explain.'
        )


def left_out_lines(left_out: dict[str, str]) -> list[str]:
    by_reason = {why: [name for name in left_out if left_out[name] == why] for why in dict.fromkeys(left_out.values())}
    return [
        f"Left out {quoted(names, 20)}: {why if len(names) == 1 else re.sub('^it ', 'each ', why)}."
        for why, names in by_reason.items()
    ]


def warn_of(left_out: dict[str, str], messages: Sequence[str] = (), depth: int = 3) -> None:
    """Tell the caller of a public function what they would otherwise have to look for."""
    for message in [*messages, *left_out_lines(left_out)]:
        warnings.warn(message, PriorlensWarning, stacklevel=depth)
