"""What each family of models hands to the criteria, and how the rows are split to score it."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from priorlens.analysis.cross_validation import Curve
from priorlens.base.arrays import Indices, Matrix, Vector
from priorlens.base.errors import InputError
from priorlens.data.dataset import Rows, assign_folds

type Splits = list[tuple[Indices, Indices]]

# Leave-one-out refits, where there is no formula, are made while rows × cells of the table is below this.
REFIT_BUDGET = 3e7
MOST_REFITS = 500


@dataclass(frozen=True)
class Family:
    """Candidates from simple to complex. `df` counts the intercept; `code` is in nats, before y's precision.

    `saturates` says that the family can fit any target exactly.
    """

    values: Vector
    rss: Vector
    df: Vector
    curve: Curve
    loo: Vector
    evidence: Vector
    evidence_se: Vector
    fit: Vector
    code: Vector
    saturates: bool = False
    undefined: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    drawn: tuple[Vector, Matrix] | None = None


def make_splits(rows: Rows, cv: Any, groups: Any, seed: int) -> Splits:
    """From a number of shuffled folds, a scikit-learn splitter, or pairs of training and test positions."""
    count = len(rows.y)
    if groups is not None and len(groups) != count:
        raise InputError(f"groups has {len(groups):,} values, but X has {count:,} rows.")
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise InputError(f"Cross-validation needs at least 2 folds, not {cv}.")
        unit = np.arange(count) if groups is None else np.unique(np.asarray(groups, dtype=str), return_inverse=True)[1]
        assigned = assign_folds(int(unit.max()) + 1, seed, int(cv))[unit]
        splits = [(np.flatnonzero(assigned != k), np.flatnonzero(assigned == k)) for k in np.unique(assigned)]
    else:
        try:
            pairs = cv.split(rows.x, rows.y, groups) if hasattr(cv, "split") and not isinstance(cv, str) else cv
            splits = [(np.arange(count)[train], np.arange(count)[test]) for train, test in pairs]
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"cv must be a number of folds or a splitter that suits these rows: {error}") from error
    if not splits or any(len(train) < 2 or len(test) < 1 for train, test in splits):
        raise InputError("Every split needs at least two rows to train on and one to test. Use fewer folds.")
    return splits


def can_refit_each_row(rows: Rows) -> bool:
    count, size = rows.x.shape
    return bool(count <= MOST_REFITS and count * min(count, size) * size <= REFIT_BUDGET)


def each_row_left_out(count: int) -> Splits:
    return [(np.delete(np.arange(count), row), np.array([row])) for row in range(count)]


def loo_error(residuals: Matrix, complement: Matrix) -> Vector:
    """The mean of (residual / (1 - leverage))², by row and candidate. NaN where a row fits itself exactly."""
    defined = np.all(complement > 1e-10, axis=0)
    return np.where(defined, np.mean((residuals / np.where(defined, complement, 1.0)) ** 2, axis=0), np.nan)
