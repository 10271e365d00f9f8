"""What a target may hold, and a target of two values as 0 and 1, and the likelihood that an offset implies."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np

from priorlens.data.cells import Cells, Notation
from priorlens.data.frames import Place
from priorlens.data.labels import common_spellings, missing_levels, spelled, spelled_levels
from priorlens.data.names import Names, label, loose
from priorlens.data.numbers import read_number
from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask, Vector, is_constant
from priorlens.wording import counted, quoted

# An offset is not taken for a log exposure if, as one, it leaves this many times the squared error.
CLEARLY_WORSE = 1.1


class TargetRule(NamedTuple):
    """Whether the target is read as numbers, as two classes, as classes if it has two values, or as successes.

    The `likelihood` of this name takes only `counts`, which may have to be `integers`, or only what has a logarithm
    once `log_shift` is added. Unless it `reduces` its rows to a factor, it must visit each.
    If `may_imply`, an offset that suits another likelihood than the Normal chooses that one, in place of an error.
    """

    reads: Literal["numbers", "classes", "either", "successes"] = "numbers"
    event: str | None = None
    likelihood: str = ""
    counts: bool = False
    log_shift: float | None = None
    reduces: bool = True
    integers: bool = True
    may_imply: bool = False

    def require_in_range(self, name: str, y: Vector, place: Place) -> None:
        """Refuse a value that the likelihood cannot give. NaN is let through."""
        if self.counts:
            outside, needed = (y < 0) | (self.integers & _is_fractional(y)), "counts: whole numbers, 0 or more"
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


POISSON_RULE = TargetRule(likelihood="poisson", counts=True, reduces=False)
LOG_NORMAL_RULE = TargetRule(likelihood="log-normal", log_shift=0.0)


def rule_beside_offset(name: str, rule: TargetRule, y: Vector, offset: Vector, is_logarithm: bool) -> TargetRule:
    """Settle an open likelihood: an offset is added to y under the Normal, and to its logarithm under a log link.

    `is_logarithm` says that the user asked for the logarithm of a column.
    """
    if y.min() >= 0 and not np.any(y % 1):
        if rule.may_imply and (is_logarithm or _may_be_log_exposure(y, offset)):
            return POISSON_RULE
        raise InputError(
            f'The target "{name}" looks like a count, so an offset needs the likelihood to be named: "poisson" or '
            '"negative-binomial" if it is the logarithm of an exposure, or "normal" to add it to the target itself.'
        )
    if is_logarithm:
        if rule.may_imply and y.min() > 0:
            return LOG_NORMAL_RULE
        raise InputError(
            f'The offset is a logarithm, so the likelihood must be named: "log-normal" if "{name}" is in proportion '
            'to the exposure, or "normal" to add the logarithm to the target itself.'
        )
    return rule


def _may_be_log_exposure(y: Vector, offset: Vector) -> bool:
    exposure = np.exp(offset - offset.max())
    as_factor = np.mean((y - exposure * y.sum() / exposure.sum()) ** 2)
    return bool(as_factor < CLEARLY_WORSE * np.var(y - offset))


def shares_of_successes(names: Mapping[str, str], successes: Vector, trials: Vector, place: Place) -> Vector:
    """Check the successes, and divide them by the trials. NaN is let through, and a row of no trials gets 0."""
    target, column = names["target"], names["trials"]
    if len(rows := np.flatnonzero((trials < 0) | _is_fractional(trials))):
        raise InputError(f'"{column}" must count trials, but has {trials[rows[0]]:.12g} in {place(int(rows[0]))}.')
    if len(rows := np.flatnonzero((successes < 0) | _is_fractional(successes))):
        raise InputError(
            f'With trials, the target "{target}" must count successes, but has {successes[rows[0]]:.12g} in '
            f"{place(int(rows[0]))}. If it is a proportion, multiply it by the number of trials."
        )
    successes, trials = np.rint(successes), np.rint(trials)
    if len(rows := np.flatnonzero(successes > trials)):
        raise InputError(
            f'The target "{target}" has {successes[rows[0]]:.0f} successes in {place(int(rows[0]))}, but "{column}" '
            f"has only {trials[rows[0]]:.0f} trials. Correct that row."
        )
    return np.asarray(successes / np.maximum(trials, 1.0))


def _is_fractional(values: Vector) -> Mask:
    return np.asarray(np.abs(values - np.rint(values)) > 1e-9 * np.maximum(np.abs(values), 1.0))


class LabelledTarget(NamedTuple):
    """The two labels in their order, and the position among them, or NaN, of each cell's text."""

    labels: list[str]
    codes: dict[str, float]


