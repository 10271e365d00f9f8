"""The fast samplers and the evidence, against quadrature."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.special import softmax

import priorlens
from priorlens.numerics.problem import Problem
from quadrature import L1_RATIO, on_grid
from support import simulate, z_score

STRENGTHS = [{}, {"sigma": 1.3}, {"scale": 0.4}, {"alpha": 0.3}, {"alpha": 0.3, "sigma": 1.3}]
MODELS = [
    pytest.param(prior, strength, id=f"{prior}{strength}")
    for prior in ("ridge", "lasso", "elastic-net", "horseshoe")
    for strength in STRENGTHS
    if prior != "horseshoe" or "alpha" not in strength
]
# The grid's own error in the log evidence.
GRID_ERROR = 0.003


def fitted(x, y, prior, **strength):
    return priorlens.fit(x, y, prior, l1_ratio=L1_RATIO if prior == "elastic-net" else None, seed=1, **strength)


def worst_z(x, y, prior, strength, expected):
    posterior = fitted(x, y, prior, draws=8000, **strength).posterior
    w = posterior.coef * x.std(axis=0)
    draws = np.dstack([w, np.abs(w), w**2, np.log(posterior.parameters["sigma"]), np.log(posterior.scale)])
    varies = np.ptp(draws, axis=(0, 1)) > 0
    np.testing.assert_allclose(draws[0, 0, ~varies], expected[~varies])
    return z_score(draws[..., varies], expected[varies])


@pytest.mark.parametrize("terms", [1, 2])
@pytest.mark.parametrize(("prior", "strength"), MODELS)
def test_draws_match_quadrature(prior, terms, strength, monkeypatch):
    x, y = simulate(14, terms, seed=3, correlation=0.6, noise=1.5)
    expected = on_grid(x, y, prior, **strength)[1]
    assert worst_z(x, y, prior, strength, expected) < 4
    # The sampler for wide data is valid for any shape, so the same grid can judge it.
    if prior != "ridge":  # whose one sampler serves both
        monkeypatch.setattr(Problem, "wide", True)
        assert worst_z(x, y, prior, strength, expected) < 4


def test_ridge_on_wide_data_matches_a_grid_over_sigma_and_tau():
    x, y = simulate(8, 15, seed=3)
    z, basis = (x - x.mean(axis=0)) / x.std(axis=0), null_space(np.ones((1, 8)))
    sigmas, taus = (grid.ravel() for grid in np.meshgrid(np.geomspace(1e-4, 60, 150), np.geomspace(1e-4, 1e5, 200)))
    spreads = np.eye(7) + taus[:, None, None] ** 2 * (basis.T @ z @ z.T @ basis)
    solved = np.linalg.solve(spreads, basis.T @ y)
    log_mass = -np.linalg.slogdet(spreads)[1] / 2 - 7 * np.log(sigmas) - solved @ (basis.T @ y) / (2 * sigmas**2)
    mass = softmax(log_mass - np.log(taus * 15**0.5 + 1 / (taus * 15**0.5)))
    expected = mass @ np.column_stack([taus[:, None] ** 2 * solved @ basis.T @ z, np.log(sigmas), np.log(taus)])
    posterior = priorlens.fit(x, y, "ridge", draws=8000).posterior
    draws = [posterior.coef * x.std(axis=0), np.log(posterior.parameters["sigma"]), np.log(posterior.scale)]
    assert z_score(np.dstack(draws), expected) < 4


def test_quadrature_tells_a_slightly_wrong_prior_apart():
    x, y = simulate(14, 2, seed=3, correlation=0.6, noise=1.5)
    expected = np.append(on_grid(x, y, "lasso", scale=0.4)[1][:-1], np.log(0.44))
    assert worst_z(x, y, "lasso", {"scale": 0.44}, expected) > 5


@pytest.mark.parametrize(
    ("prior", "strength"),
    [each if each.values[0] in ("ridge", "lasso") else each._replace(marks=[pytest.mark.slow]) for each in MODELS],
)
def test_the_evidence_matches_quadrature(prior, strength):
    x, y = simulate(14, 2, seed=3, correlation=0.6, noise=1.5)
    found = priorlens.evidence(fitted(x, y, prior, **strength))
    assert found.se < 0.03 and (found.se > 0) == (prior != "ridge")
    assert found.log_evidence == pytest.approx(on_grid(x, y, prior, **strength)[0], abs=4 * found.se + GRID_ERROR)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.slow
def test_the_laplace_evidence_curve_matches_quadrature(wide, monkeypatch):
    monkeypatch.setattr(Problem, "wide", wide)
    x, y = simulate(14, 2, seed=3, correlation=0.6, noise=1.5)
    curve = priorlens.evidence_curve(fitted(x, y, "lasso"), [0.03, 0.3, 1.0, 10.0])
    expected = [on_grid(x, y, "lasso", scale=scale)[0] for scale in curve.index]
    assert np.all(np.abs(curve["log_evidence"] - expected) < 4 * curve["se"] + GRID_ERROR) and curve["se"].max() < 0.05
