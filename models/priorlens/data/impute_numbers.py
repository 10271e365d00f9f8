"""Conditional mean imputation: a missing number is replaced by its expected value given the row's other terms.

Each numeric term has a Normal model of itself and at most NEIGHBOURS others, fitted by EM (Dempster, Laird and Rubin
1977), and the most incomplete terms also have a Ridge regression of its residuals on every other term. So what is
stored grows as p. The target plays no part in a value: given the imputed values, the mean of y is still linear with
the same coefficients. Its variance is larger by coefficient² times the variance of each missing value, so such rows
get less precision. The same holds for the indicators of a category, whose models impute_categories.py fits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.numerics.gcv import gcv_ridge
from priorlens.numerics.jit import compiled
from priorlens.numerics.threads import blocks, in_threads

NEIGHBOURS, CANDIDATES = 16, 64
# EM converges on this many rows. Each pass over all rows then shrinks its error by about the share missing.
EM_ROWS, PASSES = 5000, 3
MAX_STEPS, TOLERANCE = 200, 1e-4
# With more terms than this, a complete one gets no neighbours: finding them all would cost p².
MOST_TERMS = 2000
MOST_CORRECTED = 64


class Neighbourhood(NamedTuple):
    """A Normal distribution of these terms, in their own units. The first is the one to impute."""

    terms: Indices
    mean: Vector
    precision: Matrix

    def expected(self, x: Matrix, weights: Vector) -> tuple[Matrix, Matrix]:
        """The expected cross-products of [1, x - mean]; and for each row, the first term's mean and variance."""
        size = len(self.terms) + 1
        products, first = np.zeros((size, size)), np.empty((len(x), 2))
        _expect(np.ascontiguousarray(x[:, self.terms] - self.mean), weights, self.precision, products, first)
        return products, first + np.array([self.mean[0], 0.0])

    def guesses(self, x: Matrix) -> Matrix:
        """For each row, the first term's mean and variance. A value imputed far out is less certain than a Normal model
        says: the slopes that led there are estimates, and skewed columns vary more in their tails.
        """
        moments = self.expected(x, np.zeros(len(x)))[1]
        marginal = np.linalg.inv(self.precision)[0, 0]
        distance = (moments[:, 0] - self.mean[0]) ** 2 / np.maximum(marginal - moments[:, 1], 1e-6 * marginal)
        moments[:, 1] *= np.maximum((2 + distance) / 3, 1.0)
        return moments

    def updated(self, products: Matrix) -> "Neighbourhood":
        """The M step. One row's worth of independence keeps it regular when terms are collinear."""
        count, shift = products[0, 0], products[0, 1:] / products[0, 0]
        covariance = products[1:, 1:] / count - np.outer(shift, shift)
        sd = np.sqrt(np.where(np.diag(covariance) > 1e-12 * np.diag(products)[1:] / count, np.diag(covariance), 1.0))
        correlation = covariance / np.outer(sd, sd) * (count / (count + 1))
        np.fill_diagonal(correlation, 1.0)
        return Neighbourhood(self.terms, self.mean + shift, np.linalg.inv(correlation) / np.outer(sd, sd))


class Correction(NamedTuple):
    """Added to a term's local imputation: `slopes`·(x - `centre`), with other missing values at the centre. It leaves
    this `share` of the variance.
    """

    term: int
    centre: Vector
    slopes: Vector
    share: float


class CategoryModel(NamedTuple):
    """The terms of a category's `known` levels, which have these `shares` of its labels, and of its `missing` ones.

    Where the label is missing, the known levels' indicators are (x[`predictors`] - `centre`)·`slopes`: each level's
    probability less its average over such rows. So a missing level's coefficient remains the effect of that average.
    This share of the indicators' variance is left `unexplained`.
    """

    known: Indices
    missing: Indices
    shares: Vector
    predictors: Indices
    centre: Vector
    slopes: Matrix
    unexplained: float

    def missing_rows(self, x: Matrix) -> Indices:
        return np.flatnonzero(np.any(x[:, self.missing] == 1, axis=1))

    def indicators(self, x: Matrix) -> Matrix:
        return np.asarray((x[:, self.predictors] - self.centre) @ self.slopes)


type Imputations = dict[int, tuple[Indices, Vector]]
"""By term, the rows that were imputed and the variance of what was there. A category is under its first known level."""

type Link = Literal["identity", "logit", "log"]


