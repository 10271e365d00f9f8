"""Every prior and its scikit-learn peers behind one call: fit, then give 90% intervals."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ARDRegression, BayesianRidge, LassoCV, RidgeCV

import priorlens
from page import COLOURS

Z = 1.6448536
PEERS = {
    "LassoCV": LassoCV,
    "LassoCV, CV error": LassoCV,
    "RidgeCV": lambda: RidgeCV(np.geomspace(1e-3, 1e5, 100)),
    "RidgeCV, CV error": lambda: RidgeCV(np.geomspace(1e-3, 1e5, 100)),
    "BayesianRidge": BayesianRidge,
    "ARDRegression": ARDRegression,
}
METHODS = [*COLOURS, *PEERS]


class Answer(NamedTuple):
    """`predicted` and `coef` each have three rows: the estimate, and the ends of its interval."""

    predicted: np.ndarray
    coef: np.ndarray
    fit: Any = None


def answer(method: str, x: np.ndarray, y: np.ndarray, new: np.ndarray, **keywords: Any) -> Answer:
    """The cross-validated peers have no intervals of their own. They get their residual sd, as is usual, and again
    their cross-validated error, which is the best that they can do.
    """
    if method not in PEERS:
        fit = priorlens.fit(x, y, method, **keywords)
        ends = ["mean", "lower", "upper"]
        return Answer(fit.predict(new)[ends].to_numpy().T, fit.summary()[ends].to_numpy().T[:, :-1], fit)

    centre, sd = x.mean(axis=0), x.std(axis=0)
    z, new = (x - centre) / sd, (new - centre) / sd
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = PEERS[method]().fit(z, y)
    coef_sd = np.full(len(sd), np.nan)
    if hasattr(model, "sigma_"):
        mean, spread = model.predict(new, return_std=True)
        kept = model.lambda_ < getattr(model, "threshold_lambda", np.inf) + np.zeros(len(sd))
        coef_sd = np.zeros(len(sd))  # ARD prunes terms, and is then sure of them
        coef_sd[kept] = np.sqrt(np.diag(model.sigma_))
    elif method.endswith("CV error"):
        error = model.mse_path_.mean(axis=1).min() if hasattr(model, "mse_path_") else -model.best_score_
        mean, spread = model.predict(new), np.sqrt(error)
    else:
        mean, spread = model.predict(new), np.std(y - model.predict(z))
    steps = np.array([[0], [-Z], [Z]])
    return Answer(mean + steps * spread, (model.coef_ + np.where(steps, steps * coef_sd, 0)) / sd)


def covers(intervals: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(intervals[1]), np.nan, (intervals[1] <= true) & (true <= intervals[2]))
