"""priorlens predict."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from priorlens.cli.arguments import PredictArguments
from priorlens.cli.inputs import file_options
from priorlens.cli.predictions_file import write_predictions
from priorlens.cli.terminal import say
from priorlens.data.cells import NumberStyle, numbers_in
from priorlens.data.encoding import Encoding
from priorlens.data.from_files import notation_of
from priorlens.data.names import Names
from priorlens.data.new_rows import new_rows, notes_by_row, sentences_of
from priorlens.data.read import FileOptions, open_table
from priorlens.data.read_layout import FileTable
from priorlens.errors import InputError
from priorlens.fitting.prediction import predict_rows
from priorlens.fitting.storage import load
from priorlens.numerics.arrays import Vector
from priorlens.options import checked_level
from priorlens.wording import counted, level_name, quoted
from priorlens.writing import require_writable


def run(arguments: PredictArguments) -> int:
    saved, table, out = arguments.saved, arguments.table, arguments.out
    level = checked_level(arguments.level)
    if out.exists() and any(path.exists() and out.samefile(path) for path in (saved, table)):
        raise InputError(f'"{out}" is one of the inputs. Write the predictions to another file.')
    if out.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip", ".parquet", ".tsv", ".nc"):
        raise InputError(f'Predictions are written as CSV, so "{out}" should end in .csv.')
    require_writable(out.parent)
    fit = load(saved)
    options, encoding = file_options(arguments), fit.encoding
    if arguments.trials is not None:
        if fit.settings.likelihood.predicts_observations:
            raise InputError(f"--trials is for the logistic likelihood, and this fit is {fit.likelihood}.")
        encoding = replace(encoding, trials=arguments.trials)
    given = open_table(table, [column.name for column in encoding.columns], options, verbatim=True)
    if arguments.trials is not None:
        Names(given.frame.columns.tolist()).require(arguments.trials)
    frame = _under_training_names(given, table, encoding)
    for line in (f"Read {counted(len(frame), 'row')} from {table.name} ({given.form}).", *given.notes):
        say(line)
    if encoding.group and encoding.group.name not in frame:
        say(f'There is no column "{encoding.group.name}", so each row is predicted as from a new group.', "bold")
    if encoding.ordered:
        say("The rows are taken to follow the last training row, one step apart.")
    # Cells that cannot be matched with their columns, and rows with no cell at all, are not predicted from.
    faults = pd.Series(given.faults, frame.index, dtype=object)
    faults[(given.frame.isna() | given.frame.isin([""])).all(axis=1)] = "The row is empty."
    sound = frame[faults.isna()]
    rows = new_rows(encoding, sound, notation_of(given, options), fit.training_range.highest_offset)
    precisions = _precisions(sound, encoding, options)
    predicted, extrapolations = predict_rows(fit, rows, level, precisions, np.flatnonzero(faults.isna()))
    remarks = [*rows.remarks, *extrapolations]
    predicted = predicted.set_axis(sound.index).assign(note=notes_by_row(remarks, len(sound))).reindex(frame.index)
    predicted["note"] = predicted["note"].fillna("no prediction: " + faults.dropna().astype(str))
    write_predictions(out, given.frame, predicted)
    for line in (*sentences_of(remarks), *list(given.faults.values())[:3]):
        say(line)
    done = int(predicted["mean"].count())
    what = fit.settings.likelihood.mean_name(fit.target)
    if rows.trials is not None:
        what = f'the successes in "{encoding.trials}" trials'
    say(f"Wrote {counted(done, 'prediction')} of {what}, with {level_name(level)} intervals, to {out}.")
    if done < len(frame):
        say(f"{counted(len(frame) - done, 'row')} got empty predictions: the note column says why.", "bold")
    if not fit.converged:
        say(f"This fit did not converge: {fit.posterior.problems}. Do not rely on the intervals.", "bold red")
    return 0 if fit.converged else 1


def _under_training_names(given: FileTable, path: Path, encoding: Encoding) -> pd.DataFrame:
    names = Names(given.frame.columns.tolist())
    in_file = {column.name: names.get(column.name) for column in encoding.columns}
    if encoding.offset is not None and not (encoding.per_unit or encoding.offset):
        raise InputError("This fit's offset was not a column of its table, so predict from it in Python, with offset=.")
    if encoding.offset:
        in_file[encoding.offset] = names.get(encoding.offset)
    if absent := [name for name, found in in_file.items() if not found]:
        raise InputError(f'"{path}" lacks {quoted(absent)}, which the fit was trained on.')
    for name in filter(None, (encoding.precisions, encoding.trials, encoding.group.name if encoding.group else None)):
        if found := names.get(name):
            in_file[name] = found
    for found in in_file.values():
        if "formulas" in given.unusable.get(found or "", ""):
            raise InputError(f'"{found}" cannot be used: {given.unusable[found or ""]}.')
    if repeated := given.frame.columns[given.frame.columns.duplicated()].intersection(list(in_file.values())).tolist():
        raise InputError(f"More than one column is named {quoted(repeated)}. Give each its own name.")
    if len(given.frame) == 0:
        raise InputError(f'"{path}" has a header, but no rows under it.')
    return given.frame[list(in_file.values())].set_axis(list(in_file), axis=1)


def _precisions(frame: pd.DataFrame, encoding: Encoding, options: FileOptions) -> Vector | None:
    """From the column that held them in training. A row without a positive one is as precise as the average row."""
    if encoding.precisions is None:
        return None
    if encoding.precisions not in frame:
        say(f'There is no column "{encoding.precisions}", so each row is as precise as the average one in training.')
        return None
    mark = options.decimal or ("," if encoding.decimal_comma else ".")
    values = numbers_in(frame[encoding.precisions], NumberStyle(mark), encoding.missing)[0]
    usable = np.isfinite(values) & (values > 0)
    if not usable.all():
        rows = counted(int(np.sum(~usable)), "row")
        say(f'"{encoding.precisions}" is not a positive number in {rows}, which get the average one.')
    return np.where(usable, values, np.nan)
