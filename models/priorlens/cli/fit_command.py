"""priorlens fit."""

from itertools import batched

from priorlens.analysis.fitting import fit_dataset
from priorlens.analysis.settings import checked_sampling
from priorlens.analysis.storage import to_bytes
from priorlens.base.checks import checked_level
from priorlens.base.errors import listed
from priorlens.base.writing import require_writable, staged
from priorlens.cli.inputs import Arguments, read_data, settings_for_each_prior
from priorlens.cli.output_folder import other_fits
from priorlens.cli.terminal import progress_display, say, show
from priorlens.comparison.study import study
from priorlens.report import tables
from priorlens.report.findings import findings
from priorlens.report.page import report_page
from priorlens.report.summary_json import summary_json

MOST_ROWS = 20


def run_fit(arguments: Arguments) -> int:
    out, level = arguments["out"], checked_level(arguments["level"])
    asked = {name: arguments[name] for name in ("sampler", "draws", "chains", "seed", "max_thin")}
    all_settings = settings_for_each_prior(arguments, checked_sampling(**asked, cores=None))
    require_writable(out)
    data, layout, source = read_data(arguments, all_settings[0].scale_free)

    with progress_display() as job:
        fits = [fit_dataset(data, layout, settings, job(settings.prior.label)) for settings in all_settings]
        whole = study(fits, level, job)
        fits = whole.fits
        job("Report")("drawing and writing", 0.0)
        page, summary = report_page(whole, source), summary_json(whole, source)
        stale, foreign = other_fits(out, [fit.prior for fit in fits])
        with staged(out, stale) as scratch:
            (scratch / "report.html").write_bytes(page.encode(errors="replace"))
            (scratch / "summary.json").write_bytes(summary.encode(errors="replace"))
            for fit in fits:
                (scratch / f"{fit.prior}.nc").write_bytes(to_bytes(fit))

    say()
    for finding in findings(whole):
        say(f"- {finding.text}", "bold red" * finding.alarm)
    terms = tables.leading_terms(fits, MOST_ROWS)
    for pair in batched(fits, 2):
        show(tables.coefficient_table(pair, terms, level, brief=True))
    if len(terms) < len(data.encoding.terms):
        say(f"These are the {len(terms)} largest effects of {len(data.encoding.terms):,}.")
    for pair in batched(fits, 2) if data.encoding.categories else ():
        show(tables.contrast_table(pair, MOST_ROWS, level, brief=True))
    show(tables.hyper_table(fits, level))
    if whole.comparison:
        show(tables.comparison_table(whole.comparison))
        for note in whole.comparison.notes:
            say(note)
    beside = listed(["summary.json", *(f"{fit.prior}.nc" for fit in fits)])
    say(f"\nWrote {out / 'report.html'}, with {beside} beside it.")
    if stale:
        say(f"Removed the last run's {listed([path.name for path in stale])}.")
    if foreign:
        say(f"Not from this run or the last, and left alone: {listed([path.name for path in foreign])}.", "bold")
    return 0 if whole.passed else 1
