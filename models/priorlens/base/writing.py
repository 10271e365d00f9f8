"""Writing files so that a failure or an interrupt leaves earlier ones whole."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from priorlens.base.errors import InputError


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
        with tempfile.TemporaryDirectory(dir=folder, prefix=".priorlens-") as scratch:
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
