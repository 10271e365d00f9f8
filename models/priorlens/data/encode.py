"""Stage 4: from clean columns to terms, and from clean parts to `Rows`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from priorlens.data.basis import MOST_DENSE_LEVELS
from priorlens.data.clean import MIN_ROWS, CleanTable
from priorlens.data.clean_profile import Profile
from priorlens.data.encoding import Column, Encoding
from priorlens.data.labels import EMPTY
from priorlens.data.names import label
from priorlens.data.partitions import Part
from priorlens.data.rows import PrecisionScale, Rows, WeightScale
from priorlens.data.rules import Rules
from priorlens.data.survey import Survey
from priorlens.data.target import TargetRule
from priorlens.errors import InputError
from priorlens.numerics.arrays import Vector, is_constant
from priorlens.wording import counted, quoted

# Whole weights that average more than this are as likely to be a survey's as to count rows.
USUAL_COUNT = 10


def encoding_of(
    table: CleanTable, survey: Survey, rules: Rules, weights: WeightScale, dates: Mapping[str, str]
) -> Encoding:
    profile, columns = table.profile, {}
    is_flat = is_constant(profile.lowest, profile.highest)
    for name, flat, value, missing in zip(
        profile.numeric, is_flat.tolist(), profile.highest.tolist(), profile.missing.tolist(), strict=True
    ):
        if flat and missing:  # a box that is ticked or left empty
            columns[name] = _category(name, {EMPTY: missing, label(value): sum(profile.rows) - missing}, rules)
        else:
            columns[name] = Column(name, flagged=missing > 0, dates=dates.get(name, ""))
    for name, counts in profile.level_counts.items():
        column = columns[name] = _category(name, profile.level_weights[name], rules)
        if name != rules.group and ("trials" in rules.names or not weights.are_counts):  # shares are not of the rows
            columns[name] = replace(column, rows=tuple(counts[level] for level in column.levels))
        if rules.additive and name != rules.group and len(column.levels) > MOST_DENSE_LEVELS:
            columns[name] = Column(name, category=columns[name])
    inputs = tuple(name for name in survey.kinds if name != rules.group)
    marks = [rules.notation.decimal] if rules.notation.decimal else [style.mark for style in survey.styles.values()]
    encoding = Encoding(
        tuple(columns[name] for name in inputs if name not in table.left_out),
        inputs,
        rules.named,
        tuple(rules.notation.missing),
        units={name: style.unit for name, style in survey.styles.items() if style.unit},
        decimal_comma="," in marks,
        log_offset=rules.log_offset,
        group=None if rules.group is None else columns[rules.group],
        ordered=rules.ordered,
    )
    if repeated := [term for term, count in Counter(encoding.terms).items() if count > 1]:
        raise InputError(f"{quoted(repeated)} is both a column and a term of another. Rename the column.")
    return encoding


def _category(name: str, weights: Mapping[str, float], rules: Rules) -> Column:
    levels, total = tuple(sorted(weights)), sum(weights.values())
    baseline = levels[0] if len(levels) == 2 and rules.intercept else None
    return Column(name, levels, tuple(weights[level] / total for level in levels), baseline)


def weight_scale(profile: Profile, counts: bool | None, has_precisions: bool) -> tuple[WeightScale, list[str]]:
    """Decide whether the weights count rows, with a note if that is in doubt. If not, they are made to average 1."""
    if counts is not None and not isinstance(counts, bool | np.bool_):
        raise InputError(f"counts says whether the weights count rows, so it is True, False or None, not {counts!r}.")
    average, are_whole = profile.observations / profile.trials, not any(each % 1 for each in profile.weight_ends)
    if counts or (counts is None and are_whole):
        if profile.observations < MIN_ROWS:
            raise InputError(
                f"The weights sum to {profile.observations:g}. As counts, their sum is the number of observations, and "
                f"a fit needs at least {MIN_ROWS}."
            )
        remark = (
            f"The weights were taken as counts, so {counted(sum(profile.rows), 'row')} stand for "
            f"{profile.observations:,.0f} independent observations. If they are survey weights, pass counts=False or "
            "--no-counts. Pass numbers of trials as trials. If they are counts, counts=True or --counts says so."
        )
        return WeightScale(), [remark] if counts is None and average > USUAL_COUNT else []
    if len(profile.weight_ends) == 1 and not has_precisions:  # so they weigh nothing against each other
        return WeightScale(min(profile.weight_ends)), []
    return WeightScale(average, are_counts=False, are_calibrated=False), []


def precision_scale(profile: Profile, rules: Rules) -> PrecisionScale:
    average = profile.weight / profile.observations if "precision" in rules.names else 1.0
    return PrecisionScale(average, 1.0) if rules.relative else PrecisionScale(1.0, average)


def encoded(
    encoding: Encoding, rule: TargetRule, weight_unit: float, precision_unit: float, event: float | None, part: Part
) -> Rows:
    """Turn a clean part into numbers. Given an `event`, y is 1 where the target has that value, and otherwise 0."""

    def reserved(role: str, usual: float) -> Vector:
        return np.array(part.reserved[role], float) if role in part.reserved else np.full(len(part.x), usual)

    y, group = reserved("target", np.nan), encoding.group
    if rule.counts and rule.integers:
        y = np.rint(y)
    elif event is not None:
        y = (y == event).astype(float)
    return Rows(
        encoding.matrix(part.x),
        y,
        reserved("weight", 1.0) / weight_unit,
        reserved("precision", 1.0) / precision_unit,
        reserved("offset", 0.0),
        np.zeros(len(y), np.intp) if group is None else group.codes(part.x[group.name]),
        np.array(part.reserved["place"], np.intp),
        reserved("trials", 1.0),
        rule.log_shift,
    )
