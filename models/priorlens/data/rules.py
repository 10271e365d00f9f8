"""What the user said about a table, which every stage follows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from priorlens.data.cells import Notation
from priorlens.data.target import TargetRule
from priorlens.errors import InputError


@dataclass(frozen=True)
class Rules:
    """Columns in `keep` are used whatever they look like. All are if `literal`, or if they are not `named`.

    Codes in `keep` are read as numbers, unless they are also in `use`: only chosen as predictors.
    The column `group` is read as labels, and is not a term. If `ordered`, the rows are in time order.
    For the `additive` prior, dates are numbers, and a category of many levels is one term that holds its code.
    `names` has what messages call the column in each reserved role. `relative` and `counts` are as in `Weighting`.
    """

    missing: str = "refuse"
    intercept: bool = True
    keep: Collection[str] = ()
    categorical: Collection[str] = ()
    literal: bool = False
    target: TargetRule = TargetRule()  # noqa: RUF009  (a NamedTuple cannot change)
    notation: Notation = field(default_factory=Notation)
    group: str | None = None
    ordered: bool = False
    log_offset: bool = False
    use: Collection[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    named: bool = True
    relative: bool = False
    counts: bool | None = None
    additive: bool = False

    def __post_init__(self) -> None:
        if self.group is not None:
            if self.ordered:
                raise InputError("group and ordered cannot be combined: AR(1) noise within groups is not supported.")
            object.__setattr__(self, "categorical", {*self.categorical, self.group})
        if self.missing not in ("refuse", "fill", "drop", "auto"):
            raise InputError(f'missing must be "refuse", "fill", "drop" or "auto", not {self.missing!r}.')

    @staticmethod
    def given(missing: str, intercept: bool, target: TargetRule, *keep: Sequence[str | int] | str) -> "Rules":
        """Build them from a public function's arguments. Each of `keep` is a column's name, or several."""
        names = [name for each in keep for name in ([each] if isinstance(each, str | int) else each)]
        return Rules(missing, intercept, frozenset(map(str, names)), target=target)

    @property
    def is_literal(self) -> bool:
        return self.literal or not self.named

    def judges(self, name: str) -> bool:
        """Whether this column may be left out, or read as labels, for what it looks like."""
        return not (self.is_literal or name in self.keep)


class Weighting(NamedTuple):
    """The caller's `weights`, `precisions`, `offset` and `trials`, unchecked.

    If `relative`, precisions are rescaled to average 1. `counts` says whether weights count rows; if it is None,
    whole numbers do.
    """

    weights: Any = None
    precisions: Any = None
    relative: bool = False
    offset: Any = None
    trials: Any = None
    counts: bool | None = None

    @property
    def by_role(self) -> dict[str, Any]:
        """Those that were given."""
        roles = {"weight": self.weights, "precision": self.precisions, "offset": self.offset, "trials": self.trials}
        return {role: values for role, values in roles.items() if values is not None}
