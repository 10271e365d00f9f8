"""The collapsed sampler of the spike and slab (George and McCulloch 1997): moves among subsets of terms, with w and any
free sigma integrated out.

With M = I + tau²·A_γA_γᵀ, a subset γ has the likelihood det(M)^(-1/2) times that of the penalised RSS,
rss_offset + bᵀM⁻¹b. It is computed through k×k matrices while k is at most the rows of A, and otherwise through M.

A collapsed flip costs more the more members there are, and gains less, since each then does little. So on wide data a
large subset takes flips in which only that term's coefficient is integrated out (Geweke 1996).
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.prior_spike_slab import log_entry_odds
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.elementary import exp
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import (
    add_multiple,
    copy,
    count_nonzero,
    dot,
    gathered,
    one_norm,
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
# On wide data, collapsed flips serve subsets of up to this share of the rows for each unit of tau²‖A_j‖², within these
# limits. Where that is large the members pin each other down, and no other flip is accepted.
COLLAPSED_SHARE, LEAST_SHARE, MOST_SHARE = 0.125, 0.25, 1.5
# Of the jumps, the share that change tau alone.
OF_SCALE = 0.25


class Factored(NamedTuple):
    """For these `terms`, the Cholesky factor of A_γᵀA_γ + I/tau², and L⁻¹A_γᵀb; or that of M, and L⁻¹b.

    `outer` is then the lower triangle of A_γA_γᵀ. Otherwise it is empty.
    """

    terms: Indices
    outer: Matrix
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
    w, rows = np.empty(len(subset.slot)), len(data.b)
    for step in range(thin * len(trace.scale)):
        # The two kinds of flip keep to their own sides of a size that depends only on tau, which neither changes.
        boundary = _boundary(data, scale)
        # 1. Offer terms a collapsed flip, in or out, and some members a swap.
        change_few(rng, data, hyperprior, subset, scale, 1, True, boundary)
        # 2. Offer the subset so many `jumps` in size, and draw sigma and w given it.
        factored, scale = _jump(rng, data, hyperprior, subset, scale, jumps)
        sigma = _draw_given(rng, data, hyperprior, factored, scale, w)
        # 3. Offer each term a flip given the others' coefficients, and draw tau given w.
        boundary = _boundary(data, scale)
        if boundary <= len(factored.terms) and boundary < len(w):
            _flip_many(rng, data, hyperprior, subset.slot, w, sigma, scale, boundary, np.empty(rows))
        scale = draw_scale(rng, hyperprior, w, sigma, scale)
        record(trace, step, thin, w, scale, (sigma,), w)


@lean
def _boundary(data: Cross, scale: float) -> int:
    terms, rows = data.columns.shape
    share = COLLAPSED_SHARE * scale * scale * one_norm(data.squares) / terms
    return terms if terms <= rows else 1 + int(rows * min(max(share, LEAST_SHARE), MOST_SHARE))


@compiled
def jumps_for(terms: int, rows: int) -> int:
    return 5 if terms > rows else 1


@compiled
def log_scale_prior(hyperprior: Hyperprior, size: int, scale: float) -> float:
    return log_hyperprior(hyperprior, scale * math.sqrt(max(size, 1)))


@compiled
def change_few(
    rng: np.random.Generator,
    data: Cross,
    hyperprior: Hyperprior,
    subset: Subset,
    scale: float,
    order: int,
    swaps: bool,
    most: int,
) -> None:
    """Among subsets of at `most` so many terms: Metropolis flips, unless their `order` is 0; and any `swaps`."""
    if list_members(subset) > most:
        return
    tableau = offer(rng, subset, most)
    size = list_members(tableau)
    if not rebuild(data, tableau, size, scale):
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
    return _log_odds(hyperprior, size, terms, scale), -_log_odds(hyperprior, size - 1, terms, scale)


@lean
def _log_odds(hyperprior: Hyperprior, size: int, terms: int, scale: float) -> float:
    if not 0 <= size < terms:
        return 0.0
    of_scale = log_scale_prior(hyperprior, size + 1, scale) - log_scale_prior(hyperprior, size, scale)
    return log_entry_odds(size, terms) + of_scale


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
            slot[j] >= 0 or (size < len(tableau.rows) and diagonal[j] > 1e-13 * data.squares[offered[j]])
        ):
            size = flip(data, tableau, size, j)
            entering, leaving = odds(hyperprior, size, len(chance), scale)
    return size


@lean
def _flip_many(
    rng: np.random.Generator,
    data: Cross,
    hyperprior: Hyperprior,
    slot: Indices,
    w: Vector,
    sigma: float,
    scale: float,
    least: int,
    residual: Vector,
) -> None:
    """Among subsets of at `least` so many terms: a Metropolis flip of each, and its coefficient if it enters."""
    size, square = 0, scale * scale
    copy(residual, data.b)
    for j in range(len(w)):
        if slot[j] >= 0:
            add_multiple(residual, -w[j], data.columns[j])
            size += 1
    entering, leaving = odds(hyperprior, size, len(w), scale)
    for j in range(len(w)):
        along, growth = dot(data.columns[j], residual) + data.squares[j] * w[j], 1 + square * data.squares[j]
        gain, needed = square * (along / sigma) ** 2 / (2 * growth), -rng.standard_exponential()
        if slot[j] >= 0:
            if size == least or not leaving - gain + math.log(growth) / 2 > needed:
                continue
            value, slot[j], size = 0.0, -1, size - 1
            entering, leaving = -leaving, -_log_odds(hyperprior, size - 1, len(w), scale)
        elif entering + gain > needed and entering + gain - math.log(growth) / 2 > needed:
            value = (square * along + sigma * scale * math.sqrt(growth) * rng.standard_normal()) / growth
            slot[j], size = 0, size + 1
            entering, leaving = _log_odds(hyperprior, size, len(w), scale), -entering
        else:
            continue
        add_multiple(residual, w[j] - value, data.columns[j])
        w[j] = value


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
) -> tuple[Factored, float]:
    """Multiply the size by adding or dropping terms at random, and change tau. Flips alone move k by √k a sweep.

    The size is the floor of a real number, whose successor is multiplied. The random choice of terms then cancels the
    prior's number of sets, and tau·√k takes a small step of its own. The jumps keep their heading until one is
    rejected (Gustafson 1998).
    """
    order, terms = subset.terms, len(subset.slot)
    size = filled = list_members(subset)
    for j in range(terms):
        if subset.slot[j] < 0:
            order[filled], filled = j, filled + 1
    now = _factored(data, hyperprior, order[:size], scale, _outer(data, order[:size]))
    heading = 1.0 if rng.random() < 0.5 else -1.0
    for _ in range(tries):
        log_factor, new_size, turn = 0.0, size, 1.0
        if not (hyperprior.tau_is_learned and rng.random() < OF_SCALE):
            log_factor, turn = heading * math.exp(3 * rng.random() - 2.5), -1.0
            new_size = int((size + 1 + rng.random()) * math.exp(log_factor)) - 1
        heading *= turn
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
                (2 * rng.random() ** 2 if turn < 0 else 1.5) * rng.standard_normal()
            )
        if min(size, new_size) > max(len(data.b), abs(new_size - size)):
            outer = _sum_of_outer(data, order[min(size, new_size) : max(size, new_size)])
            for i in range(len(outer)):
                for k in range(i + 1):
                    outer[i, k] = now.outer[i, k] + (outer[i, k] if new_size > size else -outer[i, k])
        else:
            outer = _outer(data, order[:new_size])
        then = _factored(data, hyperprior, order[:new_size], new_scale, outer)
        log_ratio = then.log_likelihood + log_scale_prior(hyperprior, new_size, new_scale)
        log_ratio -= now.log_likelihood + log_scale_prior(hyperprior, size, scale)
        if log_ratio + log_factor + math.log((size + 1) / (new_size + 1)) > -rng.standard_exponential():
            size, scale, now, heading = new_size, new_scale, then, turn * heading
    for i in range(terms):
        subset.slot[order[i]] = 0 if i < size else -1
    return now, scale


@compiled
def _outer(data: Cross, terms: Indices) -> Matrix:
    return _sum_of_outer(data, terms) if len(terms) > len(data.b) else np.empty((0, 0))


@compiled
def _sum_of_outer(data: Cross, terms: Indices) -> Matrix:
    matrix, weights = np.empty((len(data.b), len(data.b))), np.zeros(len(data.columns))
    for j in terms:
        weights[j] = 1.0
    weighted_gram(data.columns, weights, matrix)
    return matrix


@compiled
def _factored(data: Cross, hyperprior: Hyperprior, terms: Indices, scale: float, outer: Matrix) -> Factored:
    size, by_rows = len(terms), len(outer) > 0
    order = len(outer) if by_rows else size
    lower, solved = np.empty((order, order)), np.empty(order)
    if by_rows:
        copy(solved, data.b)
        for i in range(order):
            for k in range(i + 1):
                lower[i, k] = scale * scale * outer[i, k]
            lower[i, i] += 1.0
    elif size:
        if len(data.gram) == 0:
            columns = gathered(data.columns, terms)
            product(columns, columns.T, lower)
        for i in range(size):
            solved[i] = data.xty[terms[i]]
            for k in range(i + 1 if len(data.gram) else 0):
                lower[i, k] = data.gram[terms[i], terms[k]]
            lower[i, i] += scale**-2 + 1e-14 * lower[i, i]
    if not cholesky(lower):
        return Factored(terms.copy(), outer, lower, solved, math.nan, math.nan)
    solve_lower(lower, solved)
    rss = (
        data.rss_offset + dot(solved, solved)
        if by_rows
        else max(data.total - dot(solved, solved), data.rss_offset, 1e-16 * data.total)
    )
    density = log_likelihood(data.dof, rss, hyperprior.sigma) - (0.0 if by_rows else size * math.log(scale))
    for i in range(len(lower)):
        density -= math.log(lower[i, i])
    return Factored(terms.copy(), outer, lower, solved, rss, density)


@compiled
def draw_coefficients(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, subset: Subset, scale: float, w: Vector
) -> float:
    """Overwrite w, given the members. Gives sigma."""
    terms = subset.terms[: list_members(subset)]
    return _draw_given(rng, data, hyperprior, _factored(data, hyperprior, terms, scale, _outer(data, terms)), scale, w)


@compiled
def _draw_given(
    rng: np.random.Generator, data: Cross, hyperprior: Hyperprior, factored: Factored, scale: float, w: Vector
) -> float:
    terms, _, lower, solved, rss, _ = factored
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
