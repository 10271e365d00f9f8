"""Gibbs for a light-tailed Normal scale mixture, one coefficient at a time. A sweep costs p·min(n, p).

Given w, sigma and tau hardly move when the terms can trade against the noise. So they also take Metropolis steps that
carry w along, by the linear map that would make those steps exact if the prior were Normal.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.scale_mixture import Mixture, draw_local, log_width, spread, variance
from priorlens.numerics.arrays import Matrix, Single, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.linalg import copy, dot, log_product, product
from priorlens.numerics.problem import Problem
from priorlens.samplers.hyperparameters import (
    GivenW,
    Hyperprior,
    Kept,
    draw_given_w,
    keep,
    log_hyperprior,
    log_likelihood,
)

# Adler's (1981) over-relaxation, for a term that the data determine. It would only slow one that they do not.
RELAXATION = 0.8
# The residual is computed afresh, in double precision, after so many sweeps.
REFRESH = 32
# Of a carried step: its mean in units of the local posterior sd, and its sd over its mean.
STRIDE, JITTER = 0.8, 0.3
# With less noise than this share of the response, a carried step's rounding would pass for noise. None is then taken.
LEAST_NOISE = 1e-5
# If both are free, one carried step in so many is of sigma, and the rest of tau.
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


class Room(NamedTuple):
    """`residual` is in units of the response's size. The rest is room to work in.

    While coefficients are drawn, `new_w` holds their variances and their noise. In a carried step its first row holds
    the proposal, and `shares` are as `_carry` says.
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


def carried_steps(rows: int, size: int) -> int:
    """In each sweep. With very many terms, sigma is what mixes most slowly."""
    return 3 if size > 2 * rows else 1


@compiled
def sweep(
    rng: np.random.Generator,
    data: Rotated,
    hyperprior: Hyperprior,
    mixture: Mixture,
    carried: int,
    w: Vector,
    local: Vector,
    sigma: float,
    scale: float,
    thin: int,
    kept: Kept,
) -> None:
    """Fill `kept` with every `thin`-th state of the chain that starts at `w`, `sigma` and `scale`.

    Each sweep draws the local variables and then each coefficient; sigma and tau given w; and `carried` steps. Those
    keep their heading until one is rejected (Gustafson 1998), and share a slowly turning threshold (Neal 2020).
    """
    size, width = data.directions.shape
    unit = math.sqrt(data.rss_offset + dot(data.b, data.b))
    by_row, by_term = np.zeros((2, width), np.float32), np.zeros((3, size), np.float32)
    room = Room(by_row[0], unit, by_term, by_row[1], np.empty((2, len(w))), np.empty((3, len(data.s))))
    headings, thresholds = np.empty(2), np.empty(2)
    for kind in range(2):
        headings[kind], thresholds[kind] = 1.0 if rng.random() < 0.5 else -1.0, 2 * rng.random() - 1
    for step in range(thin * len(kept.sigma)):
        if step % REFRESH == 0:
            product(w, data.columns, room.shares[0])
            for i in range(len(data.b)):
                room.residual[i] = (data.b[i] - room.shares[0, i]) / unit
        _draw_coefficients(rng, data, mixture, w, sigma, scale, room)
        rss = _rss(data, room)
        if hyperprior.scale == 0:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, int(hyperprior.tie > 0), 1)
        if hyperprior.sigma + hyperprior.tie == 0:
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            sigma, scale = draw_given_w(rng, at, 1, -int(hyperprior.cauchy > 0))
        for turn in range(
            step * carried, (step + 1) * carried if hyperprior.sigma == 0 or hyperprior.scale == 0 else 0
        ):
            kind = int(hyperprior.cauchy > 0 and (hyperprior.sigma > 0 or turn % OF_SIGMA > 0))
            at = GivenW(hyperprior, mixture, w, local, data.dof, rss, sigma, scale)
            new_sigma, new_scale, gain = _propose(rng, data, at, kind == 1, headings[kind], room)
            thresholds[kind] = (thresholds[kind] + 1.05) % 2 - 1
            if gain > math.log(abs(thresholds[kind])) and min(sigma, new_sigma) > LEAST_NOISE * unit:
                copy(w, room.new_w[0])
                for i in range(len(data.b)):
                    room.residual[i] = room.shares[2, i] / unit
                sigma, scale, rss = new_sigma, new_scale, _rss(data, room)
                thresholds[kind] *= math.exp(-gain)
            else:
                headings[kind] *= -1
        keep(kept, step, thin, w, local, sigma, scale)
    for j in range(len(w)):  # for any block draw that follows
        local[j] = draw_local(mixture, rng, w[j], sigma * scale, local[j])


@lean
def _draw_coefficients(
    rng: np.random.Generator, data: Rotated, mixture: Mixture, w: Vector, sigma: float, scale: float, room: Room
) -> None:
    width, variances, noise = sigma * scale, room.new_w[0], room.new_w[1]
    for j in range(len(w)):
        variances[j] = variance(mixture, draw_local(mixture, rng, w[j], width, 1.0), width)
    for j in range(len(w)):
        noise[j] = rng.standard_normal()
    _aim(data.norms, w, sigma, scale, room)
    _scan(data.directions, data.links, room.by_term[0], room.by_term[1], room.residual, room.by_term[2])
    _move(data.norms, w, width, room)


