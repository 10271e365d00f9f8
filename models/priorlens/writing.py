"""Writing files so that a failure, an interrupt or a termination leaves earlier ones whole, and nothing else."""

import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from priorlens.errors import InputError

# By default these end the process without running any `finally`. Windows has no SIGHUP.
TERMINATING = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


def require_writable(folder: Path) -> None:
    """Refuse before the work rather than after it, and create nothing."""
    existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f'Cannot write into "{folder}": "{existing}" is not a folder.')
    if not os.access(existing, os.W_OK):
        raise InputError(f'Cannot write into "{folder}": permission denied.')


@contextmanager
def staged(folder: Path, outdated: Sequence[Path] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are written, and take the place of `outdated`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with DeferredSignals() as signals, tempfile.TemporaryDirectory(dir=folder, prefix=".priorlens-") as scratch:
            with signals.interrupting():
                yield Path(scratch)
            finished = sorted(Path(scratch).iterdir())
            for file in finished:
                if (folder / file.name).is_dir():
                    raise InputError(f'Cannot write "{folder / file.name}": it is a folder.')
            for file in outdated:
                file.unlink(missing_ok=True)
            for file in finished:
                file.replace(folder / file.name)
    except OSError as error:
        raise InputError(
            f'Cannot write into "{folder}": {error.strerror or error}. Earlier files there are unchanged.'
        ) from error


def write_file(path: str | Path, content: bytes) -> Path:
    path = Path(path)
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)
    return path


class DeferredSignals:
    """A `TERMINATING` signal that arrives in this block ends the process only once the block is left.

    One that the program handles or ignores is left to it. So are all off the main thread, where none can be handled.
    """

    def __init__(self) -> None:
        self._taken: list[int] = []
        self._received: int | None = None
        self._interrupts = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._taken = [each for each in TERMINATING if signal.getsignal(each) is signal.SIG_DFL]
        for each in self._taken:
            signal.signal(each, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._taken:
            signal.signal(each, signal.SIG_DFL)
        if self._received is not None:
            signal.raise_signal(self._received)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Work that a signal abandons at once, by raising `SystemExit` in it."""
        self._interrupts = True
        try:
            yield
        finally:
            self._interrupts = False

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        if self._interrupts:
            self._interrupts = False  # so that a second signal cannot interrupt the clearing up
            raise SystemExit(128 + number)
