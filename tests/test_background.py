import os
import select
import signal
import subprocess
import sys
import time
from threading import Lock

import pytest

from priorlens.background import worker_process


@pytest.mark.filterwarnings("error")
def test_calls_are_made_in_a_worker_that_prints_nothing_and_ends_with_the_block(capfd, tmp_path):
    with worker_process() as executor:
        noise = [executor.submit(os.write, descriptor, b"noise") for descriptor in (1, 2)]
        assert executor.submit(lambda: "ü" * 1_000_000).result() == "ü" * 1_000_000
        assert [task.result() for task in noise] == [5, 5]
        worker = executor.submit(os.getpid).result()
        # Nobody asks for these.
        executor.submit(time.sleep, 60)
        executor.submit(len, bytes(1_000_000))
        executor.submit((tmp_path / "done").touch)
    assert worker != os.getpid() and not (tmp_path / "done").exists()
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@pytest.mark.filterwarnings("error")
def test_whatever_the_worker_cannot_do_is_done_by_the_caller(capfd):
    caller, lock = os.getpid(), Lock()
    with worker_process() as executor:
        with pytest.raises(ValueError, match="invalid literal"):
            executor.submit(int, "x").result()
        assert executor.submit(lambda: (lock.locked(), os.getpid())).result() == (False, caller)  # it cannot be copied
        assert executor.submit(os.getpid).result() != caller
        assert executor.submit(lambda: os.getpid() == caller or os._exit(1)).result()
        assert executor.submit(os.getpid).result() == caller
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_the_worker_keeps_what_it_has_loaded_however_large():
    def load():
        sys.ballast = b"x" * 350_000_000  # past loky's limit for a leak, which it checks once a second
        time.sleep(1.1)

    with worker_process() as executor:
        executor.submit(load)
        assert executor.submit(lambda: hasattr(sys, "ballast")).result()


def test_without_semaphores_there_is_no_worker(monkeypatch):
    def refuse(*_, **__):
        raise OSError("Function not implemented")

    monkeypatch.setattr("joblib.externals.loky.ProcessPoolExecutor", refuse)
    with worker_process() as executor:
        assert executor.submit(os.getpid).result() == os.getpid()


def test_the_worker_imports_nothing_from_the_working_folder(monkeypatch, tmp_path):
    (tmp_path / "joblib.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(tmp_path)
    with worker_process() as executor:
        assert executor.submit(os.getpid).result() != os.getpid()
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)], ids=["kill", "ctrl-c"]
)
def test_the_worker_ends_silently_in_the_middle_of_a_call_when_its_parent_is_stopped(tmp_path, send, number):
    # The worker holds a named pipe open for as long as it lives.
    os.mkfifo(tmp_path / "alive")
    script = """
import contextlib, signal, time
from priorlens.background import worker_process
signal.signal(signal.SIGINT, signal.default_int_handler)
with contextlib.suppress(KeyboardInterrupt), worker_process() as executor:
    executor.submit(lambda: (open("alive", "w"), time.sleep(20))).result()
"""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **options) as parent:
        with (tmp_path / "alive").open() as alive:
            send(parent.pid, number)
            assert select.select([alive], [], [], 10)[0]
        assert parent.communicate(timeout=10)[0] == b""


@pytest.mark.slow
def test_the_command_writes_the_same_with_a_worker_as_without(run, tmp_path):
    subprocess.run([sys.executable, "-m", "priorlens", "fit", "--out", "with"], check=True, capture_output=True)
    run("fit", "--out", "without")
    for name in ("summary.json", "lasso.nc", "report.html"):
        assert (tmp_path / "with" / name).read_bytes() == (tmp_path / "without" / name).read_bytes()
