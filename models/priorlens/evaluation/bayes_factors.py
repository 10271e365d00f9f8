"""Bayes factors between fits, with each prior's scale integrated out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from priorlens.distributions.scale_prior import ScalePrior
from priorlens.errors import InputError
from priorlens.evaluation.evidence import require_estimable
from priorlens.evaluation.path_sampling import FULL_EFFORT, log_evidence
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.hyperprior import learned_on
from priorlens.fitting.training import Trained
from priorlens.numerics.measured import Measured
from priorlens.numerics.threads import Progress

# On the log scale. A short run is enough if its error is good.
GOOD_EVIDENCE_ERROR, LARGEST_EVIDENCE_ERROR = 0.3, 0.5
# Of min(n, p)²·p. Beyond it a sampled evidence takes minutes.
DEAREST_SWEEP = 1e8


def bayes_factor_table(fits: Mapping[str, Trained], seed: int, notes: list[str], progress: Progress) -> pd.DataFrame:
    """Each against the fit with the greatest evidence."""
    columns = ["log_evidence", "log_bayes_factor", "log_bayes_factor_se"]
    models = [fit.training.model for fit in fits.values()]
    if not all(isinstance(model, Gaussian) and model.dependence is None for model in models):
        notes.append("There are no Bayes factors: they are for the Normal likelihood only, with independent rows.")
        return pd.DataFrame(columns=columns, dtype=float)
    flat_parts = {
        (
            fit.training.scale_prior.sigma is None,
            fit.likelihood,
            fit.layout.intercept,
            fit.training.model.design.problem.dof,
            *np.array(fit.terms)[~fit.layout.penalised],
            *fit.training.model.design.scales[~fit.layout.penalised],
        )
        for fit in fits.values()
    }
    if len(flat_parts) > 1:
        notes.append("There are no Bayes factors: the fits differ in which parameters have flat priors.")
        return pd.DataFrame(columns=columns, dtype=float)
    progress("estimating Bayes factors", 0.0)
    found: dict[str, Measured] = {}
    for name, fit in fits.items():
        try:
            found[name] = _integrated_evidence(fit, seed)
        except InputError as reason:
            notes.append(f"There is no Bayes factor for {name}. {reason}")
    if len(found) < 2:
        return pd.DataFrame(columns=columns, dtype=float)
    top = max(found.values())
    rows = {
        name: [one.value, one.value - top.value, np.hypot(one.se, top.se) * (one is not top)]
        for name, one in found.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def _integrated_evidence(fit: Trained, seed: int) -> Measured:
    design, prior = fit.training.model.design, fit.settings.prior.learned()
    if fit.alpha == 0:
        raise InputError("Its prior is flat.")
    require_estimable(design, prior)
    rank = len(design.problem.b)
    if prior.mixture is not None and rank**2 * design.problem.size > DEAREST_SWEEP:
        raise InputError("At this size it takes many minutes: call priorlens.evidence on a fit with a learned scale.")
    scale_prior = ScalePrior(learned_on(design, prior), fit.training.scale_prior.sigma)
    effort = float(np.clip((rank / 200) ** 3, FULL_EFFORT / 5, FULL_EFFORT))  # the error grows with the rank
    found = log_evidence(design, prior.mixture, scale_prior, seed, effort)
    if effort < FULL_EFFORT and not found.se <= GOOD_EVIDENCE_ERROR:
        found = log_evidence(design, prior.mixture, scale_prior, seed)
    if not found.se <= LARGEST_EVIDENCE_ERROR:
        raise InputError(f"Its Monte Carlo error, {found.se:.2g} on the log scale, is too large.")
    return found
