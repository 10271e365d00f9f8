"""Which columns are named, and how the mean of y goes with each.

A column is named if the posterior is sure that it matters, and its effect is still clear under a sandwich variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri
from scipy.stats import false_discovery_control

from priorlens.data.blocks import MANY_LEVELS
from priorlens.data.rows import Rows
from priorlens.findings.jackknife import Regression, Score, by_level, regression_of
from priorlens.findings.wandering import Steps, wandering_steps
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Mask, Vector

# The greatest probability that a named column does not matter, and the greatest mean of those.
LARGEST_DOUBT, FALSE_SHARE = 0.1, 0.05
CLEAR_Z = 3.0
FEWEST_ROWS = 5
# A curve turns if, with this probability, it also goes against its main direction, by this share of it on average.
TURN_PROBABILITY, TURN_SHARE = 0.9, 0.1
# A number's pairs hide its direction if they are so many times the size of its own effect.
PAIR_DOMINATES = 2
GRID = 25
WHY = {
    "rows": "it is not clear once the noise may be unequal, or a few rows may decide it",
    "copies": "it is not clear once identical rows count as one",
    "shared": "it is not clear once the rows of one level of a large category count as one",
    "serial": "it wanders as the target does, and their changes are not clearly related",
    "median": "it moves the typical row one way, but not the mean",
    "others": "it cannot be told from the other columns",
}


class Drivers(NamedTuple):
    """The `named` columns, largest first, each "higher", "lower", "curved" or "differs".

    `effects` has those that are higher or lower, and the clear levels of those that differ. `wrong` is the expected
    share of the named that do not matter. `withheld` has the columns that only the sandwich variance keeps from being
    named, by their key in `WHY`. `probability` has that of each column's mattering, if the prior has exact zeros.
    """

    named: dict[str, str]
    effects: dict[str, str]
    wrong: float
    withheld: dict[str, str]
    probability: dict[str, float]


NONE = Drivers({}, {}, 0.0, {}, {})


def name_drivers(fit: Trained) -> Drivers:
    data, names = fit.training.data, [column.name for column in fit.encoding.columns]
    rows = data.rows if data.in_memory else data.rows.take(np.argsort(data.rows.place))
    if data.in_memory and not fit.is_expandable:
        rows = rows.take(np.sort(np.random.default_rng(fit.training.seed).permutation(len(rows.y))[: fit.rows_at_once]))
    doubts = _doubts(fit)
    regression, passed, withheld = regression_of(fit, rows), {}, {}
    orders = wandering_steps(fit, rows, regression)
    for index in np.flatnonzero(doubts < LARGEST_DOUBT).tolist():
        terms = _terms_that_count(fit, index)
        shape = _shape(fit, rows, regression, index, terms)
        why = _objection(fit, rows, regression, orders, index, terms, shape)
        line = np.arange(len(terms)) == fit.own_terms[index][1].start
        # A line's direction is not fitted, so its test can be the sharper one.
        has_line = len(fit.own_terms[index][0].levels) < 3 and np.any(terms != line)
        if why and has_line and not _objection(fit, rows, regression, orders, index, line, "higher"):
            why, shape = "", _shape(fit, rows, regression, index, line)
        if why:
            withheld[names[index]] = why
        else:
            passed[index] = shape, terms

    surest = sorted(passed, key=doubts.__getitem__)
    surest = surest[: int(np.sum(np.cumsum(doubts[surest]) < FALSE_SHARE * np.arange(1, len(surest) + 1)))]
    largest = sorted(surest, key=lambda index: -regression.size(passed[index][1]))
    named, effects = {names[index]: passed[index][0] for index in largest}, {}
    for index in largest:
        if passed[index][0] in ("higher", "lower"):
            effects[names[index]] = passed[index][0]
        elif passed[index][0] == "differs":
            effects |= _clear_levels(fit, index)
    probability = dict(zip(names, (1 - doubts).tolist(), strict=True)) if fit.settings.prior.sparse else {}
    return Drivers(named, effects, float(doubts[surest].mean()) if surest else 0.0, withheld, probability)


def _labels_of(fit: Trained, index: int) -> Mask:
    """Those of a column's own terms that are indicators: of a level, of a season or of a missing value."""
    column, span = fit.own_terms[index]
    labels = np.zeros(len(fit.terms), dtype=bool)
    labels[span.start + (not column.levels) : span.stop] = True
    if fit.basis is not None:
        labels |= np.array([block.has_levels or block.kind == "season" for block in fit.basis.blocks])[
            fit.basis.block_of_term
        ]
    return labels & fit.terms_of(index, with_pairs=False)


