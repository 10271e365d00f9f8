"""The check: is the PyMC model's mode the penalised least-squares fit?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorlens.analysis.estimation import Point
from priorlens.base.arrays import Vector
from priorlens.base.errors import listed
from priorlens.base.threads import serial_blas
from priorlens.data.design import Design
from priorlens.data.encoding import Encoding
from priorlens.data.optimality import duality_gap, optimality_violation, shortest_equivalent
from priorlens.data.problem import Penalty, Problem
from priorlens.priors import PenalisedPrior
from priorlens.solvers.minimisers import minimisers

TOLERANCE = 1e-8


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
    def failures(self) -> str:
        """Why they do not agree, or "" if they do."""
        measures = {
            "the answers differ by": self.max_error,
            "the duality gap is": self.duality_gap,
            "optimality is violated by": self.violation,
        }
        found = [f"{what} {value:.1e}" for what, value in measures.items() if not value <= TOLERANCE]
        return listed([*found, *([] if self.same_zeros else ["the zeros differ"])])

    @property
    def agrees(self) -> bool:
        return not self.failures


@dataclass(frozen=True)
class Verification(Judgement):
    """A `Judgement` of PyMC's mode and the solver's answer, with both in the user's units.

    `find_map_error` is the `max_error` of `find_MAP` alone, before `newton_steps` finished its work.
    """

    pymc: pd.Series
    solver: pd.Series
    undetermined: tuple[str, ...]
    find_map_error: float
    find_map_iterations: int
    newton_steps: int

    @property
    def unique(self) -> bool:
        return not self.undetermined

    def __repr__(self) -> str:
        return (
            f"Verification(agrees={self.agrees}, max_error={self.max_error:.1e}, "
            f"duality_gap={self.duality_gap:.1e}, unique={self.unique})"
        )


def judge(problem: Problem, penalty: Penalty, first: Vector, second: Vector) -> Judgement:
    gap = max(duality_gap(problem, penalty, w) for w in (first, second))
    violation = max(optimality_violation(problem, penalty, w) for w in (first, second))
    first, second = (shortest_equivalent(problem, penalty, w)[0] for w in (first, second))
    same_zeros = penalty.l1 == 0 or np.array_equal(first == 0, second == 0)
    return Judgement(_difference(problem, penalty, first, second), same_zeros, gap, violation)


def verify(design: Design, encoding: Encoding, prior: PenalisedPrior, point: Point) -> Verification:
    """PyMC is given the prior, sigma and tau; the solver is given alpha. Neither sees the other's answer."""
    from priorlens.inference.pymc_mode import pymc_mode

    problem = design.problem
    penalty = prior.penalty(point.alpha, problem.count)
    with serial_blas():
        solved = minimisers(problem, [penalty])[0]
        # Without noise the prior is flat, and the mode is the same for every sigma.
        mode = pymc_mode(problem, prior, point.sigma or float(design.factor.sd[-1]), point.scale)
        judgement = judge(problem, penalty, mode.w, solved)
        solved, undetermined = shortest_equivalent(problem, penalty, solved)
        finished = shortest_equivalent(problem, penalty, mode.w)[0]

    def in_user_units(w: Vector) -> pd.Series:
        coef, intercept = design.to_user(w[None].copy())
        values = pd.Series(np.append(coef, intercept) + 0.0, index=[*encoding.terms, encoding.intercept_label])
        return values if design.layout.intercept else values.iloc[:-1]

    # find_MAP's own stopping point is measured from the member of the solution set that it was heading for.
    reference = mode.w if undetermined.any() else solved
    return Verification(
        **vars(judgement),
        pymc=in_user_units(finished).rename("pymc"),
        solver=in_user_units(solved).rename("solver"),
        undetermined=tuple(np.array(encoding.terms, dtype=object)[design.layout.penalised][undetermined]),
        find_map_error=_difference(problem, penalty, mode.found, reference),
        find_map_iterations=mode.iterations,
        newton_steps=mode.newton_steps,
    )


def _difference(problem: Problem, penalty: Penalty, first: Vector, second: Vector) -> float:
    """The largest difference over the largest coefficient, or over the size below which all are rounding."""
    norm = problem.column_norms.max()
    rounding = 1e-6 * np.sqrt(problem.total) * norm / (norm**2 + penalty.l2) if norm else 1.0
    return float(np.abs(first - second).max() / max(np.abs(first).max(), np.abs(second).max(), rounding))
