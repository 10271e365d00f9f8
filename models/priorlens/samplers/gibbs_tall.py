"""Block Gibbs for a Normal scale mixture with more rows than terms: the Bayesian Lasso of Park and Casella (2008).

Given local variances D, the prior is w ~ Normal(0, sigma²·tau²·D); the paper's lambda is 1/tau. With P = AᵀA + D⁻¹/tau²
and dof the rows less the unpenalised terms, the conditionals are

    w ~ Normal(P⁻¹Aᵀb, sigma²·P⁻¹),    sigma² ~ InverseGamma(dof/2, (least penalised RSS)/2),

and the prior's own for each local variance: under the Laplace prior, its reciprocal is inverse Gaussian. A sweep costs
p³/3, for the Cholesky factor of P. It departs from the paper in four ways:

- sigma is drawn with w integrated out (Rajaratnam, Sparks, Khare and Zhang 2019);
- w is over-relaxed;
- tau is half-Cauchy, where lambda² was Gamma, and takes two interwoven slice steps;
- tau may jump between the modes of its posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import (
    Mixture,
    draw_local,
    is_scale_family,
    log_locals,
    log_width,
    spread,
    variance,
)
from priorlens.numerics.arrays import Array, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.linalg import add_multiple, copy, dot, solve_lower, solve_lower_transposed
from priorlens.numerics.problem import Problem
from priorlens.samplers.chains import Trace, record
from priorlens.samplers.cholesky import factor_precision
from priorlens.samplers.hyperparameters import (
    GivenW,
    Hyperprior,
    draw_given_w,
    draw_sigma,
    log_hyperprior,
    log_likelihood,
    slice_step,
)
from priorlens.samplers.mode_jumping import Peaks, propose
from priorlens.samplers.term_priors import OwnTerms, draw_own, fill_response, record_own

# Over-relaxation (Adler 1981), by about as much as cancels the memory that the local variables give w.
RELAXATION = 0.3


class Tall(NamedTuple):
    a: Matrix
    b: Vector
    gram: Matrix
    xty: Vector
    rss_offset: float
    dof: float


def prepare(problem: Problem) -> Tall:
    a, b = problem.a, problem.b
    return Tall(a, b, problem.gram, a.T @ b, problem.rss_offset, float(problem.dof))


@compiled
def sweep(
    rng: np.random.Generator,
    data: Tall,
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
    workspace = np.zeros((2, len(local) + 2, len(local)))
    data = Tall(data.a, data.b.copy(), data.gram, data.xty.copy(), data.rss_offset, data.dof)
    _sweep(rng, data, own, hyperprior, peaks, mixture, local, sigma, scale, thin, trace, workspace)


@lean
def _sweep(
    rng: np.random.Generator,
    data: Tall,
    own: OwnTerms,
    hyperprior: Hyperprior,
    peaks: Peaks,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    trace: Trace,
    workspace: Array,
) -> None:
    size, has_w = len(local), False
    lower, spare_lower = workspace[0, :size], workspace[1, :size]
    mean, spare = workspace[0, -1], workspace[1, -1]
    w, precision = workspace[0, -2], workspace[1, -2]
    for step in range(thin * len(trace.scale)):
        # 1. Factor P, for w's conditional mean and the least penalised RSS.
        least = _condition(data, mixture, local, sigma, scale, precision, lower, mean)
        if len(own.beta):
            _draw_own(rng, data, own, lower, sigma)
            least, has_w = _conditional_mean(data, precision, lower, mean), False

        # 2. Now and then, offer tau a jump to another of its modes, with w integrated out.
        if rng.random() < peaks.chance:
            new_scale, log_ratio = propose(rng, peaks, scale)
            new_sigma = _sigma_at(hyperprior, sigma, new_scale)
            log_ratio -= _collapsed(data, hyperprior, mixture, local, sigma, scale, precision, lower, least)
            new_least = _condition(data, mixture, local, new_sigma, new_scale, precision, spare_lower, spare)
            log_ratio += _collapsed(
                data, hyperprior, mixture, local, new_sigma, new_scale, precision, spare_lower, new_least
            )
            if log_ratio > -rng.standard_exponential():
                sigma, scale, least = new_sigma, new_scale, new_least
                lower, spare_lower = spare_lower, lower
                mean, spare = spare, mean
            has_w = False  # whether or not the jump was taken, since it did not see w

        # 3. sigma, with w integrated out.
        old_sigma = sigma
        if is_scale_family(mixture):
            sigma = draw_sigma(rng, hyperprior, scale, data.dof, least)

        # 4. w in one block, over-relaxed: it leans away from the last w.
        relaxation = RELAXATION if has_w else 0.0
        for j in range(size):
            spare[j] = math.sqrt(1 - relaxation * relaxation) * rng.standard_normal()
        solve_lower_transposed(lower, spare)
        for j in range(size):
            w[j] = mean[j] + sigma * (spare[j] - relaxation * (w[j] - mean[j]) / old_sigma)
        has_w = True
        rss, cross, square = _fit(data, w)
        if not is_scale_family(mixture) and hyperprior.sigma_is_free:
            # This prior changes shape with sigma, so step 3 has no closed form, and sigma is drawn given w.
            sigma, scale = draw_given_w(rng, GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale), 1, 0)

        # 5. tau twice (Yu and Meng 2011): given w, which mixes well when the data are strong; and given w/tau, which
        # mixes well when they are weak.
        if not hyperprior.tau_is_fixed:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, int(hyperprior.is_tied), 1)
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            scale = math.exp(slice_step(rng, _scale_given_shape, math.log(scale), 1.0, (at, cross, square, spare)))
            sigma = _sigma_at(hyperprior, sigma, scale)
            stretch = spread(mixture, sigma * scale) / spread(mixture, at.sigma * at.scale)
            for j in range(size):
                w[j] *= stretch

        # 6. The local variances given w.
        for j in range(size):
            local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])
        record(trace, step, thin, w, scale, (sigma,), local)
        record_own(trace, step, thin, own)


@lean
def _condition(
    data: Tall,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    precision: Vector,
    lower: Matrix,
    w: Vector,
) -> float:
    """Write the prior's precisions, the factor of P, and w's conditional mean. Gives the least penalised RSS."""
    for j in range(len(w)):
        precision[j] = 1 / (scale * scale * variance(mixture, local[j], sigma * scale))
    factor_precision(data.a, data.gram, precision, lower)
    return _conditional_mean(data, precision, lower, w)


@lean
def _conditional_mean(data: Tall, precision: Vector, lower: Matrix, w: Vector) -> float:
    copy(w, data.xty)
    solve_lower(lower, w)
    solve_lower_transposed(lower, w)
    # Summed from residuals: bᵀb minus the explained part would cancel when there is little noise.
    least = _fit(data, w)[0]
    for j in range(len(w)):
        least += precision[j] * w[j] ** 2
    return least


@compiled
def _draw_own(rng: np.random.Generator, data: Tall, own: OwnTerms, lower: Matrix, sigma: float) -> None:
    """Any terms with priors of their own, where M⁻¹ = I - AP⁻¹Aᵀ. It leaves their part out of b and Aᵀb."""
    solved, w = own.columns.copy(), data.xty
    for column in solved:
        _times_transposed(data.a, column, w)
        solve_lower(lower, w)
        solve_lower_transposed(lower, w)
        for i in range(len(column)):
            column[i] -= dot(data.a[i], w)
    draw_own(rng, own, solved, sigma)
    fill_response(own, data.b)
    _times_transposed(data.a, data.b, data.xty)


@lean
def _times_transposed(a: Matrix, values: Vector, out: Vector) -> None:
    out.fill(0.0)
    for i in range(len(a)):
        add_multiple(out, values[i], a[i])


@lean
def _collapsed(
    data: Tall,
    hyperprior: Hyperprior,
    mixture: Mixture,
    local: Vector,
    sigma: float,
    scale: float,
    precision: Vector,
    lower: Matrix,
    least: float,
) -> float:
    """The posterior of log tau given the local variables, with w and any free sigma integrated out."""
    density = log_hyperprior(hyperprior, scale) + log_locals(mixture, local, sigma * scale)
    for j in range(len(local)):
        density += math.log(math.sqrt(precision[j]) / lower[j, j])
    return density + log_likelihood(data.dof, least, hyperprior.sigma + hyperprior.tie * scale)


@vectorised
def _fit(data: Tall, w: Vector) -> tuple[float, float, float]:
    """With f = Aw and r = b - f: the RSS, rᵀf and fᵀf."""
    a, b = data.a, data.b
    rss, cross, square = data.rss_offset, 0.0, 0.0
    for i in range(len(b)):
        fitted = 0.0
        for j in range(len(w)):
            fitted += a[i, j] * w[j]
        residual = b[i] - fitted
        rss += residual * residual
        cross += residual * fitted
        square += fitted * fitted
    return rss, cross, square


@lean
def _sigma_at(hyperprior: Hyperprior, sigma: float, scale: float) -> float:
    return hyperprior.tie * scale if hyperprior.is_tied else sigma


@lean
def _scale_given_shape(log_scale: float, given: tuple[GivenW, float, float, Vector]) -> float:
    """The posterior of log tau given w/tau. With f = Aw and r = b - f, it is given rᵀf, fᵀf and a spare w too."""
    (hyperprior, mixture, w, local, dof, rss, old_sigma, old_scale), cross, square, stretched = given
    scale = math.exp(log_scale)
    sigma = _sigma_at(hyperprior, old_sigma, scale)
    stretch = spread(mixture, sigma * scale) / spread(mixture, old_sigma * old_scale)
    rss -= (stretch - 1) * (2 * cross - (stretch - 1) * square)
    density = log_hyperprior(hyperprior, scale) + log_likelihood(dof, rss, sigma)
    if is_scale_family(mixture):  # then the change in w's prior density cancels the Jacobian
        return density
    for j in range(len(w)):
        stretched[j] = stretch * w[j]
    return (
        density
        + len(w) * math.log(stretch)
        + log_width(mixture, stretched, local, old_sigma * old_scale, sigma * scale)
    )
