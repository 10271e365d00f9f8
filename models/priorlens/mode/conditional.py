"""A fit's PyMC model with tau and its auxiliary parameters held, in units that suit an optimiser.

Nothing here sees a solver's answer, or even alpha: only the prior, tau and the model's own parameters.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pymc.model.transform.optimization import freeze_dims_and_data

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Parameters
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior import PenalisedPrior
from priorlens.distributions.prior_additive import KINDS
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.distributions.scale_prior import Fixed, ScalePrior
from priorlens.mode.find_map import MAX_ITERATIONS, Found, Guide, exact_mode, run_find_map
from priorlens.mode.positive_parts import PositiveParts
from priorlens.mode.pymc_model import summarised_model
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.problem import Problem
from priorlens.numerics.term_priors import TermPriors


class Conditional(NamedTuple):
    """The model, split at its Laplace variables' corners, and what the optimiser is told of it."""

    parts: PositiveParts
    guide: Guide

    def mode(self) -> Found:
        """The exact mode, as `find_map` finds it, but left for the caller to judge."""
        return exact_mode(self.parts, self.guide)

    def unaided(self) -> dict[str, Array]:
        """Where `pm.find_MAP` stops with the corners as they are, and its default tolerances."""
        stopped, _ = run_find_map(self.parts.unsplit(), self.guide.start, maxfun=2 * MAX_ITERATIONS)
        return self.parts.named(stopped)


def conditional_gaussian(problem: Problem, prior: PenalisedPrior, sigma: float, scale: float) -> Conditional:
    """`summarised_model` at this sigma and tau."""
    model = summarised_model(problem, prior, ScalePrior(Fixed(scale), sigma))
    # Each variable is measured in the amount that moves the fit by one sigma. That changes no mode, and
    # spares the optimiser the columns' units.
    units = _by_prior(_or_one(problem.column_norms) / sigma, problem.priors)
    size = float(np.linalg.norm(problem.given(problem.priors.means).b)) / sigma
    return _conditional(model, {}, units, _at_means(problem.priors), prior, len(problem.b), size)


def conditional_glm(
    model: Any,
    rows: Standardised,
    likelihood: GLMLikelihood,
    groups: Groups | None,
    parameters: Parameters,
    prior: PenalisedPrior,
    scale: float,
    near: tuple[Vector, Vector] | None,
) -> Conditional:
    """A `regression_model` at these parameters. Where there may be several modes, it starts `near` a θ and u."""
    data, layout, level = rows.rows, rows.layout, likelihood.level(rows.rows)
    unit = float(likelihood.unit(parameters))
    fixed = {"scale": scale, "log_sigma": np.log(unit), **parameters, **likelihood.free_values(parameters)}

    # Each variable is measured in about the amount that the likelihood can tell.
    steepness = 1 / unit
    if likelihood.convex:
        steepness *= np.sqrt(np.mean(likelihood.curvature(data.y, data.offset + level, parameters, data.precisions)))
    exempt = ~layout.penalised
    priors = layout.priors._replace(places=np.cumsum(layout.penalised)[layout.priors.places] - 1)
    exempt_columns = (data.x[:, exempt] - rows.centre[exempt]) / rows.scales[exempt]
    exempt_norms = np.sqrt((data.weights * data.precisions) @ exempt_columns**2)
    units = {
        "centred_intercept": steepness * np.sqrt(data.weight),
        **_by_prior(steepness * _or_one(rows.column_norms), priors, rows.scales[layout.priors.places]),
        "w_exempt": steepness * _or_one(exempt_norms),
    }
    start: dict[str, Any] = {"centred_intercept": level, **_at_means(priors)}
    if groups is not None:
        fixed["group_ratio"] = groups.free_values(np.zeros(0), parameters)["group_ratio"]
        units["group_unit"] = np.hypot(steepness * np.sqrt(groups.pooling.totals) * parameters["group_sd"], 1)
    if near is not None:
        (coef,), (intercept,) = rows.to_user(near[0][None])
        fitted = coef * np.nan_to_num(rows.scales, posinf=0.0)
        start = {"centred_intercept": intercept + coef @ rows.centre}
        start |= {"w": fitted[layout.shared], "w_exempt": fitted[exempt]}
        start |= _at_means(priors, coef[layout.priors.places])
        if groups is not None:
            start["group_unit"] = near[1] / parameters["group_sd"]
    size = float(np.sqrt(data.weight) + np.abs(units["w"] * start.get("w", 0.0)).max(initial=0.0))
    # As a constant, X is centred once and not at every step.
    return _conditional(freeze_dims_and_data(model), fixed, units, start, prior, len(data.y), size)


def conditional_additive(
    model: Any, fixed: Mapping[str, Any], units: Mapping[str, Any], start: Mapping[str, Any], rows: int
) -> Conditional:
    """An `additive_model` at these scales and parameters. Given the scales, their own priors play no part."""
    fixed = {**fixed, "share": np.full(len(KINDS), 0.5), "typical": np.ones(len(KINDS))}
    units = {name: _or_one(each) for name, each in units.items()}
    return _conditional(freeze_dims_and_data(model), fixed, units, start, NormalPrior(), rows, float(np.sqrt(rows)))


def _conditional(
    model: Any,
    fixed: Mapping[str, Any],
    units: Mapping[str, Any],
    start: Mapping[str, Any],
    prior: PenalisedPrior,
    rows: int,
    size: float,
) -> Conditional:
    """The mappings are by variable, and may name some that the model lacks. One that has no `start` starts at zero."""
    shapes = {model.rvs_to_values[rv].name: np.shape({**fixed, **units}[rv.name]) for rv in model.free_RVs}
    parts = PositiveParts(model, shapes, {rv.name: fixed[rv.name] for rv in model.free_RVs if rv.name not in units})
    names = [rv.name for rv in parts.order]
    joined = np.hstack([units[name] for name in names])
    parts.units.set_value(joined)
    point = np.hstack([units[name] * start.get(name, 0.0) for name in names])
    metric = None
    if len(units.get("w", ())) > rows:
        # The Hessian is then a multiple of I plus low rank in the coefficients' own units. Columns in outsized units
        # would ruin its condition there, so they are scaled down.
        metric = joined / np.maximum(joined / (10 * np.median(joined)), 1.0)
    return Conditional(
        parts, Guide(point, size, rows + len(units.get("coef_laplace", ())), prior.penalty(1.0, 1.0).l2 == 0, metric)
    )


def _by_prior(units: Vector, priors: TermPriors, scales: Vector | float = 1.0) -> dict[str, Vector]:
    """By variable, from those of the penalised terms. One with its own prior is its w over `scales`."""
    own = np.hypot(units[priors.places] * scales, ~priors.is_laplace / priors.scales)
    return {"w": units[priors.others(len(units))], **priors.by_family(own)}


def _at_means(priors: TermPriors, values: Vector | None = None) -> dict[str, Vector]:
    """The start of the terms that have their own priors. A Laplace variable's is measured from its mean."""
    return priors.by_family((priors.means if values is None else values) - priors.is_laplace * priors.means)


def _or_one(norms: Vector) -> Vector:
    """A column of zeros has no norm to measure its coefficient by."""
    return np.where(norms > 0, norms, 1.0)
