"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def _column(text: str) -> Any:
    return _option("Columns", text, metavar="COLUMN")


Table = Annotated[
    Path | None,
    typer.Argument(help="CSV, a workbook, Parquet, or a folder of Parquet. Default: scikit-learn's diabetes data."),
]
Target = Annotated[str | None, _column("The column to explain.")]
Use = Annotated[list[str] | None, _column("Predict from this column, and only from those so named. Repeatable.")]
Drop = Annotated[list[str] | None, _column("Leave this column out. Repeatable.")]
Keep = Annotated[
    list[str] | None, _column("Use this column, though it looks like an identifier or a code. Repeatable.")
]
CompleteRows = Annotated[bool, _option("Columns", "Leave out every row with a gap, however many.", "--complete-rows")]
Categorical = Annotated[list[str] | None, _column("Read this column as labels. Repeatable.")]
Weights = Annotated[str | None, _column("How much each row matters. Whole numbers count rows: 3 is three rows.")]
Counts = Annotated[
    bool | None,
    _option("Columns", "The weights count rows; or, like survey weights, they do not.", "--counts/--no-counts"),
]
Trials = Annotated[str | None, _column("The target counts successes out of this many trials.")]
Precisions = Annotated[str | None, _column("Inverse variances: a row's noise variance is sigma²/precision.")]
Offset = Annotated[str | None, _column('Added to the linear predictor. For an exposure, give "log(COLUMN)".')]
Group = Annotated[str | None, _column("An intercept for each level of this column, whose rows share a fold.")]
Ordered = Annotated[
    bool | None,
    _option("Model", "The rows are in time order, with AR(1) noise; or they are not.", "--ordered/--unordered"),
]
Unpenalized = Annotated[list[str] | None, _column("Exempt this column from the penalty. Repeatable.")]

Sheet = Annotated[str | None, _option("File", "The workbook's sheet.", metavar="NAME")]
Decimal = Annotated[str | None, _option("File", 'The decimal mark, "." or ",".', metavar="MARK")]
Encoding = Annotated[str | None, _option("File", "The text encoding, such as cp1250.", metavar="NAME")]
Missing = Annotated[
    list[str] | None,
    _option("File", "Another spelling of a missing value, such as -999. Repeatable.", metavar="TEXT"),
]

Scheduler = Annotated[str | None, _option("File", "For a folder: a running Dask scheduler.", metavar="ADDRESS")]

Priors = Annotated[
    list[str] | None,
    _option(
        "Model",
        "ridge, lasso, elastic-net, horseshoe or spike-slab. Repeatable. Default: the first two.",
        "--prior",
        metavar="NAME",
    ),
]
Alpha = Annotated[
    str | None,
    _option("Model", 'The penalty, as in Ridge or Lasso: a number, 0, or "cv". Default: learned.', metavar="A|cv"),
]
Likelihood = Annotated[
    str,
    _option("Model", "normal, log-normal, student-t, logistic, poisson, negative-binomial, or auto.", metavar="NAME"),
]
Scale = Annotated[float | None, _option("Model", "Fix the prior's scale tau, in place of --alpha.")]
Standardize = Annotated[bool, _option("Model", "Put the prior on columns scaled to unit variance.")]
Intercept = Annotated[bool, _option("Model", "Fit an intercept, which is never penalised.")]

Sampler = Annotated[str, _option("Sampling", '"auto" for the fast sampler, or "nuts".', metavar="NAME")]
Draws = Annotated[int, _option("Sampling", "Draws to keep from each chain.")]
Chains = Annotated[int, _option("Sampling", "Number of chains.")]
MaxThin = Annotated[int, _option("Sampling", "Until they converge, chains take up to this many sweeps a draw.")]
Seed = Annotated[int, _option("Sampling", "Fixes the draws and the folds.")]

Level = Annotated[float, typer.Option(help="The probability inside each interval.")]
Folder = Annotated[Path, typer.Option("--out", help="The folder to write into.", metavar="DIR")]
CONVENTIONS = "scale, sklearn, C, glmnet, glmnet-binomial, statsmodels, textbook, weight-decay or pytorch."
