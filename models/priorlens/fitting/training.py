"""Fitting a dataset, and the result that still has its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.rows import Rows
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.credible_sets import credible_sets
from priorlens.fitting.cross_validation import Split, fold_splits
from priorlens.fitting.estimation import estimate, model_of
from priorlens.fitting.extrapolation import training_range
from priorlens.fitting.model import Model
from priorlens.fitting.result import Result
from priorlens.fitting.sandwich import adjusted_draws, calibrated
from priorlens.fitting.settings import Settings
from priorlens.limits import MAX_STORED_DRAWS
from priorlens.numerics.arrays import Mask, Vector, is_monotone
from priorlens.numerics.design import Design, Layout
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.wording import quoted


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
