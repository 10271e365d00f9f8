"""The Lasso's path against its fastest peers. Every duality gap is computed here, and not by any of the solvers."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import celer
import numpy as np
import skglm
from scipy.special import entr, expit
from sklearn.linear_model import LogisticRegression, lars_path, lasso_path

import priorlens
from common import Row, median_times, seconds, summarised, timed
from grid import GRID, TWO_CLASSES, Real, Shape

type Solver = Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray]

# Each peer measures its tolerance in its own way, so it gets the loosest of these that reaches a gap of 1e-6.
TOLERANCES = (1e-4, 1e-5, 1e-6, 5e-7, 1e-7, 1e-8, 1e-9)
# A peer is given up once a looser solve has taken this many times as long as the best so far.
HOPELESS = 1.2
# And none is waited for much longer than this many times what priorlens takes.
FARTHEST = 10


def normal_gap(x: np.ndarray, y: np.ndarray, alphas: np.ndarray, coef: np.ndarray) -> float:
    """The largest, over the objective at zero."""
    residuals, l1 = y - coef @ x.T, len(y) * alphas
    dual = residuals / np.maximum(np.abs(residuals @ x).max(axis=1) / l1, 1)[:, None]
    gaps = np.sum(residuals**2 + (y - dual) ** 2, axis=1) - y @ y + 2 * l1 * np.abs(coef).sum(axis=1)
    return float(gaps.max() / (y @ y))


def logistic_gap(x: np.ndarray, y: np.ndarray, alphas: np.ndarray, coef: np.ndarray) -> float:
    signs, l1 = 2.0 * y - 1, len(y) * alphas
    margins = signs * (coef @ x.T)
    wrong = expit(-margins)
    wrong /= np.maximum(np.abs((wrong * signs) @ x).max(axis=1) / l1, 1)[:, None]
    gaps = np.sum(np.logaddexp(0, -margins) - entr(wrong) - entr(1 - wrong), axis=1) + l1 * np.abs(coef).sum(axis=1)
    return float(gaps.max() / (len(y) * np.log(2)))


def by_lars(x: np.ndarray, y: np.ndarray, alphas: np.ndarray, _: float) -> np.ndarray:
    gram = "auto" if len(y) > x.shape[1] else None
    knots, _, coef = lars_path(x, y, Gram=gram, method="lasso", alpha_min=alphas[-1], max_iter=10**5)
    place = np.interp(-alphas, -knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    return np.asarray((coef[:, below] + (place - below) * (coef[:, below + 1] - coef[:, below])).T)


def by_sklearn(solver: str, x: np.ndarray, y: np.ndarray, alphas: np.ndarray, tol: float) -> Iterator[np.ndarray]:
    model = LogisticRegression(l1_ratio=1, solver=solver, fit_intercept=False, tol=tol, max_iter=1000, warm_start=True)
    for alpha in alphas:
        yield model.set_params(alpha=len(y) * alpha).fit(x, y).coef_[0].copy()


def by_skglm(loss: type, x: np.ndarray, y: np.ndarray, alphas: np.ndarray, tol: float) -> Iterator[np.ndarray]:
    is_normal = loss is skglm.datafits.Quadratic
    solver = (skglm.solvers.AndersonCD if is_normal else skglm.solvers.ProxNewton)(tol=tol, fit_intercept=False)
    w, datafit, target = np.zeros(x.shape[1]), loss(), y if is_normal else 2.0 * y - 1
    for alpha in alphas:
        w = solver.solve(x, target, datafit, skglm.penalties.L1(alpha), w.copy(), x @ w)[0]
        yield w


def by_celer(kind: str, x: np.ndarray, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
    target, scaled = (y, alphas) if kind == "lasso" else (2.0 * y - 1, len(y) * alphas)
    return np.asarray(celer.celer_path(x, target, kind, alphas=scaled, tol=tol, prune=1, max_iter=100)[1].T)


PEERS: dict[str, dict[str, Callable[..., object]]] = {
    "normal": {
        "lars_path": by_lars,
        "lasso_path": lambda x, y, alphas, tol: lasso_path(x, y, alphas=alphas, tol=tol, max_iter=10**5)[1].T,
        "celer": partial(by_celer, "lasso"),
        "skglm": partial(by_skglm, skglm.datafits.Quadratic),
    },
    "logistic": {
        "newton-cd-gram": partial(by_sklearn, "newton-cd-gram"),
        "skglm": partial(by_skglm, skglm.datafits.Logistic),
        "liblinear": partial(by_sklearn, "liblinear"),
        "celer": partial(by_celer, "logreg"),
    },
}


def within(patience: float, solve: Callable[[], object]) -> np.ndarray | None:
    """A peer that gives one alpha at a time can be stopped."""
    start, coef = time.perf_counter(), []
    for w in solve():
        coef.append(w)
        if time.perf_counter() - start > patience:
            return None
    return np.array(coef)


def race(table: Shape | Real, likelihood: str) -> tuple[Row, float]:
    x, y = table.table(likelihood)
    x, y = np.asfortranarray(x), y - y.mean() if likelihood == "normal" else y
    top = np.abs(x.T @ (y if likelihood == "normal" else y - 0.5)).max() / len(y)
    alphas = np.geomspace(top, top / (1000 if len(y) > x.shape[1] else 100), 100)
    gap_of = partial(normal_gap if likelihood == "normal" else logistic_gap, x, y, alphas)
    own = partial(priorlens.path, x, y, alphas=alphas, likelihood=likelihood, standardize=False, intercept=False)
    gap = gap_of(own().coef)
    assert gap < 1e-9
    least, best = 0.5 + FARTHEST * timed(own)[0], None
    for name, peer in PEERS[likelihood].items():
        within(np.inf, partial(peer, x, y, alphas[:3], 1e-4))  # which compiles it
        for tolerance in TOLERANCES[: 1 if name == "lars_path" else None]:
            solve = partial(within, HOPELESS * least, partial(peer, x, y, alphas, tolerance))
            took, coef = timed(solve)
            if coef is not None and gap_of(coef) <= 1e-6:
                if (took := min(took, timed(solve)[0]) if took < 0.1 else took) < least:
                    least, best = took, (name, partial(within, np.inf, solve.args[1]))
                break
            if took > HOPELESS * least:
                break
    ours, theirs = median_times(own, best[1]) if best else (median_times(own)[0], least)
    fastest = f"{best[0] if best else 'none within'} {seconds(theirs)}"
    row = {"priorlens": seconds(ours), "its gap": f"{max(gap, 0):.0e}", "fastest peer": fastest}
    return {"table": str(table), **row}, theirs / ours


def paths(likelihood: str) -> Iterator[Row]:
    tables = GRID if likelihood == "normal" else TWO_CLASSES
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from summarised(race(table, likelihood) for table in tables)
