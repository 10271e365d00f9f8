"""Compilation with numba: cached on disk, and free of the interpreter lock so that threads use all cores."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # numba notices a change only in a function's own file, and would keep stale copies of what it calls.
    # Its cache files are named after the function, so the name carries a digest of all compiled source.
    function.__qualname__ += f"_{_source_digest()}"
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, but sums may be reordered, which lets loops use the processor's vector units."""
    return compiled(function, fastmath={"reassoc", "contract"})


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For functions that take a function: numba can cache their callers only if they are inlined."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@cache
def _source_digest() -> str:
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.parent.rglob("*.py")))
    used = (text for text in sources if b"base.jit" in text or b"Mixture(" in text or b"NEGLIGIBLE =" in text)
    return hashlib.sha256(b"".join(used)).hexdigest()[:8]
