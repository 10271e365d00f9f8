"""Does the model itself fit? Every prior here assumes a linear mean and Normal noise of constant size."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from priorlens.analysis.discarded import by_importance
from priorlens.analysis.held_out import any_held_out
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Matrix, Vector

REPLICATES = 40
TERMS_TRIED = 10
SIMULATIONS = 2000
# A fault is reported if it is this improbable under the model, and also large enough to matter.
SURPRISE = 0.001


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`problems` has a plain sentence for each clear fault, and is empty if there is none.

    `rows` has the held-out prediction (`mean`), `residual` and `pit` of each scored row. `replicated` has a row of
    targets simulated from each of some posterior draws, to hold against `observed`.
    """

    problems: dict[str, str]
    rows: pd.DataFrame
    observed: Vector
    replicated: Matrix


def check_model(fit: Fit) -> ModelCheck:
    """Test held-out residuals, which stay honest where training residuals would be fitted away."""
    scores = any_held_out(fit)
    rows, predicted = scores.rows, scores.scores["posterior"]
    rng = np.random.default_rng(fit.settings.sampling.seed)
    picked = rng.integers(fit.posterior.sigma.size, size=REPLICATES)
    replicated = fit.coef_draws[picked] @ rows.x.T + fit.posterior.intercept.reshape(-1, 1)[picked]
    replicated += (
        fit.posterior.sigma.reshape(-1, 1)[picked] / np.sqrt(rows.precisions) * rng.standard_normal(replicated.shape)
    )

    # Divided by its interval's width, each residual has the same spread under the model.
    residual = (predicted["residual"] / predicted["width"]).to_numpy()
    residual = (residual - residual.mean()) / residual.std()
    against = {"the prediction": predicted["mean"].to_numpy()}
    against |= {fit.terms[j]: rows.x[:, j] for j in by_importance(fit)[:TERMS_TRIED]}
    if len(np.unique(rows.y)) == 2:
        problems = {
            "binary": f"{fit.target} takes only two values, so its noise cannot be Normal and prediction intervals "
            "mean little. Logistic regression suits it."
        }
    else:
        problems = {
            "shape": _shape(residual, rng),
            "spread": _spread(residual, against),
            "curve": _curve(residual, against),
        }
    found = {name: text for name, text in problems.items() if text}
    return ModelCheck(found, predicted[["mean", "residual", "pit"]], rows.y, replicated)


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
