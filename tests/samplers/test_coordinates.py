"""The coordinate sampler: against quadrature, against block draws, and the choice between them."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

import priorlens
from priorlens.samplers import gibbs_coordinate, gibbs_coordinate_kernel, gibbs_kernel
from priorlens.samplers.gibbs_coordinate_kernel import CoordinateGibbs, Schedule
from quadrature import L1_RATIO, on_grid
from ranks import p_values, ranks
from support import simulate, z_score

STRENGTHS = [{}, {"sigma": 1.3}, {"scale": 0.4}, {"alpha": 0.3}, {"alpha": 0.3, "sigma": 1.3}]


def force(monkeypatch, mixed=False):
    monkeypatch.setattr(gibbs_kernel, "block_cost", lambda *shape: 1e6)
    monkeypatch.setattr(gibbs_coordinate_kernel, "block_cost", lambda *shape: 1e6)
    monkeypatch.setattr(gibbs_coordinate_kernel, "coordinate_cost", lambda *shape: 1e3)
    monkeypatch.setattr(CoordinateGibbs, "_cheapest_schedule", lambda self, progress: Schedule(2, mixed))


@pytest.mark.parametrize("strength", STRENGTHS, ids=str)
@pytest.mark.parametrize("prior", ["lasso", pytest.param("elastic-net", marks=pytest.mark.slow)])
def test_draws_match_quadrature(prior, strength, monkeypatch):
    force(monkeypatch)
    x, y = simulate(14, 2, seed=3, correlation=0.6, noise=1.5)
    ratio = L1_RATIO if prior == "elastic-net" else None
    posterior = priorlens.fit(x, y, prior, l1_ratio=ratio, draws=16_000, **strength).posterior
    w, expected = posterior.coef * x.std(axis=0), on_grid(x, y, prior, **strength)[1]
    draws = np.dstack([w, np.abs(w), w**2, np.log(posterior.parameters["sigma"]), np.log(posterior.scale)])
    varies = np.ptp(draws, axis=(0, 1)) > 0
    assert z_score(draws[..., varies], expected[varies]) < 4


def wide_moments():
    x, y = simulate(12, 41, seed=1)
    posterior = priorlens.fit(x, y, draws=8000, max_thin=1).posterior
    sigma, w = posterior.parameters["sigma"], posterior.coef
    misfit = np.sum((y - w @ x.T - posterior.intercept[..., None]) ** 2, axis=-1) / sigma**2
    draws = np.dstack([w[..., :4], np.log(sigma), np.log(posterior.scale), np.log(np.abs(w).sum(axis=-1)), misfit])
    return draws.mean(axis=(0, 1)), array_stats.mcse(draws, chain_axis=0, draw_axis=1)


@pytest.mark.filterwarnings("ignore:Sampling did not converge")
@pytest.mark.parametrize("mixed", [False, True])
def test_on_wide_data_it_agrees_with_block_draws(mixed, monkeypatch):
    monkeypatch.setattr(gibbs_coordinate_kernel, "LEAST_SAVING", np.inf)
    blocks, their_error = wide_moments()
    monkeypatch.undo()
    force(monkeypatch, mixed)
    ours, our_error = wide_moments()
    assert not np.array_equal(ours, blocks)
    assert np.max(np.abs(ours - blocks) / np.hypot(our_error, their_error)) < 4


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_ranks_are_uniform_until_sigmas_conditional_is_wrong(shape, monkeypatch):
    force(monkeypatch)
    assert p_values(ranks("lasso", shape, 100)).min() > 1e-3
    honest = gibbs_coordinate.prepare
    monkeypatch.setattr(gibbs_coordinate, "prepare", lambda problem: honest(problem)._replace(dof=problem.dof / 2))
    assert p_values(ranks("lasso", shape, 100)).min() < 1e-3


@pytest.mark.parametrize("twin", [1.0, 1e-5])
def test_nearly_equal_columns_converge_too_on_any_number_of_cores(twin):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 120))
    x[:, 1] = x[:, 0] + twin * x[:, 1]
    y = x @ rng.normal(size=120) + 0.3 * rng.normal(size=3000)
    one, two = (priorlens.fit(x, y, cores=cores) for cores in (1, 2))
    assert one.converged
    np.testing.assert_array_equal(one.coef_draws, two.coef_draws)


@pytest.mark.parametrize("noise", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.slow
def test_single_precision_adds_nothing_to_a_very_narrow_posterior(noise, is_given):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 300))
    fit = priorlens.fit(x, x[:, :8].sum(axis=1) + noise * rng.normal(size=700), sigma=noise if is_given else None)
    exact = fit.sigma * np.sqrt(np.linalg.inv(np.cov(x.T) * 699).diagonal())
    np.testing.assert_allclose(fit.coef_draws.std(axis=0), exact, rtol=0.1)
