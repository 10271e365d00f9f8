"""The model in PyMC: on the user's rows, on the reduced rows for NUTS, and at fixed sigma and tau for its mode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from priorlens.data.rows import Rows
from priorlens.data.standardised import Standardised
from priorlens.likelihoods import Likelihood
from priorlens.numerics.arrays import Vector
from priorlens.priors import PenalisedPrior, Prior
from priorlens.priors.strength import FLAT, Fixed, Learned, Strength, Tied
from priorlens.quadratic.design import Design
from priorlens.quadratic.problem import Problem


def model_on_rows(
    rows: Rows,
    terms: Sequence[str],
    design: Design,
    likelihood: Likelihood,
    prior: Prior,
    strength: Strength,
    level: float,
) -> Any:
    """The model as one would write it by hand. `coef` and `intercept` are in the user's units.

    `level` is where the centred intercept starts.
    """
    layout, names = design.layout, np.array(terms, dtype=object)
    centre = design.factor.mean[:-1] if layout.intercept else np.zeros(len(terms))
    coords = {"term": list(terms), "penalised_term": list(names[layout.penalised])}
    with pm.Model(coords=coords) as model:
        sigma = _sigma(strength, design.problem) if likelihood.width_parameter else 1.0
        w = _coefficients(prior, strength, sigma * _scale(strength, sigma), True, dims="penalised_term")
        if not layout.penalised.all():
            model.add_coord("exempt_term", list(names[~layout.penalised]))
            order = np.argsort(np.argsort(~layout.penalised, kind="stable"))
            w = pt.concatenate([w, pm.Flat("w_exempt", dims="exempt_term")])[order]
        coef = pm.Deterministic("coef", w / design.scales, dims="term")
        centred = pm.Flat("centred_intercept", initval=level) if layout.intercept else 0.0
        pm.Deterministic("intercept", centred - pt.dot(centre, coef))
        eta = centred + pt.dot(pm.Data("X", rows.x) - centre, coef)
        _observe(likelihood, eta, dict.fromkeys(likelihood.parameters, sigma), rows, strength)
        if likelihood.width_parameter and design.factor.distinct < design.factor.count:
            silent = design.factor.count - layout.intercept - len(design.free_target) - design.problem.dof
            pm.Potential("repeated_rows", silent * pt.log(sigma))
    return model


def reduced_model(problem: Problem, prior: Prior, strength: Strength, centred: bool) -> Any:
    """The Normal posterior of w, sigma and tau, at a cost that does not depend on the number of rows."""
    with pm.Model() as model:
        sigma = _sigma(strength, problem)
        w = _coefficients(prior, strength, sigma * _scale(strength, sigma), centred, shape=problem.size)
        pm.Normal("rotated_y", pt.dot(problem.a, w), sigma, observed=problem.b)
        unseen = problem.dof - len(problem.b)
        pm.Potential("other_residuals", -unseen * pt.log(sigma) - problem.floor / (2 * sigma**2))
    return model


def standardised_model(
    rows: Standardised, likelihood: Likelihood, prior: Prior, strength: Strength, centred: bool
) -> Any:
    """The posterior of `theta` and tau under a row-wise likelihood."""
    with pm.Model() as model:
        w = _coefficients(prior, strength, _scale(strength, 1.0), centred, shape=rows.z.shape[1])
        theta = pt.concatenate([pm.Flat("free", shape=rows.free_size), w]) if rows.free_size else w
        eta = pt.dot(np.hstack([rows.free, rows.z]), pm.Deterministic("theta", theta))
        _observe(likelihood, eta, {}, Rows(rows.z, rows.y, rows.weights, np.ones(len(rows.y))), strength)
    return model


def reduced_mode_model(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float, units: Vector) -> Any:
    """The Normal posterior of w at this sigma and tau. Its variables are `units` times the coefficients."""
    with pm.Model() as model:
        w = _mode_variable(prior, sigma * scale, units)
        pm.Normal("rotated_y", pt.dot(pytensor.shared(problem.a), w), sigma, observed=problem.b)
    return model


def row_mode_model(
    rows: Standardised, likelihood: Likelihood, prior: PenalisedPrior, scale: float, units: Vector
) -> Any:
    """The posterior of θ at this tau, under a row-wise likelihood. Its variables are `units` times θ."""
    free = rows.free_size
    with pm.Model() as model:
        eta = pt.dot(pytensor.shared(rows.free), pm.Flat("free", shape=free) / units[:free]) if free else 0.0
        eta += pt.dot(pytensor.shared(rows.z), _mode_variable(prior, scale, units[free:]))
        _observe(likelihood, eta, {}, Rows(rows.z, rows.y, rows.weights, np.ones(len(rows.y))), Strength(Fixed(scale)))
    return model


def _observe(likelihood: Likelihood, eta: Any, parameters: dict[str, Any], rows: Rows, strength: Strength) -> None:
    kind, arguments = likelihood.distribution(eta, parameters, rows)
    if np.all(rows.weights == 1):
        kind("y", **arguments, observed=rows.y, shape=eta.shape[0])
    else:
        pm.Potential("y", pt.sum(rows.weights * pm.logp(kind.dist(**arguments), rows.y)))
    if strength.damping:
        pm.Potential("damping", -strength.damping / 2 * pt.sum(rows.weights * eta**2))


def _sigma(strength: Strength, problem: Problem) -> Any:
    if strength.sigma is not None:
        return pm.Deterministic("sigma", pt.as_tensor(np.float64(strength.sigma)))
    # A flat prior on log sigma is p(sigma) ∝ 1/sigma.
    return pm.Deterministic("sigma", pt.exp(pm.Flat("log_sigma", initval=np.log(problem.total / problem.dof) / 2)))


def _scale(strength: Strength, sigma: Any) -> Any:
    match strength.tau:
        case Fixed(scale):
            return pm.Deterministic("scale", pt.as_tensor(np.float64(scale)))
        case Tied(ratio):
            return pm.Deterministic("scale", sigma / ratio)
        case Learned(cauchy, outsized, reach, fall):
            tau = pm.HalfCauchy("scale", np.float64(cauchy))
            if outsized:
                pm.Potential("outsized_columns", -outsized / 2 * pt.log1p((cauchy / tau) ** 2))
            if fall:
                pm.Potential("lighter_tail", -fall / 2 * pt.log1p((tau / reach) ** 2))
            return tau


def _mode_variable(prior: PenalisedPrior, width: float, units: Vector) -> Any:
    return pm.Flat("w", shape=len(units)) / units if width == np.inf else prior.mode_variable(width, units)


def _coefficients(prior: Prior, strength: Strength, width: Any, centred: bool, **shape: Any) -> Any:
    return pm.Flat("w", **shape) if strength.tau == FLAT else prior.variable("w", width, centred, **shape)
