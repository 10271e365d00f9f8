"""The least-squares problem that solvers, samplers and PyMC all work on, and its objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from priorlens.numerics.arrays import EPS, Array, Mask, Matrix, Vector
from priorlens.numerics.term_priors import NO_TERM_PRIORS, TermPriors

# Columns whose sizes differ by more than this would cost the usual algorithms too many digits.
GRADED = 1e4
# A Gram matrix squares the condition number. Up to this one, that still leaves eleven digits.
GRAM_CONDITION = 300
# With fewer values than this, the SVD is quick enough as it is.
GRAM_SIZE = 10_000


class ThinSVD(NamedTuple):
    """A = U diag(s) Vᵀ, without the singular values that are zero to rounding."""

    u: Matrix
    s: Vector
    vt: Matrix

    def degrees_of_freedom(self, l2: Vector) -> Vector:
        """The trace of Ridge's hat matrix, at each l2."""
        return np.asarray(np.sum(self.s**2 / (self.s**2 + l2[:, None]), axis=1))


def thin_svd(a: Matrix) -> ThinSVD:
    norms, rounding = np.linalg.norm(a, axis=0), 8 * EPS * np.sqrt(max(a.shape))
    if is_graded(norms):
        u, s, v = _jacobi_svd(a)
        # A singular value is rounding only beside the columns that make it up, however large the others are.
        kept = s > 4 * rounding * (norms @ np.abs(v))
    elif a.size > GRAM_SIZE and (quick := _svd_through_gram(a)):
        (u, s, v), kept = quick, np.ones(min(a.shape), dtype=bool)
    else:
        v, s, ut = np.linalg.svd(a.T, full_matrices=False)
        u, kept = ut.T, s > rounding * s.max(initial=0.0)
    u, s, vt = u[:, kept], s[kept], v[:, kept].T
    # LAPACK's signs are arbitrary. Fixing them makes draws depend on the data, not on the order of its rows.
    signs = np.where(vt @ np.sqrt(np.arange(2.0, a.shape[1] + 2)) < 0, -1.0, 1.0)
    return ThinSVD(u * signs, s, vt * signs[:, None])


def is_graded(norms: Vector) -> bool:
    return bool(norms.max(initial=0.0) > GRADED * norms[norms > 0].min(initial=np.inf))


def _svd_through_gram(a: Matrix) -> tuple[Matrix, Vector, Matrix] | None:
    """U, s and V, if A is well enough conditioned. It makes a Ridge fit at 150 × 5,000 1.8 times as fast."""
    tall = a if len(a) >= a.shape[1] else a.T
    gram = tall.T @ tall
    upper, failed = scipy.linalg.lapack.dpotrf(gram.T)
    # This estimate is of the condition number in the 1-norm, which is the larger.
    if failed or scipy.linalg.lapack.dtrcon(upper)[0] < 0.02 / GRAM_CONDITION:
        return None
    squares, right = np.linalg.eigh(gram)  # unlike SciPy's, it lets other threads run
    if not squares[0] > squares[-1] / GRAM_CONDITION**2:
        return None
    s, right = np.sqrt(squares[::-1]), np.ascontiguousarray(right[:, ::-1])
    return (tall @ right / s, s, right) if tall is a else (right, s, tall @ right / s)


def _jacobi_svd(a: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """U, s and V, to an accuracy that does not depend on the columns' units (Drmač and Veselić 2008)."""
    tall = len(a) >= a.shape[1]
    s, left, right, scaling, _, _ = scipy.linalg.lapack.dgejsv(a if tall else a.T, joba=2, jobr=0, jobp=0)
    s = s * scaling[0] / scaling[1]
    return (left, s, right) if tall else (right, s, left)


@dataclass(frozen=True)
class Problem:
    """RSS(w) = `rss_offset` + ‖`b` - `a` w‖², on the fitted scale, with the unpenalised terms at their best.

    With those terms integrated out the likelihood is sigma^-`dof` exp(-RSS(w) / 2 sigma²). `a` has no more
    rows than columns, and is upper triangular when it is square. `weight` is the sum of the rows' weights,
    which is the n of the Lasso's objective. Some terms may have `priors` of their own, in place of the shared penalty.
    Beside the RSS, those are weighed at this `sigma`.
    """

    a: Matrix
    b: Vector
    rss_offset: float
    dof: float
    weight: float
    priors: TermPriors = NO_TERM_PRIORS
    sigma: float = 1.0

    def given(self, values: Vector) -> "Problem":
        """The problem in the other terms, when those that have `priors` take these values."""
        if not self.priors.size:
            return self
        a, b = np.ascontiguousarray(self.a[:, self.shared]), self.b - self.a[:, self.priors.places] @ values
        return replace(self, a=a, b=b, priors=NO_TERM_PRIORS)

    @property
    def shared(self) -> Mask:
        """The terms that share the penalty."""
        return self.priors.others(self.size)

    @property
    def size(self) -> int:
        return int(self.a.shape[1])

    @property
    def wide(self) -> bool:
        return len(self.a) < self.size

    @cached_property
    def svd(self) -> ThinSVD:
        return thin_svd(self.a)

    @cached_property
    def gram(self) -> Matrix:
        return self.a.T @ self.a

    @property
    def saturates(self) -> bool:
        """Whether the terms can fit any target exactly."""
        return len(self.svd.s) >= self.dof

    @cached_property
    def column_norms(self) -> Vector:
        return np.asarray(np.linalg.norm(self.a, axis=0))

    @cached_property
    def least_rss(self) -> float:
        """The residual sum of squares that no coefficients can remove."""
        missed = self.b - self.svd.u @ (self.svd.u.T @ self.b)
        return self.rss_offset + float(missed @ missed)

    @property
    def total(self) -> float:
        """The residual sum of squares at w = 0."""
        return self.rss_offset + float(self.b @ self.b)

    def rss(self, w: Array) -> Array:
        """For a vector of coefficients, or for each row of many."""
        return np.asarray(self.rss_offset + np.sum((self.b - w @ self.a.T) ** 2, axis=-1))


class Penalty(NamedTuple):
    """The one objective inside priorlens: RSS/2 + l1 ‖w‖₁ + l2 ‖w‖²/2."""

    l1: float
    l2: float

    def value(self, w: Array) -> Array:
        return np.asarray(self.l1 * np.abs(w).sum(axis=-1) + self.l2 * np.square(w).sum(axis=-1) / 2)

    def by_term(self, problem: Problem) -> "TermPenalty":
        l1, l2, centre = np.array([[self.l1], [self.l2], [0.0]]).repeat(problem.size, axis=1)
        places = problem.priors.places
        (l1[places], l2[places]), centre[places] = problem.priors.penalties(problem.sigma), problem.priors.means
        return TermPenalty(l1, l2, centre)

    def objective(self, problem: Problem, w: Array) -> Array:
        return problem.rss(w) / 2 + self.by_term(problem).value(w)


class TermPenalty(NamedTuple):
    """Σ l1·|w - centre| + l2·(w - centre)²/2: a `Penalty`, with any priors of single terms."""

    l1: Vector
    l2: Vector
    centre: Vector

    def value(self, w: Array) -> Array:
        return np.asarray(np.abs(w - self.centre) @ self.l1 + np.square(w - self.centre) @ self.l2 / 2)