def labelled_target(name: str, counts: Counter[str], rule: TargetRule, notation: Notation) -> LabelledTarget | None:
    """Find the two labels of a target of text, from the counts of its cells. None if it holds numbers."""
    cells = Cells.sampled(counts, notation.missing)
    is_boolean = any(loose(text) in ("true", "false") for text in counts)
    takes_labels = rule.reads in ("classes", "either")
    are_numbers = cells.are_numbers or cells.missing.all() or (cells.unit and len(counts) > 2)
    if are_numbers and not (is_boolean and takes_labels):
        return None
    spelling, level_counts = spelled_levels(counts)
    missing = missing_levels(level_counts, notation.missing)
    present = +Counter({level: count for level, count in level_counts.items() if level not in missing})
    renamed = common_spellings(name, present, True, notation.guessed)
    labels = sorted(present.keys() - renamed, key=lambda level: (loose(level) in ("yes", "true"), loose(level), level))
    if len(labels) < 2:
        raise InputError(
            f'The target "{name}" is constant ({quoted(labels)} in every row), so there is nothing to explain.'
        )
    if not takes_labels or (len(labels) > 2 and rule.event is None):
        way_out = "Labels need the logistic likelihood, which fit, path and select over alpha have."
        if rule.reads == "successes":
            way_out = "With trials it counts the successes."
        elif takes_labels:
            way_out = f'To fit one against the rest, name it: --event "{labels[0]}" or, in Python, event=.'
        raise InputError(
            f'The target "{name}" must hold numbers{" or two labels" if takes_labels else ""}, but has '
            f"{len(labels):,} labels: {quoted(labels, 5)}. {way_out}"
        )
    levels = {text: renamed.get(level, level) for text, level in spelling.items() if level not in missing}
    if len(labels) > 2:
        event = _event_among(name, labels, rule.event)
        return LabelledTarget([f"not {event}", event], {text: float(level == event) for text, level in levels.items()})
    return LabelledTarget(labels, {text: float(labels.index(level)) for text, level in levels.items()})


def classes_of(
    name: str, values: Collection[float], labelled: LabelledTarget | None, rule: TargetRule
) -> tuple[tuple[str, str] | None, float | None]:
    """The other label and the event's, and the value that is the event. Both are None if the target stays numbers.

    `values` are the target's different values, or at least three of them. Shares of successes need no recoding.
    """
    if is_constant(min(values), max(values)):
        raise InputError(
            f'The target "{name}" is constant ({min(values):g} in every row), so there is nothing to explain.'
        )
    if rule.reads == "successes":
        return ("failure", "success"), None
    if rule.reads == "numbers" or (rule.reads == "either" and len(values) != 2):
        return None, None
    if len(values) == 2:
        labels = list(map(label, sorted(values))) if labelled is None else labelled.labels
        event = labels[1] if rule.event is None else _event_among(name, labels, rule.event)
        return (labels[1 - labels.index(event)], event), sorted(values)[labels.index(event)]
    number = read_number(rule.event or "").with_point
    if np.isnan(number):
        raise InputError(
            f'The logistic likelihood needs a target of two values, but "{name}" has '
            f"{quoted(map(label, sorted(values)[:3]))}, at least. Name one as the event, to fit it against the "
            "rest; or, if it counts successes, give the trials."
        )
    return (f"not {label(number)}", label(number)), number


def _event_among(name: str, labels: list[str], wanted: str | None) -> str:
    event = Names(labels).get(spelled(wanted or ""))
    if event is None:
        raise InputError(f'The event "{wanted}" is not a value of "{name}", which has {quoted(labels)}.')
    return event
