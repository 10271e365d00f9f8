"""priorlens fit."""

from itertools import batched

from priorlens.api.progress import progress_display
from priorlens.background import Executor
from priorlens.cli.arguments import USUAL_PRIORS, FitArguments
from priorlens.cli.asked_difference import asked_difference
from priorlens.cli.inputs import read_for_fits, settings_for_each_prior
from priorlens.cli.output_folder import other_fits
from priorlens.cli.precompile import precompile, preload_figures
from priorlens.cli.terminal import say, show
from priorlens.errors import InputError
from priorlens.findings.analysis import analyse, begin_bayes_factors, begin_check, conclude, drivers_of
from priorlens.findings.choice import find_leader, requested_priors
from priorlens.findings.first_screen import first_screen
from priorlens.findings.records import Analysis
from priorlens.fitting.settings import checked_sampling
from priorlens.fitting.storage import to_bytes
from priorlens.fitting.time_estimate import study_seconds
from priorlens.fitting.training import fit_dataset
from priorlens.options import checked_level, positive
from priorlens.report import tables
from priorlens.report.column_table import column_table
from priorlens.report.page import report_page
from priorlens.report.summary_json import summary_json
from priorlens.wording import listed
from priorlens.writing import require_writable, staged

# Of a table; and of the faults and notes that are printed without --verbose.
MOST_ROWS, MOST_REMARKS = 20, 3


def run(arguments: FitArguments, executor: Executor) -> int:
    out, level = arguments.out, checked_level(arguments.level)
    sampling = checked_sampling(
        arguments.sampler, arguments.draws, arguments.chains, arguments.seed, arguments.max_thin, None
    )
    priors, best = requested_priors(arguments.priors or USUAL_PRIORS, arguments.best)
    all_settings = settings_for_each_prior(arguments, priors, sampling)
    if arguments.ratio_below is not None:
        positive("--ratio-below", arguments.ratio_below)
        if arguments.difference is None:
            raise InputError("--ratio-below needs --difference, to say which ratio.")
    require_writable(out)
    all_settings, data, layout, source, brief = read_for_fits(
        arguments, all_settings, bool(arguments.scheduler), not arguments.verbose
    )

    with progress_display(study_seconds(data, all_settings)) as job:
        compiling = precompile(data, executor, brief.open_likelihood)
        fits = [
            fit_dataset(data, layout, each, job(each.prior.label)) for each in all_settings if not each.prior.has_blocks
        ]
        compiling.result()
        checks = {fit.prior: begin_check(fit, executor) for fit in fits}
        bayes_factors = begin_bayes_factors(fits, executor)
        executor.submit(preload_figures)
        leader, choice = find_leader(fits, best, brief, job("Best model"))
        if choice is not None:
            checks[leader.prior] = begin_check(leader, executor)
        asked, entry = list[str](), None
        if arguments.difference and leader.converged:
            asked, entry = asked_difference(leader, arguments.difference, arguments.ratio_below, level)
        found = conclude(leader, choice, drivers_of(leader), fits, level, job("Best model"))
        analysis = analyse(fits or [leader], level, job, found, checks, bayes_factors)
        fits = analysis.fits
        job("Report")("drawing and writing", 0.0)
        page, summary = report_page(analysis, source, executor), summary_json(analysis, source, entry)
        saved = {fit.prior: fit for fit in fits} | {"best": analysis.leader}
        stale, foreign = other_fits(out, [fit.prior for fit in fits])
        with staged(out, stale) as scratch:
            (scratch / "report.html").write_bytes(page.encode(errors="replace"))
            (scratch / "summary.json").write_bytes(summary.encode(errors="replace"))
            for name, fit in saved.items():
                (scratch / f"{name}.nc").write_bytes(to_bytes(fit))

    _show_first_screen(analysis, asked, arguments.verbose)
    if arguments.verbose:
        _show_the_rest(analysis)
    text = (
        f"\nWrote {out / 'report.html'}, with {listed(['summary.json', *(f'{name}.nc' for name in saved)])} beside it."
    )
    say(f"{text} Removed the last run's {listed([path.name for path in stale])}." if stale else text)
    if foreign:
        say(f"Not from this run or the last, and left alone: {listed([path.name for path in foreign])}.", "bold")
    return 0 if analysis.passed else 1


def _show_first_screen(analysis: Analysis, asked: list[str], verbose: bool) -> None:
    first = first_screen(analysis, analysis.every_fit, analysis.level)
    remarks = [*first.notes, *first.faults]
    if not verbose and len(remarks) > MOST_REMARKS:
        remarks[MOST_REMARKS - 1 :] = [f"The report has {len(remarks) - MOST_REMARKS + 1} more such warnings."]
    styled = [
        (" ".join(first.alarms), "bold red"),
        (first.sentence, "bold"),
        *((f"- {line}", "") for line in first.lines),
        *((text, "") for text in (first.aside, *asked, first.accuracy)),
        *((text, "yellow") for text in remarks),
        (first.verdict, "green"),
    ]
    say()
    for text, style in styled:
        if text:
            say(text, style)


def _show_the_rest(analysis: Analysis) -> None:
    fits, level, columns = analysis.fits, analysis.level, column_table(analysis, with_levels=False)
    say()
    for finding in analysis.findings:
        if finding.part != "front":
            say(f"- {finding.text}")
    show(columns._replace(rows=columns.rows[:MOST_ROWS]))
    terms = tables.leading_terms(fits, MOST_ROWS)
    for pair in batched(fits, 2):
        show(tables.coefficient_table(pair, terms, level))
    if len(terms) < len(fits[0].terms):
        say(f"These are the {len(terms)} largest effects of {len(fits[0].terms):,}.")
    show(tables.hyper_table(fits, level))
    if analysis.comparison:
        show(tables.comparison_table(analysis.comparison))
        for note in analysis.comparison.notes:
            say(note)
