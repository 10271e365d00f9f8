"""Families of nested least-squares fits: polynomials by degree, and terms in the order the Lasso admits them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from priorlens.complexity.coding import ROUNDING, subset_nats
from priorlens.complexity.family import Family, leave_one_out_splits
from priorlens.data.folds import Splits
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood_normal import total_log_density
from priorlens.distributions.registry import prior_named
from priorlens.distributions.scale_prior import Learned, ScalePrior
from priorlens.errors import InputError
from priorlens.evaluation.path_sampling import log_constant, log_evidence
from priorlens.fitting.cross_validation import Curve
from priorlens.numerics.arrays import EPS, Indices, Matrix, Vector
from priorlens.numerics.design import Design, Layout, build_design
from priorlens.numerics.factor import triangular
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import blocks, in_threads
from priorlens.solvers.minimisers import alpha_grid, minimisers

MOST_DEGREES = 12
MOST_TERMS = 100

type Ordering = Callable[[Problem], Indices]


class Curves(NamedTuple):
    """The data, and each polynomial along `grid`: a column for each row of the table."""

    column: str
    x: Vector
    y: Vector
    grid: Vector
    fitted: Matrix


def degree_family(column: str, x: Vector, rows: Rows, splits: Splits, degrees: Indices | None) -> tuple[Family, Curves]:
    """Polynomials in x. Least squares depends only on their span, so one basis serves every split."""
    highest = min(len(np.unique(x)) - 1, MOST_DEGREES if degrees is None else int(degrees.max()))
    grid = np.linspace(x.min(), x.max(), 200)
    basis = orthogonal_polynomials(np.append(x, grid), len(x), max(highest, 1))
    rows = rows._replace(x=basis[: len(x)])
    design = build_design(rows.factor(), Layout(np.ones(basis.shape[1], dtype=bool)))
    sizes = np.arange(highest + 1) if degrees is None else degrees[degrees <= highest]
    family, (coef, intercept) = _nested(rows, design, splits, sizes, lambda problem: np.arange(problem.size), np.nan)
    if degrees is not None and len(sizes) < len(degrees):
        family.notes.append(f"There are too few different values for a degree above {highest}.")
    return family, Curves(column, x, rows.y, grid, basis[len(x) :] @ coef.T + intercept)


def orthogonal_polynomials(x: Vector, count: int, degree: int) -> Matrix:
    """Degrees 1 and up at each x, orthonormal over the first `count`. Arnoldi's process never forms a power."""
    t = (x - x[:count].mean()) / x[:count].std()
    basis = np.ones((len(x), degree + 1), order="F")
    for k in range(1, degree + 1):
        column = t * basis[:, k - 1]
        for _ in range(2):
            column -= basis[:, :k] @ (column[:count] @ basis[:count, :k] / count)
        basis[:, k] = column / np.sqrt(np.mean(column[:count] ** 2))
    return basis[:, 1:]


def terms_family(rows: Rows, design: Design, terms: list[str], splits: Splits, counts: Indices | None) -> Family:
    """The first k terms to enter the Lasso's path. The order is found again inside each split."""
    problem = design.problem
    order = _independent(problem, entry_order(problem))[0]
    fits = min(len(train) for train, _ in splits) - 2
    sizes = np.arange(min(len(order), fits, MOST_TERMS) + 1) if counts is None else counts[counts <= len(order)]
    family = _nested(rows, design, splits, sizes, entry_order, None)[0]
    naming = np.array([subset_nats(problem.size, size) for size in sizes])
    notes = [
        "aic, bic and srm treat the terms as fixed in advance, so they are optimistic, and srm's h is a heuristic. "
        "evidence and mdl charge for naming the terms."
    ]
    loo, undefined = family.loo, dict(family.undefined)
    if each_row := leave_one_out_splits(rows):
        loo = _held_out(rows, design.layout, each_row, sizes, entry_order, None).mean
    elif 10 * problem.size > len(rows.y):
        undefined["loo"] = "the order of so many terms would have to be found again without each row"
    else:
        notes.append("loo keeps the order of the terms, in which one of so many rows has little say.")
    return replace(
        family,
        loo=loo,
        evidence=family.evidence - naming,
        code=family.code + naming,
        saturates=problem.saturates,
        undefined=undefined,
        notes=notes,
        added=[terms[order[size - 1]] if size else "" for size in sizes],
    )


def entry_order(problem: Problem) -> Indices:
    """Terms as they first become non-zero. Within one step of the grid, the larger came first."""
    lasso = prior_named("lasso").penalised()
    grid = alpha_grid(problem, lasso.penalty(1.0, problem.weight))
    alphas = np.geomspace(grid[0], grid[-1] * (1 if problem.wide else 1e-4), 200)
    w = np.abs(minimisers(problem, [lasso.penalty(alpha, problem.weight) for alpha in alphas]))
    first = (w > 0).argmax(axis=0)
    order = np.lexsort((-w[first, np.arange(problem.size)] * problem.column_norms, first))
    return np.asarray(order[w.any(axis=0)[order]])


