"""The additive prior under a quadratic loss: one block at a time, and then the live blocks together.

Each block's own Gram matrix is diagonal, with entries d. Given the other blocks, let c = Zᵀ(residual without it). Then
its coefficients integrate out, and its scale s has the log likelihood

    Σ c²/(2·sigma²·(d + 1/s²)) - log(1 + s²·d)/2.

So s, zero included, is drawn without them, and they follow. The share of live blocks is integrated out too.
"""

import math
from typing import NamedTuple

import numpy as np

from priorlens.distributions.dependence_groups import log_group_prior
from priorlens.distributions.prior_additive import log_slab, log_typical_prior
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import cholesky
from priorlens.numerics.linalg import add_multiple, dot, product, solve_lower, solve_lower_transposed
from priorlens.numerics.term_priors import TermPriors
from priorlens.samplers.term_priors import draw_precisions

# The kind of the user's group, which is always live.
GROUP = -1
# The joint draw takes at most so many dense terms, since its cost is their cube.
MOST_JOINT = 250


class Blocks(NamedTuple):
    """Block b has the terms from `starts[b]`. Those before the first are flat, and those from `dense` on are sparse.

    By kind, `absent` is the number of blocks, less one, plus the second parameter of the share's Beta prior.
    The last of the flat terms may have `priors`.
    """

    starts: Indices
    kinds: Indices
    dense: int
    absent: Vector
    largest: float
    has_sigma: bool
    tries: int
    priors: TermPriors


class Quadratic(NamedTuple):
    """A `Tall` problem, whose `links` are a CSR array's three parts; or a `Wide` one, whose `cross` is Zᵀ."""

    cross: Matrix
    is_wide: bool
    diagonal: Vector
    xty: Vector
    link_starts: Indices
    link_terms: Indices
    link_values: Vector


class State(NamedTuple):
    """`values` is θ, the blocks' `scales` and the kinds' `typical` ones, end to end. `live` counts blocks by kind.

    `residual` is Zᵀ(y - Zθ) for the dense terms or, if the problem is wide, y - Zθ. `rss` has one number.
    """

    values: Vector
    theta: Vector
    scales: Vector
    typical: Vector
    live: Vector
    residual: Vector
    rss: Vector


class Joint(NamedTuple):
    """Some dense terms and one sparse block, whose precision is MMᵀ for M = [[lower, loadingsᵀ], [0, roots]]."""

    terms: Indices
    precision: Vector
    lower: Matrix
    loadings: Matrix
    roots: Vector


@lean
def gradient(problem: Quadratic, state: State, term: int) -> float:
    """The term's product with the residual."""
    if problem.is_wide:
        return dot(problem.cross[term], state.residual)
    dense = len(state.residual)
    if term < dense:
        return float(state.residual[term])
    total = problem.xty[term] - dot(problem.cross[term], state.theta)
    for k in range(problem.link_starts[term - dense], problem.link_starts[term - dense + 1]):
        total -= problem.link_values[k] * state.theta[dense + problem.link_terms[k]]
    return float(total)


@lean
def set_term(problem: Quadratic, state: State, term: int, value: float, slope: float) -> None:
    """`slope` is its present `gradient`."""
    change = value - state.theta[term]
    state.theta[term] = value
    state.rss[0] += change * (change * problem.diagonal[term] - 2 * slope)
    add_multiple(state.residual, -change, problem.cross[term])


@vectorised
def _log_evidence(c: Vector, diagonal: Vector, scale: float, sigma: float) -> float:
    fit, log_occam = 0.0, 0.0
    for start in range(0, len(c), 8):  # one logarithm serves eight terms
        occam = 1.0
        for k in range(start, min(start + 8, len(c))):
            growth = 1 + scale * scale * diagonal[k]
            fit += c[k] * c[k] / growth
            occam *= growth
        log_occam += math.log(occam)
    return (fit * (scale / sigma) ** 2 - log_occam) / 2


@lean
def log_scale_prior(blocks: Blocks, state: State, block: int, scale: float) -> float:
    """Of a live block's log scale."""
    if blocks.kinds[block] == GROUP:
        return log_group_prior(scale, blocks.has_sigma)
    if scale > blocks.largest:
        return -np.inf
    return log_slab(scale, state.typical[blocks.kinds[block]])


