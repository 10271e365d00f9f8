"""Work on all cores, with results that do not depend on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle
from threading import Lock

import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that the controller finds it)
from threadpoolctl import ThreadpoolController

type Progress = Callable[[str, float], None]
"""Told what is being done, and the fraction of it that is finished."""


def silent(stage: str, done: float) -> None:
    """The `Progress` that shows nothing."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def set_blas_threads(counts: Sequence[int]) -> list[int]:
    """Give each BLAS library its number of threads, and return the numbers that they had."""
    libraries = _blas().lib_controllers
    before = [library.num_threads for library in libraries]
    # threadpoolctl reserves OpenBLAS for the thread that set it until a `with` ends. This one limits nothing.
    with _blas().select(user_api=[]).limit():
        for library, count in zip(libraries, cycle(counts), strict=False):
            library.set_num_threads(count)
    return before


@dataclass
class _BlasLimit:
    """The limit belongs to the process, so the first caller in sets it and the last one out lifts it."""

    lock: Lock = field(default_factory=Lock)
    callers: int = 0
    before: Sequence[int] = ()


_LIMIT = _BlasLimit()


@contextmanager
def serial_blas() -> Iterator[None]:
    """A threaded BLAS rounds differently for each thread count, so work is split in fixed pieces instead."""
    with _LIMIT.lock:
        if _LIMIT.callers == 0:
            _LIMIT.before = set_blas_threads([1])
        _LIMIT.callers += 1
    try:
        yield
    finally:
        with _LIMIT.lock:
            _LIMIT.callers -= 1
            if _LIMIT.callers == 0:
                set_blas_threads(_LIMIT.before)


def in_threads[T, R](function: Callable[[T], R], items: Sequence[T], cores: int | None = None) -> list[R]:
    """`function` of each item, in order. An interrupt waits only for the items already started."""
    workers = min(len(items), cores or available_cores())
    if workers <= 1:
        return [function(item) for item in items]
    with serial_blas(), ThreadPoolExecutor(workers) as pool:
        context = copy_context()  # holds the caller's np.errstate
        return list(pool.map(lambda item: context.copy().run(function, item), items))


def blocks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
