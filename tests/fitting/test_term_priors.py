"""Priors on single terms and penalty factors: against quadrature, scikit-learn, PyMC and ArviZ."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import log_expit, softmax
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import priorlens
from priorlens import InputError
from priorlens.data.term_options import TermPrior
from support import noisy, point_fit, simulate, z_between, z_score

OWN = {"x0": stats.norm(0.2, 0.05), "x2": stats.laplace(0.05, 0.02)}


def moments_agree(draws, grid, log_density):
    weights = softmax(log_density)
    mean = np.sum(weights * grid)
    return max(z_score(draws, mean), z_score((draws - mean) ** 2, np.sum(weights * (grid - mean) ** 2))) < 4


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize("own", [stats.norm(-0.5, 0.4), stats.laplace(-0.5, 0.2)], ids=["normal", "laplace"])
def test_under_normal_noise_the_posterior_is_that_of_quadrature(prior, own):
    x, y = simulate(12, 2, correlation=0.8)
    fit = priorlens.fit(x, y, prior, scale=0.5, standardize=False, term_priors={"x0": own})
    beta, w, sigma = np.meshgrid(np.linspace(-3, 3, 241), np.linspace(-3, 3, 161), np.geomspace(0.3, 12, 60))
    centred = np.column_stack([x, y]) - [*x.mean(axis=0), y.mean()]
    points = np.stack([beta, w, -np.ones_like(w)], axis=-1)
    rss = np.sum(points @ (centred.T @ centred) * points, axis=-1)
    shared = (stats.norm if prior == "ridge" else stats.laplace)(0, 0.5 * sigma)
    log_density = -11 * np.log(sigma) - rss / (2 * sigma**2) + own.logpdf(beta) + shared.logpdf(w)
    coef = fit.posterior.coef
    assert moments_agree(coef[..., 0], beta, log_density) and moments_agree(coef[..., 1], w, log_density)
    assert moments_agree(np.log(fit.posterior.parameters["sigma"]), np.log(sigma), log_density)


@pytest.mark.parametrize("prior", ["lasso", "additive"])
@pytest.mark.parametrize("own", [stats.norm(-1, 0.7), stats.laplace(-1, 0.5)], ids=["normal", "laplace"])
def test_a_term_that_separates_the_classes_has_the_posterior_of_quadrature(prior, own):
    arm, y = np.repeat([0, 1], 15), np.append(np.arange(15) < 6, np.zeros(15))
    fit = priorlens.fit(pd.DataFrame({"arm": np.array(["A", "B"])[arm]}), y, prior, term_priors={"arm[B]": own})
    beta, level = np.meshgrid(np.linspace(-12, 4, 401), np.linspace(-5, 4, 201))
    log_density = 6 * log_expit(level) + 9 * log_expit(-level) + 15 * log_expit(-level - beta) + own.logpdf(beta)
    assert fit.converged and moments_agree(fit.posterior.coef[..., 0], beta, log_density)


@pytest.mark.parametrize(
    ("shape", "prior", "options"),
    [
        ((400, 90), "lasso", {}),
        ((25, 40), "horseshoe", {}),
        ((25, 40), "ridge", {}),
        ((60, 4), "lasso", {"group": np.arange(60) % 6}),
        ((60, 4), "ridge", {"ordered": True}),
        ((60, 4), "additive", {}),
        ((60, 4), "lasso", {"likelihood": "student-t"}),
    ],
)
@pytest.mark.slow
def test_in_every_kernel_a_prior_reweights_the_flat_fit(shape, prior, options):
    """The flat fit's draws, weighted by the prior's density, are draws under that prior."""
    x, y = simulate(*shape)
    x[:, 0] = x[:, 0] > np.median(x[:, 0])
    flat = {"term_priors": {"x0": stats.norm(0, 1e4)}} if prior == "additive" else {"unpenalized": ["x0"]}
    coef = priorlens.fit(x, y, prior, **flat, **options).posterior.coef[..., :2]
    own = stats.laplace(coef[..., 0].mean() - coef[..., 0].std(), coef[..., 0].std())
    weights = own.pdf(coef[..., :1]) / own.pdf(coef[..., :1]).mean()
    mean = np.mean(weights * coef, axis=(0, 1))
    found = priorlens.fit(x, y, prior, term_priors={"x0": own}, **options).posterior.coef[..., :2]
    assert z_between(found, mean + weights * (coef - mean)) < 4 < z_between(found, coef)


@pytest.mark.parametrize(
    ("likelihood", "prior", "options"),
    [
        ("normal", "lasso", {}),
        ("normal", "ridge", {"alpha": 0}),
        ("normal", "elastic-net", {"ordered": True}),
        ("log-normal", "additive", {}),
        ("logistic", "ridge", {}),
        ("student-t", "lasso", {}),
        ("negative-binomial", "lasso", {"group": np.arange(120) % 5}),
    ],
)
@pytest.mark.slow
def test_the_check_agrees_with_a_laplace_term_resting_on_its_mean(likelihood, prior, options):
    x, y, _ = noisy(likelihood)
    own = OWN | {"x2": stats.laplace(0.05, 0.005)}
    fit = point_fit(x, y, prior, likelihood=likelihood, term_priors=own, penalty_factors={"x1": 0.5}, **options)
    check = fit.verify()
    assert check.agrees and check.pymc["x2"] == check.solver["x2"] == 0.05


def test_a_normal_prior_is_ridge_towards_its_mean():
    x, y = simulate(30, 3)
    options = {"standardize": False, "sigma": 2.0, "term_priors": {"x1": stats.norm(3, 0.1)}}
    centred, precision = x - x.mean(axis=0), np.diag([5, 400, 5])
    expected = np.linalg.solve(centred.T @ centred + precision, centred.T @ y + precision @ [0, 3, 0])
    np.testing.assert_allclose(point_fit(x, y, "ridge", alpha=5, **options).point.coef, expected, rtol=1e-10)
    np.testing.assert_allclose(priorlens.path(x, y, "ridge", [5], **options).coef[0], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("prior", "alpha", "power", "model"),
    [
        ("lasso", 0.1, 1, Lasso(0.1, tol=1e-14)),
        ("ridge", 30, 0.5, Ridge(30)),
        ("ridge", 30, 0.5, LogisticRegression(alpha=30, tol=1e-12, solver="newton-cholesky")),
    ],
)
def test_factors_are_scikit_learn_on_rescaled_columns(prior, alpha, power, model):
    (x, y), factors = simulate(80, 4), np.array([0.25, 1, 9, 1])
    y = y > 5.5 if isinstance(model, LogisticRegression) else y
    divisors = x.std(axis=0) * factors**power
    expected, options = model.fit(x / divisors, y).coef_.ravel() / divisors, {"penalty_factors": {"x0": 0.25, 2: 9}}
    np.testing.assert_allclose(point_fit(x, y, prior, alpha=alpha, **options).point.coef, expected, atol=1e-8)
    np.testing.assert_allclose(priorlens.path(x, y, prior, [alpha], **options).coef[0], expected, atol=1e-8)


def test_a_factor_of_zero_is_unpenalised_and_a_baseline_has_the_opposite_effect():
    x, y = simulate(40, 2)
    table = pd.DataFrame({"a": x[:, 0], "arm": np.where(x[:, 1] > 2, "B", "A")})
    for one, other in [
        ({"penalty_factors": {"a": 0}}, {"unpenalized": ["a"]}),
        ({"term_priors": {"arm[A]": stats.norm(1, 0.2)}}, {"term_priors": {"arm": "normal(-1, 0.2)"}}),
    ]:
        assert point_fit(table, y, "lasso", **one).summary().equals(point_fit(table, y, "lasso", **other).summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term_priors": {"x9": stats.norm()}}, 'no term "x9"'),
        ({"term_priors": {"x1": stats.t(3)}}, '"x1" is a t distribution'),
        ({"term_priors": {"x1": stats.norm(0, -1)}}, 'scale of the prior of "x1" must be a positive'),
        ({"term_priors": {"x1": stats.norm(np.nan, 1)}}, 'mean of the prior of "x1"'),
        ({"term_priors": {"x1": 0.5}}, 'prior of "x1" must be such as'),
        ({"term_priors": {"x1": "normal(__import__('os'), 1)"}}, "must be written as"),
        ({"term_priors": {"x1": stats.norm()}, "unpenalized": ["x1"]}, '"x1" is given more than one'),
        ({"term_priors": {"x1": stats.norm()}, "prior": "spike-slab"}, "takes no term_priors"),
        ({"penalty_factors": {"x1": -1}}, 'penalty factor of "x1" must be zero or a positive'),
        ({"penalty_factors": [1, 2]}, "must be a dict"),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        priorlens.fit(*simulate(20, 2), **options)


@given(st.sampled_from(["normal", "laplace"]), st.floats(-1e9, 1e9), st.floats(1e-9, 1e9))
def test_a_prior_reads_back_as_it_is_written(family, mean, scale):
    found = TermPrior.of("x", str(TermPrior(family, mean, scale)))
    assert found.family == family and found[1:] == pytest.approx((mean, scale), rel=1e-11)


def test_a_saved_fit_keeps_them(tmp_path):
    fit = point_fit(*simulate(40, 3), "lasso", term_priors=OWN, penalty_factors={"x1": 2})
    loaded = priorlens.load(fit.save(tmp_path / "fit.nc"))
    np.testing.assert_equal(vars(loaded.layout), vars(fit.layout))
    assert loaded.summary().equals(fit.summary())


@pytest.mark.slow
def test_through_dask_they_give_the_same_fit():
    import dask.dataframe as dd

    x, y, _ = noisy("logistic", 24_000)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    own = {"x0": stats.norm(0.3, 0.01), "x2": stats.laplace(0.05, 0.01)}
    whole = priorlens.fit(table.drop(columns="y"), y, term_priors=own)
    parts = priorlens.fit(dd.from_pandas(table, npartitions=2), "y", term_priors=own)
    assert z_between(whole.posterior.coef, parts.posterior.coef) < 4 and parts.verify().agrees


def test_a_large_factor_on_one_term_leaves_the_prior_of_the_others_alone():
    x, y = simulate(80, 6)
    shrunk = priorlens.fit(x, y, "ridge", penalty_factors={"x5": 1e8}).trained("test").training.scale_prior.tau
    without = priorlens.fit(x[:, :5], y, "ridge").trained("test").training.scale_prior.tau
    assert shrunk.outsized == 0 and shrunk.cauchy == pytest.approx(without.cauchy, rel=1e-3)


def test_a_flat_shared_prior_and_a_fixed_sigma_go_with_a_terms_own_prior():
    x, y = simulate(60, 3)
    fit = priorlens.fit(x, y, alpha=0, sigma=1.0, term_priors={"x0": stats.laplace(0, 1)})
    assert fit.converged and np.isfinite(fit.summary()["mean"]).all()


def test_a_number_that_is_both_a_name_and_another_position_is_refused():
    x, y = simulate(40, 3)
    with pytest.raises(InputError, match='0 could be the column of that name, or "2"'):
        priorlens.fit(pd.DataFrame(x, columns=[2, 1, 0]), y, penalty_factors={0: 2})


def test_a_factor_does_not_turn_dates_into_labels():
    x, y = simulate(40, 2)
    table = pd.DataFrame(x, columns=["a", "b"]).assign(day=pd.date_range("2020", periods=40).astype(str))
    with pytest.raises(InputError, match='"day" is not in the model'):
        priorlens.fit(table, y, penalty_factors={"day": 2})


def test_a_treatment_without_an_event_is_named_under_a_wide_prior():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"treated": np.arange(300) % 2, "age": rng.normal(size=300)})
    y = (rng.random(300) < 0.25) & (table["treated"] == 0)
    found = priorlens.study(table, y, priors=["ridge"], best="ridge", term_priors={"treated": stats.norm(0, 20)})
    assert found.drivers == {"treated": "lower"}
