"""Running compiled chains on all cores, a short stretch at a time."""

from collections.abc import Callable
from functools import partial

from priorlens.numerics.threads import Progress, blocks, in_threads

WARM_UP = 100
# Compiled code cannot be interrupted, so it returns after about this much arithmetic: under half a second.
STRETCH = 4e9


def in_stretches(
    advance: Callable[[int, slice], None],
    chains: int,
    draws: int,
    thin: int,
    cost: float,
    cores: int | None,
    progress: Progress,
) -> None:
    """Have `advance` fill some of the draws of one chain, until all have been. `cost` is that of a sweep."""
    progress("sampling", 0.0)
    for part in blocks(draws, int(STRETCH / cost) // thin):
        in_threads(partial(advance, part=part), range(chains), cores)  # type: ignore[call-arg]
        progress("sampling", part.stop / draws)


def warming(progress: Progress) -> Progress:
    """For runs whose draws are thrown away."""
    return lambda _, done: progress("warming up (the first run also compiles)", done)
