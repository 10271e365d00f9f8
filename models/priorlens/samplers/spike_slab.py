"""The collapsed sampler of the spike and slab (George and McCulloch 1997): moves among subsets of terms, with w and any
free sigma integrated out.

With M = I + tau²·A_γA_γᵀ, a subset γ has the likelihood det(M)^(-1/2) times that of the penalised RSS, rss_offset +
bᵀM⁻¹b.
It is computed through k×k matrices while the subset has fewer terms than A has rows, and otherwise through M.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.prior_spike_slab import log_set_prior
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.elementary import exp
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky, invert
from priorlens.numerics.linalg import (
    add_multiple,
    copy,
    count_nonzero,
    dot,
    gathered,
    product,
    solve_lower,
    solve_lower_transposed,
)
from priorlens.samplers.chains import Trace, record
from priorlens.samplers.hyperparameters import (
    Hyperprior,
    draw_sigma,
    log_hyperprior,
    log_likelihood,
    log_likelihood_ratio,
    slice_step,
)
from priorlens.samplers.prior_gram import weighted_gram
from priorlens.samplers.sweep_operator import Cross, Subset, Tableau, flip, list_members, offer, rebuild

MOST_SWAPS = 6
BLOCK = 32


class Factored(NamedTuple):
    """The Cholesky factor of A_γᵀA_γ + I/tau², and L⁻¹A_γᵀb; or that of M, and L⁻¹b."""

    lower: Matrix
    solved: Vector
    rss: float
    log_likelihood: float


@compiled
def sweep(
    rng: np.random.Generator,
    data: Cross,
    hyperprior: Hyperprior,
    subset: Subset,
    scale: float,
    jumps: int,
    thin: int,
    trace: Trace,
) -> None:
    """Fill `trace` with every `thin`-th state of the chain that starts at the `subset` and `scale`."""
    w = np.empty(len(subset.slot))
    for step in range(thin * len(trace.scale)):
        # 1. Offer the subset so many `jumps` in size.
        if jumps > 0:
            scale = _jump(rng, data, hyperprior, subset, scale, jumps)
        # 2. Offer terms a flip, in or out, and some members a swap.
        change_few(rng, data, hyperprior, subset, scale, 1, True)
        if len(w) > len(data.b):
            _flip_many(rng, data, hyperprior, subset, scale)
        # 3. sigma and w given the subset, and tau given w.
        sigma = draw_coefficients(rng, data, hyperprior, subset, scale, w)
        scale = draw_scale(rng, hyperprior, w, sigma, scale)
        record(trace, step, thin, w, scale, (sigma,), w)


@compiled
def jumps_for(terms: int, rows: int) -> int:
    return 3 if terms > rows else 1


@compiled
def log_scale_prior(hyperprior: Hyperprior, size: int, scale: float) -> float:
    return log_hyperprior(hyperprior, scale * math.sqrt(max(size, 1)))


@compiled
def change_few(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, subset: Subset, scale: float, order: int, swaps: bool
) -> None:
    """Among subsets no larger than the number of rows: Metropolis flips, unless their `order` is 0; and any `swaps`."""
    tableau = offer(rng, subset, len(data.b))
    size = list_members(tableau)
    if size > len(data.b) or not rebuild(data, tableau, size, scale):
        return
    if order != 0:
        size = _flip_each(rng, data, hyperprior, subset.chance, tableau, size, scale, order)
    if swaps:
        _swap_some(rng, data, hyperprior, subset.chance, tableau, size)
    for j, term in enumerate(tableau.offered):
        subset.slot[term] = tableau.slot[j]


@lean
def odds(hyperprior: Hyperprior, size: int, terms: int, scale: float) -> tuple[float, float]:
    """The change in the log prior if a term enters, and if one leaves."""
    now = log_set_prior(size, terms) + log_scale_prior(hyperprior, size, scale)
    more = min(size + 1, terms)
    fewer = max(size - 1, 0)
    return (
        log_set_prior(more, terms) + log_scale_prior(hyperprior, more, scale) - now,
        log_set_prior(fewer, terms) + log_scale_prior(hyperprior, fewer, scale) - now,
    )


@lean
def _flip_each(
    rng: np.random.Generator,
    data: Cross,
    hyperprior: Hyperprior,
    chance: Vector,
    tableau: Tableau,
    size: int,
    scale: float,
    order: int,
) -> int:
    """Gives the size."""
    (offered, slot, _, _, diagonal, border, _, _), square = tableau, scale * scale
    entering, leaving = odds(hyperprior, size, len(chance), scale)
    for turn in range(len(offered)):
        j, rss = turn if order > 0 else len(offered) - 1 - turn, tableau.rss[0]
        fall, needed = border[j] ** 2 / diagonal[j], -rng.standard_exponential()
        bonus = -math.log(chance[offered[j]]) if chance[offered[j]] < 1 else 0.0
        if slot[j] >= 0:
            log_ratio = (
                leaving - bonus + log_likelihood_ratio(data.dof, hyperprior.sigma, -diagonal[j] / square, rss, fall)
            )
        elif (
            entering + bonus + fall / 2 * (hyperprior.sigma**-2 if hyperprior.sigma > 0 else data.dof / (rss - fall))
            < needed
        ):
            continue  # most are settled by this bound
        else:
            log_ratio = (
                entering
                + bonus
                + log_likelihood_ratio(data.dof, hyperprior.sigma, max(diagonal[j] * square, 1.0), rss, fall)
            )
        if log_ratio > needed and (
            slot[j] >= 0 or (size < len(data.b) and diagonal[j] > 1e-13 * data.squares[offered[j]])
        ):
            size = flip(data, tableau, size, j)
            entering, leaving = odds(hyperprior, size, len(chance), scale)
    return size


@vectorised
def _flip_many(rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, subset: Subset, scale: float) -> None:
    """Among subsets at least as large as the number of rows: each term by its chance, through M⁻¹, in blocks."""
    size, terms, square, slot = list_members(subset), len(subset.slot), scale * scale, subset.slot
    if size < len(data.b):
        return
    inverse = _covariance(data, subset.terms[:size], scale)
    if not invert(inverse):
        return
    rss, (entering, leaving) = data.rss_offset, odds(hyperprior, size, terms, scale)
    for i in range(len(inverse)):
        rss += data.b[i] * dot(inverse[i], data.b)
    offered, count = subset.terms, 0
    for j in range(terms):
        offered[count] = j
        count += rng.random() < subset.chance[j]
    for start in range(0, count, BLOCK):
        block = gathered(data.columns, offered[start : min(start + BLOCK, count)])
        solved = np.empty(block.shape)
        product(block, inverse, solved)
        for i in range(len(block)):
            v, is_member = solved[i], slot[offered[start + i]] >= 0
            change = -square if is_member else square
            growth = 1 + change * dot(v, block[i])
            fall = change * dot(v, data.b) ** 2 / growth
            log_ratio = (leaving if is_member else entering) + log_likelihood_ratio(
                data.dof, hyperprior.sigma, growth, rss, fall
            )
            if log_ratio > -rng.standard_exponential() and not (is_member and size == len(data.b)):
                for k in range(len(v)):
                    multiple = change / growth * v[k]
                    for c in range(len(v)):
                        inverse[k, c] -= multiple * v[c]
                for k in range(i + 1, len(block)):
                    add_multiple(solved[k], -change / growth * dot(v, block[k]), v)
                slot[offered[start + i]] = -1 if is_member else 0
                size, rss = size + (-1 if is_member else 1), rss - fall
                entering, leaving = odds(hyperprior, size, terms, scale)


@lean
def _swap_some(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, chance: Vector, tableau: Tableau, size: int
) -> None:
    """Take a member out, and propose one from all the rest by nearly its exact weight: effects pass between terms."""
    if size < len(tableau.slot):
        for _ in range(min(size, MOST_SWAPS)):
            old = tableau.terms[int(size * rng.random())]
            flip(data, tableau, size, old)
            rss, weights, new = tableau.rss[0], tableau.spare, 0
            left = rng.random() * _weigh(tableau, chance, data.dof / 2, hyperprior.sigma, weights)
            while new < len(weights) - 1 and left >= weights[new]:
                left, new = left - weights[new], new + 1
            log_ratio = math.log(
                weights[old] * chance[tableau.offered[old]] / (weights[new] * chance[tableau.offered[new]])
            )
            for sign, j in ((1.0, new), (-1.0, old)):
                log_ratio += sign * log_likelihood_ratio(
                    data.dof, hyperprior.sigma, tableau.diagonal[j], rss, tableau.border[j] ** 2 / tableau.diagonal[j]
                )
            is_taken = (
                weights[new] > 0
                and tableau.diagonal[new] > 1e-13 * data.squares[tableau.offered[new]]
                and log_ratio > -rng.standard_exponential()
            )
            flip(data, tableau, size - 1, new if is_taken else old)


@vectorised
def _weigh(tableau: Tableau, chance: Vector, half_dof: float, sigma: float, out: Vector) -> float:
    """Roughly each non-member's likelihood over its chance, by series that can be vectorised. Gives their sum."""
    slot, diagonal, border, rss, top, total = tableau.slot, tableau.diagonal, tableau.border, tableau.rss[0], 0.0, 0.0
    for j in range(len(out)):
        share = min(border[j] ** 2 / (abs(diagonal[j]) * rss), 1.0) if slot[j] < 0 else 0.0
        series = share * (1 + share * (1 / 2 + share * (1 / 3 + share * (1 / 4 + share * 0.4))))
        out[j] = share * rss / (2 * sigma * sigma) if sigma > 0 else half_dof * series
    for j in range(len(out)):
        top = max(top, out[j])
    for j in range(len(out)):
        spread = chance[np.uintp(tableau.offered[j])] * math.sqrt(abs(diagonal[j]))
        out[j] = exp(out[j] - top) / spread if slot[j] < 0 else 0.0
        total += out[j]
    return total


