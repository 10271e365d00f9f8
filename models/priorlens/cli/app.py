"""The commands and their arguments. Each hands its work to a module that is loaded only then."""

import atexit
import gc
import sys
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Annotated

import typer

from priorlens.background import GARBAGE_THRESHOLD, SERIAL, worker_process
from priorlens.cli.arguments import (
    ConvertArguments,
    FitArguments,
    PredictArguments,
    SelectArguments,
    VerifyArguments,
    as_command,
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


def _run(command: str, arguments: object, *more: object) -> int:
    """Load the command's module, and call its `run` for the exit status."""
    return int(import_module(f"priorlens.cli.{command}_command").run(arguments, *more))


def _run_fit(arguments: FitArguments) -> int:
    """The worker starts first, so that it imports PyMC while this process imports the rest."""
    from priorlens.numerics.threads import available_cores

    with worker_process() if available_cores() > 1 else nullcontext(SERIAL) as executor:
        executor.submit(_preload_pymc)
        from priorlens.cli.cluster import dask_scheduler

        with dask_scheduler(arguments.scheduler):
            return _run("fit", arguments, executor)


def _preload_pymc() -> None:
    for name in ("fitting.verify", "mode.conditional"):
        import_module(f"priorlens.{name}")


app.command("fit")(as_command(FitArguments, _run_fit))
app.command("verify")(as_command(VerifyArguments, partial(_run, "verify")))
app.command("select")(as_command(SelectArguments, partial(_run, "select")))
app.command("predict")(as_command(PredictArguments, partial(_run, "predict")))
app.command("convert")(as_command(ConvertArguments, partial(_run, "convert")))


def main() -> None:
    gc.set_threshold(GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)  # and no last search at the exit
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="priorlens")
    except InputError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: There is not enough memory for this table. Use fewer rows, columns or draws.", file=sys.stderr)
        sys.exit(2)
