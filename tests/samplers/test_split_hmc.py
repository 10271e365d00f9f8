"""The logistic posterior, against quadrature, NUTS and simulation-based calibration."""

import numpy as np
import pytest
from scipy.special import softmax

import priorlens
from priorlens.samplers import split_hmc_kernel, split_hmc_variants
from quadrature import CELLS, L1_RATIO, POINTS, log_prior
from ranks import model_ranks, p_values
from support import two_classes, z_between, z_score

PRIORS = ["ridge", "lasso", "elastic-net", "horseshoe"]


def on_grid(x, y, weights, prior, scale):
    """The posterior means of w, |w|, the centred intercept and log tau, for one standardised term."""
    levels, n = np.linspace(-8, 8, 161), weights.sum()
    eta = levels[:, None, None] + POINTS[:, None] * x
    log_mass = (y * eta - np.logaddexp(0, eta) - (prior == "horseshoe") * eta**2 / (2 * n * 400)) @ weights
    taus = np.array([scale]) if scale else np.geomspace(1e-3, 300, 60)
    of_tau = -np.log(taus + 1 / taus) - 2 * np.log1p((taus / 20) ** 2)
    of_w = np.array([log_prior(prior, tau, not scale) for tau in taus]) + np.log(CELLS) + of_tau[:, None]
    mass = softmax(log_mass + of_w[:, None])
    w, level, tau = (mass.sum(axis=others) for others in ((0, 1), (0, 2), (1, 2)))
    return np.array([w @ POINTS, w @ np.abs(POINTS), level @ levels, tau @ np.log(taus)])


@pytest.mark.parametrize("wide", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("scale", [None, 0.6])
@pytest.mark.parametrize("prior", PRIORS)
def test_draws_match_quadrature(prior, scale, wide, monkeypatch):
    monkeypatch.setattr(split_hmc_variants, "WIDE", 0.0 if wide else 1.2)
    x, y = two_classes(20, 1, seed=2, strength=0.8)
    weights = 1.0 + np.arange(20) % 2
    x = x[:, 0] - np.average(x[:, 0], weights=weights)
    x /= np.sqrt(np.average(x**2, weights=weights))
    ratio = L1_RATIO if prior == "elastic-net" else None
    posterior = priorlens.fit(x, y, prior, scale=scale, weights=weights, l1_ratio=ratio, draws=6000).posterior
    draws = np.dstack([posterior.coef, np.abs(posterior.coef), posterior.intercept, np.log(posterior.scale)])
    judged = slice(3 if scale else 4)
    assert z_score(draws[..., judged], on_grid(x, y, weights, prior, scale)[judged]) < 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sampling did not converge")
@pytest.mark.parametrize(
    ("prior", "shape", "keywords"),
    [
        ("lasso", (150, 6), {"unpenalized": [2]}),
        ("ridge", (25, 50), {}),
        ("lasso", (25, 50), {"scale": 0.5}),
        ("elastic-net", (25, 50), {"intercept": False}),
        ("horseshoe", (150, 6), {}),
        ("ridge", (150, 6), {"alpha": 0}),
    ],
    ids=str,
)
def test_draws_agree_with_nuts(prior, shape, keywords):
    x, y = two_classes(*shape)
    fits = [priorlens.fit(x - 2, y, prior, sampler=sampler, draws=2000, **keywords) for sampler in ("auto", "nuts")]
    draws = [np.arcsinh(np.dstack([fit.posterior.coef, np.abs(fit.posterior.coef)])) for fit in fits]
    assert fits[0].converged and z_between(*draws) < 4.5


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("prior", PRIORS)
def test_ranks_are_uniform(prior, shape):
    assert p_values(model_ranks("logistic", prior, shape, 100)).min() > 1e-3


def planned(monkeypatch, wide, diagonal):
    def variants_for(rows, prior, strength, loss, rotated, information):
        return [split_hmc_variants.Variant(*(rows.rotated if rotated else rows).z.shape, wide, diagonal)]

    monkeypatch.setattr(split_hmc_kernel, "variants_for", variants_for)
    monkeypatch.setattr(split_hmc_kernel.SplitHMC, "switch_method", lambda self, thin, progress: False)


def moments(x, y, prior, **keywords):
    posterior = priorlens.fit(x, y, prior, draws=5000, max_thin=1, **keywords).posterior
    w = posterior.coef
    return np.arcsinh(np.dstack([w[..., :5], np.abs(w).sum(axis=-1), posterior.intercept, np.log(posterior.scale)]))


@pytest.mark.filterwarnings("ignore:Sampling did not converge")
@pytest.mark.parametrize(
    ("prior", "shape", "wide"),
    [
        ("lasso", (40, 30), False),
        ("ridge", (30, 60), False),
        pytest.param("lasso", (20, 60), True, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_diagonal_gaussian_gives_the_posterior_that_a_full_one_does(prior, shape, wide, monkeypatch):
    x, y = two_classes(*shape)
    draws = []
    for diagonal in (False, True):
        planned(monkeypatch, wide, diagonal)
        draws.append(moments(x, y, prior))
    assert not np.array_equal(*draws) and z_between(*draws) < 4


def test_a_diagonal_gaussian_that_mixes_slowly_is_given_up(monkeypatch):
    x, y = two_classes(300, 12)
    x[:, 1:6] = x[:, :1] + 0.01 * x[:, 1:6]
    variants = [split_hmc_variants.Variant(300, 12, False, diagonal) for diagonal in (True, False)]
    monkeypatch.setattr(split_hmc_kernel, "variants_for", lambda *given: variants)
    assert priorlens.fit(x, y, scale=50.0, max_thin=16).converged
    planned(monkeypatch, False, True)
    with pytest.warns(priorlens.PriorlensWarning, match="did not converge"):
        priorlens.fit(x, y, scale=50.0, max_thin=16)


def test_the_full_gaussian_has_all_of_max_thin_when_it_takes_over():
    rng = np.random.default_rng(1)
    x = 0.999**0.5 * rng.standard_normal((150, 1)) + 0.001**0.5 * rng.standard_normal((150, 150))
    assert priorlens.fit(x, 1.5 * x[:, 0] + rng.logistic(size=150) > 0, max_thin=8).converged


@pytest.mark.filterwarnings("ignore:Sampling did not converge")
def test_columns_in_single_precision_give_the_same_posterior(monkeypatch):
    x, y = two_classes(200, 6)
    double = moments(x, y, "lasso")
    monkeypatch.setattr(split_hmc_kernel, "SINGLE_VALUES", 0)
    single = moments(x, y, "lasso")
    assert not np.array_equal(single, double) and z_between(single, double) < 4


def test_ranks_are_not_uniform_if_every_row_counts_thrice(monkeypatch):
    honest = split_hmc_kernel.Target
    monkeypatch.setattr(
        split_hmc_kernel,
        "Target",
        lambda rows, *rest: honest(rows._replace(weights=3 * rows.weights), *rest[:-2], 3 * rest[-2], 3 * rest[-1]),
    )
    assert p_values(model_ranks("logistic", "lasso", "tall", 100)).min() < 1e-3


def test_the_draws_do_not_depend_on_the_number_of_cores():
    x, y = two_classes(80, 4)
    np.testing.assert_array_equal(*(priorlens.fit(x, y, cores=cores).coef_draws for cores in (1, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_leukemia_converges_with_defaults(reference, prior):
    table = reference.csv("wide/leukemia.csv")
    assert priorlens.fit(table.drop(columns="aml"), table["aml"], prior).converged
