"""What a target may hold, and a target of two values as 0 and 1."""

from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from priorlens.base.errors import InputError
from priorlens.base.names import Names, label, loose
from priorlens.base.wording import counted, quoted
from priorlens.numerics.arrays import Vector
from priorlens.terms.cells import Cells, Writing
from priorlens.terms.frames import Place
from priorlens.terms.labels import common_spellings, gaps_among, spelled


class TargetRule(NamedTuple):
    """Whether the target is read as numbers, as two classes, or as classes if it has two values.

    The `likelihood` of this name takes only `counts`, or only what has a logarithm once `log_shift` is added.
    Unless it `reduces` its rows to a factor, it must visit each.
    """

    reads: Literal["numbers", "classes", "either"] = "numbers"
    event: str | None = None
    likelihood: str = ""
    counts: bool = False
    log_shift: float | None = None
    reduces: bool = True

    def require_in_range(self, name: str, y: Vector, place: Place) -> None:
        """NaN is let through."""
        if self.counts:
            outside, needed = (y < 0) | (np.abs(y - np.rint(y)) > 1e-9), "counts: whole numbers, 0 or more"
            way_out = "For a rate, give the count, and the log of its exposure as the offset."
        elif self.log_shift is not None:
            outside, needed = y + self.log_shift <= 0, f"numbers above {0 - self.log_shift:g}"
            way_out = "Correct or remove such rows, or choose another likelihood."
        else:
            return
        if len(rows := np.flatnonzero(outside)):
            more = f", and is out of range in {counted(len(rows) - 1, 'more row')}" if len(rows) > 1 else ""
            raise InputError(
                f'The {self.likelihood} likelihood needs {needed}. The target "{name}" has {y[rows[0]]:.12g} in '
                f"{place(int(rows[0]))}{more}. {way_out}"
            )


class Labelled(NamedTuple):
    """The two labels in their order, and the position among them, or NaN, of each cell's text."""

    labels: list[str]
    codes: dict[str, float]


def labelled_target(name: str, counts: Counter[str], rule: TargetRule, writing: Writing) -> Labelled | None:
    """For a target of text. None if it holds numbers."""
    cells = Cells.sampled(counts, writing.missing)
    is_boolean = any(loose(text) in ("true", "false") for text in counts)
    if (cells.are_numbers or cells.absent.all() or (cells.unit and len(counts) > 2)) and not (
        is_boolean and rule.reads != "numbers"
    ):
        return None
    spelling, tally = {text: spelled(text) for text in counts}, Counter[str]()
    gaps = gaps_among(set(spelling.values()), writing.missing)
    for text, count in counts.items():
        tally[spelling[text]] += count * (spelling[text] not in gaps)
    renamed = common_spellings(name, +tally, True, writing.guessed)
    labels = sorted(
        (level for level in +tally if level not in renamed),
        key=lambda level: (loose(level) in ("yes", "true"), loose(level), level),
    )
    if rule.reads == "numbers" or len(labels) != 2:
        way_out = (
            "Two labels need the logistic likelihood, which fit, path and select over alpha have."
            if len(labels) == 2
            else "More than two classes cannot be fitted."
        )
        if len(labels) < 2:
            raise InputError(
                f'The target "{name}" is constant ({quoted(labels)} in every row), so there is nothing to explain.'
            )
        raise InputError(
            f'The target "{name}" must hold numbers, but has {len(labels):,} labels: {quoted(labels, 5)}. {way_out}'
        )
    codes = {
        text: float(labels.index(renamed.get(level, level))) for text, level in spelling.items() if level not in gaps
    }
    return Labelled(labels, codes)


def classes_of(
    name: str, values: Collection[float], labelled: Labelled | None, rule: TargetRule
) -> tuple[tuple[str, str], float] | None:
    """The other label and the event's, and the value that is the event; or None if the target stays numbers.

    `values` are the target's different values, or at least three of them.
    """
    if rule.reads == "numbers" or len(values) != 2:
        if rule.reads == "classes":
            shown = quoted(map(label, sorted(values)[:3]))
            raise InputError(
                f'The logistic likelihood needs a target of two values, but "{name}" has {shown}, at least.'
            )
        return None
    labels = list(map(label, sorted(values))) if labelled is None else labelled.labels
    event = labels[1] if rule.event is None else Names(labels).get(spelled(rule.event))
    if event is None:
        raise InputError(f'The event "{rule.event}" is not a value of "{name}", which has {quoted(labels)}.')
    return (labels[1 - labels.index(event)], event), sorted(values)[labels.index(event)]
