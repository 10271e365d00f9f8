"""The additive prior's kernel: the coordinates that make each block's Gram matrix diagonal, and the warm-up."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import block_array, block_diag, csr_array, eye_array

from priorlens.distributions.likelihood_glm import GLMLikelihood, Observed
from priorlens.distributions.prior_additive import (
    KINDS,
    TYPICAL_SCALE,
    absent_blocks,
    largest_scale,
)
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.term_priors import TermPriors
from priorlens.numerics.threads import Progress, in_threads
from priorlens.numerics.threads import blocks as chunks
from priorlens.samplers.additive_blocks import GROUP, MOST_JOINT, Blocks, Quadratic, State
from priorlens.samplers.additive_sweep import Independent, Serial, Terms, Tuning, sweep_corrected, sweep_normal
from priorlens.samplers.chains import WARM_UP, Chain, Draws, Kernel, Trace
from priorlens.solvers.block_loss import BlockLoss
from priorlens.solvers.generalised_ridge import LeastSquares, Tall, Wide

# Under Normal noise a sweep passes over the blocks so many times, since one pass seldom makes a fresh draw.
PASSES = 2
ROUNDS = (15, 20, 30, 45)
MOST_KICKS, MOST_BATCHES = 16, 64
# The RSS has this share of the target's own sum of squares added, so that an exact fit still has a posterior.
NOISE_FLOOR = 1e-11


class Partition(NamedTuple):
    """Which terms of Z are `flat`; and for each other block, its terms and its place in KINDS, or GROUP."""

    flat: Indices
    spans: list[slice]
    kinds: Indices


class Start(NamedTuple):
    theta: Vector
    scales: Vector
    parameters: dict[str, float]


class Coordinates(NamedTuple):
    """The dense terms' θ is `change`·θ', and θ' is `inverse`·θ. Sparse blocks are diagonal as they are.

    In θ' the flat terms come first, without any direction that the rows cannot see. The others are orthogonal to them.
    Next come any that have priors of their own, which are measured from their means: θ's `origin`.
    """

    change: Any
    inverse: Any
    origin: Vector

    @staticmethod
    def of(problem: LeastSquares, partition: Partition, priors: TermPriors, dense: int) -> "Coordinates":
        flat, spans = np.setdiff1d(partition.flat, priors.places), [s for s in partition.spans if s.start < dense]
        others, origin = np.append(priors.places, np.setdiff1d(np.arange(dense), partition.flat)), np.zeros(dense)
        origin[priors.places] = priors.means
        sizes, axes = np.linalg.eigh(problem.products(flat, flat))
        sizes, axes = sizes[sizes > 1e-12 * sizes[-1]], axes[:, sizes > 1e-12 * sizes[-1]]
        shared = (axes / np.sqrt(sizes)).T @ problem.products(flat, slice(dense))
        rotations: list[Any] = [eye_array(priors.size)]
        for span in spans:
            if span.stop - span.start == 1:
                rotations.append(np.ones((1, 1)))
            else:
                rotations.append(np.linalg.eigh(problem.products(span, span) - shared[:, span].T @ shared[:, span])[1])
        rotation, slopes = block_diag(rotations, "csr"), shared[:, others] / np.sqrt(sizes)[:, None]
        order = eye_array(dense, format="csr")[np.append(flat, others)]
        change = block_array([[csr_array(axes), csr_array(-axes @ slopes @ rotation)], [None, rotation]])
        inverse = block_array([[csr_array(axes.T), csr_array(slopes)], [None, rotation.T]])
        return Coordinates(csr_array(order.T @ change), csr_array(inverse @ order), origin)

    def to_terms(self, values: Matrix) -> Matrix:
        """For rows that start with θ', which may be overwritten. What follows its dense part is kept."""
        dense, split = self.change.shape
        result = values if dense == split else np.pad(values, ((0, 0), (dense - split, 0)))

        def convert(rows: slice) -> None:
            result[rows, :dense] = values[rows, :split] @ self.change.T + self.origin

        in_threads(convert, chunks(len(values), 200_000 // dense))
        return result

    def from_terms(self, values: Vector) -> Vector:
        split = self.change.shape[0]
        return np.append(self.inverse @ (values[:split] - self.origin), values[split:])


class AdditiveKernel(Kernel[Vector]):
    """A draw is θ, the blocks' scales and the kinds' typical ones. A chain's state is that, in the present coordinates.

    The likelihood has so many `rows`. If the loss does not hold them all, its approximation is taken as exact.
    """

    method = "blocks"

    def __init__(
        self,
        loss: BlockLoss,
        partition: Partition,
        start: Start,
        rows: float,
        in_user_units: Callable[[Draws], Draws],
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._loss, self._partition, self._rows, self.cores = loss, partition, rows, cores
        self._in_user_units = in_user_units
        self._corrected = corrected = not loss.is_quadratic and loss.over_rows is None
        self.aux_names = list(start.parameters) if corrected else ["sigma"]
        aux_params = np.array([start.parameters.get(name, 1.0) for name in self.aux_names])
        if loss.ordered:
            aux_params[1] = (1 + aux_params[1]) / (1 - aux_params[1])
        self.chains = []
        for rng in rngs:
            scales = np.minimum(
                start.scales * np.exp(rng.standard_normal(len(start.scales)) / 2), largest_scale(loss.likelihood)
            )
            values = np.concatenate([start.theta, scales, np.full(len(KINDS), TYPICAL_SCALE)])
            self.chains.append(Chain(rng, 1.0, aux_params.copy(), values))
        self._use(loss.quadratic(start.theta[None], start.parameters), [chain.state for chain in self.chains])
        self._is_free = np.array([name not in loss.likelihood.fixed for name in self.aux_names], dtype=bool)
        self._tuning = Tuning(self._batches(4), 2, 3 / math.sqrt(rows) * np.eye(len(self._is_free))[self._is_free])
        self._accepted: list[Vector] = []

    def sweep_cost(self) -> float:
        terms, width = self._quadratic.cross.shape
        rows = len(self._loss.rows.y) * (2 * self._tuning.kicks + 3) if self._corrected else 0
        return float(3 * terms * (width + 300) + 3 * rows * self._blocks.dense + min(terms, MOST_JOINT) ** 3)

    def advance(self, chain: Chain[Vector], thin: int, trace: Trace) -> None:
        state, likelihood = self._state_of(chain.state), self._loss.likelihood
        model = (self._quadratic, self._blocks, state)
        if not self._corrected:
            rows = self._rows if likelihood.width_parameter and not likelihood.fixed else 0.0
            sweep_normal(chain.rng, *model, float(chain.aux_params[0]), rows, PASSES * thin, trace)
            return
        eta = self._offset + self._z.times(state.theta)
        accepted, floor = np.zeros(len(self._tuning.batches)), NOISE_FLOOR * self._problem.yty
        sweep: Callable[..., None] = sweep_corrected
        sweep(
            chain.rng,
            self._noise,
            self._terms,
            self._tuning,
            *model,
            eta,
            chain.aux_params,
            floor,
            thin,
            trace,
            accepted,
        )
        self._accepted.append(accepted)

    def warm_up(self, progress: Progress) -> None:
        """After each round the approximation takes the derivatives' posterior means, and the moves are tuned."""
        if not self._corrected:
            self.run_chains(WARM_UP // 4, 4, progress)
            return
        batches = 4
        for sweeps in ROUNDS:
            self._accepted = []
            draws = self._in_terms(self.run_chains(sweeps, 1, progress))
            *of_batches, of_trajectories = np.sum(self._accepted, axis=0) / draws.scale.size
            if of_batches and ((usual := float(np.mean(of_batches))) < 0.7 or usual > 0.85):
                batches = min(2 * batches, MOST_BATCHES) if usual < 0.7 else max(batches // 2, 1)
            kicks = max(self._tuning.kicks, 0.5) * math.sqrt(max(1 - of_trajectories, 0.02) / 0.2)
            kicks = min(max(math.ceil(kicks - 0.2), 1), MOST_KICKS)
            self._tuning = Tuning(self._batches(batches), kicks, self._aux_steps(draws))
            if sweeps != ROUNDS[-1]:
                thetas = draws.theta[:, sweeps // 3 :: 3, : self._loss.z.size].reshape(-1, self._loss.z.size)
                parameters = {name: float(np.median(each)) for name, each in draws.parameters.items()}
                self.approximate(self._loss.quadratic(thetas, parameters))

    def approximate(self, problem: LeastSquares) -> None:
        """Go on from where the chains are, under this approximation."""
        self._use(problem, list(self._coordinates.to_terms(np.array([chain.state for chain in self.chains]))))

    def finish(self, draws: Draws) -> Draws:
        return self._in_user_units(self._in_terms(draws))

    def _in_terms(self, draws: Draws) -> Draws:
        theta = self._coordinates.to_terms(draws.flat_theta).reshape(*draws.scale.shape, -1)
        parameters = dict(draws.parameters)
        if self._loss.ordered:
            parameters["rho"] = (parameters["rho"] - 1) / (parameters["rho"] + 1)
        return Draws(theta, draws.scale, parameters)

    def _aux_steps(self, draws: Draws) -> Matrix:
        """Along the principal axes of the auxiliary parameters' logarithms, and about twice as long as those."""
        steps, free = self._tuning.aux_steps.copy(), self._is_free
        if free.any():
            values = [(1 + each) / (1 - each) if name == "rho" else each for name, each in draws.parameters.items()]
            logs = np.log(values).reshape(len(free), -1)[free]
            sizes, axes = np.linalg.eigh(4 * np.atleast_2d(np.cov(logs)) + steps[:, free].T @ steps[:, free] / 5)
            steps[:, free] = (axes * np.sqrt(sizes)).T
        return steps

    def _use(self, problem: LeastSquares, values: list[Vector]) -> None:
        """Take up this approximation, with the chains at these draws."""
        loss, partition, z = self._loss, self._partition, self._loss.z
        dense = z.dense.shape[1]
        self._coordinates = coordinates = Coordinates.of(problem, partition, loss.priors, dense)
        origin = np.pad(coordinates.origin, (0, z.size - dense))
        self._offset = loss.rows.offset + loss.level + z.times(origin)
        self._problem = problem = problem.shifted(origin).transformed(coordinates.change)
        for chain, each in zip(self.chains, values, strict=True):
            chain.state = coordinates.from_terms(each)
        self.size = len(self.chains[0].state)

        sizes, kinds = [span.stop - span.start for span in partition.spans], partition.kinds
        starts = np.cumsum([len(problem.xty) - sum(sizes), *sizes])
        counts = np.bincount(kinds[kinds != GROUP], minlength=len(KINDS))
        absent = np.array(
            [
                count - 1 + absent_blocks(kind, count, self._rows)
                for kind, count in zip(KINDS, counts.tolist(), strict=True)
            ]
        )
        has_sigma, tries = loss.likelihood.width_parameter is not None, 2 if isinstance(problem, Wide) else 4
        self._blocks = Blocks(
            starts,
            kinds,
            coordinates.change.shape[1],
            absent,
            largest_scale(loss.likelihood),
            has_sigma,
            tries,
            loss.priors,
        )
        cross, links = (problem.cross, problem.links) if isinstance(problem, Tall) else (problem.columns, z.sparse[:0])
        diagonal = np.maximum(problem.diagonal, 0.0)
        self._quadratic = Quadratic(
            np.ascontiguousarray(cross), isinstance(problem, Wide), diagonal, problem.xty, *_parts(links)
        )

        if self._corrected:
            columns, rows = np.ascontiguousarray(coordinates.change.T @ z.dense.T), loss.rows
            self._z, self._terms = z._replace(dense=columns.T), Terms(columns, *_parts(csr_array(z.sparse.T)))
            self._noise: Independent | Serial
            if isinstance(loss.likelihood, GLMLikelihood):
                observed = Observed(*map(np.ascontiguousarray, Observed.of(rows)))
                self._noise = Independent(loss.likelihood.compiled(observed), observed)
            else:
                self._noise = Serial(
                    rows.response + rows.offset, np.sqrt(rows.precisions), np.diff(rows.place, prepend=0)
                )

    def _state_of(self, values: Vector) -> State:
        """Views of a chain's values, and its residual worked out afresh, so that rounding cannot build up."""
        problem, blocks = self._problem, self._blocks
        theta, scales, typical = np.split(values, np.cumsum([blocks.starts[-1], len(blocks.kinds)]))
        slopes = self._quadratic.xty - problem.times(theta)
        residual = slopes[: blocks.dense].copy() if isinstance(problem, Tall) else problem.y - theta @ problem.columns
        rss = (1 + NOISE_FLOOR) * problem.yty - theta @ (self._quadratic.xty + slopes)
        live = np.bincount(blocks.kinds[(scales > 0) & (blocks.kinds != GROUP)], minlength=len(KINDS)).astype(float)
        return State(values, theta, scales, typical, live, residual, np.array([rss]))

    def _batches(self, count: int) -> Indices:
        """So many runs of dense blocks with about as many live ones in each, and then each sparse block alone."""
        blocks, size = self._blocks, len(self._blocks.kinds)
        dense = int(np.sum(blocks.starts[:-1] < blocks.dense))
        live = np.mean([chain.state[blocks.starts[-1] :][:dense] > 0 for chain in self.chains], axis=0)
        work = np.cumsum([0, *(live + (live.mean() + 1e-3 if dense else 0))])
        return np.union1d(np.searchsorted(work, np.linspace(0, work[-1], count + 1)), np.arange(dense, size + 1))


def _parts(matrix: Any) -> tuple[Indices, Indices, Vector]:
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data.astype(float)
