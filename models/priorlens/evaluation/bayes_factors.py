"""Bayes factors between fits, with each prior's scale integrated out."""

from collections.abc import Mapping
from typing import NamedTuple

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
from priorlens.numerics.threads import Progress, serial_blas, silent

# On the log scale. A short run is enough if its error is good.
GOOD_EVIDENCE_ERROR, LARGEST_EVIDENCE_ERROR = 0.3, 0.5
# Of min(n, p)²·p. Beyond it a sampled evidence takes minutes.
DEAREST_SWEEP = 1e8


class BayesFactors(NamedTuple):
    """Each fit's log evidence, and its log Bayes factor against the greatest. The `notes` say why any is missing."""

    table: pd.DataFrame
    notes: list[str]


@serial_blas()
def bayes_factors_of(fits: Mapping[str, Trained], progress: Progress = silent) -> BayesFactors:
    seed, notes = next(iter(fits.values())).training.seed, []
    models = [fit.training.model for fit in fits.values() if fit.basis is None]
    found: dict[str, Measured] = {}
    if len(models) < len(fits):
        notes.append("There are no Bayes factors: they are not computed for the additive prior.")
    elif not all(isinstance(model, Gaussian) and model.dependence is None for model in models):
        notes.append("There are no Bayes factors: they are for the Normal likelihood only, with independent rows.")
    elif any(model.layout.priors.size for model in models):
        notes.append("There are no Bayes factors: they are not computed where single terms have priors of their own.")
    elif len({_flat_priors(fit) for fit in fits.values()}) > 1:
        notes.append("There are no Bayes factors: the fits differ in which parameters have flat priors.")
    else:
        progress("estimating Bayes factors", 0.0)
        for name, fit in fits.items():
            try:
                found[name] = _integrated_evidence(fit, seed)
            except InputError as reason:
                notes.append(f"There is no Bayes factor for {name}. {reason}")
    lines = {}
    if len(found) > 1:
        top = max(found.values())
        for name, one in found.items():
            lines[name] = [one.value, one.value - top.value, 0.0 if one is top else np.hypot(one.se, top.se)]
    columns = ["log_evidence", "log_bayes_factor", "log_bayes_factor_se"]
    return BayesFactors(pd.DataFrame.from_dict(lines, "index", float, columns), notes)


def _flat_priors(fit: Trained) -> tuple[object, ...]:
    """What sets the arbitrary constant in the evidence, which cancels only between fits that agree in all of it."""
    design, exempt = fit.training.model.design, ~fit.layout.penalised
    terms = (*np.array(fit.terms)[exempt], *design.scales[exempt])
    return fit.training.scale_prior.sigma is None, fit.likelihood, fit.layout.intercept, design.problem.dof, *terms


def _integrated_evidence(fit: Trained, seed: int) -> Measured:
    """The log evidence under the fit's prior with a learned tau, however the fit itself set that."""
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
