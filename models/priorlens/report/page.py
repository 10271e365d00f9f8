"""report.html, and a fit's display in a notebook."""

from itertools import batched
from typing import Any

from priorlens.background import Aside, here
from priorlens.data.from_files import Source
from priorlens.evaluation.discarded import NEGLIGIBLE_EFFECT, PAIR_CANDIDATES
from priorlens.evaluation.model_checks import FAULTS
from priorlens.findings.records import Analysis, Review
from priorlens.findings.sentences import held_out_verdict
from priorlens.fitting.result import Result
from priorlens.mode.verdict import TOLERANCE
from priorlens.report import tables
from priorlens.report.account import model_lines, what_was_read
from priorlens.report.html import render, scripts
from priorlens.samplers.posterior import MAX_R_HAT, MIN_ESS
from priorlens.wording import counted, listed, number

MOST_ROWS = 30
MOST_LEVELS = 60
MOST_ROWS_FOLDED = 5000


def report_page(whole: Analysis, source: Source | None = None, aside: Aside = here) -> str:
    from priorlens.report.pictures import pictures

    reviews, fits, level = whole.reviews, whole.fits, whole.reviews[0].level
    figures, explorer = pictures(whole, level, aside)
    first, likelihood = fits[0], fits[0].settings.likelihood
    with_best = fits if any(fit.posterior is whole.leader.posterior for fit in fits) else [*fits, whole.leader]

    folded = min(len(first.terms), MOST_ROWS_FOLDED // ((len(fits) + 1) // 2))

    def coefficients(most: int) -> list[tables.Table]:
        terms = tables.leading_terms(fits, most)
        return [tables.coefficient_table(pair, terms, level) for pair in batched(fits, 2)]

    return render(
        "report.html",
        target=first.target,
        size=f"{counted(first.count, 'row')}, {counted(len(first.terms), 'term')}",
        source=source,
        level=level,
        findings=whole.findings,
        figures=figures,
        explorer=explorer,
        scripts=scripts(with_plotly=explorer is not None),
        **_best_sections(whole, level),
        likelihood=likelihood,
        fit=first,
        plug_ins={method for found in reviews if found.held_out for method in found.held_out.scores},
        eta=likelihood.eta_name(first.target),
        ratios=[
            tables.ratio_table(pair, tables.leading_terms(fits, MOST_ROWS), level)
            for pair in batched(fits, 2)
            if likelihood.ratio
        ],
        term_count=len(first.terms),
        shown=min(len(first.terms), MOST_ROWS),
        folded=folded,
        coefficients=coefficients(MOST_ROWS),
        all_coefficients=coefficients(folded) if len(first.terms) > MOST_ROWS else [],
        contrasts=[tables.contrast_table(pair, MOST_LEVELS, level) for pair in batched(fits, 2)],
        level_count=sum(len(column.levels) for column, _ in first.encoding.categories),
        hyper=tables.hyper_table(fits, level),
        priors=[_sections(found) for found in reviews],
        check=tables.check_table(checked) if (checked := [fit for fit in fits if fit.has_mode]) else None,
        **_joint_sections(whole, level),
        diagnostics=tables.diagnostics_table(with_best),
        read=what_was_read(source, first.training.data),
        limits={
            "tolerance": number(TOLERANCE, 1),
            "r_hat": MAX_R_HAT,
            "ess": MIN_ESS,
            "negligible": NEGLIGIBLE_EFFECT,
            "candidates": PAIR_CANDIDATES,
        },
    )


def _best_sections(whole: Analysis, level: float) -> dict[str, Any]:
    best, sparse = whole.leader, whole.choice and whole.choice.sparse
    pruned = [fit for fit in whole.fits if fit.has_mode and fit.l1_ratio > 0]
    return {
        "best": best,
        "best_model": whole.choice and model_lines(best),
        "best_table": tables.best_table(whole, MOST_ROWS),
        "best_columns": tables.column_table(best, 10, level) if best.encoding.categories else None,
        "inclusions": [tables.inclusion_table(sparse, fit, MOST_ROWS) for fit in pruned]
        if sparse and sparse.settings.prior.sparse and sparse.converged
        else [],
    }


def _sections(found: Review) -> dict[str, Any]:
    fit, level, scores = found.fit, found.level, found.held_out
    return {
        "label": fit.settings.prior.label,
        "family": fit.settings.prior.family,
        "skipped": found.skipped,
        "zeros": found.zeros and tables.zeros_table(found.zeros, level),
        "zero_count": len(found.zeros.table) if found.zeros else 0,
        "held_out": scores and tables.held_out_table(scores),
        "scored": len(scores.weights) if scores else 0,
        "verdict": held_out_verdict(scores) if scores and scores.converged and fit.has_mode else "",
        "undetermined": fit.check.undetermined if fit.check else (),
        "agrees": fit.check and fit.check.agrees,
        "has_mode": fit.has_mode,
        "model": model_lines(fit),
    }


def _joint_sections(whole: Analysis, level: float) -> dict[str, Any]:
    compared, short, checked = whole.comparison, whole.projection, whole.model_check
    return {
        "skipped": whole.skipped,
        "comparison": compared,
        "comparison_table": compared and tables.comparison_table(compared),
        "projection": short,
        "projection_table": short and tables.projection_table(short, level),
        "only_in_lasso": short and listed([term for term in short.lasso_terms if term not in short.terms], 20),
        "faults": [FAULTS[name] for name in checked.problems] if checked else [],
    }


def notebook_view(fit: Result) -> str:
    terms = tables.leading_terms([fit], 20)
    return render(
        "notebook.html",
        fit=fit,
        size=f"{counted(fit.count, 'row')}, {counted(len(fit.terms), 'term')}",
        hidden=len(fit.terms) - len(terms),
        coefficients=tables.coefficient_table([fit], terms, 0.9),
        contrasts=tables.contrast_table([fit], 20, 0.9),
        hyper=tables.hyper_table([fit], 0.9),
    )