@compiled
def _jump(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, subset: Subset, scale: float, tries: int
) -> float:
    """Multiply the size by adding or dropping terms at random, and change tau. Flips alone move k by √k a sweep.

    The size is the floor of a real number, whose successor is multiplied. The random choice of terms then cancels the
    prior's number of sets, and tau·√k takes a small step of its own.
    """
    order, terms = subset.terms, len(subset.slot)
    size = filled = list_members(subset)
    for j in range(terms):
        if subset.slot[j] < 0:
            order[filled], filled = j, filled + 1
    now = _factored(data, hyperprior, order[:size], scale).log_likelihood + log_scale_prior(hyperprior, size, scale)
    for _ in range(tries):
        log_factor = math.exp(3.5 * rng.random() - 3) * rng.standard_normal()
        new_size = int((size + 1 + rng.random()) * math.exp(log_factor)) - 1
        if not 0 <= new_size <= terms:
            continue
        for i in range(size, new_size):
            other = i + int((terms - i) * rng.random())
            order[i], order[other] = order[other], order[i]
        for i in range(size - 1, new_size - 1, -1):
            other = int((i + 1) * rng.random())
            order[i], order[other] = order[other], order[i]
        new_scale = scale
        if hyperprior.tau_is_learned:
            new_scale *= math.sqrt(max(size, 1) / max(new_size, 1)) * math.exp(
                2 * rng.random() ** 2 * rng.standard_normal()
            )
        then = _factored(data, hyperprior, order[:new_size], new_scale).log_likelihood + log_scale_prior(
            hyperprior, new_size, new_scale
        )
        if then - now + log_factor + math.log((size + 1) / (new_size + 1)) > -rng.standard_exponential():
            size, scale, now = new_size, new_scale, then
    for i in range(terms):
        subset.slot[order[i]] = 0 if i < size else -1
    return scale


