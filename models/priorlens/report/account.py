"""In words: what was read, and exactly which model was fitted."""

from dataclasses import asdict

import numpy as np

from priorlens.analysis.result import Fit
from priorlens.base.errors import counted, listed, quoted
from priorlens.base.formats import number, share
from priorlens.data.dataset import Dataset
from priorlens.data.from_files import Source
from priorlens.data.preparation import gap_lines, left_out_lines
from priorlens.priors import options_of

SAMPLERS = {
    "exact": "exact, independent draws",
    "gibbs": "collapsed Gibbs",
    "nuts": "NUTS",
    "none": "none needed",
}


def what_was_read(source: Source | None, data: Dataset) -> list[str]:
    encoding, account = data.encoding, data.account
    lines = [f"Read {counted(account.rows_read, 'row')} from {source.name} ({source.form})."] if source else []
    lines += [*account.notes, *gap_lines(account)]
    numeric = [column.name for column in encoding.columns if not column.levels]
    categorical = [f'"{column.name}" ({len(column.levels)} levels)' for column in encoding.columns if column.levels]
    lines.append(f'Target: "{data.target}".')
    if numeric:
        lines.append(f"{counted(len(numeric), 'numeric column')}: {quoted(numeric, 20)}.")
    if categorical:
        lines.append(f"{counted(len(categorical), 'categorical column')}: {listed(categorical, 20)}.")
    return lines + left_out_lines(data.left_out)


def model_lines(fit: Fit) -> list[tuple[str, str]]:
    """The model as pairs of a quantity and what it is."""
    settings, prior, layout = fit.settings, fit.settings.prior, fit.layout
    scaling = (
        listed(
            ["centred"] * layout.intercept
            + ["scaled to unit variance"] * layout.standardize
            + ["scaled as in the pipeline"] * (layout.scales is not None)
        )
        or "as given"
    )
    rows = fit.trained("The model").data.rows
    weighted, precise = bool(np.any(rows.weights != 1)), bool(np.any(rows.precisions != 1))
    lines = [
        ("y", f"~ Normal({'intercept + ' * layout.intercept}X·w, sigma), with the columns of X {scaling}"),
        *[("", "each row counted as often as its frequency weight says")] * weighted,
        *[("", f"each row's variance is sigma² over its precision, which averages {number(fit.precision)}")] * precise,
        *[("intercept", "~ flat")] * layout.intercept,
        (
            "sigma",
            "~ density ∝ 1/sigma" if settings.sigma is None else f"= {number(settings.sigma, 6)}, as given",
        ),
        ("w[j]", "~ flat" if fit.alpha == 0 else f"~ {prior.statement}"),
    ]
    if exempt := [term for term, penalised in zip(fit.terms, layout.penalised, strict=True) if not penalised]:
        lines.append(("", f"except for {listed(exempt)}: flat"))
    lines += [
        (name, f"= {value:g}") for name, value in asdict(prior).items() if value and name in options_of(fit.prior)
    ]
    if fit.alpha != 0:
        if settings.learned:
            hyper = fit.trained("The model").hyper
            tau = f"~ HalfCauchy(c), with c = {number(hyper.cauchy, 6)}"
            if hyper.outsized:
                tau += f", times (tau/√(tau² + c²))^{hyper.outsized:g} for the columns in outsized units"
        elif settings.scale is not None:
            tau = f"= {number(settings.scale, 6)}, as given"
        else:
            origin = "chosen by cross-validation" if settings.alpha == "cv" else "given"
            tau = f"such that {prior.penalised().alpha_formula} is the alpha that was {origin}"
        lines.append(("tau", tau))
    if not fit.has_mode:
        return [*lines, ("MAP", "none: the density is infinite wherever a coefficient is zero")]
    objective, formula = prior.penalised().objective, prior.penalised().alpha_formula
    lines.append(("MAP", f"the mode in w at sigma = {number(fit.sigma, 6)} and tau = {number(fit.scale, 6)}"))
    solved = f"minimises {objective}, with alpha = {formula} = {number(fit.alpha, 6)}"
    return [*lines, ("", f"{solved} and l1_ratio = {share(fit.l1_ratio)}" if 0 < fit.l1_ratio < 1 else solved)]
