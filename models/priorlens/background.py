"""A worker process, for calls that hold Python's interpreter lock: importing, compiling, `find_MAP` and drawing.

It only saves time. Whatever it fails to do is done by the main process, which then meets any error itself.
"""

import gc
import math
import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

# Most objects in either process are imported modules. Searching them for garbage as often as Python does by default
# would take a quarter of a short run.
GARBAGE_THRESHOLD = 200_000


@dataclass(frozen=True)
class Task[T]:
    """A submitted call, and its `future` if a worker took it."""

    call: Callable[[], T]
    future: futures.Future[T] | None = None

    def result(self) -> T:
        """Wait for the worker's result. If there is none, make the call in this process."""
        if self.future is None or self.future.exception() is not None:
            return self.call()
        return self.future.result()


@dataclass(frozen=True)
class Executor:
    """Hands calls to a `pool`. Without one, each call is made only when its result is asked for."""

    pool: futures.Executor | None = None

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        call = partial(function, *arguments)
        if self.pool is not None:
            with suppress(pickle.PicklingError, TypeError, futures.BrokenExecutor):
                # The pool would pickle it later, from a thread, while this process fills the arguments' caches.
                return Task(call, self.pool.submit(_call_pickled, cloudpickle.dumps(call)))
        return Task(call)


SERIAL = Executor()


@contextmanager
def worker_process() -> Iterator[Executor]:
    """An executor with one worker, which makes calls in order, and ends with this block or with this process.

    It makes the command's first run 1.6 times as fast, and later ones 1.3 times.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"joblib\.externals\.loky")  # that it lacks psutil, to kill with
        executor = SERIAL
        with suppress(OSError, NotImplementedError), _isolated_children():  # some systems have no semaphores
            pool = ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),))
            stack.callback(_kill, pool)
            pool.submit(os.getpid)  # the first call starts the process
            executor = Executor(pool)
        yield executor


def _kill(pool: Any) -> None:
    """If calls are still queued, loky's manager thread ends in a KeyError (joblib 1.6), after killing the worker."""
    report, threading.excepthook = threading.excepthook, lambda _: None
    try:
        pool.shutdown(kill_workers=True)
    finally:
        threading.excepthook = report


@contextmanager
def _isolated_children() -> Iterator[None]:
    """Processes started in this block print nothing, and import nothing from the working folder.

    They include loky's resource trackers, which would complain of leaks whenever the command is killed.
    """
    with ExitStack() as stack:
        if not os.environ.get("PYTHONSAFEPATH"):
            os.environ["PYTHONSAFEPATH"] = "1"
            stack.callback(os.environ.pop, "PYTHONSAFEPATH")
        null = stack.enter_context(Path(os.devnull).open("wb"))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(null.fileno(), descriptor)
        yield


def _start_worker(parent: int) -> None:
    from joblib.externals.loky import process_executor

    # loky would collect garbage every second, and take PyMC's memory for a leak and start again with nothing loaded.
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, by killing this process
    gc.set_threshold(GARBAGE_THRESHOLD)
    threading.Thread(target=_exit_when_orphaned, args=(parent,), daemon=True).start()


def _exit_when_orphaned(parent: int) -> None:
    """loky's workers would outlive a parent that is killed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def _call_pickled(call: bytes) -> Any:
    return pickle.loads(call)()