@compiled
def _covariance(data: Cross, terms: Indices, scale: float) -> Matrix:
    """The lower triangle of M = I + tau²·A_γA_γᵀ."""
    matrix, variances = np.empty((len(data.b), len(data.b))), np.zeros(len(data.columns))
    for j in terms:
        variances[j] = scale * scale
    weighted_gram(data.columns, variances, matrix)
    for i in range(len(matrix)):
        matrix[i, i] += 1.0
    return matrix


@compiled
def _factored(data: Cross, hyperprior: Hyperprior, terms: Indices, scale: float) -> Factored:
    size, by_rows = len(terms), len(terms) > len(data.b)
    if by_rows:
        lower, solved = _covariance(data, terms, scale), data.b.copy()
    else:
        lower, solved = np.empty((size, size)), np.empty(size)
        for i in range(size):
            solved[i] = data.xty[terms[i]]
            for k in range(i + 1):
                lower[i, k] = (
                    data.gram[terms[i], terms[k]]
                    if len(data.gram)
                    else dot(data.columns[terms[i]], data.columns[terms[k]])
                )
            lower[i, i] += scale**-2 + 1e-14 * lower[i, i]
    if not cholesky(lower):
        return Factored(lower, solved, math.nan, math.nan)
    solve_lower(lower, solved)
    rss = (
        data.rss_offset + dot(solved, solved)
        if by_rows
        else max(data.total - dot(solved, solved), data.rss_offset, 1e-16 * data.total)
    )
    density = log_likelihood(data.dof, rss, hyperprior.sigma) - (0.0 if by_rows else size * math.log(scale))
    for i in range(len(lower)):
        density -= math.log(lower[i, i])
    return Factored(lower, solved, rss, density)


