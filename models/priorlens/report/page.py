"""report.html, and the display of a fit or a study in a notebook."""

from collections.abc import Sequence

from priorlens.background import SERIAL, Executor
from priorlens.data.from_files import Source
from priorlens.evaluation.discarded import NEGLIGIBLE_EFFECT
from priorlens.findings.first_screen import first_screen, is_in_points
from priorlens.findings.records import Analysis, Conclusion
from priorlens.fitting.result import Result
from priorlens.mode.verdict import TOLERANCE
from priorlens.report import tables
from priorlens.report.account import model_lines, what_was_read
from priorlens.report.column_table import column_table
from priorlens.report.html import inline_figure, render
from priorlens.samplers.posterior import MAX_R_HAT, MIN_ESS
from priorlens.wording import number

LIMITS = {"tolerance": number(TOLERANCE, 1), "r_hat": MAX_R_HAT, "ess": MIN_ESS, "negligible": NEGLIGIBLE_EFFECT}


def report_page(analysis: Analysis, source: Source | None = None, executor: Executor = SERIAL) -> str:
    """The template reads the analysis, and asks `tables` for each table where it shows it."""
    from priorlens.report.figures import explorer, svg_figures

    return render(
        "report.html",
        analysis=analysis,
        source=source,
        first=first_screen(analysis, analysis.every_fit, analysis.level),
        figures=svg_figures(analysis, executor),
        explorer=explorer(analysis),
        columns=column_table(analysis),
        in_points=is_in_points(analysis.leader),
        tables=tables,
        model_lines=model_lines,
        read=what_was_read(source, analysis.fits[0].training.data),
        limits=LIMITS,
    )


def notebook_screen(found: Conclusion, fits: Sequence[Result], level: float) -> str:
    """The report's first screen. `fits` are as `first_screen` takes them."""
    from priorlens.report.figures import column_figures

    name = f"cell{id(found):x}-"  # two cells may not share ids
    pictures = [inline_figure(each, f"{name}{k}") for k, each in enumerate(column_figures(found, level))]
    return render(
        "notebook.html", fit=found.leader, first=first_screen(found, fits, level), pictures=pictures, tables=tables
    )


def notebook_table(fit: Result) -> str:
    """For a fit without its rows: just its coefficients."""
    return render("notebook.html", fit=fit, first=None, tables=tables)
