"""An additive model of some rows: its basis, standardised, and the deterministic pilot fits that choose that basis."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from priorlens.data.basis import Basis, Block
from priorlens.data.blocks import basis_of, beyond_line, pairs_among
from priorlens.data.duplicates import counted_once
from priorlens.data.encoding import Encoding
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_glm import GLMLikelihood, Observed
from priorlens.distributions.prior_additive import KINDS, TYPICAL_SCALE, largest_scale
from priorlens.errors import InputError
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.block_matrix import BlockMatrix, indicators
from priorlens.numerics.design import Coefficients, Layout
from priorlens.numerics.term_priors import exact_unit
from priorlens.samplers.additive_blocks import GROUP
from priorlens.samplers.additive_kernel import NOISE_FLOOR, Partition, Start
from priorlens.solvers.block_loss import BlockLoss
from priorlens.solvers.generalised_ridge import LeastSquares, is_wide

# So many columns get more than a line: one for so many rows, within these limits. The strongest few are paired.
ROWS_A_CURVE, FEWEST_CURVES, MOST_CURVES, MOST_PAIRED = 10, 10, 80, 8
PILOT_STEPS, USUAL_NU, LEAST_EVIDENCE = 8, 4.0, 2.0


class Scaling(NamedTuple):
    """Z is a column for the intercept, then (terms - `centre`)·`widths`, and last the indicators of any `groups`.

    The widths give each block a total variance of 1, in units of the average row's noise. So θ·widths is the
    coefficient in the user's units. `sd` is each term's own.
    """

    basis: Basis
    intercept: bool
    centre: Vector
    sd: Vector
    widths: Vector
    groups: int
    group_width: float
    all_dense: bool

    def design(self, rows: Rows) -> BlockMatrix:
        dense, sparse = self.basis.expand(rows.x)
        split = dense.shape[1]
        dense = np.column_stack([np.full(len(dense), float(self.intercept)), dense])
        dense[:, 1:] -= self.centre[:split]
        dense[:, 1:] *= self.widths[:split]
        parts = [sparse * self.widths[split:]]
        if self.groups:
            parts.append(indicators(rows.group, self.groups, self.group_width))
        z = BlockMatrix.of(dense, *parts)
        return BlockMatrix.of(z.to_dense()) if self.all_dense else z


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """`sample` are the rows that set its scaling. Given `over_rows` they stand for `count` rows, which that visits."""

    basis: Basis
    encoding: Encoding
    layout: Layout
    likelihood: Likelihood
    rows: Rows
    sample: Rows
    count: float
    over_rows: Callable[[Callable[[Rows], Any]], list[Any]] | None = None
    # The pilot of the sample, for a model of more rows.
    start: Start | None = None

    def holding(self, rows: Rows) -> "AdditiveModel":
        """The same model, with all its rows at hand."""
        return replace(self, rows=rows if self.encoding.ordered else counted_once(rows), over_rows=None)

    @cached_property
    def scaling(self) -> Scaling:
        rows, basis = self.sample, self.basis
        (dense, sparse), shares = basis.expand(rows.x), rows.weights / rows.weights.sum()
        mean = np.append(shares @ dense, shares @ sparse)
        variance = np.append(shares @ (dense - mean[: dense.shape[1]]) ** 2, shares @ sparse**2)
        variance[variance <= (1e-14 * mean) ** 2] = 0.0
        totals = np.add.reduceat(variance, basis.starts[:-1])[basis.block_of_term]
        unit = float(shares @ rows.precisions) ** -0.5
        centre = np.where(np.arange(len(mean)) < dense.shape[1], mean * self.layout.intercept, 0.0)
        if not self.layout.intercept:  # a constant column then stands for it
            totals = np.where(totals > 0, totals, mean**2)
        widths = (unit if self.likelihood.width_parameter else 1.0) / np.sqrt(np.where(totals > 0, totals, np.inf))
        if self.layout.factors is not None:
            widths /= np.sqrt(self._factors(self.layout.factors))
        widths[self._own_places] = exact_unit(np.where(widths > 0, widths, 1.0)[self._own_places])
        groups = len(self.encoding.group.levels) if self.encoding.group else 0
        all_dense = self.encoding.ordered or (self.over_rows is None and is_wide(len(self.rows.y), dense.shape[1] + 1))
        return Scaling(basis, self.layout.intercept, centre, np.sqrt(variance), widths, groups, unit, all_dense)

    def _factors(self, of_inputs: Vector) -> Vector:
        """By term. A column's curve, labels, trend and seasons have the factor of its line. Pairs have none."""
        basis, firsts = self.basis, [span.start for span in self.encoding.spans]
        by_block = [of_inputs[firsts[block.columns[0]]] if len(block.columns) == 1 else 1.0 for block in basis.blocks]
        return np.append(of_inputs[basis.inputs], np.array(by_block)[basis.block_of_term[len(basis.inputs) :]])

    @property
    def _own_places(self) -> Indices:
        return np.searchsorted(self.basis.inputs, self.layout.priors.places)

    @cached_property
    def term_layout(self) -> Layout:
        """The layout of the basis's terms, where `layout` is that of the inputs."""
        penalised = ~self.is_flat[self.basis.block_of_term]
        penalised[self._own_places] = True
        return Layout(
            penalised, intercept=self.layout.intercept, priors=self.layout.priors._replace(places=self._own_places)
        )

    @cached_property
    def loss(self) -> BlockLoss:
        level = self.likelihood.level(self.sample) if self.layout.intercept else 0.0
        priors = self.layout.priors.moved(self._own_places + 1, 1 / self.scaling.widths[self._own_places])
        design, ordered = self.scaling.design, self.encoding.ordered
        return BlockLoss(self.rows, design, self.likelihood, level, ordered, self.over_rows, priors)

    @cached_property
    def is_flat(self) -> Mask:
        """By block, whether it has no scale: an unpenalised line or levels, or a term with a prior of its own."""
        is_flat = np.zeros(len(self.basis.blocks), dtype=bool)
        is_flat[self.basis.block_of_term[np.flatnonzero(~self.layout.shared[self.basis.inputs])]] = True
        return is_flat

    @property
    def coords(self) -> dict[str, Any]:
        """The names along each dimension, for PyMC and ArviZ."""
        blocks = [block.name for block, flat in zip(self.basis.blocks, self.is_flat, strict=True) if not flat]
        return self.term_layout.coords(np.array(self.basis.terms, dtype=object)) | {"kind": KINDS, "block": blocks}

    @cached_property
    def partition(self) -> Partition:
        basis, penalised = self.basis, np.flatnonzero(~self.is_flat)
        spans = [slice(basis.spans[b].start + 1, basis.spans[b].stop + 1) for b in penalised]
        kinds = [KINDS.index(basis.blocks[b].kind) for b in penalised]
        if self.scaling.groups:
            spans.append(slice(len(basis.terms) + 1, len(basis.terms) + 1 + self.scaling.groups))
            kinds.append(GROUP)
        flat = np.flatnonzero(np.append(True, self.is_flat[basis.block_of_term]))
        return Partition(flat, spans, np.array(kinds, np.intp))

    def precision(self, scales: Vector) -> Vector:
        """The prior's precision for each term of Z, times sigma², given the scales of the blocks in the `partition`."""
        sizes = [span.stop - span.start for span in self.partition.spans]
        precision = np.zeros(len(self.partition.flat) + sum(sizes))
        with np.errstate(divide="ignore"):
            precision[np.setdiff1d(np.arange(len(precision)), self.partition.flat)] = np.repeat(scales**-2.0, sizes)
        return precision

    def to_user(self, theta: Matrix) -> tuple[Coefficients, Matrix]:
        """From rows that start with θ, the coefficients and the groups' intercepts."""
        scaling, stop = self.scaling, len(self.basis.terms) + 1
        coef = theta[:, 1:stop] * scaling.widths
        intercept = self.loss.level + theta[:, 0] - coef @ scaling.centre
        return Coefficients(coef, intercept), theta[:, stop : stop + scaling.groups] * scaling.group_width

    def to_fitted(self, point: Coefficients, latent: Vector | None) -> Vector:
        """θ of the first of the points."""
        scaling, coef = self.scaling, point.coef[0]
        level = point.intercept[0] + coef @ scaling.centre - self.loss.level
        groups: Any = latent / scaling.group_width if scaling.groups and latent is not None else []
        return np.concatenate([[level], coef / np.where(scaling.widths > 0, scaling.widths, 1.0), groups])

    @cached_property
    def pilot(self) -> Start:
        """Where the chains start: the mode, given the blocks that `evidence` keeps."""
        if self.start is not None:
            theta, scales, parameters = self.start
            return Start(self.loss.minimiser(theta, self.precision(scales), parameters, 0.03), scales, parameters)
        (theta, scales, parameters), evidence = self._updated
        is_live = (evidence > 0) | (self.partition.kinds == GROUP)
        scales = np.where(is_live, np.maximum(scales, 0.01), 0.0)
        return Start(self.loss.minimiser(theta, self.precision(scales), parameters, 0.03), scales, parameters)

    @cached_property
    def _updated(self) -> tuple[Start, Vector]:
        """A few of MacKay's (1992) updates of every scale at once, as if the blocks were orthogonal.

        It also gives each block's log evidence against being zero, with the others held.
        It has no randomness and no order of columns, so neither changes which blocks a model gets.
        """
        loss, likelihood, spans = self.loss, self.likelihood, self.partition.spans
        starts = np.array([span.start for span in spans], np.intp)
        theta, scales = np.zeros(loss.z.size), np.full(len(spans), min(TYPICAL_SCALE, 2 / np.sqrt(len(spans) or 1)))
        parameters = {"sigma": 1.0, "rho": 0.0} if loss.ordered else {"sigma": 1.0}
        if isinstance(likelihood, GLMLikelihood):
            parameters = likelihood.guess(Observed.of(self.rows), self.rows.offset + loss.level, 1.0) | likelihood.fixed
        for _ in range(PILOT_STEPS):
            precision = self.precision(scales)
            theta, problem = loss.newton(theta, precision, parameters)
            parameters = self._parameters_at(theta, precision, problem, parameters) | likelihood.fixed
            determined = np.where(precision > 0, problem.diagonal / (problem.diagonal + precision + 1e-300), 0.0)
            squares = np.where(precision > 0, (theta / likelihood.unit(parameters)) ** 2, 0.0)
            ratios = np.add.reduceat(squares, starts) / (np.add.reduceat(determined, starts) + 1e-300)
            scales = np.sqrt(ratios).clip(1e-6, largest_scale(likelihood))
        gains = squares * (problem.diagonal + precision) + np.log(np.maximum(1 - determined, 1e-300))
        return Start(theta, scales, parameters), np.add.reduceat(gains, starts) / 2

    def promising(self, blocks: list[Block]) -> list[Block]:
        """Without the sparse ones that show no sign of being there, each of which would cost a term for every level."""
        penalised = compress(self.basis.blocks, ~self.is_flat)
        evidence = dict(zip(penalised, self._updated[1], strict=False))
        return [block for block in blocks if not block.is_sparse or evidence[block] > LEAST_EVIDENCE]

    def _parameters_at(
        self, theta: Vector, precision: Vector, problem: LeastSquares, last: dict[str, float]
    ) -> dict[str, float]:
        """Roughly the auxiliary parameters. Sigma counts the penalty too, or an overfitted pilot would send it to 0."""
        rows, likelihood, count = self.rows, self.likelihood, float(self.rows.weights.sum())
        if self.loss.is_quadratic:
            return {"sigma": float(np.sqrt(((1 + NOISE_FLOOR) * problem.yty - theta @ problem.xty) / count))}
        eta = rows.offset + self.loss.level + self.loss.z.times(theta)
        if self.loss.ordered:
            noise = (rows.response + rows.offset - eta) * np.sqrt(rows.precisions)
            sigma = float(np.sqrt(((1 + NOISE_FLOOR) * problem.yty - theta @ problem.xty) / count))
            return {"sigma": sigma, "rho": float(noise[1:] @ noise[:-1] / (noise @ noise or 1.0))}
        assert isinstance(likelihood, GLMLikelihood)
        if likelihood.width_parameter is None:
            return likelihood.guess(Observed.of(rows), eta, 0.8)
        # A step of EM for heavy tails, which are held at a usual weight.
        last = dict.fromkeys(last, USUAL_NU) | {"sigma": last["sigma"]} | likelihood.fixed
        squares = rows.weights * likelihood.slope(rows.y, eta, last, rows.precisions) @ (rows.y - eta)
        return last | {"sigma": float(np.sqrt((squares + precision @ theta**2 + NOISE_FLOOR * problem.yty) / count))}

    def block_sizes(self) -> Vector:
        """The sd of each block's part of the pilot's eta."""
        coef = self.to_user(self._updated[0].theta[None])[0].coef[0]
        return np.asarray(np.sqrt(np.add.reduceat((coef * self.scaling.sd) ** 2, self.basis.starts[:-1])))

    def column_sizes(self) -> Vector:
        owners = [block.columns[0] for block in self.basis.blocks]
        return np.sqrt(np.bincount(owners, self.block_sizes() ** 2, len(self.encoding.columns)))


