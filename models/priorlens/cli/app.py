"""The commands and their arguments. Each hands its work to a module that is loaded only then."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from priorlens.base.errors import InputError
from priorlens.base.formats import printable
from priorlens.cli import options as o

app = typer.Typer(
    help="The posterior behind a Ridge or Lasso fit, and what the point estimate throws away.",
    epilog="Exit status: 0 done, 1 a check failed or sampling did not converge, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        import priorlens

        print(f"priorlens {priorlens.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def fit(
    table: o.Table = None,
    target: o.Target = None,
    out: o.Folder = Path("priorlens-out"),
    level: o.Level = 0.9,
    priors: o.Priors = None,
    alpha: o.Alpha = None,
    scale: o.Scale = None,
    sigma: o.Sigma = None,
    l1_ratio: o.L1Ratio = None,
    standardize: o.Standardize = True,
    intercept: o.Intercept = True,
    use: o.Use = None,
    drop: o.Drop = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    complete_rows: o.CompleteRows = False,
    weights: o.Weights = None,
    precisions: o.Precisions = None,
    unpenalized: o.Unpenalized = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    missing: o.Missing = None,
    scheduler: o.Scheduler = None,
    relevant: o.Relevant = None,
    sampler: o.Sampler = "auto",
    draws: o.Draws = 1000,
    chains: o.Chains = 4,
    max_thin: o.MaxThin = 64,
    seed: o.Seed = 0,
) -> None:
    """Fit each prior, verify its MAP, and write report.html, summary.json and a saved fit."""
    arguments = dict(locals())
    from priorlens.cli.cluster import dask_scheduler
    from priorlens.cli.fit_command import run_fit

    with dask_scheduler(scheduler):
        status = run_fit(arguments)
    raise typer.Exit(status)


@app.command()
def verify(
    table: o.Table = None,
    target: o.Target = None,
    priors: o.Priors = None,
    alpha: o.Alpha = None,
    scale: o.Scale = None,
    sigma: o.Sigma = None,
    l1_ratio: o.L1Ratio = None,
    standardize: o.Standardize = True,
    intercept: o.Intercept = True,
    use: o.Use = None,
    drop: o.Drop = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    complete_rows: o.CompleteRows = False,
    weights: o.Weights = None,
    precisions: o.Precisions = None,
    unpenalized: o.Unpenalized = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    missing: o.Missing = None,
    seed: o.Seed = 0,
) -> None:
    """Check that PyMC's MAP estimate is the penalised least-squares fit, and print both."""
    arguments = dict(locals())
    from priorlens.cli.verify_command import run_verify

    raise typer.Exit(run_verify(arguments))


@app.command()
def select(
    table: o.Table = None,
    target: o.Target = None,
    out: o.Folder = Path("priorlens-out"),
    over: Annotated[str, typer.Option(help="alpha, degree or terms.", metavar="FAMILY")] = "alpha",
    prior: Annotated[str, typer.Option(help="Over alpha: ridge, lasso or elastic-net.", metavar="NAME")] = "ridge",
    column: Annotated[str | None, typer.Option(help="Over degree: the polynomial's column.", metavar="NAME")] = None,
    values: Annotated[list[float] | None, typer.Option("--value", help="A candidate to try. Repeatable.")] = None,
    folds: Annotated[int, typer.Option(help="The number of cross-validation splits.")] = 5,
    group: Annotated[str | None, typer.Option(help="Rows alike in this column share a fold.", metavar="NAME")] = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="Rows are in time order: test on later ones.")] = False,
    l1_ratio: o.L1Ratio = None,
    standardize: o.Standardize = True,
    intercept: o.Intercept = True,
    use: o.Use = None,
    drop: o.Drop = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    complete_rows: o.CompleteRows = False,
    precisions: o.Precisions = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    missing: o.Missing = None,
    seed: o.Seed = 0,
) -> None:
    """Score a family of models by eight criteria, and write selection.html."""
    arguments = dict(locals())
    from priorlens.cli.select_command import run_select

    raise typer.Exit(run_select(arguments))


@app.command()
def predict(
    saved: Annotated[Path, typer.Argument(help="A saved fit.", metavar="FIT.nc")],
    table: Annotated[Path, typer.Argument(help="The new rows, with the fit's columns in any order.", metavar="NEW")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.", metavar="FILE")] = Path("predictions.csv"),
    level: o.Level = 0.9,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    missing: o.Missing = None,
) -> None:
    """Predict new rows, with intervals, from a saved fit."""
    arguments = dict(locals())
    from priorlens.cli.predict_command import run_predict

    raise typer.Exit(run_predict(arguments))


@app.command()
def convert(
    value: Annotated[float, typer.Argument(help="The penalty, or the prior's scale.")],
    source: Annotated[str, typer.Option("--from", help=o.CONVENTIONS, metavar="NAME")] = "sklearn",
    to: Annotated[str | None, typer.Option(help="One of the same. Default: all of them.", metavar="NAME")] = None,
    prior: Annotated[str, typer.Option(help="ridge, lasso or elastic-net.", metavar="NAME")] = "lasso",
    n: Annotated[float | None, typer.Option("--n", "--rows", help="The number of rows.")] = None,
    sigma: Annotated[float | None, typer.Option(help="The noise's sd, to relate an L1 penalty to a scale.")] = None,
    y_sd: Annotated[float | None, typer.Option(help="The target's sd (ddof=0), for glmnet's ridge.")] = None,
    l1_ratio: Annotated[float | None, typer.Option(help="The elastic net's mixing number, as in --from.")] = None,
) -> None:
    """Translate between a prior's scale and the penalties of other tools."""
    arguments = dict(locals())
    from priorlens.cli.convert_command import run_convert

    raise typer.Exit(run_convert(arguments))


def main() -> None:
    # Most objects here are imported modules. Searching them for garbage, over and over and again at the exit,
    # would take a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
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
