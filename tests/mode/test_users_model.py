"""The model that `pymc_model` gives users is the one that is described, and its mode is the one that is verified."""

import textwrap

import numpy as np
import pymc as pm
import pytest

import priorlens
from priorlens.mode import pymc_model
from priorlens.mode.interpreted import INTERPRETED
from support import noisy, point_fit, simulate


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
def test_it_has_the_density_of_the_model_that_its_module_opens_with(prior):
    x, y = simulate(40, 3)
    names = {"pm": pm, "np": np, "prior": prior, "Z": (x - x.mean(axis=0)) / x.std(axis=0), "y": y, "p": 3}
    exec(textwrap.dedent(pymc_model.__doc__.split("\n\n")[1]), names)
    point = {"log_sigma": 0.3, "scale_log__": -0.2, "w": np.array([1.0, -2.0, 0.5]), "centred_intercept": 4.0}
    ours = point_fit(x, y, prior).pymc_model()
    assert ours.compile_logp(mode=INTERPRETED)(point) == pytest.approx(
        names["model"].compile_logp(mode=INTERPRETED)(point), rel=1e-12
    )


def held_values(fit):
    """The free variables that a MAP holds, from the fit's public numbers."""
    parameters = fit.point.parameters
    values = {"scale": fit.scale, "log_sigma": np.log(fit.sigma), "variation": parameters.get("theta", 1) ** -0.5}
    return values | parameters | {"group_ratio": parameters.get("group_sd", 1) / parameters.get("sigma", 1)}


@pytest.mark.parametrize(
    ("prior", "likelihood", "rows", "options"),
    [
        ("ridge", "normal", 120, {}),
        ("lasso", "normal", 120, {"alpha": 0.05}),
        ("lasso", "normal", 8, {"alpha": 0.05, "unpenalized": [1]}),
        ("lasso", "logistic", 120, {"alpha": 0.03}),
        pytest.param("lasso", "normal", 120, {"weights": 1 + np.arange(120) % 3}, marks=pytest.mark.slow),
        pytest.param("elastic-net", "log-normal", 120, {"alpha": 0.05}, marks=pytest.mark.slow),
        pytest.param("lasso", "normal", 120, {"alpha": 0.05, "group": np.arange(120) // 10}, marks=pytest.mark.slow),
        pytest.param("lasso", "normal", 120, {"alpha": 0.05, "ordered": True}, marks=pytest.mark.slow),
        pytest.param("lasso", "negative-binomial", 120, {"group": np.arange(120) // 10}, marks=pytest.mark.slow),
    ],
)
def test_the_verified_mode_is_its_mode(prior, likelihood, rows, options):
    x, y, _ = noisy(likelihood, rows, 10)
    fit = point_fit(x, y, prior, likelihood=likelihood, **options)
    model, check = fit.pymc_model(), fit.verify()
    free = {variable.name for variable in model.free_RVs}
    mode = priorlens.find_map(model, fixed={name: value for name, value in held_values(fit).items() if name in free})
    assert check.agrees and check.pymc.drop("intercept").any()
    np.testing.assert_allclose(np.append(mode["coef"], mode["intercept"]), check.pymc, atol=1e-8)
    np.testing.assert_array_equal(mode["coef"] == 0, check.pymc.drop("intercept") == 0)


@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
@pytest.mark.parametrize("sampler", ["auto", pytest.param("nuts", marks=pytest.mark.slow)])
def test_unpenalised_columns_that_repeat_share_their_effect(sampler):
    x, y, _ = noisy("logistic", 200, 3)
    once = priorlens.fit(x, y, unpenalized=[0])
    twice = priorlens.fit(np.column_stack([x, x[:, 0]]), y, unpenalized=[0, 3], sampler=sampler)
    assert twice.converged and twice.verify().agrees
    np.testing.assert_allclose(twice.verify().pymc[["x0", "x3"]], once.point.coef[0] / 2, rtol=0.02)
    np.testing.assert_allclose(twice.summary().loc[["x0", "x3"], "sd"], once.summary()["sd"]["x0"] / 2, rtol=0.1)
