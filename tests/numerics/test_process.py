"""State that belongs to the whole process: BLAS's threads, and the cache of compiled code."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from threadpoolctl import threadpool_info

import priorlens
from priorlens.numerics.jit import source_digest
from priorlens.numerics.threads import serial_blas, set_blas_threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_the_first_fit_in_is_also_the_first_out():
    second_is_in, first_is_out = Event(), Event()

    def second():
        with serial_blas():
            second_is_in.set()
            first_is_out.wait(30)
            return blas_threads()

    usual = set_blas_threads([2])
    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            during = pool.submit(second)
            second_is_in.wait(30)
        first_is_out.set()
    after = blas_threads()
    set_blas_threads(usual)
    assert during.result() == {1} and after == {2}


def test_the_cache_key_follows_every_file_that_compiled_code_may_use(tmp_path):
    for name in ("numerics/plain.py", "distributions/one.py", "samplers/sampler.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("LIMIT = 1")

    def digests():
        return [source_digest.__wrapped__(tmp_path / folder) for folder in ("numerics", "distributions", "samplers")]

    before = digests()
    (tmp_path / "distributions/one.py").write_text("LIMIT = 2")
    assert [old == new for old, new in zip(before, digests(), strict=True)] == [True, False, False]


@pytest.mark.slow
def test_the_command_runs_when_no_cache_can_be_written(tmp_path):
    # A file where a folder should be stops even the administrator.
    package = shutil.copytree(
        Path(priorlens.__file__).parent, tmp_path / "priorlens", ignore=shutil.ignore_patterns("__pycache__")
    )
    for source in package.rglob("__init__.py"):
        source.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "PYTENSOR"))}
    done = subprocess.run(
        [sys.executable, "-m", "priorlens", "fit", "--prior", "ridge"],
        cwd=tmp_path,
        env={**kept, "HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.slow
def test_after_precompiling_in_the_worker_a_fit_has_no_sweep_left_to_compile(tmp_path):
    script = """
import numpy as np
from numba.core.event import install_recorder
from priorlens import fit
from priorlens.background import worker_process
from priorlens.cli.precompile import precompile
from priorlens.data.from_python import prepare

x = np.random.default_rng(1).standard_normal((30, 5))
with install_recorder("numba:compile") as compilations:
    with worker_process() as executor:
        precompile(prepare(x[:, 1:], x[:, 0]), executor).result()
    fit(x[:, 1:], x[:, 0], "additive")
modules = {event.data["dispatcher"].py_func.__module__ for _, event in compilations.buffer}
assert not [module for module in modules if "additive" in module], modules
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
