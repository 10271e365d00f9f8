import json
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad
from sklearn.linear_model import ElasticNet

import priorlens
from priorlens import InputError
from priorlens.distributions.registry import LIKELIHOODS, PRIORS, prior_named
from priorlens.options import options_of
from support import point_fit, simulate


@pytest.mark.parametrize("ratio", [0.01, 0.5, 0.99, 1.0])
@pytest.mark.parametrize("width", [1e-5, 1.9e-3, 2.1e-3, 1.0, 1e4])
def test_the_elastic_nets_density_integrates_to_one(ratio, width):
    prior = prior_named("elastic-net", l1_ratio=ratio)
    unit = prior.mixture.spread(width)
    half = quad(lambda t: unit * np.exp(prior.log_density(np.array([unit * t]), width)), 0, np.inf, epsabs=1e-12)[0]
    assert 2 * half == pytest.approx(1, abs=1e-9)


def test_the_elastic_nets_pymc_model_has_that_constant():
    x, y = simulate(25, 3)
    logps = [
        point_fit(x, y, prior).pymc_model().compile_logp(mode="FAST_COMPILE") for prior in ("elastic-net", "lasso")
    ]
    w = np.array([0.3, -0.7, 0.1])
    for log_width in (-5.0, 0.0, 3.0):
        point = {
            "w": w,
            "log_sigma": np.array(0.2),
            "scale_log__": np.array(log_width - 0.2),
            "centred_intercept": np.array(4.0),
        }
        densities = [prior_named(name).learned().log_density(w, np.exp(log_width)) for name in ("elastic-net", "lasso")]
        assert logps[0](point) - logps[1](point) == pytest.approx(densities[0] - densities[1])


@pytest.mark.parametrize(
    ("shape", "ratio", "alpha"), [((60, 10), 0.5, 0.2), ((20, 150), 0.9, 0.05), ((20, 150), 0.02, 1.0)]
)
def test_the_elastic_nets_find_map_is_scikit_learns_fit(shape, ratio, alpha):
    x, y = simulate(*shape)
    check = point_fit(x, y, "elastic-net", alpha=alpha, l1_ratio=ratio, standardize=False).verify()
    expected = ElasticNet(alpha, l1_ratio=ratio, tol=1e-15, max_iter=10**6).fit(x, y).coef_
    assert check.agrees and check.max_error < 1e-8
    np.testing.assert_allclose(check.pymc[:-1], expected, atol=1e-8 * np.abs(expected).max())
    np.testing.assert_array_equal(check.pymc[:-1] == 0, expected == 0)


def test_the_horseshoe_says_that_it_has_no_mode(run, diabetes):
    fit = priorlens.fit(*diabetes, "horseshoe")
    assert (
        fit.summary()["map"].isna().all() and fit.predict(diabetes[0][:2])["map"].isna().all() and np.isnan(fit.alpha)
    )
    for call in (
        fit.verify,
        lambda: priorlens.fit(*diabetes, "horseshoe", alpha=1),
        lambda: priorlens.path(*diabetes, "horseshoe"),
    ):
        with pytest.raises(InputError, match="no finite mode"):
            call()
    status, out, _ = run("fit", "--prior", "horseshoe", "--relevant", 3, "--verbose")
    written = json.loads(Path("priorlens-out/summary.json").read_text(encoding="utf-8"))["fits"]["horseshoe"]
    assert status == 0 and "no finite mode" in out
    assert written["check"] is written["alpha"] is written["terms"]["bmi"]["map"] is None
    assert priorlens.load("priorlens-out/horseshoe.nc").settings.prior.relevant == 3


def test_a_guess_sets_the_horseshoes_scale_as_piironen_and_vehtari_do():
    fit = point_fit(*simulate(100, 30), "horseshoe", relevant=5)
    assert fit.training.scale_prior.tau.cauchy == pytest.approx(5 / 25 / np.sqrt(100))


def test_the_horseshoe_passes_an_effect_between_twins_on_wide_data():
    x, y = simulate(30, 200, correlation=0, noise=0.3)
    x[:, 9] = x[:, 0]
    fit = priorlens.fit(x, y, "horseshoe")
    assert fit.converged
    assert np.mean(fit.coef_draws[:, 9] > fit.coef_draws[:, 0]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("prior", "options", "message"),
    [
        ("lasso", {"l1_ratio": 0.5}, 'belongs to the prior "elastic-net"'),
        ("elastic-net", {"l1_ratio": 0}, "above 0 and at most 1"),
        ("horseshoe", {"relevant": 3}, "less than the number of terms"),
    ],
)
def test_bad_options_are_refused(prior, options, message):
    with pytest.raises(InputError, match=message):
        priorlens.fit(*simulate(20, 3), prior, **options)


@pytest.mark.parametrize("name", sorted({kind.name for kind in PRIORS.values()}))
def test_every_prior_keeps_the_rules_that_the_rest_relies_on(name, run):
    prior = prior_named(name)
    assert prior.has_mode or prior.no_mode
    assert not options_of(type(prior)) & {option for kind in LIKELIHOODS.values() for option in options_of(kind)}
    assert name in run("fit", "--help")[1] and f'"{name}"' in priorlens.fit.__doc__
    if prior.heavy_tailed:
        assert prior.mixture.is_scale_family() and prior.mixture.variance(3.7, 0.2) == 3.7
