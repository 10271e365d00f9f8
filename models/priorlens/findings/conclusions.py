"""The first sentences of a report: what the leading model says of the terms, and why it is that model."""

import shlex

import numpy as np
import pandas as pd

from priorlens.data.term_options import stated_priors
from priorlens.findings.collinearity import exact_relations
from priorlens.findings.drivers import WHY
from priorlens.findings.records import Analysis, Review
from priorlens.fitting.training import Trained
from priorlens.wording import counted, level_name, listed, number, percent

MOST_NAMED = 8
SHAPES = {"higher": "is higher with", "lower": "is lower with", "curved": "curves with", "differs": "differs by"}


def scored_rows(fit: Trained) -> str:
    data = fit.training.data
    return "later rows" if data.forward else "held-out rows" if data.groups is None else "held-out groups"


def effects(study: Analysis) -> str:
    fit, drivers = study.leader, study.drivers
    if not fit.converged or fit.unit == 0 or fit.training.data.leak:
        return ""
    if not drivers.named:
        return f"No single column has an effect that {'can be trusted' if drivers.withheld else 'the data make clear'}."
    parts = []
    for shape, verb in SHAPES.items():
        if names := [name for name, each in drivers.named.items() if each == shape]:
            parts.append(f"{verb} {listed(names, MOST_NAMED)}")
    said = f"{', '.join(parts[:-1])}, and {parts[-1]}" if len(parts) > 1 else parts[0]
    if set(drivers.named.values()) == {"higher", "lower"}:
        said = said.replace(", and is lower with", ", and lower with")
    text = f"{fit.settings.likelihood.mean_name(fit.target)} {said}."
    if len(fit.encoding.columns) > 1:
        is_related = any(drivers.named.keys() & set(names) for names, _ in exact_relations(fit))
        text = f"With the other columns held equal{' as far as they can be' if is_related else ''}, {text}"
    elif text.startswith("the prob"):
        text = f"T{text[1:]}"
    if not drivers.probability:
        return text
    doubt = "under 1%" if drivers.wrong < 0.01 else f"about {percent(drivers.wrong)}"
    if len(drivers.named) == 1:
        return f"{text} Under the model, the chance that it does not matter is {doubt}."
    return f"{text} Under the model, {doubt} of these can be expected not to matter."


def withheld(study: Analysis) -> str:
    parts = []
    for key, why in WHY.items():
        if names := [name for name, each in study.drivers.withheld.items() if each == key]:
            parts.append(f"{listed(names, 5)}: {why if len(names) == 1 else why.replace('it ', 'each ', 1)}")
    return f"No conclusion is drawn for {'; nor for '.join(parts)}." if parts else ""


def relations(study: Analysis) -> str:
    if not (found := [equation for _, equation in exact_relations(study.leader)]):
        return ""
    more = f", and there {'is' if len(found) == 4 else 'are'} {counted(len(found) - 3, 'more such relation')}" * (
        len(found) > 3
    )
    return (
        f"In every row, {'; '.join(found[:3])}{more}. None of these columns can change with the others held equal, so "
        "only the prior shares out their effects."
    )


def credible_sets(study: Analysis) -> str:
    fit, check = study.leader, study.model_check
    # A fault that makes every interval too narrow would make these too sure as well.
    if not (fit.converged and fit.settings.prior.sparse) or (check and check.problems.keys() & {"shared", "serial"}):
        return ""
    spoken = study.drivers.named.keys() | study.drivers.withheld.keys()
    spoken = {term for column, _ in fit.own_terms if column.name in spoken for term in column.terms}
    sets = [each for each in fit.credible_sets() if len(each) > 1 and not spoken & set(each)]
    if not sets:
        return ""
    first, *others = (listed(each, 6) for each in sets[:3])
    named = f"{first} matters, but they are too alike to say which." + "".join(
        f" So does one of {each}." for each in others
    )
    more = f" There {'is' if len(sets) == 4 else 'are'} {counted(len(sets) - 3, 'more such set')}." * (len(sets) > 3)
    return f"At least one of {named}{more}"


def columns(study: Analysis) -> str:
    ranked = list(study.drivers.named)
    if len(ranked) < 3:
        return ""
    return f"Those that make most difference are {listed(ranked[:5])}, in that order."


