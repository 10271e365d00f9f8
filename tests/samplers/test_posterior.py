from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import priorlens
from support import simulate, z_score


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize("shape", [(5000, 8), (20, 60)])
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(prior, shape):
    x, y = simulate(*shape)
    one, three, other = (priorlens.fit(x, y, prior, seed=s, cores=c).posterior for s, c in ((5, 1), (5, 3), (6, 1)))
    np.testing.assert_array_equal(one.coef, three.coef)
    np.testing.assert_array_equal(one.intercept, three.intercept)
    assert not np.array_equal(one.coef, other.coef)
    assert not np.array_equal(one.coef[0], one.coef[1])


def test_a_flat_prior_gives_the_classical_t_intervals():
    x, y = simulate(15, 3)
    fit = priorlens.fit(x, y, alpha=0, draws=10_000, seed=0)
    full = np.column_stack([x, np.ones(15)])
    estimate, rss = np.linalg.lstsq(full, y)[:2]
    inverse, t = np.linalg.inv(full.T @ full), stats.t.ppf(0.95, 11)
    upper = estimate + t * np.sqrt(rss / 11 * inverse.diagonal())
    assert z_score(1.0 * (np.dstack([fit.posterior.coef, fit.posterior.intercept]) < upper), 0.95) < 4
    reach = t * np.sqrt(rss / 11 * (1 + np.sum(full @ inverse * full, axis=1)))
    np.testing.assert_allclose((fit.predict(x)["upper"] - full @ estimate) / reach, 1, atol=0.015)


def test_wide_ridge_has_the_closed_form_posterior():
    x, y = simulate(10, 30)
    fit = priorlens.fit(x, y, "ridge", alpha=2.0, sigma=0.7, standardize=False, draws=4000, seed=0)
    centred = x - x.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + 2 * np.eye(30))
    deviations = fit.posterior.coef - inverse @ centred.T @ y
    assert z_score(deviations, 0) < 4
    assert z_score(deviations * np.roll(deviations, 1, axis=2), 0.49 * np.roll(inverse, 1, axis=1).diagonal()) < 4
    assert z_score(deviations**2, 0.49 * inverse.diagonal()) < 4


def test_chains_go_on_until_they_pass_and_say_so_if_they_may_not():
    x, y = simulate(40, 36, correlation=0.9)
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge.*effective sample size"):
        stopped = priorlens.fit(x, y, draws=300, seed=0, max_thin=1)
    continued = priorlens.fit(x, y, draws=300, seed=0)
    assert not stopped.converged
    assert continued.converged and continued.posterior.thin > 1
    assert continued.posterior.coef.shape == (4, 300, 36)
    assert "1 divergent transition" in replace(continued.posterior, divergences=1).problems


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_too_few_draws_do_not_count_as_converged(prior):
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge"):
        assert not priorlens.fit(*simulate(50, 3), prior, draws=20, seed=0).converged


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize("noise", [1e-10, 1e-5, 1e4])
def test_sigma_is_found_with_almost_no_noise_and_with_nothing_else(prior, noise):
    fit = priorlens.fit(*simulate(200, 10, noise=noise), prior, seed=0)
    assert fit.converged
    assert fit.sigma == pytest.approx(noise, rel=0.15)


@pytest.mark.slow
def test_riboflavin_converges_with_defaults(reference):
    assert priorlens.fit(*reference.xy("riboflavin"), seed=0).converged
