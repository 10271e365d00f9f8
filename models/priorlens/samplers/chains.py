"""What every sampler can do, and the one driver that runs the chains of a compiled kernel."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.numerics.jit import compiled, lean
from priorlens.numerics.linalg import copy
from priorlens.numerics.threads import Progress, blocks, in_threads

WARM_UP = 100
# Compiled code cannot be interrupted, so it returns after about this much arithmetic: under half a second.
CHUNK_COST = 4e9
# The most values of groups' intercepts that are stored. With many groups they are kept for only some of the draws.
MOST_LATENT = 4_000_000


class Draws(NamedTuple):
    """Arrays by chain and draw: the coefficients θ, tau, and the auxiliary `parameters`, such as sigma or rho.

    `latent` has the groups' intercepts, if the sampler drew them, for one draw in `latent_every`. `stats` are NUTS's.
    Under the additive prior, `blocks` has each block's scale, and then each kind's typical one.
    """

    theta: Array
    scale: Array
    parameters: dict[str, Array]
    latent: Array | None = None
    divergences: int = 0
    stats: dict[str, Array] | None = None
    blocks: Array | None = None

    @property
    def flat_theta(self) -> Matrix:
        """A row for each draw of every chain."""
        return self.theta.reshape(self.scale.size, -1)

    def as_coefficients(self) -> Coefficients:
        """For a sampler whose θ is already in the user's units: the coefficients, and then the intercept."""
        return Coefficients(self.flat_theta[:, :-1], self.flat_theta[:, -1])


class Sampler(ABC):
    """A source of posterior draws. `max_thin` is the most sweeps for each draw that it is worth asking for."""

    method: str
    max_thin: float = math.inf

    def warm_up(self, progress: Progress) -> None:  # noqa: B027  (some need none)
        """Reach the posterior, and tune. Nothing is tuned afterwards, so the draws that follow are exact."""

    def switch_method(self, thin: int, progress: Progress) -> bool:
        """Take up a dearer method if that costs less than thinning this much. Says whether it did."""
        return False

    @abstractmethod
    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        """Every `thin`-th state of each chain, going on from the last call."""

    def finish(self, draws: Draws) -> Draws:
        """Undo any change of variables that the chains ran in."""
        return draws


@dataclass
class Chain[State]:
    """One Markov chain: its own random stream, tau, the auxiliary parameters, and the arrays that sweeps overwrite."""

    rng: np.random.Generator
    scale: float
    aux_params: Vector
    state: State

    def resume_from(self, trace: "Trace") -> None:
        """Take tau and the auxiliary parameters from the last of these draws."""
        self.scale = float(trace.scale[-1])
        self.aux_params[:] = trace.aux_params[-1]


class Trace(NamedTuple):
    """Where compiled code stores some of one chain's draws, which are numbered from `first`.

    `latent` is the whole chain's, and has a row for one draw in `latent_every`.
    """

    theta: Matrix
    scale: Vector
    aux_params: Matrix
    latent: Matrix
    first: int
    latent_every: int

    def part(self, start: int, stop: int) -> "Trace":
        rows = slice(start, stop)
        return self._replace(
            theta=self.theta[rows], scale=self.scale[rows], aux_params=self.aux_params[rows], first=self.first + start
        )


class Kernel[State](Sampler):
    """A Markov kernel. It fills `chains` with their starts, and says how to `advance` one and what a sweep costs.

    A draw has `size` coefficients, a parameter for each of `aux_names`, and `latent_size` latent values.
    """

    chains: list[Chain[State]]
    cores: int | None
    size: int
    aux_names: Sequence[str] = ("sigma",)
    latent_size = 0

    @abstractmethod
    def sweep_cost(self) -> float:
        """Roughly, in the time of one multiplication within a matrix product."""

    @abstractmethod
    def advance(self, chain: Chain[State], thin: int, trace: Trace) -> None:
        """Fill `trace` with every `thin`-th state of the chain."""

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
        """The chains run side by side in threads, a chunk of draws at a time."""
        count = len(self.chains)
        every = self.latent_every(count * draws)
        theta = np.empty((count, draws, self.size))
        scale = np.empty((count, draws))
        aux_params = np.empty((count, draws, len(self.aux_names)))
        latent = np.empty((count, math.ceil(draws / every), self.latent_size))

        def advance(chunk: slice, k: int) -> None:
            chain = self.chains[k]
            trace = Trace(theta[k], scale[k], aux_params[k], latent[k], 0, every).part(chunk.start, chunk.stop)
            self.advance(chain, thin, trace)
            chain.resume_from(trace)

        progress("sampling", 0.0)
        for chunk in blocks(draws, int(CHUNK_COST / self.sweep_cost()) // thin):
            in_threads(partial(advance, chunk), range(count), self.cores)
            progress("sampling", chunk.stop / draws)
        parameters = {name: aux_params[..., k].copy() for k, name in enumerate(self.aux_names)}
        return Draws(theta, scale, parameters, latent if self.latent_size else None)

    def latent_every(self, draws: int) -> int:
        return latent_every(draws, self.latent_size)


def latent_every(draws: int, size: int) -> int:
    """Of so many `draws` in all, one in this many has its `size` latent values stored."""
    return max(min(math.ceil(draws * size / MOST_LATENT), draws // 200), 1)


@lean
def record(
    trace: Trace,
    step: int,
    thin: int,
    theta: Vector,
    scale: float,
    aux_params: Vector | tuple[float, ...],
    latent: Vector,
) -> None:
    """Store the state after every `thin`-th sweep."""
    if (step + 1) % thin != 0:
        return
    draw = step // thin
    copy(trace.theta[draw], theta)
    trace.scale[draw] = scale
    for k in range(len(aux_params)):
        trace.aux_params[draw, k] = aux_params[k]
    if (trace.first + draw) % trace.latent_every == 0:
        copy(trace.latent[(trace.first + draw) // trace.latent_every], latent[: trace.latent.shape[1]])


@compiled
def one_draw(theta: Vector, aux_size: int) -> Trace:
    """A trace that writes its one draw into `theta`, for a kernel that takes a sweep of another."""
    return Trace(theta.reshape(1, -1), np.ones(1), np.ones((1, aux_size)), np.empty((1, 0)), 0, 1)
