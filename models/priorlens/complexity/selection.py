"""`select`: one family of models, scored by every criterion side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorlens.complexity.coding import BIT, checked_precision
from priorlens.complexity.family import Family
from priorlens.complexity.nested import Curves, degree_family, terms_family
from priorlens.complexity.over_alpha import alpha_family, glm_family
from priorlens.complexity.risk import vapnik_bound
from priorlens.data.dataset import Dataset
from priorlens.data.duplicates import merged
from priorlens.data.folds import Splits, Splitting, make_splits, renumbered
from priorlens.data.rows import Rows
from priorlens.data.target import TargetRule
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.likelihood_normal import total_log_density
from priorlens.distributions.prior import Prior
from priorlens.distributions.registry import likelihood_for, requested
from priorlens.errors import InputError
from priorlens.fitting.estimation import model_of
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.kernels import with_pilot_parameters
from priorlens.fitting.paths import checked_alphas
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Layout, build_design
from priorlens.numerics.factor import Factor
from priorlens.numerics.threads import serial_blas
from priorlens.options import Options, integer
from priorlens.wording import number, quoted, suggestion

CRITERIA = ("cv", "cv_1se", "loo", "aic", "bic", "evidence", "mdl", "srm")
HIGHEST_DEGREE = 100
_NEVER_DEFINED = {
    "cv": "no candidate can be fitted on every training split",
    "loo": "in every candidate, some row is fitted only by itself",
    "aic": "its correction needs more rows than parameters plus one",
    "bic": "it needs a residual to estimate the noise from",
    "srm": "the bound is infinite for every candidate: there are too few rows",
}


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """`table` has a row for each candidate, from simple to complex. See docs/complexity.md for its columns.

    `chosen` maps each criterion to its choice, or to None, and then `undefined` says why.
    """

    over: str
    model: str
    target: str
    count: int
    table: pd.DataFrame
    chosen: dict[str, Any]
    undefined: dict[str, str]
    notes: tuple[str, ...]
    precision: float
    splits: int
    loss: str
    curves: Curves | None = None

    @property
    def finding(self) -> str:
        """How far the criteria agree, as a sentence without its full stop."""
        choices = [choice for choice in self.chosen.values() if choice is not None]
        low, high = self.shown(min(choices)), self.shown(max(choices))
        what = "the number of terms" if self.over == "terms" else self.over
        if low == high:
            return f"All {len(choices)} criteria put {what} at {low}"
        errors = self.table["cv"][choices]
        text = f"The criteria put {what} between {low} and {high}"
        if errors.notna().all() and errors.min() > 0:
            text += f"; their choices differ by {errors.max() / errors.min() - 1:.1%} in cross-validated error"
        return text

    def shown(self, value: float) -> str:
        """A candidate's alpha, degree or number of terms, as text.

        :meta private:
        """
        return number(value) if self.over == "alpha" else str(int(value))

    def __repr__(self) -> str:
        return f"Selection(over={self.over!r}, chosen={self.chosen})"


def select_dataset(
    data: Dataset,
    layout: Layout,
    over: str,
    prior: Prior,
    asked: Likelihood,
    values: Sequence[float] | Vector | None,
    column: str | None,
    cv: Any,
    precision: float | None,
    seed: int,
) -> Scores:
    """Build the family that `over` names, score it by every criterion, and find each one's choice."""
    if column is not None and over != "degree":
        raise InputError('A column is chosen only when selecting over "degree".')
    likelihood = likelihood_for(asked, data.classes)
    reduces = not isinstance(likelihood, GLMLikelihood)
    rows, splits = _rows_and_splits(data, cv, seed, reduces)
    is_merged = rows is not data.rows
    factor, rows = rows.factor() if is_merged else data.factor, rows.fitting(rows.response)
    sd = float(factor.sd[-1])
    precision = checked_precision(precision, sd / 1000, sd)
    grid = None if values is None else _checked_values(values, over)
    curves = None
    if not reduces and over != "alpha":
        raise InputError(f"Selecting over {over} is for the Normal and log-normal likelihoods only. Select over alpha.")
    with serial_blas():
        if over == "degree":
            if not layout.intercept:
                raise InputError("Polynomials always have an intercept.")
            name = _one_column(data, column)
            x = rows.x[:, data.encoding.terms.index(name)]
            family, curves = degree_family(name, x, rows, splits, grid)
            label = f"polynomials in {name}"
        elif over == "terms":
            family = terms_family(rows, build_design(factor, layout), data.encoding.terms, splits, grid)
            label = "least squares"
        elif isinstance(model := model_of(data, layout, likelihood), GLM):
            family = glm_family(with_pilot_parameters(model), prior.penalised(), splits, grid)
            label = f"{likelihood.name} {prior.label}"
        else:
            model = Gaussian(likelihood=likelihood, layout=layout, factor=factor)
            family = alpha_family(rows, model, prior.penalised(), splits, grid, seed)
            label = prior.label

    table = _scored(family, over, factor, precision, likelihood)
    undefined = dict(family.undefined)
    if family.saturates:
        undefined["bic"] = "with as many terms as rows it falls without limit as the fit closes in on the data"
    table[list(undefined)] = np.nan
    for criterion, reason in _NEVER_DEFINED.items():
        if not np.isfinite(table[criterion]).any():
            undefined.setdefault(criterion, reason)
    if "cv" in undefined:
        undefined["cv_1se"] = undefined["cv"]
    chosen = {name: None if name in undefined else _choice(table, family, name) for name in CRITERIA}

    notes = list(family.notes)
    if over == "alpha" and values is None:
        for end, limit in ((table.index[0], "infinity"), (table.index[-1], "zero")):
            if at_end := [name for name, value in chosen.items() if value == end]:
                notes.append(f"For {quoted(at_end)} the optimum is at {limit}: the end of the range is shown.")
    if reduces and len(np.unique(rows.y)) == 2:
        notes.append(
            "The target has two values, but this is least squares. A logistic fit is only selected over alpha."
        )
    if is_merged:
        notes.append("Each repeated row counts once, with the precision of all its copies.")
    if data.groups is not None or data.forward or not isinstance(cv, int):
        notes.append("Only cv and cv_1se use the splits. The other criteria assume independent rows.")
    return Scores(
        over=over,
        model=label,
        target=data.target,
        count=len(rows.y),
        table=table,
        chosen=chosen,
        undefined=undefined,
        notes=tuple(notes),
        precision=precision,
        splits=len(splits),
        loss=likelihood.mean_loss,
        curves=curves,
    )


