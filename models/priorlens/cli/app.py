"""The commands and their arguments. Each hands its work to a module that is loaded only then."""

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
    standardize: o.Standardize = True,
    intercept: o.Intercept = True,
    use: o.Use = None,
    drop: o.Drop = None,
    categorical: o.Categorical = None,
    weights: o.Weights = None,
    unpenalized: o.Unpenalized = None,
    sheet: o.Sheet = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    missing: o.Missing = None,
    sampler: o.Sampler = "auto",
    draws: o.Draws = 1000,
    chains: o.Chains = 4,
    max_thin: o.MaxThin = 64,
    seed: o.Seed = 0,
) -> None:
    """Fit each prior, verify its MAP, and write report.html, summary.json and a saved fit."""
    arguments = dict(locals())
    from priorlens.cli.fit_command import run_fit

    raise typer.Exit(run_fit(arguments))


@app.command()
def verify(
    table: o.Table = None,
    target: o.Target = None,
    priors: o.Priors = None,
    alpha: o.Alpha = None,
    scale: o.Scale = None,
    sigma: o.Sigma = None,
    standardize: o.Standardize = True,
    intercept: o.Intercept = True,
    use: o.Use = None,
    drop: o.Drop = None,
    categorical: o.Categorical = None,
    weights: o.Weights = None,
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


def main() -> None:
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
