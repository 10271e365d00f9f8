"""Weights that say how much a row matters, and not how many rows there are: survey weights, class weights and rates.

Such a fit's mode has the sandwich variance H⁻¹JH⁻¹, where H is the weighted curvature and J the variance of the
weighted score, and not the H⁻¹ of its posterior. Two steps give the posterior that width, and move no mode:

1. The weights are divided by the design effect tr(H⁻¹J)/p (Rao and Scott 1981), so that they sum to an effective number
   of rows. That is still a model, whose strength, zeros and held-out scores can be inferred as usual.
2. The draws are stretched about their mean, for what differs between directions (Williams and Savitsky 2021).

A heavy row pulls the fit towards itself, so its residual is enlarged as in the jackknife (HC3; MacKinnon and White
1985). And the more closely a row is fitted, the less its residual says: it then counts as the model expects.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.fitting.estimation import Estimate, estimate, model_of
from priorlens.fitting.model import working_rows
from priorlens.fitting.settings import Settings
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import silent
from priorlens.samplers.posterior import Posterior, Sampling

# A flat prior is taken as one that is this many standard errors wide.
FLAT_WIDTH = 1e4
PILOT = Sampling(draws=100, chains=2, max_thin=1)
# Pilot fits end once one changes the design effect by less than this share.
MOST_PILOTS, SETTLED = 5, 0.25


class Basis(NamedTuple):
    """Coordinates in which the posterior's Normal approximation is white, over the directions that the rows inform.

    The first is the intercept at `centre`, times `level`. The others are coef·`into`, and give coef as ·`back`.
    """

    centre: Vector
    level: float
    into: Matrix
    back: Matrix
    degrees_of_freedom: float

    def of_rows(self, x: Matrix) -> Matrix:
        """How each coordinate moves each row's eta."""
        intercept = 1 / self.level if self.level else 0.0
        return np.column_stack([np.full(len(x), intercept), (x - self.centre) @ self.back.T])


class ScoreSums(NamedTuple):
    """Sums over the rows of ggᵀ times s² and times 1 - h, with g a row in the `Basis`, s its score and h its leverage.

    `fourth` is the sum of (g·s)⁴. Here g is multiplied by the root of the row's curvature, and s is divided by it.
    """

    observed: Matrix
    expected: Matrix
    fourth: float

    @property
    def dispersion(self) -> float:
        """The design effect, times sigma² if there is one."""
        return float(np.trace(self.observed) / np.trace(self.expected))

    @property
    def degrees_of_freedom(self) -> float:
        """Of the sandwich variance in a typical direction, by Satterthwaite's rule."""
        return max(3 * float(np.sum(self.observed.diagonal() ** 2)) / (self.fourth or np.inf), 3.0)


def calibrated(data: Dataset, likelihood: Likelihood, intercept: bool, least: float = 1.0) -> Dataset:
    """With weights that are not counts divided by their design effect, or by `least` if that is greater.

    It comes from short Ridge fits, so that every prior sees the same rows. With groups it is Kish's (1965), since their
    intercepts answer for what the rows of a group share.
    """
    if data.weights.are_calibrated:
        return data
    rows, effect = data.rows, 1.0
    if data.encoding.group or data.encoding.ordered:
        each = rows.weights / rows.trials
        effect = float(np.average(each**2, weights=rows.trials))
    else:
        for _ in range(MOST_PILOTS):
            sample = Dataset(rows.reweighted(1 / effect), data.encoding, data.target, {}, data.account, data.precisions)
            pilot = _pilot(replace(sample, classes=data.classes), likelihood, intercept)
            if pilot.model.likelihood.unit(pilot.point.parameters) == 0:
                break
            last, effect = effect, max(effect * design_effect(sample, pilot), least)
            if abs(effect / last - 1) < SETTLED:
                break
    data = data.reweighted(1 / effect)
    return replace(data, weights=data.weights._replace(are_calibrated=True))


def _pilot(data: Dataset, likelihood: Likelihood, intercept: bool) -> Estimate:
    if likelihood.width_parameter:  # the design effect is measured against the noise that there is
        likelihood = replace(likelihood, **{likelihood.width_parameter: None})
    model = model_of(data, Layout(np.ones(len(data.encoding.terms), dtype=bool), True, intercept), likelihood)
    return estimate(model, Settings(NormalPrior(), model.likelihood, None, None, PILOT), list, silent)