def additive_model(sample: Rows, encoding: Encoding, layout: Layout, likelihood: Likelihood) -> AdditiveModel:
    """The model of these rows, with curves for all columns or the strongest, and pairs among the very strongest."""
    if np.ptp(sample.y) == 0:
        raise InputError("Too few rows differ in the target: it is constant in some that were to be fitted alone.")
    sample = sample if encoding.ordered else counted_once(sample)
    (x, which), columns = np.unique(sample.x, axis=0, return_inverse=True), np.arange(len(encoding.columns))
    repeats = np.bincount(which, np.maximum(sample.weights / sample.trials, 1.0))

    # A prior on a column's term is to mean what it says, so no curve or pair may take that effect over.
    given = set(encoding.column_of_term[layout.priors.places].tolist())
    is_open = ~np.isin(columns, list(given))

    def model_with(more: list[Block]) -> AdditiveModel:
        basis = basis_of(encoding, x, more, likelihood.log_link, given)
        return AdditiveModel(basis, encoding, layout, likelihood, sample, sample, float(sample.weights.sum()))

    numbers = columns[is_open & [not (column.levels or column.category) for column in encoding.columns]]
    if len(numbers) > (most := int(np.clip(len(sample.y) // ROWS_A_CURVE, FEWEST_CURVES, MOST_CURVES))):
        is_date = np.array([bool(column.dates) for column in encoding.columns])
        strength = np.where(is_date, np.inf, _strength_with_parabola(model_with([])))
        numbers = np.sort(numbers[np.argsort(-strength[numbers], kind="stable")[:most]])
    curves = [
        block for index in numbers.tolist() for block in beyond_line(encoding, index, x, repeats, likelihood.log_link)
    ]
    model = model_with(curves)
    curves = model.promising(curves)

    sizes, labels = model.column_sizes(), {}
    for block, size in zip(model.basis.blocks, model.block_sizes(), strict=True):
        is_label = block.kind == "labels" and block in curves and size**2 > sizes[block.columns[0]] ** 2 / 2
        if is_label or encoding.columns[block.columns[0]].category:
            labels[block.columns[0]] = block
    varies = is_open & (np.ptp(x, axis=0)[[span.start for span in encoding.spans]] > 0)
    strongest = np.sort(columns[varies][np.argsort(-sizes[varies], kind="stable")[:MOST_PAIRED]]).tolist()
    pairs = pairs_among(encoding, x, strongest, labels)
    model = model_with([*curves, *pairs])
    kept = model.promising(pairs)
    return model if kept == pairs else model_with([*curves, *kept])


def _strength_with_parabola(lines: AdditiveModel) -> Vector:
    """Each column's size in a pilot fit of lines, with that of a parabola through what is left."""
    rows, encoding, pilot = lines.rows, lines.encoding, lines.pilot
    eta = rows.offset + lines.loss.level + lines.loss.z.times(pilot.theta)
    slopes = rows.weights * lines.likelihood.slope(rows.y, eta, pilot.parameters, rows.precisions)
    x = rows.x[:, [span.start for span in encoding.spans]]
    squares = np.abs(x - np.median(x, axis=0))
    squares -= np.average(squares, axis=0, weights=rows.weights)
    bends = slopes @ squares / np.sqrt(np.maximum(rows.weights @ squares**2 * rows.weights.sum(), 1e-300))
    return np.asarray(np.hypot(lines.column_sizes(), bends))
