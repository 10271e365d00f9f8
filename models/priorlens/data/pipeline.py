"""A table's one way down, from the parts that stage 1 read to a `Dataset`: survey, clean, encode."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from priorlens.data.clean import DATES, CleanTable, cleaned, require_time_order
from priorlens.data.dataset import LEADING_ROWS, Dataset
from priorlens.data.dates import are_months, days_in, form_of
from priorlens.data.duplicates import spread_out
from priorlens.data.encode import encoded, encoding_of, precision_scale, weight_scale
from priorlens.data.folds import SAMPLED_ROWS, checked_groups, sampled_by_part
from priorlens.data.frames import place_in, with_columns
from priorlens.data.impute import fit_imputer, imputed
from priorlens.data.impute_numbers import Link
from priorlens.data.partitions import Part, Parts
from priorlens.data.rows import Rows
from priorlens.data.rules import Rules
from priorlens.data.survey import survey_of
from priorlens.data.survey_summaries import without_summary_rows
from priorlens.data.target import TargetRule, classes_of, rule_beside_offset
from priorlens.errors import InputError
from priorlens.limits import MAX_SMALLER_SIDE, check_size


def dataset_of(given: Parts[Part], rules: Rules, seed: int = 0) -> Dataset:
    """The `seed` fixes the folds of a table that stays in Dask."""
    # 2. Survey
    parts, skipped = without_summary_rows(given, rules)
    survey = survey_of(parts, rules)

    # 3. Clean
    table = cleaned(parts, survey, rules)
    dates = _forms_of_dates(parts, table, rules) if rules.additive else {}
    if dates:
        parts, rules = parts.map(partial(_with_days, dates)), replace(rules, keep={*rules.keep, *dates})
        survey = survey_of(parts, rules)
        table = cleaned(parts, survey, rules)
    elif rules.additive and not survey.kinds.keys() - table.left_out.keys() - {rules.group}:
        raise InputError("No column is left to predict from: times of day and durations are not used. Give numbers.")
    target, values = rules.names["target"], table.profile.target

    # 4. Encode
    weights, weight_notes = weight_scale(table.profile, rules.counts, "precision" in rules.names)
    precisions = precision_scale(table.profile, rules)
    encoding = encoding_of(table, survey, rules, weights, dates)
    classes, event = classes_of(target, values, survey.labelled, rules.target)
    rule = rules.target if classes else _rule_beside_offset(table, rules)
    has_noise = not classes and not rule.counts
    if "precision" in rules.names and not has_noise and rule.integers:
        raise InputError(
            "Precisions divide the noise's variance, and classes and counts have none. Pass them as weights, with "
            'counts=False or --no-counts; or name the likelihood "normal".'
        )
    count, terms = table.account.rows_used, len(encoding.terms)
    # With fewer rows, a quadratic approximation for classes or counts would be poor, and they are easily held.
    can_stream = rule.reduces if has_noise else count > max(SAMPLED_ROWS, 20 * terms)
    stays_in_dask = given.lazy and can_stream and not (rules.group or rules.ordered)
    check_size(min(count, MAX_SMALLER_SIDE + 1) if stays_in_dask else count, terms)
    rows = table.parts.map(partial(encoded, encoding, rule, weights.unit, precisions.unit, event))
    if classes and event is not None and len(values) > 2 and not any(rows.collect(lambda part: part.y.any())):
        raise InputError(f'The event "{classes[1]}" is not a value of "{target}".')
    if table.account.missing or rules.missing == "fill":
        link: Link = "log" if rule.counts else "identity"
        imputer = fit_imputer(encoding, rows, table.counts, "logit" if classes else link)
        encoding, rows = replace(encoding, imputer=imputer), rows.map(partial(imputed, imputer))

    # 5. Dataset
    description: dict[str, Any] = {
        "encoding": encoding,
        "target": target,
        "left_out": table.left_out,
        "account": replace(table.account, notes=(*skipped, *survey.notes, *table.account.notes, *weight_notes)),
        "precisions": precisions,
        "weights": weights,
        "classes": classes,
        "forward": rules.ordered,
        "implied_likelihood": None if rule == rules.target else rule.likelihood,
    }
    if stays_in_dask:
        from priorlens.data.distributed import distributed_dataset

        data = distributed_dataset(rows, table.counts, seed, description)
    elif given.lazy:
        data = Dataset(_gathered(rows, given, table), **description)
    else:
        data = _beside_given(Dataset(rows.items[0], **description), given.items[0], table.parts.items[0])
    if rules.group:
        data = replace(data, groups=data.rows.group)
    if classes and weights.are_counts and data.in_memory and data.groups is None and not rules.literal:
        # Held out whole, a count of events would be predicted from the non-events beside it.
        data = replace(data, rows=spread_out(data.rows))
    return data


def _forms_of_dates(parts: Parts[Part], table: CleanTable, rules: Rules) -> dict[str, str]:
    """How each column of dates is written. They are those that other priors leave out, and those of yyyymm."""
    dated = [name for name, why in table.left_out.items() if why == DATES]
    in_range = (table.profile.lowest > 180_000) & (table.profile.highest < 220_000)
    names = [*dated, *filter(rules.judges, compress(table.profile.numeric, in_range))]
    if not names:
        return {}
    found = parts.collect(lambda part: {name: part.x[name].dropna().drop_duplicates()[:LEADING_ROWS] for name in names})
    forms = {}
    for name in names:
        values = pd.concat([each[name] for each in found]).drop_duplicates()
        if pd.api.types.infer_dtype(values) in ("time", "timedelta", "timedelta64"):
            continue
        if name in dated or are_months(pd.to_numeric(values, errors="coerce").to_numpy(float)):
            form = "year first" if values.dtype.kind == "M" else form_of(values)
            if np.isfinite(days_in(values[:1000], form)).mean() > 0.5:
                forms[name] = form
    return forms


def _with_days(forms: dict[str, str], part: Part) -> Part:
    return part._replace(x=with_columns(part.x, {name: days_in(part.x[name], form) for name, form in forms.items()}))


def _rule_beside_offset(table: CleanTable, rules: Rules) -> TargetRule:
    """The target's rule: the user's or, if they left the likelihood open, the one that an offset implies."""
    if "offset" not in rules.names or rules.target.reads != "either":
        return rules.target
    name, positions = rules.names["target"], sampled_by_part(table.counts, 0)[0]
    sample = pd.concat(table.parts.collect(lambda part, rows: part.reserved.iloc[rows], positions))
    y, offset = sample["target"].to_numpy(), sample["offset"].to_numpy()
    rule = rule_beside_offset(name, rules.target, y, offset, rules.log_offset)
    if rule != rules.target:  # the rows outside the sample must suit it too
        table.parts.collect(
            lambda part: rule.require_in_range(name, part.reserved["target"].to_numpy(), place_in(part.x))
        )
    return rule


def _gathered(rows: Parts[Rows], given: Parts[Part], table: CleanTable) -> Rows:
    """Bring rows from Dask into memory, with their places counted through all the parts."""
    lengths = compress(given.collect(lambda part: len(part.x)), table.profile.rows)
    pieces = zip(rows.collect(lambda part: part), np.cumsum([0, *lengths]), strict=False)
    return Rows.joined([part._replace(place=part.place + start) for part, start in pieces])


def _beside_given(data: Dataset, given: Part, clean: Part) -> Dataset:
    """Add what only a table in memory keeps: the unused columns, each given row's place, and its groups for folds."""
    unused = given.x[list(data.left_out)] if data.left_out else pd.DataFrame(index=given.x.index)
    if data.forward:
        dated = {column.name: DATES for column in data.encoding.columns if column.dates}
        require_time_order(given.x, data.left_out | dated)
    kept = groups = None
    if len(clean.x) < len(given.x):
        kept = np.full(len(given.x), -1)
        kept[data.rows.place] = np.arange(len(clean.x))
    if "fold" in clean.reserved:
        groups = checked_groups(clean.reserved["fold"], len(clean.x))
    return replace(data, unused=unused, kept=kept, groups=groups)
