"""New rows as terms, read as the training table was, with a remark for each cell that needed a guess."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.cells import (
    SAMPLED_TEXTS,
    Cells,
    Notation,
    NumberStyle,
    distinct_texts,
    kinds_of,
    numbers_in,
    stray_cell,
    styles_of,
    text_counts,
)
from priorlens.data.dates import days_in
from priorlens.data.encoding import Column, Encoding
from priorlens.data.frames import as_vector, missing_value, one_for_each_row, place_in, too_large, with_columns
from priorlens.data.labels import EMPTY, NAN, missing_levels, spelled
from priorlens.data.names import Names, label
from priorlens.data.numbers import is_symbol
from priorlens.errors import InputError
from priorlens.limits import LARGEST_OFFSET, LARGEST_VALUE
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.wording import counted, listed, quoted

# Columns for the values that a caller passes beside the rows. The space keeps them from clashing with the rows' own.
GIVEN_OFFSET, GIVEN_TRIALS = "offset ", "trials "


class Wording(NamedTuple):
    """How a row's note says what was done about it, and how a warning says so of all such rows."""

    note: str
    warning: str


# Those that leave a row without a prediction come first.
WORDINGS = {
    "missing": Wording(
        "no prediction: {column} is missing",
        "No prediction for {rows} with gaps, since the training table had none to learn from: {named}.",
    ),
    "stray": Wording(
        "no prediction: {column} cannot be read from {cell}",
        "No prediction for {rows} with a cell that is not a usable number: {named}.",
    ),
    "outside": Wording(
        "{column} is far outside its training range, {cell}",
        "Extrapolated far outside the training range, where the data say nothing, in {rows}: {named}.",
    ),
    "exposure": Wording(
        "the exposure is over ten times the greatest in training",
        "The exposure is over ten times the greatest in training, in {rows}. An offset is its logarithm.",
    ),
    "limited": Wording(
        "the prediction is outside the training range of {column}, and is held within a factor of ten of it",
        "Held predictions within a factor of ten of the target's training range, in {rows}: the model goes further.",
    ),
    "imputed": Wording("{column} is missing, and was filled", "Filled gaps in {rows}, with wider intervals: {named}."),
    "unseen": Wording(
        "{column} has the new level {cell}, taken as the average",
        "Took a new level as the average row's, with a wider interval, in {rows}: {named}.",
    ),
    "new group": Wording(
        "{column} has the new level {cell}, predicted as any new group",
        "Predicted {rows} as from a group that was never seen, with a wider interval: {named}.",
    ),
}


class Remark(NamedTuple):
    kind: str
    column: str
    rows: Indices
    cells: list[str]


class NewRows(NamedTuple):
    """`imputed` has, by term, the imputed rows and their variances; `averaged`, by column, the rows of no known level.

    A row that cannot be predicted has NaN in `x`, and `error` describes the first. `group` has each row's position
    among the group's levels, or -1. Without `trials`, a probability is wanted and not a count of successes.
    """

    x: Matrix
    imputed: dict[int, tuple[Indices, Vector]]
    averaged: dict[int, Indices]
    remarks: list[Remark]
    error: InputError | None
    offset: Vector
    group: Indices
    trials: Vector | None = None


def notes_by_row(remarks: list[Remark], count: int) -> list[str]:
    notes = [""] * count
    for kind, column, rows, cells in sorted(remarks, key=lambda remark: list(WORDINGS).index(remark.kind)):
        for row, cell in zip(rows.tolist(), cells, strict=True):
            note = WORDINGS[kind].note.format(column=column, cell=cell)
            notes[row] = f"{notes[row]}; {note}" if notes[row] else note
    return notes


def sentences_of(remarks: list[Remark]) -> list[str]:
    """Each kind of remark, counted and named."""
    sentences = []
    for kind, wording in WORDINGS.items():
        of_kind, named = [remark for remark in remarks if remark.kind == kind], []
        for remark in of_kind:
            shows_cells = kind in ("unseen", "new group", "stray")
            detail = quoted(Counter(remark.cells), 3) if shows_cells else f"{len(remark.rows):,}"
            named.append(f'"{remark.column}" ({detail})')
        if of_kind:
            count = len(np.unique(np.concatenate([remark.rows for remark in of_kind])))
            sentences.append(wording.warning.format(rows=counted(count, "row"), named=listed(named)))
    return sentences


