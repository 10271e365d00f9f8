"""Forward selection."""

import numpy as np

from priorlens.numerics.problem import Problem


def forward_search(problem: Problem, most: int) -> list[int]:
    """Terms in the order that most reduces the RSS."""
    left, columns = problem.b.copy(), problem.a.copy()
    order: list[int] = []
    while len(order) < most:
        squares = np.einsum("ij,ij->j", columns, columns)
        usable = squares > 1e-12 * problem.column_norms**2
        if not usable.any():
            break
        order.append(int(np.argmax(np.where(usable, (left @ columns) ** 2 / np.where(usable, squares, 1.0), -1.0))))
        direction = columns[:, order[-1]] / np.sqrt(squares[order[-1]])
        left -= direction * (direction @ left)
        columns -= np.outer(direction, direction @ columns)
    return order