def _rows_and_splits(data: Dataset, cv: Any, seed: int, reduces: bool) -> tuple[Rows, Splits]:
    """Copies of a row would make every criterion favour interpolation, so they become one row."""
    splitting = data.splitting if isinstance(cv, int) else data.splitting._replace(together=data.groups)
    if data.forward and not isinstance(cv, int):
        raise InputError("Give ordered with a number of folds, or else a splitter of your own.")
    splits = make_splits(data.rows, cv, splitting, seed, data.kept)
    if data.copy_of is None or not reduces:
        return data.rows, splits
    rows, first = merged(data.rows, data.copy_of)
    places = np.full(len(data.copy_of), -1)
    places[first] = np.arange(len(first))
    return rows, make_splits(rows, [split for split in renumbered(splits, places) if len(split[1])], Splitting(), seed)


def requested_over(over: str, likelihood: str, options: Options) -> tuple[Likelihood, TargetRule]:
    """Only the family over alpha takes a target of two values for classes without being told."""
    asked, rule = requested(likelihood, options)
    return asked, TargetRule("numbers") if over != "alpha" and rule.reads == "either" else rule


def checked_family(over: str) -> str:
    if over not in ("alpha", "degree", "terms"):
        raise InputError(f'over must be "alpha", "degree" or "terms", not "{over}".')
    return over


def _scored(family: Family, over: str, factor: Factor, precision: float, likelihood: Likelihood) -> pd.DataFrame:
    """The table of criteria. AIC has Hurvich and Tsai's (1989) correction for small samples."""
    count, error, parameters = factor.count, family.error, family.df + len(likelihood.parameters)
    if isinstance(likelihood, GLMLikelihood):
        deviance = -2 * family.fit
    else:
        variance = factor.precision * np.maximum(error, 1e-300)
        deviance = -2 * total_log_density(factor, count * variance, np.sqrt(variance))
    deviance = np.where(family.df < count - 1e-6, deviance, np.nan)
    residual_df = np.where(count - parameters > 1, count - parameters - 1, np.nan)
    columns = {
        "train_error": error,
        "df": family.df,
        "cv": family.curve.mean,
        "cv_se": family.curve.standard_error,
        "loo": family.loo,
        "aic": deviance + 2 * parameters * count / residual_df,
        "bic": deviance + parameters * np.log(count),
        "evidence": family.evidence,
        "evidence_se": family.evidence_se,
        "fit": family.fit,
        "occam": family.evidence - family.fit,
        "mdl": (family.code - count * np.log(precision)) / BIT,
        "srm": vapnik_bound(error, family.df, count),
    }
    index = pd.Index(family.values if over == "alpha" else family.values.astype(int), name=over)
    if family.added:
        return pd.DataFrame({"added": family.added, **columns}, index)
    return pd.DataFrame(columns, index)


def _choice(table: pd.DataFrame, family: Family, criterion: str) -> Any:
    """The candidate that this criterion chooses."""
    if criterion == "cv_1se":
        return table.index[family.curve.one_se_index].item()
    scores = table[criterion].to_numpy() * (-1 if criterion == "evidence" else 1)
    # Errors that are zero but for rounding are a tie, which the simplest candidate wins.
    rounding = 1e-20 * table["train_error"].max() if criterion in ("cv", "loo") else 0.0
    return table.index[np.argmax(scores <= np.nanmin(scores) + rounding)].item()


def _checked_values(values: Any, over: str) -> Any:
    if over == "alpha":
        alphas = np.unique(checked_alphas(values))[::-1]
        if alphas[-1] == 0:
            raise InputError("Alphas to select from must be positive: at 0 there is no evidence and no code.")
        return alphas
    given = [int(v) if isinstance(v, float) and v.is_integer() else v for v in np.ravel(values).tolist()]
    sizes = np.unique([integer(f"Each of the values for {over}", value, 0) for value in given])
    if len(sizes) == 0 or (over == "degree" and sizes[-1] > HIGHEST_DEGREE):
        raise InputError(f"Give at least one value, and no degree above {HIGHEST_DEGREE}.")
    return sizes


def _one_column(data: Dataset, column: str | None) -> str:
    numeric = [each.name for each in data.encoding.columns if not each.levels]
    if not numeric:
        raise InputError("Polynomials need a numeric column, and there is none.")
    if column is None and len(data.encoding.columns) > 1:
        raise InputError(f"Polynomials take one column, so name it with --column or column=: {quoted(numeric)}.")
    name = numeric[0] if column is None else column
    if name not in numeric:
        raise InputError(f'There is no numeric column "{name}". {suggestion(str(name), numeric)}')
    return name
