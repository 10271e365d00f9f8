"""Simulation-based calibration: where the true value falls among the draws, for data made by the model itself."""

import numpy as np
import pandas as pd
from scipy import signal, stats

from page import short_fit

SHAPES = {"tall": (20, 5), "wide": (8, 16)}
# The proper hyperpriors are the default ones cut to these ranges; that of tau is in units of its half-Cauchy scale.
SIGMA, TAU = (0.2, 5.0), (0.05, 20.0)


def draw_coefficients(rng: np.random.Generator, prior: str, width: float, size: int) -> np.ndarray:
    if prior == "elastic-net":  # at l1_ratio 1/2, each size is a Normal cut off at zero
        sd = np.sqrt(2)
        return width * np.asarray(
            rng.choice([-1, 1], size) * stats.truncnorm.rvs(1 / sd, np.inf, -1, sd, size=size, random_state=rng)
        )
    if prior == "spike-slab":
        count = rng.choice(size + 1, p=(1 / np.arange(1, size + 2)) / np.sum(1 / np.arange(1, size + 2)))
        return np.asarray(width / np.sqrt(max(count, 1)) * rng.normal(size=size) * (rng.permutation(size) < count))
    if prior == "lasso":
        return rng.laplace(0, width, size)
    if prior == "horseshoe":
        return np.asarray(width * rng.normal(size=size) * np.abs(rng.standard_cauchy(size)))
    if prior == "ridge":
        return np.asarray(width * rng.normal(size=size))
    raise ValueError(f"No draws are written for {prior}.")


def ranks(prior: str, shape: str, count: int) -> pd.DataFrame:
    """A row for each simulated data set. If the sampler is right, every column is uniform on (0, 1)."""
    rng = np.random.default_rng(0)
    n, p = SHAPES[shape]
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    unit = min(p**-0.5, n / 10 / (p - n / 10) / np.sqrt(n)) if prior == "horseshoe" else p**-0.5
    rows = []
    for seed in range(count):
        sigma, tau = np.exp(rng.uniform(*np.log(SIGMA))), unit * np.tan(rng.uniform(*np.arctan(TAU)))
        w = draw_coefficients(rng, prior, sigma * tau, p)
        y = x @ w + sigma * rng.normal(size=n)
        posterior = short_fit(x, y, prior, draws=1000, seed=seed).posterior
        # Thinned to be nearly independent, with the truth put first.
        coef, intercept, sigmas, taus = (
            np.concatenate([[true], draws[0, ::20]])
            for true, draws in (
                (w, posterior.coef),
                (0.0, posterior.intercept),
                (sigma, posterior.parameters["sigma"]),
                (tau, posterior.scale),
            )
        )
        misfit = np.sum((y - intercept[:, None] - coef @ x.T) ** 2, axis=1) / sigmas**2
        values = np.column_stack([coef[:, 0], np.abs(coef).sum(axis=1), intercept, sigmas, taus, misfit])
        # The posterior under the cut priors is the default one's, without the draws outside their ranges.
        values = values[(SIGMA[0] <= sigmas) & (sigmas <= SIGMA[1]) & (TAU[0] <= taus / unit) & (taus / unit <= TAU[1])]
        rows.append((np.sum(values < values[0], axis=0) + rng.uniform(size=6)) / len(values))
    return pd.DataFrame(rows, columns=["w[0]", "sum of abs(w)", "intercept", "sigma", "tau", "RSS/sigma²"])


def p_values(table: pd.DataFrame) -> pd.Series:
    return table.apply(lambda column: stats.kstest(column, "uniform").pvalue)


