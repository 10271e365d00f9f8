"""Stage 3: parsing the cells as the survey decided, and checking the target and the other reserved columns."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.cells import NumberStyle, distinct_texts, numbers_in, stray_cell
from priorlens.data.frames import place_in, require_finite, subject_of, with_columns
from priorlens.data.labels import EMPTY, NAN, missing_levels
from priorlens.data.partitions import Part
from priorlens.data.rules import Rules
from priorlens.data.survey import NUMERIC_ROLES, Survey
from priorlens.data.target import shares_of_successes
from priorlens.errors import InputError
from priorlens.numerics.arrays import Mask, Vector


def parsed_part(survey: Survey, rules: Rules, part: Part) -> Part:
    """Make each column floats or a category, and drop the rows that lack a reserved value or weigh nothing."""
    reserved, usable, lost = _parsed_roles(survey, rules, part)
    parsed: dict[str, Any] = {}
    for name, dtype in zip(part.x.columns.tolist(), part.x.dtypes, strict=True):
        if name in survey.spellings:
            parsed[name] = _levels(part.x[name], survey.spellings[name], NAN if rules.missing == "refuse" else EMPTY)
        elif name not in survey.left_out and (rules.notation.missing or dtype.kind not in "biuf"):
            parsed[name] = _numbers(name, part.x[name], usable, survey, rules)
    if rules.group is not None and rules.group in parsed:  # rows of no known group are not one group
        groups = parsed[rules.group]
        unknown = groups.isin(missing_levels(groups.categories, rules.notation.missing) - {NAN})
        lost[rules.group] += int(np.sum(unknown & usable))
        usable &= ~unknown
    x = with_columns(part.x, parsed, survey.left_out)
    return Part(x, pd.DataFrame(reserved, x.index, copy=False), +lost).take(usable)


def _parsed_roles(survey: Survey, rules: Rules, part: Part) -> tuple[dict[str, Any], Mask, Counter[str]]:
    """The reserved values by role, the rows that they leave usable, and how many rows lack each."""
    names, place = rules.names, place_in(part.x)
    usable, lost = np.ones(len(part.x), dtype=bool), Counter[str]()
    reserved = {role: cells.to_numpy() for role, cells in part.reserved.items() if role not in NUMERIC_ROLES}
    for role in filter(part.reserved.__contains__, NUMERIC_ROLES):
        cells, subject = part.reserved[role], subject_of(role, names[role])
        if role == "target" and survey.labelled:
            texts, codes = distinct_texts(cells)
            values = np.array([survey.labelled.codes.get(text, np.nan) for text in texts])[codes]
        else:
            values = _numbers(names[role], cells, usable, survey, rules)
        require_finite(values[:, None], [subject], place, allow_missing=rules.missing != "refuse")
        is_weight = role in ("weight", "precision")
        if is_weight and (values < 0).any():
            raise InputError(f"{subject} in {place(int(np.argmax(values < 0)))} is negative.")
        if role == "offset" and rules.log_offset:
            if len(rows := np.flatnonzero(usable & (values <= 0))):
                value, where = values[rows[0]], place(int(rows[0]))
                raise InputError(f'"{names[role]}" has {value:g} in {where}, and an exposure must be positive.')
            values = np.log(np.where(usable, values, np.nan))
        reserved[role] = values
        lost[names[role]] += int(np.sum(np.isnan(values) & usable))
        usable &= values > 0 if is_weight else ~np.isnan(values)
    target = np.where(usable, reserved["target"], np.nan)
    rules.target.require_in_range(names["target"], target, place)
    if "trials" in reserved:
        trials = np.where(usable, reserved["trials"], np.nan)
        reserved["target"] = shares_of_successes(names, target, trials, place)
        reserved["trials"] = np.rint(trials)
        reserved["weight"] = reserved.get("weight", 1.0) * reserved["trials"]
        usable &= reserved["trials"] > 0
    return reserved, usable, lost


def _numbers(name: str, cells: pd.Series, usable: Mask, survey: Survey, rules: Rules) -> Vector:
    """Parse a numeric column. A cell that is no number is refused, if its row is `usable`."""
    style = survey.styles.get(name, NumberStyle())
    values, strays = numbers_in(cells, style, rules.notation.missing)
    if len(rows := np.flatnonzero(strays & usable)):
        stray = stray_cell(name, style, str(cells.iloc[rows[0]]), place_in(cells)(int(rows[0])), len(rows) - 1)
        raise InputError(
            f"{stray} Correct that cell, or name it with --missing, or the column with --drop or --categorical."
        )
    return values


def _levels(cells: pd.Series, spellings: dict[str, str], nan_level: str) -> pd.Categorical:
    texts, codes = distinct_texts(cells)
    spelled_texts = [spellings.get(text, EMPTY) for text in texts[:-1]]
    levels, order = np.unique(np.array([*spelled_texts, nan_level], object), return_inverse=True)
    return pd.Categorical.from_codes(order[codes], levels)
