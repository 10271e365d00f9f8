"""Simulation-based calibration: where the true value falls among the draws, for data made by the model itself."""

import numpy as np
import pandas as pd
from scipy import stats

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
    if prior == "lasso":
        return rng.laplace(0, width, size)
    return np.asarray(
        width * rng.normal(size=size) * (np.abs(rng.standard_cauchy(size)) if prior == "horseshoe" else 1)
    )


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


def logistic_ranks(prior: str, shape: str, count: int) -> pd.DataFrame:
    """The same under the logistic likelihood. The intercept's flat prior is cut to a range too."""
    rng = np.random.default_rng(0)
    n, p = {"tall": (40, 4), "wide": (14, 24)}[shape]
    x = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    unit = min(p**-0.5, n / 10 / (p - n / 10) / np.sqrt(n)) if prior == "horseshoe" and p > n / 10 else p**-0.5
    rows: list[np.ndarray] = []
    while len(rows) < count:
        tau, level = unit * np.tan(rng.uniform(0, np.pi / 2)), rng.uniform(-2, 2)
        eta = level + x @ (w := draw_coefficients(rng, prior, tau, p))
        y = rng.logistic(size=n) < eta
        # The factors that lighten the tails are met by rejection.
        lighter = (1 + p * (tau / 20) ** 2) ** -2 * np.exp(-(prior == "horseshoe") * np.mean(eta**2) / 800)
        if rng.random() < lighter and 0 < y.mean() < 1:
            posterior = short_fit(x, y, prior, draws=1000, seed=len(rows)).posterior
            drawn = zip((w, level, tau), (posterior.coef, posterior.intercept, posterior.scale), strict=True)
            coef, intercept, taus = (np.concatenate([[true], draws[0, ::20]]) for true, draws in drawn)
            deviance = np.logaddexp(0, (1 - 2 * y) * (intercept[:, None] + coef @ x.T)).sum(axis=1)
            values = np.column_stack([coef[:, 0], np.abs(coef).sum(axis=1), intercept, taus, deviance])[
                np.abs(intercept) < 2
            ]
            rows.append((np.sum(values < values[0], axis=0) + rng.uniform(size=5)) / len(values))
    return pd.DataFrame(rows, columns=["w[0]", "sum of abs(w)", "intercept", "tau", "deviance"])
