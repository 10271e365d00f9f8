"""Simulation-based calibration. The experiment of that name runs it for every sampler."""

import pytest

import priorlens
from priorlens.samplers import gibbs_tall, gibbs_wide
from ranks import p_values, ranks
from support import simulate

DATA_SETS = 100


@pytest.mark.parametrize(("shape", "sampler"), [("tall", gibbs_tall), ("wide", gibbs_wide)])
def test_ranks_are_uniform_until_sigmas_conditional_is_wrong(shape, sampler, monkeypatch):
    assert p_values(ranks("lasso", shape, DATA_SETS)).min() > 1e-3

    # A Gamma's shape halved once too often.
    honest = sampler.prepare
    monkeypatch.setattr(sampler, "prepare", lambda problem: honest(problem)._replace(dof=problem.dof / 2))
    assert p_values(ranks("lasso", shape, DATA_SETS)).min() < 1e-3


def test_a_sampler_that_breaks_down_gives_an_error_and_no_hang(monkeypatch):
    honest = gibbs_tall.prepare
    monkeypatch.setattr(gibbs_tall, "prepare", lambda problem: honest(problem)._replace(rss_offset=float("nan")))
    with pytest.raises(priorlens.InputError, match="broke down"):
        priorlens.fit(*simulate(20, 3), max_thin=1)