@dataclass(frozen=True)
class Imputer:
    """`effects` has each term's `squared_effect` over the variance of the `noise`, in a pilot fit with this `link`."""

    models: tuple[Neighbourhood, ...]
    corrections: tuple[Correction, ...] = ()
    effects: tuple[float, ...] = ()
    categories: tuple[CategoryModel, ...] = ()
    link: Link = "identity"
    noise: float = 0.0

    def impute(self, x: Matrix) -> Imputations:
        """Overwrite each NaN, and the indicators of the `categories` where the label is missing."""
        missing, done = np.isnan(x), {}
        for model in self.models:
            if len(rows := np.flatnonzero(missing[:, model.terms[0]])):
                done[int(model.terms[0])] = rows, model.guesses(x[rows])
        for term, centre, slopes, share in self.corrections:
            if term in done:
                rows, moments = done[term]
                moments[:, 0] += np.nan_to_num(x[rows] - centre) @ slopes
                moments[:, 1] *= share
        for term, (rows, moments) in done.items():
            x[rows, term] = moments[:, 0]
        imputed = {term: (rows, moments[:, 1]) for term, (rows, moments) in done.items()}
        # Each model reads the other categories' indicators as they were, so none is written until all are known.
        lacking = [category.missing_rows(x) for category in self.categories]
        guesses = [category.indicators(x[rows]) for category, rows in zip(self.categories, lacking, strict=True)]
        for category, rows, guess in zip(self.categories, lacking, guesses, strict=True):
            if len(rows):
                x[np.ix_(rows, category.known)] = guess
                imputed[int(category.known[0])] = rows, np.full(len(rows), category.unexplained)
        return imputed

    def squared_effect(self, term: int, coef: Array) -> Array:
        """What a unit of `Imputations` variance in this term adds to that of eta. The terms are on the last axis."""
        for category in self.categories:
            if category.known[0] == term:
                effects = coef[..., category.known]
                return np.asarray((effects - (effects @ category.shares)[..., None]) ** 2 @ category.shares)
        return coef[..., term] ** 2

    def added_variance(self, imputed: Imputations, count: int) -> Vector:
        """The variance that imputation adds to each of `count` rows' targets, as a multiple of the noise's."""
        added = np.zeros(count)
        if self.effects:
            for term, (rows, variances) in imputed.items():
                added[rows] += self.effects[term] * variances
        return added


type OverParts = Callable[[Callable[[Matrix, Vector], list[Matrix]]], Sequence[list[Matrix]]]
"""Applies a function of x and the weights to each part of the table."""


def fit_numbers(
    x: Matrix, weights: Vector, terms: Indices, usable: Mask, over_parts: OverParts | None = None
) -> Imputer:
    """Fit models of these `terms` on the `usable` ones. `x` is a sample if `over_parts` reaches all the rows."""
    x, weights = x[:EM_ROWS], weights[:EM_ROWS]
    seen = ~np.isnan(x)
    counts = np.maximum(weights @ seen, 1e-300)
    mean = weights @ np.where(seen, x, 0.0) / counts
    z = np.where(seen, x - mean, 0.0)
    sd = np.sqrt(weights @ z**2 / counts)
    varies = sd > 1e-13 * np.abs(mean)
    sd = np.where(varies, sd, 1.0)
    centred = z / sd * (usable & varies)
    z *= np.sqrt(weights)[:, None] / sd * (usable & varies)
    lengths = np.maximum(np.linalg.norm(z, axis=0), 1e-300)

    def of_block(part: slice) -> list[Neighbourhood]:
        searched = [j for j in terms[part] if x.shape[1] <= MOST_TERMS or not seen[:, j].all()]
        likeness = dict(zip(searched, np.abs(z[:, searched].T @ z) / lengths, strict=True))
        models = []
        for j in terms[part]:
            others = neighbours(z, weights, seen[:, j], j, likeness[j]) if j in likeness else []
            chosen = np.array([j, *others], np.intp)
            models.append(_converged(Neighbourhood(chosen, mean[chosen], np.diag(sd[chosen] ** -2.0)), x, weights))
        return models

    models = [model for block in in_threads(of_block, blocks(len(terms), 8)) for model in block]
    incomplete = [k for k, model in enumerate(models) if not seen[:, model.terms[0]].all()]
    if over_parts and incomplete:
        for _ in range(PASSES):
            parts = over_parts(partial(_products, [models[k] for k in incomplete]))
            for k, products in zip(incomplete, zip(*parts, strict=True), strict=True):
                models[k] = models[k].updated(np.sum(products, axis=0))
    if min(x.shape) > MOST_TERMS:
        return Imputer(tuple(models))
    local = [models[k] for k in incomplete if len(models[k].terms) < usable.sum() and counts[terms[k]] > 8]
    local.sort(key=lambda model: seen[:, model.terms[0]].sum())

    def corrected(model: Neighbourhood) -> Correction:
        term = int(model.terms[0])
        rows = np.flatnonzero(seen[:, term])
        hidden, others = x[rows], centred[rows]
        hidden[:, term], others[:, term] = np.nan, 0.0
        missed = x[rows, term] - model.expected(hidden, weights[rows])[1][:, 0]
        ridge = gcv_ridge(others, missed[:, None], weights[rows], weights[rows].sum())
        slopes, left = ridge.slopes[:, 0], float(ridge.noise[0])
        centre = mean + sd * np.average(others, axis=0, weights=weights[rows])
        before = float(np.average(missed**2, weights=weights[rows])) or 1.0
        return Correction(term, centre, slopes / sd, min(left / before, 1.0))

    corrections = in_threads(corrected, local[:MOST_CORRECTED])
    return Imputer(tuple(models), tuple(each for each in corrections if each.slopes.any()))


