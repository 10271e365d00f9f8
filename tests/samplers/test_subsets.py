"""The spike and slab, against the enumeration of all subsets, quadrature and simulation-based calibration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import comb, logsumexp, ndtr, softmax

import priorlens
from priorlens.samplers import spike_slab_kernel, spike_slab_logistic_kernel
from priorlens.samplers.spike_slab_logistic import polya_gamma
from ranks import model_ranks, p_values
from support import simulate, two_classes, z_score


def standard(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def log_prior(size, terms, taus):
    """Of one set, and of log tau."""
    whole = taus * np.sqrt(max(size, 1))
    return -np.log((size + 1) * comb(terms, size) * (whole + 1 / whole))


def enumerated(x, y, scale=None, sigma=None):
    """Each term's probability and posterior mean."""
    y, taus = y - y.mean(), np.array([scale]) if scale else np.geomspace(1e-3, 1e3, 150)
    sets, heights, means = np.array(list(product([False, True], repeat=x.shape[1]))), [], []
    for members in sets:
        u, s, vt = np.linalg.svd(x[:, members], full_matrices=False)
        growth = 1 + np.outer(taus, s) ** 2
        rss = y @ y - (1 - 1 / growth) @ (u.T @ y) ** 2
        height = -np.log(growth).sum(axis=1) / 2 - (rss / sigma**2 if sigma else (len(y) - 1) * np.log(rss)) / 2
        height += (
            -np.log((members.sum() + 1) * comb(len(members), members.sum()))
            if scale
            else log_prior(members.sum(), len(members), taus)
        )
        means.append(np.zeros(len(members)))
        means[-1][members] = softmax(height) @ (taus[:, None] ** 2 * s / growth * (u.T @ y)) @ vt
        heights.append(logsumexp(height))
    return np.append(softmax(heights) @ sets, softmax(heights) @ np.array(means))


@pytest.mark.parametrize("given", [{}, {"scale": 0.7}, {"sigma": 1.2}], ids=str)
@pytest.mark.parametrize("rows", [40, 7])
def test_draws_match_the_enumeration_of_all_subsets_of_twelve_terms(rows, given):
    x, y = simulate(rows, 12, correlation=0.7)
    fit = priorlens.fit(standard(x), y, "spike-slab", draws=5000, **given)
    exact = enumerated(standard(x), y, **given)
    assert z_score(np.dstack([fit.posterior.coef != 0, fit.posterior.coef]), exact) < 4
    np.testing.assert_allclose(fit.inclusion(), exact[:12], atol=0.02)


@pytest.mark.parametrize("rows", [40, 7])
def test_offering_flips_to_only_some_terms_leaves_the_posterior_exact(rows, monkeypatch):
    monkeypatch.setattr(spike_slab_kernel, "OFFERED", 2)
    monkeypatch.setattr(spike_slab_kernel, "OFFERED_A_MEMBER", 0.2)
    chances, honest = [], spike_slab_kernel.sweep
    monkeypatch.setattr(
        spike_slab_kernel, "sweep", lambda *given: chances.append(given[3].chance.min()) or honest(*given)
    )
    x, y = simulate(rows, 12, correlation=0.7)
    fit = priorlens.fit(standard(x), y, "spike-slab", draws=10_000)
    assert chances[-1] < 0.5
    assert z_score(np.dstack([fit.posterior.coef != 0, fit.posterior.coef]), enumerated(standard(x), y)) < 4


def test_twins_are_a_credible_set_and_noise_is_in_none(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(100, 20))).add_prefix("c")
    x["c1"] = x["c0"] + 1e-3 * rng.normal(size=100)
    fit = priorlens.fit(x, x["c0"] - x["c5"] + rng.normal(size=100), "spike-slab")
    again = priorlens.load(fit.save(tmp_path / "fit.nc"))
    assert sorted(map(sorted, again.credible_sets())) == [["c0", "c1"], ["c5"]] and again.converged
    assert again.inclusion()[["c0", "c1"]].between(0.4, 0.8).all() and not fit.has_mode


