"""Effective draws a second, against nutpie on one core."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats

import priorlens
from common import Row, seconds, timed, times
from grid import CANCER, DIABETES, HEART, INTERACTIONS, Shape, available, model_sets

type Model = Callable[[np.ndarray, np.ndarray, float], Any]

PATIENCE = 300
DRAWN = ("w", "scale", "sigma", "nu", "theta", "group_sd", "rho")


def smallest_ess(*draws: np.ndarray) -> float:
    return float(np.min(array_stats.ess(np.dstack(draws), chain_axis=0, draw_axis=1)))


def normal_model(prior: str, x: np.ndarray, y: np.ndarray, cauchy: float) -> Any:
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma", initval=np.log(y.std()))))
        width = sigma * pm.HalfCauchy("scale", cauchy)
        if prior == "lasso":
            w = pm.Laplace("w", 0, width, shape=x.shape[1])
        else:
            w = pm.Deterministic(
                "w", width * pm.HalfCauchy("local", 1, shape=x.shape[1]) * pm.Normal("z", shape=x.shape[1])
            )
        pm.Normal("y", pm.Flat("intercept", initval=y.mean()) + x @ w, sigma, observed=y)
    return model


def lasso_model(
    x: np.ndarray, y: np.ndarray, cauchy: float, likelihood: str, group: np.ndarray | None = None, ordered: bool = False
) -> Any:
    """With the Laplace prior. Groups are centred if they average ten rows, as NUTS then prefers."""
    with pm.Model() as model:
        level = np.log(y) if likelihood == "log-normal" else y
        has_sigma, sigma = likelihood in ("normal", "log-normal", "student-t"), 1.0
        if has_sigma:
            sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma", initval=np.log(level.std()))))
        w = pm.Laplace("w", 0, sigma * pm.HalfCauchy("scale", cauchy), shape=x.shape[1])
        eta = pm.Flat("intercept", initval=level.mean() * has_sigma) + x @ w
        if group is not None:
            sd = pm.Deterministic("group_sd", sigma * pm.HalfStudentT("ratio", 1 if has_sigma else 3, 1))
            size = int(group.max()) + 1
            u = pm.Normal("u", 0, sd, shape=size) if len(y) >= 10 * size else sd * pm.Normal("z", shape=size)
            eta += u[group]
        if ordered:
            rho = pm.Uniform("rho", -1, 1)
            pm.Normal("first", eta[0], sigma / pm.math.sqrt(1 - rho**2), observed=y[0])
            eta, y = eta[1:] + rho * (y[:-1] - eta[:-1]), y[1:]
        match likelihood:
            case "logistic":
                pm.Bernoulli("y", logit_p=eta, observed=y)
            case "poisson":
                pm.Poisson("y", pm.math.exp(eta), observed=y)
            case "negative-binomial":
                theta = pm.Deterministic("theta", pm.Exponential("variation", 1) ** -2)
                pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=theta, observed=y)
            case "student-t":
                pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=eta, sigma=sigma, observed=y)
            case _:
                (pm.Normal if likelihood == "normal" else pm.LogNormal)("y", eta, sigma, observed=y)
    return model


def nutpie_rate(compiled: Any, chains: int, seed: int) -> tuple[float, str]:
    """Stopped after PATIENCE seconds, it is judged on the draws that it has."""
    start = time.perf_counter()
    run = nutpie.sample(
        compiled, chains=chains, cores=1, seed=seed, progress_bar=False, save_warmup=False, blocking=False
    )
    try:
        trace, remark = run.wait(timeout=PATIENCE), ""
    except TimeoutError:
        trace, remark = run.abort(), f"stopped at {PATIENCE} s"
    elapsed = time.perf_counter() - start
    if trace.posterior.sizes.get("draw", 0) < 20:
        return 0.0, f"still tuning at {PATIENCE} s"
    ess = smallest_ess(*(trace.posterior[name].to_numpy() for name in DRAWN if name in trace.posterior))
    diverged = int(trace.sample_stats["diverging"].sum())
    return ess / elapsed, ", ".join(
        filter(None, [f"{ess:.0f} in {seconds(elapsed)}", remark, f"{diverged} divergences" * bool(diverged)])
    )


def own_rate(prior: str, x: np.ndarray, y: np.ndarray, seed: int, **keywords: Any) -> float:
    elapsed, fit = timed(lambda: priorlens.fit(x, y, prior, seed=seed, **keywords))
    assert fit.converged
    return smallest_ess(fit.posterior.coef, *fit.posterior.parameters.values(), fit.posterior.scale) / elapsed


def race(prior: str, x: np.ndarray, y: np.ndarray, model: Model, runs: int, chains: int, **keywords: Any) -> Row:
    warm = priorlens.fit(x, y, prior, max_thin=1, draws=10, **keywords)
    compiling, compiled = timed(partial(nutpie.compile_pymc_model, model(x, y, warm.training.scale_prior.tau.cauchy)))
    turns = [(own_rate(prior, x, y, seed, **keywords), nutpie_rate(compiled, chains, seed)) for seed in range(runs)]
    ours = median(own for own, _ in turns)
    theirs, remark = sorted(peer for _, peer in turns)[len(turns) // 2]
    return {
        "priorlens": f"{ours:,.0f}",
        "nutpie": f"{theirs:,.0f}" if theirs >= 100 else f"{theirs:.3g}",
        "ratio": times(ours / theirs) if theirs else "–",
        "nutpie's run": remark,
        "its compilation": seconds(compiling),
    }


def normal() -> Iterator[Row]:
    tables = {"lasso": (DIABETES, INTERACTIONS, Shape(20_000, 100)), "horseshoe": (DIABETES, INTERACTIONS)}
    for prior in tables:
        for table in tables[prior]:
            runs, chains = (1, 1) if isinstance(table, Shape) else (3, 4)
            found = race(prior, *table.table(), partial(normal_model, prior), runs, chains)
            yield {"prior and table": f"{prior}: {table}", **found}


def logistic() -> Iterator[Row]:
    for table in available(HEART, CANCER, Shape(10_000, 60)):
        runs, chains = (1, 1) if isinstance(table, Shape) else (3, 4)
        model = partial(lasso_model, likelihood="logistic")
        yield {"table": str(table), **race("lasso", *table.table("logistic"), model, runs, chains)}


def other_models() -> Iterator[Row]:
    for name, (x, y, keywords) in model_sets().items():
        runs, chains = (5, 4) if len(y) < 1000 else (1, 1)
        model = partial(lasso_model, **keywords)
        yield {"model and data": name, **race("lasso", x, y, model, runs, chains, **keywords)}
