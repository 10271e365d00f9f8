"""The collapsed sampler of the spike and slab: moves among subsets of terms, with w and any free sigma integrated out.

With M = I + tau²·A_γA_γᵀ, a subset γ has the likelihood det(M)^(-1/2) times that of the penalised RSS, floor + bᵀM⁻¹b.
It is computed through k×k matrices while the subset has fewer terms than A has rows, and otherwise through M.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky, invert
from priorlens.numerics.linalg import add_multiple, copy, dot, quick_exp, solve_lower, solve_lower_transposed
from priorlens.priors.spike_slab import log_set_prior
from priorlens.samplers.hyper import Hyper, Kept, draw_sigma, keep, log_hyperprior, log_likelihood, slice_step
from priorlens.samplers.subset_table import Cross, Table, flip, gathered, list_members, rebuild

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
    rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, scale: float, jumps: int, thin: int, kept: Kept
) -> None:
    """Fill `kept` with every `thin`-th state of the chain that starts at the `table`'s members and `scale`.

    Each sweep offers `jumps` in size, then every term a flip, and then some members a swap. It draws sigma and w, and
    tau given w.
    """
    w = np.empty(len(table.slot))
    for step in range(thin * len(kept.scale)):
        if jumps > 0:
            scale = _jump(rng, data, hyper, table, scale, jumps)
        size = flip_each(rng, data, hyper, table, scale, False)
        if size < 0:  # whether there are swaps must depend on the size alone, and not on the way there
            size = list_members(table)
            size = size if size < len(table.rows) and rebuild(data, table, size, scale) else 0
        swap_some(rng, data, hyper, table, size)
        sigma = draw_coefficients(rng, data, hyper, table, scale, w)
        scale = draw_scale(rng, hyper, w, sigma, scale)
        keep(kept, step, thin, w, w, sigma, scale)


@compiled
def log_scale_prior(hyper: Hyper, size: int, scale: float) -> float:
    return log_hyperprior(hyper, scale * math.sqrt(max(size, 1)))


@compiled
def flip_each(rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, scale: float, backwards: bool) -> int:
    """A Metropolis flip of each term in turn. Gives the size if the table is then up to date, and otherwise -1."""
    size, done = list_members(table), 0
    if size < len(table.rows) or size == len(table.slot) == len(table.rows):
        if not rebuild(data, table, size, scale):
            return -1
        size, done = _flips_in_table(rng, data, hyper, table, size, scale, backwards)
        if done == len(table.slot):
            return size
    _flips_in_rows(rng, data, hyper, table, scale, done)
    return -1


@lean
def odds(hyper: Hyper, size: int, terms: int, scale: float) -> tuple[float, float]:
    """The change in the log prior if a term enters, and if one leaves."""
    now, more, fewer = (
        log_set_prior(size, terms) + log_scale_prior(hyper, size, scale),
        min(size + 1, terms),
        max(size - 1, 0),
    )
    return (
        log_set_prior(more, terms) + log_scale_prior(hyper, more, scale) - now,
        log_set_prior(fewer, terms) + log_scale_prior(hyper, fewer, scale) - now,
    )


@lean
def _gain(dof: float, sigma: float, growth: float, rss: float, fall: float) -> float:
    """In the log likelihood, if det M grows by this factor and the RSS falls so. NaN where rounding has won."""
    return -(math.log(growth) + (-fall / sigma**2 if sigma > 0 else dof * math.log1p(-fall / rss))) / 2


@lean
def _flips_in_table(
    rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, size: int, scale: float, backwards: bool
) -> tuple[int, int]:
    """Gives the size, and how many terms had their turn before the table was full."""
    terms, square, slot, diagonal, border = len(table.slot), scale * scale, table.slot, table.diagonal, table.border
    entering, leaving = odds(hyper, size, terms, scale)
    for turn in range(terms):
        if size == len(table.rows) < terms:
            return size, turn
        j, rss = terms - 1 - turn if backwards else turn, table.rss[0]
        fall, needed = border[j] ** 2 / diagonal[j], -rng.standard_exponential()
        if slot[j] >= 0:
            gain = leaving + _gain(data.dof, hyper.sigma, -diagonal[j] / square, rss, fall)
        elif entering + fall / 2 * (hyper.sigma**-2 if hyper.sigma > 0 else data.dof / (rss - fall)) < needed:
            continue  # most are settled by a bound that needs no logarithm
        else:
            gain = entering + _gain(data.dof, hyper.sigma, max(diagonal[j] * square, 1.0), rss, fall)
        if gain > needed and (slot[j] >= 0 or diagonal[j] > 1e-13 * data.squares[j]):
            size = flip(data, table, size, j)
            entering, leaving = odds(hyper, size, terms, scale)
    return size, terms


@vectorised
def _flips_in_rows(rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, scale: float, first: int) -> None:
    """The same moves through M⁻¹, a block of terms at a time, from the term `first` on."""
    size, terms, square, slot = list_members(table), len(table.slot), scale * scale, table.slot
    inverse = _covariance(data, table.terms[:size], scale)
    if not invert(inverse):
        return
    rss, (entering, leaving) = data.floor + dot(inverse @ data.b, data.b), odds(hyper, size, terms, scale)
    for start in range(first, terms, BLOCK):
        block = data.columns[start : start + BLOCK]
        solved = block @ inverse
        for i in range(len(block)):
            v, is_member = solved[i], slot[start + i] >= 0
            change = -square if is_member else square
            growth = 1 + change * dot(v, block[i])
            fall = change * dot(v, data.b) ** 2 / growth
            gain = (leaving if is_member else entering) + _gain(data.dof, hyper.sigma, growth, rss, fall)
            if gain > -rng.standard_exponential():
                for k in range(len(v)):
                    multiple = change / growth * v[k]
                    for c in range(len(v)):
                        inverse[k, c] -= multiple * v[c]
                for k in range(i + 1, len(block)):
                    add_multiple(solved[k], -change / growth * dot(v, block[k]), v)
                slot[start + i], size, rss = -1 if is_member else 0, size + (-1 if is_member else 1), rss - fall
                entering, leaving = odds(hyper, size, terms, scale)


@lean
def swap_some(rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, size: int) -> None:
    """Take a member out, and propose one from all the rest by nearly its exact weight: effects pass to rivals."""
    for _ in range(min(size, MOST_SWAPS) if size < min(len(table.rows), len(table.slot)) else 0):
        old = table.terms[int(size * rng.random())]
        flip(data, table, size, old)
        rss, weights, new = table.rss[0], table.spare, 0
        left = rng.random() * _weigh(table, data.dof / 2, hyper.sigma, weights)
        while new < len(weights) - 1 and left >= weights[new]:
            left, new = left - weights[new], new + 1
        gain = math.log(weights[old] / weights[new])
        for sign, j in ((1.0, new), (-1.0, old)):
            gain += sign * _gain(
                data.dof, hyper.sigma, table.diagonal[j], rss, table.border[j] ** 2 / table.diagonal[j]
            )
        is_taken = (
            weights[new] > 0 and table.diagonal[new] > 1e-13 * data.squares[new] and gain > -rng.standard_exponential()
        )
        flip(data, table, size - 1, new if is_taken else old)


@vectorised
def _weigh(table: Table, half_dof: float, sigma: float, out: Vector) -> float:
    """Roughly each non-member's likelihood, by series that can be vectorised. Gives their sum."""
    slot, diagonal, border, rss, top, total = table.slot, table.diagonal, table.border, table.rss[0], 0.0, 0.0
    for j in range(len(out)):
        share = min(border[j] ** 2 / (abs(diagonal[j]) * rss), 1.0) if slot[j] < 0 else 0.0
        series = share * (1 + share * (1 / 2 + share * (1 / 3 + share * (1 / 4 + share * 0.4))))
        out[j] = share * rss / (2 * sigma * sigma) if sigma > 0 else half_dof * series
    for j in range(len(out)):
        top = max(top, out[j])
    for j in range(len(out)):
        out[j] = quick_exp(out[j] - top) / math.sqrt(abs(diagonal[j])) if slot[j] < 0 else 0.0
        total += out[j]
    return total


