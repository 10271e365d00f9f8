"""The point estimate that a posterior is measured against, tuned without the rows that it is scored on."""

from typing import NamedTuple

import numpy as np

from priorlens.analysis.cross_validation import cross_validate, leave_each_out
from priorlens.analysis.result import Fit
from priorlens.base.arrays import EPS, Vector
from priorlens.data.design import Design
from priorlens.data.folds import Fold
from priorlens.priors import PenalisedPrior


class Baseline(NamedTuple):
    """Cross-validation's choice among the other folds, and its mean squared error there."""

    prior: PenalisedPrior
    alpha: float
    error: float


def baseline(fit: Fit, design: Design, fold: Fold) -> Baseline:
    """`design` is that of the rows outside `fold`."""
    known = fit.trained("A baseline").baselines
    if id(fold) not in known:
        # The fit's own balance of L1 and L2, if it learned one, has seen every row.
        typical = np.sqrt(design.problem.total / design.problem.dof) * design.prior_width
        prior = fit.settings.prior.penalised().anchored(float(typical) or 1.0)
        curve = cross_validate(design, prior, leave_each_out(fold.others))
        known[id(fold)] = Baseline(prior, curve.best, float(curve.mean[curve.best_index]))
    found: Baseline = known[id(fold)]
    return found


def noise_sd(design: Design, error: float, precisions: Vector) -> Vector:
    """Of rows with these precisions, given the weighted mean squared error of the design's rows."""
    floor = (EPS * design.factor.sd[-1]) ** 2
    return np.asarray(np.sqrt(max(error, floor) * design.factor.precision / precisions))
