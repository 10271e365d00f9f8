import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import priorlens
from priorlens.findings.analysis import analyse
from priorlens.findings.sentences import findings


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(["a", "b", "c"], 300)})
    return table.assign(y=5 * table["x"] + table["g"].map({"a": -1, "b": 0, "c": 1}) + 0.3 * rng.normal(size=300))


def test_contrasts_are_the_classical_deviations_where_single_levels_say_nothing(table):
    fit = priorlens.fit(table[["x", "g"]], table["y"], "ridge")
    counts = table["g"].value_counts().sort_index().to_numpy()
    classical = smf.ols("y ~ 0 + g + x", table).fit().t_test(np.column_stack([np.eye(3) - counts / 300, np.zeros(3)]))
    np.testing.assert_allclose(fit.contrasts()[["lower", "upper"]], classical.conf_int(0.1), atol=0.005)
    np.testing.assert_array_equal(fit.contrasts()["rows"], counts)
    assert fit.summary()["lower"]["g[c]"] < 0
    analysis = analyse([fit.trained("study")])
    assert "higher with x, and differs by g" in findings(analysis)[0].text
    assert analysis.drivers.effects == {"x": "higher", "g[c]": "higher", "g[a]": "lower"}


def test_one_row_may_be_a_series(table):
    fit = priorlens.fit(table[["x", "g"]], table["y"], "ridge")
    pd.testing.assert_frame_equal(fit.predict(table.iloc[7]), fit.predict(table.iloc[[7]]), check_index_type=False)


def test_the_elastic_nets_path_reaches_least_squares_in_any_units(table):
    path = priorlens.path(table[["x"]], 1e6 * table["y"], "elastic-net")
    assert path.coef[-1, 0] == pytest.approx(1e6 * np.polyfit(table["x"], table["y"], 1)[0], rel=0.01)
