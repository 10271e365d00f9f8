"""The first sentences of a report: what the leading model says of the terms, and why it is that model."""

import shlex

import numpy as np

from priorlens.findings.collinearity import exact_relations
from priorlens.findings.effects import WHY
from priorlens.findings.records import Analysis, Review
from priorlens.fitting.training import Trained
from priorlens.wording import counted, level_name, listed, number, percent

MOST_NAMED = 8


def scored_rows(fit: Trained) -> str:
    data = fit.training.data
    return "later rows" if data.forward else "held-out rows" if data.groups is None else "held-out groups"


def effects(study: Analysis) -> str:
    fit, (named, wrong, withheld) = study.leader, study.effects
    if not fit.converged or fit.unit == 0 or fit.training.data.leak:
        return ""
    if not named:
        return f"No single term has a sign that {'can be trusted' if withheld else 'the data make clear'}."
    parts = {
        direction: [term for term, each in named.items() if each == direction] for direction in ("higher", "lower")
    }
    said = ", and ".join(f"{direction} with {listed(terms, MOST_NAMED)}" for direction, terms in parts.items() if terms)
    related = {name for names, _ in exact_relations(fit) for name in names} & named.keys()
    held = (
        ""
        if len(fit.terms) == 1
        else "With the other terms held equal as far as they can be, "
        if related
        else "With the other terms held equal, "
    )
    text = f"{held}{fit.settings.likelihood.mean_name(fit.target)} is {said}."
    text = text if held or not text.startswith("the prob") else f"T{text[1:]}"
    doubt = "under 1%" if wrong < 0.01 else f"about {percent(wrong)}"
    if study.model_check and study.model_check.problems.keys() & {"shared", "serial"}:
        text += " The rows are not independent, so the chance that this is wrong cannot be stated."
    elif len(named) == 1:
        text += f" The chance that this is wrong is {doubt}."
    else:
        text += f" Of these signs, {doubt} can be expected to be wrong."
    levels = {term for column, _ in fit.encoding.categories for term in column.terms}
    return text + " A level is measured from the average row." * bool(levels & named.keys())


def withheld(study: Analysis) -> str:
    by_fault = {key: [term for term, each in study.effects.withheld.items() if each == key] for key in WHY}
    parts = [
        f"{listed(terms, 5)}: {WHY[key]}{' it' if len(terms) == 1 else ' each'}"
        if key == "rows"
        else f"{listed(terms, 5)}: {WHY[key] if len(terms) == 1 else WHY[key].replace('it ', 'each ', 1)}"
        for key, terms in by_fault.items()
        if terms
    ]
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
    fit = study.leader
    if not (fit.converged and fit.settings.prior.sparse) or study.effects.withheld.keys() - _rest_on_rows(study):
        return ""
    spoken = study.effects.named.keys() | study.effects.withheld.keys()
    sets = [each for each in fit.credible_sets() if len(each) > 1 and not spoken & set(each)]
    # A fault that makes every interval too narrow would make these too sure as well.
    if not sets or (study.model_check and study.model_check.problems.keys() & {"shared", "serial"}):
        return ""
    first, *others = (listed(each, 6) for each in sets[:3])
    named = f"{first} matters, but they are too alike to say which." + "".join(
        f" So does one of {each}." for each in others
    )
    more = f" There {'is' if len(sets) == 4 else 'are'} {counted(len(sets) - 3, 'more such set')}." * (len(sets) > 3)
    return f"At least one of {named}{more}"


def _rest_on_rows(study: Analysis) -> set[str]:
    return {term for term, key in study.effects.withheld.items() if key in ("rows", "curve")}


def columns(study: Analysis) -> str:
    fit = study.leader
    if not (fit.encoding.categories and study.effects.named):
        return ""
    named, doubted = (
        {fit.encoding.columns[fit.encoding.column_of_term[fit.terms.index(term)]].name for term in terms}
        for terms in (study.effects.named, study.effects.withheld)
    )
    ranked = [name for name in fit.column_effects().index if name in named - doubted][:5]
    return (
        f"Taken whole, of the columns with clear effects, those that make most difference are "
        f"{listed(ranked)}, in that order." * (len(ranked) > 1)
    )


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
    if study.choice is None or (study.leader.unit == 0 and not study.choice.reasons):
        return ""
    fit, reasons = study.leader, study.choice.reasons

    def because(key: str, usual: str = "") -> str:
        return f" ({reasons.get(key, usual)})" * bool(reasons.get(key, usual))

    parts = [f"the {'Normal' if fit.likelihood == 'normal' else fit.likelihood} likelihood{because('likelihood')}"]
    if fit.group:
        parts.append(f'an intercept for each level of "{fit.group}"{because("group")}')
    if fit.ordered:
        parts.append(f"AR(1) noise in the order of the rows{because('ordered')}")
    usual = "" if fit.settings.prior.sparse else "the sparse one for this likelihood"
    parts.append(f"the {fit.settings.prior.family} prior{because('prior', usual)}")
    text = f"These findings rest on {listed(parts)}. To fit that model alone: {options(fit)}."
    return text + "".join(f" Not tried: {each}." for each in study.choice.untried)


def options(fit: Trained) -> str:
    """Beside those that the user gave."""
    words = ["--prior", fit.prior, "--likelihood", fit.likelihood, *(["--group", fit.group] if fit.group else [])]
    return shlex.join(words + ["--ordered"] * fit.ordered)


def kept_against_inclusion(study: Analysis, found: Review) -> str:
    """A sparse mode's kept terms and zeros, against the probabilities that they matter."""
    sparse, fit = study.choice and study.choice.sparse, found.fit
    if not (sparse and sparse.settings.prior.sparse and sparse.converged and fit.has_mode and fit.l1_ratio > 0):
        return ""
    inclusion = sparse.inclusion().reindex(fit.terms)
    kept, zeros = (inclusion[which].dropna() for which in (fit.point.coef != 0, fit.point.coef == 0))
    text = (
        f"{fit.settings.prior.label} keeps {np.count_nonzero(fit.point.coef):,} of {counted(len(fit.terms), 'term')}."
    )
    if len(kept):
        sure, doubtful = int(np.sum(kept > 0.9)), int(np.sum(kept < 0.5))
        text += (
            f" The spike and slab is over 90% sure of {sure or 'none'} of them, and finds {doubtful or 'none'} "
            f"more likely zero than not."
        )
    if len(likely := zeros[zeros > 0.5].sort_values(ascending=False)):
        return (
            f"{text} Of its zeros, {listed(list(likely.index), 5)} {'is' if len(likely) == 1 else 'are'} more "
            f"likely to matter than not."
        )
    return text + " None of its zeros is, on its own, likely to matter." * bool(len(zeros))
