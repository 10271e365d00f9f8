"""The terms of an additive model: blocks of basis functions of the encoded columns. This is saved with a fit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from priorlens.data.dates import dates_at
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix, indicators
from priorlens.numerics.jit import compiled
from priorlens.numerics.threads import blocks as chunks
from priorlens.numerics.threads import in_threads

# The indicators of more levels than this are never held dense.
MOST_DENSE_LEVELS = 30
# Rows are expanded so many at a time, which stay in the processor's cache.
CHUNK_ROWS = 2500


@dataclass(frozen=True, eq=False)
class Feature:
    """Some functions of the columns `start` to `stop` of x. With `mixing` they are [functions, 1]·mixing.

    inputs: those columns themselves.
    levels: an indicator of each value in `knots`; or, given a `cycle` such as "month", of that part of a date.
    spline: the natural cubic splines in u that are 1 at one knot and 0 at the others, and then the `line`, with
        its square and logarithm. u rises smoothly through the `heights` at the `knots`. All are flat beyond the knots.
    log: the logarithm, which does go on beyond the two `knots`; and the `line`.
    cosines: cos(k·π·line), for each k in `heights`.
    """

    kind: str
    start: int
    stop: int
    knots: Vector = field(default_factory=lambda: np.empty(0))
    heights: Vector = field(default_factory=lambda: np.empty(0))
    cycle: str = ""
    mixing: Matrix | None = None

    @property
    def size(self) -> int:
        """How many functions it has."""
        if self.mixing is not None:
            return int(self.mixing.shape[1])
        return len(self.knots) if self.kind == "levels" else self.stop - self.start

    def values(self, x: Matrix) -> Matrix:
        functions = self._functions(x)
        return functions if self.mixing is None else functions @ self.mixing[:-1] + self.mixing[-1]

    def codes(self, x: Matrix) -> Indices:
        """Each row's position among the levels, or -1."""
        values = x[:, self.start]
        if self.cycle:
            values = getattr(dates_at(values), self.cycle).to_numpy()
        places = np.searchsorted(self.knots, values).clip(max=len(self.knots) - 1)
        return np.where(self.knots[places] == values, places, -1)

    def line(self, x: Matrix) -> Vector:
        """The column, from 0 at the first knot to 1 at the last."""
        return np.asarray(np.clip((x[:, self.start] - self.knots[0]) / (self.knots[-1] - self.knots[0]), 0.0, 1.0))

    def _functions(self, x: Matrix) -> Matrix:
        if self.kind == "inputs":
            return x[:, self.start : self.stop]
        if self.kind == "levels":
            return np.asarray(self.codes(x)[:, None] == np.arange(len(self.knots)), dtype=float)
        line, (lowest, highest) = self.line(x), self.knots[[0, -1]]
        if self.kind == "cosines":
            return np.asarray(np.cos(np.pi * np.outer(line, self.heights)))
        if self.kind == "log":
            return np.column_stack([np.log(np.maximum(x[:, self.start] / lowest, 0.1)), line])
        logs = np.log1p(line * (highest / lowest - 1)) if lowest > 0 else np.zeros(len(line))
        functions, warped = np.empty((len(line), len(self.knots) + 3)), np.empty((len(line), 1))
        _piecewise_cubic(self._warp.x, np.ascontiguousarray(self._warp.c[..., None]), line, warped)
        _piecewise_cubic(self.splines.x, np.ascontiguousarray(self.splines.c), warped[:, 0], functions)
        functions[:, -3], functions[:, -2], functions[:, -1] = line**2, line, logs
        return functions

    @cached_property
    def splines(self) -> Any:
        return CubicSpline(self.heights, np.eye(len(self.knots)), bc_type="natural")

    @cached_property
    def _warp(self) -> Any:
        return PchipInterpolator((self.knots - self.knots[0]) / np.ptp(self.knots), self.heights)


@compiled
def _piecewise_cubic(breaks: Vector, coef: Array, x: Vector, out: Matrix) -> None:
    """Write a SciPy PPoly's values into the first columns of `out`. Its own call holds up other threads."""
    for i in range(len(x)):
        piece = 0
        for k in range(1, len(breaks) - 1):
            piece += x[i] >= breaks[k]
        t = x[i] - breaks[piece]
        for j in range(coef.shape[2]):
            out[i, j] = ((coef[0, piece, j] * t + coef[1, piece, j]) * t + coef[2, piece, j]) * t + coef[3, piece, j]


