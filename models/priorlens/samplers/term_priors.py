"""How the kernels draw the coefficients that have priors of their own. Here those are measured from their means.

Given its local variance, a Laplace prior is Normal (Park and Casella 2008). Under Normal noise these coefficients, β,
are drawn with w integrated out. The rest of a sweep is then as ever, on the response less their part, since their
priors involve neither sigma nor tau.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.prior_laplace import laplace_local
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled, lean
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, solve_lower, solve_lower_transposed
from priorlens.numerics.problem import Problem
from priorlens.numerics.term_priors import TermPriors
from priorlens.samplers.chains import Trace


class OwnTerms(NamedTuple):
    """`columns` has a row for each term, and `b` is the response at β = 0. `beta` is a chain's state.

    `outside` has what lies outside the basis of those: a row for each term, and one for the response.
    """

    priors: TermPriors
    columns: Matrix
    b: Vector
    outside: Matrix
    beta: Vector

    @staticmethod
    def of(problem: Problem, basis: Matrix | None, beta: Vector) -> "OwnTerms":
        columns = problem.a[:, problem.priors.places].T
        both = np.vstack([columns, problem.b - problem.priors.means @ columns])
        inside = both if basis is None else both @ basis
        outside = both[:, :0] if basis is None else both - inside @ basis.T
        outside = np.column_stack([outside, np.append(np.zeros(len(beta)), math.sqrt(problem.rss_offset))])
        return OwnTerms(problem.priors, inside[:-1], inside[-1], np.ascontiguousarray(outside), beta)


@lean
def draw_precisions(rng: np.random.Generator, priors: TermPriors, theta: Vector, sigma: float, out: Vector) -> None:
    """Write their precisions, times sigma², given the coefficients. They come last in `theta`, and in `out`."""
    first = len(theta) - len(priors.scales)
    for k, scale in enumerate(priors.scales):
        local = 1.0
        if priors.is_laplace[k]:
            local = laplace_local(abs(theta[first + k]) / scale, rng.standard_normal(), rng.random())
        out[first + k] = (sigma / scale) ** 2 / local


@lean
def log_term_priors(priors: TermPriors, theta: Vector) -> float:
    """Their log density, less a constant. They come last in `theta`."""
    first, total = len(theta) - len(priors.scales), 0.0
    for k, scale in enumerate(priors.scales):
        z = theta[first + k] / scale
        total -= abs(z) if priors.is_laplace[k] else z * z / 2
    return total


@compiled
def draw_own(rng: np.random.Generator, own: OwnTerms, solved: Matrix, sigma: float) -> None:
    """With w integrated out the response has the covariance sigma²·M. `solved` is M⁻¹ times each of the columns."""
    size, beta = len(own.beta), own.beta
    lower, precision = np.empty((size, size)), np.empty(size)
    draw_precisions(rng, own.priors, beta, sigma, precision)
    for i in range(size):
        for j in range(i + 1):
            lower[i, j] = dot(solved[i], own.columns[j]) + dot(own.outside[i], own.outside[j])
        lower[i, i] += precision[i] + 1e-14 * dot(own.columns[i], own.columns[i])
    if cholesky(lower):
        for i in range(size):
            beta[i] = dot(solved[i], own.b) + dot(own.outside[i], own.outside[size])
        solve_lower(lower, beta)
        for i in range(size):
            beta[i] += sigma * rng.standard_normal()
        solve_lower_transposed(lower, beta)


@lean
def fill_response(own: OwnTerms, b: Vector) -> float:
    """Write the response less these terms' part. Gives the sum of squares of what is left outside."""
    copy(b, own.b)
    for k, value in enumerate(own.beta):
        add_multiple(b, -value, own.columns[k])
    total = 0.0
    for i in range(own.outside.shape[1]):
        left = own.outside[-1, i]
        for k, value in enumerate(own.beta):
            left -= value * own.outside[k, i]
        total += left * left
    return total


@lean
def record_own(trace: Trace, step: int, thin: int, own: OwnTerms) -> None:
    """They follow w in a draw."""
    copy(trace.theta[step // thin, trace.theta.shape[1] - len(own.beta) :], own.beta)
