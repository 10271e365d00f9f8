"""The left-out log density, and the rule for a clear difference."""

import numpy as np
import pytest
from scipy import stats

import priorlens
from priorlens.evaluation.elpd import is_clear, pointwise_elpd
from support import noisy


def clear(gains, clusters=None):
    return is_clear(gains, np.ones(len(gains)), len(gains), clusters)


def test_a_clear_gain_is_over_four_and_over_two_standard_errors():
    noise = np.resize([-1.0, 1.0], 100)  # its sum has a standard error of 10
    assert clear(noise + 0.21) and not clear(noise + 0.19) and not clear(noise - 0.21)
    assert clear(np.full(100, 0.041)) and not clear(np.full(100, 0.039))
    assert not clear(np.sort(noise) + 0.21, clusters=np.arange(100) // 10)


def test_one_wild_row_neither_hides_a_clear_gain_nor_makes_one():
    noise = np.resize([-1.0, 1.0], 100)
    assert clear(np.append(noise + 0.21, 1000.0))
    assert not clear(np.append(noise, 1000.0)) and not clear(np.append(noise + 0.21, -1000.0))


@pytest.mark.slow
def test_given_its_group_a_row_has_the_density_of_the_multivariate_normal():
    x, y, group = noisy("normal", rows=400, groups=20)
    fit = priorlens.fit(x, y, "ridge", group=group, seed=0)
    fits = {"grouped": fit.trained("")}
    found = pointwise_elpd(fits, conditional=True, tolerated=0.1)
    sigma, group_sd = (fit.point.parameters[name] for name in ("sigma", "group_sd"))
    full = np.column_stack([x, np.ones(400)])
    precision = np.linalg.inv(sigma**2 * np.eye(400) + group_sd**2 * (group[:, None] == group) + 100 * full @ full.T)
    exact = stats.norm.logpdf(precision @ y / precision.diagonal(), scale=precision.diagonal() ** -0.5)
    assert not found.folds and found.log_density["grouped"].sum() == pytest.approx(exact.sum(), abs=3)
    assert pointwise_elpd(fits).log_density["grouped"].sum() < exact.sum() - 50  # whole groups are held out


def test_rows_are_paired_even_if_two_fits_have_different_folds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = x[:, 0] + rng.standard_t(5, 200)
    x[100:, 0], y[100:] = x[:100, 0], y[:100]  # copies, but only to a fit without the second column
    fits = {"one": priorlens.fit(x[:, :1], y, "ridge"), "two": priorlens.fit(x, y, "ridge")}
    found = priorlens.compare(fits, bayes_factors=False)
    assert found.method == "folds" and found.table["difference_se"].max() < found.table["elpd_se"].min() / 3
