"""The model in PyMC: on the user's rows, on the reduced rows for NUTS, and at fixed sigma and tau for its mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from priorlens.data.encoding import Encoding
from priorlens.data.rows import Rows
from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood, Parameters
from priorlens.distributions.prior import PenalisedPrior, Prior
from priorlens.distributions.scale_prior import FLAT, Fixed, Learned, ScalePrior, Tied
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Design
from priorlens.numerics.problem import Problem


def model_on_rows(
    rows: Rows,
    encoding: Encoding,
    design: Design,
    likelihood: Likelihood,
    prior: Prior,
    scale_prior: ScalePrior,
    level: float,
    dependence: Dependence | None = None,
) -> Any:
    """The model as one would write it by hand. `coef` and `intercept` are in the user's units.

    `level` is where the centred intercept starts.
    """
    layout, names = design.layout, np.array(terms := encoding.terms, dtype=object)
    centre = design.factor.mean[:-1] if layout.intercept else np.zeros(len(terms))
    coords = {"term": list(terms), "penalised_term": list(names[layout.penalised])}
    if encoding.group and isinstance(dependence, Groups):
        coords["group"] = [encoding.group.levels[k] for k in dependence.levels]
    with pm.Model(coords=coords) as model:
        sigma = _sigma(scale_prior, design.problem) if likelihood.width_parameter else 1.0
        w = _coefficients(prior, scale_prior, sigma * _scale(scale_prior, sigma), True, dims="penalised_term")
        if not layout.penalised.all():
            model.add_coord("exempt_term", list(names[~layout.penalised]))
            order = np.argsort(np.argsort(~layout.penalised, kind="stable"))
            w = pt.concatenate([w, pm.Flat("w_exempt", dims="exempt_term")])[order]
        coef = pm.Deterministic("coef", w / design.scales, dims="term")
        centred = _flat("centred_intercept", level) if layout.intercept else 0.0
        pm.Deterministic("intercept", centred - pt.dot(centre, coef))
        eta = centred + pt.dot(pm.Data("X", rows.x) - centre, coef)
        eta = eta + pm.Data("offset", rows.offset) if rows.offset.any() else eta
        _observe(likelihood, *_with_own(likelihood, dependence, eta, sigma), rows, scale_prior, simulable=True)
        if likelihood.width_parameter and design.factor.distinct < design.factor.count:
            silent = design.factor.count - layout.intercept - len(design.free_target) - design.problem.dof
            pm.Potential("repeated_rows", silent * pt.log(sigma))
    return model


def reduced_model(problem: Problem, prior: Prior, scale_prior: ScalePrior, centred: bool) -> Any:
    """The Normal posterior of w, sigma and tau, at a cost that does not depend on the number of rows."""
    with pm.Model() as model:
        sigma = _sigma(scale_prior, problem)
        w = _coefficients(prior, scale_prior, sigma * _scale(scale_prior, sigma), centred, shape=problem.size)
        pm.Normal("rotated_y", pt.dot(problem.a, w), sigma, observed=problem.b)
        unseen = problem.dof - len(problem.b)
        pm.Potential("other_residuals", -unseen * pt.log(sigma) - problem.rss_offset / (2 * sigma**2))
    return model


def standardised_model(
    rows: Standardised,
    design: Design,
    likelihood: Likelihood,
    dependence: Dependence | None,
    prior: Prior,
    scale_prior: ScalePrior,
    level: float,
    centred: bool,
) -> Any:
    """The posterior of θ, which is `fitted`, tau and the model's own parameters, on rows that are not reduced."""
    with pm.Model() as model:
        sigma = _sigma(scale_prior, design.problem) if likelihood.width_parameter else 1.0
        theta = _coefficients(prior, scale_prior, sigma * _scale(scale_prior, sigma), centred, shape=rows.z.shape[1])
        if rows.free_size:
            size = design.factor.sd[-1] if likelihood.width_parameter else 1.0
            theta = pt.concatenate([rows.at_level(level) + size * pm.Flat("free", shape=rows.free_size), theta])
        eta = rows.rows.offset + pt.dot(np.hstack([rows.free, rows.z]), pm.Deterministic("fitted", theta))
        _observe(likelihood, *_with_own(likelihood, dependence, eta, sigma), rows.rows, scale_prior)
    return model


