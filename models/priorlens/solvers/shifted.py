"""Minimise ‖b - Aw‖²/2 plus a shared penalty, where some terms are instead shrunk towards means of their own.

Measured from those means, it is a Lasso: L2 penalties become extra rows, the terms that have no L1 penalty are
projected out, and the others are scaled to have the same one.
"""

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.problem import Penalty, Problem, thin_svd
from priorlens.solvers.ridge_lasso import lasso_path, ridge_path


def shifted_path(problem: Problem, penalties: list[Penalty]) -> Matrix:
    """A row of coefficients for each penalty."""
    priors, others = problem.priors, problem.given(problem.priors.means)
    columns, (l1, l2) = problem.a[:, priors.places], priors.penalties(problem.sigma)
    found, last = np.empty((len(penalties), problem.size)), np.zeros(problem.size)
    for index in np.argsort([-each.l1 for each in penalties], kind="stable").tolist():
        penalty, size = penalties[index], others.size
        if penalty.l1 > 0:
            a, every_l1 = np.hstack([others.a, columns]), np.append(np.full(size, penalty.l1), l1)
            last = minimiser(a, others.b, every_l1, np.append(np.full(size, penalty.l2), l2), last)
            found[index] = priors.merged(last[:size], last[size:])
            continue
        # Ridge leaves this share of each singular direction of its own columns, and all of the others.
        u, s, _ = others.svd
        both = np.column_stack([columns, others.b])
        both -= u @ ((1 - np.sqrt(penalty.l2 / (s**2 + penalty.l2)))[:, None] * (u.T @ both))
        deviations = minimiser(both[:, :-1], both[:, -1], l1, l2, np.zeros(priors.size))
        (w,) = ridge_path(others.svd, others.b - columns @ deviations, np.array([penalty.l2]))
        found[index] = priors.merged(w, deviations)
    return found


def minimiser(a: Matrix, b: Vector, l1: Vector, l2: Vector, start: Vector) -> Vector:
    """Of ‖b - Aw‖²/2 + Σ l1·|w| + l2·w²/2, where every term has one penalty or both."""
    ridged, sharp, w = np.flatnonzero(l2), l1 > 0, np.zeros(len(l1))
    rows = np.zeros((len(ridged), len(l1)))
    rows[np.arange(len(ridged)), ridged] = np.sqrt(l2[ridged])
    a, b = np.vstack([a, rows]), np.append(b, np.zeros(len(ridged)))
    smooth = thin_svd(a[:, ~sharp])
    if sharp.any():
        left = np.column_stack([a[:, sharp] / l1[sharp], b])
        left -= smooth.u @ (smooth.u.T @ left)
        (scaled,) = lasso_path(left[:, :-1], left[:, -1], np.ones(1), np.zeros(1), start=(start * l1)[sharp])
        w[sharp] = scaled / l1[sharp]
    w[~sharp] = ridge_path(smooth, b - a @ w, np.zeros(1))[0]
    return w
