"""Reading a folder through Dask, on this machine's cores or on a running cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from priorlens.data.partitions import NEEDS_DASK
from priorlens.errors import InputError


@contextmanager
def dask_scheduler(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    if find_spec("distributed") is None:
        raise InputError(NEEDS_DASK)
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f'No Dask scheduler answers at "{address}".') from error
    with client:
        if not client.nthreads():
            raise InputError(f'The Dask scheduler at "{address}" has no workers.')
        try:
            yield
        except KilledWorker as error:
            raise InputError(
                "Workers keep dying on one partition. Give them more memory, or write smaller files."
            ) from error
