"""From the user's units to the fitted scale and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from priorlens.errors import InputError
from priorlens.numerics.arrays import EPS, Array, Mask, Matrix, Vector
from priorlens.numerics.factor import Factor, triangular
from priorlens.numerics.problem import Problem, thin_svd
from priorlens.numerics.term_priors import NO_TERM_PRIORS, TermPriors, exact_unit

# A multiple of the smallest column's sd or, if that marks too many, of the median one's.
OUTSIZED = 100


@dataclass(frozen=True)
class Layout:
    """How the terms enter the model. `scales`, if given, divide the columns in place of their own sds.

    Each term's penalty is multiplied by its own of any `factors`. That is to divide its column by factor^`power` too,
    where the power is the prior's. Those of the `penalised` terms that have `priors` take no part in the shared one.
    """

    penalised: Mask
    standardize: bool = True
    intercept: bool = True
    scales: Vector | None = None
    factors: Vector | None = None
    power: float = 1.0
    priors: TermPriors = NO_TERM_PRIORS

    @property
    def shared(self) -> Mask:
        """The terms that share the prior whose scale is tau."""
        return self.penalised & self.priors.others(len(self.penalised))

    def coords(self, terms: Any) -> dict[str, Any]:
        """For PyMC and ArviZ, those of an array of the terms' names that have each kind of prior."""
        own, is_laplace = terms[self.priors.places], self.priors.is_laplace
        others = {
            "exempt_term": terms[~self.penalised],
            "normal_term": own[~is_laplace],
            "laplace_term": own[is_laplace],
        }
        return {"term": terms, "penalised_term": terms[self.shared]} | {k: v for k, v in others.items() if len(v)}

    def where_flat(self) -> "Layout":
        """The layout that this one amounts to if the shared prior is flat."""
        return replace(self, penalised=self.penalised & ~self.shared)


class Coefficients(NamedTuple):
    """Coefficients in the user's units, a row for each of several fits or draws, and their intercepts."""

    coef: Matrix
    intercept: Vector

    @property
    def mean(self) -> "Coefficients":
        return Coefficients(self.coef.mean(axis=0, keepdims=True), self.intercept.mean(keepdims=True))


@dataclass(frozen=True)
class Design:
    """A `Problem` in the penalised terms, with the way back to all coefficients in the user's units.

    Given the penalised coefficients w and sigma, the exempt ones are
    `free_root` (`free_target` - `free_cross` w + sigma z), with z standard Normal.
    """

    problem: Problem
    factor: Factor
    layout: Layout
    scales: Vector
    free_root: Matrix
    free_cross: Matrix
    free_target: Vector

    @property
    def root(self) -> Matrix:
        """A square root of the cross-products of every term, on the fitted scale, and y."""
        return _scaled_root(self.factor, self.layout, self.scales)

    @cached_property
    def outsized(self) -> Mask:
        """The penalised terms, if they are few, whose units are so large that a prior for the rest is flat to them."""
        sd = self._term_sd
        if self.layout.factors is not None:  # a term that is shrunk hard does not make the others large
            sd = sd * np.maximum(self.layout.factors[self.layout.shared], 1) ** self.layout.power
        if sd.any():
            for reference in np.quantile(sd[sd > 0], [0, 0.5], method="lower"):
                if 2 * np.sum(large := sd > OUTSIZED * reference) <= self.problem.dof:
                    return np.asarray(large)
        return np.zeros(len(sd), dtype=bool)

    @property
    def prior_width(self) -> float:
        """1/√(sum of the column variances): the scale at which the terms together are as large as the noise."""
        size = np.linalg.norm(self._term_sd[~self.outsized]) * np.sqrt(self.factor.precision)
        return float(1 / (size or np.linalg.norm(self.problem.column_norms) or 1.0))

    @property
    def _term_sd(self) -> Vector:
        return np.asarray(np.where(self.factor.constant, 0.0, self.factor.sd)[:-1] / self.scales)[self.layout.shared]

    def to_user(self, w: Matrix, sigma: Vector | None = None, rng: np.random.Generator | None = None) -> Coefficients:
        """Coefficients and intercept for each row of `w`, which may be overwritten.

        The unpenalised terms take their best values or, given `sigma` and `rng`, are drawn.
        """

        def noise(size: int) -> Array:
            if sigma is None or rng is None:
                return np.zeros((len(w), size))
            return sigma[:, None] * rng.standard_normal((len(w), size))

        coef = w
        if not self.layout.penalised.all():
            coef = np.empty((len(w), len(self.scales)))
            coef[:, self.layout.penalised] = w
            rotated = self.free_target - w @ self.free_cross.T + noise(len(self.free_target))
            coef[:, ~self.layout.penalised] = rotated @ self.free_root.T
        coef /= self.scales
        if not self.layout.intercept:
            return Coefficients(coef, np.zeros(len(w)))
        mean = self.factor.mean
        return Coefficients(coef, mean[-1] - coef @ mean[:-1] + noise(1)[:, 0] / np.sqrt(self.factor.weight))

    def to_fitted(self, coef: Array) -> Array:
        """The penalised coefficients on the fitted scale."""
        return (coef * np.nan_to_num(self.scales, posinf=0.0))[..., self.layout.penalised]

    @cached_property
    def exempt_null_space(self) -> Matrix:
        """The projection onto those changes in the exempt coefficients, on the fitted scale, that change no fit."""
        basis = np.linalg.qr(self.free_root).Q if self.free_root.size else self.free_root
        projection = np.eye(len(basis)) - basis @ basis.T
        return projection if basis.shape[1] < len(basis) else np.zeros_like(projection)

    def shortest(self, points: Coefficients) -> Coefficients:
        """The same fits, with the exempt coefficients as short as they can be."""
        exempt, change = ~self.layout.penalised, np.zeros(points.coef.shape)
        fitted = points.coef[:, exempt] * np.nan_to_num(self.scales[exempt], posinf=0.0)
        change[:, exempt] = fitted @ self.exempt_null_space / self.scales[exempt]
        level = change @ self.factor.mean[:-1] if self.layout.intercept else 0.0
        return Coefficients(points.coef - change, points.intercept + level)

    def fits_exactly(self) -> bool:
        """Whether least squares leaves only the rounding error of the data."""
        sizes = np.hypot(self.factor.sd, self.factor.mean) * np.sqrt(self.factor.weight)
        if self.problem.rss_offset > EPS * sizes[-1] ** 2:
            return False
        u, s, vt = self.problem.svd
        w = vt.T @ (u.T @ self.problem.b / s)
        rounding = 16 * EPS * (sizes[-1] + np.abs(w) @ (sizes[:-1] / self.scales)[self.layout.penalised])
        return bool(self.problem.least_rss <= rounding**2)


