"""Each command's arguments as a typed record, whose docstring is the command's help."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from priorlens.options import OPTIONS, Options

Level = Annotated[float, typer.Option(help="The probability inside each interval.")]
Folder = Annotated[Path, typer.Option("--out", help="The folder to write into.", metavar="DIR")]
USUAL_PRIORS = ("ridge", "lasso")
CONVENTIONS = "scale, sklearn, C, glmnet, glmnet-binomial, statsmodels, textbook, weight-decay or pytorch."


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def _column(text: str) -> Any:
    return _option("Columns", text, metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class FileArguments:
    sheet: Annotated[str | None, _option("File", "The workbook's sheet.", metavar="NAME")] = None
    decimal: Annotated[str | None, _option("File", 'The decimal mark, "." or ",".', metavar="MARK")] = None
    encoding: Annotated[str | None, _option("File", "The text encoding, such as cp1250.", metavar="NAME")] = None
    missing: Annotated[
        list[str] | None,
        _option("File", "Another spelling of a missing value, such as -999. Repeatable.", metavar="TEXT"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TableArguments(FileArguments):
    """`options` has those of the priors and likelihoods, each of which becomes a flag."""

    table: Annotated[
        Path | None,
        typer.Argument(help="CSV, a workbook, Parquet, or a folder of Parquet. Default: scikit-learn's diabetes data."),
    ] = None
    target: Annotated[str | None, _column("The column to explain.")] = None
    use: Annotated[list[str] | None, _column("Predict from this column, and only from those so named. Repeatable.")] = (
        None
    )
    drop: Annotated[list[str] | None, _column("Leave this column out. Repeatable.")] = None
    keep: Annotated[
        list[str] | None, _column("Use this column, though it looks like an identifier or a code. Repeatable.")
    ] = None
    categorical: Annotated[list[str] | None, _column("Read this column as labels. Repeatable.")] = None
    complete_rows: Annotated[
        bool, _option("Columns", "Leave out every row with a missing value, however many.", "--complete-rows")
    ] = False
    precisions: Annotated[str | None, _column("Inverse variances: a row's noise variance is sigma²/precision.")] = None
    offset: Annotated[str | None, _column('Added to the linear predictor. For an exposure, give "log(COLUMN)".')] = None
    likelihood: Annotated[
        str,
        _option(
            "Model", "normal, log-normal, student-t, logistic, poisson, negative-binomial, or auto.", metavar="NAME"
        ),
    ] = "auto"
    options: Options = field(default_factory=dict)
    standardize: Annotated[bool, _option("Model", "Put the prior on columns scaled to unit variance.")] = True
    intercept: Annotated[bool, _option("Model", "Fit an intercept, which is never penalised.")] = True
    seed: Annotated[int, _option("Sampling", "Fixes the draws and the folds.")] = 0


@dataclass(frozen=True, kw_only=True)
class VerifyArguments(TableArguments):
    """Check that PyMC's MAP estimate is the penalised fit, and print both."""

    priors: Annotated[
        list[str] | None,
        _option(
            "Model",
            "ridge, lasso, elastic-net, horseshoe, spike-slab or additive. Repeatable. Default: the first two.",
            "--prior",
            metavar="NAME",
        ),
    ] = None
    alpha: Annotated[
        str | None,
        _option("Model", 'The penalty, as in Ridge or Lasso: a number, 0, or "cv". Default: learned.', metavar="A|cv"),
    ] = None
    scale: Annotated[float | None, _option("Model", "Fix the prior's scale tau, in place of --alpha.")] = None
    weights: Annotated[str | None, _column("How much each row matters. Whole numbers count rows: 3 is three rows.")] = (
        None
    )
    counts: Annotated[
        bool | None,
        _option("Columns", "The weights count rows; or, like survey weights, they do not.", "--counts/--no-counts"),
    ] = None
    trials: Annotated[str | None, _column("The target counts successes out of this many trials.")] = None
    unpenalized: Annotated[list[str] | None, _column("Exempt this column from the penalty. Repeatable.")] = None
    penalty_factors: Annotated[
        list[str] | None,
        _option("Model", "Multiply a term's penalty, as in age=0.5. Repeatable.", "--penalty-factor", metavar="TERM=F"),
    ] = None
    term_priors: Annotated[
        list[str] | None,
        _option(
            "Model",
            'A term\'s own prior: "dose=normal(-0.2, 0.1)", or laplace. Repeatable.',
            "--term-prior",
            metavar="TERM=PRIOR",
        ),
    ] = None
    group: Annotated[str | None, _column("An intercept for each level of this column, whose rows share a fold.")] = None
    ordered: Annotated[
        bool,
        _option("Model", "The rows are in time order, with AR(1) noise; or they are not.", "--ordered/--unordered"),
    ] = False


