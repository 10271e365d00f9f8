"""The check of an additive fit: is the mode that PyMC's `find_MAP` finds generalised Ridge?

PyMC is given the blocks' scales (mode/pymc_additive.py), and the solver their precisions (solvers/block_loss.py).
"""

import numpy as np
import pandas as pd

from priorlens.errors import InputError
from priorlens.fitting.additive import median_scales
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.fitting.export import pymc_model
from priorlens.fitting.training import Trained
from priorlens.mode.verdict import Verification
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.design import Coefficients


def verify_additive(fit: Trained, model: AdditiveModel) -> Verification:
    from priorlens.mode.conditional import conditional_additive

    if not fit.training.data.in_memory:
        raise InputError("The check of an additive fit needs its rows in memory.")
    posterior, parameters, likelihood = fit.posterior, fit.point.parameters, model.likelihood
    scales, unit = median_scales(model, posterior), float(likelihood.unit(parameters))
    precision, start = model.precision(scales), np.zeros(model.loss.z.size)
    if not likelihood.convex:
        mean = Coefficients(posterior.coef.mean(axis=(0, 1))[None], posterior.intercept.mean()[None])
        start = model.to_fitted(mean, None if posterior.latent is None else posterior.latent.mean(axis=(0, 1)))

    # 1. Generalised Ridge, by the solver.
    solver = model.loss.minimiser(start, precision, parameters)

    # 2. The MAP estimate, by `pm.find_MAP` and the Newton steps that finish its work.
    sds = np.where(precision > 0, unit / np.sqrt(np.where(precision > 0, precision, 1.0)), 1.0)
    information = model.loss.quadratic(start[None], parameters).diagonal * (sds / unit) ** 2 + (precision > 0)
    units, origin = (
        _by_variable(model, each) for each in (np.sqrt(information), start / np.where(sds > 0, sds, np.inf))
    )
    origin["centred_intercept"] += model.loss.level
    own, priors = model.loss.priors.places, model.layout.priors
    widths, of_priors = model.scaling.widths[own - 1], ~priors.is_laplace / priors.scales
    units |= priors.by_family(np.hypot(np.sqrt(information[own]) / widths, of_priors))
    origin |= priors.by_family(
        (priors.means if likelihood.convex else start[own] * widths) - priors.is_laplace * priors.means
    )
    blocks = scales[: int(np.sum(~model.is_flat))]
    fixed = {
        "block_included": blocks > 0,
        "log_slab": np.log(np.where(blocks > 0, blocks, 1.0)),
        "group_ratio": scales[-1] if len(scales) else 1.0,
    }
    fixed |= {"log_sigma": np.log(unit), **parameters, **likelihood.free_values(parameters)}
    conditional = conditional_additive(pymc_model(fit), fixed, units, origin, len(model.rows.y))
    found = conditional.mode()

    def theta_of(point: Vector) -> Vector:
        values = conditional.parts.named(point)
        theta = model.to_fitted(
            Coefficients(values["coef"][None], values["intercept"][None]), values.get("group_effect")
        )
        return _without_unseen(model, theta, solver)

    # 3. They must be equal, and each have no gradient on the rows.
    pymc, stopped = theta_of(found.mode), theta_of(found.stopped)
    fitted = _without_unseen(model, model.to_fitted(fit.point.points, fit.point.latent), solver)
    (gaps, breaches), size = (
        np.transpose([_optimality(model, precision, parameters, each) for each in (pymc, solver, fitted)]),
        np.abs(solver).max() or 1.0,
    )

    def series(theta: Vector, name: str) -> pd.Series:
        (coef,), (intercept,) = model.to_user(theta[None])[0]
        values = pd.Series(np.append(coef, intercept) + 0.0, [*fit.terms, fit.encoding.intercept_label], name=name)
        return values if fit.layout.intercept else values.iloc[:-1]

    size = max(size, 1e-3 * unit)
    return Verification(
        max_error=float(np.abs(pymc - solver).max() / size),
        same_zeros=not (pymc[np.isinf(precision)].any() or solver[np.isinf(precision)].any())
        and np.array_equal(*((each[own] == model.loss.priors.means)[priors.is_laplace] for each in (pymc, solver))),
        duality_gap=float(gaps[:2].max()) if likelihood.convex else np.nan,
        violation=float(breaches[:2].max()),
        pymc=series(pymc, "pymc"),
        solver=series(solver, "solver"),
        undetermined=(),
        find_map_error=float(np.abs(stopped - solver).max() / size),
        find_map_iterations=found.iterations,
        newton_steps=found.newton_steps,
        row_violation=float(breaches.max()),
        local=not likelihood.convex,
    )


def _by_variable(model: AdditiveModel, values: Vector) -> dict[str, Array]:
    """From a value for each column of Z to those for each variable of the PyMC model."""
    layout, stop = model.term_layout, len(model.basis.terms) + 1
    terms = values[1:stop]
    return {
        "centred_intercept": values[0],
        "w_unit": terms[layout.shared],
        "w_exempt": terms[~layout.penalised],
        "group_unit": values[stop:],
    }


def _without_unseen(model: AdditiveModel, theta: Vector, like: Vector) -> Vector:
    """θ, moved to be `like` another in those directions of the flat terms that change no row's eta."""
    flat = np.setdiff1d(model.partition.flat, model.loss.priors.places)
    columns = model.loss.z.dense[:, flat]
    sizes, axes = np.linalg.eigh(columns.T @ columns)
    unseen, moved = axes[:, sizes <= 1e-12 * sizes[-1]], theta.copy()
    moved[flat] += unseen @ (unseen.T @ (like - theta)[flat])
    return moved


def _optimality(model: AdditiveModel, precision: Vector, parameters: dict[str, float], theta: Vector) -> Vector:
    """The duality gap over the loss at zero; and the largest gradient, over the largest that one can be.

    With the residuals as the dual point, a Ridge term whose gradient is g adds g²/precision to the gap.
    """
    problem, live = model.loss.quadratic(theta[None], parameters), np.isfinite(precision)
    priors, slopes = model.loss.priors, problem.xty - problem.times(theta) - np.where(live, precision, 0.0) * theta
    (l1, l2), deviations = (
        priors.penalties(float(model.likelihood.unit(parameters))),
        theta[priors.places] - priors.means,
    )
    balanced = np.where(
        deviations == 0, slopes[priors.places].clip(-l1, l1), l1 * np.sign(deviations) + l2 * deviations
    )
    slopes[priors.places] = (slopes[priors.places] - balanced) / np.sqrt(
        1 + l2 / np.maximum(problem.diagonal[priors.places], 1.0)
    )
    slopes = slopes[live]
    gap = np.sum(slopes**2 / np.where(precision[live] > 0, precision[live], np.inf)) / problem.yty
    return np.array([gap, np.max(np.abs(slopes) / np.sqrt(np.maximum(problem.diagonal[live], 1.0) * problem.yty))])
