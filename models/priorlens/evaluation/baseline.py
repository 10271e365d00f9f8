"""The point estimate that a posterior is measured against, tuned without the rows that it is scored on."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from priorlens.data.folds import Fold
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.evaluation.leverage import left_out_eta
from priorlens.fitting.cross_validation import baseline_curve, inner_splits
from priorlens.fitting.kernels import with_pilot_parameters
from priorlens.fitting.model import Model
from priorlens.fitting.prediction import Predictor
from priorlens.fitting.training import Trained, Training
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
    """Tune and fit the point estimate without fold number k of this seed. The result is kept for later calls."""
    known = _KNOWN.setdefault(training, {})
    if (seed, k) not in known:
        model = with_pilot_parameters(training.model.joined(fold.others))
        design, likelihood = model.design, model.likelihood
        # The fit's own balance of L1 and L2, if it learned one, has seen every row.
        noise = dict.fromkeys(likelihood.parameters, float(np.sqrt(design.problem.total / design.problem.dof)))
        prior = training.settings.prior.penalised().anchored(float(likelihood.unit(noise) * design.prior_width) or 1.0)
        curve = baseline_curve(model, prior, inner_splits(fold))
        point = model.modes(prior, [curve.best])
        losses = float(model.loss(point)[0]), float(curve.mean[curve.best_index])
        known[seed, k] = Baseline(prior, curve.best, point, _plug_in_parameters(model, *losses), model.latent(point))
    return known[seed, k]


def left_out_baseline(fit: Trained, seed: int, discretised: bool) -> pd.DataFrame:
    """For each row of the sample, the log_score and residual of the cross-validated point estimate without that row.

    Its alpha, and any noise sd, come from outside the row's fold.
    """
    data, model, likelihood = fit.training.data, fit.training.model, fit.settings.likelihood
    sample = data.sample(seed)
    log_density = likelihood.log_mass if discretised else likelihood.log_density
    scores = np.empty((len(sample.y), 2))
    for k, fold in enumerate(model.folds(data, seed)):
        rows, tuned = sample.take(fold.sampled), baseline(fit.training, seed, k, fold)
        mode = model.modes(tuned.prior, [tuned.alpha], exact=False)
        penalty = tuned.prior.penalty(tuned.alpha, model.weight)
        eta = left_out_eta(model, rows, data.observation_weights(rows), penalty, mode)
        *_, parameters = tuned.plug_in_parameters.values()
        mean = Predictor.at(fit, mode, parameters, None).mean_of_y(eta[:, None], rows)[:, 0]
        scores[fold.sampled] = np.column_stack([log_density(rows.y, eta, parameters, rows.precisions), rows.y - mean])
    return pd.DataFrame(scores, columns=["log_score", "residual"])


def _plug_in_parameters(model: Model, training_loss: float, held_out_loss: float) -> dict[str, Parameters]:
    """The ways to complete a cross-validated point estimate, the fairest last. The losses are means."""
    if isinstance(model.likelihood, GLMLikelihood):
        return {"cv": model.parameters}
    least = 1e-30 * held_out_loss or 1e-300  # an interpolating fit has no residual
    found: dict[str, Parameters] = {}
    for method, loss in {"cv": training_loss, "cv_error": held_out_loss}.items():
        sigma = math.sqrt(max(loss, least) * model.design.factor.precision)
        found[method] = {**model.parameters, "sigma": sigma}
        if "group_sd" in model.parameters:  # which keeps its ratio to sigma
            found[method] = {
                "sigma": sigma,
                "group_sd": model.parameters["group_sd"] * sigma / model.parameters["sigma"],
            }
    return found
