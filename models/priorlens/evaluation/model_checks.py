"""Does the model itself fit? Whatever the prior, eta is linear, and y has the likelihood's distribution around it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import chdtr, chdtrc, logit, ndtr, ndtri

from priorlens.data.rows import Rows
from priorlens.evaluation.calibration import calibration
from priorlens.evaluation.dependence_checks import (
    SURPRISE,
    Residuals,
    Shared,
    in_time_order,
    residuals_of,
    serial_correlation,
    shared_residuals,
)
from priorlens.evaluation.discarded import by_importance
from priorlens.evaluation.held_out import any_held_out
from priorlens.evaluation.influence import Decided, deciding_rows, effect_without
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.prediction import Predictor
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.threads import serial_blas
from priorlens.wording import counted, listed, number, percent, quoted

REPLICATES = 40
TERMS_TRIED = 10
SIMULATIONS = 2000
# Each failed check in a few words.
FAULTS = {
    "binary": "the target is binary",
    "shape": "the noise has the wrong shape",
    "dispersion": "the counts have the wrong variance",
    "rows": "a few rows decide an effect",
    "shared": "residuals are shared within a column",
    "serial": "neighbouring residuals are alike",
    "spread": "the noise is not constant",
    "curve": "the residuals curve",
    "calibration": "the probabilities are not calibrated",
}


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`problems` has a plain sentence for each clear fault, and is empty if there is none.

    `rows` has the held-out prediction (`mean`), `residual` and any `pit` of each scored row. `replicated` has a row of
    targets simulated from each of some posterior draws, to hold against `observed`. Predicted probabilities
    also have their `calibration`. `serial` is the correlation of neighbouring residuals, if that is clear; `shared`
    has the columns within which they are alike; and `deciding` the rows that decide each of some terms.
    `residuals` are those that were tested for dependence, and `clusters` number their rows by each shared column.
    """

    problems: dict[str, str]
    rows: pd.DataFrame
    observed: Vector
    replicated: Matrix
    calibration: pd.DataFrame | None
    serial: float | None
    shared: dict[str, float]
    deciding: dict[str, list[str]]
    residuals: Residuals = field(repr=False)
    clusters: list[Indices] = field(repr=False)


def check_model(fit: Trained) -> ModelCheck:
    """The noise's shape is judged on held-out residuals, which stay honest where training ones would be fitted away."""
    likelihood, data, model = fit.settings.likelihood, fit.training.data, fit.training.model
    # The rows of a held-out group share its intercept. So the groups stay in, or the residuals are whitened.
    is_whitened = isinstance(model, Gaussian) and model.dependence is not None
    scores = any_held_out(fit.held_out_by(groups=None) if fit.group and not is_whitened else fit)
    rows, predicted, rng = scores.rows, scores.scores["posterior"], np.random.default_rng(fit.settings.sampling.seed)
    with serial_blas():
        training, decided = residuals_of(fit), deciding_rows(fit)
        serial, clock = serial_correlation(training), ""
        timed = None if serial or fit.ordered else in_time_order(fit, training)
        if timed and (serial := serial_correlation(timed[1])):
            clock, training = timed
        shared = shared_residuals(fit, training)
        problems = {
            "rows": _deciding(fit, decided),
            "shared": _shared(fit, shared),
            "serial": _serial(fit, serial, clock),
        }
    tested, level = rows, predicted["mean"].to_numpy()
    if is_whitened:
        tested, residual = training.rows, training.values
        level = tested.x @ fit.coef_draws.mean(axis=0) + tested.offset
    elif (
        "sd" in predicted and "width" in predicted
    ):  # divided by its interval's width, each residual has the same spread under the model
        residual = (predicted["residual"] / predicted["width"]).to_numpy()
    elif likelihood.predicts_observations:
        residual = ndtri(predicted["pit"].to_numpy().clip(1e-12, 1 - 1e-12))
        level = np.log(np.maximum(level, 1e-300)) if likelihood.ratio else level
    against = {"the prediction": level} | {fit.terms[j]: tested.x[:, j] for j in by_importance(fit)[:TERMS_TRIED]}
    if not likelihood.predicts_observations:
        problems["calibration"] = _calibration(rows.y, level, rows.weights)
        problems["dispersion"] = _dispersion_of_trials(rows, predicted)
        problems["curve"] = _curve_in_odds(predicted["residual"].to_numpy(), against)
    elif len(np.unique(rows.y)) == 2 and not likelihood.discrete:
        problems["binary"] = (
            f"{fit.target} takes only two values, so its noise cannot be Normal and prediction intervals "
            "mean little. The logistic likelihood suits it."
        )
    else:
        problems["dispersion"] = _dispersion(fit, residual) if likelihood.discrete else ""
        residual = (residual - residual.mean()) / residual.std()
        # A few rows that turn the whole fit would also pass for a curve, or for noise that is not constant.
        odd = [data.rows.place[each.rows] for each in decided[:1] if each.contradict]
        usual = ~np.isin(tested.place, odd)
        against = {name: values[usual] for name, values in against.items()}
        problems["shape"] = "" if problems["dispersion"] else _shape(fit, residual, rng)
        problems |= {"spread": _spread(residual[usual], against), "curve": _curve(residual[usual], against)}
    return ModelCheck(
        {name: text for name, text in problems.items() if text},
        predicted.filter(["mean", "residual", "pit"]),
        rows.y,
        _replicated(fit, rows, rng),
        None if likelihood.predicts_observations else calibration(scores, "posterior"),
        serial,
        {each.column: each.correlation for each in shared},
        {fit.terms[each.term]: [data.row_name(place) for place in data.rows.place[each.rows]] for each in decided},
        training,
        [each.codes for each in shared],
    )


