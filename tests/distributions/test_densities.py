"""What each likelihood says of one row, against SciPy's distributions and numerical derivatives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from priorlens.distributions.likelihood import Query
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.registry import LIKELIHOODS

OWN = {"sigma": 0.7, "nu": 2.5, "theta": 1.8}
SCIPY = {
    "normal": lambda eta: stats.norm(eta, 0.7),
    "log-normal": lambda eta: stats.lognorm(0.7, scale=np.exp(eta)),
    "student-t": lambda eta: stats.t(2.5, eta, 0.7),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta: stats.nbinom(1.8, 1.8 / (1.8 + np.exp(eta))),
}
ONE = np.ones(1)


@pytest.mark.parametrize("name", SCIPY)
@given(y=st.integers(1, 12), eta=st.floats(-2, 6))
def test_density_mass_and_slope(name, y, eta):
    likelihood, theirs, y = LIKELIHOODS[name](), SCIPY[name](eta), np.array([float(y)])

    def density(at):
        return likelihood.log_density(y, np.array([at]), OWN, ONE)[0]

    assert density(eta) == pytest.approx((theirs.logpmf if likelihood.discrete else theirs.logpdf)(y[0]))
    mass = max(np.diff(theirs.cdf(y + np.array([-0.5, 0.5])))[0], -np.diff(theirs.sf(y + np.array([-0.5, 0.5])))[0])
    assert np.exp(likelihood.log_mass(y, np.array([eta]), OWN, ONE)[0]) == pytest.approx(mass, abs=1e-14)
    square, rise = likelihood.unit(OWN) ** 2, density(eta + 1e-5) - density(eta - 1e-5)
    assert likelihood.slope(y, np.array([eta]), OWN, ONE)[0] == pytest.approx(square * rise / 2e-5, rel=1e-5, abs=1e-6)
    losses = likelihood.loss(y, np.array([eta, 0.0]), OWN, ONE)
    assert losses[0] - losses[1] == pytest.approx(-2 * square * (density(eta) - density(0.0)), abs=1e-9)


@pytest.mark.parametrize("name", ["student-t", "poisson", "negative-binomial"])
@pytest.mark.parametrize("factor", [3.0, 1e9])
def test_the_kernel_is_the_same_density(name, factor):
    likelihood, rng = LIKELIHOODS[name](), np.random.default_rng(0)
    rows = Observed(rng.poisson(5, 50).astype(float), rng.choice([1.0, 2.5], 50), np.ones(50))
    kernel, states = likelihood.compiled(rows), []
    for times in (1.0, factor if name == "negative-binomial" else 3.0):
        eta, own = rng.normal(size=50), {each: times * OWN[each] for each in likelihood.parameters}
        exact = rows.weights @ likelihood.log_density(rows.y, eta, own, rows.precisions)
        states.append(kernel.log_likelihood(rows, eta, np.array([*own.values()])) - exact)
    assert states[0] == pytest.approx(states[1], abs=1e-3 if factor > 3 else 1e-9)


@pytest.mark.parametrize("name", SCIPY)
def test_intervals_are_quantiles_of_the_mixture(name):
    likelihood, etas = LIKELIHOODS[name](), np.array([[-3.0], [0.5], [2.0], [9.0]])
    point = likelihood.predictive(etas, OWN, np.ones(4), None, Query(0.9))
    np.testing.assert_allclose(
        [point["lower"], point["upper"]], SCIPY[name](etas[:, 0]).ppf([[0.05], [0.95]]), rtol=1e-5
    )
    mean = likelihood.mean(etas[:, 0] + likelihood.log_mean_noise(OWN, np.ones(4)))
    np.testing.assert_allclose(mean, SCIPY[name](etas[:, 0]).mean())
    draws = etas + 0.5 * np.random.default_rng(0).normal(size=2000)
    found, theirs = likelihood.predictive(draws, OWN, np.ones(4), None, Query(0.9)), SCIPY[name](draws)
    for end, share in (("lower", 0.05), ("upper", 0.95)):
        below, within = (theirs.cdf(found[end][:, None] - step).mean(axis=1) for step in (likelihood.discrete, 0))
        assert np.all((below < share + 0.003) & (within > share - 0.003))
