"""Description length: the bits to send a model A, and then the data D with its help."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from priorlens.distributions.likelihood_normal import total_log_density
from priorlens.distributions.prior import PenalisedPrior
from priorlens.errors import InputError
from priorlens.fitting.gaussian import normal_design
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Design
from priorlens.numerics.problem import Penalty
from priorlens.options import positive

BIT = math.log(2)
# A number rounded to the best grid, √12 standard deviations apart, costs this many nats more than the
# evidence charges for it: half a nat of misfit, less the log of the cell's share (Wallace and Freeman 1987).
ROUNDING = math.log(2 * math.pi * math.e / 12) / 2


@dataclass(frozen=True)
class DescriptionLength:
    """In bits: `model` is L(A) = -log₂ P(A), and `data` is L(D|A) = -log₂ P(D|A)."""

    model: float
    data: float
    precision: float
    weight_precision: float

    @property
    def total(self) -> float:
        return self.model + self.data


def description_length(
    fit: Trained, coef: Any = None, *, precision: float | None = None, weight_precision: float | None = None
) -> DescriptionLength:
    """The two-part code for these coefficients, under the fit's prior at its sigma and tau.

    The total is the negative log posterior plus a constant, so it is shortest at the MAP, which is the
    default. Unpenalised terms are taken at their best values, and as already known to the receiver.

    Args:
        coef: a value for each term, in the user's units.
        precision: the step to which y is sent. By default, a power of ten near sigma/100.
        weight_precision: the step to which weights are sent, on the fitted scale. By default, a power of ten
            near a hundredth of the prior's width.
    """
    design, prior = normal_design(fit.training.model, "The description length"), fit.settings.prior.penalised()
    if fit.alpha == 0:
        raise InputError("A flat prior gives no code for the weights. Fit with a penalty.")
    if isinstance(coef, pd.Series):
        coef = coef.reindex(fit.terms)
    values = np.asarray(fit.point.coef if coef is None else coef, dtype=float)
    if values.shape != (len(fit.terms),) or not np.isfinite(values).all():
        raise InputError(f"coef must be {len(fit.terms):,} finite numbers, one for each term.")
    w, width = design.to_fitted(values), fit.unit * fit.scale
    precision = checked_precision(precision, fit.unit / 100, fit.unit)
    step = checked_precision(weight_precision, width / 100, width, "weight_precision")
    data = total_log_density(design.factor, design.problem.rss(w), fit.unit) + design.factor.count * math.log(precision)
    return DescriptionLength(
        -(prior.log_density(w, width) + len(w) * math.log(step)) / BIT, -float(data) / BIT, precision, step
    )


def checked_precision(given: float | None, near: float, most: float, name: str = "precision") -> float:
    """Density times step is a probability only while the step is small beside the density's own width."""
    if given is None:
        return float(10.0 ** math.floor(math.log10(near)))
    if positive(name, given) > most:
        raise InputError(f"{name} must be at most {most:.3g}, the spread of what is being sent.")
    return float(given)


def subset_nats(size: int, chosen: float) -> float:
    """The cost of naming `chosen` terms out of `size`, given how many."""
    return float(gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1))


def sparse_code(design: Design, prior: PenalisedPrior, penalty: Penalty, w: Vector) -> float:
    """Nats, before the data's precision, to send a sparse estimate and the data.

    It says how many terms are not zero and which, and sends those under the prior, each on the grid that makes
    the message shortest. So it prices the Lasso's own solution, which the evidence does not.
    """
    problem = design.problem
    support = np.flatnonzero(w)
    sigma = math.sqrt(2 * float(penalty.objective(problem, w)) / (problem.dof + len(support)))
    alpha = penalty.l1 / prior.penalty(1.0, problem.weight).l1
    constant, power = prior.scale(alpha, problem.weight)
    width = sigma * constant * sigma**power
    columns = problem.a[:, support] / sigma
    # The prior's term keeps each cell within the prior's own width, so that no weight costs negative bits.
    curvature = columns.T @ columns + (3 * (penalty.l1 / sigma**2) ** 2 + penalty.l2 / sigma**2) * np.eye(len(support))
    cells = np.linalg.slogdet(curvature)[1] / 2 + len(support) * (1 - math.log(12)) / 2
    weights = (
        math.log(problem.size + 1) + subset_nats(problem.size, len(support)) - prior.log_density(w[support], width)
    )
    # The intercept and log sigma have flat priors, and are sent on their best grids too.
    others = design.layout.intercept * (math.log(problem.weight / (2 * math.pi * sigma**2)) / 2 + ROUNDING)
    others += math.log((problem.dof + len(support)) / math.pi) / 2 + ROUNDING
    return float(weights + cells + others - total_log_density(design.factor, problem.rss(w), sigma))
