"""What each column is for: what the user said, and what names and values suggest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from priorlens.base.arrays import Vector
from priorlens.base.errors import InputError, listed
from priorlens.data.labels import why_not_a_category
from priorlens.tables.names import Names

_NAMES_AN_ID = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z](Id|ID)")
_NAMES_A_COUNTER = re.compile(r"(?i)index|idx|row([ _.]?(names?|num(ber)?))?|no\.?|nr\.?|#|unnamed: \d+|번호|순번")
_NAMES_A_DATE = re.compile(r"(?i)(.*[ _.-])?(date|datum|timestamp|날짜|일자)([ _.-].*)?")


@dataclass(frozen=True)
class Roles:
    """With `use`, only those columns are predictors. `groups` is a column that keeps rows in one fold."""

    target: str
    use: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    groups: str | None = None
    precisions: str | None = None
    relative: bool = False

    @property
    def numeric(self) -> list[str]:
        """The columns that must be numbers, and are not predictors."""
        return [name for name in (self.target, self.weights, self.precisions) if name]

    @property
    def reserved(self) -> list[str]:
        return [*self.numeric, *([self.groups] if self.groups else [])]

    def spelled_as(self, names: Names) -> "Roles":
        """These roles, with each name as the file has it."""
        target = names.require(self.target)
        weights, groups, precisions = (
            name and names.require(name) for name in (self.weights, self.groups, self.precisions)
        )
        use, drop, categorical = ([*map(names.require, given)] for given in (self.use, self.drop, self.categorical))
        roles = Roles(
            target, use, drop, [*categorical, *([groups] if groups else [])], weights, groups, precisions, self.relative
        )
        for name in roles.reserved:
            if name in drop or roles.reserved.count(name) > 1 or (name in roles.numeric and name in categorical):
                raise InputError(f'"{name}" is given two roles, and can have only one.')
        return roles

    def excluded(self, names: Sequence[str]) -> dict[str, str]:
        drop, kept = set(self.drop), {*self.use, *self.reserved}
        unused = {name: "it was not among the columns asked for" for name in names if self.use and name not in kept}
        return unused | {name: "it was named with --drop" for name in names if name in drop}

    def names_an_id(self, name: str) -> bool:
        return bool(_NAMES_AN_ID.fullmatch(name)) and name not in self.use and name not in self.numeric

    def why_not_a_term(self, name: str, values: Vector, intercept: bool) -> str:
        """For a column of numbers, or "" if it should be used."""
        present = values[~np.isnan(values)]
        if name in self.numeric or np.isinf(present).any():
            return ""
        if len(present) == 0:
            return "it is empty"
        if present.min() == present.max() and intercept:
            return "it is constant"
        if name in self.use:
            return ""
        # pandas's old index stays a row's own number when the rows are shuffled.
        ordered = np.sort(present) if name.lower().startswith("unnamed") else present
        if _NAMES_A_COUNTER.fullmatch(name) and np.all(np.diff(ordered) >= 1) and not np.any(present % 1):
            return "it holds identifiers"
        return "it holds dates" if _NAMES_A_DATE.fullmatch(name) and present.min() > 20_000 else ""

    def why_not_a_factor(self, name: str, distinct: Sequence[str], count: int, typed: bool) -> str:
        """For a column of labels. It is `typed` if the file itself calls it categorical."""
        if len(distinct) < 2 and name != self.groups:
            return "it is constant" if count else "it is empty"
        reason = "" if typed or name in self.categorical else why_not_a_category(distinct, count)
        return reason and f"it holds {reason}"


@dataclass(frozen=True)
class Source:
    """Where the training data came from. `missing` counts the missing values of each column that had any."""

    name: str
    form: str
    rows_read: int
    rows_used: int
    missing: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()


def require_most_rows(read: int, lost: int, missing: dict[str, int]) -> None:
    if 2 * lost > read:
        worst = sorted(missing, key=lambda name: -missing[name])
        raise InputError(
            f"Leaving out incomplete rows would lose {lost:,} of {read:,}. Values are missing in "
            + listed([f'"{name}" ({missing[name]:,})' for name in worst])
            + ". Leave out the worst columns with --drop, or fill them in."
        )
