"""Gibbs for a light-tailed Normal scale mixture, one coefficient at a time. A sweep costs p·min(n, p).

Given its local variance d_j (Park and Casella 2008) and the residual r without it, with P_j = ‖A_j‖² + 1/(tau²·d_j),

    w_j ~ Normal(A_jᵀr/P_j, sigma²/P_j).

Given w, sigma and tau hardly move when the terms can trade against the noise. So they also take non-centred
Metropolis steps, in which w follows by the linear map that would make those steps exact if the prior were Normal.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture, draw_local, log_width, spread, variance
from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.linalg import copy, dot, log_product, product
from priorlens.numerics.problem import Problem
from priorlens.samplers.chains import Trace, record
from priorlens.samplers.hyperparameters import GivenW, Hyperprior, draw_given_w, log_hyperprior, log_likelihood
from priorlens.samplers.term_priors import OwnTerms, draw_own, fill_response, record_own

# Adler's (1981) over-relaxation, for a term that the data determine. It would only slow one that they do not.
RELAXATION = 0.8
# The residual is computed afresh, in double precision, after so many sweeps.
REFRESH = 32
# Of a non-centred step: its mean in units of the local posterior sd, and its sd over its mean.
STRIDE, JITTER = 0.8, 0.3
# With less noise than this share of the response, a non-centred step's rounding would pass for noise. None is then
# taken.
LEAST_NOISE = 1e-5
# If both are free, one non-centred step in so many is of sigma, and the rest of tau.
OF_SIGMA = 4


class Rotated(NamedTuple):
    """RSS(w) = `rss_offset` + ‖`b` - `columns`ᵀw‖², in the basis of the singular vectors, whose values are `s`.

    `directions` are the columns over their `norms`, padded with zeros. They only carry changes in the residual, so
    single precision will do, which halves a sweep's traffic. `links` are the inner products within each four of them.
    """

    columns: Matrix
    norms: Vector
    directions: Single
    links: Single
    s: Vector
    b: Vector
    rss_offset: float
    dof: float


class Workspace(NamedTuple):
    """`residual` is in units of the response's size. The rest is workspace.

    While coefficients are drawn, `new_w` holds their variances and their noise. In a non-centred step its first row
    holds the proposal, and `shares` are as `_noncentred_map` says.
    """

    residual: Single
    unit: float
    by_term: Single
    by_row: Single
    new_w: Matrix
    shares: Matrix


def prepare(problem: Problem) -> Rotated:
    u, s, vt = problem.svd
    columns, norms = np.ascontiguousarray(vt.T * s), problem.column_norms
    directions = np.zeros((-(-problem.size // 4) * 4 + 4, -(-len(s) // 16) * 16), np.float32)
    directions[: problem.size, : len(s)] = columns / np.where(norms > 0, norms, np.inf)[:, None]
    fours = directions.reshape(-1, 4, directions.shape[1])
    links = (fours @ fours.mT).reshape(-1, 4)
    return Rotated(columns, norms, directions, links, s, problem.b @ u, problem.least_rss, float(problem.dof))


def noncentred_steps(rows: int, size: int) -> int:
    """The number of non-centred steps in a sweep. With very many terms, sigma is what mixes most slowly."""
    return 3 if size > 2 * rows else 1


@compiled
def sweep(
    rng: np.random.Generator,
    data: Rotated,
    own: OwnTerms,
    hyperprior: Hyperprior,
    mixture: Mixture,
    noncentred: int,
    w: Vector,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    trace: Trace,
) -> None:
    """Fill `trace` with every `thin`-th state of the chain that starts at `w`, `sigma` and `scale`."""
    data, (size, width) = _without(data, own), data.directions.shape
    unit = math.sqrt(data.rss_offset + dot(data.b, data.b))
    by_row, by_term = np.zeros((2, width), np.float32), np.zeros((3, size), np.float32)
    workspace = Workspace(by_row[0], unit, by_term, by_row[1], np.empty((2, len(w))), np.empty((3, len(data.s))))
    headings, thresholds = np.empty(2), np.empty(2)
    for kind in range(2):
        headings[kind], thresholds[kind] = 1.0 if rng.random() < 0.5 else -1.0, 2 * rng.random() - 1
    for step in range(thin * len(trace.scale)):
        if step % REFRESH == 0:
            product(w, data.columns, workspace.shares[0])
            for i in range(len(data.b)):
                workspace.residual[i] = (data.b[i] - workspace.shares[0, i]) / unit
        if len(own.beta):
            data = _move_own(rng, data, own, mixture, w, local, sigma, scale, workspace)
        # 1. The local variables, and then each coefficient.
        _draw_coefficients(rng, data, mixture, w, sigma, scale, workspace)
        rss = _rss(data, workspace)
        # 2. tau and sigma, given w.
        if not hyperprior.tau_is_fixed:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, int(hyperprior.is_tied), 1)
        if hyperprior.sigma_is_free:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, 1, -int(hyperprior.tau_is_learned))
        # 3. The `noncentred` steps, of sigma (kind 0) or of tau (kind 1). Each kind keeps its heading until a step is
        # rejected (Gustafson 1998), and has a slowly turning threshold of acceptance (Neal 2020).
        if hyperprior.sigma_is_free or not hyperprior.tau_is_fixed:
            for turn in range(step * noncentred, (step + 1) * noncentred):
                kind = int(hyperprior.tau_is_learned and (not hyperprior.sigma_is_free or turn % OF_SIGMA > 0))
                at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
                new_sigma, new_scale, log_ratio = _propose(rng, data, at, kind == 1, headings[kind], workspace)
                thresholds[kind] = (thresholds[kind] + 1.05) % 2 - 1
                if log_ratio > math.log(abs(thresholds[kind])) and min(sigma, new_sigma) > LEAST_NOISE * unit:
                    copy(w, workspace.new_w[0])
                    for i in range(len(data.b)):
                        workspace.residual[i] = workspace.shares[2, i] / unit
                    sigma, scale, rss = new_sigma, new_scale, _rss(data, workspace)
                    thresholds[kind] *= math.exp(-log_ratio)
                else:
                    headings[kind] *= -1
        record(trace, step, thin, w, scale, (sigma,), local)
        record_own(trace, step, thin, own)
    for j in range(len(w)):  # for any block draw that follows
        local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])


@compiled
def _without(data: Rotated, own: OwnTerms) -> Rotated:
    """With the response less the part of any terms that have priors of their own."""
    b = np.empty(len(data.b))
    return Rotated(data.columns, data.norms, data.directions, data.links, data.s, b, fill_response(own, b), data.dof)


@compiled
def _move_own(
    rng: np.random.Generator,
    data: Rotated,
    own: OwnTerms,
    mixture: Mixture,
    w: Vector,
    local: Vector,
    sigma: float,
    scale: float,
    workspace: Workspace,
) -> Rotated:
    """Draw those terms as if w's prior were Normal, and let w follow as Ridge's mean does. Gives the new data."""
    width, left, last, solved = sigma * scale, workspace.shares[0], own.beta.copy(), own.columns.copy()
    sd, change, new_w = spread(mixture, width), workspace.shares[1], workspace.new_w[0]
    _as_ridge(data, sd / sigma, left)
    for column in solved:
        for i in range(len(left)):
            column[i] *= left[i]
    draw_own(rng, own, solved, sigma)
    new = _without(data, own)
    for i in range(len(left)):
        change[i] = left[i] * (new.b[i] - data.b[i])
    product(data.columns, change, new_w)
    for j in range(len(w)):
        new_w[j] = w[j] + (sd / sigma) ** 2 * new_w[j]
    log_ratio = log_width(mixture, new_w, local, width, width) - log_width(mixture, w, local, width, width)
    if not log_ratio + (dot(new_w, new_w) - dot(w, w)) / (2 * sd * sd) > -rng.standard_exponential():
        copy(own.beta, last)
        return data
    copy(w, new_w)
    for i in range(len(left)):
        workspace.residual[i] += change[i] / workspace.unit
    return new


@lean
def _draw_coefficients(
    rng: np.random.Generator,
    data: Rotated,
    mixture: Mixture,
    w: Vector,
    sigma: float,
    scale: float,
    workspace: Workspace,
) -> None:
    width, variances, noise = sigma * scale, workspace.new_w[0], workspace.new_w[1]
    for j in range(len(w)):
        variances[j] = variance(mixture, draw_local(mixture, rng, w[j], width, 1.0), width)
    for j in range(len(w)):
        noise[j] = rng.standard_normal()
    _aim(data.norms, w, sigma, scale, workspace)
    _scan(
        data.directions,
        data.links,
        workspace.by_term[0],
        workspace.by_term[1],
        workspace.residual,
        workspace.by_term[2],
    )
    _move(data.norms, w, width, workspace)


@vectorised
def _aim(norms: Vector, w: Vector, sigma: float, scale: float, workspace: Workspace) -> None:
    """Term j is to move the fit along its direction by gain_j·(directionᵀresidual) + shift_j."""
    gains, shifts, variances, noise = workspace.by_term[0], workspace.by_term[1], workspace.new_w[0], workspace.new_w[1]
    inverse = 1 / workspace.unit
    for j in range(len(w)):
        odds = variances[j] * (scale * norms[j]) ** 2
        left = 1 / (1 + odds)
        beyond = RELAXATION * math.sqrt(odds * left)
        gains[j] = (1 + beyond) * odds * left
        scatter = sigma * math.sqrt(odds * left * (1 - beyond * beyond)) * noise[j]
        shifts[j] = (scatter - (1 + beyond) * left * w[j] * norms[j]) * inverse


@vectorised
def _move(norms: Vector, w: Vector, width: float, workspace: Workspace) -> None:
    """A column of zeros has only its prior."""
    moves, variances, noise, unit = workspace.by_term[2], workspace.new_w[0], workspace.new_w[1], workspace.unit
    for j in range(len(w)):
        moved, drawn = w[j] + moves[j] * unit / norms[j], width * math.sqrt(variances[j]) * noise[j]
        w[j] = moved if norms[j] > 0 else drawn


@vectorised
def _scan(directions: Single, links: Single, gains: Single, shifts: Single, residual: Single, moves: Single) -> None:
    """Four terms at a time, so that one pass over the residual takes out the last four and measures the next."""
    m0 = m1 = m2 = m3 = zero = np.float32(0)
    for j in range(0, len(moves), 4):
        d0 = d1 = d2 = d3 = zero
        k = max(j - 4, 0)
        for i in range(len(residual)):
            taken = m0 * directions[k, i] + m1 * directions[k + 1, i]
            residual[i] = r = residual[i] - (taken + m2 * directions[k + 2, i] + m3 * directions[k + 3, i])
            d0 += r * directions[j, i]
            d1 += r * directions[j + 1, i]
            d2 += r * directions[j + 2, i]
            d3 += r * directions[j + 3, i]
        m0 = gains[j] * d0 + shifts[j]
        m1 = gains[j + 1] * (d1 - links[j + 1, 0] * m0) + shifts[j + 1]
        m2 = gains[j + 2] * (d2 - links[j + 2, 0] * m0 - links[j + 2, 1] * m1) + shifts[j + 2]
        d3 -= links[j + 3, 0] * m0 + links[j + 3, 1] * m1 + links[j + 3, 2] * m2
        m3 = gains[j + 3] * d3 + shifts[j + 3]
        moves[j], moves[j + 1], moves[j + 2], moves[j + 3] = m0, m1, m2, m3


@vectorised
def _rss(data: Rotated, workspace: Workspace) -> float:
    total = 0.0
    for i in range(len(data.b)):
        total += np.float64(workspace.residual[i]) ** 2
    return data.rss_offset + total * workspace.unit**2


@vectorised
def _as_ridge(data: Rotated, ratio: float, left: Vector) -> tuple[float, float]:
    """Under a Normal prior of sd `ratio`·sigma: the least penalised RSS, and how far log tau can step.

    `left` gets the share of each singular direction's variance that the data leave.
    """
    s, b = data.s, data.b
    rss, resolved = data.rss_offset, 0.0
    for i in range(len(s)):
        left[i] = 1 / (1 + (ratio * s[i]) ** 2)
        rss += left[i] * b[i] ** 2
        resolved += 1 - left[i]
    return rss, 1 / math.sqrt(0.5 + max(resolved - resolved**2 / data.dof, 0.0))


@lean
def _propose(
    rng: np.random.Generator, data: Rotated, at: GivenW, of_scale: bool, heading: float, workspace: Workspace
) -> tuple[float, float, float]:
    """A step `of_scale`, which a free sigma follows as it would under Ridge; or else one of sigma.

    Gives sigma, tau and the log of the Metropolis ratio. The new w and residual are left in the `workspace`.
    """
    hyperprior, mixture, w, local, dof, rss, sigma, scale = at
    sd = spread(mixture, sigma * scale)
    least, reach = _as_ridge(data, sd / sigma, workspace.shares[0])
    forth = heading * (1 + JITTER * rng.standard_normal())
    factor = math.exp(STRIDE * forth * (reach if of_scale else 1 / math.sqrt(dof)))
    new_sigma = sigma if of_scale else sigma * factor
    new_scale = scale * factor if of_scale or hyperprior.is_tied else scale
    new_ratio = spread(mixture, new_sigma * new_scale) / new_sigma
    new_least, new_reach = _as_ridge(data, new_ratio, workspace.shares[1])
    log_ratio = 0.0
    if of_scale:
        back = forth * reach / new_reach
        log_ratio = math.log(reach / new_reach) + ((forth - heading) ** 2 - (back - heading) ** 2) / (2 * JITTER**2)
        if hyperprior.sigma_is_free:
            new_sigma *= math.sqrt(new_least / least)
    stretch = new_ratio * new_sigma / sd
    new_rss = _noncentred_map(data, w, stretch, sd / sigma, new_ratio, workspace)
    log_ratio += len(w) * math.log(stretch) + log_product(workspace.shares[1])
    log_ratio += log_likelihood(dof, new_rss, new_sigma) - log_likelihood(dof, rss, sigma)
    log_ratio += log_hyperprior(hyperprior, new_scale) - log_hyperprior(hyperprior, scale)
    log_ratio += log_width(mixture, workspace.new_w[0], local, sigma * scale, new_sigma * new_scale)
    return new_sigma, new_scale, log_ratio - log_width(mixture, w, local, sigma * scale, sigma * scale)


@vectorised
def _noncentred_map(
    data: Rotated, w: Vector, stretch: float, ratio: float, new_ratio: float, workspace: Workspace
) -> float:
    """Hold w's distance from Ridge's mean, in units of Ridge's posterior sd. Gives the new RSS.

    That is to `stretch` w, and correct it in each singular direction. The factors by which those corrections change
    the volume replace the new shares, and the new residual comes after them.
    """
    s = data.s
    b = data.b
    norms = data.norms
    residual = workspace.residual
    correction = workspace.by_row
    moves = workspace.by_term[2]
    left, new_left, new_residual = workspace.shares[0], workspace.shares[1], workspace.shares[2]
    rss, top = data.rss_offset, s[0] / workspace.unit
    for i in range(len(s)):
        fitted, narrowing = b[i] - residual[i] * workspace.unit, math.sqrt(new_left[i] / left[i])
        # The change in the fit over s², written so that nothing cancels where s is small.
        of_mean = new_ratio**2 * new_left[i] - stretch * narrowing * ratio**2 * left[i]
        of_fit = stretch * (ratio**2 - new_ratio**2) * new_left[i] / (1 + narrowing)
        change = of_mean * b[i] + of_fit * fitted
        new_residual[i] = b[i] - stretch * fitted - change * s[i] ** 2
        correction[i], new_left[i] = change * s[0] * top, narrowing
        rss += new_residual[i] ** 2
    np.dot(data.directions, correction, moves)
    back, new_w = 1 / (s[0] * top), workspace.new_w[0]
    for j in range(len(w)):
        new_w[j] = stretch * w[j] + moves[j] * norms[j] * back
    return rss
