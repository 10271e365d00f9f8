"""A whole posterior against cross-validating a point; and the Lasso's path against its fastest rivals."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import celer
import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV, lars_path, lasso_path

import priorlens
from common import SETS, Row, against, data, median_time, seconds, timed


def converged_fit(x: np.ndarray, y: np.ndarray, prior: str, seeds: Iterator[int], cores: int | None = None) -> None:
    assert priorlens.fit(x, y, prior, seed=next(seeds), cores=cores).converged


def against_cross_validation() -> Iterator[Row]:
    peers = {"lasso": LassoCV(), "ridge": RidgeCV(np.geomspace(1e-3, 1e5, 100))}
    for prior, peer in peers.items():
        for name in SETS:
            x, y = data(name)
            ours, theirs = (
                median_time(partial(converged_fit, x, y, prior, iter(range(99)))),
                median_time(partial(peer.fit, x, y)),
            )
            verdict = against(theirs / ours, 1 if prior == "lasso" else 0.5)
            if prior == "ridge" and name != "tall":
                verdict["target"] = "none"
            floor = f"{ours / median_time(partial(np.matmul, x.T, x)):.0f}×" if name == "tall" else ""
            yield {
                "fit": f"{prior}, {name}",
                "priorlens": seconds(ours),
                "peer": seconds(theirs),
                **verdict,
                "times one XᵀX": floor,
            }


def two_cores() -> Iterator[Row]:
    x, y = data("wide")
    one, two = (median_time(partial(converged_fit, x, y, "lasso", iter(range(99)), cores)) for cores in (1, 2))
    yield {"fit": "lasso, wide", "one core": seconds(one), "two cores": seconds(two), **against(one / two, 1.7)}


def largest_gap(x: np.ndarray, y: np.ndarray, alphas: np.ndarray, coef: np.ndarray) -> float:
    """The duality gap over the objective at zero, computed here and not by any of the solvers."""
    residuals = y - coef @ x.T
    l1 = len(y) * alphas
    dual = residuals / np.maximum(np.abs(residuals @ x).max(axis=1) / l1, 1)[:, None]
    gaps = np.sum(residuals**2 + (y - dual) ** 2, axis=1) - y @ y + 2 * l1 * np.abs(coef).sum(axis=1)
    return float(gaps.max() / (y @ y))


def by_lars(x: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    gram = "auto" if len(y) > x.shape[1] else None
    knots, _, coef = lars_path(x, y, Gram=gram, method="lasso", alpha_min=alphas[-1], max_iter=10**5)
    place = np.interp(-alphas, -knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    return np.asarray((coef[:, below] + (place - below) * (coef[:, below + 1] - coef[:, below])).T)


def paths() -> Iterator[Row]:
    for name in [*SETS, "20000×500", "500×10000"]:
        x, y = data(name)
        x, y = np.asfortranarray(x), y - y.mean()
        top = np.abs(x.T @ y).max() / len(y)
        alphas = np.geomspace(top, top / (1000 if len(y) > x.shape[1] else 100), 100)
        own = partial(priorlens.path, x, y, alphas=alphas, standardize=False, intercept=False)
        gap = largest_gap(x, y, alphas, own().coef)
        assert gap < 1e-9
        rivals: dict[str, Callable[..., np.ndarray]] = {
            "lars_path": by_lars,
            "lasso_path": lambda x, y, alphas: lasso_path(x, y, alphas=alphas, tol=5e-7, max_iter=10**5)[1].T,
            "celer": lambda x, y, alphas: celer.celer_path(x, y, "lasso", alphas=alphas, tol=5e-7, prune=1)[1].T,
        }
        times = {}
        for rival, solve in rivals.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                first, coef = timed(partial(solve, x, y, alphas))
                if largest_gap(x, y, alphas, coef) <= 1e-6:
                    hopeless = first > 5 * min(times.values(), default=np.inf)
                    times[rival] = first if hopeless else median_time(partial(solve, x, y, alphas), 1)
        best, ours = min(times, key=times.__getitem__), median_time(own, 1)
        yield {
            "data": name,
            "priorlens": seconds(ours),
            "its gap": f"{max(gap, 0):.0e}",
            "fastest peer": f"{best}, {seconds(times[best])}",
            **against(times[best] / ours, 1.5),
        }