def with_roles(
    encoding: Encoding, frame: pd.DataFrame, offset: Any, group: Any, trials: Any
) -> tuple[Encoding, pd.DataFrame]:
    """Add a caller's offset, groups and trials as columns. Each may be one value for all the rows."""

    def numbers(values: Any, what: str) -> Vector:
        return as_vector(np.full(len(frame), values) if np.isscalar(values) else values, what, frame)

    for role, given, known in (("offset", offset, encoding.offset), ("group", group, encoding.group)):
        if given is not None and known is None:
            raise InputError(f"This fit has no {role}, so new rows take none.")
    if group is not None and encoding.group is not None:
        labels = group if np.ndim(group) == 0 else one_for_each_row(group, "The group", frame)
        frame = frame.assign(**{encoding.group.name: labels})
    if isinstance(trials, str):
        encoding = replace(encoding, trials=Names(frame.columns.tolist()).require(trials))
    elif trials is not None:
        frame = frame.assign(**{GIVEN_TRIALS: numbers(trials, "trials")})
        encoding = replace(encoding, trials=GIVEN_TRIALS)
    if offset is not None:
        frame = frame.assign(**{GIVEN_OFFSET: numbers(offset, "The offset")})
        encoding = replace(encoding, offset=GIVEN_OFFSET, log_offset=False)
    elif encoding.offset is not None and encoding.offset not in frame and not encoding.per_unit:
        column = f'the column "{encoding.offset}", or ' if encoding.offset else ""
        raise InputError(f"This fit has an offset, so new rows need one: give {column}offset=. For a rate, that is 0.")
    return encoding, frame


def new_rows(
    encoding: Encoding, frame: pd.DataFrame, notation: Notation | None = None, highest_offset: float = np.inf
) -> NewRows:
    """`frame` has the training columns' names. Without the offset's it is 0, and without the group's all are new.

    `highest_offset` is that of the training rows, if offsets are logarithms.
    """
    notation = notation or Notation()
    rows = _terms(encoding, frame, notation)

    def role(name: str, is_wrong: Callable[[Vector], Mask], rule: str) -> Vector:
        """The numbers in this column. A row that has none, or a wrong one, gets no prediction."""
        nonlocal rows
        parsed = _terms(replace(encoding, columns=(Column(name),), imputer=None), frame, notation)
        values, error = parsed.x[:, 0], rows.error or parsed.error
        if len(wrong := np.flatnonzero(is_wrong(values))):
            parsed.remarks.append(Remark("stray", name, wrong, list(map(label, values[wrong]))))
            where = place_in(frame)(wrong[0])
            error = error or InputError(f'"{name.strip()}" has {values[wrong[0]]:g} in {where}, and {rule}.')
            values[wrong] = np.nan
        rows.x[np.isnan(values)] = np.nan
        rows = rows._replace(remarks=rows.remarks + parsed.remarks, error=error)
        return values

    if encoding.group is not None and encoding.group.name in frame:
        levels, found = known_levels(encoding.group, frame[encoding.group.name], notation)
        remarks = [*rows.remarks, *(remark._replace(kind="new group") for remark in found)]
        rows = rows._replace(group=encoding.group.codes(pd.Series(levels)), remarks=remarks)
    if encoding.offset is not None and encoding.offset in frame:
        if encoding.log_offset:
            offset = np.log(role(encoding.offset, lambda values: values <= 0, "an exposure must be positive"))
        else:
            most = highest_offset + LARGEST_OFFSET
            offset = role(encoding.offset, lambda values: values > most, "must be the logarithm of the exposure")
        rows = rows._replace(offset=offset)
    if encoding.trials and encoding.trials in frame:
        trials = role(encoding.trials, lambda values: (values < 0) | (values % 1 > 0), "trials must be counts")
        rows = rows._replace(trials=trials)
    return rows