def _terms_that_count(fit: Trained, index: int) -> Mask:
    """A column's terms, with its pairs. Slopes that vary about zero among many levels are noise, and do not count."""
    terms = fit.terms_of(index)
    if fit.basis is not None:
        for place in np.unique(fit.basis.block_of_term[terms]).tolist():
            block = fit.basis.blocks[place]
            if block.columns[1:] == (index,) and block.factors[0].size >= MANY_LEVELS:
                terms[fit.basis.spans[place]] = False
    return terms


def _doubts(fit: Trained) -> Vector:
    """For each column, the probability that all its terms are zero.

    Where a prior has no zeros, the q-value of a Wald test stands for it (Benjamini and Hochberg 1995).
    """
    is_live, doubts = np.ascontiguousarray((fit.coef_draws != 0).T), np.ones(len(fit.encoding.columns))
    is_flat = np.bincount(fit.encoding.column_of_term, ~fit.layout.shared) > 0
    is_tested = is_flat | (not fit.settings.prior.sparse)
    for index in range(len(doubts)):
        if is_tested[index]:
            doubts[index] = _wald_p(fit, index)
        else:
            doubts[index] = 1 - np.mean(is_live[_terms_that_count(fit, index)].any(axis=0))
    if is_tested.any():
        doubts[is_tested] = false_discovery_control(doubts[is_tested])
    return doubts


def _wald_p(fit: Trained, index: int) -> float:
    """The p-value of a column's own terms, or of the differences among its levels, by their posterior's covariance."""
    (column, span), coef = fit.own_terms[index], fit.coef_draws
    draws = np.diff(column.by_level(coef[:, span])) if column.levels else coef[:, span]
    mean, covariance = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
    sd = np.sqrt(covariance.diagonal())
    if not sd.min() > 1e-150:
        return 1.0
    p = float(chdtrc(len(mean), mean / sd @ np.linalg.lstsq(covariance / np.outer(sd, sd), mean / sd)[0]))
    if len(mean) == 1 and span.start in fit.places_of_inputs[fit.layout.priors.places]:
        # Where the data bound it on one side only, the posterior is skewed, and its sd says little of its sign.
        return min(p, float(2 * np.sum(draws * mean <= 0) + 1) / len(draws))
    return p


def _objection(
    fit: Trained, rows: Rows, regression: Regression, orders: list[Steps], index: int, terms: Mask, shape: str
) -> str:
    """The key in `WHY` of what keeps the effect of these terms from being clear, or "".

    If a column's effect is smooth, rows with one value of it may share much else, so that is a grouping too.
    """
    column = _terms_that_count(fit, index)
    groupings = [each for each in regression.groupings if each.column != index]
    if shape != "differs":
        groupings += by_level(rows.x[:, fit.encoding.spans[index].start], index)
    score = regression.score(terms, column, groupings)
    if index in fit.encoding.column_of_term[fit.layout.priors.places]:
        # Its own prior is evidence too. So the posterior is judged, widened by as much as the jackknife finds it should
        # be.
        return "" if -ndtri(_wald_p(fit, index) / 2) > CLEAR_Z * max(score.inflation, 1.0) else score.why
    if not score.z > CLEAR_Z:
        return score.why
    for steps in orders:
        if steps.clock != index and steps.wanders(regression.part(terms), rows.y, score.residuals):
            changes = regression.differenced(steps.earlier, steps.later)
            if not changes.score(terms, column, changes.groupings).z > CLEAR_Z:
                return "serial"
    return "median" if _mean_disagrees(fit, rows, score) else ""


