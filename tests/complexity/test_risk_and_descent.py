import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

import priorlens
from support import simulate


def test_vapniks_bound():
    assert priorlens.vapnik_bound(2.0, 10, 100) == pytest.approx(2 / (1 - (0.1 + 0.2302585 + 0.0230259) ** 0.5))
    assert np.all(priorlens.vapnik_bound(1.0, [90, 100, 500], 100) == np.inf)


def test_each_ball_holds_the_constrained_optimum_which_is_ridge():
    x, y = simulate(40, 4)
    table = priorlens.structural_risk(x, y, [0.3, 1.0, 50.0], standardize=False)
    for radius, row in table.iterrows():
        ball = {"type": "ineq", "fun": lambda w, radius=radius: radius**2 - w @ w}
        best = minimize(lambda w: np.var(y - x @ w), np.zeros(4), constraints=ball, tol=1e-12)
        assert row["train_risk"] == pytest.approx(best.fun, rel=1e-6)
        np.testing.assert_allclose(Ridge(40 * row["gamma"]).fit(x, y).coef_, best.x, atol=1e-4)


@pytest.mark.parametrize("shape", [(40, 5), (15, 30)])
def test_weight_decay_converges_to_ridge(shape):
    x, y = simulate(*shape)
    found = priorlens.weight_decay(x, y, 0.3, standardize=False)
    assert found.converged and found.alpha == pytest.approx(0.3 * len(y))
    np.testing.assert_allclose(found.coef[-1], Ridge(found.alpha).fit(x, y).coef_, atol=1e-9)
    assert not priorlens.weight_decay(x, y, 0.3, steps=3).converged
    with pytest.raises(priorlens.InputError, match="diverges"):
        priorlens.weight_decay(x, y, 0.3, learning_rate=5)


def test_early_stopping_is_its_spectral_filter_and_stays_near_ridge():
    x, y = simulate(40, 30, noise=3)
    found = priorlens.early_stopping(x, y, standardize=False)
    u, s, vt = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    filters = 1 - (1 - found.learning_rate * s**2 / 40) ** found.steps[:, None]
    np.testing.assert_allclose(found.coef, filters * (u.T @ y / s) @ vt, atol=1e-8)
    assert np.abs(filters - s**2 / (s**2 + found.alphas[:, None])).max() < 0.25
    assert 0 < found.best < len(found.steps) - 1


def test_bias_and_variance_of_ridge_on_a_fixed_design():
    x = simulate(30, 6)[0]
    beta = np.arange(6.0) / 4
    hat = x @ np.linalg.solve(x.T @ x + 40 * np.eye(6), x.T)
    bias2, variance = np.mean((hat @ x @ beta - x @ beta) ** 2), 4 * np.sum(hat**2) / 30
    model = Ridge(40, fit_intercept=False)
    runs = [
        priorlens.bias_variance(model, lambda x: x @ beta, lambda rng, n: x, n=30, noise=2, repeats=40, seed=seed)
        for seed in range(30)
    ]
    for name, exact in (("bias2", bias2), ("variance", variance), ("test_error", bias2 + variance + 4)):
        values, errors = (np.array([getattr(run, key) for run in runs]) for key in (name, f"{name}_se"))
        assert abs(values.mean() - exact) < 4 * errors.mean() / np.sqrt(30)
        assert values.std(ddof=1) == pytest.approx(errors.mean(), rel=0.4)


@pytest.mark.slow
def test_the_parts_add_up_for_any_regressor_on_any_number_of_workers():
    def run(n_jobs):
        draw = lambda rng, n: rng.uniform(size=(n, 1))  # noqa: E731
        return priorlens.bias_variance(
            ExtraTreesRegressor(2, max_depth=2), lambda x: np.sin(6 * x), draw, n=40, noise=0.3, n_jobs=n_jobs
        )

    found = run(1)
    assert found.noise == pytest.approx(0.09) and found.bias2 > 5 * found.bias2_se
    assert abs(found.total - found.test_error) < 4 * np.linalg.norm(
        [found.bias2_se, found.variance_se, found.test_error_se]
    )
    np.testing.assert_array_equal(found.predictions, run(2).predictions)
