"""priorlens predict."""

from priorlens.analysis.storage import load
from priorlens.base.checks import checked_level
from priorlens.base.errors import InputError, counted, listed
from priorlens.base.files import require_writable, write_file
from priorlens.base.formats import level_name
from priorlens.cli.inputs import Arguments, file_options
from priorlens.cli.terminal import say
from priorlens.tables.new_rows import read_new_rows
from priorlens.tables.predictions import predictions_csv


def run_predict(arguments: Arguments) -> int:
    saved, table, out, level = (
        arguments["saved"],
        arguments["table"],
        arguments["out"],
        checked_level(arguments["level"]),
    )
    if out.exists() and any(path.exists() and out.samefile(path) for path in (saved, table)):
        raise InputError(f'"{out}" is one of the inputs. Write the predictions to another file.')
    if out.suffix.lower() in (".xlsx", ".parquet", ".tsv", ".nc"):
        raise InputError(f'Predictions are written as CSV, so "{out}" should end in .csv.')
    require_writable(out.parent)
    fit = load(saved)
    frame, grid = read_new_rows(table, fit.encoding, file_options(arguments))
    for line in (f"Read {counted(len(frame), 'row')} from {table.name} ({grid.form}).", *grid.notes):
        say(line)

    gaps = frame.isna()
    complete = ~gaps.any(axis=1)
    predicted = fit.predict(frame[complete], level).reindex(frame.index)
    write_file(out, predictions_csv(grid, predicted))

    if not complete.all():
        where = listed([f'"{name}" ({count:,})' for name, count in gaps.sum().items() if count])
        say(f"{counted(len(frame) - complete.sum(), 'incomplete row')} got empty predictions, for gaps in {where}.")
    say(f"Wrote {counted(complete.sum(), 'prediction')} of {fit.target}, with {level_name(level)} intervals, to {out}.")
    if not fit.converged:
        say(f"This fit did not converge: {fit.posterior.problems}. Do not rely on the intervals.", "bold red")
    return 0 if fit.converged else 1