def model_ranks(likelihood: str, prior: str, shape: str, count: int, dependence: str = "") -> pd.DataFrame:
    """The same under any likelihood, with a "group" or "ordered" noise. The intercept's flat prior is cut too."""
    rng = np.random.default_rng(0)
    n, p = {"tall": (40, 4), "wide": (14, 24 if dependence != "ordered" else 32)}[shape]
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    x, group = (x - x.mean(axis=0)) / x.std(axis=0), np.sort(np.append(np.arange(5), rng.integers(5, size=n - 5)))
    unit = min(p**-0.5, n / 10 / (p - n / 10) / np.sqrt(n)) if prior == "horseshoe" and p > n / 10 else p**-0.5
    unit, reach = (1.0, 20.0) if prior == "spike-slab" else (unit, 20 * p**-0.5)  # its tau here is tau·√k
    has_sigma, options = (
        likelihood in ("normal", "student-t"),
        {"group": {"group": group}, "ordered": {"ordered": True}},
    )
    cuts = {"sigma": SIGMA, "tau": np.multiply(unit, TAU)} if has_sigma else {"intercept": (-2, 2)}
    rows: list[pd.Series] = []
    while len(rows) < count:
        sigma = np.exp(rng.uniform(*np.log(SIGMA))) if has_sigma else 1.0
        tau = unit * np.tan(rng.uniform(*np.arctan(TAU if has_sigma else (0, np.inf))))
        true = {"sigma": sigma, "nu": rng.gamma(2, 10), "theta": rng.exponential() ** -2, "rho": rng.uniform(-1, 1)}
        true |= {"group_sd": sigma * abs(rng.standard_t(1 if has_sigma else 3))}
        u, level = true["group_sd"] * rng.normal(size=5) * (dependence == "group"), rng.uniform(-2, 2)
        eta = level + u[group] + x @ (w := draw_coefficients(rng, prior, sigma * tau, p))
        # The factors that lighten the tails are met by rejection. Dropping data sets by their y changes no posterior.
        lighter = (1 + (tau / reach) ** 2) ** -2 * np.exp(-(prior == "horseshoe") * np.mean(eta**2) / 800)
        y = simulated(rng, likelihood, eta, true, dependence == "ordered")
        if (has_sigma or rng.random() < lighter) and np.ptp(y) > 0 and np.abs(y).max() < 1e4:
            keywords = {"likelihood": likelihood, "draws": 1500, "seed": len(rows), **options.get(dependence, {})}
            posterior = short_fit(x, y, prior, **keywords).posterior
            drawn = {"w[0]": posterior.coef[..., 0], "sum of abs(w)": np.abs(posterior.coef).sum(axis=-1)}
            drawn |= {"intercept": posterior.intercept, "tau": posterior.scale, **posterior.parameters}
            if prior == "spike-slab":
                drawn["k"], true["k"] = np.count_nonzero(posterior.coef, axis=-1), np.count_nonzero(w)
                drawn["tau"] = posterior.scale * np.sqrt(np.maximum(drawn["k"], 1))
            drawn |= {"u[0]": posterior.latent[..., 0]} if dependence == "group" else {}
            true |= {"w[0]": w[0], "sum of abs(w)": np.abs(w).sum(), "intercept": level, "tau": tau, "u[0]": u[0]}
            table = pd.DataFrame({name: np.append(true[name], draws[0, ::30]) for name, draws in drawn.items()})
            table = table[np.all([table[name].between(*ends) for name, ends in cuts.items()], axis=0)]
            rows.append(
                ((table < table.iloc[0]).sum() + rng.uniform(size=table.shape[1]) * (table == table.iloc[0]).sum())
                / len(table)
            )
    return pd.DataFrame(rows)


def simulated(rng: np.random.Generator, likelihood: str, eta: np.ndarray, true: dict, ordered: bool) -> np.ndarray:
    if likelihood == "logistic":
        return (rng.logistic(size=len(eta)) < eta).astype(float)
    if likelihood == "student-t":
        return eta + true["sigma"] * rng.standard_t(true["nu"], len(eta))
    if likelihood == "normal":
        shocks, rho = rng.normal(size=len(eta)), true["rho"] * ordered
        shocks[0] /= np.sqrt(1 - rho**2)
        return eta + true["sigma"] * signal.lfilter([1], [1, -rho], shocks)
    rates = 1.0 if likelihood == "poisson" else rng.gamma(true["theta"], 1 / true["theta"], len(eta))
    return rng.poisson(rates * np.exp(eta.clip(max=25))).astype(float)
