"""What must not change a fit, under every prior. Posteriors are compared in units of Monte Carlo error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import priorlens
from support import simulate, z_between

pytestmark = [
    pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net", "horseshoe"]),
    pytest.mark.parametrize("shape", [(40, 5), (16, 20)], ids=["tall", "wide"]),
    pytest.mark.filterwarnings("ignore:Repeated rows"),
]
few = settings(max_examples=3)
seeds = st.integers(0, 1000)


def draws(fit, y_unit=1.0, x_units=1.0, order=slice(None)):
    posterior = fit.posterior
    coef = (posterior.coef * x_units / y_unit)[..., order]
    return np.dstack(
        [coef, posterior.intercept / y_unit, np.log(posterior.parameters["sigma"] / y_unit), np.log(posterior.scale)]
    )


def assert_alike(first, second, **change):
    assert z_between(draws(first), draws(second, **change)) < 5
    if first.has_mode:
        mode = (second.point.coef * change.get("x_units", 1.0) / change.get("y_unit", 1.0))[change.get("order", ...)]
        assert np.all(np.abs(mode - first.point.coef) < 0.25 * first.coef_draws.std(axis=0))


@few
@given(seed=seeds, power=st.sampled_from([-9, -3, 5, 12]))
def test_the_unit_of_y(prior, shape, seed, power):
    x, y = simulate(*shape, seed)
    assert_alike(priorlens.fit(x, y, prior), priorlens.fit(x, y * 10.0**power, prior), y_unit=10.0**power)


@few
@given(seed=seeds)
def test_the_unit_of_each_column(prior, shape, seed):
    x, y = simulate(*shape, seed)
    units = 10 ** np.random.default_rng(seed).uniform(-9, 9, shape[1])
    assert_alike(priorlens.fit(x, y, prior), priorlens.fit(x * units, y, prior), x_units=units)


@few
@given(seed=seeds)
def test_the_order_of_rows(prior, shape, seed):
    x, y = simulate(*shape, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    assert_alike(priorlens.fit(x, y, prior), priorlens.fit(x[order], y[order], prior))


@few
@given(seed=seeds)
def test_the_order_of_columns(prior, shape, seed):
    x, y = simulate(*shape, seed)
    order = np.random.default_rng(seed).permutation(shape[1])
    assert_alike(priorlens.fit(x, y, prior), priorlens.fit(x[:, order], y, prior), order=np.argsort(order))


@few
@given(seed=seeds)
def test_a_repeated_row_against_a_weight(prior, shape, seed):
    x, y = simulate(*shape, seed)
    counts = np.random.default_rng(seed).integers(1, 4, len(y))
    repeated = priorlens.fit(x.repeat(counts, axis=0), y.repeat(counts), prior)
    assert_alike(priorlens.fit(x, y, prior, weights=counts), repeated)


@few
@given(seed=seeds, power=st.sampled_from([-6, 2, 9]))
def test_the_total_of_the_precisions(prior, shape, seed, power):
    x, y = simulate(*shape, seed)
    precisions = np.random.default_rng(seed).uniform(0.2, 3, len(y))
    assert_alike(*(priorlens.fit(x, y, prior, precisions=precisions * unit) for unit in (1, 10.0**power)))
