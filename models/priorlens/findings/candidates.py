"""What the residuals of a fit suggest trying. Each suggestion is only a trial, so these tests are lenient."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood_glm import Observed
from priorlens.distributions.likelihood_normal import normal_log_density
from priorlens.distributions.likelihood_student_t import StudentT
from priorlens.evaluation.dependence_checks import Residuals, repeating_columns, serial_correlation, shared_residuals
from priorlens.evaluation.discarded import by_importance
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Vector

LENIENT_Z = 2.5
FEWEST_GROUPS, MOST_GROUPINGS, NESTED, MOST_LEVELS_A_ROW = 5, 3, 0.9, 0.6
# Scores and prices are whole numbers too. Counts come near zero, or have a variance near their mean.
SMALL_COUNT = 10
# A Student-t would make a spike of a value that more rows have.
MOST_TIED = 0.2
_NAMES_A_UNIT = re.compile(
    r"(?i)(.*[ _.-])?(id|subject|patient|participant|person|respondent|individual|group|cluster)"
)


class Grouping(NamedTuple):
    """A column that may be a group, its rows numbered, its values if it is a number in use, and why it is suspected."""

    column: str
    codes: Indices
    numbers: Vector | None
    why: str


def groupings(fit: Trained, found: Residuals) -> list[Grouping]:
    """Columns within which residuals are shared; and those that may hide that, by the terms that they determine.

    Of columns that divide the rows alike, such as a school's number and its size, the one most like a label is taken.
    """
    columns = {
        name: (codes, numbers)
        for name, codes, numbers in repeating_columns(fit, found.rows)
        if codes.max() + 1 >= FEWEST_GROUPS and not _repeats_by_chance(name, codes, numbers)
    }
    reasons = {
        each.column: "its rows' residuals are alike" for each in shared_residuals(fit, found) if each.column in columns
    }
    leading, some = by_importance(fit)[:50], slice(None, None, -(-len(found.values) // 5000))
    x, owners = found.rows.x[some][:, leading], [fit.encoding.columns[k] for k in fit.encoding.column_of_term[leading]]
    for name, (codes, numbers) in list(columns.items())[:100]:
        if (numbers is not None and np.any(numbers % 1)) or codes.max() > MOST_LEVELS_A_ROW * len(codes):
            continue
        sizes = np.bincount(codes[some])
        within = pd.DataFrame(x).groupby(codes[some]).transform("mean").to_numpy() - x
        nested = np.sum(within**2, axis=0) / max(len(x) - np.count_nonzero(sizes), 1) < (1 - NESTED) * x.var(axis=0)
        # A rare level lies within one group by chance, and a column that is nested whole has no more values.
        others = [owner for owner, holds in zip(owners, nested, strict=True) if holds and owner.name != name]
        others = [
            owner
            for owner in others
            if all(nested[[each is owner for each in owners]]) and 2 * len(owner.levels) <= len(sizes)
        ]
        if others:
            reasons.setdefault(name, f'it determines "{others[0].name}"')
        elif _NAMES_A_UNIT.fullmatch(name):
            reasons.setdefault(name, "its rows are repeated measures")

    def likeness(name: str) -> tuple[bool, bool, float]:
        codes, numbers = columns[name]
        filled = 2.0 if numbers is None else 0.0 if np.any(numbers % 1) else (codes.max() + 1) / (np.ptp(numbers) + 1)
        return bool(_NAMES_A_UNIT.fullmatch(name)), numbers is None, float(filled)

    chosen: dict[str, Grouping] = {}
    for name, why in reasons.items():
        twins = [other for other, (codes, _) in columns.items() if np.array_equal(codes, columns[name][0])]
        chosen.setdefault(best := max(twins, key=likeness), Grouping(best, *columns[best], why))
    return list(chosen.values())[:MOST_GROUPINGS]


def _repeats_by_chance(name: str, codes: Indices, numbers: Vector | None) -> bool:
    """As a measurement does: seldom, with values that are not consecutive, and unevenly."""
    if numbers is None or _NAMES_A_UNIT.fullmatch(name):
        return False
    sizes = np.bincount(codes)
    return bool(sizes.mean() < 4 and len(sizes) < 0.8 * np.ptp(numbers) and np.mean(sizes == 1) > 0.25)


def is_a_measurement(grouping: Grouping, fit: Trained, found: Residuals) -> bool:
    """Whether the target has a clear trend in its values, even if each value has an intercept. A label has none."""
    if grouping.numbers is None:
        return False
    term, rows = fit.terms.index(grouping.column), fit.residual_rows(found.rows)
    partial = rows.y + rows.x[:, term] * fit.coef_draws[:, term].mean()
    sizes = np.bincount(grouping.codes, rows.precisions)
    x, y = (np.bincount(grouping.codes, rows.precisions * each) / sizes for each in (grouping.numbers, partial))
    noise = np.mean(rows.precisions * (partial - y[grouping.codes]) ** 2) / sizes
    weights, share = np.ones(len(x)), 0.0
    for _ in range(5 if np.ptp(y) else 0):  # the variance of the intercepts, by moments
        (xx, xy), (_, yy) = np.cov(x, y, aweights=weights)
        share, off = xy**2 / (xx * yy), y - xy / xx * x
        excess = (off - np.average(off, weights=weights)) ** 2 * len(x) / (len(x) - 2) - noise
        weights = 1 / (noise + max(np.average(excess, weights=weights**2), 1e-6 * yy))
    return bool(fdtrc(1, len(x) - 2, share * (len(x) - 2) / max(1 - share, 1e-12)) < (0.002 if len(x) > 10 else 0.02))


def serial_reason(found: Residuals) -> str:
    """Many wandering terms can fit a wandering target so well that its residuals look independent."""
    if (correlation := serial_correlation(found)) is not None:
        return f"neighbouring rows' residuals have a correlation of {correlation:.2f}".replace("-", "−")
    rows = found.rows
    if found.used > len(rows.y) / 10 and (serial_correlation(Residuals(rows, rows.response, 0.0)) or 0.0) > 0.5:
        return "neighbouring rows' targets are alike"
    return ""


def is_time_rather_than(grouping: Grouping, found: Residuals) -> bool:
    """Where both are suspected. Groups jump at their borders, and otherwise the likelier of the two is taken."""
    squares, at_border = np.diff(found.values) ** 2, np.diff(grouping.codes) != 0
    if 0 < at_border.sum() < len(squares) and squares[~at_border].any():
        ratio = squares[at_border].mean() / squares[~at_border].mean()
        if fdtrc(at_border.sum(), np.sum(~at_border), ratio) < 0.001:
            return False
    rows = found.rows._replace(
        group=grouping.codes, weights=np.ones(len(found.values)), precisions=np.ones(len(found.values))
    )

    def profile_logp(kind: type[Groups | AR1]) -> float:
        values, classes, whitener = kind(rows).stack((found.values - found.values.mean())[:, None])
        workspace = np.empty(classes.max() + 1)
        return float(
            max(
                whitener.precisions(phi, workspace) - len(rows.y) / 2 * np.log(workspace[classes] @ values[:, 0] ** 2)
                for phi in np.linspace(-3, 4, 71).tolist()
            )
        )

    return profile_logp(AR1) > profile_logp(Groups)


def likelihoods_to_try(fit: Trained, found: Residuals) -> dict[str, str]:
    """Each with the reason, and the simplest first. An offset keeps its meaning only under the same link."""
    if fit.settings.likelihood.log_link:
        return {"negative-binomial": "the counts vary more than their mean"} if fit.likelihood == "poisson" else {}
    y, count = found.rows.y, len(found.values)
    level = fit.mean_eta(found.rows)
    z = (found.values - found.values.mean()) / (found.values.std() or 1.0)
    skewed, heavy = np.mean(z**3) > LENIENT_Z * np.sqrt(6 / count), np.mean(z**4) - 3 > LENIENT_Z * np.sqrt(24 / count)
    ranks, of_sizes = pd.DataFrame({"level": level, "size": np.abs(z)}).rank().to_numpy().T - (count + 1) / 2
    grows = of_sizes @ ranks > LENIENT_Z * np.sqrt(count / 12 * (ranks @ ranks))
    lopsided = np.mean(((y - y.mean()) / y.std()) ** 3) > max(1.0, LENIENT_Z * np.sqrt(6 / count))
    signs = {
        "the noise is skewed": skewed,
        "the noise grows with the prediction": grows,
        "Normal intervals reach below zero": y.min() >= 0
        and np.mean(level < 1.645 * fit.unit / np.sqrt(fit.precision)) > 0.05,
        "the target is skewed": lopsided,
    }
    tried: dict[str, str] = {}
    why = next((text for text, holds in signs.items() if holds), "")
    if why and fit.encoding.offset is None:
        is_like_a_count = y.min() <= SMALL_COUNT or 0.3 < fit.unit**2 / y.mean() < 3
        if y.min() >= 0 and not np.any(y % 1) and is_like_a_count:
            tried |= dict.fromkeys(("poisson", "negative-binomial"), f"the target is a count, and {why}")
        if y.min() > 0:
            tried["log-normal"] = why
    if heavy and np.unique(y, return_counts=True)[1].max() <= max(MOST_TIED * count, 3):
        tried["student-t"] = "the noise has heavy tails"
    return tried


def gain_from_tails(found: Residuals) -> float:
    """In log density, were the same residuals Student-t."""
    rows, centred = (
        Observed(found.values, found.rows.weights, np.ones(len(found.values))),
        np.median(found.values, keepdims=True),
    )
    heavy = StudentT().log_density(rows.y, centred, StudentT().guess(rows, centred, 1.0), rows.precisions)
    return float(rows.weights @ (heavy - normal_log_density(rows.y - rows.y.mean(), rows.y.std())))
