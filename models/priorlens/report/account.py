"""In words: what was read, and exactly which model was fitted."""

import re
from collections import Counter
from dataclasses import asdict

import numpy as np

from priorlens.data.basis import Basis
from priorlens.data.clean import DATES, left_out_lines, missing_value_lines
from priorlens.data.dataset import Dataset
from priorlens.data.from_files import Source
from priorlens.data.term_options import stated_priors
from priorlens.distributions.prior_additive import TYPICAL_SCALE, TYPICAL_SPREAD
from priorlens.distributions.scale_prior import FLAT, Learned
from priorlens.fitting.training import Trained
from priorlens.options import options_of
from priorlens.wording import counted, listed, number, quoted, share

MOST_LINES = 9


def what_was_read(source: Source | None, data: Dataset) -> list[str]:
    encoding, account = data.encoding, data.account
    lines = [f"Read {counted(account.rows_read, 'row')} from {source.name} ({source.form})."] if source else []
    lines += [*account.notes, *missing_value_lines(account)]
    columns = [column.category or column for column in encoding.columns]
    numeric = [column.name for column in columns if not column.levels]
    categorical = [f'"{column.name}" ({len(column.levels)} levels)' for column in columns if column.levels]
    if encoding.trials is not None:
        trials = f'"{encoding.trials}"' if encoding.trials else "those given"
        lines.append(f'Target: "{data.target}", which counts the successes in the trials, {trials}.')
    elif data.classes:
        other, event = data.classes
        lines.append(f'Target: "{data.target}". The event is "{event}", against "{other}" (--event names another).')
    else:
        lines.append(f'Target: "{data.target}".')
    if not data.weights.are_counts:
        lines.append("The weights are not counts of rows, so their total plays no part.")
    if encoding.group:
        lines.append(f'Group: "{encoding.group.name}", with {counted(len(encoding.group.levels), "level")}.')
    if encoding.offset:
        lines.append(f'Offset: {"the logarithm of " if encoding.log_offset else ""}"{encoding.offset}".')
    if numeric:
        lines.append(f"{counted(len(numeric), 'numeric column')}: {quoted(numeric, 10)}.")
    if categorical:
        lines.append(f"{counted(len(categorical), 'categorical column')}: {listed(categorical, 6)}.")
    lines += left_out_lines(data.left_out)
    if DATES in data.left_out.values():
        lines.append("Only the fits of straight lines leave dates out: an additive model uses them.")
    return lines


def in_brief(lines: list[str]) -> list[str]:
    """For the terminal. The lists of the columns that are used go first, and then whatever is last."""
    if len(lines) <= MOST_LINES:
        return lines
    kept = [line for line in lines if not re.match(r"[\d,]+ (numeric|categorical) column", line)][: MOST_LINES - 1]
    return [*kept, f"The report, and --verbose, have {counted(len(lines) - len(kept), 'more line')} on what was read."]