@compiled
def draw_coefficients(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, subset: Subset, scale: float, w: Vector
) -> float:
    """Overwrite w, given the members. Gives sigma."""
    terms = subset.terms[: list_members(subset)]
    lower, solved, rss, _ = _factored(data, hyperprior, terms, scale)
    sigma = draw_sigma(rng, hyperprior, scale, data.dof, rss)
    w.fill(0.0)
    if len(terms) > len(data.b):  # w = u + τ²AᵀM⁻¹(b − Au − σz), with u from the prior and z standard Normal
        copy(solved, data.b)
        for j in terms:
            w[j] = sigma * scale * rng.standard_normal()
            add_multiple(solved, -w[j], data.columns[j])
        for i in range(len(solved)):
            solved[i] -= sigma * rng.standard_normal()
        solve_lower(lower, solved)
        solve_lower_transposed(lower, solved)
        for j in terms:
            w[j] += scale * scale * dot(data.columns[j], solved)
        return sigma
    for i in range(len(terms)):
        solved[i] += sigma * rng.standard_normal()
    solve_lower_transposed(lower, solved)
    for i in range(len(terms)):
        w[terms[i]] = solved[i]
    return sigma


@compiled
def draw_scale(rng: np.random.Generator, hyperprior: Hyperprior, w: Vector, sigma: float, scale: float) -> float:
    if not hyperprior.tau_is_learned:
        return scale
    given = (hyperprior, count_nonzero(w), dot(w, w) / sigma**2)
    return math.exp(slice_step(rng, _scale_given_w, math.log(scale), 4 / math.sqrt(1 + given[1]), given))


@compiled
def _scale_given_w(log_scale: float, given: tuple[Hyperprior, int, float]) -> float:
    hyperprior, size, square = given
    scale = math.exp(log_scale)
    return log_scale_prior(hyperprior, size, scale) - size * log_scale - square / (2 * scale * scale)
