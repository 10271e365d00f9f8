"""Does the model itself fit? Whatever the prior, eta is linear, and y has the likelihood's distribution around it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit, ndtr

from priorlens.assessment.discarded import by_importance
from priorlens.assessment.held_out import any_held_out
from priorlens.assessment.sureness import calibration
from priorlens.base.formats import percent
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Matrix, Vector

REPLICATES = 40
TERMS_TRIED = 10
SIMULATIONS = 2000
# A fault is reported if it is this improbable under the model, and also large enough to matter.
SURPRISE = 0.001


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`problems` has a plain sentence for each clear fault, and is empty if there is none.

    `rows` has the held-out prediction (`mean`), `residual` and any `pit` of each scored row. `replicated` has a row of
    targets simulated from each of some posterior draws, to hold against `observed`. Predicted probabilities
    also have their `calibration`.
    """

    problems: dict[str, str]
    rows: pd.DataFrame
    observed: Vector
    replicated: Matrix
    calibration: pd.DataFrame | None


def check_model(fit: Trained) -> ModelCheck:
    """Test held-out residuals, which stay honest where training residuals would be fitted away."""
    scores = any_held_out(fit)
    rows, predicted = scores.rows, scores.scores["posterior"]
    rng = np.random.default_rng(fit.settings.sampling.seed)
    likelihood, (coef, intercept) = fit.settings.likelihood, fit.posterior.points
    picked = rng.integers(len(coef), size=REPLICATES)
    parameters = {name: draws[picked, None] for name, draws in fit.posterior.parameter_draws.items()}
    replicated = likelihood.simulate(
        rng, coef[picked] @ rows.x.T + intercept[picked, None], parameters, rows.precisions
    )
    against = {"the prediction": predicted["mean"].to_numpy()}
    against |= {fit.terms[j]: rows.x[:, j] for j in by_importance(fit)[:TERMS_TRIED]}
    if not likelihood.predicts_observations:
        problems = {"calibration": _calibration(rows.y, against["the prediction"], rows.weights)}
        problems["curve"] = _curve_in_odds(predicted["residual"].to_numpy(), against)
    elif len(np.unique(rows.y)) == 2:
        problems = {
            "binary": f"{fit.target} takes only two values, so its noise cannot be Normal and prediction intervals "
            "mean little. The logistic likelihood suits it."
        }
    else:
        # Divided by its interval's width, each residual has the same spread under the model.
        residual = (predicted["residual"] / predicted["width"]).to_numpy()
        residual = (residual - residual.mean()) / residual.std()
        problems = {
            "shape": _shape(residual, rng),
            "spread": _spread(residual, against),
            "curve": _curve(residual, against),
        }
    bins = None if likelihood.predicts_observations else calibration(scores, "posterior")
    found = {name: text for name, text in problems.items() if text}
    return ModelCheck(found, predicted.filter(["mean", "residual", "pit"]), rows.y, replicated, bins)


def _shape(residual: Vector, rng: np.random.Generator) -> str:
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
        fault = f"it is skewed to the {'right' if skew > 0 else 'left'} (skewness {skew:.1f})"
    elif kurtosis > max(1.0, high) or kurtosis < min(-0.8, low):
        fault = f"its tails are too {'heavy' if kurtosis > 0 else 'light'} (excess kurtosis {kurtosis:.1f})"
    else:
        return ""
    return f"The noise is clearly not Normal: {fault}. Prediction intervals have the wrong shape."


def _spread(residual: Vector, against: dict[str, Vector]) -> str:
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


def _curve(residual: Vector, against: dict[str, Vector]) -> str:
    bends = {}
    for name, x in against.items():
        if len(np.unique(x)) > 3:
            line = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
            bends[name] = line[:, 1] ** 2 - line @ np.linalg.lstsq(line, line[:, 1] ** 2)[0]
    name, correlation = _strongest(residual, bends)
    if abs(correlation) < 0.2:
        return ""
    return f"The mean is clearly not linear: the residuals curve with {name}. A transformation or a square may help."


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
    return (
        f"The probabilities are clearly not calibrated: held out, they are "
        f"{'too sure' if excess > 0 else 'too unsure'}."
    )


def _curve_in_odds(residual: Vector, against: dict[str, Vector]) -> str:
    """The score test for a square: it is made orthogonal to the line and to eta, with the weights p(1 - p)."""
    p = np.clip(against["the prediction"], 1e-9, 1 - 1e-9)
    roots, eta, bends = np.sqrt(p * (1 - p)), logit(p), {}
    for name, x in (against | {"the prediction": eta}).items():
        if len(np.unique(x)) > 3:
            z = (x - x.mean()) / x.std()
            line = np.column_stack([np.ones(len(z)), z, eta])
            bends[name] = z**2 - line @ np.linalg.lstsq(line * roots[:, None], z**2 * roots)[0]
    name, correlation = _strongest(residual, bends)
    if abs(correlation) < 0.1:
        return ""
    return (
        f"The log odds are clearly not linear: the residuals curve with {name}. A transformation or a square may help."
    )


def _strongest(values: Vector, candidates: dict[str, Vector]) -> tuple[str, float]:
    """The candidate most correlated with `values`, if that is a surprise even among so many; otherwise ""."""
    best, strongest, least = "", 0.0, SURPRISE / max(len(candidates), 1)
    for name, x in candidates.items():
        products = (x - x.mean()) * (values - values.mean())
        if products.any():
            # The variance is estimated from the products themselves, so it allows for unequal noise.
            chance = 2 * ndtr(-abs(products.sum()) / np.linalg.norm(products))
            if chance < least:
                best, strongest, least = name, float(products.mean() / (x.std() * values.std())), chance
    return best, strongest
