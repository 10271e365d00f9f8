"""The commands and their arguments. Each hands its work to a module that is loaded only then."""

import atexit
import gc
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated

import typer

from priorlens.background import GARBAGE_THRESHOLD, here, second_process
from priorlens.cli.arguments import (
    ConvertArguments,
    FitArguments,
    PredictArguments,
    SelectArguments,
    VerifyArguments,
    expanded,
)
from priorlens.errors import InputError
from priorlens.wording import printable

app = typer.Typer(
    help="The posterior behind a Ridge or Lasso fit, and what the point estimate throws away.",
    epilog="Exit status: 0 done, 1 a check failed or sampling did not converge, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"priorlens {version('priorlens')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
@expanded
def fit(arguments: FitArguments) -> int:
    """Fit and verify each prior, find the best model, and write report.html, summary.json and the saved fits."""
    from priorlens.numerics.threads import available_cores

    with second_process() if available_cores() > 1 else nullcontext(here) as aside:
        aside(_load_checks)
        from priorlens.cli.cluster import dask_scheduler
        from priorlens.cli.fit_command import run_fit

        with dask_scheduler(arguments.scheduler):
            return run_fit(arguments, aside)


def _load_checks() -> None:
    for name in ("fitting.verify", "mode.conditional"):
        import_module(f"priorlens.{name}")


@app.command()
@expanded
def verify(arguments: VerifyArguments) -> int:
    """Check that PyMC's MAP estimate is the penalised fit, and print both."""
    from priorlens.cli.verify_command import run_verify

    return run_verify(arguments)


@app.command()
@expanded
def select(arguments: SelectArguments) -> int:
    """Score a family of models by eight criteria, and write selection.html."""
    from priorlens.cli.select_command import run_select

    return run_select(arguments)


@app.command()
@expanded
def predict(arguments: PredictArguments) -> int:
    """Predict new rows, with intervals, from a saved fit."""
    from priorlens.cli.predict_command import run_predict

    return run_predict(arguments)


@app.command()
@expanded
def convert(arguments: ConvertArguments) -> int:
    """Translate between a prior's scale and the penalties of other tools."""
    from priorlens.cli.convert_command import run_convert

    return run_convert(arguments)


def main() -> None:
    gc.set_threshold(GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)  # and no last search at the exit
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="priorlens")
    except (InputError, MemoryError) as error:
        too_large = "There is not enough memory for this table. Use fewer rows, columns or draws."
        print(
            f"Error: {too_large if isinstance(error, MemoryError) else printable(str(error))}",
            file=sys.stderr,
        )
        sys.exit(2)
