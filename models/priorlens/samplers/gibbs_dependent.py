"""Gibbs sampling under Normal noise that is not independent.

Given the dependence's parameter phi, the rows whiten to a least-squares problem, on which any sampler of independent
rows takes one sweep. Then phi is drawn given w, with the free coefficients β integrated out.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from priorlens.distributions.dependence import Whitener, precisions
from priorlens.distributions.scale_mixture import Mixture, variance
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, dispatched, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, copy, dot, orthogonalise, solve_lower, solve_lower_transposed
from priorlens.numerics.term_priors import TermPriors
from priorlens.samplers import gibbs_tall, gibbs_wide, spike_slab
from priorlens.samplers.chains import Trace, record
from priorlens.samplers.hyperparameters import Hyperprior, slice_step
from priorlens.samplers.local_jumps import Wide
from priorlens.samplers.mode_jumping import Peaks
from priorlens.samplers.prior_gram import weighted_gram
from priorlens.samplers.sweep_operator import Subset, cross_of
from priorlens.samplers.term_priors import OwnTerms, fill_response


class Summary(NamedTuple):
    """A `Stack`, with a column in each row: the `free` ones, then the penalised ones, and last the response.

    Those that have `priors` of their own follow the other penalised ones.
    """

    columns: Matrix
    free: int
    classes: Indices
    class_count: int
    priors: TermPriors


class Step(Protocol):
    """A sampler of independent rows, with the state of one chain: a NamedTuple whose methods numba can compile.

    `a` has a whitened column in each row. `one` is a trace of one draw, and holds the present sigma and tau.
    """

    def advance(self, rng: np.random.Generator, a: Matrix, b: Vector, own: OwnTerms, one: Trace) -> None:
        """One sweep."""

    def variances(self, one: Trace) -> Vector:
        """If phi needs a move with w integrated out, as it does when w can fit anything: w's variances over sigma²."""


advance = dispatched(Step.advance)
variances = dispatched(Step.variances)


class TallStep(NamedTuple):
    hyperprior: Hyperprior
    peaks: Peaks
    mixture: Mixture
    local: Vector
    dof: float

    def advance(self, rng: np.random.Generator, a: Matrix, b: Vector, own: OwnTerms, one: Trace) -> None:
        data = gibbs_tall.Tall(a.T.copy(), b, a @ a.T, a @ b, 0.0, self.dof)
        gibbs_tall.sweep(
            rng,
            data,
            own,
            self.hyperprior,
            self.peaks,
            self.mixture,
            self.local,
            one.aux_params[0, 0],
            one.scale[0],
            1,
            one,
        )

    def variances(self, one: Trace) -> Vector:
        return np.empty(0)


class WideStep(NamedTuple):
    hyperprior: Hyperprior
    peaks: Peaks
    mixture: Mixture
    local: Vector
    dof: float
    norms: Vector
    neighbours: Indices

    def advance(self, rng: np.random.Generator, a: Matrix, b: Vector, own: OwnTerms, one: Trace) -> None:
        data = Wide(a, b, 0.0, self.dof, self.norms, self.neighbours)
        gibbs_wide.sweep(
            rng,
            data,
            own,
            self.hyperprior,
            self.peaks,
            self.mixture,
            self.local,
            one.aux_params[0, 0],
            one.scale[0],
            1,
            one,
        )

    def variances(self, one: Trace) -> Vector:
        result = np.empty(len(self.local))
        for j in range(len(result)):
            result[j] = one.scale[0] ** 2 * variance(self.mixture, self.local[j], one.aux_params[0, 0] * one.scale[0])
        return result


class SubsetStep(NamedTuple):
    hyperprior: Hyperprior
    subset: Subset
    dof: float
    wide: bool

    def advance(self, rng: np.random.Generator, a: Matrix, b: Vector, own: OwnTerms, one: Trace) -> None:
        data = cross_of(a, b, 0.0, self.dof, len(a) <= len(b))
        spike_slab.sweep(
            rng, data, self.hyperprior, self.subset, one.scale[0], spike_slab.jumps_for(len(a), len(b)), 1, one
        )

    def variances(self, one: Trace) -> Vector:
        slot = self.subset.slot
        return (slot >= 0) * one.scale[0] ** 2 if self.wide else np.empty(0)


