"""What each family of models hands to the criteria."""

from dataclasses import dataclass, field

import numpy as np

from priorlens.data.folds import Splits
from priorlens.data.rows import Rows
from priorlens.fitting.cross_validation import Curve
from priorlens.numerics.arrays import Matrix, Vector

# Leave-one-out refits, where there is no formula, are made while rows × cells of the table is below this.
REFIT_BUDGET = 3e7
MOST_REFITS = 500


@dataclass(frozen=True)
class Family:
    """Candidates from simple to complex. `error` is the training error, `df` counts the intercept,
    and `code` is in nats, before y's precision.

    `saturates` says that the family can fit any target exactly.
    """

    values: Vector
    error: Vector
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


def can_refit_each_row(rows: Rows) -> bool:
    count, size = rows.x.shape
    return bool(count <= MOST_REFITS and count * min(count, size) * size <= REFIT_BUDGET)


def each_row_left_out(count: int) -> Splits:
    return [(np.delete(np.arange(count), row), np.array([row])) for row in range(count)]


def loo_error(residuals: Matrix, complement: Matrix, precisions: Vector) -> Vector:
    """The weighted sum of (residual / (1 - leverage))², by row and candidate. NaN where a row fits itself exactly."""
    defined = np.all(complement > 1e-10, axis=0)
    return np.where(defined, precisions @ (residuals / np.where(defined, complement, 1.0)) ** 2, np.nan)
