"""What the receiver of a report reads first, in their own words. Each line is worded from this run's numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.numbers import is_symbol
from priorlens.evaluation.sensitivity import CONFLICT, DECIDES
from priorlens.findings.conclusions import credible_sets, is_flattered, scored_rows
from priorlens.findings.records import Conclusion
from priorlens.findings.sizes import Change, Interval
from priorlens.fitting.result import Result
from priorlens.wording import counted, level_name, listed, printable, rounded

MOST_NAMED, LONGEST_NAME = 3, 40
SHAPES = {"higher": "is higher with", "lower": "is lower with", "curved": "curves with", "differs": "differs by"}
# What each failed check means for the reader. {} is for the columns that it names.
FAULTS = {
    "binary": "The target has only two values, which this model does not allow for: treat its intervals as rough.",
    "shape": "The errors do not have the shape that the model assumes, so the interval for a single row may be off.",
    "dispersion": "The counts do not vary as much as the model assumes, or vary more, so its intervals may be off.",
    "rows": "A few rows decide the effect of {}: check those rows before relying on it.",
    "shared": "Rows with the same {} are more alike than the model allows, so its intervals may be too narrow.",
    "serial": "Neighbouring rows are related in a way that the model misses, so its intervals may be off.",
    "spread": "Some rows are noisier than others, so the interval for a single row may be too wide or too narrow.",
    "curve": "The model misses a curve, so its predictions are too high for some rows and too low for others.",
    "calibration": "Its probabilities do not match how often the event happens, so use them only to rank rows.",
}
MARKS = {DECIDES: "The prior decides this, more than the data.", CONFLICT: "The prior and the data may conflict here."}


class Line(NamedTuple):
    """A column's size: "age", "from 40 to 60", "3.1 more", "90% interval 2.0 to 4.2", and any remark."""

    column: str
    range: str
    size: str
    interval: str
    remark: str

    def __str__(self) -> str:
        return f"{self.column}, {self.range}: {self.size} ({self.interval}). {self.remark}".strip()


class FirstScreen(NamedTuple):
    """`alarms` say why something cannot be trusted. `verdict` is that of the checks that passed."""

    alarms: list[str]
    sentence: str
    lines: list[Line]
    aside: str
    accuracy: str
    faults: list[str]
    notes: list[str]
    verdict: str

    @property
    def texts(self) -> list[str]:
        """All but the alarms."""
        parts = [
            self.sentence,
            *map(str, self.lines),
            self.aside,
            self.accuracy,
            *self.faults,
            *self.notes,
            self.verdict,
        ]
        return [text for text in parts if text]


def first_screen(found: Conclusion, fits: Sequence[Result], level: float) -> FirstScreen:
    """`fits` are all that were made, the leader too, with their checks. Of an unconverged one nothing is said."""
    unsound = [fit for fit in fits if not fit.converged]
    alarms = [
        f"Sampling did not converge for {listed([_name(fit) for fit in unsound])}: {fit.posterior.problems}. No "
        "conclusions are drawn from that. Do not rely on its intervals: ask for more draws, or more thinning."
        for fit in unsound[-1:]
    ]
    alarms += [
        f"The check failed for {_name(fit)}: {fit.check.failures}. Its most probable estimate is not confirmed."
        for fit in fits
        if fit.check and not fit.check.agrees
    ]
    lines = [_line(found, change, level) for change in found.sizes.leading]
    notes = list(dict.fromkeys(note for fit in fits for note in fit.notes))
    return FirstScreen(
        alarms, _sentence(found), lines, _aside(found), _accuracy(found), _faults(found), notes, _verdict(fits)
    )


def _name(fit: Result) -> str:
    return "the additive model" if fit.basis else fit.settings.prior.label


def short(name: object) -> str:
    return printable(str(name), LONGEST_NAME)


def _sentence(found: Conclusion) -> str:
    fit, named = found.leader, dict(list(found.drivers.named.items())[:MOST_NAMED])
    if not fit.converged or fit.unit == 0 or fit.training.data.leak:
        return ""
    target = fit.settings.likelihood.mean_name(short(fit.target))
    if not named:
        return f"No single column has an effect on {target} that the data make clear."
    parts: list[str] = []
    for shape in dict.fromkeys(named.values()):
        verb = SHAPES[shape].removeprefix("is ") if parts and parts[-1].startswith("is ") else SHAPES[shape]
        parts.append(f"{verb} {listed([short(name) for name, each in named.items() if each == shape])}")
    said = f"{', '.join(parts[:-1])}, and {parts[-1]}" if len(parts) > 1 else parts[0]
    return f"{f'T{target[1:]}' if fit.likelihood == 'logistic' else target} {said}."


def _line(found: Conclusion, change: Change, level: float) -> Line:
    fit, shape, remarks = found.leader, found.drivers.named.get(change.column), []
    if change.odds_ratio is not None:
        ratio, ends = ratio_cells(change.odds_ratio)
        against = f" against {short(change.first)}" if isinstance(change.first, str) else ""
        remarks.append(f"Odds ratio {ratio}{against} ({ends}).")
    if shape == "curved":
        remarks.append("That is the widest part of a curve that turns.")
    if shape == "differs" and not isinstance(change.first, str):
        remarks.append("That is its widest change, and it follows no simple trend.")
    if shape is None:
        remarks.append("It has its own prior, and is not clear.")
    remarks.append(MARKS.get(found.sizes.sensitivity["diagnosis"][change.column], ""))
    size, interval = _more_or_less(fit, change.difference)
    return Line(
        short(change.column),
        range_of(fit, change),
        size,
        f"{level_name(level)} interval {interval}",
        " ".join(remarks).strip(),
    )