def build_design(factor: Factor, layout: Layout, sigma: float = 1.0) -> Design:
    """`sigma` is as in `Problem`."""
    constant = factor.constant[:-1]
    scales = np.where(constant, 1.0, factor.sd[:-1]) if layout.standardize else np.ones(len(constant))
    if layout.scales is not None:
        scales = layout.scales.copy()
    if layout.factors is not None:
        scales *= layout.factors**layout.power
    own = layout.priors.places
    scales[own] = exact_unit(scales[own])
    priors = layout.priors.moved(np.cumsum(layout.penalised)[own] - 1, scales[own])
    # A term can be constant within a fold. There the data say nothing of it, and it predicts nothing.
    scales[constant & (layout.intercept | (factor.highest[:-1] == 0)) & layout.priors.others(len(scales))] = np.inf
    root = _scaled_root(factor, layout, scales)

    rest = root[:, np.append(layout.penalised, True)]
    free_root, cross = np.empty((0, 0)), np.empty((0, rest.shape[1]))
    if not layout.penalised.all():
        u, s, vt = thin_svd(root[:, np.append(~layout.penalised, False)])
        free_root, cross = vt.T / s, u.T @ rest
        before = np.linalg.norm(rest, axis=0)
        rest = np.linalg.qr(u, mode="complete").Q[:, len(s) :].T @ rest
        rest[:, np.linalg.norm(rest, axis=0) < 1e-13 * before] = 0.0  # repeats of exempt columns

    size = rest.shape[1] - 1
    free = layout.intercept + len(cross)
    # Weights that are not counts may sum to less than the free terms, though there are many rows.
    dof, distinct_dof = max(factor.count - free, 1.0), factor.distinct - free
    if len(rest) == 0 or (factor.distinct < factor.count and distinct_dof < 1 - 1e-9):
        raise InputError(f"Too few rows: {factor.distinct:g} leave nothing once the unpenalised terms are fitted.")
    if len(rest) >= size and (len(rest) > size + 1 or np.tril(rest, -1).any()):
        rest = triangular(np.vstack([rest, np.zeros(size + 1)]))
    a, b = np.ascontiguousarray(rest[:size, :-1]), rest[:size, -1].copy()
    problem = Problem(a, b, float(np.sum(rest[size:, -1] ** 2)), dof, factor.weight, priors, sigma)
    if factor.repeats is not None and factor.distinct < factor.count:
        # The copies of a row agree whatever the noise is. Only the distinct rows' residuals tell of sigma.
        rank = min(len(problem.svd.s), round(distinct_dof))
        problem = replace(problem, dof=rank + _residual_dof(factor.repeats, rank + free))
    return Design(problem, factor, layout, scales, free_root, cross[:, :-1], cross[:, -1])


def _residual_dof(repeats: Vector, rank: int) -> float:
    """The expected RSS over sigma², Σ repeats·(1 - leverage), when the distinct rows are fitted with `rank` terms.

    Leverage is taken as repeats/(repeats + c), with the c that makes it sum to the rank: a heavy row fits itself.
    """
    if not 0 < rank < len(repeats):
        return float(repeats.sum()) * (rank == 0)
    ends = np.log([repeats.min() / len(repeats) / 2, 2 * repeats.sum()])
    return float(rank * np.exp(brentq(lambda log_c: np.sum(repeats / (repeats + np.exp(log_c))) - rank, *ends)))


def _scaled_root(factor: Factor, layout: Layout, scales: Vector) -> Matrix:
    root = factor.root if layout.intercept else np.vstack([factor.root, np.sqrt(factor.weight) * factor.mean])
    return np.asarray(root / np.append(scales, 1.0))