@compiled
def sweep(
    rng: np.random.Generator,
    summary: Summary,
    whitener: Whitener,
    step: Step,
    one: Trace,
    phi: float,
    thin: int,
    trace: Trace,
) -> float:
    """Fill `trace` with every `thin`-th state: θ = (β, w), tau, and (sigma, phi). Gives the next phi."""
    columns, free = summary.columns, summary.free
    size, count = len(columns) - free - 1, columns.shape[1]
    whitened = np.empty(columns.shape)
    follow = np.empty((size + 1, free))
    lower = np.zeros((free, free))
    theta = np.empty(free + size)
    residual = np.empty(count)
    workspace = np.empty(summary.class_count)
    beta, w = theta[:free], one.theta[0]
    shared = size - len(summary.priors.scales)
    own = OwnTerms(
        summary.priors, whitened[free + shared : -1], whitened[-1], np.empty((size - shared + 1, 0)), w[shared:]
    )
    for number in range(thin * len(trace.scale)):
        # 1. Where w can fit anything, a Metropolis step in phi with w integrated out.
        prior, sigma = variances(step, one), one.aux_params[0, 0]
        if len(prior) > 0:
            logp = _whiten(summary, whitener, phi, whitened, follow, lower)
            logp += _collapsed(whitened[free : free + shared], own, prior, sigma)
            new_phi = phi + math.exp(3 * rng.random() - 2) * rng.standard_normal()
            new_logp = _whiten(summary, whitener, new_phi, whitened, follow, lower)
            if new_logp > -np.inf:
                new_logp += _collapsed(whitened[free : free + shared], own, prior, sigma)
                if new_logp - logp > -rng.standard_exponential():
                    phi = new_phi
        # 2. One sweep of w, sigma and tau on the whitened rows.
        _whiten(summary, whitener, phi, whitened, follow, lower)
        advance(step, rng, whitened[free : free + shared], whitened[-1], own, one)
        sigma = one.aux_params[0, 0]
        # 3. β given w.
        for k in range(free):
            beta[k] = sigma * rng.standard_normal() + follow[-1, k] - dot(follow[:-1, k], w)
        solve_lower_transposed(lower, beta)
        copy(theta[free:], w)
        record(trace, number, thin, theta, one.scale[0], (sigma, phi), w)
        # 4. phi given w, with β integrated out.
        np.dot(w, columns[free:-1], residual)
        for k in range(free):
            add_multiple(residual, beta[k], columns[k])
        for i in range(count):
            residual[i] = (columns[-1, i] - residual[i]) / sigma
        phi = slice_step(rng, _given_w, phi, 0.7, (summary, whitener, residual, workspace, lower, beta))
    return phi


@vectorised
def _whiten(summary: Summary, whitener: Whitener, phi: float, out: Matrix, follow: Matrix, lower: Matrix) -> float:
    """Whiten the columns, and `orthogonalise` them. Gives phi's density, but for the RSS."""
    workspace, roots = np.empty(summary.class_count), np.empty(out.shape[1])
    density = precisions(whitener, phi, workspace)
    if density == -np.inf:
        return density
    for i in range(len(roots)):
        roots[i] = math.sqrt(workspace[summary.classes[i]])
    for j in range(len(out)):
        for i in range(len(roots)):
            out[j, i] = roots[i] * summary.columns[j, i]
    return density - orthogonalise(out, follow, lower)


@compiled
def _collapsed(columns: Matrix, own: OwnTerms, prior: Vector, sigma: float) -> float:
    """log Normal(b; 0, sigma²(I + A·diag(prior)·Aᵀ)), up to a constant."""
    b = np.empty(len(own.b))
    fill_response(own, b)
    lower = np.empty((len(b), len(b)))
    weighted_gram(columns, prior, lower)
    for i in range(len(b)):
        lower[i, i] += 1.0
    if not cholesky(lower):
        return math.nan
    solve_lower(lower, b)
    density = -dot(b, b) / (2 * sigma * sigma)
    for i in range(len(b)):
        density -= math.log(lower[i, i])
    return density


@vectorised
def _given_w(phi: float, given: tuple[Summary, Whitener, Vector, Vector, Matrix, Vector]) -> float:
    """The residuals are in units of sigma. The last three are workspace."""
    summary, whitener, residual, workspace, lower, along = given
    density, columns, classes = precisions(whitener, phi, workspace), summary.columns, summary.classes
    if density == -np.inf:
        return density
    for i in range(len(residual)):
        density -= workspace[classes[i]] * residual[i] ** 2 / 2
    for j in range(summary.free):
        total = 0.0
        for i in range(len(residual)):
            total += workspace[classes[i]] * columns[j, i] * residual[i]
        for k in range(j + 1):
            product = -dot(lower[j, :k], lower[k, :k])
            for i in range(len(residual)):
                product += workspace[classes[i]] * columns[j, i] * columns[k, i]
            lower[j, k] = product / lower[k, k] if k < j else math.sqrt(product)
        along[j] = (total - dot(lower[j, :j], along[:j])) / lower[j, j]
        density += along[j] ** 2 / 2 - math.log(lower[j, j])
    return density
