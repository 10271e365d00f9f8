"""Collapsed Gibbs for a Normal scale mixture, with more terms than rows (Bhattacharya and others 2016).

With local variances Λ and M = I + tau²·AΛAᵀ, which is only n × n, w has its conditional distribution if

    u ~ Normal(0, sigma²·tau²·Λ),    z ~ Normal(0, I),    w = u + tau²·ΛAᵀM⁻¹(b - Au - sigma·z).

The same M gives b ~ Normal(0, sigma²·M), from which tau and sigma are drawn with w integrated out. A sweep costs n²p.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import (
    Mixture,
    draw_local,
    is_heavy_tailed,
    is_scale_family,
    log_locals,
)
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.jit import compiled
from priorlens.numerics.problem import Problem
from priorlens.samplers.chains import Trace, record
from priorlens.samplers.hyperparameters import Hyperprior, draw_sigma, slice_step
from priorlens.samplers.local_jumps import Wide, jump_locals, no_neighbours
from priorlens.samplers.mode_jumping import Peaks, jumped, propose
from priorlens.samplers.prior_gram import prior_gram
from priorlens.samplers.spectrum import (
    Spectrum,
    determinant_and_rss,
    log_joint,
    log_marginal,
    reduce,
    solve,
    with_response,
)
from priorlens.samplers.term_priors import OwnTerms, draw_own, fill_response, record_own


class Tridiagonalised(NamedTuple):
    """The variances Λ at some width, and A Λ Aᵀ as `reduce` leaves it."""

    variances: Vector
    gram: Matrix
    betas: Vector
    spectrum: Spectrum


def basis_of(problem: Problem) -> Matrix:
    """The singular vectors, in whose basis the draws do not depend on the order of the rows.

    The largest come last, so that a column in outsized units fills only the last row, and cannot round the others away
    in A Λ Aᵀ.
    """
    return problem.svd.u[:, ::-1] if problem.svd.s.size else np.eye(len(problem.b))


def prepare(problem: Problem) -> Wide:
    basis = basis_of(problem)
    b = problem.b @ basis
    rss_offset = problem.rss_offset + float(np.sum((problem.b - basis @ b) ** 2))
    columns = problem.a.T @ basis
    columns[np.abs(columns) < 1e-14 * problem.column_norms[:, None]] = 0.0  # its own rounding would fill the rest
    return Wide(columns, b, rss_offset, float(problem.dof), problem.column_norms, no_neighbours(problem.size))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Wide,
    own: OwnTerms,
    hyperprior: Hyperprior,
    peaks: Peaks,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    trace: Trace,
) -> None:
    """Fill `trace` with every `thin`-th state of the chain that starts at `local`, `sigma` and `scale`."""
    size, rows = data.columns.shape
    w = np.empty(size)
    data = _without(data, own)
    for step in range(thin * len(trace.scale)):
        # 1. The n×n matrix A Λ Aᵀ, made tridiagonal. Under heavy tails, the local variables first take jumps.
        variances, gram = prior_gram(data.columns, data.norms, mixture, local, sigma * scale, scale**2)
        if is_heavy_tailed(mixture):
            jump_locals(rng, data, hyperprior, mixture, scale, local, gram)
            variances = local
        at = _reduced(data, variances, gram)
        if len(own.beta):
            solved = own.columns.copy()
            for column in solved:
                solve(at.gram, at.betas, at.spectrum, scale, column)
            draw_own(rng, own, solved, sigma)
            data = _without(data, own)
            spectrum = with_response(at.spectrum, at.gram, at.betas, data.b, data.rss_offset)
            at = Tridiagonalised(at.variances, at.gram, at.betas, spectrum)
        # 2. tau and sigma, with w integrated out.
        if is_scale_family(mixture):
            if not hyperprior.tau_is_fixed:
                scale = jumped(rng, peaks, hyperprior, at.spectrum, scale)  # it costs so little that each sweep tries
                scale = math.exp(slice_step(rng, log_marginal, math.log(scale), 2.0, (hyperprior, at.spectrum)))
            sigma = draw_sigma(rng, hyperprior, scale, data.dof, determinant_and_rss(at.spectrum, scale)[1])
        else:
            sigma, scale, at = _move_width(rng, data, hyperprior, peaks, mixture, local, sigma, scale, at)

        # 3. w = u + τ²ΛAᵀ(I + τ²AΛAᵀ)⁻¹(b − Au − σz), with u from the prior and z standard Normal.
        for j in range(size):
            w[j] = sigma * scale * math.sqrt(at.variances[j]) * rng.standard_normal()
        shortfall = w @ data.columns
        for i in range(rows):
            shortfall[i] = data.b[i] - shortfall[i] - sigma * rng.standard_normal()
        solve(at.gram, at.betas, at.spectrum, scale, shortfall)
        correction = data.columns @ shortfall
        for j in range(size):
            w[j] += scale * scale * at.variances[j] * correction[j]
        # 4. The local variables given w.
        for j in range(size):
            local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])
        record(trace, step, thin, w, scale, (sigma,), local)
        record_own(trace, step, thin, own)


@compiled
def _without(data: Wide, own: OwnTerms) -> Wide:
    """With the response less the part of any terms that have priors of their own."""
    b = np.empty(len(data.b))
    return Wide(data.columns, b, fill_response(own, b), data.dof, data.norms, data.neighbours)


@compiled
def _reduced(data: Wide, variances: Vector, gram: Matrix) -> Tridiagonalised:
    betas = np.empty(len(gram))
    return Tridiagonalised(variances, gram, betas, reduce(gram, betas, data.b, data.rss_offset, data.dof))


@compiled
def _move_width(
    rng: np.random.Generator,
    data: Wide,
    hyperprior: Hyperprior,
    peaks: Peaks,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    at: Tridiagonalised,
) -> tuple[float, float, Tridiagonalised]:
    """Sigma, and tau if it is tied to sigma, for a prior whose shape changes with its width.

    Each new width needs a reduction of its own, so they take one Metropolis step.
    """
    if hyperprior.sigma > 0:
        return sigma, scale, at
    # The width is known to about 1/√n when the data are strong, and hardly at all when they are weak.
    factor = math.exp(rng.standard_normal() * 2 / data.dof ** (0.5 if rng.random() < 0.7 else 0.1))
    log_ratio = 0.0
    if rng.random() < peaks.chance / 2:
        distant, log_ratio = propose(rng, peaks, scale)
        factor = distant / scale
    new_sigma, new_scale = sigma * factor, scale if hyperprior.tau_is_fixed else scale * factor
    variances, gram = prior_gram(data.columns, data.norms, mixture, local, new_sigma * new_scale, new_scale**2)
    proposed = _reduced(data, variances, gram)
    log_ratio += log_joint(hyperprior, proposed.spectrum, new_sigma, new_scale) - log_joint(
        hyperprior, at.spectrum, sigma, scale
    )
    log_ratio += log_locals(mixture, local, new_sigma * new_scale) - log_locals(mixture, local, sigma * scale)
    if log_ratio > -rng.standard_exponential():
        return new_sigma, new_scale, proposed
    return sigma, scale, at
