import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from priorlens.samplers.diagnostics import diagnose

AXES = {"chain_axis": 0, "draw_axis": 1}


@pytest.mark.parametrize("memory", [0.0, 0.6, 0.97, -0.4])
@pytest.mark.parametrize("length", [400, 333])
def test_diagnostics_are_arvizs(memory, length):
    draws = np.exp(lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, length, 40)), axis=1))
    draws[0, :, :5] *= 2
    found = diagnose(draws)
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws, **AXES), rtol=1e-4)
    np.testing.assert_allclose(found.ess, array_stats.ess(draws, **AXES), rtol=0.01)
    if length % 2 == 0:
        expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **AXES)
        np.testing.assert_allclose(found.ess_tail, expected, rtol=0.01)


def test_one_drifting_chain_or_one_stuck_chain_is_caught():
    noise = np.random.default_rng(0).normal(size=(4, 1000, 1))
    assert diagnose(noise[:1] + np.linspace(0, 2, 1000)[:, None]).r_hat[0] > 1.05
    noise[0] = 0.0
    assert diagnose(noise).r_hat[0] > 1.05


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_tied_draws_share_their_average_rank(share):
    rng = np.random.default_rng(0)
    draws = np.where(rng.random((4, 500, 10)) < share, 0.0, rng.normal(size=(4, 500, 10)))
    found = diagnose(draws)
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws, **AXES), rtol=1e-4)
    np.testing.assert_allclose(found.ess, array_stats.ess(draws, **AXES), rtol=0.01)
