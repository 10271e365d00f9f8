"""The additive prior's sampler, against enumeration of its blocks and by simulation-based calibration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, logsumexp
from scipy.stats import chisquare

import priorlens
from priorlens.samplers.diagnostics import diagnose

pytestmark = pytest.mark.filterwarnings("ignore:Sampling did not")
ON_THE_CHANCE = ("curve", "labels", "pair")


def blocks_of(fit):
    """Each block's kind, and its terms, centred and scaled to a total variance of 1."""
    z = fit.expand(fit.training.data.rows.x).to_dense()
    parts = [z[:, span] for span in fit.basis.spans]
    # Indicators that are held sparse are not centred, and their squares sum to 1.
    totals = [
        1.0 if block.is_sparse else part.var(axis=0).sum() for block, part in zip(fit.basis.blocks, parts, strict=True)
    ]
    scaled = [(part - part.mean(axis=0)) / np.sqrt(total) for part, total in zip(parts, totals, strict=True)]
    return np.array([block.kind for block in fit.basis.blocks]), scaled


def absent(kind, count, rows):
    return 1 + count * (10 / rows + 0.5 * (kind in ON_THE_CHANCE))


def slab_scales(rng, kinds, size):
    typical = {kind: np.log(0.2) + 0.5 * rng.standard_normal(size) for kind in dict.fromkeys(kinds)}
    return np.exp([typical[kind] + rng.logistic(0, 0.5, size) for kind in kinds]).T


def enumerated(fit, y):
    """P(live) of each block, and the mean of eta in the first row, summed over every pattern and draws of the slab."""
    (kinds, parts), rows, y = blocks_of(fit), len(y), y - y.mean()
    scales, logs, means = slab_scales(np.random.default_rng(0), kinds, 4000), [], []
    z, patterns = np.hstack(parts), np.array(list(product([0, 1], repeat=len(kinds))))
    for live in patterns:
        sds = np.repeat(scales * live, [part.shape[1] for part in parts], axis=1)
        precision, xty = np.eye(z.shape[1]) + sds[:, :, None] * (z.T @ z) * sds[:, None], sds * (y @ z)
        w = np.linalg.solve(precision, xty[..., None])[..., 0]
        log_evidence = -np.linalg.slogdet(precision)[1] / 2 - (rows - 1) / 2 * np.log(y @ y - np.vecdot(w, xty))
        for kind in set(kinds):
            count, some = np.sum(kinds == kind), live[kinds == kind].sum()
            log_evidence += betaln(1 + some, absent(kind, count, rows) + count - some)
        logs.append(log_evidence)
        means.append((w * sds) @ z[0])
    weights = np.exp(logs - logsumexp(logs))
    return np.append(weights.sum(axis=1) @ patterns, np.sum(weights * means))


@pytest.mark.parametrize(
    "way", ["tall", *(pytest.param(each, marks=pytest.mark.slow) for each in ("wide", "sparse", "corrected"))]
)
def test_the_blocks_are_live_as_often_as_enumeration_says(way, monkeypatch):
    rng = np.random.default_rng(3)
    a = rng.integers(0, 2, 40)
    x = pd.DataFrame({"a": a, "b": np.where(rng.random(40) < 0.8, a, 1 - a), "c": rng.choice(list("pqr"), 40)})
    y = 0.8 * a + 0.6 * (x["c"] == "p").to_numpy() + rng.standard_normal(40)
    if way == "wide":
        monkeypatch.setattr("priorlens.solvers.generalised_ridge.is_wide", lambda rows, terms: True)
    if way == "sparse":
        monkeypatch.setattr("priorlens.data.encode.MOST_DENSE_LEVELS", 2)
        monkeypatch.setattr("priorlens.data.basis.MOST_DENSE_LEVELS", 2)
    # So light a tail is the Normal's, but is sampled as any other likelihood is.
    options = {"likelihood": "student-t", "nu": 1e7} if way == "corrected" else {}
    fit = priorlens.fit(x, y, "additive", draws=5000, **options)
    assert fit.basis.blocks[-1].is_sparse == (way == "sparse")
    coef, first = fit.posterior.coef, fit.expand(fit.training.data.rows.x[:1]).to_dense()[0]
    draws = np.dstack([coef[..., fit.basis.starts[:-1]] != 0, coef @ first + fit.posterior.intercept - y.mean()])
    errors = np.hypot(draws.std(axis=(0, 1)) / np.sqrt(diagnose(draws).ess), 0.003)
    assert np.abs((draws.mean(axis=(0, 1)) - enumerated(fit, y)) / errors).max() < 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "roles"),
    [
        ("normal", {"group": "g"}),
        ("normal", {"ordered": True}),
        ("logistic", {"group": "g"}),
        ("negative-binomial", {}),
    ],
)
def test_the_truth_has_a_uniform_rank_among_the_draws(likelihood, roles):
    rng, rows = np.random.default_rng(0), 120
    x = pd.DataFrame({"a": rng.normal(size=rows), "c": rng.choice(list("pqr"), rows), "g": np.arange(rows) % 12})
    x = x if "group" in roles else x.drop(columns="g")
    settings = {"likelihood": likelihood, "draws": 200, "chains": 1, "max_thin": 1, **roles}
    shape = priorlens.fit(x, np.arange(rows) % 2, "additive", **settings)
    (kinds, parts), ranks = blocks_of(shape), []
    while len(ranks) < 120:
        shares = {kind: rng.beta(1, absent(kind, np.sum(kinds == kind), rows)) for kind in dict.fromkeys(kinds)}
        scales = slab_scales(rng, kinds, 1)[0] * [rng.random() < shares[kind] for kind in kinds]
        eta = sum(scale * part @ rng.standard_normal(part.shape[1]) for scale, part in zip(scales, parts, strict=True))
        truth, contrast, noise = {}, eta[0] - eta[1], rng.standard_normal(rows)
        if "group" in roles:
            truth["group_sd"] = abs(rng.standard_t(1 if likelihood == "normal" else 3))
            eta = eta + truth["group_sd"] * rng.standard_normal(12)[x["g"]]
        if "ordered" in roles:
            rho = truth["rho"] = rng.uniform(-1, 1)
            noise[0] /= np.sqrt(1 - rho**2)
            for row in range(1, rows):
                noise[row] += rho * noise[row - 1]
        if likelihood == "normal":
            y, truth["sigma"] = eta + noise, 1.0
        elif likelihood == "logistic":
            y = eta + rng.logistic(size=rows) > 0
        else:
            theta = truth["theta"] = rng.exponential() ** -2
            y = rng.poisson(np.exp(1 + eta.clip(max=15)) * rng.gamma(theta, 1 / theta, rows))
        if len(np.unique(y)) < 2:  # leaving out data, and not parameters, leaves the ranks uniform
            continue
        fit = priorlens.fit(x, y, "additive", seed=len(ranks), **settings)
        z = fit.expand(fit.training.data.rows.x[:2]).to_dense()
        pairs = [
            (fit.coef_draws @ (z[0] - z[1]), contrast),
            *((fit.posterior.parameters[k].ravel(), v) for k, v in truth.items()),
        ]
        ranks.append([np.mean(draws < true) + rng.random() * np.mean(draws == true) for draws, true in pairs])
    for each in np.transpose(ranks):
        assert chisquare(np.histogram(each, 5, (0, 1))[0]).pvalue > 0.001
