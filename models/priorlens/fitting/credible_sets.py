"""Credible sets (Wang, Sarkar, Carbonetto and Stephens 2020): correlated terms of which at least one matters."""

import numpy as np
from numpy.typing import NDArray

from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Layout
from priorlens.numerics.factor import Factor

LEVEL = 0.95
LEAST_CORRELATION = 0.5
MOST_TERMS, MOST_CANDIDATES, SELDOM = 30, 500, 0.002


def credible_sets(coef: Matrix, factor: Factor, layout: Layout, column_of_term: Indices) -> tuple[tuple[int, ...], ...]:
    """From the likeliest term down, each set gains the term that covers most of the draws that it lacks.

    Its terms are all correlated with each other, or are levels of one column: any large set of unrelated terms would
    also hold one that matters.
    """
    inclusion = np.count_nonzero(coef, axis=0) / len(coef) * layout.shared
    terms = np.argsort(-inclusion, kind="stable")[
        : min(np.sum(inclusion >= SELDOM), MOST_CANDIDATES + np.sum(inclusion >= LEVEL))
    ]
    root, included = factor.root[:, terms], _as_bits(coef[:, terms] != 0)
    root = root / np.maximum(np.linalg.norm(root, axis=0), 1e-300)
    are_similar = (np.abs(root.T @ root) >= LEAST_CORRELATION) | (column_of_term[terms, None] == column_of_term[terms])
    unused, sets = np.ones(len(terms), dtype=bool), []
    for first in range(len(terms)):
        if not unused[first] or inclusion[terms[first]] < 1 / MOST_TERMS:
            continue
        members, covered, open_to = [first], included[first], unused & are_similar[first]
        lacking = 1 - inclusion[terms[first]]
        while not (found := _is_a_set(inclusion[terms[members]], lacking)) and len(members) < MOST_TERMS:
            candidates = np.flatnonzero(open_to)
            gains = np.bitwise_count(included[candidates] & ~covered).sum(axis=1) / len(coef)
            # No later gain can be larger than it is now.
            if not gains.any() or lacking - np.sort(gains)[len(members) - MOST_TERMS :].sum() > 1 - LEVEL + 1e-9:
                break
            members.append(int(candidates[gains.argmax()]))
            covered, open_to = covered | included[members[-1]], open_to & are_similar[members[-1]]
            lacking -= gains.max()
        if found:
            unused[members] = False
            sets.append(tuple(terms[members].tolist()))
    return tuple(sets)


def _as_bits(included: Mask) -> NDArray[np.uint64]:
    """A row for each term, with 64 draws in each number."""
    return np.ascontiguousarray(np.packbits(np.pad(included, [(0, -len(included) % 64), (0, 0)]).T, axis=1)).view(
        np.uint64
    )


def _is_a_set(inclusion: Vector, lacking: float) -> bool:
    """Among many small effects, a set is covered by chance: as often as if its terms came and went independently."""
    by_chance = float(np.prod(1 - inclusion))
    return lacking <= 1 - LEVEL and (len(inclusion) == 1 or lacking + SELDOM / 2 < by_chance / 2)
