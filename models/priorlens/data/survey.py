"""Stage 2: what each column is: numbers, labels, or neither. Frames, files and folders are all judged here."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import pandas as pd

from priorlens.data.cells import MOST_LABELS, Cells, NumberStyle, kinds_of, style_notes, styles_of, text_counts
from priorlens.data.labels import FEW_LABELS, are_codes, common_spellings, spelled_levels, why_not_a_category
from priorlens.data.partitions import Part, Parts
from priorlens.data.rules import Rules
from priorlens.data.target import LabelledTarget, labelled_target
from priorlens.errors import InputError
from priorlens.wording import listed

NUMERIC_ROLES = ("target", "weight", "precision", "offset", "trials")
_NAMES_AN_ID = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z](Id|ID)")
_TOO_MANY_LEVELS = f"it has too many levels. There must be fewer than {MOST_LABELS:,}, so merge some or use fewer rows"
_UNUSABLE_KINDS = {"date": "it holds dates", "other": "it holds neither numbers nor labels"}


class Survey(NamedTuple):
    """How to read a table of so many `rows`, whose predictors have these `kinds`.

    By column, `styles` has how numbers are written as text, and `spellings` the level of each text among labels.
    `labelled` is given if the target holds labels.
    """

    rows: int
    kinds: dict[str, str]
    styles: dict[str, NumberStyle]
    spellings: dict[str, dict[str, str]]
    labelled: LabelledTarget | None
    left_out: dict[str, str]
    notes: list[str]


class _Tally(NamedTuple):
    """The counts of each text, in the `predictors` that may be labels and in the `roles` that are not yet numbers."""

    rows: int
    kinds: dict[str, str]
    predictors: dict[str, Counter[str]]
    roles: dict[str, Counter[str]]


def survey_of(parts: Parts[Part], rules: Rules) -> Survey:
    rows, kinds, texts, roles = _merged_tallies(parts.collect(partial(_tally, rules)))
    labelled = None
    if "target" in roles:
        labelled = labelled_target(rules.names["target"], roles["target"], rules.target, rules.notation)
    if labelled:
        del roles["target"]
    left_out = {name: _UNUSABLE_KINDS[k] for name, k in kinds.items() if k in _UNUSABLE_KINDS and name not in texts}
    numbers, spellings, notes = {}, {}, []
    for name, counts in texts.items():
        cells = Cells.sampled(counts, rules.notation.missing)
        is_declared = kinds[name] == "category" or name in rules.categorical
        is_wanted = is_declared or name in rules.keep
        if not (is_declared or are_labels(name, counts, cells, rules)):
            if kinds[name] != "number":
                numbers[name] = cells
        elif len(counts) >= MOST_LABELS or (len(counts) > rows / 2 + 1000 and not is_wanted):
            held = "" if is_wanted else why_not_a_category(list(counts), counts.total())
            left_out[name] = f"it holds {held}" if held else _TOO_MANY_LEVELS
        else:
            spellings[name], said = _spellings(name, counts, cells, kinds[name], rows, rules)
            notes += said
    for role, counts in roles.items():
        name = rules.names[role]
        cells = numbers[name] = Cells.sampled(counts, rules.notation.missing)
        if not (cells.are_numbers or cells.unit or cells.missing.all()):
            example = counts.most_common(1)[0][0]
            raise InputError(f'"{name}" must hold numbers, but holds other things, such as "{example}".')
    styles = styles_of(numbers, rules.notation)
    return Survey(rows, kinds, styles, spellings, labelled, left_out, notes + style_notes(numbers, styles))


def _tally(rules: Rules, part: Part) -> _Tally:
    kinds, roles = kinds_of(part.x), {}
    predictors = {name: text_counts(part.x[name]) for name, kind in kinds.items() if may_be_labels(name, kind, rules)}
    for role, kind in kinds_of(part.reserved).items():
        is_boolean = role == "target" and pd.api.types.infer_dtype(part.reserved[role]) == "boolean"
        if role in NUMERIC_ROLES and (kind != "number" or is_boolean):
            if kind in _UNUSABLE_KINDS:
                held = "dates" if kind == "date" else "other things"
                raise InputError(f'"{rules.names[role]}" must hold numbers, but holds {held}.')
            roles[role] = text_counts(part.reserved[role])
    return _Tally(len(part.x), kinds, predictors, roles)


def _merged_tallies(tallies: list[_Tally]) -> _Tally:
    first, *others = [tally for tally in tallies if tally.rows] or tallies
    for other in others:
        for name in first.kinds | other.kinds:
            if first.kinds.get(name) != other.kinds.get(name):
                raise InputError(f'Column "{name}" is absent, or of another type, in some partitions.')
        for totals, added in ((first.predictors, other.predictors), (first.roles, other.roles)):
            for name, counts in added.items():
                if len(totals[name]) < MOST_LABELS:
                    totals[name].update(counts)
    return first._replace(rows=sum(tally.rows for tally in tallies))


def _spellings(
    name: str, counts: Counter[str], cells: Cells, kind: str, rows: int, rules: Rules
) -> tuple[dict[str, str], list[str]]:
    """The level of each text in a column of labels, and notes of what a user might not expect."""
    is_declared, notes = kind == "category" or name in rules.categorical, []
    is_code = cells.has_fractions and are_codes(counts)
    if cells.are_numbers and not is_declared:
        if cells.strays.any():
            stray = cells.texts[int(cells.strays.argmax())]
            notes.append(f'"{name}" was read as labels, since it has "{stray}" among a few whole numbers.')
        elif is_code:
            notes.append(f'"{name}" was read as codes, since its zeros seem to matter. For numbers, use --keep.')
    levels, level_counts = spelled_levels(counts, is_code)
    if kind == "category" or (len(level_counts) > max(FEW_LABELS, rows / 2) and not is_declared):
        return levels, notes
    renamed = common_spellings(name, level_counts, is_declared or name in rules.keep, rules.notation.guessed)
    if renamed:
        changes = listed([f'"{old}" as "{new}"' for old, new in renamed.items()], 4)
        notes.append(f'In "{name}", read {changes}.')
    return {text: renamed.get(level, level) for text, level in levels.items()}, notes


def may_be_labels(name: str, kind: str, rules: Rules) -> bool:
    """Whether the column's cells must be looked at to tell numbers from labels."""
    is_code = name in rules.categorical or (kind == "number" and rules.judges(name) and _NAMES_AN_ID.fullmatch(name))
    return kind in ("text", "category") or bool(is_code and kind != "other")


def are_labels(name: str, counts: Counter[str], cells: Cells, rules: Rules) -> bool:
    """Whether a column with these counts of its cells is a category, and not numbers with perhaps a stray cell."""
    if not cells.are_numbers:
        return True
    if cells.unit:
        return False
    distinct, count = cells.readable.sum(), cells.counts[cells.readable].sum()
    if cells.strays.any() and not cells.has_fractions and distinct <= min(FEW_LABELS, count / 2):
        return True  # such as 1, 2, 3 and 4+
    if name in rules.keep and name not in rules.use:
        return False
    if cells.has_fractions:
        return are_codes(counts)
    # A file's plain numbers arrive as numbers, so a few that are still text were stored as text on purpose.
    on_purpose = len(counts) <= FEW_LABELS and all(re.fullmatch(r"(-?[0-9]+)?", text) for text in counts)
    return bool(on_purpose or _NAMES_AN_ID.fullmatch(name) or are_codes(counts))
