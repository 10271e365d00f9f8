"""Which effects may be named: those with a small local false sign rate, and none that a failed check undermines.

A term's local false sign rate, or lfsr, is the posterior probability that its sign is wrong or that it is zero
(Stephens 2017). Its mean over the named terms is the expected share of them that are wrong.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from priorlens.data.rows import Rows
from priorlens.distributions.dependence_groups import Pooling
from priorlens.evaluation.dependence_checks import Residuals
from priorlens.evaluation.discarded import effect_units
from priorlens.evaluation.model_checks import ModelCheck
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Mask, Matrix, Vector

# Among the named effects.
MEAN_LFSR, LARGEST_LFSR = 0.05, 0.25
FEWEST_ROWS = 5
# Where a check has failed, an effect must be this many standard errors from zero once they allow for the fault.
ROBUST_Z = 3.0
# Dependent rows are worth few independent ones, so the allowance for them is itself uncertain.
DEPENDENT_Z = 4.0
# Residuals that are more correlated than this may be those of a random walk.
WANDERING = 0.7
WHY = {
    "rows": "a few rows decide",
    "shared": "it is not clear once like rows count as fewer",
    "serial": "it is not clear once neighbouring rows count as fewer",
    "spread": "it is not clear once the noise may be unequal",
    "dispersion": "it is not clear once the counts' true variance is allowed for",
    "weights": "it is not clear once a row's weight or trials no longer count as independent rows",
    "copies": "it is not clear once identical rows count as one",
    "between": "it holds between groups of rows, but not within them",
    "median": "it moves the median one way, and the mean the other",
    "curve": "it turns within the range of the data",
}


class Effects(NamedTuple):
    """Terms, largest first, as "higher" or "lower"; the expected share of those that are not so; and the terms that
    would have been named but for a fault, by its key in `WHY`.
    """

    named: dict[str, str]
    wrong: float
    withheld: dict[str, str]


def name_effects(fit: Trained, check: ModelCheck | None) -> Effects:
    table = fit.effects()
    terms = np.flatnonzero(table["mean"].abs() > 0.5 * table["sd"])
    draws = fit.effect_draws(terms)
    signs = np.sign(draws.mean(axis=0))
    lfsr = np.mean(draws * signs <= _as_good_as_zero(fit, terms, draws), axis=0)
    kept = lfsr < LARGEST_LFSR
    terms, draws, signs, lfsr = terms[kept], draws[:, kept], signs[kept], lfsr[kept]
    faults = _faults(fit, check, terms, draws)

    def within_false_sign_rate(allowed: Indices) -> Indices:
        order = allowed[np.argsort(lfsr[allowed], kind="stable")]
        return np.asarray(order[np.cumsum(lfsr[order]) < MEAN_LFSR * np.arange(1, len(order) + 1)])

    def by_size(chosen: Indices) -> list[int]:
        return sorted(chosen.tolist(), key=lambda k: -abs(draws[:, k].mean()) * effect_units(fit)[terms[k]])

    named, but_for = within_false_sign_rate(np.flatnonzero(faults == "")), within_false_sign_rate(np.arange(len(terms)))
    return Effects(
        {fit.terms[terms[k]]: "higher" if signs[k] > 0 else "lower" for k in by_size(named)},
        float(lfsr[named].mean()) if len(named) else 0.0,
        {fit.terms[terms[k]]: faults[k] for k in by_size(but_for) if faults[k]},
    )


def _as_good_as_zero(fit: Trained, terms: Indices, draws: Matrix) -> Vector:
    """A prior without exact zeros gives a term that does not matter small values, of either sign. So under it, what is
    within a standard error of zero counts as zero. So it does for a level, which another level's effect moves.
    """
    design = fit.training.model.quadratic(fit.posterior.mean)
    lengths = np.linalg.norm(design.factor.root[:, terms], axis=0)
    shares = np.zeros(len(fit.terms))
    for column, span in fit.encoding.categories:
        shares[span] = np.array(column.shares)[column.indicated]
    se = fit.unit * (1 - shares[terms]) / np.where(lengths > 0, lengths, np.inf)
    has_zeros = fit.settings.prior.sparse & fit.layout.penalised[terms]
    return np.where(has_zeros, se * (shares[terms] > 0), np.maximum(se, draws.std(axis=0)))


def _faults(fit: Trained, check: ModelCheck | None, terms: Indices, draws: Matrix) -> np.ndarray:
    """For each term, the key of what undermines it, or ""."""
    faults, factor = np.full(len(terms), "", dtype=object), fit.training.data.factor
    # A term with two values has a variance from which the count of the rarer follows.
    ranges = (factor.highest - factor.lowest)[terms]
    rarer = (
        factor.count * np.minimum((factor.mean - factor.lowest)[terms], (factor.highest - factor.mean)[terms]) / ranges
    )
    is_binary = np.isclose(factor.sd[terms] ** 2, rarer / factor.count * (1 - rarer / factor.count) * ranges**2)
    faults[is_binary & (rarer < min(FEWEST_ROWS, factor.count / 4) - 1e-6)] = "rows"
    for column, span in fit.encoding.categories:  # whose indicators are not binary if their missing values were imputed
        rare = span.start + np.flatnonzero(
            column.rows_by_level(fit.count)[column.indicated] < min(FEWEST_ROWS, fit.count / 4) - 1e-6
        )
        faults[np.isin(terms, rare)] = "rows"
    faults[_owed_to_rare_levels(fit, terms, draws)] = "rows"
    if check is None or len(terms) == 0:
        return faults
    rows, residuals, _ = check.residuals
    x = rows.x[:, terms] - rows.x[:, terms].mean(axis=0)
    if (dependence := fit.training.model.dependence) is not None:
        x = type(dependence)(rows).whiten(x, fit.training.model.parameters)
    x /= np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    if 4 * len(terms) < len(x):  # each effect is estimated from what the others do not explain of its term
        x = x @ np.linalg.inv(x.T @ x + 1e-2 * np.eye(len(terms)))
        x /= np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    included = np.where(draws != 0, draws, np.nan)
    z = np.abs(np.nanmean(included, axis=0)) / np.maximum(np.nanstd(included, axis=0), 1e-300)
    for key, inflation in _inflations(fit, check, x, residuals).items():
        needed = (DEPENDENT_Z if key in ("shared", "serial") else ROBUST_Z) * np.sqrt(np.maximum(inflation, 1.0))
        faults[(faults == "") & (inflation > 1.2) & (z < needed)] = key
    faults[(faults == "") & _only_between(fit, terms, draws.mean(axis=0), rows)] = "between"
    if rows.log_shift is not None:
        faults[(faults == "") & _mean_differs(rows.x[:, terms], draws.mean(axis=0), residuals)] = "median"
    if "curve" in check.problems and fit.likelihood != "logistic" and dependence is None:
        faults[(faults == "") & _turns(fit, terms, draws.mean(axis=0), check)] = "curve"
    faults[pd.Index(fit.terms)[terms].isin(check.deciding)] = "rows"
    return faults


def _owed_to_rare_levels(fit: Trained, terms: Indices, draws: Matrix) -> Mask:
    """A rare level that is far out moves the average row, from which all the others are measured."""
    owed = np.zeros(len(terms), dtype=bool)
    for column, span in fit.encoding.categories:
        shares, own = np.array(column.shares), (span.start <= terms) & (terms < span.stop)
        common = np.where(column.rows_by_level(fit.count) > FEWEST_ROWS - 1e-6, shares, 0.0)
        if own.any() and len(shares) > 2 and common.any() and not common.all():
            moved = column.by_level(fit.coef_draws[:, span]) @ (common / common.sum() - shares)
            without = (draws[:, own] - moved[:, None]) * np.sign(draws[:, own].mean(axis=0))
            owed[own] = without.mean(axis=0) < np.abs(draws[:, own].mean(axis=0)) / 2
    return owed


def _inflations(fit: Trained, check: ModelCheck, x: Matrix, residuals: Vector) -> dict[str, Vector]:
    """By each fault, the true variance of xᵀ·noise over the model's. The columns of x have unit length."""
    found, count = {}, len(residuals)
    if check.clusters:
        pairs = zip(check.clusters, check.shared.values(), strict=True)
        found["shared"] = np.max(
            [
                1 + alike * (np.sum(pd.DataFrame(x).groupby(codes).sum().to_numpy() ** 2, axis=0) - 1)
                for codes, alike in pairs
            ],
            axis=0,
        )
    if (copies := fit.training.data.copies) is not None and fit.training.model.dependence is None:
        repeats = np.bincount(copies)[copies]
        found["copies"] = np.full(x.shape[1], repeats.mean())
    if fit.training.data.has_weights:
        found["weights"] = _inflation_by_weights(fit, check.residuals, x)
    if check.serial is not None:
        lags = np.arange(1, max(count // 5, 2))
        spectra = (
            np.abs(np.fft.rfft(np.column_stack([residuals / np.linalg.norm(residuals), x]), 2 * count, axis=0)) ** 2
        )
        correlations = np.fft.irfft(spectra, axis=0)[lags]
        # Weak correlation may last far longer than AR(1) noise would let it.
        # Fitting takes some of it out of the residuals, and most of all where it is strong.
        rho = min(max(check.serial, correlations[0, 0]) + (4 + 2 * len(x.T)) / count * (check.serial > 0), 1.0)
        noises = (rho**lags, correlations[:, 0] * (1 - lags / len(lags) / 2))
        found["serial"] = np.max([1 + 2 * each @ correlations[:, 1:] for each in noises], axis=0)
        if rho > WANDERING:
            of_walk = (
                np.mean(np.diff(residuals) ** 2) / np.mean(residuals**2) * np.sum(np.cumsum(x, axis=0) ** 2, axis=0)
            )
            found["serial"] = np.maximum(found["serial"], of_walk)
    if "spread" in check.problems:
        found["spread"] = residuals**2 @ x**2 / np.mean(residuals**2)
    if "dispersion" in check.problems and "weights" not in found:
        working = fit.residual_rows(check.residuals.rows)
        found["dispersion"] = residuals**2 @ x**2 / (working.precisions @ x**2)
    return found


def _inflation_by_weights(fit: Trained, found: Residuals, x: Matrix) -> Vector:
    """The sandwich variance over the model's, with the rows that have the same terms as one cluster.

    A frequency table, which has a row for each outcome of each such cluster, is taken at its word.
    """
    rows, working = found.rows, fit.residual_rows(found.rows)
    data, weights = fit.training.data, rows.weights
    if data.in_memory:  # a row's count may have been spread over copies of it, of which these rows have only the first
        weights = np.bincount(data.rows.place, data.rows.weights)[rows.place]
    pattern = np.unique(np.column_stack([rows.x, rows.group]), axis=0, return_inverse=True)[1]
    if fit.settings.likelihood.discrete and data.weights.are_counts and fit.encoding.trials is None:
        outcomes = len(np.unique(np.column_stack([pattern, rows.y]), axis=0))
        if outcomes == data.account.rows_used and np.mean(np.bincount(pattern)[pattern] > 1) > 0.5:
            return np.ones(x.shape[1])
    scores = pd.DataFrame(x * (weights * found.values)[:, None]).groupby(pattern).sum().to_numpy()
    expected = fit.unit**2 * (weights * working.precisions / rows.precisions) @ x**2
    freedom = max(1 - (found.used + 1) / len(scores), 0.5)
    return np.asarray(np.sum(scores**2, axis=0) / freedom / np.maximum(expected, 1e-300))


def _mean_differs(x: Matrix, slopes: Vector, residuals: Vector) -> Mask:
    """The log of a log-normal's mean is eta plus half the variance, which may clearly move with the term too."""
    x, halves = x - x.mean(axis=0), (residuals**2 - np.mean(residuals**2)) / 2
    squares = np.maximum(np.sum(x**2, axis=0), 1e-300)
    more, se = halves @ x / squares, np.sqrt(halves**2 @ x**2) / squares
    return np.asarray((np.abs(more) > ROBUST_Z * se) & ((slopes + more) * np.sign(slopes) < se))


def _only_between(fit: Trained, terms: Indices, slopes: Vector, rows: Rows) -> Mask:
    """Whether the slope within groups, or the levels of a large category, is clearly less, and not clear itself.

    A prior that shrinks their intercepts hands what sets the groups apart to any term that differs between them.
    """
    working, lacking = fit.residual_rows(rows), np.zeros(len(terms), dtype=bool)
    weights, residuals = working.precisions, working.y
    groupings = [rows.group] * bool(fit.group) + [
        (rows.x[:, span] == 1) @ np.arange(1.0, span.stop - span.start + 1)
        for column, span in fit.encoding.categories
        if len(column.levels) >= FEWEST_ROWS
    ]
    is_level = np.array([bool(fit.encoding.columns[k].levels) for k in fit.encoding.column_of_term[terms]])
    for labels in groupings:
        pooling = Pooling(codes := pd.factorize(labels)[0], weights)
        x, left = (each - pooling.means(each)[codes] for each in (rows.x[:, terms], residuals))
        squares = np.maximum(weights @ x**2, 1e-300)
        change, dof = (weights * left) @ x / squares, len(codes) - codes.max() - 2
        noise = np.maximum(weights @ left**2 - change**2 * squares, 0.0) / max(dof, 1)
        se, varies = np.sqrt(noise / squares), squares > 1e-6 * weights.sum() * fit.term_sd[terms] ** 2
        less, within = -change * np.sign(slopes), (slopes + change) * np.sign(slopes)
        lacking |= varies & ~is_level & (dof > 5) & (less > ROBUST_Z * se) & (within < 2 * se)
    return lacking


def _turns(fit: Trained, terms: Indices, slopes: Vector, check: ModelCheck) -> Mask:
    """Whether, with a clear square added, the slope has the other sign in over a quarter of the rows."""
    turns = np.zeros(len(terms), dtype=bool)
    rows = fit.residual_rows(check.residuals.rows)
    roots = np.sqrt(rows.precisions)
    residuals = roots * rows.y
    for k, term in enumerate(terms):
        if len(np.unique(x := rows.x[:, term])) > 3:
            powers = np.vander((x - x.mean()) / x.std(), 3)
            solve = np.linalg.pinv(roots[:, None] * powers)
            square, line, _ = solve @ residuals
            local = slopes[k] * x.std() + line + 2 * square * powers[:, 1]
            turns[k] = (
                abs(square) > ROBUST_Z * np.linalg.norm(solve[0] * residuals) and np.mean(local * slopes[k] < 0) > 0.25
            )
    return turns
