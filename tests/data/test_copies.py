import dask.array as da
import numpy as np
import pytest

import priorlens
from priorlens.data.copies import find_copies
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
