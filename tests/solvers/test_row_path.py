"""The compiled path, against the solver that takes one penalty at a time."""

import numpy as np
import pytest

import priorlens
from priorlens.solvers import proximal_newton
from support import simulate


@pytest.mark.parametrize("likelihood", ["logistic", pytest.param("poisson", marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(400, 12), (40, 150)])
def test_it_gives_the_reference_solvers_path(likelihood, shape, monkeypatch):
    (x, level), rng = simulate(*shape), np.random.default_rng(0)
    x[:, -1] = x[:, 0]
    y = level > level.mean() if likelihood == "logistic" else rng.poisson(np.exp(level / level.std()))
    keywords = {"likelihood": likelihood, "weights": rng.integers(1, 4, len(y)), "unpenalized": [3]}
    followed, honest = [], proximal_newton.follow_path
    monkeypatch.setattr(proximal_newton, "follow_path", lambda *given: followed.append(honest(*given)) or followed[-1])
    quick = priorlens.path(x, y, **keywords)
    monkeypatch.setattr(proximal_newton, "LONG_PATH", np.inf)
    slow = priorlens.path(x, y, alphas=quick.alphas[9::10], **keywords)
    assert sum(followed) > 90 and slow.coef[-1].any() and not slow.coef[0].all()
    np.testing.assert_allclose(quick.coef[9::10], slow.coef, atol=1e-8 * np.abs(slow.coef).max())
    np.testing.assert_array_equal(quick.coef[9::10] == 0, slow.coef == 0)
