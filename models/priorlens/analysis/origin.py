"""What a model fitted elsewhere assumed, how well it was solved, and whether the data support its alpha."""

from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Origin:
    """`distance` is the largest error of the model's coefficients over the largest coefficient, as fitted.

    `lower` and `upper` bound the 95% interval of alpha when it is learned. `supported` says that the model's
    alpha is inside it, or that its cross-validated error is within one standard error of the best.
    """

    estimator: str
    distance: float
    duality_gap: float
    lower: float
    upper: float
    supported: bool
    sentences: tuple[str, ...]

    @property
    def warnings(self) -> list[str]:
        return [self.sentences[1]] * (self.distance > CLOSE)

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge_origin(fit: "Fit", estimator: str, coef: Vector) -> Origin:
    training, prior = fit.trained("from_sklearn"), fit.settings.prior.penalised()
    design = training.design
    penalty = prior.penalty(fit.alpha, fit.count)
    with serial_blas():
        judged = judge(design.problem, penalty, design.to_fitted(coef), design.to_fitted(fit.point.coef))
        sampling = replace(fit.settings.sampling, sampler="auto", draws=500, chains=4)
        learned = estimate(
            design, replace(fit.settings, alpha=None, sampling=sampling), list, silent, design.factor.mean[None, :-1]
        )
        splits = fold_splits(training.data, training.seed)
        curve = cross_validate(design, prior, splits)
        own = cross_validate(design, prior, splits, np.array([fit.alpha])).mean[0]
    draws = prior.alpha(learned.posterior.sigma, learned.posterior.scale, fit.count)
    lower, upper = map(float, np.quantile(draws, [0.025, 0.975]))
    best = curve.mean[curve.best_index]
    inside, predicts = (
        lower <= fit.alpha <= upper,
        bool(own <= best + curve.standard_error[curve.best_index] + 1e-20 * fit.target_sd**2),
    )

    meaning = f"Your {estimator} has no penalty, which is a flat prior on each coefficient."
    if fit.alpha > 0:
        scaled = ", after your pipeline's scaling," * (fit.layout.scales is not None)
        meaning = (
            f"Your alpha of {number(fit.alpha)} says that each coefficient{scaled} is {prior.family} with scale "
            f"{number(fit.sigma * fit.scale)}, at a noise sd of {number(fit.sigma)}."
        )
    solved = f"Your coefficients are within {number(judged.max_error, 2)} of the true optimum, relative to the largest."
    if judged.max_error > CLOSE:
        solved = (
            f"Your coefficients are {judged.max_error:.0%} off the true optimum, which the MAP is. Either your solver "
            "stopped early, or it was fitted to other rows or weights, or a transformer (such as TargetEncoder) gave "
            "it other values in training than it gives now."
        )
    side = "strong" if fit.alpha > upper else "weak"
    support = "The data support that alpha" if inside else f"The data find that penalty too {side}"
    if predicts and not inside:
        support = f"The data allow that alpha, though it is on the {side} side"
    interval = f"learned from them, alpha is {number(lower, 2)} to {number(upper, 2)} (95% interval)"
    if learned.posterior.problems:
        inside, interval = False, "sampling did not converge when alpha was learned"
        support = "The data allow that alpha" if predicts else "The data do not support that alpha"
    support += (
        f": {interval}, and its cross-validated RMSE is {number(np.sqrt(own))}, against {number(np.sqrt(best))} at "
        f"the best alpha, {number(curve.best, 2)}."
    )
    return Origin(
        estimator, judged.max_error, judged.duality_gap, lower, upper, inside or predicts, (meaning, solved, support)
    )