def _terms(encoding: Encoding, frame: pd.DataFrame, notation: Notation) -> NewRows:
    mark = "," if encoding.decimal_comma else "."
    notation = replace(notation, missing=[*encoding.missing, *notation.missing], trained=mark)
    names = [column.name for column in encoding.columns]
    frame = frame if names == frame.columns.tolist() else frame[names]
    kinds, place = kinds_of(frame), place_in(frame)
    if others := [name for name, kind in kinds.items() if kind == "other"]:
        raise InputError(f"{quoted(others)} holds neither numbers nor labels.")
    texts = {
        each.name: Cells.sampled(text_counts(frame[each.name], SAMPLED_TEXTS), notation.missing)
        for each in encoding.columns
        if not (each.levels or each.category or each.dates) and kinds[each.name] != "number"
    }
    styles = styles_of(texts, notation)
    typed, remarks, averaged, errors = {}, [], {}, []
    unusable = np.zeros(len(frame), dtype=bool)
    for index, (column, dtype) in enumerate(zip(encoding.columns, frame.dtypes, strict=True)):
        name = column.name
        if column.levels:
            typed[name], found = known_levels(column, frame[name], notation)
            if found:
                averaged[index] = np.concatenate([remark.rows for remark in found])
            remarks += found
        elif column.category:
            typed[name], found = known_levels(column.category, frame[name], notation)
            remarks += found
        elif column.dates:
            typed[name] = days_in(frame[name], column.dates)
            cells = frame[name].astype(str).fillna("").map(spelled)
            is_blank = cells.isin(missing_levels(set(cells), notation.missing)).to_numpy()
            if len(rows := np.flatnonzero(np.isnan(typed[name]) & ~is_blank)):
                remarks.append(Remark("stray", name, rows, cells.iloc[rows].tolist()))
                errors.append(
                    InputError(f'Column "{name}" holds dates, but has "{cells.iloc[rows[0]]}" in {place(rows[0])}.')
                )
                unusable[rows] = True
        elif notation.missing or dtype.kind not in "biuf" or encoding.units.get(name) == "%":
            style = styles.get(name, NumberStyle())
            trained = encoding.units.get(name, "")
            # Bare numbers are in the training unit, unless that is %.
            read_as = style._replace(unit=style.unit or trained, bare=True) if trained not in ("", "%") else style
            typed[name], strays = numbers_in(frame[name], read_as, notation.missing)
            _require_unit(name, style.unit, trained, typed[name])
            if len(rows := np.flatnonzero(strays)):
                remarks.append(Remark("stray", name, rows, list(map(str, frame[name].iloc[rows]))))
                stray = stray_cell(name, style, remarks[-1].cells[0], place(rows[0]))
                errors.append(InputError(f"{stray} Correct that cell."))
                unusable[rows] = True
    frame = with_columns(frame, typed)
    x, imputed = encoding.matrix(frame), {}
    has_odd_values = ~(np.abs(x).max(axis=0, initial=0.0) <= LARGEST_VALUE)
    for column, span in zip(encoding.columns, encoding.spans, strict=True):
        if has_odd_values[span.start] or column.fill is not None:
            values = frame[column.name].to_numpy(float, na_value=np.nan)
            if len(rows := np.flatnonzero(np.abs(values) > LARGEST_VALUE)):
                remarks.append(Remark("stray", column.name, rows, list(map(str, values[rows]))))
                errors.append(too_large(f'Column "{column.name}"', values[rows[0]], place(rows[0])))
                unusable[rows] = True
            if len(rows := np.flatnonzero(np.isnan(values) & ~unusable)):
                can_impute = encoding.imputer is not None or column.fill is not None
                remarks.append(Remark("imputed" if can_impute else "missing", column.name, rows, [""] * len(rows)))
                if not can_impute:
                    errors.append(missing_value(f'Column "{column.name}"', place(rows[0])))
    if encoding.imputer is not None:
        x[unusable] = 0.0
        imputed = encoding.imputer.impute(x)
        for category in encoding.imputer.categories:
            if (term := int(category.known[0])) in imputed:
                name, rows = encoding.columns[encoding.column_of_term[term]].name, imputed[term][0]
                remarks.append(Remark("imputed", name, rows, [""] * len(rows)))
    x[unusable] = np.nan
    return NewRows(x, imputed, averaged, remarks, errors[0] if errors else None, np.zeros(len(x)), np.full(len(x), -1))


def known_levels(column: Column, cells: pd.Series, notation: Notation) -> tuple[pd.Categorical, list[Remark]]:
    """Match cells to the training levels. A missing value, however spelt, is the commonest level that stood for one."""
    texts, codes = distinct_texts(cells)
    level_of = {level: level for level in column.levels} | column.aliases
    known, blanks = Names(list(level_of)), missing_levels(column.levels, notation.missing)
    usual_missing = column.aliases.get(EMPTY) or max(
        blanks, key=lambda level: (column.shares[column.levels.index(level)], level), default=None
    )
    spellings = [spelled(text) for text in texts]
    missing = missing_levels({*spellings, *column.levels}, notation.missing)
    unpadded = {level.lstrip("0"): level for level in reversed(level_of) if level.replace(".", "", 1).isdigit()}
    levels: list[str | None] = []
    for text, spelling in zip(texts, spellings, strict=True):
        matches = [text] if text in level_of else known.matches(text) or known.matches(spelling)
        match = matches[0] if len(matches) == 1 else None
        if match is None and spelling[:1].isdigit():  # a spreadsheet drops the zeros that pad a code
            match = unpadded.get(spelling.lstrip("0"))
        if match is None:
            levels.append(usual_missing if spelling in missing else None)
        else:
            levels.append(level_of[match] or match)
    unknown = np.array([level is None for level in levels])[codes]
    is_missing = np.array([spelling in missing for spelling in spellings])[codes]
    remarks = []
    for kind, which in (("unseen", unknown & ~is_missing), ("imputed", unknown & is_missing)):
        if len(rows := np.flatnonzero(which)):
            remarks.append(Remark(kind, column.name, rows, [spellings[code] for code in codes[rows]]))
    return pd.Categorical([NAN if level is None else level for level in levels])[codes], remarks


def _require_unit(name: str, unit: str, trained: str, values: Vector) -> None:
    """Bare numbers are taken to be in the training unit. A percentage is a fraction, so there that is in doubt."""
    if unit and unit != trained and (trained or not is_symbol(unit)):
        raise InputError(
            f'Column "{name}" is in {unit}, but the fit was trained on {trained or "bare numbers"}. Convert it.'
        )
    if trained == "%" and not unit and np.any(np.abs(values) > 1):
        raise InputError(
            f'Column "{name}" has {values[np.abs(values) > 1][0]:g}, but the fit was trained on percentages. '
            "Write its values with the % sign."
        )
