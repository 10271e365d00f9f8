import dask.array as da
import numpy as np
import pytest
from scipy.stats import ttest_ind

import priorlens
from priorlens.data.duplicates import find_copies
from priorlens.data.rows import Rows
from support import simulate

pytestmark = pytest.mark.filterwarnings("ignore:Repeated rows")
SHAPES = [(30, 28), (30, 29), (30, 30), (30, 60)]


def with_copies(x, y, count, digits=15):
    return np.vstack([x, x[:count]]), np.append(y, y[:count].round(digits))


@pytest.mark.parametrize("prior", ["ridge", "lasso"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("count", "digits"), [(1, 15), (5, 3), (5, 1), (30, 15)])
def test_copies_leave_the_noise_where_the_distinct_rows_put_it(prior, shape, count, digits):
    x, y = simulate(shape[0] + 400, shape[1])
    rows = shape[0]
    alone = priorlens.fit(x[:rows], y[:rows], prior)
    copied = priorlens.fit(*with_copies(x[:rows], y[:rows], count, digits), prior)
    assert 0.6 < copied.sigma / alone.sigma < 1.7
    predicted = copied.predict(x[rows:])
    assert np.mean((predicted["lower"] < y[rows:]) & (y[rows:] < predicted["upper"])) > 0.75


def test_rows_rounded_in_every_column_are_copies_too():
    x, y = simulate(30, 60)
    rounded = priorlens.fit(np.vstack([x, x[:5].round(2)]), np.append(y, y[:5].round(2)), "ridge")
    assert rounded.sigma == pytest.approx(priorlens.fit(*with_copies(x, y, 5), "ridge").sigma, rel=0.1)


@pytest.mark.parametrize("held_in", [np.asarray, lambda values: da.from_array(values, 1000)], ids=["memory", "dask"])
def test_a_tall_table_of_few_distinct_rows_is_not_free_of_noise(held_in):
    x, y = simulate(20, 25)
    fit = priorlens.fit(held_in(np.tile(x, (200, 1))), held_in(np.tile(y, 200)), "ridge")
    assert fit.sigma == pytest.approx(priorlens.fit(x, y, "ridge", weights=np.full(20, 200)).sigma, rel=1e-6)
    assert fit.sigma > 0.5


def test_true_replicates_do_measure_the_noise():
    x, y = simulate(15, 40)
    replicated = np.tile(y, 4) + 0.3 * np.random.default_rng(1).normal(size=60)
    assert priorlens.fit(np.tile(x, (4, 1)), replicated, "ridge").sigma == pytest.approx(0.3, rel=0.25)


def test_ratings_that_repeat_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    x = np.eye(3)[rng.integers(3, size=300)]
    assert find_copies(Rows.plain(x, rng.integers(2, size=300).astype(float))) is None


def test_a_copy_never_scores_its_original():
    x, y = simulate(40, 60)
    alone, doubled = (priorlens.fit(*rows, "ridge") for rows in ((x, y), with_copies(x, y, 40)))
    rmse = [priorlens.held_out(fit).table["rmse"] for fit in (alone, doubled)]
    np.testing.assert_allclose(*rmse, rtol=0.1)
    chosen = [priorlens.select(*rows).table["cv"].min() for rows in ((x, y), with_copies(x, y, 40))]
    assert chosen[1] == pytest.approx(chosen[0], rel=0.05)


@pytest.mark.parametrize(
    "y",
    [
        [50.0, 52, 53, 51, 80, 81, 83, 84],
        [50.0, 50, 51, 49, 80, 81, 80, 79],
        [0.011, -0.024, 0.017, 0.002, 200.013, 199.981, 200.004, 199.992],
        [50.0, 53, 80, 82],
    ],
)
def test_replicates_that_look_like_roundings_give_the_t_interval(y):
    x = np.repeat([0.0, 1.0], len(y) // 2)
    expected = ttest_ind(y[len(y) // 2 :], y[: len(y) // 2]).confidence_interval(0.9)
    found = priorlens.fit(x, y, alpha=0, draws=10_000).summary().iloc[0]
    np.testing.assert_allclose(found[["lower", "upper"]], expected, atol=0.03 * (expected.high - expected.low))


@pytest.mark.parametrize("weight", [20, 2000])
def test_one_heavy_row_leaves_sigma_alone(weight):
    x, y = simulate(40, 30)
    heavy = priorlens.fit(x, y, "ridge", weights=np.append(weight, np.ones(39)))
    assert heavy.sigma == pytest.approx(priorlens.fit(x, y, "ridge").sigma, rel=0.2)


@pytest.mark.parametrize("mark", [np.arange(35) >= 30, np.arange(35.0) ** 1.1], ids=["batch", "serial"])
def test_copies_that_differ_in_one_cell_are_still_copies(mark):
    x, y = simulate(30, 60)
    more, target = with_copies(x, y, 5)
    assert priorlens.fit(np.column_stack([more, mark]), target).sigma > 0.6 * priorlens.fit(x, y).sigma


def test_copies_share_a_fold_however_many_rows_there_are():
    x, y = simulate(150, 30)
    alone, tiled = (priorlens.fit(*rows, "ridge") for rows in ((x, y), (np.tile(x, (5, 1)), np.tile(y, 5))))
    assert priorlens.held_out(tiled).table["rmse"]["cv"] > 0.95 * priorlens.held_out(alone).table["rmse"]["cv"]
