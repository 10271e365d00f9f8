"""Sentences on the leading model: what it leaves unsaid of the columns, and why it is that model."""

import shlex

from priorlens.data.term_options import stated_priors
from priorlens.findings.collinearity import exact_relations
from priorlens.findings.drivers import WHY
from priorlens.findings.records import Analysis, Conclusion
from priorlens.fitting.training import Trained
from priorlens.wording import counted, listed, percent


def scored_rows(fit: Trained) -> str:
    data = fit.training.data
    return "later rows" if data.forward else "held-out rows" if data.groups is None else "held-out groups"


def doubt(study: Analysis) -> str:
    drivers = study.drivers
    if not (drivers.named and drivers.probability):
        return ""
    wrong = "under 1%" if drivers.wrong < 0.01 else f"about {percent(drivers.wrong)}"
    if len(drivers.named) == 1:
        return f"Under the model, the chance that {next(iter(drivers.named))} does not matter is {wrong}."
    return f"Under the model, {wrong} of the {len(drivers.named)} named columns can be expected not to matter."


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


def credible_sets(study: Conclusion, most: int = 3) -> str:
    fit, check = study.leader, study.model_check
    # A fault that makes every interval too narrow would make these too sure as well.
    if not (fit.converged and fit.settings.prior.sparse) or (check and check.problems.keys() & {"shared", "serial"}):
        return ""
    spoken = study.drivers.named.keys() | study.drivers.withheld.keys()
    spoken = {term for column, _ in fit.own_terms if column.name in spoken for term in column.terms}
    sets = [each for each in fit.credible_sets() if len(each) > 1 and not spoken & set(each)]
    if not sets:
        return ""
    first, *others = (listed(each, 6) for each in sets[:most])
    named = f"{first} matters, but they are too alike to say which." + "".join(
        f" So does one of {each}." for each in others
    )
    more = f" There {'is' if len(sets) == most + 1 else 'are'} {counted(len(sets) - most, 'more such set')}."
    return f"At least one of {named}{more if len(sets) > most else ''}"


def is_flattered(study: Conclusion) -> bool:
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
