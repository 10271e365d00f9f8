"""Compilation with numba: cached on disk, and free of the interpreter lock so that threads use all cores."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[F: Callable[..., Any]](function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, but sums may be reordered, which lets loops use the processor's vector units."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return cast(F, numba.njit(**options)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For functions that take a function: numba can cache their callers only if they are inlined."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))
