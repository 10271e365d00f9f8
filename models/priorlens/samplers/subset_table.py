"""What adding or dropping each term would do to a Ridge fit on a subset, kept up by the sweep operator (Goodnight
1979).

The matrix is AᵀA + I/tau², bordered by Aᵀb and bᵀb. Once it is swept on the subset, flipping term j changes the
penalised RSS by -c_j²/d_j, and multiplies det(I + tau²·A_γA_γᵀ) by |d_j|·tau² or, for a member, by |d_j|/tau². Only its
diagonal d, its border c and the members' rows are stored, so a flip is judged in O(1) and made in O(kp).
"""

from typing import NamedTuple

import numpy as np

from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.jit import compiled, lean, vectorised
from priorlens.numerics.lapack import invert
from priorlens.numerics.linalg import add_multiple, copy, dot, product


class Cross(NamedTuple):
    """RSS(w) = `floor` + ‖`b` - Aw‖², which is `total` at zero. `columns` has a column of A in each row.

    `gram` is AᵀA, or is empty if that is not worth forming. `squares` is its diagonal, and `pull` is Aᵀb.
    """

    columns: Matrix
    b: Vector
    gram: Matrix
    squares: Vector
    pull: Vector
    floor: float
    total: float
    dof: float


class Table(NamedTuple):
    """The first rows of `rows` are those of the first of `terms`. `slot` has each term's row, or -1 if it is no member.

    `slot` is the chain's state, and the rest is room to work in. `rss` holds one number.
    """

    slot: Indices
    terms: Indices
    rows: Matrix
    diagonal: Vector
    border: Vector
    spare: Vector
    rss: Vector


@compiled
def cross_of(columns: Matrix, b: Vector, floor: float, dof: float, with_gram: bool) -> Cross:
    squares = np.empty(len(columns))
    for j in range(len(columns)):
        squares[j] = dot(columns[j], columns[j])
    gram = columns @ columns.T if with_gram else np.empty((0, 0))
    return Cross(columns, b, gram, squares, columns @ b, floor, floor + dot(b, b), dof)


def empty_table(size: int, count: int) -> Table:
    """For this many terms and rows. It has room for as many members as there are rows."""
    slot, room = np.full(size, -1), min(size, count + 1)
    return Table(
        slot,
        np.zeros(size, np.intp),
        np.empty((room, size)),
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(1),
    )


@lean
def list_members(table: Table) -> int:
    """Number them in order. Gives how many there are."""
    size = 0
    for j in range(len(table.slot)):
        if table.slot[j] >= 0:
            table.slot[j], table.terms[size] = size, j
            size += 1
    return size


@compiled
def gathered(matrix: Matrix, terms: Indices) -> Matrix:
    result = np.empty((len(terms), matrix.shape[1]))
    for i in range(len(terms)):
        copy(result[i], matrix[terms[i]])
    return result


@vectorised
def rebuild(data: Cross, table: Table, size: int, scale: float) -> bool:
    """For the members as they are listed. Says whether it could."""
    terms, ridge = table.terms[:size], scale**-2
    diagonal, border = table.diagonal, table.border
    for j in range(len(diagonal)):
        diagonal[j], border[j] = data.squares[j] + ridge, data.pull[j]
    table.rss[0] = data.total
    if size == 0:
        return True
    crosses = gathered(data.gram, terms) if len(data.gram) else gathered(data.columns, terms) @ data.columns.T
    inverse = np.empty((size, size))
    for i in range(size):
        for k in range(size):
            inverse[i, k] = crosses[i, terms[k]] + ridge * (i == k)
    if not invert(inverse):
        return False
    np.dot(inverse, crosses, table.rows[:size])
    for i in range(size):
        row, cross, pull = table.rows[i], crosses[i], data.pull[terms[i]]
        for j in range(len(row)):
            diagonal[j] -= cross[j] * row[j]
            border[j] -= pull * row[j]
    for i in range(size):
        w = 0.0
        for k in range(size):
            table.rows[i, terms[k]] = -inverse[i, k]
            w += inverse[i, k] * data.pull[terms[k]]
        diagonal[terms[i]], border[terms[i]] = -inverse[i, i], w
        table.rss[0] -= w * data.pull[terms[i]]
    return bool(table.rss[0] > 0)


@lean
def flip(data: Cross, table: Table, size: int, term: int) -> int:
    """Gives the new size."""
    slot, terms, rows, diagonal, border, row, rss = table
    entering, pivot, along = slot[term] < 0, diagonal[term], border[term]
    if entering:
        if len(data.gram):
            copy(row, data.gram[term])
        else:
            product(data.columns, data.columns[term], row)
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