def reduced_mode_model(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float, units: Vector) -> Any:
    """The Normal posterior of w at this sigma and tau. Its variables are `units` times the coefficients."""
    with pm.Model() as model:
        w = _mode_variable(prior, sigma * scale, units)
        pm.Normal("rotated_y", pt.dot(pytensor.shared(problem.a), w), sigma, observed=problem.b)
    return model


def row_mode_model(
    rows: Standardised,
    likelihood: Likelihood,
    groups: Groups | None,
    parameters: Parameters,
    prior: PenalisedPrior,
    width: float,
    origin: Vector,
    units: Vector,
) -> Any:
    """The posterior of u and θ at these parameters. Its variables are `units` times u, β - `origin` and w."""
    first = 0 if groups is None else len(groups.levels)
    free, held = first + rows.free_size, {name: np.float64(value) for name, value in parameters.items()}
    with pm.Model() as model:
        eta = pt.as_tensor(rows.rows.offset + rows.free @ origin)
        if groups is not None:
            u = pm.Normal("groups", 0.0, held["group_sd"] * units[:first]) / units[:first]
            eta += u[groups.pooling.codes]
        if rows.free_size:
            eta += pt.dot(pytensor.shared(rows.free), pm.Flat("free", shape=rows.free_size) / units[first:free])
        eta += pt.dot(pytensor.shared(rows.z), _mode_variable(prior, width, units[free:]))
        _observe(likelihood, eta, held, rows.rows, ScalePrior(Fixed(width)))
    return model


def _with_own(
    likelihood: Likelihood, dependence: Dependence | None, eta: Any, sigma: Any
) -> tuple[Any, dict[str, Any]]:
    """eta and the likelihood's parameters, once their variables and those of the dependence are in the model."""
    given = {
        name: pm.Deterministic(name, pt.as_tensor(np.float64(value)))
        for name, value in likelihood.fixed.items()
        if name != likelihood.width_parameter
    }
    if dependence is not None:
        eta, sigma = dependence.variable(eta, sigma, likelihood.width_parameter is not None)
    return eta, given | likelihood.variables() | {"sigma": sigma}


def _observe(
    likelihood: Likelihood,
    eta: Any,
    parameters: Mapping[str, Any],
    rows: Rows,
    scale_prior: ScalePrior,
    simulable: bool = False,
) -> None:
    """If `simulable`, y is an observed variable even when the rows have weights, which costs its density twice."""
    precisions = np.ones(()) if np.all(rows.precisions == 1) else pm.Data("precisions", rows.precisions)
    kind, arguments = likelihood.distribution(eta, parameters, precisions)
    y, counts = rows.y + (rows.log_shift or 0.0), rows.weights / rows.trials * likelihood.power(rows.precisions)
    if np.any(rows.trials != 1):
        kind, y = pm.Binomial, np.rint(y * rows.trials)
        arguments["n"] = pm.Data("trials", rows.trials.astype(np.int64))
    if (densities := likelihood.potential(y, eta, rows.precisions)) is not None:
        pm.Potential("y", pt.sum(counts * densities))
    else:
        once = simulable or bool(np.all(counts == 1))
        if once:
            kind("y", **arguments, observed=y, shape=eta.shape[0])
        if np.any(counts != 1):
            pm.Potential("weights", pt.sum((counts - once) * pm.logp(kind.dist(**arguments), y)))
    if scale_prior.damping:
        pm.Potential("damping", -scale_prior.damping / 2 * pt.sum(rows.weights * eta**2))


def _flat(name: str, start: float) -> Any:
    """`pm.Flat`, with a place to start. An `initval` would break `pm.do`, `pm.observe` and `copy`."""
    return pm.CustomDist(
        name, np.float64(start), logp=lambda value, _: pt.zeros_like(value), support_point=lambda rv, size, at: at
    )


def _sigma(scale_prior: ScalePrior, problem: Problem) -> Any:
    if scale_prior.sigma is not None:
        return pm.Deterministic("sigma", pt.as_tensor(np.float64(scale_prior.sigma)))
    # A flat prior on log sigma is p(sigma) ∝ 1/sigma.
    return pm.Deterministic("sigma", pt.exp(_flat("log_sigma", np.log(problem.total / problem.dof) / 2)))


def _scale(scale_prior: ScalePrior, sigma: Any) -> Any:
    match scale_prior.tau:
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


def _coefficients(prior: Prior, scale_prior: ScalePrior, width: Any, centred: bool, **shape: Any) -> Any:
    return pm.Flat("w", **shape) if scale_prior.tau == FLAT else prior.variable("w", width, centred, **shape)
