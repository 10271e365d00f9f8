import errno
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from priorlens import InputError
from priorlens.writing import staged, write_file


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_leaves_earlier_files_whole(tmp_path, failure, raised):
    (tmp_path / "a").write_text("old")
    with pytest.raises(raised), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        raise failure
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_nothing_is_replaced_if_one_name_is_taken_by_a_folder(tmp_path):
    (tmp_path / "a").write_text("old")
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="is a folder"), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        (scratch / "b").write_text("new")
    assert (tmp_path / "a").read_text() == "old"


WRITER = """
import pathlib, signal, sys, time
from priorlens.writing import staged

number, when = int(sys.argv[1]), sys.argv[2]
signal.signal(number, signal.SIG_DFL)
move = pathlib.Path.replace
pathlib.Path.replace = lambda *paths: (move(*paths), signal.raise_signal(number))
with staged(pathlib.Path()) as scratch:
    for name in "ab":
        (scratch / name).write_text("new")
    if when == "writing":
        signal.raise_signal(number)
        time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(("when", "left"), [("writing", "old"), ("moving", "new")])
def test_a_termination_leaves_the_files_of_one_run_and_no_folder(tmp_path, number, when, left):
    for name in "ab":
        (tmp_path / name).write_text("old")
    done = subprocess.run([sys.executable, "-c", WRITER, str(int(number)), when], cwd=tmp_path, timeout=30)
    assert done.returncode == -number
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": left, "b": left}


def test_a_program_keeps_its_own_signal_handlers_and_may_write_from_any_thread(tmp_path):
    def handler(number, frame):
        pass

    before = signal.signal(signal.SIGHUP, handler), signal.getsignal(signal.SIGTERM)
    try:
        with staged(tmp_path):
            assert signal.getsignal(signal.SIGHUP) is handler
        assert (signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGTERM)) == (handler, before[1])
    finally:
        signal.signal(signal.SIGHUP, before[0])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(write_file, tmp_path / "a", b"new").result().read_bytes() == b"new"