@compiled
def _jump(rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, scale: float, tries: int) -> float:
    """Multiply the size by adding or dropping terms at random, and change tau. Flips alone move k by √k a sweep.

    The size is the floor of a real number, whose successor is multiplied. The random choice of terms then cancels the
    prior's number of sets, and tau·√k takes a small step of its own.
    """
    order, terms = table.terms, len(table.slot)
    size = filled = list_members(table)
    for j in range(terms):
        if table.slot[j] < 0:
            order[filled], filled = j, filled + 1
    now = _factored(data, hyper, order[:size], scale).log_likelihood + log_scale_prior(hyper, size, scale)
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
        if hyper.cauchy > 0:
            new_scale *= math.sqrt(max(size, 1) / max(new_size, 1)) * math.exp(
                2 * rng.random() ** 2 * rng.standard_normal()
            )
        then = _factored(data, hyper, order[:new_size], new_scale).log_likelihood + log_scale_prior(
            hyper, new_size, new_scale
        )
        if then - now + log_factor + math.log((size + 1) / (new_size + 1)) > -rng.standard_exponential():
            size, scale, now = new_size, new_scale, then
    for i in range(terms):
        table.slot[order[i]] = 0 if i < size else -1
    return scale


@compiled
def _covariance(data: Cross, terms: Indices, scale: float) -> Matrix:
    """M."""
    chosen = gathered(data.columns, terms)
    matrix: Matrix = scale * scale * (chosen.T @ chosen)
    for i in range(len(matrix)):
        matrix[i, i] += 1.0
    return matrix


