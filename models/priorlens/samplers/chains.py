"""What every sampler can do."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from priorlens.numerics.arrays import Array
from priorlens.numerics.threads import Progress, blocks, in_threads

# Of groups' intercepts. With many groups they are kept for only some of the draws.
MOST_LATENT = 4_000_000


def latent_every(draws: int, groups: int) -> int:
    """`draws` are those of all the chains."""
    return max(min(math.ceil(draws * groups / MOST_LATENT), draws // 200), 1)


class Draws(NamedTuple):
    """On the fitted scale, by chain and draw. `parameters` are the likelihood's own, and that of any dependence.

    `latent` has the groups' intercepts, if the sampler drew them, for one draw in `latent_every`. `stats` are NUTS's.
    If `afresh`, the sampler took up a stronger method rather than thin as much as it was asked to, and did not thin.
    """

    w: Array
    scale: Array
    parameters: dict[str, Array]
    divergences: int = 0
    latent: Array | None = None
    stats: dict[str, Array] | None = None
    afresh: bool = False

    @staticmethod
    def empty(chains: int, draws: int, size: int, *parameters: str) -> "Draws":
        own = {name: np.empty((chains, draws)) for name in parameters}
        return Draws(np.empty((chains, draws, size)), np.empty((chains, draws)), own)


class Sampler(Protocol):
    """`most_thin` is the most sweeps a draw that it is worth asking for."""

    @property
    def method(self) -> str: ...

    @property
    def most_thin(self) -> float: ...

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        """Every `thin`-th state of each chain, going on from the last call. The first call warms up."""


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