def _replicated(fit: Trained, rows: Rows, rng: np.random.Generator) -> Matrix:
    """Groups keep their intercepts. Noise in time is drawn at its stationary size."""
    drawn = Predictor.of(fit)
    drawn = drawn.take(rng.integers(len(drawn.points.coef), size=REPLICATES))
    eta, variance = drawn.eta(rows, np.full(len(rows.y), int(fit.count)) if fit.ordered else rows.group)
    eta = eta if variance is None else eta + np.sqrt(variance) * rng.standard_normal(eta.shape)
    eta = drawn.limits.clip(eta, rows.offset[:, None])
    if fit.encoding.trials is not None:
        p = drawn.likelihood.mean(eta * np.sqrt(rows.precisions[:, None]))
        return np.asarray(rng.binomial(rows.trials.astype(int), p.T) / rows.trials)
    return drawn.likelihood.simulate(rng, eta, drawn.parameters, rows.precisions[:, None]).T


def _deciding(fit: Trained, decided: list[Decided]) -> str:
    if not decided:
        return ""
    (first, *others), data = decided, fit.training.data
    names = [data.row_name(place) for place in np.unique(data.rows.place[first.rows]).tolist()]
    one, term = len(names) == 1, fit.terms[first.term]
    text = f"{counted(len(names), 'row')} {'decides' if one else 'decide'} the effect of {term}: {listed(names, 10)}."
    if first.contradict:
        text += (
            f" With {'it' if one else 'them'} the effect is {number(fit.effects()['mean'].iloc[first.term], 2)}, and "
            f"without, {number(effect_without(fit, first), 2)}. Check {'that row' if one else 'those rows'}."
        )
    else:
        text += " The other rows say next to nothing of it."
    if others:
        text += f" A few rows also decide {listed([fit.terms[each.term] for each in others], 5)}."
    return text


def _shared(fit: Trained, shared: list[Shared]) -> str:
    if not shared:
        return ""
    first, *others = shared
    return (
        f'The rows are clearly not independent: those with one value of "{first.column}" have like residuals '
        f"(correlation {first.correlation:.2f})"
        + (f", as do those with one of {quoted([each.column for each in others], 3)}" if others else "")
        + ". Intervals may be too narrow."
        + " Naming that column as the group allows for it." * (not fit.group and not fit.ordered)
    )


def _serial(fit: Trained, correlation: float | None, clock: str) -> str:
    if correlation is None:
        return ""
    if clock:
        return (
            f'The rows are clearly not independent: in the order of "{clock}", neighbouring residuals have a '
            f"correlation of {number(correlation, 2)}. Sort the table by it, and AR(1) noise can allow for that."
        )
    return (
        f"The rows are clearly not independent: neighbouring rows' residuals {'still ' * fit.ordered}have a "
        f"correlation "
        f"of {number(correlation, 2)}. Intervals may be too {'narrow' if correlation > 0 else 'wide'}."
    ) + " If the rows are in time order, the option ordered allows for it." * (not fit.group and not fit.ordered)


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
    if total < 0.6 * count and chdtr(count, total) < SURPRISE / 2 and count > 5 * len(fit.terms):
        return (
            f"The counts vary only {percent(total / count)} as much as the likelihood expects, so intervals are "
            f"too wide."
        )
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
