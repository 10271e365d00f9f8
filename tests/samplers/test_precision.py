"""Single precision is used only where its rounding is lost in the noise."""

import numpy as np
import pytest

import priorlens
from priorlens.distributions.prior_horseshoe import HorseshoeMixture
from priorlens.distributions.prior_laplace import LaplaceMixture
from priorlens.samplers.prior_gram import prior_gram
from support import simulate


@pytest.mark.parametrize("unit", [1e-40, 1.0, 1e40])
@pytest.mark.parametrize(
    ("mixture", "signal", "digits"),
    [(LaplaceMixture(), 1e2, 5), (LaplaceMixture(), 1e6, 13), (HorseshoeMixture(), 1e2, 13)],
)
def test_the_priors_product_has_the_digits_that_it_needs(mixture, signal, digits, unit):
    rng = np.random.default_rng(0)
    columns, local = unit * rng.standard_normal((301, 37)), rng.exponential(2.0, 301)
    local[[5, 300]] = 0.0
    exact = np.tril(columns.T * local @ columns)
    gram = prior_gram(columns, np.linalg.norm(columns, axis=1), mixture, local, 1.0, signal / np.trace(exact))[1]
    error = np.abs(np.tril(gram) - exact).max() / exact.max()
    assert error < 10.0**-digits


@pytest.mark.parametrize("unit", [1e-50, 1.0, 1e50])
@pytest.mark.parametrize("alpha", [30.0, 1e-3, 1e-14])
def test_wide_ridge_draws_miss_the_rows_by_what_the_closed_form_says(alpha, unit):
    x, y = simulate(15, 60, seed=0)
    x, y, sigma = x - x.mean(axis=0), unit * (y - y.mean()), unit * alpha**0.5
    fit = priorlens.fit(x, y, "ridge", alpha=alpha, sigma=sigma, standardize=False)
    u, s, _ = (each[..., :14] for each in np.linalg.svd(x, full_matrices=False))
    left = alpha / (s**2 + alpha)
    z = ((y - fit.coef_draws @ x.T) @ u - left * (y @ u)) / (sigma * np.sqrt(1 - left))
    assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(4000) and np.abs(z.std(axis=0) - 1).max() < 4 / np.sqrt(8000)
