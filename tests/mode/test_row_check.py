"""Faults planted in the steps that PyMC and the solver share. Their agreement cannot show these; the rows must."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from priorlens.data import rows
from priorlens.fitting import gaussian
from priorlens.numerics import design, factor
from support import point_fit, simulate


def after(monkeypatch, owner, name, spoil):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: spoil(sound(*given, **named)))


def rows_lost(monkeypatch):
    monkeypatch.setattr(rows, "factorise", lambda x, y, w, cores: factor.factorise(x[1:], y[1:], w[1:], cores))


def weights_ignored(monkeypatch):
    monkeypatch.setattr(rows, "factorise", lambda x, y, w, cores: factor.factorise(x, y, None, cores))


def mean_shifted(monkeypatch):
    after(monkeypatch, rows, "factorise", lambda made: replace(made, mean=made.mean + 1e-5))


def target_doubled(monkeypatch):
    def spoil(made):
        return replace(made, problem=replace(made.problem, b=2 * made.problem.b))

    after(monkeypatch, gaussian, "build_design", spoil)


def sd_of_a_sample(monkeypatch):
    sd = factor.Factor.sd.func
    monkeypatch.setattr(factor.Factor, "sd", property(lambda self: sd(self) * (1 + 0.5 / self.weight)))


def coefficients_stretched(monkeypatch):
    after(monkeypatch, design.Design, "to_user", lambda made: made._replace(coef=made.coef * (1 + 1e-5)))


def intercept_shifted(monkeypatch):
    after(monkeypatch, design.Design, "to_user", lambda made: made._replace(intercept=made.intercept + 1e-5))


FAULTS = [
    rows_lost,
    weights_ignored,
    mean_shifted,
    target_doubled,
    sd_of_a_sample,
    coefficients_stretched,
    intercept_shifted,
]


@pytest.mark.parametrize("plant", FAULTS, ids=lambda plant: plant.__name__)
@pytest.mark.parametrize(("prior", "alpha"), [("ridge", 20.0), ("lasso", 0.2)])
@pytest.mark.parametrize("held_in", [np.asarray, lambda values: da.from_array(values, 40)], ids=["memory", "dask"])
def test_a_fault_in_a_shared_step_fails_the_check(plant, prior, alpha, held_in, monkeypatch):
    x, y = simulate(120, 5)
    plant(monkeypatch)
    check = point_fit(held_in(x), held_in(y), prior, alpha=alpha, precisions=1 + np.arange(120) % 3).verify()
    assert check.max_error < 1e-8 and not check.agrees and "on the rows themselves" in check.failures


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic-net"])
@pytest.mark.parametrize("shape", [(5000, 6), (25, 60)])
@pytest.mark.parametrize(
    "layout", [{}, {"standardize": False}, {"intercept": False}, {"unpenalized": [1]}, {"alpha": 0.1}], ids=str
)
@pytest.mark.slow
def test_a_sound_fit_passes_on_its_rows(prior, shape, layout):
    x, y = simulate(*shape)
    counts, precisions = np.random.default_rng(0).uniform(1, 3, (2, len(y)))
    fit = point_fit(x + 1e3 * layout.get("intercept", 1), y, prior, weights=counts, precisions=precisions, **layout)
    assert fit.verify().agrees and fit.verify().row_violation < 1e-10 and not fit.verify().caution


def test_nearly_dependent_columns_are_named():
    x, y = simulate(60, 3)
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    frame["twin"] = frame["b"] + 1e-9 * np.random.default_rng(1).normal(size=60)
    check = point_fit(frame, y, "ridge", alpha=0).verify()
    assert check.ill_conditioned == ("b", "twin") and "too ill-conditioned" in repr(check)
    assert not point_fit(frame, y, "ridge", alpha=1).verify().caution
