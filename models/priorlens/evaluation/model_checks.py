"""Does the model itself fit? Whatever the prior, eta is linear, and y has the likelihood's distribution around it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from priorlens.data.rows import Rows
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.evaluation.calibration import calibration
from priorlens.evaluation.dependence_checks import (
    Residuals,
    Shared,
    in_time_order,
    residuals_of,
    serial_correlation,
    shared_residuals,
)
from priorlens.evaluation.held_out import any_held_out
from priorlens.evaluation.influence import Decided, deciding_rows, effect_without
from priorlens.evaluation.residual_checks import noise_problems, probability_problems
from priorlens.fitting.prediction import Predictor, simulate_targets
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Indices, Matrix, Vector
from priorlens.numerics.threads import serial_blas
from priorlens.wording import counted, listed, number, quoted

REPLICATES = 40
# Each failed check in a few words.
FAULTS = {
    "binary": "the target is binary",
    "shape": "the noise has the wrong shape",
    "dispersion": "the counts have the wrong variance",
    "rows": "a few rows decide an effect",
    "shared": "residuals are shared within a column",
    "serial": "neighbouring residuals are correlated",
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
    """Test the likelihood's assumptions. Held-out residuals stay honest where training ones would be fitted away."""
    data = fit.training.data
    # The rows of a held-out group share its intercept. So the groups stay in, or the residuals are whitened.
    is_whitened = bool(fit.group or fit.ordered) and not isinstance(fit.settings.likelihood, GLMLikelihood)
    scores = any_held_out(fit.held_out_by(groups=None) if fit.group and not is_whitened else fit)
    rows, predicted, rng = scores.rows, scores.scores["posterior"], np.random.default_rng(fit.settings.sampling.seed)
    with serial_blas():
        training, decided = residuals_of(fit), deciding_rows(fit) if fit.basis is None else []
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
    binned = None
    if fit.settings.likelihood.predicts_observations:
        # A few rows that turn the whole fit would also pass for a curve, or for noise that is not constant.
        odd = decided[0].rows if decided and decided[0].contradict else np.empty(0, np.intp)
        problems |= noise_problems(fit, scores, training if is_whitened else None, data.rows.place[odd], rng)
    else:
        problems |= probability_problems(fit, rows, predicted)
        binned = calibration(scores, "posterior")
    return ModelCheck(
        {name: text for name, text in problems.items() if text},
        predicted.filter(["mean", "residual", "pit"]),
        rows.y,
        _replicated(fit, rows, rng),
        binned,
        serial,
        {each.column: each.correlation for each in shared},
        _row_names(fit, decided),
        training,
        [each.codes for each in shared],
    )


def with_rows_that_turn(check: ModelCheck, linear: Trained) -> ModelCheck:
    """Add to an additive fit's check the few rows that turn a line of `linear`. A curve just bends to them."""
    with serial_blas():
        decided = [each for each in deciding_rows(linear) if each.contradict]
        if not decided:
            return check
        problem = f"In the {linear.settings.prior.label} fit, {_deciding(linear, decided)}"
    return replace(check, problems={"rows": problem} | check.problems, deciding=_row_names(linear, decided))


def _row_names(fit: Trained, decided: list[Decided]) -> dict[str, list[str]]:
    data = fit.training.data
    return {fit.terms[each.term]: [data.row_name(place) for place in data.rows.place[each.rows]] for each in decided}


def _replicated(fit: Trained, rows: Rows, rng: np.random.Generator) -> Matrix:
    """Simulate the targets from some draws. Groups keep their intercepts, and noise in time has its stationary size."""
    draws = Predictor.of(fit)
    draws = draws.take(rng.integers(len(draws.points.coef), size=REPLICATES))
    eta, variance = draws.eta(rows, np.full(len(rows.y), int(fit.count)) if fit.ordered else rows.group)
    if variance is not None:
        eta += np.sqrt(variance) * rng.standard_normal(eta.shape)
    eta = draws.limits.clip(eta, rows.offset[:, None])
    simulated = simulate_targets(fit, rng, eta, draws.parameters, rows.precisions[:, None], rows.trials[:, None])
    return simulated.T if fit.encoding.trials is None else simulated.T / rows.trials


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
    text = (
        f'The rows are clearly not independent: those with one value of "{first.column}" have like residuals '
        f"(correlation {first.correlation:.2f})"
    )
    if others:
        text += f", as do those with one of {quoted([each.column for each in others], 3)}"
    way_out = "" if fit.group or fit.ordered else " Naming that column as the group allows for it."
    return f"{text}. Intervals may be too narrow.{way_out}"


def _serial(fit: Trained, correlation: float | None, clock: str) -> str:
    if correlation is None:
        return ""
    if clock:
        return (
            f'The rows are clearly not independent: in the order of "{clock}", neighbouring residuals have a '
            f"correlation of {number(correlation, 2)}. Sort the table by it, and AR(1) noise can allow for that."
        )
    way_out = "" if fit.group or fit.ordered else " If the rows are in time order, the option ordered allows for it."
    return (
        f"The rows are clearly not independent: neighbouring rows' residuals {'still ' if fit.ordered else ''}have a "
        f"correlation of {number(correlation, 2)}. Intervals may be too {'narrow' if correlation > 0 else 'wide'}."
        f"{way_out}"
    )
