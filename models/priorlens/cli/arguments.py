"""Each command's arguments as a typed record, and the way from one to a Typer command."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from priorlens.cli import options as o
from priorlens.options import OPTIONS, Options


@dataclass(frozen=True, kw_only=True)
class FileArguments:
    sheet: o.Sheet = None
    decimal: o.Decimal = None
    encoding: o.Encoding = None
    missing: o.Missing = None


@dataclass(frozen=True, kw_only=True)
class TableArguments(FileArguments):
    """`options` has those of the priors and likelihoods, each of which becomes a flag."""

    table: o.Table = None
    target: o.Target = None
    use: o.Use = None
    drop: o.Drop = None
    keep: o.Keep = None
    categorical: o.Categorical = None
    complete_rows: o.CompleteRows = False
    precisions: o.Precisions = None
    offset: o.Offset = None
    likelihood: o.Likelihood = "auto"
    options: Options = field(default_factory=dict)
    standardize: o.Standardize = True
    intercept: o.Intercept = True
    seed: o.Seed = 0


@dataclass(frozen=True, kw_only=True)
class VerifyArguments(TableArguments):
    priors: o.Priors = None
    alpha: o.Alpha = None
    scale: o.Scale = None
    weights: o.Weights = None
    counts: o.Counts = None
    trials: o.Trials = None
    unpenalized: o.Unpenalized = None
    group: o.Group = None
    ordered: o.Ordered = None


@dataclass(frozen=True, kw_only=True)
class FitArguments(VerifyArguments):
    out: o.Folder = Path("priorlens-out")
    level: o.Level = 0.9
    scheduler: o.Scheduler = None
    sampler: o.Sampler = "auto"
    draws: o.Draws = 1000
    chains: o.Chains = 4
    max_thin: o.MaxThin = 64


@dataclass(frozen=True, kw_only=True)
class SelectArguments(TableArguments):
    out: o.Folder = Path("priorlens-out")
    over: Annotated[str, typer.Option(help="alpha, degree or terms.", metavar="FAMILY")] = "alpha"
    prior: Annotated[str, typer.Option(help="Over alpha: ridge, lasso or elastic-net.", metavar="NAME")] = "ridge"
    column: Annotated[str | None, typer.Option(help="Over degree: the polynomial's column.", metavar="NAME")] = None
    values: Annotated[list[float] | None, typer.Option("--value", help="A candidate to try. Repeatable.")] = None
    folds: Annotated[int, typer.Option(help="The number of cross-validation splits.")] = 5
    group: Annotated[str | None, typer.Option(help="Rows alike in this column share a fold.", metavar="NAME")] = None
    ordered: Annotated[bool, typer.Option("--ordered", help="Rows are in time order: test on later ones.")] = False


@dataclass(frozen=True, kw_only=True)
class PredictArguments(FileArguments):
    saved: Annotated[Path, typer.Argument(help="A saved fit.", metavar="FIT.nc")]
    table: Annotated[Path, typer.Argument(help="The new rows, with the fit's columns in any order.", metavar="NEW")]
    out: Annotated[Path, typer.Option(help="The CSV file to write.", metavar="FILE")] = Path("predictions.csv")
    trials: Annotated[
        str | None, typer.Option(help="Predict successes out of this column. Default: the fit's own.", metavar="COLUMN")
    ] = None
    level: o.Level = 0.9


@dataclass(frozen=True, kw_only=True)
class ConvertArguments:
    value: Annotated[float, typer.Argument(help="The penalty, or the prior's scale.")]
    source: Annotated[str, typer.Option("--from", help=o.CONVENTIONS, metavar="NAME")] = "sklearn"
    to: Annotated[str | None, typer.Option(help="One of the same. Default: all of them.", metavar="NAME")] = None
    prior: Annotated[str, typer.Option(help="ridge, lasso or elastic-net.", metavar="NAME")] = "lasso"
    n: Annotated[float | None, typer.Option("--n", "--rows", help="The number of rows.")] = None
    sigma: Annotated[float | None, typer.Option(help="The noise's sd, to relate an L1 penalty to a scale.")] = None
    y_sd: Annotated[float | None, typer.Option(help="The target's sd (ddof=0), for glmnet's ridge.")] = None
    l1_ratio: Annotated[float | None, typer.Option(help="The elastic net's mixing number, as in --from.")] = None
    likelihood: Annotated[str, typer.Option(help="normal or logistic. C implies logistic.", metavar="NAME")] = "auto"


def expanded[T](run: Callable[[T], int]) -> Callable[..., None]:
    """A function whose parameters are the fields of the record that `run` takes, and which exits with its status."""
    record = get_type_hints(run)["arguments"]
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
    command.__name__, command.__doc__ = run.__name__, run.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command
