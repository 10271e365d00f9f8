import io
import sys

import numpy as np
import pytest

import priorlens
from priorlens.api import fitting, progress
from support import simulate


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    return now


def work(clock, seconds, steps=100):
    with progress.progress_display() as job:
        for step in range(steps):
            job("Lasso")("sampling", step / steps)
            clock[0] += seconds / steps


def test_a_log_gets_nothing_for_short_work_and_few_lines_for_long(clock, capsys):
    work(clock, 20)
    assert capsys.readouterr().err == ""
    work(clock, 100)
    assert capsys.readouterr().err.splitlines() == [f"Lasso: sampling: about {left} s left" for left in (69, 38, 7)]


def test_a_slow_stage_says_so_within_seconds(clock, capsys):
    work(clock, 7200, steps=3600)
    assert capsys.readouterr().err.startswith('The stage "Lasso: sampling" may take about 2.0 hours.')


def test_a_terminal_gets_a_bar_only_for_work_that_takes_a_while(clock, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    work(clock, 1)
    assert terminal.getvalue() == ""
    work(clock, 10)
    assert "Lasso: sampling" in terminal.getvalue() and "left" in terminal.getvalue()


def test_a_huge_fit_says_so_before_it_starts(monkeypatch, capsys):
    priorlens.fit(*simulate(100, 5))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(fitting, "fit_dataset", lambda *given: sys.exit())
    x = np.random.default_rng(0).normal(size=(1500, 2000))
    with pytest.raises(SystemExit):
        priorlens.fit(x, x[:, 0], "horseshoe")
    assert "At this size the work may take about" in capsys.readouterr().err


@pytest.mark.parametrize("stream", [None, object(), io.StringIO()])
def test_work_goes_on_without_a_usable_standard_error(stream, clock, monkeypatch):
    getattr(stream, "close", int)()
    monkeypatch.setattr(sys, "stderr", stream)
    work(clock, 1000)
    assert clock[0] == 1000
