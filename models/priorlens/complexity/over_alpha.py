"""The family of penalised fits along alpha."""

from dataclasses import replace

import numpy as np

from priorlens.complexity.coding import ROUNDING, sparse_code
from priorlens.complexity.family import Family, leave_one_out_splits
from priorlens.data.folds import Splits
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood_normal import total_log_density
from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.evaluation.evidence import at_scales
from priorlens.evaluation.leverage import hat_root, left_out_residuals
from priorlens.fitting.cross_validation import Split, cross_validate
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import first_of
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Design
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import blocks
from priorlens.solvers.minimisers import shortest_minimisers


def alpha_family(
    rows: Rows, model: Gaussian, prior: PenalisedPrior, splits: Splits, alphas: Vector | None, seed: int
) -> Family:
    """Penalised least squares. The Lasso's degrees of freedom are its non-zero terms (Zou and others 2007)."""
    design = model.design
    problem, intercept = design.problem, design.layout.intercept

    def summarised(pairs: Splits) -> list[Split]:
        return [Split(*(replace(model, factor=rows.take(part).factor()) for part in pair)) for pair in pairs]

    curve = cross_validate(model, prior, summarised(splits), alphas)
    alphas = curve.values
    penalties = [prior.penalty(float(alpha), problem.weight) for alpha in alphas]
    w = shortest_minimisers(problem, penalties)
    sparse = penalties[0].l1 > 0
    rss = problem.rss(w)
    notes = [
        "Structural risk minimisation (srm) takes the effective degrees of freedom as the VC dimension, h, "
        "which is a heuristic for a penalised fit."
    ]

    if not sparse:
        l2 = np.array([penalty.l2 for penalty in penalties])
        df = problem.svd.degrees_of_freedom(l2)
        loo = _ridge_loo(rows, design, l2)
    else:
        df = np.array([_hat_trace(design, *pair) for pair in zip(penalties, w, strict=True)])
        if each_row := leave_one_out_splits(rows):
            loo = cross_validate(model, prior, summarised(each_row), alphas).mean
        else:
            squares = (left_out_residuals(rows, design, *pair) ** 2 for pair in zip(penalties, w, strict=True))
            loo = np.array([rows.precisions @ each for each in squares]) / problem.weight
            notes.append("loo is approximate: it assumes that leaving out one row changes no term's sign.")

    undefined = {}
    try:
        evidence, se, sigma = _evidence(design, prior, alphas, seed)
    except InputError as reason:
        undefined["evidence"] = str(reason).replace("The", "the", 1).removesuffix(".")
        evidence = se = sigma = np.full(len(alphas), np.nan)
    if sparse:
        code = np.array([sparse_code(design, prior, penalty, row) for penalty, row in zip(penalties, w, strict=True)])
    else:
        code = -evidence + ROUNDING * (len(problem.svd.s) + intercept + 1)
    fit = total_log_density(design.factor, rss, sigma)
    error = rss / problem.weight
    return Family(
        alphas, error, df + intercept, curve, loo, evidence, se, fit, code, problem.saturates, undefined, notes
    )


def glm_family(model: GLM, prior: PenalisedPrior, splits: Splits, alphas: Vector | None) -> Family:
    """Penalised GLMs, whose errors are mean losses. df and loo come from the quadratic model at each mode."""
    rows, likelihood = model.rows, model.likelihood
    parts = [Split(*(replace(model, rows=rows.take(part)) for part in pair)) for pair in splits]
    curve = cross_validate(model, prior, parts, alphas)
    points, (df, loo, fit) = model.modes(prior, curve.values), np.empty((3, len(curve.values)))
    for k, alpha in enumerate(curve.values.tolist()):
        mode, penalty = first_of(points, k), prior.penalty(alpha, model.weight)
        design, working = model.quadratic(mode), model.working(rows, mode)
        w = design.to_fitted(mode.coef[0])
        df[k] = _hat_trace(design, penalty, w) + model.layout.intercept
        eta = rows.offset + working.y - left_out_residuals(working, design, penalty, w)
        loo[k] = model.row_losses(rows, eta[None]).sum() / model.weight
        fit[k] = likelihood.log_density(rows.y, rows.eta(mode), model.parameters, rows.precisions).sum()
    error, nothing = model.loss(points), np.full(len(df), np.nan)
    undefined = dict.fromkeys(("evidence", "mdl", "srm"), "it is for the Normal likelihood only")
    notes = ["loo is approximate: it takes one Newton step without each row."]
    saturates = model.design.problem.saturates
    return Family(curve.values, error, df, curve, loo, nothing, nothing, fit, nothing, saturates, undefined, notes)


def _hat_trace(design: Design, penalty: Penalty, w: Vector) -> float:
    """The effective degrees of freedom, without the intercept."""
    return float(np.sum((design.problem.a[:, w != 0] @ hat_root(design, penalty, w)) ** 2))


def _evidence(design: Design, prior: PenalisedPrior, alphas: Vector, seed: int) -> tuple[Vector, Vector, Vector]:
    """The log evidence and its error at the tau whose mode solves each alpha, and sigma's estimate there."""
    problem = design.problem
    constants, powers = np.array([prior.scale(float(alpha), problem.weight) for alpha in alphas]).T
    if not powers.any():
        return at_scales(design, prior, constants, None, seed)
    # Tau is then proportional to sigma, which the least penalised RSS bounds from below and y's own sd from above.
    penalty = prior.penalty(float(alphas[0]), problem.weight)
    least = np.sqrt(penalty.objective(problem, shortest_minimisers(problem, [penalty])[0]) / problem.dof)
    scales = np.geomspace(constants[0] * least, constants[-1] * np.sqrt(problem.total / problem.dof), 400)
    found = at_scales(design, prior, scales, None, seed)
    solved = np.minimum.accumulate(np.log(prior.alpha(found[2], scales, problem.weight)))
    evidence, se, sigma = (np.interp(-np.log(alphas), -solved, values) for values in found)
    return evidence, se, sigma


def _ridge_loo(rows: Rows, design: Design, l2: Vector) -> Vector:
    """Ridge's leave-one-out error at each l2, which is exact for the scaling of all the rows.

    Unlike in `left_out_residuals`, 1 - leverage is a sum of positive parts, which do not cancel as alpha goes to zero.
    """
    problem = design.problem
    u, s, vt = problem.svd
    left = l2 / (s[:, None] ** 2 + l2)
    rotated = u.T @ problem.b
    centre, total = design.factor.mean * design.layout.intercept, np.zeros(len(l2))
    for part in blocks(len(rows.y), 10_000):
        roots = np.sqrt(rows.precisions[part])
        z, y = roots[:, None] * (rows.x[part] - centre[:-1]) / design.scales, roots * (rows.y[part] - centre[-1])
        loadings = z @ vt.T / s
        outside = 1 - design.layout.intercept * roots**2 / problem.weight - np.sum(loadings**2, axis=1)
        spanned = outside < 1e-11
        residuals = np.where(spanned, 0.0, y - loadings @ rotated)[:, None] + (loadings * rotated) @ left
        total += np.sum((residuals / (np.where(spanned, 0.0, outside)[:, None] + loadings**2 @ left)) ** 2, axis=0)
    return total / problem.weight