def design_effect(data: Dataset, found: Estimate) -> float:
    """The variance of the weighted score, over what the model takes it to be.

    That rests on the few heaviest rows, and is itself uncertain. So it is raised to about the variance of a Student-t.
    """
    unit = float(found.model.likelihood.unit(found.point.parameters))
    scores = _scores(data, found, _basis(found))
    return scores.dispersion / unit**2 * (1 + 2 / scores.degrees_of_freedom)


def adjusted_draws(data: Dataset, found: Estimate) -> Posterior:
    """The posterior with J in place of H in every direction, but at its own overall width."""
    basis, posterior = _basis(found), found.posterior
    scores = _scores(data, found, basis)
    excess, axes = np.linalg.eigh(scores.observed / scores.dispersion - scores.expected)
    change = (axes * (np.sqrt(np.maximum(1 + excess, 0.0)) - 1)) @ axes.T
    (coef, intercept), mean = posterior.points, posterior.mean
    deviations = coef - mean.coef
    levels = intercept - mean.intercept + deviations @ basis.centre
    moves = np.column_stack([levels * basis.level, deviations @ basis.into]) @ change
    shifts = np.where(coef == 0, 0.0, moves[:, 1:] @ basis.back)  # a sparse prior keeps its zeros
    intercept = intercept + (moves[:, 0] / basis.level if basis.level else 0.0) - shifts @ basis.centre
    shape = posterior.intercept.shape
    return replace(posterior, coef=(coef + shifts).reshape(*shape, -1), intercept=intercept.reshape(shape))


def _basis(found: Estimate) -> Basis:
    """The prior is taken as Normal, as wide for each term as its scale or, if they are larger, the term's draws."""
    model, posterior = found.model, found.posterior
    design = model.quadratic(posterior.mean)
    unit = float(model.likelihood.unit(found.point.parameters))
    root = design.root[:, :-1] * design.scales
    widths = np.maximum(found.point.scale / design.scales, np.sqrt(np.mean(posterior.points.coef**2, axis=0)) / unit)
    flat = FLAT_WIDTH / np.maximum(np.linalg.norm(root, axis=0), 1e-150)
    widths = np.where(model.layout.penalised, np.minimum(widths, flat), flat)
    own = model.layout.priors
    widths[own.places] = np.minimum(own.scales * np.sqrt(1 + own.is_laplace) / unit, flat[own.places])
    _, s, vt = np.linalg.svd(root * widths, full_matrices=False)
    gains = np.sqrt(1 + s**2)[:, None]
    centre, level = design.factor.mean[:-1], np.sqrt(design.factor.weight)
    if not model.layout.intercept:
        centre, level = np.zeros(len(centre)), 0.0
    freedom = model.layout.intercept + float(np.sum(1 - gains**-2))
    return Basis(centre, float(level), (gains * vt / widths).T, vt * widths / gains, freedom)


def _scores(data: Dataset, found: Estimate, basis: Basis) -> ScoreSums:
    # A row of trials was sampled and weighted as one. Without those, `Rows.trials` are a row's independent copies.
    has_copies = data.encoding.trials is None
    observations = data.account.rows_used * (data.rows.trials.mean() if has_copies else 1.0)
    usual_leverage = min(basis.degrees_of_freedom / observations, 0.999)
    likelihood, parameters, at = found.model.likelihood, found.point.parameters, found.posterior.mean

    def of_rows(rows: Rows) -> ScoreSums:
        working = working_rows(likelihood, parameters, at, rows)
        curvature, copies = working.weights * working.precisions, rows.trials if has_copies else 1.0
        g = np.sqrt(curvature)[:, None] * basis.of_rows(rows.x)
        unexplained = np.maximum(1 - np.sum(g**2, axis=1) / copies, 1e-9)
        squares = curvature / copies * (working.y - working.eta(at)) ** 2 * (1 - usual_leverage) / unexplained
        fourth = float(squares**2 / copies @ np.sum(g**4, axis=1))
        return ScoreSums(g.T @ (squares[:, None] * g), g.T @ (unexplained[:, None] * g), fourth)

    return ScoreSums._make(np.sum(each, axis=0) for each in zip(*data.over_rows(of_rows), strict=True))