def _mean_disagrees(fit: Trained, rows: Rows, score: Score) -> bool:
    """A log-normal or a Student-t follows the typical row. Does the mean clearly move less, and perhaps not at all?"""
    likelihood = fit.settings.likelihood
    if likelihood.width_parameter is None or (likelihood.convex and not likelihood.log_link) or fit.ordered:
        return False
    working, weights = fit.residual_rows(rows), rows.weights * rows.precisions
    roots = np.sqrt(working.weights * working.precisions)
    residuals = rows.y - fit.mean_eta(rows)
    if likelihood.log_link:
        residuals = np.exp(np.minimum(score.residuals / roots, 50.0))
        residuals /= np.average(residuals, weights=weights)
    left = score.left / roots - np.average(score.left / roots, weights=weights)
    scores = weights * left * (residuals - np.average(residuals, weights=weights)) / (weights @ left**2)
    change, se = scores.sum(), np.linalg.norm(scores)
    return bool(change < -2 * se and 1 + change < se)


def _shape(fit: Trained, rows: Rows, regression: Regression, index: int, terms: Mask) -> str:
    """A column "differs" if its levels or pairs matter most. It is "higher" or "lower" only if that is sure."""
    column, start = fit.encoding.columns[index], fit.encoding.spans[index].start
    if column.levels or column.category:
        return "differs"
    main = fit.terms_of(index, with_pairs=False)
    smooth = main & ~_labels_of(fit, index)
    if regression.size(terms & ~main) > PAIR_DOMINATES * regression.size(main):
        return "differs"
    if regression.size(main & ~smooth) > regression.size(smooth):
        correlation = np.corrcoef(regression.part(main), rows.x[:, start])[0, 1]
        if correlation**2 < 0.5:
            return "differs"
        return "higher" if correlation > 0 else "lower"
    x = np.repeat(rows.x[:1], GRID, axis=0)
    x[:, start] = np.quantile(rows.x[:, start], np.linspace(0.01, 0.99, GRID))
    if x[0, start] == x[-1, start]:
        x[[0, -1], start] = rows.x[:, start].min(), rows.x[:, start].max()
    curves = fit.expand(x).columns(smooth).times(fit.coef_draws[:, smooth])
    mean = curves.mean(axis=1)
    changes = np.triu(mean - mean[:, None])
    rise, fall = (curves[np.argmax(each) % GRID] - curves[np.argmax(each) // GRID] for each in (changes, -changes))
    lesser, greater = sorted([rise, -fall], key=np.mean)
    if np.mean(lesser > 0) > TURN_PROBABILITY and lesser.mean() > TURN_SHARE * greater.mean():
        return "curved"
    rises = np.mean(np.linspace(-1, 1, GRID) @ curves > 0)
    if max(rises, 1 - rises) > TURN_PROBABILITY:
        return "higher" if rises > 0.5 else "lower"
    return "differs" if regression.size(terms & ~main) > regression.size(main) else "curved"


def _clear_levels(fit: Trained, index: int) -> dict[str, str]:
    """Those of its levels, or its missing indicator, that have enough rows and clearly differ from the average row."""
    column, span = fit.own_terms[index]
    terms = np.arange(span.start, span.stop)
    if column.levels:
        terms = terms[column.rows_by_level(fit.count)[column.indicated] > FEWEST_ROWS - 1e-6]
    else:
        terms = terms[1:]
    draws = fit.effect_draws(terms)
    mean = draws.mean(axis=0)
    is_clear = np.abs(mean) > (1 if len(column.levels) == 2 else CLEAR_Z) * draws.std(axis=0)
    order = np.argsort(-np.abs(mean))
    return {fit.terms[terms[k]]: "higher" if mean[k] > 0 else "lower" for k in order[is_clear[order]]}
