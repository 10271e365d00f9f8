"""An offset means one thing under the Normal likelihood, and another under a log link."""

import re
from collections.abc import Callable

import numpy as np

from priorlens.data.names import Names
from priorlens.data.rows import Rows
from priorlens.errors import InputError

# An offset is not taken for a log exposure if, as one, it leaves this many times the squared error.
CLEARLY_WORSE = 1.1


class LikelihoodNeededError(InputError):
    """The likelihood was left open, and the offset may not be meant for the Normal. The data may `imply` another."""

    def __init__(self, message: str, implied: str | None) -> None:
        super().__init__(message)
        self.implied = implied


def offset_column(wanted: str, names: Names) -> tuple[str, bool]:
    """The column that is meant by its name or by "log(name)", and whether its logarithm is wanted."""
    logged = None if names.get(wanted) else re.fullmatch(r"(?i)l(?:og|n)\((.+)\)", wanted)
    return names.require(logged[1] if logged else wanted), logged is not None


def under_implied_likelihood[T](read: Callable[[str], T], likelihood: str) -> T:
    """`read` under the likelihood of this name or, if that is left open, under the one that the offset implies."""
    try:
        return read(likelihood)
    except LikelihoodNeededError as needed:
        if needed.implied is None:
            raise
        return read(needed.implied)


def require_plain_offset(target: str, rows: Rows, is_logarithm: bool) -> None:
    """Before an offset is added to y itself. `is_logarithm` says that the user asked for one."""
    is_count = bool(rows.y.min() >= 0 and not np.any(rows.y % 1))
    if is_count:
        raise LikelihoodNeededError(
            f'The target "{target}" looks like a count, so an offset needs the likelihood to be named: "poisson" or '
            '"negative-binomial" if it is the logarithm of an exposure, or "normal" to add it to the target itself.',
            "poisson" if is_logarithm or _may_be_log_exposure(rows) else None,
        )
    if is_logarithm:
        raise LikelihoodNeededError(
            f'The offset is a logarithm, so the likelihood must be named: "log-normal" if "{target}" is in proportion '
            'to the exposure, or "normal" to add the logarithm to the target itself.',
            "log-normal" if rows.y.min() > 0 else None,
        )


def _may_be_log_exposure(rows: Rows) -> bool:
    exposure = np.exp(rows.offset - rows.offset.max())
    as_factor = np.mean((rows.y - exposure * rows.y.sum() / exposure.sum()) ** 2)
    return bool(as_factor < CLEARLY_WORSE * np.var(rows.y - rows.offset))
