"""What a model fitted elsewhere assumed, how well it was solved, and whether the data support its alpha."""

import numpy as np

from priorlens.evaluation.explained import explained
from priorlens.fitting.cross_validation import cross_validate
from priorlens.fitting.estimation import estimate
from priorlens.fitting.result import Origin
from priorlens.fitting.training import Trained
from priorlens.mode.verdict import judge
from priorlens.numerics.arrays import Vector
from priorlens.numerics.threads import serial_blas, silent
from priorlens.wording import number

# scikit-learn's default tolerances leave errors up to about this share of the largest coefficient.
CLOSE = 0.02
NOT_JUDGED = (
    "That alpha is not judged: it was chosen on splits that cannot be repeated, and shuffled folds would misjudge it. "
    "Pass from_sklearn the same groups, or the splits as cv."
)


def judge_origin(fit: Trained, estimator: str, coef: Vector, setting: str) -> Origin:
    """`setting` is the model's penalty as its user knows it, such as "alpha of 0.1"."""
    model, prior = fit.training.model, fit.settings.prior.penalised()
    with serial_blas():
        design, penalty = model.quadratic(fit.point.points), prior.penalty(fit.alpha, model.weight)
        theirs, best = design.to_fitted(coef), design.to_fitted(fit.point.coef)
        points = design.to_user(np.array([theirs, best]))
        distance, gap = judge(design.problem, penalty, theirs, best).max_error, model.duality_gap(penalty, points)
        lower, upper, supported, support = _support(fit)
    meaning = f"Your {estimator} has no penalty, which is a flat prior on each coefficient."
    if fit.alpha > 0:
        scaled = ", after your pipeline's scaling," if fit.layout.scales is not None else ""
        noise = ""
        if model.likelihood.width_parameter:
            noise = f", at a noise sd of {number(fit.unit / np.sqrt(fit.precision))}"
        meaning = (
            f"Your {setting} says that each coefficient{scaled} is {prior.family} with scale "
            f"{number(fit.unit * fit.scale)}{noise}."
        )
    if fit.alpha > 0 and fit.unit > 0:
        with serial_blas():
            meaning += f" That prior {explained(fit).sentence(fit.target)}."
    solved = f"Your coefficients are within {number(distance, 2)} of the true optimum, relative to the largest."
    if distance > CLOSE:
        name, losses = model.likelihood.shown_loss(model.loss(points))
        solved = (
            f"Your coefficients are {distance:.0%} off the true optimum, which the MAP is: their training "
            f"{name} is {number(losses[0])}, and its is {number(losses[1])}. Either your solver stopped early or lost "
            "digits to columns of very different sizes, or it was fitted to other rows or weights, or a transformer "
            "(such as TargetEncoder) gave it other values in training than it gives now."
        )
    return Origin(estimator, distance, gap, lower, upper, supported, (meaning, solved, support))


def _support(fit: Trained) -> tuple[float, float, bool | None, str]:
    """The learned interval of alpha, whether the data support the model's, and a sentence that says why."""
    training, prior = fit.training, fit.settings.prior.penalised()
    data, model = training.data, training.model
    if data.leak:
        return np.nan, np.nan, None, f"That alpha is not judged: the {data.leak} has seen every row's target."
    if data.splits == []:
        return np.nan, np.nan, None, NOT_JUDGED
    splits = training.splits()
    curve = cross_validate(model, prior, splits)
    own, best = cross_validate(model, prior, splits, np.array([fit.alpha])).mean[0], curve.mean[curve.best_index]
    predicts = bool(own <= best + curve.standard_error[curve.best_index] + 1e-20 * fit.target_sd**2)
    name, losses = model.likelihood.shown_loss(np.array([own, best]))
    errors = (
        f"its cross-validated {name} is {number(losses[0])}, against {number(losses[1])} at the best alpha, "
        f"{number(curve.best, 2)}."
    )

    lower = upper = np.nan
    if data.splits is not None or data.groups is not None:
        basis = "on your own splits,"
    else:
        settings = fit.settings.learning()
        learned = estimate(model, settings, list, silent, model.design.factor.mean[None, :-1]).posterior
        basis = "sampling did not converge when alpha was learned, and"
        if not learned.problems:
            draws = settings.prior.penalised().alpha(
                model.likelihood.unit(learned.parameters), learned.scale, model.weight
            )
            lower, upper = map(float, np.quantile(draws, [0.025, 0.975]))
            basis = f"learned from them, alpha is {number(lower, 2)} to {number(upper, 2)} (95% interval), and"
    inside = lower <= fit.alpha <= upper
    side = "strong" if fit.alpha > (curve.best if np.isnan(upper) else upper) else "weak"
    if inside or (predicts and np.isnan(upper)):
        verdict = "The data support that alpha"
    elif predicts:
        verdict = f"The data allow that alpha, though it is on the {side} side"
    else:
        verdict = f"The data find that penalty too {side}"
    return lower, upper, inside or predicts, f"{verdict}: {basis} {errors}"
