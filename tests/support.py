"""Data and yardsticks that tests share."""

import warnings

import numpy as np
from arviz_stats.base import array_stats

import priorlens
from priorlens.data.from_files import reader_of
from priorlens.numerics.design import Layout, build_design
from priorlens.numerics.factor import factorise

AWKWARD_NAMES = ["price_$ / rent_$", "<script>alert(1)</script>", "chain", "intercept", "=1+1", "나이", "_[bold]x"]


def simulate(rows, columns, seed=0, correlation=0.5, noise=1.0):
    rng = np.random.default_rng(seed)
    x = np.sqrt(1 - correlation) * rng.normal(size=(rows, columns)) + np.sqrt(correlation) * rng.normal(size=(rows, 1))
    coef = np.zeros(columns)
    coef[:3] = [1.5, -1.0, 0.3][:columns]
    return x * rng.uniform(0.5, 3, columns) + 2, 5 + x @ coef + noise * rng.normal(size=rows)


def design_of(x, y, standardize=True):
    x = np.asarray(x, float)
    return build_design(factorise(x, np.asarray(y, float)), Layout(np.ones(x.shape[1], bool), standardize))


def point_fit(x, y, prior, **keywords):
    """For tests of the mode alone, which need no converged posterior."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", priorlens.PriorlensWarning)
        return priorlens.fit(x, y, prior, draws=10, chains=1, seed=0, **keywords)


def mean_and_error(draws):
    """The mean of draws indexed by chain and draw, and its Monte Carlo error according to ArviZ."""
    return draws.mean(axis=(0, 1)), array_stats.mcse(draws, chain_axis=0, draw_axis=1, method="mean")


def z_score(draws, expected):
    mean, error = mean_and_error(draws)
    return np.max(np.abs(mean - expected) / error)


def z_between(first, second):
    (a, error_a), (b, error_b) = mean_and_error(first), mean_and_error(second)
    return np.max(np.abs(a - b) / np.hypot(error_a, error_b))


def two_classes(rows, columns, seed=0, strength=0.7):
    x, eta = simulate(rows, columns, seed, noise=0.0)
    return x, (np.random.default_rng(seed + 1).logistic(size=rows) < strength * (eta - 5.5)).astype(int)


def noisy(likelihood, rows=120, columns=4, seed=0, groups=0, group_sd=0.6):
    """A table, a target with this likelihood's noise, and each row's group."""
    rng = np.random.default_rng(seed + 1000)
    x, eta = simulate(rows, columns, seed, noise=0.0)
    group = rng.integers(max(groups, 1), size=rows)
    eta = 1 + 0.3 * (eta - 5) + group_sd * rng.normal(size=max(groups, 1))[group] * bool(groups)
    y = {
        "normal": eta + 0.5 * rng.normal(size=rows),
        "log-normal": np.exp(eta + 0.5 * rng.normal(size=rows)),
        "student-t": eta + 0.4 * rng.standard_t(3, rows),
        "logistic": (rng.logistic(size=rows) < 2 * (eta - 1)).astype(int),
        "poisson": rng.poisson(np.exp(eta)),
        "negative-binomial": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
    }
    return x, y[likelihood], group


def random_walks(seed, rows=150):
    return np.cumsum(np.random.default_rng(seed).normal(size=(2, rows)), axis=1)


def schools(seed, count=25, size=12):
    """A column that is noise at the level of the school, the school, and a target that differs by school."""
    rng, school = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    return rng.normal(size=count)[school], school, rng.normal(size=count)[school] + rng.normal(size=count * size)


def read_training(path, roles, options, **more):
    return reader_of(path, roles.target, options, **more)(roles)
