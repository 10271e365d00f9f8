"""Targets with no noise. The suite turns NumPy's warnings into errors."""

import numpy as np
import pandas as pd
import pytest

import priorlens


@pytest.mark.parametrize(
    ("target", "slopes"), [("exp(a)", [1, 0]), pytest.param("2.0 ** k", [0, np.log(2)], marks=pytest.mark.slow)]
)
def test_an_exact_exponential_is_found_on_the_log_scale(target, slopes, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=100), "k": rng.integers(0, 8, 100)})
    with pytest.warns(priorlens.PriorlensWarning, match="no noise"):
        found = priorlens.study(x, x.eval(target).rename("y"))
    assert found.best.likelihood == "log-normal" and not found.best.ordered
    np.testing.assert_allclose(found.best.point.coef, slopes, atol=1e-12)
    assert "it leaves no noise" in found.report(tmp_path / "report.html").read_text(encoding="utf-8")