@dataclass(frozen=True, eq=False)
class Block:
    """Terms that share one prior scale. Its `kind` is line, curve, levels, labels, trend, season or pair.

    Labels are the levels of a number. `columns` are positions among the encoding's. Its terms are all the products of
    one function from each of its `factors`. Without any, they are encoded terms as they are.
    """

    kind: str
    columns: tuple[int, ...]
    terms: tuple[str, ...]
    factors: tuple[Feature, ...] = ()

    @property
    def name(self) -> str:
        """Its first term's, and how many more it has."""
        return self.terms[0] if len(self.terms) == 1 else f"{self.terms[0]} and {len(self.terms) - 1} more"

    @property
    def has_levels(self) -> bool:
        """Whether each term is for the rows of one level alone, so that new rows can have a level that none is for."""
        return bool(self.factors) and self.factors[0].kind == "levels" and self.factors[0].mixing is None

    @property
    def is_sparse(self) -> bool:
        return self.has_levels and len(self.terms) > MOST_DENSE_LEVELS

    def amounts(self, x: Matrix) -> Vector:
        """If it `has_levels`, what multiplies each row's coefficient: 1 for an intercept, or a slope's column."""
        return self.factors[1].values(x)[:, 0] if len(self.factors) > 1 else np.ones(len(x))


@dataclass(frozen=True, eq=False)
class Basis:
    """First come the blocks without factors, whose terms are the `inputs` of x, held from `lowest` to `highest`.

    The sparse blocks come last.
    """

    blocks: tuple[Block, ...]
    inputs: Indices
    lowest: Vector
    highest: Vector

    @cached_property
    def terms(self) -> list[str]:
        return [term for block in self.blocks for term in block.terms]

    @cached_property
    def starts(self) -> Indices:
        """Where each block's terms start, and last where they all end."""
        return np.cumsum([0, *(len(block.terms) for block in self.blocks)])

    @cached_property
    def spans(self) -> list[slice]:
        return list(map(slice, self.starts.tolist(), self.starts[1:].tolist()))

    @cached_property
    def block_of_term(self) -> Indices:
        return np.repeat(np.arange(len(self.blocks)), np.diff(self.starts))

    def terms_of(self, column: int, with_pairs: bool = True) -> Mask:
        """Which terms are functions of this column."""
        chosen = (self._columns == column).any(axis=1) if with_pairs else (self._columns == column).all(axis=1)
        return np.asarray(chosen[self.block_of_term])

    def of_column(self, column: int) -> "Basis":
        """Just the blocks that are functions of this column."""
        blocks = tuple(self.blocks[k] for k in np.flatnonzero((self._columns == column).any(axis=1)).tolist())
        inputs = self.terms_of(column)[: len(self.inputs)]
        return Basis(blocks, self.inputs[inputs], self.lowest[inputs], self.highest[inputs])

    def columns_of_blocks(self, columns: int) -> Any:
        """A sparse array, by block and column, that is positive where the block is a function of the column."""
        return indicators(self._columns[:, 0], columns) + indicators(self._columns[:, 1], columns)

    @cached_property
    def _columns(self) -> Indices:
        return np.array([(block.columns[0], block.columns[-1]) for block in self.blocks])

    def within_range(self, x: Matrix) -> Matrix:
        """These encoded rows, with every input held from `lowest` to `highest`."""
        inside = x.copy()
        inside[:, self.inputs] = np.clip(x[:, self.inputs], self.lowest, self.highest)
        return inside

    def expand(self, x: Matrix, known: dict[Feature, Matrix] | None = None) -> BlockMatrix:
        """The terms of these encoded rows. The values of any `known` features are used, and others are added to it."""
        sparse = [
            indicators(block.factors[0].codes(x), len(block.terms), block.amounts(x))
            for block in self.blocks
            if block.is_sparse
        ]
        dense = np.empty((len(x), len(self.terms) - sum(each.shape[1] for each in sparse)))
        if known is None:
            in_threads(lambda rows: self._fill(x[rows], {}, dense[rows]), chunks(len(x), CHUNK_ROWS))
        else:
            self._fill(x, known, dense)
        return BlockMatrix.of(dense, *sparse)

    def _fill(self, x: Matrix, known: dict[Feature, Matrix], dense: Matrix) -> None:
        np.clip(x[:, self.inputs], self.lowest, self.highest, out=dense[:, : len(self.inputs)])
        for block, span in zip(self.blocks, self.spans, strict=True):
            if block.factors and not block.is_sparse:
                for factor in block.factors:
                    if factor not in known:
                        known[factor] = factor.values(x)
                values = known[block.factors[0]]
                if len(block.factors) > 1:
                    values = (values[:, :, None] * known[block.factors[1]][:, None, :]).reshape(-1, len(block.terms))
                dense[:, span] = values
