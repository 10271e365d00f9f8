"""report.html, and a fit's display in a notebook."""

from priorlens.background import SERIAL, Executor
from priorlens.data.from_files import Source
from priorlens.evaluation.discarded import NEGLIGIBLE_EFFECT, PAIR_CANDIDATES
from priorlens.evaluation.model_checks import FAULTS
from priorlens.findings.records import Analysis
from priorlens.findings.sentences import held_out_verdict
from priorlens.fitting.result import Result
from priorlens.mode.verdict import TOLERANCE
from priorlens.report import tables
from priorlens.report.account import model_lines, what_was_read
from priorlens.report.html import render, scripts
from priorlens.samplers.posterior import MAX_R_HAT, MIN_ESS
from priorlens.wording import number

LIMITS = {
    "rows": 30,
    "levels": 60,
    "folded_rows": 5000,
    "tolerance": number(TOLERANCE, 1),
    "r_hat": MAX_R_HAT,
    "ess": MIN_ESS,
    "negligible": NEGLIGIBLE_EFFECT,
    "candidates": PAIR_CANDIDATES,
}


def report_page(analysis: Analysis, source: Source | None = None, executor: Executor = SERIAL) -> str:
    """The template reads the analysis, and asks `tables` for each table where it shows it."""
    from priorlens.report.figures import explorer_figure, svg_figures

    fits, level = analysis.fits, analysis.reviews[0].level
    explorer = explorer_figure(analysis, level)
    leader_is_listed = any(fit.posterior is analysis.leader.posterior for fit in fits)
    return render(
        "report.html",
        analysis=analysis,
        source=source,
        level=level,
        figures=svg_figures(analysis, level, executor),
        explorer=explorer,
        scripts=scripts(with_plotly=explorer is not None),
        tables=tables,
        model_lines=model_lines,
        held_out_verdict=held_out_verdict,
        plug_ins={method for review in analysis.reviews if review.held_out for method in review.held_out.scores},
        faults=[FAULTS[name] for name in analysis.model_check.problems] if analysis.model_check else [],
        sampled=fits if leader_is_listed else [*fits, analysis.leader],
        read=what_was_read(source, fits[0].training.data),
        limits=LIMITS,
    )


def notebook_view(fit: Result) -> str:
    return render("notebook.html", fit=fit, tables=tables)
