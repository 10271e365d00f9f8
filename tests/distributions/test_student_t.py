import numpy as np
import pytest

import priorlens
from support import noisy, point_fit, simulate


def test_stackloss_has_the_published_maximum_likelihood_fit(reference):
    table = reference.csv("likelihoods/stackloss.csv")
    x, y = table.drop(columns="stack.loss"), table["stack.loss"]
    fit = priorlens.fit(x, y, "ridge", likelihood="student-t", alpha=0, nu=4, sigma=2.0245)
    np.testing.assert_allclose(fit.summary()["map"], [0.85709, 0.74527, -0.11512, -40.06809], atol=3e-5, rtol=1e-5)
    assert fit.verify().agrees and fit.verify().local and np.isnan(fit.verify().duality_gap)


@pytest.mark.parametrize("where", ["y", "x"])
def test_gross_outliers_leave_the_fit_alone(where):
    x, y = simulate(200, 3, noise=0.1)
    clean = priorlens.fit(x, y, "ridge").point.coef
    x, y = (x, y + 1e7 * (np.arange(200) < 40)) if where == "y" else (x + np.outer(np.arange(200) < 10, [300, 0, 0]), y)
    fit = priorlens.fit(x, y, "ridge", likelihood="student-t")
    np.testing.assert_allclose(fit.point.coef, clean, atol=0.02)
    assert fit.converged and fit.point.parameters["nu"] < 1 and fit.verify().agrees


def test_the_fit_does_not_depend_on_the_unit_or_origin_of_y():
    x, y, _ = noisy("student-t")
    first, second = (priorlens.fit(x, each, "ridge", likelihood="student-t") for each in (y, 1e-4 * y + 1e3))
    assert np.abs((1e4 * second.point.coef - first.point.coef) / first.coef_draws.std(axis=0)).max() < 0.1
    assert second.converged and second.verify().agrees


def test_with_light_tails_its_alpha_is_scikit_learns():
    x, y = simulate(100, 5)
    heavy = point_fit(x, y, "ridge", likelihood="student-t", nu=1e7, alpha=30)
    np.testing.assert_allclose(heavy.point.coef, point_fit(x, y, "ridge", alpha=30).point.coef, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Sampling did not converge")
def test_a_target_that_is_mostly_one_value_is_refused():
    x, y = simulate(200, 3)
    with pytest.raises(priorlens.InputError, match="many rows are fitted exactly"):
        priorlens.fit(x, y * (y > np.quantile(y, 0.8)), "ridge", likelihood="student-t", max_thin=2)


@pytest.mark.slow
def test_pytensor_reports_no_failed_rewrite_when_rows_have_precisions(caplog, capfd):
    rng = np.random.default_rng(0)
    x, precisions = rng.normal(size=(60, 2)), rng.uniform(1, 3, 60)
    fit = priorlens.fit(x, x[:, 0] + rng.standard_t(3, 60), "ridge", likelihood="student-t", precisions=precisions)
    assert fit.verify().agrees and "Rewrite failure" not in caplog.text + capfd.readouterr().err
