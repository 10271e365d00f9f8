"""Fitting a dataset, and the result that still has its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.distributions.dependence_ar1 import AR1
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.distributions.registry import dependence_of, likelihood_for
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.credible_sets import credible_sets
from priorlens.fitting.cross_validation import Split, fold_splits
from priorlens.fitting.estimation import Estimate, estimate
from priorlens.fitting.extrapolation import training_range
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import Model
from priorlens.fitting.result import Result
from priorlens.fitting.sandwich import adjusted_draws, design_effect
from priorlens.fitting.settings import Settings
from priorlens.fitting.streamed import Streamed
from priorlens.limits import LARGEST_OFFSET, MAX_STORED_DRAWS
from priorlens.numerics.arrays import Mask, Vector, is_monotone
from priorlens.numerics.design import Design, Layout
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.samplers.posterior import Sampling
from priorlens.wording import quoted

PILOT = Sampling(draws=100, chains=2, max_thin=1)
# Pilot fits end once one changes the design effect by less than this share.
MOST_PILOTS, SETTLED = 5, 0.25


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows of its rows. None of it is saved."""

    data: Dataset
    model: Model
    scale_prior: ScalePrior
    settings: Settings

    @property
    def seed(self) -> int:
        return self.settings.sampling.seed

    def splits(self) -> list[Split]:
        return fold_splits(self.model, self.data, self.seed)

    @cached_property
    def learned(self) -> "Trained":
        """The fit that may judge this one: the same prior, with a strength and scaling that nobody chose."""
        return fit_dataset(
            self.data, replace(self.model.layout, standardize=True, scales=None), self.settings.learning()
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trained(Result):
    training: Training

    def mean_eta(self, rows: Rows) -> Vector:
        """At the posterior mean, without any group's intercept."""
        return rows.eta(self.posterior.mean)

    def residual_rows(self, rows: Rows) -> Rows:
        """As they stand in the least-squares problem at the posterior mean, with their residuals for a target."""
        working = self.training.model.working(rows, self.posterior.mean)
        return working._replace(y=working.y - self.mean_eta(working))

    def held_out_by(self, **splitting: Any) -> "Trained":
        """The same fit, with these fields of its `Dataset` changed."""
        if all(np.array_equal(getattr(self.training.data, name), value) for name, value in splitting.items()):
            return self  # with the refits that it has
        return replace(self, training=replace(self.training, data=replace(self.training.data, **splitting)))


def model_of(data: Dataset, layout: Layout, asked: Likelihood) -> Model:
    """The one place that decides whether the rows reduce to a factor."""
    likelihood = likelihood_for(asked, data.classes)
    rows = data.rows
    kind = dependence_of(data.encoding)
    if kind is Groups and likelihood.width_parameter and _largest_group(data) <= 1:
        raise InputError("Every group has one row, so the groups' intercepts cannot be told from the noise.")
    if kind is AR1 and np.any(rows.weights != 1):
        raise InputError(
            "ordered takes no weights, since a count of rows has no place in time. Precisions it does take."
        )
    if likelihood.ratio and np.ptp(rows.offset) > LARGEST_OFFSET:
        raise InputError(
            f"The offset runs from {rows.offset.min():g} to {rows.offset.max():g}, but it is added on the log scale. "
            'Give the logarithm of the exposure: in the command, --offset "log(COLUMN)".'
        )
    if not isinstance(likelihood, GLMLikelihood):
        return Gaussian(
            likelihood=likelihood, layout=layout, factor=data.factor, dependent=kind(rows) if kind else None
        )
    if kind is AR1:
        raise InputError(
            f"ordered is for the normal and log-normal likelihoods only, and this fit is {likelihood.name}."
        )
    if not data.in_memory:
        return Streamed.of(data, likelihood, layout)
    return GLM(likelihood=likelihood, layout=layout, rows=rows, terms=data.encoding.terms, grouped=kind is Groups)


def _largest_group(data: Dataset) -> float:
    return float(np.bincount(data.rows.group, data.rows.weights if data.weights.are_counts else None).max())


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


def fit_dataset(data: Dataset, layout: Layout, settings: Settings, progress: Progress = silent) -> Trained:
    sampling, terms = settings.sampling, data.encoding.terms
    if sampling.chains * sampling.draws * (len(terms) + 3) > MAX_STORED_DRAWS:
        raise InputError(
            f"{sampling.chains * sampling.draws:,} draws of {len(terms):,} terms are over the limit of "
            f"{MAX_STORED_DRAWS:,} stored values. Ask for fewer draws."
        )
    with serial_blas():
        data = calibrated(data, settings.likelihood, layout.intercept)
        model, factor = model_of(data, layout, settings.likelihood), data.factor
        settings = replace(settings, likelihood=model.likelihood, prior=settings.prior.on_weights(data.weights.unit))
        found = estimate(model, settings, lambda: fold_splits(model, data, sampling.seed), progress)
        if not data.weights.are_counts and model.dependence is None and found.posterior.method != "none":
            found = replace(found, posterior=adjusted_draws(data, found))
        undetermined = _undetermined_by_flat_prior(model.design, found.point.alpha == 0)
    notes = list(found.notes)
    if data.encoding.ordered and is_monotone(data.rows.y):
        notes.append(
            "The target never turns. If the rows were sorted by it, and not by time, do not call them ordered."
        )
    if undetermined.any():
        notes.append(
            f"The data do not determine {quoted(np.array(terms)[undetermined])} separately, and they have no "
            "prior. They are shown at their shortest solution: only their joint effect is an estimate."
        )
    return Trained(
        settings=replace(settings, prior=found.prior),
        layout=layout,
        encoding=data.encoding,
        target=data.target,
        count=data.row_count,
        weight=factor.weight,
        precision=data.precisions.average,
        precision_unit=data.precisions.unit,
        term_sd=factor.sd[:-1],
        target_sd=model.likelihood.eta_sd(data.rows, float(factor.sd[-1])),
        training_range=training_range(data, model.likelihood),
        left_out=data.left_out,
        point=found.point,
        posterior=found.posterior,
        notes=tuple(notes),
        credible_set_terms=credible_sets(found.posterior.points.coef, model.design, data.encoding.column_of_term)
        if settings.prior.sparse
        else (),
        training=Training(data, found.model, found.scale_prior, settings),
    )


def _undetermined_by_flat_prior(design: Design, all_flat: bool) -> Mask:
    penalised = design.layout.penalised
    undetermined = np.zeros(len(penalised), dtype=bool)
    undetermined[~penalised] = design.exempt_null_space.diagonal() > 1e-9
    if all_flat:
        undetermined[penalised] = np.sum(design.problem.svd.vt**2, axis=0) < 1 - 1e-9
    return undetermined
