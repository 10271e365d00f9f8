"""Targets with no noise. The suite turns NumPy's warnings into errors."""

import numpy as np
import pandas as pd
import pytest

import priorlens


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "likelihood", "drivers"),
    [("exp(a)", "log-normal", {"a": "higher"}), ("a + 2 * k", "normal", {"k": "higher", "a": "higher"})],
)
def test_an_exact_function_is_found_and_said_to_be_one(target, likelihood, drivers, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=100), "k": rng.integers(0, 8, 100)})
    with pytest.warns(priorlens.PriorlensWarning, match="no noise"):
        found = priorlens.study(x, x.eval(target).rename("y"))
    assert (found.best.likelihood, found.drivers) == (likelihood, drivers)
    assert found.best.summary()["mean"]["a"] == pytest.approx(1, abs=1e-4)
    assert "no noise" in found.report(tmp_path / "report.html").read_text(encoding="utf-8")
