"""The fast samplers against the posterior summed over a grid, written from the model's definition."""

import numpy as np
import pytest
from scipy.special import softmax

import priorlens
from priorlens.data.problem import Problem
from support import simulate, z_score

STRENGTHS = [{}, {"sigma": 1.3}, {"scale": 0.4}, {"alpha": 0.3}, {"alpha": 0.3, "sigma": 1.3}]


def on_grid(x, y, prior, alpha=None, scale=None, sigma=None):
    """Posterior means of each coefficient, its absolute value and its square, and of log sigma and log tau."""
    n, p = x.shape
    z, centred = (x - x.mean(axis=0)) / x.std(axis=0), y - y.mean()
    t = np.linspace(-9.5, 9.5, 241)  # the grid is finest at zero, where a narrow prior puts its mass
    w = np.stack(np.meshgrid(*[1e-3 * np.sinh(t)] * p), -1).reshape(-1, p)
    log_volume = np.log(np.hypot(w, 1e-3)).sum(axis=1)
    rss = np.sum((centred - w @ z.T) ** 2, axis=1)
    sigmas = [sigma] if sigma else np.geomspace(0.3, 8, 25)
    log_mass, moments = [], []
    for s in sigmas:
        taus = [scale] if scale else np.geomspace(1e-3, 300, 30)
        if alpha:
            taus = [s / (n * alpha) if prior == "lasso" else alpha**-0.5]
        for tau in taus:
            width = s * tau
            energy = np.abs(w).sum(axis=1) / width if prior == "lasso" else (w**2).sum(axis=1) / (2 * width**2)
            density = log_volume - (n - 1) * np.log(s) - rss / (2 * s**2) - p * np.log(width) - energy
            if len(taus) > 1:
                density += np.log(tau / (1 + p * tau**2))
            mass = np.exp(density - density.max())
            log_mass.append(density.max() + np.log(mass.sum()))
            mass /= mass.sum()
            moments.append([*mass @ w, *mass @ np.abs(w), *mass @ w**2, np.log(s), np.log(tau)])
    return softmax(log_mass) @ np.array(moments)


def worst_z(x, y, prior, strength, expected):
    posterior = priorlens.fit(x, y, prior, draws=8000, seed=1, **strength).posterior
    w = posterior.coef * x.std(axis=0)
    draws = np.dstack([w, np.abs(w), w**2, np.log(posterior.sigma), np.log(posterior.scale)])
    varies = np.ptp(draws, axis=(0, 1)) > 0
    np.testing.assert_allclose(draws[0, 0, ~varies], expected[~varies])
    return z_score(draws[..., varies], expected[varies])


@pytest.mark.parametrize("strength", STRENGTHS, ids=str)
@pytest.mark.parametrize("terms", [1, 2])
@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_draws_match_quadrature(prior, terms, strength, monkeypatch):
    x, y = simulate(14, terms, seed=3, correlation=0.6, noise=1.5)
    expected = on_grid(x, y, prior, **strength)
    assert worst_z(x, y, prior, strength, expected) < 4
    # The sampler for wide data is valid for any shape, so the same grid can judge it.
    monkeypatch.setattr(Problem, "wide", True)
    assert worst_z(x, y, prior, strength, expected) < 4


def test_quadrature_tells_a_slightly_wrong_prior_apart():
    x, y = simulate(14, 2, seed=3, correlation=0.6, noise=1.5)
    expected = np.append(on_grid(x, y, "lasso", scale=0.4)[:-1], np.log(0.44))
    assert worst_z(x, y, "lasso", {"scale": 0.44}, expected) > 5