def model_lines(fit: Trained) -> list[tuple[str, str]]:
    """The model as pairs of a quantity and what it is."""
    settings, layout, rows = fit.settings, fit.layout, fit.training.data.rows
    prior, likelihood = settings.prior, settings.likelihood
    steps = {
        "centred": layout.intercept,
        "scaled to unit variance": layout.standardize,
        "scaled as in the pipeline": layout.scales is not None,
    }
    scaling = listed([step for step, taken in steps.items() if taken]) or "as given"
    if fit.basis is not None:
        scaling = "are blocks of terms, centred" if layout.intercept else "are blocks of terms"
    parts = {
        "intercept": layout.intercept,
        "offset": fit.encoding.offset is not None,
        "u[group]": fit.group,
        "X·w": True,
        "rho·(the last row's residual)": fit.ordered,
    }
    distribution = likelihood.statement.format(eta=" + ".join(part for part, present in parts.items() if present))
    lines = [("y", f"~ {distribution}, and the columns of X {scaling}")]
    data = fit.training.data
    if fit.encoding.trials is not None:
        lines.append(("", f"y is one of a row's trials, so that {fit.target} is Binomial(trials, p)"))
    elif data.classes:
        lines.append(("", f'y is 1 where {fit.target} is "{data.classes[1]}", and 0 where it is "{data.classes[0]}"'))
    is_rate = not likelihood.target_rule.integers
    if is_rate:
        lines.append(("", f"for k·y and k·mu, where k is the row's weight over {number(data.precisions.unit, 6)}"))
    elif not data.weights.are_counts:
        text = f"each row's log likelihood is multiplied by its weight over {number(data.weights.unit, 6)}"
        lines.append(
            ("", text if fit.group or fit.ordered or fit.basis else f"{text}, and the draws have the sandwich variance")
        )
    elif np.any(rows.weights != rows.trials):
        lines.append(("", "each row counted as often as its frequency weight says"))
    if np.any(rows.precisions != 1) and not likelihood.width_parameter and not is_rate:
        lines.append(("", "a row with an imputed value counts for less, by the doubt about its value"))
    elif np.any(rows.precisions != 1) and not is_rate:
        why = (
            ", and is lower where a value was imputed" if fit.encoding.imputer and fit.encoding.imputer.effects else ""
        )
        average = number(data.factor.precision)
        lines.append(("", f"each row's variance is sigma² over its precision, which averages {average}{why}"))
    if layout.intercept:
        lines.append(("intercept", "~ flat"))
    if fit.group:
        lines.append(("u[group]", f"~ Normal(0, group_sd), for each level of {fit.group}"))
        lines.append(("group_sd", "~ sigma·HalfCauchy(1)" if likelihood.width_parameter else "~ HalfStudentT(3, 1)"))
    if fit.ordered:
        lines.append(("rho", "~ Uniform(−1, 1), and the first row has the stationary variance"))
    for name, own in likelihood.parameters.items():
        given = likelihood.fixed.get(name)
        lines.append((name, f"~ {own.prior}" if given is None else f"= {number(given, 6)}, as given"))
    if fit.basis is not None:
        return [*lines, *_block_lines(fit, fit.basis)]
    scale_prior = fit.training.scale_prior
    lines.append(("w[j]", "~ flat" if scale_prior.tau == FLAT else f"~ {likelihood.formula(prior.statement)}"))
    lines += _exceptions(fit)
    if scale_prior.damping:
        lines.append(("", f"times exp(−{number(scale_prior.damping / 2)}·Σ eta²), which bounds the tails"))
    lines += [
        (name, f"= {value:g}") for name, value in asdict(prior).items() if value and name in options_of(type(prior))
    ]
    if scale_prior.tau != FLAT:
        lines.append(("tau·√max(k, 1)" if prior.sparse and settings.learned else "tau", _tau(fit)))
    if not fit.has_mode:
        return [*lines, ("MAP", f"none: {prior.no_mode}")]
    objective, formula = map(likelihood.formula, (prior.penalised().objective, prior.penalised().alpha_formula))
    held = listed(
        [f"{name} = {number(value, 6)}" for name, value in (fit.point.parameters | {"tau": fit.scale}).items()]
    )
    solved = f"minimises {objective}, with alpha = {formula} = {number(fit.alpha, 6)}"
    if fit.ordered:
        solved += ", on the whitened rows"
    elif fit.group:
        solved += ", and each u at its best"
    if 0 < fit.l1_ratio < 1:
        solved += f" and l1_ratio = {share(fit.l1_ratio)}"
    return [*lines, ("MAP", f"the mode in w at {held}"), ("", solved)]


def _exceptions(fit: Trained) -> list[tuple[str, str]]:
    layout, terms, lines = fit.layout, np.array(fit.encoding.terms, dtype=object), []
    if not layout.penalised.all():
        lines.append(("", f"except for {listed(list(terms[~layout.penalised]))}: flat"))
    if layout.factors is not None:
        factors = [f"{term} by {factor:g}" for term, factor in zip(terms, layout.factors, strict=True) if factor != 1]
        lines.append(("", f"with the penalty multiplied for {listed(factors)}"))
    for term, prior in stated_priors(layout, fit.encoding.terms).items():
        lines.append((term, f"~ {str(prior).capitalize()}, in its own units and in place of that"))
    return lines


def _block_lines(fit: Trained, basis: Basis) -> list[tuple[str, str]]:
    likelihood, counts = fit.settings.likelihood, Counter(block.kind for block in basis.blocks)
    live = Counter(
        block.kind for block, start in zip(basis.blocks, basis.starts, strict=False) if fit.point.coef[start]
    )
    lines = [("w[j]", f"~ {likelihood.formula(fit.settings.prior.statement)}")]
    lines += _exceptions(fit)
    return [
        *lines,
        ("s[b]", "= 0 with probability 1 − share; otherwise log s[b] ~ Logistic(log typical, 1/2)"),
        ("share, typical", f"for each kind of block: ~ Beta, and LogNormal(log {TYPICAL_SCALE}, {TYPICAL_SPREAD})"),
        ("blocks", "; ".join(f"{kind}: {live[kind]:,} of {count:,} in the MAP" for kind, count in counts.items())),
        ("MAP", f"minimises {likelihood.total_loss} + Σ ‖w[b]‖²/s[b]², with each s[b] at its posterior median"),
    ]


def _tau(fit: Trained) -> str:
    settings, tau = fit.settings, fit.training.scale_prior.tau
    if isinstance(tau, Learned):
        text = f"~ HalfCauchy(c), with c = {number(tau.cauchy, 6)}"
        if tau.outsized:
            text += f", times (tau/√(tau² + c²))^{tau.outsized} for the columns in outsized units"
        if tau.tail_power:
            text += f", times (1 + (tau/{number(tau.tail_scale)})²)^−{tau.tail_power / 2:g} for a lighter tail"
        return text
    if settings.scale is not None:
        return f"= {number(settings.scale, 6)}, as given"
    origin = "chosen by cross-validation" if settings.alpha == "cv" else "given"
    formula = settings.likelihood.formula(settings.prior.penalised().alpha_formula)
    return f"such that {formula} is the alpha that was {origin}"
