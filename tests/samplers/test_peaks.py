"""A posterior of tau with two modes: one where the only real term is switched off, and one where it is free."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import priorlens
from priorlens.numerics.problem import Problem
from quadrature import CELLS, L1_RATIO, POINTS, log_prior
from support import z_score

ROWS, SDS = 100, np.array([1.0, 90, 90, 90, 90])
TAUS = np.geomspace(1e-6, 30, 200)
VALLEY = 0.03


def table(t):
    """Orthogonal columns, of which the first has this t statistic at sigma 1, and the others ½."""
    noise = np.random.default_rng(0).normal(size=(ROWS, len(SDS) + 1))
    basis = np.linalg.qr(noise - noise.mean(axis=0)).Q
    ts = np.array([t, 0.5, 0.5, 0.5, 0.5])
    return basis[:, :-1] * SDS * np.sqrt(ROWS), basis @ np.append(ts, 10.0), ts


def mass_of_tau(prior, ts):
    """With orthogonal columns and sigma known, the evidence at each tau is a product of one sum per term."""
    likelihoods = norm.logpdf(ts[:, None] - np.sqrt(ROWS) * SDS[:, None] * POINTS) + np.log(CELLS)
    evidence = np.array([logsumexp(likelihoods + log_prior(prior, tau, True), axis=1).sum() for tau in TAUS])
    ratio = TAUS * np.linalg.norm(SDS)
    return softmax(evidence - np.log(ratio + 1 / ratio))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(("prior", "t"), [("ridge", 7.5), ("lasso", 6.9), ("elastic-net", 7.4)])
def test_chains_cross_between_the_modes_and_weigh_them_as_quadrature_does(prior, t, wide, monkeypatch):
    x, y, ts = table(t)
    mass = mass_of_tau(prior, ts)
    free = mass[TAUS > VALLEY].sum()
    assert 0.15 < free < 0.85 and mass[(TAUS > VALLEY / 3) & (TAUS < VALLEY)].sum() < 0.003
    monkeypatch.setattr(Problem, "wide", wide)
    ratio = L1_RATIO if prior == "elastic-net" else None
    fit = priorlens.fit(x, y, prior, sigma=1.0, standardize=False, l1_ratio=ratio, draws=2000)
    in_free_mode = (fit.posterior.scale > VALLEY).astype(float)
    assert fit.converged and z_score(in_free_mode[..., None], free) < 4
    assert np.abs(np.diff(in_free_mode)).sum(axis=1).min() > 20


@pytest.mark.slow
def test_nuts_which_cannot_cross_does_not_claim_to_have_converged():
    x, y, _ = table(7.2)
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge"):
        priorlens.fit(x, y, "lasso", sigma=1.0, standardize=False, sampler="nuts", draws=300, max_thin=1)