@lean
def nearby(rng: np.random.Generator, scale: float, size: int) -> float:
    """A random walk's step on the log scale, of any length from what `size` values can tell of it up to about 2."""
    return scale * math.exp(2 * rng.standard_normal() * size ** (-rng.random() / 2))


@lean
def draw_blocks(
    rng: np.random.Generator,
    problem: Quadratic,
    blocks: Blocks,
    state: State,
    order: range,
    sigma: float,
    refresh: bool,
    workspace: Vector,
) -> None:
    """A reversible move of each block in turn. Unless `refresh`, their coefficients keep their standard coordinates.

    A dead line is visited with a chance that bounds its posterior odds: its prior odds times exp(z²/2). Given a visit,
    its odds are divided by that chance. This makes a pass at 70 × 4,000 three times as fast.
    """
    last_odds, log_odds = 1.0, 0.0
    for block in order:
        start, kind, is_live = blocks.starts[block], blocks.kinds[block], state.scales[block] > 0
        odds, log_chance = 1.0, 0.0
        if kind != GROUP:
            others = state.live[kind] - is_live
            odds = (others + 1) / (blocks.absent[kind] - others)
        if odds != last_odds:
            last_odds, log_odds = odds, math.log(odds)
        if problem.is_wide and blocks.starts[block + 1] == start + 1:
            c = dot(problem.cross[start], state.residual) + problem.diagonal[start] * state.theta[start]
            log_chance = min(log_odds + c * c / (2 * sigma * sigma * problem.diagonal[start] + 1e-300), 0.0)
            if not is_live and log_chance < -rng.standard_exponential():
                continue
        _draw_block(rng, problem, blocks, state, block, log_odds - log_chance, sigma, refresh, workspace)


@lean
def _draw_block(
    rng: np.random.Generator,
    problem: Quadratic,
    blocks: Blocks,
    state: State,
    block: int,
    log_odds: float,
    sigma: float,
    refresh: bool,
    workspace: Vector,
) -> None:
    start, stop, kind = blocks.starts[block], blocks.starts[block + 1], blocks.kinds[block]
    c, diagonal, old = workspace[: stop - start], problem.diagonal[start:stop], state.scales[block]
    for k in range(len(c)):
        c[k] = gradient(problem, state, start + k) + diagonal[k] * state.theta[start + k]

    # 1. Metropolis steps in the scale: a birth from the slab, a death, or a walk.
    scale, evidence = old, _log_evidence(c, diagonal, old, sigma) if old > 0 else 0.0
    for _ in range(blocks.tries):
        if scale == 0:
            u = rng.random()
            proposed = state.typical[kind] * math.sqrt(u / (1 - u))
            log_ratio = log_odds - math.log(2) if proposed <= blocks.largest else -np.inf
        elif kind != GROUP and rng.random() < 0.5:
            proposed, log_ratio = 0.0, math.log(2) - log_odds
        else:
            proposed = nearby(rng, scale, len(c))
            log_ratio = log_scale_prior(blocks, state, block, proposed) - log_scale_prior(blocks, state, block, scale)
        new = _log_evidence(c, diagonal, proposed, sigma) if proposed > 0 else 0.0
        if log_ratio + new - evidence > -rng.standard_exponential():
            scale, evidence = proposed, new
    if scale == 0 and old == 0:
        return
    state.scales[block] = scale
    if kind != GROUP:
        state.live[kind] += int(scale > 0) - int(old > 0)

    # 2. The coefficients, given the scale. They do not change each other's gradient.
    for k in range(len(c)):
        present, value = state.theta[start + k], 0.0
        if scale > 0:
            if refresh or old == 0:
                standard = sigma * rng.standard_normal()
            else:
                standard = (present * (diagonal[k] + old**-2) - c[k]) / math.sqrt(diagonal[k] + old**-2)
            information = diagonal[k] + scale**-2
            value = c[k] / information + standard / math.sqrt(information)
        set_term(problem, state, start + k, value, c[k] - diagonal[k] * present)


@lean
def draw_typical(rng: np.random.Generator, blocks: Blocks, state: State) -> None:
    """Metropolis steps in each kind's typical scale, given those of its live blocks."""
    for kind in range(len(state.typical)):
        present = state.typical[kind]
        proposed = nearby(rng, present, int(state.live[kind]) + 1)
        log_ratio = log_typical_prior(proposed) - log_typical_prior(present)
        for block in range(len(state.scales) if state.live[kind] else 0):
            if blocks.kinds[block] == kind and state.scales[block] > 0:
                log_ratio += log_slab(state.scales[block], proposed) - log_slab(state.scales[block], present)
        if log_ratio > -rng.standard_exponential():
            state.typical[kind] = proposed


