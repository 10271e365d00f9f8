"""Numeric columns that are exact linear functions of each other, so that none can change with the others held equal."""

import numpy as np
import scipy.linalg

from priorlens.fitting.training import Trained
from priorlens.wording import number

MOST_TERMS, MOST_IN_ONE = 1000, 8


def exact_relations(fit: Trained) -> list[tuple[list[str], str]]:
    """The columns of each, and its equation. With as many columns as rows, none is more than chance."""
    factor, terms = fit.training.data.factor, fit.encoding.numeric_terms
    terms = terms[[not fit.encoding.columns[k].category for k in fit.encoding.column_of_term[terms]]]
    terms = terms[~factor.constant[terms]]
    if not 1 < len(terms) <= min(MOST_TERMS, factor.distinct - 3):
        return []
    upper, order = scipy.linalg.qr(factor.root[:, terms] / factor.sd[terms], mode="r", pivoting=True)
    rank, terms = int(np.sum(np.abs(upper.diagonal()) > 1e-7 * abs(upper[0, 0]))), terms[order]
    found = []
    for k in range(rank, len(terms)):
        weights = np.append(scipy.linalg.solve_triangular(upper[:rank, :rank], upper[:rank, k]), -1.0)
        involved = np.append(terms[:rank], terms[k])[np.abs(weights) > 1e-5]
        if len(involved) <= MOST_IN_ONE:
            weights, involved = (
                (weights[np.abs(weights) > 1e-5] / factor.sd[involved])[np.argsort(involved)],
                np.sort(involved),
            )
            # A sum is the one whose sign no other has; and otherwise the last column is taken to be derived.
            alone = np.where(weights > 0, np.sum(weights > 0), np.sum(weights < 0)) == 1
            left = int(np.flatnonzero(alone | ~alone.any())[-1])
            weights, names = -weights / weights[left], [fit.encoding.terms[term] for term in involved]
            parts = [
                _signed(weight, name) for j, (weight, name) in enumerate(zip(weights, names, strict=True)) if j != left
            ]
            if abs(constant := -weights @ factor.mean[involved]) > 1e-6 * (
                np.abs(weights) @ (factor.sd + np.abs(factor.mean))[involved]
            ):
                parts.append(f"{'+' if constant > 0 else '−'} {number(abs(constant))}")
            found.append((names, f"{names[left]} = {' '.join(parts).removeprefix('+ ')}"))
    return found


def _signed(weight: float, name: str) -> str:
    return f"{'+' if weight > 0 else '−'} {'' if abs(abs(weight) - 1) < 1e-5 else number(abs(weight)) + '·'}{name}"
