"""What each family of models hands to the criteria."""

from dataclasses import dataclass, field

import numpy as np

from priorlens.data.folds import Splits
from priorlens.data.rows import Rows
from priorlens.fitting.cross_validation import Curve
from priorlens.numerics.arrays import Vector

# Leave-one-out refits, where there is no formula, are made while rows × cells of the table is below this.
REFIT_BUDGET = 3e7
MOST_REFITS = 500


@dataclass(frozen=True)
class Family:
    """Candidates from simple to complex. `error` is the training error, `df` counts the intercept,
    and `code` is in nats, before y's precision.

    `saturates` says that the family can fit any target exactly. `undefined` says why some criteria cannot be had.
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


def leave_one_out_splits(rows: Rows) -> Splits:
    """A split for each row; or none, if so many refits would take too long."""
    count, size = rows.x.shape
    if count > MOST_REFITS or count * min(count, size) * size > REFIT_BUDGET:
        return []
    return [(np.delete(np.arange(count), row), np.array([row])) for row in range(count)]
