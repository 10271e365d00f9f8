"""The model in PyMC: on the user's rows, on the reduced rows for NUTS, and at fixed sigma and tau for its mode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from priorlens.base.arrays import Vector
from priorlens.data.design import Design
from priorlens.data.problem import Problem
from priorlens.data.rows import Rows
from priorlens.inference.hyper import Hyper
from priorlens.priors import PenalisedPrior, Prior


def model_on_rows(rows: Rows, terms: Sequence[str], design: Design, prior: Prior, hyper: Hyper) -> Any:
    """The model as one would write it by hand. `coef` and `intercept` are in the user's units."""
    layout, names = design.layout, np.array(terms, dtype=object)
    centre = design.factor.mean[:-1] if layout.intercept else np.zeros(len(terms))
    coords = {"term": list(terms), "penalised_term": list(names[layout.penalised])}
    with pm.Model(coords=coords) as model:
        sigma, width = _sigma_and_width(hyper, design.problem)
        w = _coefficients(prior, hyper, width, True, dims="penalised_term")
        if not layout.penalised.all():
            model.add_coord("exempt_term", list(names[~layout.penalised]))
            order = np.argsort(np.argsort(~layout.penalised, kind="stable"))
            w = pt.concatenate([w, pm.Flat("w_exempt", dims="exempt_term")])[order]
        coef = pm.Deterministic("coef", w / design.scales, dims="term")
        level = pm.Flat("centred_intercept", initval=design.factor.mean[-1]) if layout.intercept else 0.0
        pm.Deterministic("intercept", level - pt.dot(centre, coef))
        x = pm.Data("X", rows.x)
        mean = level + pt.dot(x - centre, coef)
        noise = sigma if np.all(rows.precisions == 1) else sigma / np.sqrt(rows.precisions)
        if np.all(rows.weights == 1):
            pm.Normal("y", mean, noise, observed=rows.y, shape=x.shape[0])
        else:
            pm.Potential("y", pt.sum(rows.weights * pm.logp(pm.Normal.dist(mean, noise), rows.y)))
        if design.factor.distinct < design.factor.count:
            silent = design.factor.count - layout.intercept - len(design.free_target) - design.problem.dof
            pm.Potential("repeated_rows", silent * pt.log(sigma))
    return model


def reduced_model(problem: Problem, prior: Prior, hyper: Hyper, centred: bool) -> Any:
    """The same posterior of w, sigma and tau, at a cost that does not depend on the number of rows."""
    with pm.Model() as model:
        sigma, width = _sigma_and_width(hyper, problem)
        w = _coefficients(prior, hyper, width, centred, shape=problem.size)
        pm.Normal("rotated_y", pt.dot(problem.a, w), sigma, observed=problem.b)
        unseen = problem.dof - len(problem.b)
        pm.Potential("other_residuals", -unseen * pt.log(sigma) - problem.floor / (2 * sigma**2))
    return model


def mode_model(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float, units: Vector) -> Any:
    """The posterior of w at this sigma and tau. Its variables are `units` times the coefficients."""
    with pm.Model() as model:
        w = pm.Flat("w", shape=problem.size) / units if scale == np.inf else prior.mode_variable(sigma * scale, units)
        pm.Normal("rotated_y", pt.dot(pytensor.shared(problem.a), w), sigma, observed=problem.b)
    return model


def _sigma_and_width(hyper: Hyper, problem: Problem) -> tuple[Any, Any]:
    if hyper.sigma:
        sigma = pm.Deterministic("sigma", pt.as_tensor(np.float64(hyper.sigma)))
    else:
        # A flat prior on log sigma is p(sigma) ∝ 1/sigma.
        log_sigma = pm.Flat("log_sigma", initval=np.log(problem.total / problem.dof) / 2)
        sigma = pm.Deterministic("sigma", pt.exp(log_sigma))
    if hyper.cauchy:
        scale = pm.HalfCauchy("scale", np.float64(hyper.cauchy))
        if hyper.outsized:
            pm.Potential("outsized_columns", -hyper.outsized / 2 * pt.log1p((hyper.cauchy / scale) ** 2))
    else:
        scale = pm.Deterministic("scale", sigma / hyper.tie if hyper.tie else pt.as_tensor(np.float64(hyper.scale)))
    return sigma, sigma * scale


def _coefficients(prior: Prior, hyper: Hyper, width: Any, centred: bool, **shape: Any) -> Any:
    return pm.Flat("w", **shape) if hyper.scale == np.inf else prior.variable("w", width, centred, **shape)
