"""A whole posterior against cross-validating a point; and the Lasso's path against its fastest rivals."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import celer
import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV, lars_path, lasso_path
from threadpoolctl import threadpool_limits

import priorlens
from common import SETS, Row, against, data, median_times, seconds, timed


def converged_fit(x: np.ndarray, y: np.ndarray, prior: str, seeds: Iterator[int], cores: int | None = None) -> None:
    assert priorlens.fit(x, y, prior, seed=next(seeds), cores=cores).converged


def against_cross_validation() -> Iterator[Row]:
    peers = {"lasso": LassoCV(), "ridge": RidgeCV(np.geomspace(1e-3, 1e5, 100))}
    for prior, peer in peers.items():
        for name in SETS:
            x, y = data(name)
            ours, theirs = median_times(partial(converged_fit, x, y, prior, count()), partial(peer.fit, x, y))
            verdict = against(theirs / ours, 1 if prior == "lasso" else 0.5)
            if prior == "ridge" and name != "tall":
                verdict["target"] = "none"
            floor = f"{ours / median_times(partial(np.matmul, x.T, x))[0]:.0f}×" if name == "tall" else ""
            yield {
                "fit": f"{prior}, {name}",
                "priorlens": seconds(ours),
                "peer": seconds(theirs),
                **verdict,
                "times one XᵀX": floor,
            }


def two_cores() -> Iterator[Row]:
    x, y = data("wide")
    fits = [partial(converged_fit, x, y, "lasso", count(), cores) for cores in (1, 2)]
    products = [partial(independent_products, cores) for cores in (1, 2)]
    one, two, alone, shared = median_times(*fits, *products, turns=7)
    yield {"work": "lasso, wide", "one core": seconds(one), "two cores": seconds(two), **against(one / two, 1.7)}
    yield {
        "work": "independent matrix products",
        "one core": seconds(alone),
        "two cores": seconds(shared),
        "ratio": f"{alone / shared:.2f}×",
    }


def independent_products(cores: int) -> None:
    """Work that shares nothing, and so shows the most that this machine's second core can give."""
    matrix = np.ones((200, 200))
    with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda _: sum((matrix @ matrix)[0, 0] for _ in range(1000)), range(4)))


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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            trials = {rival: timed(partial(solve, x, y, alphas)) for rival, solve in rivals.items()}
            first = {rival: took for rival, (took, coef) in trials.items() if largest_gap(x, y, alphas, coef) <= 1e-6}
            close = [rival for rival in first if first[rival] < 5 * min(first.values()) + 0.1]
            ours, *theirs = median_times(own, *(partial(rivals[rival], x, y, alphas) for rival in close))
        times = dict(zip(close, theirs, strict=True))
        best = min(times, key=times.__getitem__)
        yield {
            "data": name,
            "priorlens": seconds(ours),
            "its gap": f"{max(gap, 0):.0e}",
            "fastest peer": f"{best}, {seconds(times[best])}",
            **against(times[best] / ours, 1.5),
        }
