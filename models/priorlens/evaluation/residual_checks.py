"""Tests of the held-out residuals: their variance and shape, whether the mean curves, and calibration.

Each gives a sentence if its fault is both improbable under the model and large enough to matter, and otherwise "".
"""

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, logit, ndtr, ndtri

from priorlens.data.rows import Rows
from priorlens.evaluation.dependence_checks import SURPRISE, Residuals
from priorlens.evaluation.discarded import columns_by_importance
from priorlens.evaluation.held_out import HeldOut
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.wording import number, percent

COLUMNS_TRIED = 100
PREDICTION = "the prediction"
SIMULATIONS = 2000


def noise_problems(
    fit: Trained, scores: HeldOut, whitened: Residuals | None, odd: Indices, rng: np.random.Generator
) -> dict[str, str]:
    """Test a fit to numbers or counts, on its `whitened` residuals if it has any.

    The rows at the `odd` places are left out of the tests of spread and curve.
    """
    likelihood, rows, predicted = fit.settings.likelihood, scores.rows, scores.scores["posterior"]
    if len(np.unique(rows.y)) == 2 and not likelihood.discrete:
        return {
            "binary": f"{fit.target} takes only two values, so its noise cannot be Normal and prediction intervals "
            "mean little. The logistic likelihood suits it."
        }
    level = predicted["mean"].to_numpy()
    if whitened is not None:
        rows, residual = whitened.rows, whitened.values
        level = fit.mean_eta(rows)
    elif "sd" in predicted:  # divided by its interval's width, each residual has the same spread under the model
        residual = (predicted["residual"] / predicted["width"]).to_numpy()
    else:  # randomised quantile residuals (Dunn and Smyth 1996)
        residual = ndtri(predicted["pit"].to_numpy().clip(1e-12, 1 - 1e-12))
        level = np.log(np.maximum(level, 1e-300)) if likelihood.ratio else level
    dispersion = _dispersion(fit, residual) if likelihood.discrete else ""
    residual = (residual - residual.mean()) / residual.std()
    usual = ~np.isin(rows.place, odd)
    against = _covariates(fit, rows.take(usual), level[usual])
    return {
        "dispersion": dispersion,
        "shape": "" if dispersion else _shape(fit, residual, rng),
        "spread": _spread(residual[usual], against),
        "curve": _curve(residual[usual], against),
    }


def probability_problems(fit: Trained, rows: Rows, predicted: pd.DataFrame) -> dict[str, str]:
    """Test a logistic fit."""
    p = predicted["mean"].to_numpy()
    inside = p.clip(1e-9, 1 - 1e-9)
    return {
        "calibration": _calibration(rows.y, p, rows.weights),
        "dispersion": _dispersion_of_trials(rows, predicted),
        "curve": _curve(predicted["residual"].to_numpy(), _covariates(fit, rows, logit(inside)), inside),
    }


def _covariates(fit: Trained, rows: Rows, prediction: Vector) -> dict[str, Vector]:
    """What residuals are tested against: the prediction, and the columns with the largest effects.

    A category of many levels stands there as its levels' effects.
    """
    found, coef = {PREDICTION: prediction}, fit.posterior.mean.coef[0]
    for index in columns_by_importance(fit)[:COLUMNS_TRIED]:
        column, x = fit.encoding.columns[index], rows.x[:, fit.encoding.spans[index]]
        if len(column.levels) > 2:
            found[f"the effect of {column.name}"] = x @ coef[fit.own_terms[index][1]]
        elif not column.category:
            found[column.terms[0]] = x[:, 0]
    return found


def _dispersion(fit: Trained, scores: Vector) -> str:
    """Under the model, the Normal scores of the held-out counts have a variance of 1."""
    total, count = float(scores @ scores), len(scores)
    # Without a fold the posterior is vaguer, so a little less is expected.
    if total > 1.25 * count and chdtrc(count, total) < SURPRISE / 2:
        way_out = "" if fit.settings.likelihood.parameters else " The negative binomial allows for that."
        return (
            f"The counts are clearly overdispersed: they vary at least {total / count:.1f} times as much as the "
            f"{fit.settings.likelihood.fit_name} likelihood allows, so every interval is too narrow.{way_out}"
        )
    if total < 0.6 * count and chdtr(count, total) < SURPRISE / 2 and count > 5 * len(fit.encoding.terms):
        share = percent(total / count)
        return f"The counts vary only {share} as much as the likelihood expects, so intervals are too wide."
    return ""


def _dispersion_of_trials(rows: Rows, predicted: pd.DataFrame) -> str:
    """Pearson's statistic of the held-out shares of successes, against a chi-square with its mean and variance."""
    judged = rows.trials > 1
    if not np.any(rows.y % 1):
        return ""
    y, trials, p = rows.y[judged], rows.trials[judged], predicted["mean"].to_numpy()[judged].clip(1e-9, 1 - 1e-9)
    variances = p * (1 - p) / trials + predicted["sd"].to_numpy()[judged] ** 2
    ratio = float(np.mean((y - p) ** 2 / variances))
    dof = 2 * len(y) / np.mean(2 + (1 - 6 * p * (1 - p)) / (trials * p * (1 - p)))
    if ratio > 1.25 and chdtrc(dof, dof * ratio) < SURPRISE:
        return (
            f"The successes are clearly overdispersed: they vary {ratio:.1f} times as much as independent "
            "trials would, so every interval is too narrow. A group with a level for each row allows for that."
        )
    return ""


