import os
import select
import subprocess
import sys
import time
from functools import partial
from threading import Lock

import pytest

from priorlens.background import second_process


def test_work_is_done_elsewhere_and_what_it_prints_is_no_answer():
    with second_process() as aside:
        answers = [aside(work) for work in (os.getpid, partial(os.write, 1, b"noise"), lambda: "ü" * 1_000_000)]
        assert answers[2]() == "ü" * 1_000_000 and answers[1]() == 5
        other = answers[0]()
    assert other != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(other, 0)


def test_an_error_is_met_by_the_caller_and_later_work_is_still_done():
    with second_process() as aside:
        failing, later = aside(partial(int, "x")), aside(os.getpid)
        with pytest.raises(ValueError, match="invalid literal"):
            failing()
        assert later() == os.getpid()


def test_work_that_cannot_be_copied_is_done_by_the_caller():
    lock = Lock()
    with second_process() as aside:
        assert aside(lambda: (lock.locked(), os.getpid()))() == (False, os.getpid())
        assert aside(os.getpid)() != os.getpid()


def test_leaving_does_not_wait_for_work_that_nobody_wants(tmp_path):
    with second_process() as aside:
        for work in (partial(time.sleep, 60), partial(len, bytes(1_000_000)), (tmp_path / "done").touch):
            aside(work)
    assert not (tmp_path / "done").exists()


def test_it_ends_in_the_middle_of_its_work_if_the_first_process_is_terminated(tmp_path):
    # The second process holds a named pipe open for as long as it lives.
    os.mkfifo(tmp_path / "alive")
    script = """
import time
from priorlens.background import second_process
with second_process() as aside:
    aside(lambda: (open("alive", "w"), time.sleep(20)))()
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as first, (tmp_path / "alive").open() as alive:
        first.terminate()
        assert select.select([alive], [], [], 10)[0]


@pytest.mark.slow
def test_the_command_writes_the_same_with_a_second_process_as_without(run, tmp_path):
    subprocess.run([sys.executable, "-m", "priorlens", "fit", "--out", "with"], check=True, capture_output=True)
    run("fit", "--out", "without")
    for name in ("summary.json", "lasso.nc", "report.html"):
        assert (tmp_path / "with" / name).read_bytes() == (tmp_path / "without" / name).read_bytes()