@vectorised
def _aim(norms: Vector, w: Vector, sigma: float, scale: float, room: Room) -> None:
    """Term j is to move the fit along its direction by gain_j·(directionᵀresidual) + shift_j."""
    gains, shifts, variances, noise = room.by_term[0], room.by_term[1], room.new_w[0], room.new_w[1]
    inverse = 1 / room.unit
    for j in range(len(w)):
        odds = variances[j] * (scale * norms[j]) ** 2
        left = 1 / (1 + odds)
        beyond = RELAXATION * math.sqrt(odds * left)
        gains[j] = (1 + beyond) * odds * left
        scatter = sigma * math.sqrt(odds * left * (1 - beyond * beyond)) * noise[j]
        shifts[j] = (scatter - (1 + beyond) * left * w[j] * norms[j]) * inverse


@vectorised
def _move(norms: Vector, w: Vector, width: float, room: Room) -> None:
    """A column of zeros has only its prior."""
    moves, variances, noise, unit = room.by_term[2], room.new_w[0], room.new_w[1], room.unit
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
def _rss(data: Rotated, room: Room) -> float:
    total = 0.0
    for i in range(len(data.b)):
        total += np.float64(room.residual[i]) ** 2
    return data.rss_offset + total * room.unit**2


@vectorised
def _as_ridge(data: Rotated, ratio: float, left: Vector) -> tuple[float, float]:
    """Under a Normal prior of sd `ratio`·sigma: the least penalised RSS, and how far log tau can be carried.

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
    rng: np.random.Generator, data: Rotated, at: GivenW, of_scale: bool, heading: float, room: Room
) -> tuple[float, float, float]:
    """A step `of_scale`, which a free sigma follows as it would under Ridge; or else one of sigma.

    Gives sigma, tau and the log of the Metropolis ratio. The new w and residual are left in the `room`.
    """
    hyperprior, mixture, w, local, dof, rss, sigma, scale = at
    sd = spread(mixture, sigma * scale)
    least, reach = _as_ridge(data, sd / sigma, room.shares[0])
    forth = heading * (1 + JITTER * rng.standard_normal())
    factor = math.exp(STRIDE * forth * (reach if of_scale else 1 / math.sqrt(dof)))
    new_sigma, new_scale = (
        sigma if of_scale else sigma * factor,
        scale * factor if of_scale or hyperprior.tie > 0 else scale,
    )
    new_ratio = spread(mixture, new_sigma * new_scale) / new_sigma
    new_least, new_reach = _as_ridge(data, new_ratio, room.shares[1])
    gain = 0.0
    if of_scale:
        back = forth * reach / new_reach
        gain = math.log(reach / new_reach) + ((forth - heading) ** 2 - (back - heading) ** 2) / (2 * JITTER**2)
        if hyperprior.sigma == 0:
            new_sigma *= math.sqrt(new_least / least)
    stretch = new_ratio * new_sigma / sd
    new_rss = _carry(data, w, stretch, sd / sigma, new_ratio, room)
    gain += len(w) * math.log(stretch) + log_product(room.shares[1])
    gain += log_likelihood(dof, new_rss, new_sigma) - log_likelihood(dof, rss, sigma)
    gain += log_hyperprior(hyperprior, new_scale) - log_hyperprior(hyperprior, scale)
    gain += log_width(mixture, room.new_w[0], local, sigma * scale, new_sigma * new_scale)
    return new_sigma, new_scale, gain - log_width(mixture, w, local, sigma * scale, sigma * scale)


@vectorised
def _carry(data: Rotated, w: Vector, stretch: float, ratio: float, new_ratio: float, room: Room) -> float:
    """Hold w's distance from Ridge's mean, in units of Ridge's posterior sd. Gives the new RSS.

    That is to `stretch` w, and correct it in each singular direction. The factors by which those corrections change
    the volume replace the new shares, and the new residual comes after them.
    """
    s, b, norms, residual, correction, moves = data.s, data.b, data.norms, room.residual, room.by_row, room.by_term[2]
    left, new_left, new_residual = room.shares[0], room.shares[1], room.shares[2]
    rss, top = data.rss_offset, s[0] / room.unit
    for i in range(len(s)):
        fitted, narrowing = b[i] - residual[i] * room.unit, math.sqrt(new_left[i] / left[i])
        # The change in the fit over s², written so that nothing cancels where s is small.
        of_mean = new_ratio**2 * new_left[i] - stretch * narrowing * ratio**2 * left[i]
        of_fit = stretch * (ratio**2 - new_ratio**2) * new_left[i] / (1 + narrowing)
        change = of_mean * b[i] + of_fit * fitted
        new_residual[i] = b[i] - stretch * fitted - change * s[i] ** 2
        correction[i], new_left[i] = change * s[0] * top, narrowing
        rss += new_residual[i] ** 2
    np.dot(data.directions, correction, moves)
    back, new_w = 1 / (s[0] * top), room.new_w[0]
    for j in range(len(w)):
        new_w[j] = stretch * w[j] + moves[j] * norms[j] * back
    return rss
