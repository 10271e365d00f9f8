"""The check of a fit: is the PyMC model's mode the penalised fit?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from priorlens.fitting.model import first_of
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.mode.kkt_on_rows import Held, breach_on_rows
from priorlens.mode.verdict import Verification, difference, ill_conditioning, judge
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.optimality import shortest_equivalent
from priorlens.numerics.threads import serial_blas


def verify(fit: Trained) -> Verification:
    """PyMC is given the prior, its width and the rows; the solver is given alpha. Neither sees the other's answer."""
    model, prior, point = fit.training.model, fit.settings.prior.penalised(), fit.point
    penalty = prior.penalty(point.alpha, model.weight)
    with serial_blas():
        solver, (written, to_user) = model.minimisers([penalty]), model.pymc_mode(prior, fit.unit, point.scale)
        mode = written.exact()
        points = to_user(np.array([mode.mode, mode.stopped]))
        pymc, design = first_of(points), model.quadratic(solver)
        problem, solved, (finished, found) = (
            design.problem,
            design.to_fitted(solver.coef[0]),
            design.to_fitted(points.coef),
        )
        gap = max(model.duality_gap(penalty, each) for each in (pymc, solver))
        judgement = replace(judge(problem, penalty, finished, solved), duality_gap=gap)
        undetermined = shortest_equivalent(problem, penalty, solved)[1]
        if undetermined.any():
            pymc = design.to_user(shortest_equivalent(problem, penalty, finished)[0][None].copy())
        candidates = Coefficients(*map(np.concatenate, zip(pymc, solver, point.points, strict=True)))
        held = Held(model.likelihood, point.parameters, model.latent(candidates))
        row_violation = breach_on_rows(fit.training.data, fit.layout, held, prior, point.alpha, candidates)
        worst = float(np.nanmax([judgement.max_error, gap, judgement.violation, row_violation]))
        condition, dependent = ill_conditioning(design, penalty, solver.coef[0] != 0, worst)
    terms = np.array(fit.terms, dtype=object)
    answers = pd.DataFrame(np.column_stack(candidates).T + 0.0, [*terms, fit.encoding.intercept_label])
    answers = answers if fit.layout.intercept else answers.iloc[:-1]
    return Verification(
        **vars(judgement),
        pymc=answers[0].rename("pymc"),
        solver=answers[1].rename("solver"),
        undetermined=tuple(terms[fit.layout.penalised][undetermined]),
        # find_MAP's own stopping point is measured from the member of the solution set that it was heading for.
        find_map_error=difference(problem, penalty, found, finished if undetermined.any() else solved),
        find_map_iterations=mode.iterations,
        newton_steps=mode.newton_steps,
        row_violation=row_violation,
        ill_conditioned=tuple(terms[dependent]),
        condition=condition if dependent.any() else None,
        local=not model.likelihood.convex,
    )


def plain_map(fit: Trained) -> Vector:
    """The coefficients that `pm.find_MAP` gives unaided, though on variables that are well scaled."""
    with serial_blas():
        written, to_user = fit.training.model.pymc_mode(fit.settings.prior.penalised(), fit.unit, fit.point.scale)
        return np.asarray(to_user(written.plain()[None]).coef[0])


def with_check[T: Result](fit: T, check: Verification) -> T:
    """With the check attached and, if that agrees, PyMC's estimate as its mode."""
    point = fit.point
    if check.agrees:
        values = np.append(check.pymc.to_numpy(), 0.0)
        point = replace(point, coef=values[: len(fit.terms)], intercept=float(values[len(fit.terms)]))
    return replace(fit, check=check, point=point)
