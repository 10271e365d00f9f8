import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorlens.numerics.optimality import duality_gap, optimality_violation, shortest_equivalent
from priorlens.numerics.problem import Penalty
from priorlens.solvers.minimisers import minimisers
from support import design_of, simulate


@given(st.sampled_from([(0, 0), (3, 0), (0, 3), (3, 3)]), st.integers(0, 1000), st.sampled_from([5, 40]))
def test_the_gap_bounds_the_excess_and_vanishes_at_the_minimum(strengths, seed, columns):
    problem, penalty = design_of(*simulate(20, columns, seed)).problem, Penalty(*map(float, strengths))
    best = minimisers(problem, [penalty])[0]
    other = best + 0.01 * np.random.default_rng(seed).normal(size=columns)
    excess = (penalty.objective(problem, other) - penalty.objective(problem, best)) / (problem.total / 2)
    assert duality_gap(problem, penalty, other) >= excess * (1 - 1e-6) > 0
    assert duality_gap(problem, penalty, best) < 1e-12
    assert optimality_violation(problem, penalty, best) < 1e-12 < optimality_violation(problem, penalty, other)


@pytest.mark.parametrize("sign", [1, -1])
def test_twins_share_their_effect_unless_both_are_zero(sign):
    x, y = simulate(30, 3)
    problem = design_of(np.column_stack([x, sign * x[:, 0]]), y).problem
    top = np.abs(problem.a.T @ problem.b).max()
    for l1, twins in ((top / 10, [True, False, False, True]), (top, [False] * 4)):
        penalty = Penalty(l1, 0.0)
        w, undetermined = shortest_equivalent(problem, penalty, minimisers(problem, [penalty])[0])
        assert undetermined.tolist() == twins
        assert w[0] == pytest.approx(sign * w[3])
        assert duality_gap(problem, penalty, w) < 1e-12
