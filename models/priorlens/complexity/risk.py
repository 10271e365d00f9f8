"""Structural risk minimisation: nested balls of weights, and a bound on the risk within each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import xlogy

from priorlens.data.from_python import prepare_design
from priorlens.errors import InputError
from priorlens.numerics.arrays import Array, Vector
from priorlens.options import positive
from priorlens.solvers.ridge_lasso import ridge_path


def vapnik_bound(risk: Any, h: Any, n: float) -> Array:
    """Compute Vapnik's bound on the risk, R_train / (1 − √(rho − rho ln rho + ln n / 2n))₊, with rho = h/n.

    Args:
        risk: The training risk, as a number or an array.
        h: The VC dimension, likewise. That is the number of coefficients for least squares on terms fixed in advance.
            For a penalised fit, or for terms chosen from the data, the effective degrees of freedom are a heuristic.
        n: The number of rows.

    Returns:
        An array of the bounds, which are infinite once that root reaches 1.

    Example:
        >>> priorlens.vapnik_bound(1.0, [10, 100], n=100).round(2).tolist()
        [2.47, inf]
    """
    if np.any(np.asarray(h) < 0) or not n >= 1:
        raise InputError("h must not be negative, and n must be at least 1.")
    rho = np.minimum(np.asarray(h, dtype=float) / n, 1.0)
    denominator = 1 - np.sqrt(rho - xlogy(rho, rho) + np.log(n) / (2 * n))
    return np.where(denominator > 0, np.asarray(risk) / np.where(denominator > 0, denominator, 1.0), np.inf)


def structural_risk(
    X: Any, y: Any, radii: Sequence[float] | Vector | None = None, *, standardize: bool = True, intercept: bool = True
) -> pd.DataFrame:
    """For each radius, find the least training risk (mean squared error) over ‖w‖ ≤ radius, on the fitted scale.

    Args:
        X, y, standardize, intercept: As in `fit`.
        radii: By default 100, of which the last reaches the least-squares fit.

    Returns:
        A frame with a row for each radius, of the `norm` of w and its `train_risk`. The same w minimises `objective` =
        R_train + `gamma` · ‖w‖², so it is Ridge at `alpha` = n·gamma. `h` is its effective degrees of freedom, and
        `bound` is `vapnik_bound`.

    Example:
        >>> priorlens.structural_risk(X, y, radii=[10, 30])["norm"].round(6).tolist()
        [10.0, 30.0]
    """
    problem = prepare_design(X, y, standardize, intercept)[1].problem
    u, s, _ = problem.svd
    xty = s * (u.T @ problem.b)  # in the basis of the right singular vectors
    longest = float(np.linalg.norm(xty / s**2))
    values = np.geomspace(longest / 1000, longest, 100) if radii is None else radii
    grid = np.array([positive("A radius", radius) for radius in np.ravel(values).tolist()])

    def l2_for(radius: float) -> float:
        if radius >= longest:
            return 0.0
        top = float(np.linalg.norm(xty)) / radius
        l2 = brentq(lambda l2: radius / np.linalg.norm(xty / (s**2 + l2)) - 1, 0, 2 * top, xtol=1e-14 * s[-1] ** 2)
        return float(l2)

    l2 = np.array([l2_for(radius) for radius in grid])
    w = ridge_path(problem.svd, problem.b, l2)
    risk, gamma, norm = problem.rss(w) / problem.weight, l2 / problem.weight, np.linalg.norm(w, axis=1)
    h = intercept + problem.svd.degrees_of_freedom(l2)
    columns = {
        "norm": norm,
        "gamma": gamma,
        "alpha": l2,
        "train_risk": risk,
        "objective": risk + gamma * norm**2,
        "h": h,
    }
    return pd.DataFrame({**columns, "bound": vapnik_bound(risk, h, problem.weight)}, pd.Index(grid, name="radius"))
