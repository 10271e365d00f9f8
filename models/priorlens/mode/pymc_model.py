"""Ridge and the Lasso as PyMC models. With p standardised columns Z, they are:

    with pm.Model() as model:
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        tau = pm.HalfCauchy("scale", 1 / np.sqrt(p))
        if prior == "ridge":
            w = pm.Normal("w", 0, sigma * tau, shape=p)
        else:  # the Lasso
            w = pm.Laplace("w", 0, sigma * tau, shape=p)
        pm.Normal("y", pm.Flat("centred_intercept") + Z @ w, sigma, observed=y)

Given sigma and tau, the negative log density is RSS/(2·sigma²) plus ‖w‖²/(2·sigma²·tau²) or ‖w‖₁/(sigma·tau). So its
mode is Ridge at alpha = 1/tau² (Hoerl and Kennard 1970), or the Lasso at alpha = sigma/(n·tau) (Park and Casella 2008).

`regression_model` is that model with any prior and likelihood, which each write their own line of it: see `variable` in
distributions/prior_laplace.py. `summarised_model` is the same posterior under Normal noise, written on the rows'
sufficient statistics.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from priorlens.data.encoding import Encoding
from priorlens.data.rows import Rows
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import FLAT, Fixed, Learned, ScalePrior, Tied
from priorlens.numerics.arrays import Indices, Mask
from priorlens.numerics.design import Design, Layout
from priorlens.numerics.problem import Problem
from priorlens.numerics.term_priors import TermPriors


def regression_model(
    rows: Rows,
    design: Design,
    likelihood: Likelihood,
    prior: Prior,
    scale_prior: ScalePrior,
    dependence: Dependence | None = None,
    encoding: Encoding | None = None,
    centred: bool = True,
) -> Any:
    """The model on the rows. `w` is on the fitted scale, and `coef` and `intercept` are in the user's units."""
    layout = design.layout
    centre = design.factor.mean[:-1] * layout.intercept
    with pm.Model(coords=_coords(layout, dependence, encoding)) as model:
        sigma = _sigma(scale_prior, design.problem) if likelihood.width_parameter else 1.0
        w = _coefficients(prior, scale_prior, sigma, centred, dims="penalised_term")
        if not layout.penalised.all():
            w = _with_exempt(w, design, likelihood)
        coef = with_term_priors(
            w / design.scales[layout.priors.others(len(design.scales))], layout.priors, len(centre), named=True
        )
        coef = pm.Deterministic("coef", coef, dims="term")
        level = flat("centred_intercept", likelihood.level(rows)) if layout.intercept else 0.0
        pm.Deterministic("intercept", level - pt.dot(centre, coef))

        eta = level + pt.dot(pm.Data("X", rows.x) - centre, coef)
        eta = observe_target(rows, likelihood, dependence, eta, sigma)

        if scale_prior.damping:
            pm.Potential("damping", -scale_prior.damping / 2 * pt.sum(rows.weights * eta**2))
        if likelihood.width_parameter and design.factor.distinct < design.factor.count:
            # The copies of a row say nothing of sigma.
            copies = design.factor.count - layout.intercept - len(design.free_target) - design.problem.dof
            pm.Potential("repeated_rows", copies * pt.log(sigma))
    return model


def summarised_model(problem: Problem, prior: Prior, scale_prior: ScalePrior, centred: bool = True) -> Any:
    """With RSS(w) = rss_offset + ‖b - Aw‖², so that its cost does not depend on the number of rows."""
    with pm.Model() as model:
        sigma = _sigma(scale_prior, problem)
        w = _coefficients(prior, scale_prior, sigma, centred, shape=problem.size - problem.priors.size)
        if problem.priors.size:
            w = pm.Deterministic("every_w", with_term_priors(w, problem.priors, problem.size, named=False))
        pm.Normal("rotated_y", pt.dot(problem.a, w), sigma, observed=problem.b)
        if scale_prior.sigma is None:
            unseen = problem.dof - len(problem.b)
            pm.Potential("other_residuals", -unseen * pt.log(sigma) - problem.rss_offset / (2 * sigma**2))
    return model


def _sigma(scale_prior: ScalePrior, problem: Problem) -> Any:
    if scale_prior.sigma is not None:
        return pm.Deterministic("sigma", pt.as_tensor(np.float64(scale_prior.sigma)))
    # A flat prior on log sigma is p(sigma) ∝ 1/sigma.
    return pm.Deterministic("sigma", pt.exp(flat("log_sigma", np.log(problem.total / problem.dof) / 2)))


def _tau(scale_prior: ScalePrior, sigma: Any) -> Any:
    match scale_prior.tau:
        case Fixed(scale):
            return pm.Deterministic("scale", pt.as_tensor(np.float64(scale)))
        case Tied(ratio):
            return pm.Deterministic("scale", sigma / ratio)
        case Learned(cauchy, outsized, tail_scale, tail_power):
            tau = pm.HalfCauchy("scale", np.float64(cauchy))
            if outsized:
                pm.Potential("outsized_columns", -outsized / 2 * pt.log1p((cauchy / tau) ** 2))
            if tail_power:
                pm.Potential("lighter_tail", -tail_power / 2 * pt.log1p((tau / tail_scale) ** 2))
            return tau


