"""What a model fitted elsewhere assumed, how well it was solved, and whether the data support its alpha."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from priorlens.analysis.cross_validation import cross_validate, fold_splits
from priorlens.analysis.estimation import estimate
from priorlens.analysis.verification import judge
from priorlens.base.arrays import Vector
from priorlens.base.formats import number
from priorlens.base.threads import serial_blas, silent

if TYPE_CHECKING:
    from priorlens.analysis.result import Fit

# scikit-learn's default tolerances leave errors up to about this share of the largest coefficient.
CLOSE = 0.02
NOT_JUDGED = (
    "That alpha is not judged: it was chosen on splits that cannot be repeated, and shuffled folds would misjudge it. "
    "Pass from_sklearn the same groups, or the splits as cv."
)


@dataclass(frozen=True)
class Origin:
    """`distance` is the largest error of the model's coefficients over the largest coefficient, as fitted.

    `lower` and `upper` bound the 95% interval of alpha when it is learned. `supported` says that the model's
    alpha is inside it, or that its cross-validated error is within one standard error of the best.

    Learning assumes independent rows. If the model's splitter says that they are not, there is no interval and only
    its splits judge alpha. If those cannot be repeated, `supported` is None.
    """

    estimator: str
    distance: float
    duality_gap: float
    lower: float
    upper: float
    supported: bool | None
    sentences: tuple[str, ...]

    @property
    def warnings(self) -> list[str]:
        return [self.sentences[1]] * (self.distance > CLOSE)

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge_origin(fit: "Fit", estimator: str, coef: Vector) -> Origin:
    design, prior = fit.trained("from_sklearn").design, fit.settings.prior.penalised()
    problem, theirs, best = design.problem, design.to_fitted(coef), design.to_fitted(fit.point.coef)
    with serial_blas():
        judged = judge(problem, prior.penalty(fit.alpha, problem.weight), theirs, best)
        lower, upper, supported, support = _support(fit)

    meaning = f"Your {estimator} has no penalty, which is a flat prior on each coefficient."
    if fit.alpha > 0:
        scaled = ", after your pipeline's scaling," * (fit.layout.scales is not None)
        meaning = (
            f"Your alpha of {number(fit.alpha)} says that each coefficient{scaled} is {prior.family} with scale "
            f"{number(fit.sigma * fit.scale)}, at a noise sd of {number(fit.sigma / np.sqrt(fit.precision))}."
        )
    solved = f"Your coefficients are within {number(judged.max_error, 2)} of the true optimum, relative to the largest."
    if judged.max_error > CLOSE:
        errors = [number(float(problem.rss(w) / problem.weight) ** 0.5) for w in (theirs, best)]
        solved = (
            f"Your coefficients are {judged.max_error:.0%} off the true optimum, which the MAP is: their training "
            f"RMSE is {errors[0]}, and its is {errors[1]}. Either your solver stopped early or lost digits to "
            "columns of very different sizes, or it was fitted to other rows or weights, or a transformer (such as "
            "TargetEncoder) gave it other values in training than it gives now."
        )
    return Origin(estimator, judged.max_error, judged.duality_gap, lower, upper, supported, (meaning, solved, support))


def _support(fit: "Fit") -> tuple[float, float, bool | None, str]:
    """The learned interval of alpha, whether the data support the model's, and a sentence that says why."""
    training, prior = fit.trained("from_sklearn"), fit.settings.prior.penalised()
    data, design = training.data, training.design
    if data.leak:
        return np.nan, np.nan, None, f"That alpha is not judged: the {data.leak} has seen every row's target."
    if data.splits == []:
        return np.nan, np.nan, None, NOT_JUDGED
    splits = fold_splits(data, training.seed)
    curve = cross_validate(design, prior, splits)
    own, best = cross_validate(design, prior, splits, np.array([fit.alpha])).mean[0], curve.mean[curve.best_index]
    predicts = bool(own <= best + curve.standard_error[curve.best_index] + 1e-20 * fit.target_sd**2)
    errors = (
        f"its cross-validated RMSE is {number(np.sqrt(own))}, against {number(np.sqrt(best))} at the best alpha, "
        f"{number(curve.best, 2)}."
    )

    lower = upper = np.nan
    if data.splits is not None or data.groups is not None:
        basis = "on your own splits,"
    else:
        settings = fit.settings.learning()
        learned = estimate(design, settings, list, silent, design.factor.mean[None, :-1]).posterior
        basis = "sampling did not converge when alpha was learned, and"
        if not learned.problems:
            draws = settings.prior.penalised().alpha(learned.sigma, learned.scale, design.problem.weight)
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