def _independent(problem: Problem, order: Indices) -> tuple[Indices, Matrix, Matrix]:
    """The terms that add a direction to those before them, and the QR of their columns."""
    order = order[problem.column_norms[order] > 0]
    while True:
        kept = order[: len(problem.b)]
        q, r = np.linalg.qr(problem.a[:, kept])
        repeats = np.flatnonzero(np.abs(r.diagonal()) < 1e-9 * problem.column_norms[kept])
        if len(repeats) == 0:
            return kept, q, r
        order = np.delete(order, repeats[0])


def _fits(design: Design, sizes: Indices, ordering: Ordering, beyond: float | None) -> tuple[Matrix, Vector]:
    """Least squares on the first k terms, for each size. Past the last term: `beyond`, or the last fit if None."""
    problem = design.problem
    order, q, r = _independent(problem, ordering(problem))
    steps = scipy.linalg.solve_triangular(r, np.diag(q.T @ problem.b)) if len(order) else r
    w = np.zeros((len(sizes), problem.size))
    w[:, order] = np.cumsum(np.vstack([np.zeros(len(order)), steps.T]), axis=0)[np.minimum(sizes, len(order))]
    if beyond is not None:
        w[sizes > len(order)] = beyond
    return design.to_user(w)


def _held_out(
    rows: Rows, layout: Layout, splits: Splits, sizes: Indices, ordering: Ordering, beyond: float | None
) -> Curve:
    """Cross-validate each size, with the terms ordered afresh in each split."""

    def errors(split: tuple[Indices, Indices]) -> Vector:
        train, test = (rows.take(part).factor() for part in split)
        return test.mean_squared_error(*_fits(build_design(train, layout), sizes, ordering, beyond))

    counts = np.array([rows.precisions[test].sum() for _, test in splits])
    return Curve(sizes.astype(float), np.array(in_threads(errors, splits)), counts)


def _nested(
    rows: Rows, design: Design, splits: Splits, sizes: Indices, ordering: Ordering, beyond: float | None
) -> tuple[Family, tuple[Matrix, Vector]]:
    """Score least squares on the first k terms for each size, and give those fits too."""
    problem, layout, factor = design.problem, design.layout, design.factor
    if len(sizes) == 0:
        raise InputError("Every one of the values is more than these data can fit. Give smaller ones.")
    order, _, r = _independent(problem, ordering(problem))
    coef, intercept = _fits(design, sizes, lambda _: order, beyond)
    # Below rounding error all fits are equally exact, and the smallest should win.
    rounding = (100 * EPS) ** 2 * (factor.mean[-1] ** 2 + factor.sd[-1] ** 2)
    error = np.maximum(factor.mean_squared_error(coef, intercept), rounding)

    loo = np.zeros(len(sizes))
    for part in blocks(len(rows.y), 10_000):
        z = (rows.x[part][:, order] - factor.mean[order] * layout.intercept) / design.scales[order]
        each = scipy.linalg.solve_triangular(r, z.T, trans="T").T ** 2 if len(order) else z
        leverage = np.cumsum(np.column_stack([np.full(len(z), layout.intercept / problem.weight), each]), axis=1)
        residuals, precisions = rows.y[part, None] - rows.x[part] @ coef.T - intercept, rows.precisions[part]
        complement = 1 - precisions[:, None] * leverage[:, sizes]
        # A row that is fitted only by itself has no prediction without it.
        loo += precisions @ (residuals / np.where(complement > 1e-10, complement, np.nan)) ** 2

    evidence = np.array([_evidence(design, order[:size]) for size in sizes])
    df = sizes.astype(np.float64) + layout.intercept
    best_fit = total_log_density(factor, problem.weight * error, np.sqrt(factor.precision * error))
    undefined = {}
    if np.any((error <= rounding) & (df < factor.count)):
        undefined = dict.fromkeys(["evidence", "mdl"], "a candidate fits exactly, so there is no noise to infer")
    family = Family(
        values=sizes.astype(float),
        error=error,
        df=df,
        curve=_held_out(rows, layout, splits, sizes, ordering, beyond),
        loo=loo / problem.weight,
        evidence=evidence,
        evidence_se=np.zeros(len(sizes)),
        fit=np.where(df < factor.count, best_fit, np.nan),
        code=-evidence + ROUNDING * (df + 1 + (sizes > 0)),
        undefined=undefined,
    )
    return family, (coef, intercept)


def _evidence(design: Design, terms: Indices) -> float:
    """The log evidence of these terms alone under the Normal prior, with tau and sigma integrated out."""
    problem, factor = design.problem, design.factor
    if len(terms) == 0:
        return float(log_constant(design, False) - problem.dof / 2 * np.log(problem.total))
    kept = np.append(terms, -1)
    root = triangular(factor.root[:, kept])
    part = replace(factor, mean=factor.mean[kept], root=root, lowest=factor.lowest[kept], highest=factor.highest[kept])
    smaller = build_design(part, replace(design.layout, penalised=np.ones(len(terms), dtype=bool)))
    return log_evidence(smaller, None, ScalePrior(Learned(smaller.prior_width, int(smaller.outsized.sum()))), 0).value