def _coefficients(prior: Prior, scale_prior: ScalePrior, sigma: Any, centred: bool, **shape: Any) -> Any:
    width = sigma * _tau(scale_prior, sigma)
    if scale_prior.tau == FLAT:
        return flat("w", 0.0, **shape)
    return prior.variable("w", width, centred, **shape)


def _with_exempt(w: Any, design: Design, likelihood: Likelihood) -> Any:
    """The coefficients in the terms' order, with a flat prior on those that are not penalised."""
    exempt, layout = flat("w_exempt", 0.0, dims="exempt_term"), design.layout
    if design.exempt_null_space.any():
        # Such as all the levels of a category. This makes the posterior proper, and moves no fitted value.
        unit = design.factor.sd[-1] if likelihood.width_parameter else 1.0
        pm.Potential("undetermined", -pt.sum(pt.dot(design.exempt_null_space / unit, exempt) ** 2) / 2)
    return interleaved([w, exempt], ~layout.penalised[layout.priors.others(len(layout.penalised))])


def with_term_priors(others: Any, priors: TermPriors, size: int, named: bool) -> Any:
    """All the coefficients: the `others`, and those that have priors of their own. If `named`, they have dimensions."""
    parts, part_of_term = [others], np.zeros(size, np.intp)
    for name, family, chosen in (("normal", pm.Normal, ~priors.is_laplace), ("laplace", pm.Laplace, priors.is_laplace)):
        if chosen.any():
            part_of_term[priors.places[chosen]] = len(parts)
            dims = f"{name}_term" if named else None
            parts.append(family(f"coef_{name}", priors.means[chosen], priors.scales[chosen], dims=dims))
    return interleaved(parts, part_of_term)


def interleaved(parts: list[Any], part_of_term: Indices | Mask) -> Any:
    return pt.concatenate(parts)[np.argsort(np.argsort(part_of_term, kind="stable"))] if parts[1:] else parts[0]


def observe_target(rows: Rows, likelihood: Likelihood, dependence: Dependence | None, eta: Any, sigma: Any) -> Any:
    """Observe y around `eta` plus any offset and dependence, and return that whole linear predictor."""
    if rows.offset.any():
        eta += pm.Data("offset", rows.offset)
    noise = sigma
    if dependence is not None:
        eta, noise = dependence.variable(eta, sigma, likelihood.width_parameter is not None)
    observe(rows, likelihood, eta, likelihood.variables() | {"sigma": noise})
    return eta


def observe(rows: Rows, likelihood: Likelihood, eta: Any, parameters: Mapping[str, Any]) -> None:
    """y is observed once, so that it can be simulated. A Potential adds what its weights add."""
    precisions = np.ones(()) if np.all(rows.precisions == 1) else pm.Data("precisions", rows.precisions)
    distribution, arguments = likelihood.distribution(eta, parameters, precisions)
    y = rows.y + (rows.log_shift or 0.0)
    counts = rows.weights / rows.trials * likelihood.power(rows.precisions)
    if np.any(rows.trials != 1):
        distribution, y = pm.Binomial, np.rint(y * rows.trials)
        arguments["n"] = pm.Data("trials", rows.trials.astype(np.int64))
    densities = likelihood.potential(y, eta, rows.precisions)
    if densities is not None:
        pm.Potential("y", pt.sum(counts * densities))
        return
    distribution("y", **arguments, observed=y, shape=eta.shape[0])
    if np.any(counts != 1):
        pm.Potential("weights", pt.sum((counts - 1) * pm.logp(distribution.dist(**arguments), y)))


def flat(name: str, start: float, **shape: Any) -> Any:
    """`pm.Flat`, with a place to start, at which draws from the prior hold it.

    An `initval` would break `pm.do`, `pm.observe` and `copy`.
    """
    return pm.CustomDist(name, np.float64(start), logp=_no_density, random=_held, support_point=_at_start, **shape)


def _no_density(value: Any, start: Any) -> Any:
    return pt.zeros_like(value)


def _held(start: float, rng: Any = None, size: Any = None) -> Any:
    return np.full(() if size is None else size, start)


def _at_start(variable: Any, size: Any, start: Any) -> Any:
    return start if variable.ndim == 0 else pt.full(size, start)


def _coords(layout: Layout, dependence: Dependence | None, encoding: Encoding | None) -> dict[str, list[Any]]:
    """Without an encoding, terms and groups are numbered."""
    terms = np.arange(len(layout.penalised)) if encoding is None else np.array(encoding.terms, dtype=object)
    coords = {name: list(each) for name, each in layout.coords(terms).items()}
    if isinstance(dependence, Groups):
        coords["group"] = list(dependence.levels)
        if encoding is not None and encoding.group is not None:
            coords["group"] = [encoding.group.levels[k] for k in dependence.levels]
    return coords