@dataclass(frozen=True, kw_only=True)
class FitArguments(VerifyArguments):
    """Fit and verify each prior, fit the best model, and write report.html, summary.json and the saved fits."""

    best: Annotated[str, _option("Model", "The prior that the findings rest on.", metavar="NAME")] = "additive"
    difference: Annotated[
        tuple[str, str, str] | None,
        _option(
            "Model", "Also give the difference and the ratio between two values of a column.", metavar="COLUMN FROM TO"
        ),
    ] = None
    ratio_below: Annotated[
        float | None, _option("Model", "With --difference, give the probability that the ratio is under this.")
    ] = None
    out: Folder = Path("priorlens-out")
    level: Level = 0.9
    verbose: Annotated[bool, typer.Option("--verbose", help="Print every finding, and the tables.")] = False
    scheduler: Annotated[str | None, _option("File", "For a folder: a running Dask scheduler.", metavar="ADDRESS")] = (
        None
    )
    sampler: Annotated[str, _option("Sampling", '"auto" for the fast sampler, or "nuts".', metavar="NAME")] = "auto"
    draws: Annotated[int, _option("Sampling", "Draws to keep from each chain.")] = 1000
    chains: Annotated[int, _option("Sampling", "Number of chains.")] = 4
    max_thin: Annotated[int, _option("Sampling", "Until they converge, chains take up to this many sweeps a draw.")] = (
        64
    )


@dataclass(frozen=True, kw_only=True)
class SelectArguments(TableArguments):
    """Score a family of models by eight criteria, and write selection.html."""

    out: Folder = Path("priorlens-out")
    over: Annotated[str, typer.Option(help="alpha, degree or terms.", metavar="FAMILY")] = "alpha"
    prior: Annotated[str, typer.Option(help="Over alpha: ridge, lasso or elastic-net.", metavar="NAME")] = "ridge"
    column: Annotated[str | None, typer.Option(help="Over degree: the polynomial's column.", metavar="NAME")] = None
    values: Annotated[list[float] | None, typer.Option("--value", help="A candidate to try. Repeatable.")] = None
    folds: Annotated[int, typer.Option(help="The number of cross-validation splits.")] = 5
    group: Annotated[str | None, typer.Option(help="Rows alike in this column share a fold.", metavar="NAME")] = None
    ordered: Annotated[bool, typer.Option("--ordered", help="Rows are in time order: test on later ones.")] = False


@dataclass(frozen=True, kw_only=True)
class PredictArguments(FileArguments):
    """Predict new rows, with intervals, from a saved fit."""

    saved: Annotated[Path, typer.Argument(help="A saved fit.", metavar="FIT.nc")]
    table: Annotated[Path, typer.Argument(help="The new rows, with the fit's columns in any order.", metavar="NEW")]
    out: Annotated[Path, typer.Option(help="The CSV file to write.", metavar="FILE")] = Path("predictions.csv")
    trials: Annotated[
        str | None, typer.Option(help="Predict successes out of this column. Default: the fit's own.", metavar="COLUMN")
    ] = None
    level: Level = 0.9


@dataclass(frozen=True, kw_only=True)
class ConvertArguments:
    """Translate between a prior's scale and the penalties of other tools."""

    value: Annotated[float, typer.Argument(help="The penalty, or the prior's scale.")]
    source: Annotated[str, typer.Option("--from", help=CONVENTIONS, metavar="NAME")] = "sklearn"
    to: Annotated[str | None, typer.Option(help="One of the same. Default: all of them.", metavar="NAME")] = None
    prior: Annotated[str, typer.Option(help="ridge, lasso or elastic-net.", metavar="NAME")] = "lasso"
    n: Annotated[float | None, typer.Option("--n", "--rows", help="The number of rows.")] = None
    sigma: Annotated[float | None, typer.Option(help="The noise's sd, to relate an L1 penalty to a scale.")] = None
    y_sd: Annotated[float | None, typer.Option(help="The target's sd (ddof=0), for glmnet's ridge.")] = None
    l1_ratio: Annotated[float | None, typer.Option(help="The elastic net's mixing number, as in --from.")] = None
    likelihood: Annotated[str, typer.Option(help="normal or logistic. C implies logistic.", metavar="NAME")] = "auto"
    penalty_factors: Annotated[
        list[float] | None, typer.Option("--penalty-factor", help="Once for every term. glmnet rescales them.")
    ] = None


def as_command(record: type, run: Callable[[Any], int]) -> Callable[..., None]:
    """A function for Typer whose parameters are the record's fields. It passes the record to `run`, and exits."""
    declared = {each.name: (each.type, each.default) for each in fields(record)}
    flags = OPTIONS if declared.pop("options", None) else {}
    for name, (kind, text) in flags.items():
        declared[name] = (Annotated[kind | None, typer.Option(help=text, rich_help_panel="Model")], None)

    def command(**given: Any) -> None:
        options = {"options": {name: given.pop(name) for name in flags}} if flags else {}
        raise typer.Exit(run(record(**given, **options)))

    empty, keyword = inspect.Parameter.empty, inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(name, keyword, annotation=kind, default=empty if default is MISSING else default)
        for name, (kind, default) in declared.items()
    ]
    command.__doc__ = record.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command
