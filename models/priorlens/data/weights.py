"""Whether the caller's weights count rows, or only say how much each matters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorlens.data.cleaning import MIN_ROWS
from priorlens.data.encoding import Column
from priorlens.data.profile import Profile
from priorlens.errors import InputError
from priorlens.wording import counted

# Whole weights that average more than this are as likely to be a survey's as to count rows.
USUAL_COUNT = 10


class Weights(NamedTuple):
    """The caller's were divided by `unit`. Unless they `are_counts`, they say only how much each row matters, and
    their total says how much evidence there is only once they `are_calibrated`.
    """

    unit: float = 1.0
    are_counts: bool = True
    are_calibrated: bool = True


def weights_of(found: Profile, counts: bool | None, has_precisions: bool) -> tuple[Weights, list[str]]:
    """Whether the weights count rows, and what the user must know of that. Those that do not are made to average 1."""
    if counts is not None and not isinstance(counts, bool | np.bool_):
        raise InputError(f"counts says whether the weights count rows, so it is True, False or None, not {counts!r}.")
    average, are_whole = found.observations / found.trials, not any(each % 1 for each in found.weight_ends)
    if counts or (counts is None and are_whole):
        if found.observations < MIN_ROWS:
            raise InputError(
                f"The weights sum to {found.observations:g}. As counts, their sum is the number of observations, and "
                f"a fit needs at least {MIN_ROWS}."
            )
        remark = (
            f"The weights were taken as counts, so {counted(sum(found.rows), 'row')} stand for "
            f"{found.observations:,.0f} independent observations. If they are survey weights, pass counts=False or "
            "--no-counts. Pass numbers of trials as trials. If they are counts, counts=True or --counts says so."
        )
        return Weights(), [remark] if counts is None and average > USUAL_COUNT else []
    if len(found.weight_ends) == 1 and not has_precisions:  # so they weigh nothing against each other
        return Weights(min(found.weight_ends)), []
    return Weights(average, are_counts=False, are_calibrated=False), []


def with_row_counts(column: Column, found: Profile) -> Column:
    """For weights under which the levels' shares are not those of the rows."""
    counts = found.labels.get(column.name)
    return column if counts is None else replace(column, rows=tuple(counts[level] for level in column.levels))
