import numpy as np
import pytest
from scipy import stats

import priorlens
from support import point_fit, simulate, z_between


@pytest.mark.filterwarnings("ignore::priorlens.PriorlensWarning")
@pytest.mark.parametrize(
    ("prior", "shape", "strength"),
    [
        ("lasso", (60, 6), {}),
        pytest.param("lasso", (12, 20), {"alpha": 0.4}, marks=pytest.mark.slow),
        pytest.param("ridge", (12, 20), {"scale": 0.3}, marks=pytest.mark.slow),
        pytest.param("elastic-net", (30, 6), {}, marks=pytest.mark.slow),
        pytest.param("horseshoe", (10, 14), {"sigma": 2.0}, marks=pytest.mark.slow),
    ],
)
def test_the_fast_samplers_agree_with_nuts(prior, shape, strength):
    x, y = simulate(*shape)

    def draws(sampler):
        posterior = priorlens.fit(x, y, prior, sampler=sampler, draws=2500, seed=0, **strength).posterior
        assert posterior.smallest_ess > 400
        width = np.log(posterior.parameters["sigma"] * posterior.scale)
        return np.dstack(
            [posterior.coef, np.abs(posterior.coef), posterior.intercept, np.log(posterior.parameters["sigma"]), width]
        )

    assert z_between(draws("auto"), draws("nuts")) < 4


@pytest.mark.parametrize(("prior", "family"), [("ridge", stats.norm), ("lasso", stats.laplace)])
def test_the_users_pymc_model_is_the_documented_one(prior, family):
    x, y = simulate(25, 3)
    model = point_fit(x, y, prior).pymc_model()
    w, sigma, tau, level = np.array([0.3, -0.7, 0.1]), 1.2, 0.6, 4.0
    point = {"w": w, "log_sigma": np.log(sigma), "scale_log__": np.log(tau), "centred_intercept": np.array(level)}
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    expected = stats.norm.logpdf(y, level + z @ w, sigma).sum() + family.logpdf(w, 0, sigma * tau).sum()
    expected += stats.halfcauchy.logpdf(tau, scale=3**-0.5)
    assert model.compile_logp(jacobian=False, mode="FAST_COMPILE")(point) == pytest.approx(expected)
    assert {"coef", "intercept", "sigma", "scale", "y"} <= set(model.named_vars)