@lean
def penalty(blocks: Blocks, state: State) -> tuple[float, int]:
    """Σ (θ/scale)² over the live terms that are not flat, and their number."""
    total, count = 0.0, 0
    for block in range(len(state.scales)):
        if state.scales[block] > 0:
            theta = state.theta[blocks.starts[block] : blocks.starts[block + 1]]
            total, count = total + dot(theta, theta) / state.scales[block] ** 2, count + len(theta)
    return total, count


@compiled
def joint_of(
    rng: np.random.Generator, problem: Quadratic, blocks: Blocks, state: State, sigma: float
) -> tuple[Joint, bool]:
    """The flat terms, the live dense blocks and one live sparse one; and whether their precision could be factored.

    If there are too many, the lines go first, and then other blocks from a random place on. Since that depends on the
    scales alone, the draw that follows is exact.
    """
    starts, count, scales = blocks.starts, blocks.starts[0], state.scales
    terms, precision = np.empty(starts[-1], np.intp), np.empty(starts[-1])
    for term in range(count):
        terms[term], precision[term] = term, 0.0
    draw_precisions(rng, blocks.priors, state.theta[:count], sigma, precision)
    live, filled = np.empty(len(scales), np.intp), 0
    for block in range(len(scales)):
        live[filled], filled = block, filled + (scales[block] > 0)
    live = live[:filled]
    first, sparse, seen = int(rng.random() * len(live)), -1, 0
    for turn in range(2 * len(live)):
        block = live[(first + turn) % len(live)]
        size = starts[block + 1] - starts[block]
        if (size == 1) != (turn < len(live)):
            continue
        if starts[block] >= blocks.dense:
            seen += 1
            sparse = block if rng.random() * seen < 1 else sparse
        elif count + size <= starts[0] + MOST_JOINT:
            for term in range(starts[block], starts[block + 1]):
                terms[count], precision[count], count = term, scales[block] ** -2, count + 1

    levels = 0 if sparse < 0 else starts[sparse + 1] - starts[sparse]
    lower, loadings, roots = np.zeros((count, count)), np.empty((levels, count)), np.empty(levels)
    for k in range(levels):
        term = starts[sparse] + k
        terms[count + k], precision[count + k] = term, scales[sparse] ** -2
        roots[k] = math.sqrt(problem.diagonal[term] + precision[count + k])
        for j in range(count):
            loadings[k, j] = problem.cross[term, terms[j]] / roots[k]
    if levels and count:
        product(loadings.T, loadings, lower)
    for i in range(count):
        row = problem.cross[terms[i]]
        for j in range(i + 1):
            lower[i, j] = (dot(row, problem.cross[terms[j]]) if problem.is_wide else row[terms[j]]) - lower[i, j]
        lower[i, i] += precision[i]
    joint = Joint(terms[: count + levels], precision[: count + levels], lower, loadings, roots)
    return joint, cholesky(lower)


@lean
def whiten(joint: Joint, slopes: Vector) -> None:
    """From a gradient in the terms to that in coordinates where their precision is the identity, in place."""
    dense = len(joint.lower)
    for k in range(len(joint.roots)):
        slopes[dense + k] /= joint.roots[k]
        add_multiple(slopes[:dense], -slopes[dense + k], joint.loadings[k])
    solve_lower(joint.lower, slopes[:dense])


@lean
def colour(joint: Joint, step: Vector) -> None:
    """From a step in those coordinates to one in the terms, in place."""
    dense = len(joint.lower)
    solve_lower_transposed(joint.lower, step[:dense])
    for k in range(len(joint.roots)):
        step[dense + k] = (step[dense + k] - dot(joint.loadings[k], step)) / joint.roots[k]


@lean
def towards_mean(problem: Quadratic, state: State, joint: Joint, out: Vector) -> None:
    """The white step from θ to the joint terms' conditional mean."""
    for k, term in enumerate(joint.terms):
        out[k] = gradient(problem, state, term) - joint.precision[k] * state.theta[term]
    whiten(joint, out)


@lean
def move_terms(problem: Quadratic, state: State, joint: Joint, step: Vector) -> None:
    for k, term in enumerate(joint.terms):
        set_term(problem, state, term, state.theta[term] + step[k], gradient(problem, state, term))
