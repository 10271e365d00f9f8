"""The check: is the mode that PyMC's `find_MAP` finds the penalised fit?

The two answers come from separate code. PyMC is given the prior and its width (mode/pymc_model.py), and the solver is
given alpha (solvers/ridge_lasso.py). Neither sees the other's answer. `pm.find_MAP` itself is called in
mode/find_map.py, which first splits each Laplace variable into two positive parts so that it can rest at zero.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from priorlens.fitting.export import pymc_model
from priorlens.fitting.glm import GLM
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.fitting.verify_additive import verify_additive
from priorlens.mode.kkt_on_rows import Held, breach_on_rows
from priorlens.mode.verdict import Verification, difference, ill_conditioning, judge
from priorlens.numerics.arrays import Array, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.optimality import shortest_equivalent
from priorlens.numerics.threads import serial_blas

if TYPE_CHECKING:
    from priorlens.mode.conditional import Conditional


def verify(fit: Trained) -> Verification:
    """Find the mode both ways, and judge the answers against each other and against the optimality conditions."""
    if fit.training.additive is not None:
        with serial_blas():
            return verify_additive(fit, fit.training.additive)
    model, prior, point = fit.training.model, fit.settings.prior.penalised(), fit.point
    penalty = prior.penalty(point.alpha, model.weight)
    with serial_blas():
        # 1. The penalised fit, by the solver.
        solver = model.minimisers([penalty])
        design = model.quadratic(solver)
        problem, w_solver = design.problem, design.to_fitted(solver.coef[0])

        # 2. The MAP estimate, by `pm.find_MAP` and the Newton steps that finish its work.
        conditional = _conditional(fit)
        found = conditional.mode()
        pymc = _coefficients(fit, conditional.parts.named(found.mode))
        w_pymc = design.to_fitted(pymc.coef[0])

        # 3. They must be equal, have the same zeros, and each leave no duality gap.
        gap = max(model.duality_gap(penalty, pymc), model.duality_gap(penalty, solver))
        judgement = replace(judge(problem, penalty, w_pymc, w_solver), duality_gap=gap)
        undetermined = shortest_equivalent(problem, penalty, w_solver)[1]
        if undetermined.any():  # of the many minimisers, the shortest is shown
            pymc = design.to_user(shortest_equivalent(problem, penalty, w_pymc)[0][None].copy())

        # 4. Both were given the same scaling of the rows. So the KKT conditions must hold on the user's own, too.
        candidates = Coefficients(*map(np.concatenate, zip(pymc, solver, point.points, strict=True)))
        held = Held(model.likelihood, point.parameters, model.latent(candidates))
        row_violation = breach_on_rows(fit.training.data, fit.layout, held, prior, point.alpha, candidates)

        worst = float(np.nanmax([judgement.max_error, gap, judgement.violation, row_violation]))
        condition, dependent = ill_conditioning(design, penalty, solver.coef[0] != 0, worst)

    # find_MAP's own stopping point is measured from the member of the solution set that it was heading for.
    w_stopped = design.to_fitted(_coefficients(fit, conditional.parts.named(found.stopped)).coef[0])
    terms = np.array(fit.terms, dtype=object)
    return Verification(
        **vars(judgement),
        pymc=_series(fit, pymc, "pymc"),
        solver=_series(fit, solver, "solver"),
        undetermined=tuple(terms[fit.layout.penalised][undetermined]),
        find_map_error=difference(problem, penalty, w_stopped, w_pymc if undetermined.any() else w_solver),
        find_map_iterations=found.iterations,
        newton_steps=found.newton_steps,
        row_violation=row_violation,
        ill_conditioned=tuple(terms[dependent]),
        condition=condition if dependent.any() else None,
        local=not model.likelihood.convex,
    )


def unaided_map(fit: Trained) -> Vector:
    """The coefficients that `pm.find_MAP` gives unaided, though on variables that are well scaled."""
    with serial_blas():
        return np.asarray(_coefficients(fit, _conditional(fit).unaided()).coef[0])


def with_check[T: Result](fit: T, check: Verification) -> T:
    """With the check attached and, if that agrees, PyMC's estimate as its mode."""
    point = fit.point
    if check.agrees:
        values = np.append(check.pymc.to_numpy(), 0.0)
        point = replace(point, coef=values[: len(fit.terms)], intercept=float(values[len(fit.terms)]))
    return replace(fit, check=check, point=point)


def _conditional(fit: Trained) -> "Conditional":
    """The fit's PyMC model, with tau and the auxiliary parameters held where its MAP holds them."""
    from priorlens.mode.conditional import conditional_gaussian, conditional_glm

    model, prior, point = fit.training.model, fit.settings.prior.penalised(), fit.point
    if not isinstance(model, GLM):
        # Without noise the prior is flat, and the mode is the same for every sigma.
        sigma = fit.unit or float(model.design.factor.sd[-1])
        return conditional_gaussian(model.quadratic(point.points).problem, prior, sigma, point.scale)
    near = None
    if not model.likelihood.convex:
        near = model.local_start, model.row_loss.profiled(model.fitted.eta(model.local_start)).u
    return conditional_glm(
        pymc_model(fit), model.fitted, model.likelihood, model.dependence, point.parameters, prior, point.scale, near
    )


def _coefficients(fit: Trained, values: Mapping[str, Array]) -> Coefficients:
    """The coefficients in the user's units, given the values of the PyMC model's variables."""
    model = fit.training.model
    if isinstance(model, GLM):
        return model.design.shortest(Coefficients(values["coef"][None], values["intercept"][None]))
    return model.quadratic(fit.point.points).to_user(values.get("every_w", values["w"])[None])


def _series(fit: Trained, point: Coefficients, name: str) -> pd.Series:
    values = np.append(point.coef[0], point.intercept) + 0.0
    series = pd.Series(values, [*fit.terms, fit.encoding.intercept_label], name=name)
    return series if fit.layout.intercept else series.iloc[:-1]
