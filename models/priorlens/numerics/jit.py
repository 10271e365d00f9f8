"""Compilation with numba: cached on disk, and free of the interpreter lock so that threads use all cores."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import overload

from priorlens.numerics.jit_linking import link_calls_of

# Compiled code in one of these folders may use those before it. Code elsewhere may use them all.
FOLDERS = ("numerics", "distributions", "solvers", "samplers")


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    # numba notices a change only in a function's own file, and would keep stale copies of what it calls.
    # Its cache files are named after the function, so the name carries a digest of all that it may use.
    function.__qualname__ += f"_{source_digest(Path(function.__code__.co_filename).parent)}"
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True, **options}
    dispatcher = numba.njit(nogil=True, **options)(function)
    if not numba.config.DISABLE_JIT:
        link_calls_of(dispatcher, options)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles afresh
            dispatcher.enable_caching()
            dispatcher._cache.save_overload = partial(
                _in_turn, dispatcher.stats.cache_path, dispatcher._cache.save_overload
            )
    return cast(F, dispatcher)


def _in_turn(folder: str, save: Callable[..., None], *arguments: Any) -> None:
    """Two processes that saved one function at once, for different types, could give both the same file."""
    from filelock import FileLock

    with FileLock(Path(folder, "saving.lock")):
        save(*arguments)


def awaits_compiling(function: Any) -> bool:
    """Whether it can be cached, and has not been."""
    folder = None if numba.config.DISABLE_JIT else function.stats.cache_path
    return folder is not None and not any(
        Path(folder).glob(f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}-*.nbi")
    )


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, but sums may be reordered, which lets loops use the processor's vector units."""
    return compiled(function, fastmath={"reassoc", "contract"})


def in_order[F: Callable[..., Any]](function: F) -> F:
    """For arithmetic that must not be reordered, even within a `vectorised` function."""
    return compiled(function, fastmath={"contract"}, forceinline=True)


def lean[F: Callable[..., Any]](function: F) -> F:
    """Like `compiled`, for a function that makes no array. It then counts no references to those it is given.

    That makes a small Student-t fit 1.5 times as fast. It must return no array.
    """
    return compiled(function, _nrt=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For functions that take a function: numba can cache their callers only if they are inlined."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@cache
def source_digest(folder: Path) -> str:
    names = [*takewhile(lambda name: name != folder.name, FOLDERS), folder.name]
    files = (file for name in names for file in sorted((folder.parent / name).rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def give_pytensor_a_folder() -> None:
    """It compiles into the home folder, and stops if it cannot. Then it gets a folder that lasts for this process."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (pathlib raises for a user who has none)
    if not any(folder.is_dir() and os.access(folder, os.W_OK) for folder in (home, home / ".pytensor")):
        scratch = tempfile.mkdtemp(prefix="priorlens-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={scratch},{os.environ.get('PYTENSOR_FLAGS', '')}"


def dispatched[F: Callable[..., Any]](method: F) -> F:
    """In compiled code, `method(owner, ...)` becomes that NamedTuple's own method of the same name, `vectorised`."""

    def resolve(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, method.__name__)

    overload(method, strict=False, jit_options={"error_model": "numpy", "fastmath": {"reassoc", "contract"}})(resolve)
    return method
