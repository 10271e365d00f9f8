from dataclasses import replace

import numpy as np
import pytest

import priorlens
from priorlens.distributions.registry import prior_named
from priorlens.mode.conditional import conditional_gaussian
from priorlens.mode.verdict import judge
from priorlens.solvers.minimisers import minimisers
from support import design_of, point_fit, simulate


def assert_agrees(fit):
    check = fit.verify()
    assert check.agrees and check.max_error < 1e-8
    np.testing.assert_array_equal(check.pymc == 0, check.solver == 0)
    return check


@pytest.mark.parametrize("share", [1, 0.5, 0.05, 0.005])
@pytest.mark.parametrize(
    "name", ["diabetes", "hitters", "gasoline", pytest.param("riboflavin", marks=pytest.mark.slow)]
)
def test_find_map_gives_the_lasso_along_the_path(name, share, diabetes, request):
    x, y = diabetes if name == "diabetes" else request.getfixturevalue("reference").xy(name)
    top = priorlens.path(x, y).alphas[0]
    check = assert_agrees(point_fit(x, y, "lasso", alpha=share * top))
    assert check.pymc.drop("intercept").any() == (share < 1)


@pytest.mark.parametrize("name", ["hitters", "gasoline", "riboflavin"])
def test_find_map_gives_ridge(name, reference):
    for alpha in (0.1, 300):
        assert_agrees(point_fit(*reference.xy(name), "ridge", alpha=alpha))


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize(
    "strength", [{}, {"scale": 0.3}, {"alpha": "cv"}, {"alpha": 0}, {"alpha": 2, "sigma": 9}], ids=str
)
def test_every_way_to_set_the_strength_is_verified(diabetes, prior, strength):
    fit = point_fit(*diabetes, prior, **strength)
    np.testing.assert_allclose(assert_agrees(fit).pymc, fit.summary()["map"], rtol=1e-8)


def test_known_lasso_coefficients(standardised):
    check = assert_agrees(point_fit(*standardised, "lasso", alpha=5))
    expected = np.array([0, -2.1554, 24.2156, 10.3315, 0, 0, -7.0272, 0, 21.2293, 0])
    for answer in (check.pymc, check.solver):
        np.testing.assert_allclose(answer[:10], expected, atol=5e-5)
        np.testing.assert_array_equal(answer[:10] == 0, expected == 0)


def test_known_ridge_coefficients_on_unscaled_columns(diabetes):
    check = assert_agrees(point_fit(*diabetes, "ridge", alpha=1, standardize=False))
    np.testing.assert_allclose(check.pymc[["s5", "intercept"]], [63.17908, -316.07712], atol=5e-6)


def test_duplicate_columns_agree_and_are_named(standardised):
    x, y = standardised
    fit = point_fit(x.assign(twin=x["bmi"]), y, "lasso", alpha=1)
    check = assert_agrees(fit)
    assert not check.unique and check.undetermined == ("bmi", "twin")
    for answer in (check.pymc, check.solver, fit.summary()["map"]):
        np.testing.assert_allclose(answer[["bmi", "twin"]], 24.8315 / 2, atol=5e-5)


def test_a_stalled_find_map_is_finished(monkeypatch):
    monkeypatch.setattr("priorlens.mode.find_map.MAX_ITERATIONS", 20)
    x, y = simulate(45, 700, correlation=0.95)
    check = assert_agrees(point_fit(x, y, "lasso", alpha=priorlens.path(x, y).alphas[0] / 200))
    assert check.find_map_error > 0.1


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_a_mode_found_under_another_prior_is_rejected(diabetes, name):
    problem, prior = design_of(*diabetes).problem, prior_named(name)
    penalty = prior.penalty(5.0, problem.weight)
    solved = minimisers(problem, [penalty])[0]
    for alpha, agrees in ((5.0, True), (5.001, False)):
        constant, power = prior.scale(alpha, problem.weight)
        conditional = conditional_gaussian(problem, prior, 50.0, constant * 50**power)
        mode = conditional.parts.named(conditional.mode().mode)["w"]
        assert judge(problem, penalty, mode, solved).agrees == agrees


def test_two_equal_wrong_answers_or_a_false_zero_are_rejected(diabetes):
    problem = design_of(*diabetes).problem
    penalty = prior_named("lasso").penalty(5.0, problem.weight)
    solved = minimisers(problem, [penalty])[0]
    assert "duality gap" in judge(problem, penalty, 1.01 * solved, 1.01 * solved).failures
    assert "the zeros differ" in judge(problem, penalty, solved + 1e-11, solved).failures


def test_a_failed_check_keeps_the_solvers_answer(diabetes):
    fit = point_fit(*diabetes, "lasso", alpha=5)
    broken = replace(fit, point=replace(fit.point, scale=2 * fit.scale)).verified()
    assert not broken.verify().agrees
    np.testing.assert_array_equal(broken.point.coef, fit.point.coef)