def _shape(fit: Trained, residual: Vector, rng: np.random.Generator) -> str:
    """Skewness and kurtosis against Normal samples, since their usual approximations fail on few rows."""

    def moments(values: Matrix) -> tuple[Vector, Vector]:
        z = (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)
        square = z * z
        return np.mean(square * z, axis=-1), np.mean(square * square, axis=-1) - 3

    skew, kurtosis = moments(residual)
    # Beyond 500 rows, any departure large enough to matter is also far beyond chance.
    usual_skew, usual_kurtosis = moments(rng.standard_normal((SIMULATIONS, min(len(residual), 500))))
    low, high = np.quantile(usual_kurtosis, [SURPRISE, 1 - SURPRISE])
    if abs(skew) > max(0.5, float(np.quantile(np.abs(usual_skew), 1 - SURPRISE))):
        fault = f"it is skewed to the {'right' if skew > 0 else 'left'} (skewness {number(float(skew), 2)})"
    elif kurtosis > max(1.0, high) or kurtosis < min(-0.8, low):
        fault = f"its tails are too {'heavy' if kurtosis > 0 else 'light'} (excess kurtosis {kurtosis:.1f})"
    else:
        return ""
    name = {"normal": "Normal", "log-normal": "log-normal"}.get(fit.likelihood, fit.settings.likelihood.fit_name)
    return f"The noise is clearly not {name}: {fault}. Prediction intervals have the wrong shape."


def _spread(residual: Vector, against: dict[str, Vector]) -> str:
    """The rank correlation of the residuals' sizes with each covariate, and with the distance from its median."""
    ranks = pd.Series(np.abs(residual)).rank().to_numpy()
    distances = {f"distance from the middle of {name}": np.abs(x - np.median(x)) for name, x in against.items()}
    candidates = {name: pd.Series(x).rank().to_numpy() for name, x in (against | distances).items()}
    name, correlation = _strongest(ranks, candidates)
    if name:
        x = candidates[name]
        low, high = (np.abs(residual[part]).mean() for part in (x <= np.quantile(x, 1 / 3), x >= np.quantile(x, 2 / 3)))
        if low == high:  # a rare level fills neither third
            low, high = (np.abs(residual[part]).mean() for part in (x < x.mean(), x > x.mean()))
        if (ratio := max(high / low, low / high)) > 1.4:
            return (
                f"The noise is clearly not constant: it {'grows' if correlation > 0 else 'shrinks'} about "
                f"{ratio:.1f}-fold with {name}. Intervals are too narrow for some rows and too wide for others."
            )
    return ""


def _curve(residual: Vector, against: dict[str, Vector], p: Vector | None = None) -> str:
    """The score test for the square of each covariate, which is first made orthogonal to its line.

    Given probabilities p, it is also made orthogonal to their log odds, and all with the weights p(1 - p).
    """
    roots = np.ones(len(residual)) if p is None else np.sqrt(p * (1 - p))
    squares = {}
    for name, x in against.items():
        if len(np.unique(x)) > 3:
            z = (x - x.mean()) / x.std()
            line = np.column_stack([np.ones(len(z)), z] if p is None else [np.ones(len(z)), z, logit(p)])
            squares[name] = z**2 - line @ np.linalg.lstsq(line * roots[:, None], z**2 * roots)[0]
    name, correlation = _strongest(residual, squares)
    subject, least = ("The mean is", 0.2) if p is None else ("The log odds are", 0.1)
    if abs(correlation) < least:
        return ""
    return f"{subject} clearly not linear: the residuals curve with {name}. A transformation or a square may help."


def _calibration(y: Vector, p: Vector, weights: Vector) -> str:
    """Are the number of events, and the Brier score (Spiegelhalter 1986), what these probabilities expect?"""
    seen, foreseen = np.average(y, weights=weights), np.average(p, weights=weights)
    z = weights @ (y - p) / (np.sqrt(weights**2 @ (p * (1 - p))) or np.inf)
    if 2 * ndtr(-abs(z)) < SURPRISE and abs(seen - foreseen) > 0.15 * min(seen, 1 - seen):
        return (
            f"The probabilities are clearly not calibrated: held out, they average {percent(foreseen)}, but "
            f"{percent(seen)} of the rows are events."
        )
    excess = float(weights @ ((y - p) * (1 - 2 * p)))
    spread, expected = float(np.sqrt(weights**2 @ ((1 - 2 * p) ** 2 * p * (1 - p)))), float(weights @ (p * (1 - p)))
    # Without a fold the posterior is vaguer, so mild doubt is expected.
    if 2 * ndtr(-abs(excess) / (spread or np.inf)) > SURPRISE or -0.5 < excess / expected < 0.15:
        return ""
    return f"The probabilities are clearly not calibrated: held out, they are too {'sure' if excess > 0 else 'unsure'}."


def _strongest(values: Vector, candidates: dict[str, Vector]) -> tuple[str, float]:
    """The candidate most correlated with `values`, if that is a surprise even among so many; otherwise "".

    The prediction is named only if no column can be.
    """
    best, strongest, least = "", 0.0, SURPRISE / max(len(candidates), 1)
    for name, x in sorted(candidates.items(), key=lambda each: each[0].endswith(PREDICTION)):
        if best and name.endswith(PREDICTION):
            break
        products = (x - x.mean()) * (values - values.mean())
        if products.any():
            # The variance is estimated from the products themselves, so it allows for unequal noise.
            p_value = 2 * ndtr(-abs(products.sum()) / np.linalg.norm(products))
            if p_value < least:
                best, strongest, least = name, float(products.mean() / (x.std() * values.std())), p_value
    return best, strongest
