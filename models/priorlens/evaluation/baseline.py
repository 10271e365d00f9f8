"""The point estimate that a posterior is measured against, tuned without the rows that it is scored on."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from priorlens.data.folds import Fold
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.prior import PenalisedPrior
from priorlens.fitting.cross_validation import inner_splits, tuned
from priorlens.fitting.model import Model
from priorlens.fitting.training import Training
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.design import Coefficients


class Baseline(NamedTuple):
    """Cross-validation's choice among the other folds, its fit to them, and the ways to make that a distribution."""

    prior: PenalisedPrior
    alpha: float
    point: Coefficients
    plug_in_parameters: dict[str, Parameters]
    latent: Matrix | None


_KNOWN: WeakKeyDictionary[Training, dict[tuple[int, int], Baseline]] = WeakKeyDictionary()


def baseline(training: Training, seed: int, k: int, fold: Fold[Model]) -> Baseline:
    """For fold number k at this seed."""
    known = _KNOWN.setdefault(training, {})
    if (seed, k) not in known:
        model = training.model.joined(fold.others)
        design, likelihood = model.design, model.likelihood
        # The fit's own balance of L1 and L2, if it learned one, has seen every row.
        noise = dict.fromkeys(likelihood.parameters, float(np.sqrt(design.problem.total / design.problem.dof)))
        prior = training.settings.prior.penalised().anchored(float(likelihood.unit(noise) * design.prior_width) or 1.0)
        curve, point = tuned(model, prior, inner_splits(fold))
        losses = float(model.loss(point)[0]), float(curve.mean[curve.best_index])
        known[seed, k] = Baseline(prior, curve.best, point, model.plug_in_parameters(*losses), model.latent(point))
    return known[seed, k]