def test_probabilities_that_are_too_noisy_are_not_converged():
    x, y = simulate(25, 300, correlation=0.9)
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge"):
        assert not priorlens.fit(x, y, "spike-slab", max_thin=1, draws=100).converged


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"alpha": 1}, "no MAP estimate"),
        ({"sampler": "nuts"}, "NUTS cannot"),
        ({"likelihood": "student-t"}, "horseshoe"),
    ],
)
def test_what_it_cannot_do_is_refused(keywords, message):
    with pytest.raises(priorlens.InputError, match=message):
        priorlens.fit(*simulate(30, 3), "spike-slab", **keywords)


@pytest.mark.parametrize(("count", "eta"), [(1, 0), (1, 3), (0.3, -1), (40, 25)])
def test_polya_gamma_draws_have_the_known_laplace_transform(count, eta):
    rng = np.random.default_rng(0)
    draws, t = (
        np.array([polya_gamma(rng, float(count), float(eta)) for _ in range(20_000)]),
        np.array([1, 6, 30]) / count,
    )
    exact = (np.cosh(eta / 2) / np.cosh(np.sqrt(eta**2 / 4 + t / 2))) ** count
    assert z_score(np.exp(-draws[None, :, None] * t), exact) < 4


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.0, 0.9])
def test_logistic_draws_match_quadrature(share, monkeypatch):
    monkeypatch.setattr(spike_slab_logistic_kernel, "SHARE", share)
    x, y = two_classes(60, 2, strength=0.4)
    x, grid = standard(x), np.linspace(-4, 4, 80)
    values = np.append(0.0, grid)
    level, first, second = np.meshgrid(np.linspace(-3, 3, 40), values, values, indexing="ij")
    eta, size = level[..., None] + np.stack([first, second], axis=-1) @ x.T, (first != 0) * 1 + (second != 0)
    density = (y * eta - np.logaddexp(0, eta)).sum(axis=-1)
    for k in range(3):
        # Below the grid's step, the slab is integrated over each cell.
        fine = np.geomspace(1e-4, 300, 400)
        of_tau = log_prior(k, 2, fine) - 2 * np.log1p(max(k, 1) * (fine / 20) ** 2)
        cells = np.diff(ndtr((np.append(grid - 0.5 * np.diff(grid)[0], 4.05))[:, None] / fine), axis=0)
        both = np.vstack([np.ones(400), cells])
        density += (size == k) * np.log((both * np.exp(of_tau)) @ both.T)
    mass = softmax(density)
    coef = priorlens.fit(x, y, "spike-slab", draws=10_000).posterior.coef
    exact = [np.sum(mass * each) for each in (first != 0, second != 0, first, second)]
    assert z_score(np.dstack([coef != 0, coef]), exact) < 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "shape", "dependence"),
    [
        ("normal", "wide", ""),
        ("normal", "wide", "group"),
        ("normal", "tall", "ordered"),
        ("logistic", "wide", ""),
        ("logistic", "tall", "group"),
    ],
)
def test_ranks_are_uniform(likelihood, shape, dependence):
    assert p_values(model_ranks(likelihood, "spike-slab", shape, 80, dependence)).min() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [("riboflavin", "log_riboflavin"), ("leukemia", "aml")])
@pytest.mark.experiment
def test_wide_tables_converge_with_defaults_and_two_seeds_agree(reference, name, target):
    table = reference.csv(f"wide/{name}.csv")
    fits = [priorlens.fit(table.drop(columns=target), table[target], "spike-slab", seed=seed) for seed in (0, 1)]
    assert all(fit.converged for fit in fits) and (fits[0].inclusion() - fits[1].inclusion()).abs().max() < 0.05


def test_flips_given_the_other_coefficients_leave_the_posterior_exact():
    """With so small a tau, every subset of two or more of these terms takes them."""
    x, y = simulate(7, 12, correlation=0.7)
    fit = priorlens.fit(standard(x), y, "spike-slab", draws=10_000, scale=0.3)
    exact = enumerated(standard(x), y, scale=0.3)
    assert exact[:12].sum() > 2 and z_score(np.dstack([fit.posterior.coef != 0, fit.posterior.coef]), exact) < 4
