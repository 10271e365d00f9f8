"""What flipping each of some terms would do to a Ridge fit on a subset, by the sweep operator (Goodnight 1979).

The matrix is AᵀA + I/tau², bordered by Aᵀb and bᵀb. Once it is swept on the subset, flipping term j changes the
penalised RSS by -c_j²/d_j, and multiplies det(I + tau²·A_γA_γᵀ) by |d_j|·tau² or, for a member, by |d_j|/tau². Only its
diagonal d, its border c and the members' rows are stored, so a flip is judged in O(1) and made in O(k) for each term.
"""

from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import invert
from priorlens.numerics.linalg import add_multiple, copy, dot, gathered, product


class Cross(NamedTuple):
    """RSS(w) = `rss_offset` + ‖`b` - Aw‖², which is `total` at zero. `columns` has a column of A in each row.

    `gram` is AᵀA, or is empty if that is not worth forming. `squares` is its diagonal, and `xty` is Aᵀb.
    """

    columns: Matrix
    b: Vector
    gram: Matrix
    squares: Vector
    xty: Vector
    rss_offset: float
    total: float
    dof: float


class Subset(NamedTuple):
    """A chain's state: `slot` is -1 for a term that is no member. `terms` is workspace for listing the members.

    In each sweep, a term is offered a flip with its `chance`.
    """

    slot: Indices
    terms: Indices
    chance: Vector


class Tableau(NamedTuple):
    """Of the terms that are `offered`, which it numbers by their place among those.

    The first rows of `rows` are those of the first of `terms`. `slot` has each term's row, or -1 if it is no member.
    `spare` is workspace, and `rss` holds one number.
    """

    offered: Indices
    slot: Indices
    terms: Indices
    rows: Matrix
    diagonal: Vector
    border: Vector
    spare: Vector
    rss: Vector


@compiled
def cross_of(columns: Matrix, b: Vector, rss_offset: float, dof: float, with_gram: bool) -> Cross:
    size = len(columns) if with_gram else 0
    gram, squares, xty = np.empty((size, size)), np.empty(len(columns)), np.empty(len(columns))
    for j in range(len(columns)):
        squares[j], xty[j] = dot(columns[j], columns[j]), dot(columns[j], b)
    if with_gram:
        product(columns, columns.T, gram)
    return Cross(columns, b, gram, squares, xty, rss_offset, rss_offset + dot(b, b), dof)


@lean
def list_members(subset: Subset | Tableau) -> int:
    """Number them in order. Gives how many there are."""
    slot, terms, size = subset.slot, subset.terms, 0
    for j in range(len(slot)):
        if slot[j] >= 0:
            slot[j], terms[size] = size, j
            size += 1
    return size


@compiled
def offer(rng: np.random.Generator, subset: Subset, capacity: int) -> Tableau:
    """Every member, and each other term with its chance. Given those, a member's odds are multiplied by 1/chance."""
    slot = subset.slot
    chance = subset.chance
    offered = np.empty(len(subset.slot), np.intp)
    count = 0
    for j in range(len(slot)):
        offered[count] = j
        count += chance[j] >= 1 or (rng.random() < chance[j]) | (slot[j] >= 0)
    numbers = np.empty((2, count), np.intp)
    work = np.empty((min(capacity, count) + 4, max(count, 1)))
    for j in range(count):
        numbers[0, j] = slot[offered[j]]
    return Tableau(offered[:count], numbers[0], numbers[1], work[4:], work[0], work[1], work[2], work[3, :1])


@lean
def _products(data: Cross, term: int, offered: Indices, out: Vector) -> None:
    """Write the inner product of this term's column with each of those offered."""
    if len(data.gram):
        row = data.gram[term]
        for j in range(len(offered)):
            out[j] = row[np.uintp(offered[j])]
    elif len(offered) == len(data.columns):
        product(data.columns, data.columns[term], out)
    else:
        for j in range(len(offered)):
            out[j] = dot(data.columns[offered[j]], data.columns[term])


@vectorised
def rebuild(data: Cross, tableau: Tableau, size: int, scale: float) -> bool:
    """Sweep the tableau afresh on its first `size` terms. Says whether their matrix could be inverted."""
    offered, terms, ridge = tableau.offered, tableau.terms[:size], scale**-2
    diagonal, border, xty = tableau.diagonal, tableau.border, tableau.spare
    for j in range(len(offered)):
        diagonal[j] = data.squares[offered[j]] + ridge
        border[j] = xty[j] = data.xty[offered[j]]
    tableau.rss[0] = data.total
    if size == 0:
        return True
    crosses = np.empty((size, len(offered)))
    if len(data.gram):
        for i in range(size):
            _products(data, offered[terms[i]], offered, crosses[i])
    else:
        columns = gathered(data.columns, offered)
        product(gathered(columns, terms), columns.T, crosses)
    inverse = np.empty((size, size))
    for i in range(size):
        for k in range(size):
            inverse[i, k] = crosses[i, terms[k]] + ridge * (i == k)
    if not invert(inverse):
        return False
    product(inverse, crosses, tableau.rows[:size])
    for i in range(size):
        row, cross, along = tableau.rows[i], crosses[i], xty[terms[i]]
        for j in range(len(row)):
            diagonal[j] -= cross[j] * row[j]
            border[j] -= along * row[j]
    for i in range(size):
        w = 0.0
        for k in range(size):
            tableau.rows[i, terms[k]] = -inverse[i, k]
            w += inverse[i, k] * xty[terms[k]]
        diagonal[terms[i]], border[terms[i]] = -inverse[i, i], w
        tableau.rss[0] -= w * xty[terms[i]]
    return bool(tableau.rss[0] > 0)


@lean
def flip(data: Cross, tableau: Tableau, size: int, term: int) -> int:
    """Gives the new size."""
    offered, slot, terms, rows, diagonal, border, row, rss = tableau
    entering, pivot, along = slot[term] < 0, diagonal[term], border[term]
    if entering:
        _products(data, offered[term], offered, row)
        for i in range(size):
            rows[size, i] = row[terms[i]]
        for i in range(size):
            add_multiple(row, -rows[size, i], rows[i])
        for i in range(size):
            row[terms[i]] = rows[i, term]
    else:
        size -= 1
        copy(row, rows[slot[term]])
        copy(rows[slot[term]], rows[size])
        terms[slot[term]], slot[terms[size]] = terms[size], slot[term]
        slot[term] = -1
    sign = 1.0 if entering else -1.0
    for i in range(size):
        multiple = rows[i, term] / pivot
        add_multiple(rows[i], -multiple, row)
        rows[i, term] = sign * multiple
    _update(diagonal, border, row, pivot, along)
    diagonal[term], border[term] = -1 / pivot, sign * along / pivot
    rss[0] -= along * along / pivot
    if not entering:
        return size
    for j in range(len(row)):
        rows[size, j] = row[j] / pivot
    rows[size, term], terms[size], slot[term] = -1 / pivot, term, size
    return size + 1


@vectorised
def _update(diagonal: Vector, border: Vector, row: Vector, pivot: float, along: float) -> None:
    inverse = 1 / pivot
    for j in range(len(row)):
        diagonal[j] -= row[j] * row[j] * inverse
        border[j] -= row[j] * along * inverse