def range_of(fit: Result, change: Change) -> str:
    if isinstance(change.first, str):
        return f"{short(change.second)} against {short(change.first)}"
    unit = fit.encoding.units.get(change.column, "")
    if unit == "%":
        change = change._replace(first=100 * change.first, second=100 * change.second)
    first, second = (_value(each, change) for each in (change.first, change.second))
    return f"from {_with_unit(first, unit) if is_symbol(unit) or unit == '%' else first} to {_with_unit(second, unit)}"


def _value(value: Any, change: Change) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}" if change.second - change.first > pd.Timedelta(days=3) else f"{value:%Y-%m-%d %H:%M}"
    may_be_year = 1800 <= change.first <= change.second <= 2100
    digits = 3 + max(int(np.log10(abs(value) / (change.second - change.first or 1.0) or 1.0)), 0)
    text = f"{float(f'{value:.{digits}g}'):{'' if may_be_year else ','}.15g}"
    return text.replace("-", "−")


def _with_unit(text: str, unit: str) -> str:
    if unit in ("$", "£", "¥", "₩"):
        return f"−{unit}{text[1:]}" if text.startswith("−") else unit + text
    return f"{text}{'' if unit in ('', '%') else ' '}{unit}"


def is_in_points(fit: Result) -> bool:
    """Whether the expected target is a share, so that changes in it are told in percentage points."""
    return fit.likelihood == "logistic" or fit.encoding.units.get(fit.target) == "%"


def amount(fit: Result, text: str) -> str:
    """A change in the target, from its number in `difference_cells`."""
    if is_in_points(fit):
        return f"{text} {'point' if text == '1' else 'points'}"
    return _with_unit(text, fit.encoding.units.get(fit.target, ""))


def difference_cells(fit: Result, found: Interval) -> list[str]:
    """Its middle and its ends, in the target's units or in percentage points."""
    factor = 100 if is_in_points(fit) else 1
    return [rounded(factor * each, factor * (found.upper - found.lower) / 6) for each in found]


def ratio_cells(found: Interval) -> tuple[str, str]:
    def cell(ratio: float) -> str:
        if not 1e-6 <= ratio <= 1e6:
            return "over a million" if ratio > 1 else "under a millionth"
        return rounded(ratio, min(ratio / 3, (found.upper - found.lower) / 4))

    return cell(found.middle), f"{cell(found.lower)} to {cell(found.upper)}"


def _more_or_less(fit: Result, found: Interval) -> tuple[str, str]:
    middle, lower, upper = (each.lstrip("−") for each in difference_cells(fit, found))
    size = f"{amount(fit, middle)} {'more' if found.middle > 0 else 'less'}"
    if fit.likelihood == "logistic":
        size += " likely"
    if found.lower < 0 < found.upper and "0" not in (lower, upper):
        return size, f"{lower} less to {upper} more"
    return size, f"{lower} to {upper}" if found.middle > 0 else f"{upper} to {lower}"


def _aside(found: Conclusion) -> str:
    fit, others = found.leader, len(found.drivers.named.keys() - {each.column for each in found.sizes.leading})
    if not found.sizes.leading:
        return credible_sets(found, 1)
    what = (
        "The points are percentage points"
        if is_in_points(fit)
        else f"These are changes in the average {short(fit.target)}"
    )
    held = ", with the other columns held equal" if len(fit.encoding.columns) > 1 else ""
    text = f"{what}{held}. They need not be causes."
    return (
        f"{text} {counted(others, 'more column')} clearly {'matters' if others == 1 else 'matter'} too."
        if others
        else text
    )


def _accuracy(found: Conclusion) -> str:
    if found.accuracy is None:
        return ""
    fit, (measure, *scores) = found.leader, found.accuracy
    if measure == "auc":
        model, guessing, lasso = (f"{each:.2f}" for each in scores)
        text = f"the model's AUC is {model}: the chance that it ranks a row with the event above one without"
        text += f". Guessing gives {guessing}"
    else:
        factor = 100 if is_in_points(fit) else 1
        model, guessing, lasso = (amount(fit, rounded(factor * each, factor * each / 100)) for each in scores)
        text = f"the model's typical error (RMSE) is {model}. Guessing the average gives {guessing}"
    sign = -1 if measure == "auc" else 1
    if not np.isnan(scores[2]):
        text += f", and the cross-validated Lasso {lasso}"
        text += ", which is better" if lasso != model and sign * scores[2] < sign * scores[0] else ""
    text = f"On {scored_rows(fit)}, {text}."
    if found.scores and not found.scores.converged:
        text += " The model's figure is rough, since not all its refits converged."
    if sign * scores[0] >= sign * scores[1]:
        text += " So it does no better than guessing."
    return f"{text} New data may fare worse, since these rows are not independent." if is_flattered(found) else text


def _faults(found: Conclusion) -> list[str]:
    """Rows that decide a term are spoken of only if its column is."""
    if (check := found.model_check) is None:
        return []
    shown = {each.column for each in found.sizes.leading}
    terms = {term: column.name for column, _ in found.leader.own_terms for term in column.terms}
    named = {
        "rows": [term for term in check.deciding if not shown or terms.get(term) in shown],
        "shared": list(check.shared),
    }
    faults = [key for key in check.problems if named.get(key, True)]
    return [FAULTS[key].format(listed([short(name) for name in named.get(key, [])], 2)) for key in faults]


def _verdict(fits: Sequence[Result]) -> str:
    if not (passed := [fit for fit in fits if fit.check and fit.check.agrees]):
        return ""
    return (
        f"The check passed for {listed(list(map(_name, passed)))}: an independent solver agrees with PyMC's estimate."
    )
