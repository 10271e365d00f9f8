"""The check: is the PyMC model's mode the penalised least-squares fit?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.numerics.arrays import EPS, Mask, Vector
from priorlens.numerics.design import Design
from priorlens.numerics.optimality import duality_gap, optimality_violation, shortest_equivalent
from priorlens.numerics.problem import Penalty, Problem, thin_svd
from priorlens.wording import listed, quoted

TOLERANCE = 1e-8
LOCAL = "This loss is not convex, so the mode is a local one: the nearest to the posterior mean."


@dataclass(frozen=True)
class Judgement:
    """Two candidate minimisers, judged against each other and each against the objective.

    max_error: their largest difference over the largest coefficient, on the fitted scale. Where there are
        many minimisers, each candidate is first moved to the shortest one with its own fit and objective.
    duality_gap: the larger of their two gaps, over the objective at zero.
    violation: the larger of their two breaches of the optimality conditions.
    """

    max_error: float
    same_zeros: bool
    duality_gap: float
    violation: float

    @property
    def measures(self) -> dict[str, float]:
        return {
            "the answers differ by": self.max_error,
            "the duality gap is": self.duality_gap,
            "optimality is violated by": self.violation,
        }

    @property
    def failures(self) -> str:
        """Why they do not agree, or "" if they do."""
        found = [f"{what} {value:.1e}" for what, value in self.measures.items() if not value <= TOLERANCE]
        return listed([*found, *([] if self.same_zeros else ["the zeros differ"])])

    @property
    def agrees(self) -> bool:
        return not self.failures


@dataclass(frozen=True)
class Verification(Judgement):
    """A `Judgement` of PyMC's mode and the solver's answer, with both in the user's units.

    `find_map_error` is the `max_error` of `find_MAP` alone, before `newton_steps` finished its work.
    `row_violation` is the breach of the optimality conditions on the user's own rows, by either answer or by the
    fit's `map`. A fit saved by 0.1.0 has none. `ill_conditioned` names the terms that are so nearly dependent that
    rounding alone can exceed the tolerance, and `condition` is then their condition number.
    A `local` mode is of a loss that is not convex: it meets the optimality conditions, but has no duality gap.
    """

    pymc: pd.Series
    solver: pd.Series
    undetermined: tuple[str, ...]
    find_map_error: float
    find_map_iterations: int
    newton_steps: int
    row_violation: float | None = None
    ill_conditioned: tuple[str, ...] = ()
    condition: float | None = None
    local: bool = False

    @property
    def measures(self) -> dict[str, float]:
        measures = {what: value for what, value in super().measures.items() if not (self.local and "gap" in what)}
        if self.row_violation is None:
            return measures
        return measures | {"on the rows themselves optimality is violated by": self.row_violation}

    @property
    def caution(self) -> str:
        """A sentence on the ill-conditioned terms, or ""."""
        if not self.ill_conditioned:
            return ""
        return (
            f"The problem is too ill-conditioned for {TOLERANCE:g}: {quoted(self.ill_conditioned)} are nearly "
            f"dependent (condition number {self.condition:.0e}), so rounding alone can move their coefficients by "
            "more. Drop one of them, centre a column before taking its powers, or use a stronger penalty."
        )

    @property
    def failures(self) -> str:
        failures = super().failures
        return f"{failures}. {self.caution.removesuffix('.')}" if failures and self.caution else failures

    @property
    def unique(self) -> bool:
        return not self.undetermined

    def __repr__(self) -> str:
        certificate = "local=True" if self.local else f"duality_gap={self.duality_gap:.1e}"
        text = (
            f"Verification(agrees={self.agrees}, max_error={self.max_error:.1e}, {certificate}, unique={self.unique})"
        )
        remark = self.failures or self.caution
        return f"{text}\n{remark}" if remark else text


def judge(problem: Problem, penalty: Penalty, first: Vector, second: Vector) -> Judgement:
    gap = max(duality_gap(problem, penalty, w) for w in (first, second))
    violation = max(optimality_violation(problem, penalty, w) for w in (first, second))
    first, second = (shortest_equivalent(problem, penalty, w)[0] for w in (first, second))
    l1, _, centre = penalty.by_term(problem)
    same_zeros = np.array_equal((first == centre)[l1 > 0], (second == centre)[l1 > 0])
    return Judgement(difference(problem, penalty, first, second), same_zeros, gap, violation)


def difference(problem: Problem, penalty: Penalty, first: Vector, second: Vector) -> float:
    """The largest difference over the largest coefficient, or over the size below which all are rounding.

    Unstandardised, a column in large units has a small coefficient, so they are also compared as effects on the fit.
    """
    norm = problem.column_norms.max()
    if norm == 0:
        return float(np.abs(first - second).max())
    rounding = 1e-6 * np.sqrt(problem.total) * norm / (norm**2 + penalty.l2)
    sizes = np.maximum(np.abs(first), np.abs(second))
    return max(
        float(np.max(np.abs(first - second) * units) / max(np.max(sizes * units), rounding))
        for units in (1.0, problem.column_norms / norm)
    )


def ill_conditioning(design: Design, penalty: Penalty, active: Mask, worst: float) -> tuple[float, Mask]:
    """The condition number of the non-zero terms at unit length, and those of them that make it too large.

    Rounding moves an exact solve by about eps·condition, and a method that knows only gradients by up to
    eps·condition². The second counts only if it accounts for the `worst` that the check measured.
    """
    root, dependent = design.root[:, :-1][:, active], np.zeros(len(active), dtype=bool)
    ridge = np.zeros(len(active))
    ridge[design.layout.penalised] = penalty.by_term(design.problem).l2
    ridge = ridge[active]
    lengths = np.sqrt(np.sum(root**2, axis=0) + ridge)
    _, s, vt = thin_svd(root / lengths) if active.any() else (None, np.ones(1), np.empty((1, 0)))
    curvature = s**2 + vt**2 @ (ridge / lengths**2)
    conditions = np.sqrt(curvature.max() / curvature)
    errors = EPS * conditions
    if TOLERANCE < worst < 100 * EPS * conditions.max() ** 2:
        errors = 100 * EPS * conditions**2
    loadings = np.linalg.norm(vt[errors > TOLERANCE], axis=0)
    dependent[active] = loadings > 0.05 * loadings.max(initial=0.0)
    return float(conditions.max()), dependent