def prediction(study: Analysis) -> str:
    fit, scores = study.leader, study.scores
    if scores is None or not scores.converged:
        return ""
    line, error = scores.table.loc["posterior"], scores.likelihood.error
    name = "a typical error (RMSE)" if error == "rmse" else "a Brier score"
    text = (
        f"On {scored_rows(fit)} it has {name} of {number(line[error])}, where guessing the mean has "
        f"{number(scores.guess_error)}"
    )
    text = text.replace(" it has", f" {'this model' if study.choice else fit.settings.prior.label} has", 1)
    if "coverage" in line:
        text += f", and its {level_name(scores.level)} prediction intervals cover {percent(line['coverage'])}"
    text += "." + " Those rows are not independent of the ones fitted, so new data may fare worse." * is_flattered(
        study
    )
    plain = {
        found.fit.settings.prior.label: float(found.held_out.table[error]["posterior"])
        for found in study.reviews
        if found.held_out and found.held_out.converged and error in found.held_out.table
    }
    if plain and (least := min(plain.values())) < 0.9 * line[error] and least < scores.guess_error:
        name = min(plain, key=plain.__getitem__)
        return f"{text} For a single number rather than an interval, plain {name} is better: it has {number(least)}."
    return text + " So its single best guess is no better than the mean." * bool(line[error] >= scores.guess_error)


def is_flattered(study: Analysis) -> bool:
    """Whether held-out rows have near relatives among those that they are predicted from."""
    check, fit = study.model_check, study.leader
    return bool(check and not fit.ordered and (check.shared or (check.serial or 0) > 0) and not fit.group)


def choice(study: Analysis) -> str:
    if study.choice is None:
        return ""
    fit, reason = study.leader, study.choice.reasons.get("likelihood")
    text = (
        "These findings rest on the additive prior, under which a column may have a line, a curve, levels or a pair, "
        f"and on the {'Normal' if fit.likelihood == 'normal' else fit.likelihood} likelihood"
    )
    text += f" ({reason})." if reason else "."
    return f"{text} To fit that model alone: {options(fit)}." + "".join(
        f" Not tried: {each}." for each in study.choice.untried
    )


def options(fit: Trained) -> str:
    """Beside those that the user gave for the table's columns."""
    words = ["--prior", fit.prior, "--likelihood", fit.likelihood]
    if fit.group:
        words += ["--group", fit.group]
    if fit.ordered:
        words.append("--ordered")
    layout, terms = fit.layout, fit.encoding.terms
    factors = layout.penalised * (1.0 if layout.factors is None else layout.factors)
    for column, span in zip(fit.encoding.columns, fit.encoding.spans, strict=True):
        if not factors[span].any():
            words += ["--unpenalized", column.name]
            continue
        for term, factor in zip(terms[span], factors[span].tolist(), strict=True):
            words += ["--penalty-factor", f"{term}={factor:.12g}"] if factor != 1 else []
    for term, prior in stated_priors(layout, terms).items():
        words += ["--term-prior", f"{term}={prior}"]
    return shlex.join(words)


def probability_by_term(study: Analysis, fit: Trained) -> pd.Series:
    """For each of this fit's terms, the leader's probability that its column matters. NaN if it has none."""
    names = [fit.encoding.columns[k].name for k in fit.encoding.column_of_term]
    found = pd.Series(study.drivers.probability, dtype=float).reindex(names).set_axis(fit.terms)
    return found.where(fit.layout.shared)


def kept_against_inclusion(study: Analysis, found: Review) -> str:
    """A sparse mode's kept terms and zeros, against the probabilities that they matter."""
    fit = found.fit
    if not (study.drivers.probability and fit.has_alpha and fit.l1_ratio > 0):
        return ""
    inclusion = probability_by_term(study, fit)
    kept, zeros = (inclusion[which].dropna() for which in (fit.point.coef != 0, fit.point.coef == 0))
    text = (
        f"{fit.settings.prior.label} keeps {np.count_nonzero(fit.point.coef):,} of {counted(len(fit.terms), 'term')}."
    )
    if len(kept):
        sure, doubtful = int(np.sum(kept > 0.9)), int(np.sum(kept < 0.5))
        text += (
            f" The best model is over 90% sure of {sure or 'none'} of them, and finds {doubtful or 'none'} "
            f"more likely zero than not."
        )
    if len(likely := zeros[zeros > 0.5].sort_values(ascending=False)):
        return (
            f"{text} Of its zeros, {listed(list(likely.index), 5)} {'is' if len(likely) == 1 else 'are'} more "
            f"likely to matter than not."
        )
    return text + " None of its zeros is, on its own, likely to matter." * bool(len(zeros))
