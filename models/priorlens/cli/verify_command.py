"""priorlens verify."""

import numpy as np

from priorlens.api.progress import progress_display
from priorlens.cli.arguments import USUAL_PRIORS, VerifyArguments
from priorlens.cli.inputs import read_for_fits, settings_for_each_prior
from priorlens.cli.terminal import say, show
from priorlens.errors import InputError
from priorlens.fitting.result import Result
from priorlens.fitting.time_estimate import fit_seconds
from priorlens.fitting.training import fit_dataset
from priorlens.fitting.verify import verify, with_check
from priorlens.mode.verdict import LOCAL, Verification
from priorlens.options import checked_seed
from priorlens.report.tables import TextTable, check_table
from priorlens.samplers.posterior import Sampling
from priorlens.wording import listed

MOST_ROWS = 40


def run(arguments: VerifyArguments) -> int:
    seed = checked_seed(arguments.seed)
    # With alpha given the mode is the same for every sigma, so a handful of draws is enough to pick one.
    sampling = Sampling(seed=seed) if arguments.alpha is None else Sampling(draws=10, chains=1, seed=seed)
    all_settings = settings_for_each_prior(arguments, arguments.priors or USUAL_PRIORS, sampling)
    for settings in all_settings:
        if not settings.prior.has_mode:
            settings.prior.penalised()
    if len({settings.prior.has_blocks for settings in all_settings}) > 1:
        raise InputError("The additive prior reads the table in its own way. Verify it alone.")
    all_settings, data, layout, *_ = read_for_fits(arguments, all_settings)
    fits, checks = [], []
    with progress_display(sum(fit_seconds(data, each) for each in all_settings)) as job:
        for settings in all_settings:
            fit = fit_dataset(data, layout, settings, job(settings.prior.label))
            job(settings.prior.label)("running find_MAP", 0.0)
            checks.append(verify(fit))
            fits.append(with_check(fit, checks[-1]))

    for fit, check in zip(fits, checks, strict=True):
        show(_both_answers(fit, check))
        if len(fit.terms) > MOST_ROWS:
            say(f"These are the {MOST_ROWS} largest effects; all {len(fit.terms):,} were compared.")
    show(check_table(fits))
    say()
    for fit, check in zip(fits, checks, strict=True):
        label = fit.settings.prior.label
        if check.agrees:
            say(f"{label}: PyMC's MAP estimate agrees with the penalised {fit.settings.likelihood.fit_name} fit.")
            if check.local:
                say(f"{label}: {LOCAL}")
        else:
            say(f"{label}: the check failed: {check.failures}.", "bold red")
        if check.agrees and check.caution:
            say(f"{label}: {check.caution}")
        if not check.unique:
            say(f"{label}: the solution is not unique in {listed(check.undetermined)}; the most even is shown.")
        for note in fit.notes:
            say(f"{label}: {note}")
    return 0 if all(check.agrees for check in checks) else 1


def _both_answers(fit: Result, check: Verification) -> TextTable:
    largest = np.argsort(-np.abs(fit.point.coef) * fit.term_sd, kind="stable")[:MOST_ROWS]
    shown = [*np.sort(largest), *range(len(fit.terms), len(check.pymc))]
    answers = zip(check.pymc.index[shown], check.pymc.iloc[shown], check.solver.iloc[shown], strict=True)
    rows = [[name, f"{pymc:.12g}", f"{solver:.12g}", f"{pymc - solver:.1e}"] for name, pymc, solver in answers]
    return TextTable([fit.settings.prior.label, "PyMC", "solver", "difference"], rows)
