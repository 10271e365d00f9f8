"""priorlens verify."""

import numpy as np

from priorlens.analysis.fitting import fit_dataset
from priorlens.analysis.result import Fit
from priorlens.base.checks import checked_seed
from priorlens.base.errors import listed
from priorlens.cli.inputs import Arguments, read_data, settings_for_each_prior
from priorlens.cli.terminal import progress_display, say, show
from priorlens.inference.posterior import Sampling
from priorlens.report.tables import Table, check_table

MOST_ROWS = 40


def run_verify(arguments: Arguments) -> int:
    seed = checked_seed(arguments["seed"])
    # With alpha given the mode is the same for every sigma, so a handful of draws is enough to pick one.
    sampling = Sampling(seed=seed) if arguments["alpha"] is None else Sampling(draws=10, chains=1, seed=seed)
    all_settings = settings_for_each_prior(arguments, sampling)
    for settings in all_settings:
        settings.prior.penalised()
    data, layout, _ = read_data(arguments, all_settings[0].scale_free)
    fits = []
    with progress_display() as job:
        for settings in all_settings:
            fit = fit_dataset(data, layout, settings, job(settings.prior.label))
            job(settings.prior.label)("running find_MAP", 0.0)
            fits.append(fit.verified())

    for fit in fits:
        show(_both_answers(fit))
        if len(fit.terms) > MOST_ROWS:
            say(f"These are the {MOST_ROWS} largest effects; all {len(fit.terms):,} were compared.")
    show(check_table(fits))
    say()
    for fit in fits:
        check, label = fit.verify(), fit.settings.prior.label
        if check.agrees:
            say(f"{label}: PyMC's MAP estimate agrees with the penalised least-squares fit.")
        else:
            say(f"{label}: the check failed: {check.failures}.", "bold red")
        if check.agrees and check.caution:
            say(f"{label}: {check.caution}")
        if not check.unique:
            say(f"{label}: the solution is not unique in {listed(check.undetermined)}; the most even is shown.")
        for note in fit.notes:
            say(f"{label}: {note}")
    return 0 if all(fit.verify().agrees for fit in fits) else 1


def _both_answers(fit: Fit) -> Table:
    check = fit.verify()
    largest = np.argsort(-np.abs(fit.point.coef) * fit.term_sd, kind="stable")[:MOST_ROWS]
    shown = [*np.sort(largest), *range(len(fit.terms), len(check.pymc))]
    answers = zip(check.pymc.index[shown], check.pymc.iloc[shown], check.solver.iloc[shown], strict=True)
    rows = [[name, f"{pymc:.12g}", f"{solver:.12g}", f"{pymc - solver:.1e}"] for name, pymc, solver in answers]
    return Table([fit.settings.prior.label, "PyMC", "solver", "difference"], rows)
