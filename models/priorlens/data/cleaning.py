"""From a table to its usable rows and their encoding, with an account of all that was left out or filled."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.cells import MOST_LABELS, Style, distinct_texts, numbers_in, stray_cell, text_counts
from priorlens.data.encoding import Column, Encoding
from priorlens.data.frames import missing_value, place_in, require_finite
from priorlens.data.labels import EMPTY, NAN, gaps_among, why_not_a_category
from priorlens.data.names import label
from priorlens.data.partitions import Part, Parts
from priorlens.data.profile import Profile, merged, profile
from priorlens.data.read_body import bare_numbers, plain_numbers
from priorlens.data.roles import Plan, Rules, kinds_of, plan_for, why_not_a_term
from priorlens.data.summaries import summaries_in
from priorlens.data.target import Labelled, labelled_target, shares_of_successes
from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask, Vector, is_constant
from priorlens.wording import counted, listed, quoted

MIN_ROWS = 3
# With missing="auto", incomplete rows are left out up to this share.
FEW = 0.05
# A column with more gaps than this is left out. Labels need no filling, so they stay if this many rows have one.
MOSTLY, ENOUGH_LABELS = 0.9, 30
TARGET = "\0"  # among the surveyed columns, where its own name might be a predictor's too
NUMERIC_ROLES = ("target", "weight", "precision", "offset", "trials")


@dataclass(frozen=True)
class Account:
    """`lost` counts the rows without a target or a weight, and `gaps` the missing values of each predictor.

    Those were `filled`, or else their rows were left out.
    """

    rows_read: int = 0
    rows_used: int = 0
    lost: dict[str, int] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    filled: bool = False
    notes: tuple[str, ...] = ()


class Usable(NamedTuple):
    parts: Parts[Part]
    profile: Profile
    encoding: Encoding
    left_out: dict[str, str]
    account: Account
    labelled: Labelled | None


class Survey(NamedTuple):
    rows: int
    kinds: dict[str, str]
    texts: dict[str, Counter[str]]


def usable_rows(parts: Parts[Part], names: Mapping[str, str], named: bool, rules: Rules) -> Usable:
    """`names` has the name of the column in each reserved role."""
    notes = []
    if not parts.lazy and (summaries := summaries_in(parts.items[0], rules)).any():
        where = listed([place_in(parts.items[0].x)(int(row)) for row in np.flatnonzero(summaries)], 5)
        notes.append(f"Skipped {counted(int(summaries.sum()), 'row')} of totals or other summaries: {where}.")
        parts = parts.map(partial(_without, summaries))
    survey = _merged_surveys(parts.collect(partial(_survey, names, rules)))
    inputs, read = list(survey.kinds), survey.rows
    labelled = (
        labelled_target(names["target"], survey.texts[TARGET], rules.target, rules.writing)
        if TARGET in survey.texts
        else None
    )
    texts = {
        names["target"] if name == TARGET else name: counts
        for name, counts in survey.texts.items()
        if name != TARGET or not labelled
    }
    numeric = [name for name in texts if name not in survey.kinds]
    plan = plan_for(survey.kinds | dict.fromkeys(numeric, "text"), texts, numeric, read, rules)
    if labelled:
        parts = parts.map(partial(_coded, labelled))
    notes += plan.notes
    parts = parts.map(partial(_typed, plan, names, rules))
    found = merged(parts.collect(partial(profile, not rules.literal)))
    if (rows := sum(found.rows)) == 0 < read:
        if found.lost:
            raise InputError(f"Too few rows: every row lacks a value in {quoted(found.lost)}. Fill them in.")
        raise InputError("Every weight or number of trials is zero, so no row is left to fit.")
    require_rows(rows)
    wholes = found.wholes
    blanks = {name: gaps_among(counts, rules.writing.missing) for name, counts in found.labels.items()}
    gaps = dict(zip(found.numeric, map(int, found.gaps), strict=True))
    gaps |= {name: sum(found.labels[name][level] for level in levels) for name, levels in blanks.items()}
    left_out = plan.left_out | _unusable(found, survey.kinds, gaps, blanks, rules)
    gaps, lost = {name: gaps[name] for name in inputs if name not in left_out and gaps[name]}, found.lost
    if rules.missing == "refuse":
        if refused := [name for name in gaps if name not in blanks or NAN in blanks[name]]:
            parts.collect(partial(_refuse_gaps, refused))
        gaps = {}
    elif gaps and rules.missing != "fill":
        complete = parts.map(partial(_complete, {name: blanks.get(name) for name in gaps}))
        remaining = merged(complete.collect(partial(profile, False)))
        if rules.missing == "drop" or rows - sum(remaining.rows) <= FEW * rows:
            parts, found = complete, remaining
            require_rows(sum(found.rows))

    columns, constant = _columns(found, [name for name in inputs if name not in left_out], rules.intercept)
    left_out |= dict.fromkeys(constant, "it is constant")
    left_out = {name: left_out[name] for name in inputs if name in left_out}
    group = next((column for column in columns if column.name == rules.group), None)
    if rules.group is not None:
        if group is None:
            raise InputError(f'"{rules.group}" cannot be the group: {left_out[rules.group]}.')
        columns = tuple(column for column in columns if column is not group)
        inputs.remove(rules.group)
    if not columns:
        reasons = "".join(f' "{name}" is left out: {why}.' for name, why in list(left_out.items())[:5])
        raise InputError(f"No column is left to predict from.{reasons}")
    # These are the days of the years 2000 to 2040, as a spreadsheet counts them. Amounts can look the same.
    serial = (found.lowest > 36_525) & (found.highest < 51_502) & (rows > 10)
    for name in (found.numeric[j] for j in np.flatnonzero(serial)):
        if name in wholes and name not in left_out and rules.judges(name):
            notes.append(f'"{name}" is used as a number, but looks like spreadsheet dates. If so, drop it.')
    units = {name: style.unit for name, style in plan.styles.items() if style.unit and name in survey.kinds}
    marks = [rules.writing.decimal] if rules.writing.decimal else [style.mark for style in plan.styles.values()]
    encoding = Encoding(
        columns,
        tuple(inputs),
        named,
        tuple(rules.writing.missing),
        units,
        "," in marks,
        log_offset=rules.log_offset,
        group=group,
        ordered=rules.ordered,
    )
    if repeated := [term for term, count in Counter(encoding.terms).items() if count > 1]:
        raise InputError(f"{quoted(repeated)} is both a column and a term of another. Rename the column.")
    account = Account(read, sum(found.rows), dict(lost), gaps, bool(gaps) and sum(found.rows) == rows, tuple(notes))
    return Usable(parts, found, encoding, left_out, account, labelled)


def require_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise InputError(f"Too few rows: {count} can be used, and a fit needs at least {MIN_ROWS}.")


def _without(summaries: Mask, part: Part) -> Part:
    """The other rows. A column that was text only for a label such as "Total" becomes numbers."""
    rest, numbers = part.take(~summaries), {}
    for name, column in part.x.select_dtypes("string").items():
        if plain_numbers(column[summaries]) is None and (bare := bare_numbers(rest.x[name])) and not bare.doubtful:
            numbers[str(name)] = bare.values
    return rest._replace(x=rest.x.assign(**numbers))


def _survey(names: Mapping[str, str], rules: Rules, part: Part) -> Survey:
    kinds = kinds_of(part.x)
    texts = {name: text_counts(part.x[name]) for name, kind in kinds.items() if rules.may_be_labels(name, kind)}
    for role, kind in kinds_of(part.reserved).items():
        is_boolean = role == "target" and pd.api.types.infer_dtype(part.reserved[role]) == "boolean"
        if role in NUMERIC_ROLES and (kind != "number" or is_boolean):
            if kind in ("date", "other"):
                raise InputError(
                    f'"{names[role]}" must hold numbers, but holds {"dates" if kind == "date" else "other things"}.'
                )
            texts[TARGET if role == "target" else names[role]] = text_counts(part.reserved[role])
    return Survey(len(part.x), kinds, texts)


def _merged_surveys(surveys: list[Survey]) -> Survey:
    first, *others = [survey for survey in surveys if survey.rows] or surveys
    for other in others:
        for name in (first.kinds | other.kinds) if first.kinds != other.kinds else ():
            if first.kinds.get(name) != other.kinds.get(name):
                raise InputError(f'Column "{name}" is absent, or of another type, in some partitions.')
        for name, counts in other.texts.items():
            if len(first.texts[name]) < MOST_LABELS:
                first.texts[name].update(counts)
    return first._replace(rows=sum(survey.rows for survey in surveys))


def _coded(labelled: Labelled, part: Part) -> Part:
    texts, codes = distinct_texts(part.reserved["target"])
    return part._replace(
        reserved=part.reserved.assign(target=np.array([labelled.codes.get(text, np.nan) for text in texts])[codes])
    )


def _typed(plan: Plan, names: Mapping[str, str], rules: Rules, part: Part) -> Part:
    """Each column as numbers or as a category, without the rows that lack a target or weigh nothing."""
    place, own, faults = place_in(part.x), rules.writing.missing, []
    usable, lost = np.ones(len(part.x), dtype=bool), Counter[str]()

    def numbers(name: str, cells: pd.Series) -> Vector:
        style = plan.styles.get(name, Style())
        values, strays = numbers_in(cells, style, own)
        if len(rows := np.flatnonzero(strays & usable)):
            stray = stray_cell(name, style, str(cells.iloc[rows[0]]), place(int(rows[0])), len(rows) - 1)
            faults.append(
                f"{stray} Correct that cell, or name it with --missing, or the column with --drop or --categorical."
            )
        return values

    reserved = {role: cells.to_numpy() for role, cells in part.reserved.items() if role not in NUMERIC_ROLES}
    for role in (role for role in NUMERIC_ROLES if role in part.reserved):
        values = reserved[role] = numbers(names[role], part.reserved[role])
        subject = {"target": f'The target "{names[role]}"', "trials": "The number of trials"}.get(role, f"The {role}")
        require_finite(values[:, None], [subject], place, gaps=rules.missing != "refuse")
        is_weight = role in ("weight", "precision")
        if is_weight and (values < 0).any():
            raise InputError(f"{subject} in {place(int(np.argmax(values < 0)))} is negative.")
        if role == "offset" and rules.log_offset:
            if len(rows := np.flatnonzero(usable & (values <= 0))):
                value, where = values[rows[0]], place(int(rows[0]))
                raise InputError(f'"{names[role]}" has {value:g} in {where}, and an exposure must be positive.')
            values = reserved[role] = np.log(np.where(usable, values, np.nan))
        lost[names[role]] += int(np.sum(np.isnan(values) & usable))
        usable &= values > 0 if is_weight else ~np.isnan(values)
    rules.target.require_in_range(names["target"], np.where(usable, reserved["target"], np.nan), place)
    if "trials" in reserved:
        successes, trials = (np.where(usable, reserved[role], np.nan) for role in ("target", "trials"))
        reserved["target"], reserved["trials"] = shares_of_successes(names, successes, trials, place), np.rint(trials)
        reserved["weight"] = reserved.get("weight", 1.0) * reserved["trials"]
        usable &= reserved["trials"] > 0
    typed: dict[str, Any] = {}
    for name, dtype in zip(part.x.columns.tolist(), part.x.dtypes, strict=True):
        if name in plan.spellings:
            texts, codes = distinct_texts(part.x[name])
            spelling = [plan.spellings[name].get(text, EMPTY) for text in texts]
            levels, order = np.unique(
                np.array([*spelling[:-1], NAN if rules.missing == "refuse" else EMPTY], object), return_inverse=True
            )
            typed[name] = pd.Categorical.from_codes(order[codes], levels)
        elif name not in plan.left_out and (own or dtype.kind not in "biuf"):
            typed[name] = numbers(name, part.x[name])
    x = part.x
    if typed or plan.left_out:
        kept = [name for name in x.columns.tolist() if name not in typed and name not in plan.left_out]
        x = pd.concat([x[kept], pd.DataFrame(typed, x.index, copy=False)], axis=1)
    if rules.group is not None and rules.group in typed:  # rows of no known group are not one group
        unknown = typed[rules.group].isin(gaps_among(typed[rules.group].categories, own) - {NAN})
        lost[rules.group] += int(np.sum(unknown & usable))
        usable &= ~unknown
    return Part(x, pd.DataFrame(reserved, x.index, copy=False), "".join(faults[:1]), +lost).take(usable)


def _unusable(
    found: Profile, kinds: dict[str, str], gaps: dict[str, int], blanks: dict[str, set[str]], rules: Rules
) -> dict[str, str]:
    rows, reasons = sum(found.rows), {}
    for name, count in gaps.items() if rules.missing != "refuse" else ():
        if count == rows:
            reasons[name] = "it is empty"
        elif count > MOSTLY * rows and name not in rules.keep and (name not in blanks or rows - count < ENOUGH_LABELS):
            reasons[name] = f"it is missing in over {MOSTLY:.0%} of the rows"
    for name, counts in found.labels.items():
        levels = [level for level in counts if level not in blanks[name]]
        is_told = kinds[name] == "category" or name in rules.categorical or name in rules.keep
        if levels and not is_told and (reason := why_not_a_category(levels, rows - gaps[name])):
            reasons.setdefault(name, f"it holds {reason}")
    ends = dict(zip(found.numeric, zip(found.lowest, found.highest, strict=True), strict=True))
    counters = {
        name: reason
        for name, wholes in found.wholes.items()
        if rules.judges(name) and (reason := why_not_a_term(name, wholes, *ends[name], rows - gaps[name]))
    }
    # If there is nothing else to predict from, the count is what was meant.
    return reasons if len(counters | reasons) == len(gaps) else counters | reasons


def _refuse_gaps(names: list[str], part: Part) -> None:
    for name in names:
        cells = part.x[name]
        if (gaps := cells.isin([NAN]) if cells.dtype == "category" else cells.isna()).any():
            raise missing_value(f'Column "{name}"', place_in(part.x)(int(gaps.argmax())))


def _complete(blanks: dict[str, set[str] | None], part: Part) -> Part:
    complete = np.ones(len(part.x), dtype=bool)
    for name, levels in blanks.items():
        complete &= ~(part.x[name].isna() if levels is None else part.x[name].isin(levels)).to_numpy()
    return part.take(complete)


def _columns(found: Profile, names: list[str], intercept: bool) -> tuple[tuple[Column, ...], list[str]]:
    """Those that vary, and the names of the others."""
    flat = is_constant(found.lowest, found.highest)
    facts = dict(
        zip(found.numeric, zip(flat.tolist(), found.highest.tolist(), found.gaps.tolist(), strict=True), strict=True)
    )
    columns, constant = [], []
    for name in names:
        is_flat, value, gaps = facts.get(name, (False, 0.0, 0.0))
        shares: Mapping[str, float] = found.shares.get(name, {})
        if is_flat and gaps:  # a box that is ticked or left empty
            shares = {EMPTY: gaps, label(value): sum(found.rows) - gaps}
        if len(shares) > 1:
            levels, total = tuple(sorted(shares)), sum(shares.values())
            baseline = levels[0] if len(levels) == 2 and intercept else None
            columns.append(Column(name, levels, tuple(shares[level] / total for level in levels), baseline))
        elif shares or (is_flat and (intercept or value == 0)):
            constant.append(name)
        else:
            columns.append(Column(name, flagged=gaps > 0))
    return tuple(columns), constant