@compiled
def _factored(data: Cross, hyper: Hyper, terms: Indices, scale: float) -> Factored:
    size, by_rows = len(terms), len(terms) > len(data.b)
    if by_rows:
        lower, solved = _covariance(data, terms, scale), data.b.copy()
    else:
        lower, solved = np.empty((size, size)), np.empty(size)
        for i in range(size):
            solved[i] = data.pull[terms[i]]
            for k in range(i + 1):
                lower[i, k] = (
                    data.gram[terms[i], terms[k]]
                    if len(data.gram)
                    else dot(data.columns[terms[i]], data.columns[terms[k]])
                )
            lower[i, i] += scale**-2 + 1e-14 * lower[i, i]
    if size > 0 and not cholesky(lower):
        return Factored(lower, solved, math.nan, math.nan)
    solve_lower(lower, solved)
    rss = (
        data.floor + dot(solved, solved)
        if by_rows
        else max(data.total - dot(solved, solved), data.floor, 1e-16 * data.total)
    )
    density = log_likelihood(data.dof, rss, hyper.sigma) - (0.0 if by_rows else size * math.log(scale))
    for i in range(len(lower)):
        density -= math.log(lower[i, i])
    return Factored(lower, solved, rss, density)


@compiled
def draw_coefficients(
    rng: np.random.Generator, data: Cross, hyper: Hyper, table: Table, scale: float, w: Vector
) -> float:
    """Overwrite w, given the members. Gives sigma."""
    terms = table.terms[: list_members(table)]
    lower, solved, rss, _ = _factored(data, hyper, terms, scale)
    sigma = draw_sigma(rng, hyper, scale, data.dof, rss)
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
def draw_scale(rng: np.random.Generator, hyper: Hyper, w: Vector, sigma: float, scale: float) -> float:
    if hyper.cauchy == 0:
        return scale
    given = (hyper, np.count_nonzero(w), dot(w, w) / sigma**2)
    return math.exp(slice_step(rng, _scale_given_w, math.log(scale), 4 / math.sqrt(1 + given[1]), given))


@compiled
def _scale_given_w(log_scale: float, given: tuple[Hyper, int, float]) -> float:
    hyper, size, square = given
    scale = math.exp(log_scale)
    return log_scale_prior(hyper, size, scale) - size * log_scale - square / (2 * scale * scale)
