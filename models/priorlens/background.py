"""A second process, for work that holds Python's interpreter lock: importing, compiling, `find_MAP` and drawing.

It only saves time. Whatever it fails to do is done by the process that asked, which then meets any error itself.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Protocol

import cloudpickle

# Most objects in either process are imported modules. Searching them for garbage as often as Python does by default
# would take a quarter of a short run.
GARBAGE_THRESHOLD = 200_000


class Aside(Protocol):
    def __call__[T](self, work: Callable[[], T]) -> Callable[[], T]:
        """It may start the work elsewhere, on a copy. Calling what it returns gives the result."""


def here[T](work: Callable[[], T]) -> Callable[[], T]:
    """The `Aside` that starts nothing."""
    return work


@contextmanager
def second_process() -> Iterator[Aside]:
    """It does one piece of work at a time, in order, and ends with this block or with this process."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
    assert process.stdin is not None and process.stdout is not None
    requests, answers, queue = process.stdin, process.stdout, ThreadPoolExecutor(1)

    def exchange(request: bytes) -> Any:
        try:
            pickle.dump(request, requests)
            requests.flush()
            return pickle.load(answers)
        except Exception:
            requests.close()  # or the rest of this answer could be taken for the next
            raise

    def aside[T](work: Callable[[], T]) -> Callable[[], T]:
        try:
            answer = queue.submit(exchange, cloudpickle.dumps(work))
        except (pickle.PicklingError, TypeError):
            return work
        return lambda: work() if answer.exception() else answer.result()

    try:
        yield aside
    finally:
        process.kill()
        queue.shutdown(cancel_futures=True)
        with suppress(OSError), process:  # closing a pipe fails if nobody read the last request
            pass


def _serve() -> None:
    """Until the first error, or the end of the requests."""
    requests = SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing that a library prints is taken for an answer
    while True:
        answers.write(pickle.dumps(pickle.loads(requests.get())()))
        answers.flush()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """The pipe closes however the asking process ends, and this one then ends too, even in the middle of its work."""
    try:
        # Not through sys.stdin, whose lock Python needs when it exits.
        with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as pipe:
            while True:
                requests.put(pickle.load(pipe))
    finally:
        os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(GARBAGE_THRESHOLD)
    _serve()
