"""Each likelihood with each prior, and with groups."""

import numpy as np
import pytest

import priorlens
from ranks import model_ranks, p_values
from support import noisy, z_between

pytestmark = pytest.mark.slow

ROW_WISE = ["student-t", "poisson", "negative-binomial"]
DEPENDENT = [
    ("normal", "group"),
    ("log-normal", "ordered"),
    ("logistic", "group"),
    *((each, "group") for each in ROW_WISE),
]


def fitted(likelihood, dependence, prior, shape=(120, 4), **keywords):
    x, y, group = noisy(likelihood, *shape, groups=8 * (dependence == "group"))
    keywords |= {"group": {"group": group}, "ordered": {"ordered": True}, "": {}}[dependence]
    return priorlens.fit(x, y, prior, likelihood=likelihood, **keywords), x


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net", "horseshoe"])
@pytest.mark.parametrize(("likelihood", "dependence"), DEPENDENT)
@pytest.mark.filterwarnings("ignore:The rows have no")
def test_it_converges_is_verified_and_opens_again(likelihood, dependence, prior, tmp_path):
    fit, x = fitted(likelihood, dependence, prior)
    assert fit.converged and (prior == "horseshoe" or fit.verify().agrees)
    again = priorlens.load(fit.verified().save(tmp_path / "fit.nc"))
    known = {"group": np.arange(5)} if dependence == "group" else {}
    np.testing.assert_allclose(again.predict(x[:5], **known), fit.predict(x[:5], **known))
    assert set(again.idata.posterior) == {"coef", "intercept", "scale", *fit.point.parameters}


@pytest.mark.parametrize(("likelihood", "dependence"), [("normal", "group"), ("student-t", ""), ("poisson", "group")])
@pytest.mark.parametrize("keywords", [{"alpha": 0.03}, {"alpha": "cv"}], ids=str)
@pytest.mark.filterwarnings("ignore:Cross-validation's optimum", "ignore:Sampling did not converge")
def test_wide_tables_are_verified(likelihood, dependence, keywords):
    fit, _ = fitted(likelihood, dependence, "lasso", (30, 70), max_thin=8, **keywords)
    assert fit.verify().agrees and 0 < np.count_nonzero(fit.point.coef) <= 30


@pytest.mark.filterwarnings("ignore:Sampling did not converge")
@pytest.mark.parametrize(
    ("likelihood", "dependence", "prior", "keywords"),
    [
        ("normal", "group", "lasso", {"unpenalized": [1], "precisions": np.linspace(0.2, 3, 120)}),
        ("log-normal", "ordered", "lasso", {"alpha": 0.02, "precisions": np.linspace(0.2, 3, 120)}),
        ("student-t", "group", "lasso", {"alpha": 0.02, "precisions": np.linspace(0.2, 3, 120)}),
        ("student-t", "", "elastic-net", {"scale": 0.3}),
        (
            "negative-binomial",
            "group",
            "ridge",
            {"offset": np.linspace(-0.5, 0.5, 120), "weights": 1 + np.arange(120) % 2},
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_draws_agree_with_nuts(likelihood, dependence, prior, keywords):
    fits = [fitted(likelihood, dependence, prior, sampler=each, draws=2000, **keywords)[0] for each in ("auto", "nuts")]
    draws = [
        np.dstack([fit.posterior.coef, fit.posterior.intercept, *fit.posterior.parameters.values()]) for fit in fits
    ]
    assert fits[0].converged and z_between(*map(np.arcsinh, draws)) < 4.5


@pytest.mark.parametrize(
    ("likelihood", "shape", "dependence"),
    [
        ("normal", "tall", "ordered"),
        ("normal", "wide", "group"),
        ("student-t", "tall", "group"),
        ("student-t", "wide", ""),
        ("poisson", "tall", ""),
        ("negative-binomial", "tall", "group"),
    ],
)
def test_ranks_are_uniform(likelihood, shape, dependence):
    assert p_values(model_ranks(likelihood, "lasso", shape, 80, dependence)).min() > 1e-3


@pytest.mark.parametrize(("likelihood", "dependence"), [*DEPENDENT[:3], ("student-t", ""), ("negative-binomial", "")])
def test_the_report_leaves_nothing_out(likelihood, dependence, tmp_path):
    page = fitted(likelihood, dependence, "lasso")[0].report(tmp_path / "report.html").read_text()
    assert "Not shown" not in page and "The check passed" in page and "clearly not" not in page
