"""Each coefficient's posterior given alpha and sigma, by expectation propagation (Minka 2001; Seeger 2008).

Each term's prior is replaced by a Normal site, chosen so that the term has the mean and variance that it would have
with its own true prior among the other sites. A marginal is then the Normal that the others leave it, its cavity, times
that true prior. Under Ridge this is exact.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import erfcx, expit, log_ndtr

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.problem import Problem, TermPenalty

MOST_STEPS, SETTLED, DAMPING = 40, 0.02, 0.7
# No site or cavity has less precision than this, over the square of the Laplace prior's rate.
LEAST_PRECISION = 1e-4


class Normals(NamedTuple):
    """A log density for each term: shift·u - precision·u²/2, where u is measured from the prior's centre."""

    precision: Vector
    shift: Vector


class Marginals(NamedTuple):
    """Each is proportional to its `cavity` times exp(-rate·|u| - ridge·u²/2)."""

    cavity: Normals
    rate: Vector
    ridge: Vector
    centre: Vector
    sites: Normals

    def densities(self, terms: Indices, points: int) -> tuple[Matrix, Matrix]:
        """For each of these terms, a grid that holds its mass, and its density there with a peak of 1."""
        precision, shift = (self.cavity.precision + self.ridge)[terms, None], self.cavity.shift[terms, None]
        total = precision + self.sites.precision[terms, None]
        mean = (shift + self.sites.shift[terms, None]) / total
        u = mean + 4.5 * np.sinh(2 * np.linspace(-1, 1, points)) / np.sinh(2) / np.sqrt(total)
        nearest = np.abs(u).argmin(axis=1)  # the corner is among them, if it is inside
        u[np.arange(len(u)), nearest] *= (nearest == 0) | (nearest == points - 1)
        logs = shift * u - precision * u**2 / 2 - self.rate[terms, None] * np.abs(u)
        return u + self.centre[terms, None], np.exp(logs - logs.max(axis=1, keepdims=True))


def marginals(problem: Problem, penalty: TermPenalty, sigma: float, near: Marginals | None) -> Marginals:
    """Under the density exp(-(RSS/2 + penalty)/sigma²). It starts from those of a penalty `near` this one."""
    rate, ridge, sharp = penalty.l1 / sigma**2, penalty.l2 / sigma**2, penalty.l1 > 0
    a, b, least = problem.a / sigma, (problem.b - problem.a @ penalty.centre) / sigma, LEAST_PRECISION * rate**2
    sites = Normals(rate**2 / 2, np.zeros(len(rate)))
    cavity = near.cavity if near else _cavity(a, b, Normals(sites.precision + ridge, sites.shift))
    for step in range(MOST_STEPS):
        precision, shift = np.maximum(cavity.precision + ridge, least)[sharp], cavity.shift[sharp]
        mean, variance = _tilted(precision, shift, rate[sharp])
        own = np.maximum(1 / variance - precision, least[sharp])
        total = precision + sites.precision[sharp]
        change = np.abs(mean - (shift + sites.shift[sharp]) / total) * np.sqrt(total) + np.abs(np.log(variance * total))
        share = DAMPING if step else 1.0
        sites.precision[sharp] += share * (own - sites.precision[sharp])
        sites.shift[sharp] += share * (mean * (precision + own) - shift - sites.shift[sharp])
        if step and change.max(initial=0.0) < SETTLED:
            break
        cavity = _cavity(a, b, Normals(sites.precision + ridge, sites.shift))
    return Marginals(cavity, rate, ridge, penalty.centre, sites)


def _cavity(a: Matrix, b: Vector, priors: Normals) -> Normals:
    """What the rows say of each term, with the others under these Normal priors. It works in the space of the rows."""
    variances, means = 1 / priors.precision, priors.shift / priors.precision
    covariance = (a * variances) @ a.T
    covariance.flat[:: len(b) + 1] += 1 + 1e-13 * covariance.diagonal()
    white = scipy.linalg.solve_triangular(
        np.linalg.cholesky(covariance), np.column_stack([a, b - a @ means]), lower=True
    )
    information = np.sum(white[:, :-1] ** 2, axis=0)
    left = np.maximum(1 - variances * information, 1e-13)
    return Normals(information / left, (white[:, -1] @ white[:, :-1] + information * means) / left)


def _tilted(precision: Vector, shift: Vector, rate: Vector) -> tuple[Vector, Vector]:
    """The mean and variance of a Normal times a Laplace density, which is two truncated Normals."""
    sd = precision**-0.5
    z = np.array([shift - rate, -shift - rate]) * sd
    hazard = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    log_mass = z**2 / 2 + log_ndtr(z)
    above = expit(log_mass[0] - log_mass[1])
    means, variances = z + hazard, 1 - hazard * (z + hazard)
    within = above * variances[0] + (1 - above) * variances[1]
    return sd * (above * means[0] - (1 - above) * means[1]), sd**2 * (
        within + above * (1 - above) * means.sum(axis=0) ** 2
    )