def _products(models: Sequence[Neighbourhood], x: Matrix, weights: Vector) -> list[Matrix]:
    return [model.expected(x, weights)[0] for model in models]


def neighbours(z: Matrix, weights: Vector, seen: Mask, term: int, likeness: Vector) -> list[int]:
    """Choose a term's predictors: all if they are few, or else by forward selection, with the most alike as proxies."""
    count = float(weights[seen].sum())
    likeness[term], most = 0.0, min(NEIGHBOURS, int(count / 4))
    candidates = np.argsort(-likeness, kind="stable")[: min(CANDIDATES, np.count_nonzero(likeness))]
    if len(candidates) <= most:
        return sorted(candidates.tolist())
    columns, roots = z[np.ix_(seen, [*candidates, term])], np.sqrt(weights[seen])
    gram = columns.T @ columns - np.outer(roots @ columns, roots @ columns) / count
    # The share of variance that the best of so many idle columns would explain (Foster and George 1994).
    by_chance, least = 2 * np.log(len(likeness)) / count, 1e-6 * np.diag(gram)
    chosen: list[int] = []
    proxies = np.flatnonzero(gram[-1, :-1] ** 2 > by_chance * gram[-1, -1] * np.diag(gram)[:-1]).tolist()
    while len(chosen) < most and gram[-1, -1] > least[-1]:
        gains = np.where(np.diag(gram) > least, gram[-1] ** 2 / np.maximum(np.diag(gram), 1e-300), 0.0)[:-1]
        if gains.max() <= by_chance * gram[-1, -1]:
            break
        chosen.append(best := int(gains.argmax()))
        gram = gram - np.outer(gram[best], gram[best]) / gram[best, best]
    return sorted(candidates[list(dict.fromkeys([*chosen, *proxies]))[:most]].tolist())


def _converged(model: Neighbourhood, x: Matrix, weights: Vector) -> Neighbourhood:
    """Run EM until the first term's slopes settle. The complete rows' cross-products are formed once."""
    local, terms = x[:, model.terms], model.terms
    complete = ~np.isnan(local).any(axis=1)
    centred = np.column_stack([np.ones(complete.sum()), local[complete] - model.mean])
    fixed, origin = centred.T * weights[complete] @ centred, model.mean
    rest, shift = local[~complete], np.eye(len(terms) + 1)
    model, last = model._replace(terms=np.arange(len(terms))), np.zeros(len(terms))
    sd = np.diag(model.precision) ** -0.5
    for _ in range(MAX_STEPS):
        shift[1:, 0] = origin - model.mean
        model = model.updated(shift @ fixed @ shift.T + model.expected(rest, weights[~complete])[0])
        slopes = model.precision[0] / model.precision[0, 0] * sd / sd[0]
        if len(rest) == 0 or np.abs(slopes - last).max() < TOLERANCE:
            break
        last = slopes
    return model._replace(terms=terms)


@compiled
def _expect(z: Matrix, weights: Vector, precision: Matrix, products: Matrix, first: Matrix) -> None:
    """The E step. Given the observed part o of a centred row, the missing m are Normal(-P_mm⁻¹ P_mo z_o, P_mm⁻¹)."""
    size = z.shape[1]
    missing, row = np.empty(size, np.intp), np.ones(size + 1)
    inverse, information = np.empty((size, size)), np.empty(size)
    for i in range(len(z)):
        m = 0
        for j in range(size):
            row[j + 1] = 0.0 if np.isnan(z[i, j]) else z[i, j]
            if np.isnan(z[i, j]):
                missing[m], m = j, m + 1
        for a in range(m):
            information[a] = 0.0
            for j in range(size):
                information[a] -= precision[missing[a], j] * row[j + 1]
            for b in range(m):
                inverse[a, b] = precision[missing[a], missing[b]]
        for k in range(m):  # Gauss-Jordan, in place
            pivot, inverse[k, k] = inverse[k, k], 1.0
            for b in range(m):
                inverse[k, b] /= pivot
            for a in range(m):
                if a != k:
                    multiple, inverse[a, k] = inverse[a, k], 0.0
                    for b in range(m):
                        inverse[a, b] -= multiple * inverse[k, b]
        for a in range(m):
            for b in range(m):
                row[missing[a] + 1] += inverse[a, b] * information[b]
                products[missing[a] + 1, missing[b] + 1] += weights[i] * inverse[a, b]
        first[i, 0], first[i, 1] = row[1], inverse[0, 0] if m > 0 and missing[0] == 0 else 0.0
        for a in range(size + 1):
            for b in range(size + 1):
                products[a, b] += weights[i] * row[a] * row[b]
