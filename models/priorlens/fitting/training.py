"""Fitting a dataset, and the result that still has its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorlens.data.basis import CHUNK_ROWS
from priorlens.data.dataset import Dataset
from priorlens.data.folds import SAMPLED_ROWS
from priorlens.data.rows import Rows
from priorlens.distributions.dependence_groups import Groups
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.scale_prior import ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.additive import fitted, mode_of, model_of_dataset, without_copies
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.fitting.credible_sets import credible_sets
from priorlens.fitting.cross_validation import Split, fold_splits
from priorlens.fitting.estimation import checked_likelihood, estimate, model_of
from priorlens.fitting.extrapolation import training_range
from priorlens.fitting.glm import GLM
from priorlens.fitting.model import Model
from priorlens.fitting.result import Result
from priorlens.fitting.sandwich import adjusted_draws, calibrated
from priorlens.fitting.settings import Settings
from priorlens.limits import MAX_STORED_DRAWS
from priorlens.numerics.arrays import Mask, Vector, is_monotone
from priorlens.numerics.design import Coefficients, Design, Layout
from priorlens.numerics.threads import Progress, blocks, in_threads, serial_blas, silent
from priorlens.solvers.glm_loss import GLMLoss
from priorlens.wording import quoted

# An additive fit's sigma, over the target's sd, below which it is the sampler's floor and no noise.
NOISELESS = 2e-5
# Of rows × terms. An additive model has many more terms than its table has columns.
MOST_EXPANDED = 25_000_000


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows of its rows. None of it is saved. Its model is `linear` in the inputs, or `additive`."""

    data: Dataset
    settings: Settings
    linear: tuple[Model, ScalePrior] | None = None
    additive: AdditiveModel | None = None

    @property
    def model(self) -> Model:
        return self._linear[0]

    @property
    def scale_prior(self) -> ScalePrior:
        return self._linear[1]

    @property
    def _linear(self) -> tuple[Model, ScalePrior]:
        if self.linear is None:
            raise InputError(
                "That is for a prior on the table's own terms, such as the Lasso's, and not for the additive prior."
            )
        return self.linear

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

    @property
    def rows_at_once(self) -> int:
        """The most rows whose terms an analysis may hold whole."""
        return max(MOST_EXPANDED // len(self.terms), SAMPLED_ROWS)

    @property
    def is_expandable(self) -> bool:
        """Whether the terms of all its rows are at hand, or may be made at once."""
        data = self.training.data
        return data.in_memory and (self.basis is None or len(data.rows.y) <= self.rows_at_once)

    def mean_eta(self, rows: Rows) -> Vector:
        """At the posterior mean, without any group's intercept."""
        mean = self.posterior.mean
        parts = in_threads(lambda part: self.expand(rows.x[part]).times(mean.coef[0]), blocks(len(rows.y), CHUNK_ROWS))
        return np.asarray(rows.offset + np.concatenate([[], *parts]) + mean.intercept[0])

    def residual_rows(self, rows: Rows) -> Rows:
        """As they stand in the least-squares problem at the posterior mean, with their residuals for a target."""
        likelihood, rows = self.settings.likelihood, rows._replace(offset=self.mean_eta(rows))
        if not isinstance(likelihood, GLMLikelihood):
            return rows.fitting(rows.response)
        loss = GLMLoss(rows, likelihood, self.point.parameters, Groups(rows) if self.group else None)
        return loss.working(Coefficients(np.zeros((1, rows.x.shape[1])), np.zeros(1)))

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
        likelihood = checked_likelihood(data, settings.likelihood)
        settings = replace(settings, likelihood=likelihood, prior=settings.prior.on_weights(data.weights.unit))
        layout = replace(layout, power=settings.prior.factor_power)
        if settings.prior.has_blocks:
            data = without_copies(data, likelihood)
        fit = (_fit_additive if settings.prior.has_blocks else _fit_linear)(data, layout, settings, progress)
    if data.encoding.ordered and is_monotone(data.rows.y):
        note = "The target never turns. If the rows were sorted by it, and not by time, do not call them ordered."
        fit = replace(fit, notes=(*fit.notes, note))
    if settings.prior.sparse:
        sets = credible_sets(fit.of_inputs(fit.coef_draws), data.factor, layout, data.encoding.column_of_term)
        places = fit.places_of_inputs.tolist()
        fit = replace(fit, credible_set_terms=tuple(tuple(places[term] for term in each) for each in sets))
    return fit


def _fit_linear(data: Dataset, layout: Layout, settings: Settings, progress: Progress) -> Trained:
    model = model_of(data, layout, settings.likelihood)
    found = estimate(model, settings, lambda: fold_splits(model, data, settings.sampling.seed), progress)
    if not data.weights.are_counts and model.dependence is None and found.posterior.method != "none":
        found = replace(found, posterior=adjusted_draws(data, found))
    notes = found.notes
    if (undetermined := _undetermined_by_flat_prior(model.design, found.point.alpha == 0)).any():
        notes += (
            f"The data do not determine {quoted(np.array(data.encoding.terms)[undetermined])} separately, and they "
            "have no prior. They are shown at their shortest solution: only their joint effect is an estimate.",
        )
    return Trained(
        **_of_rows(data, settings),
        settings=replace(settings, prior=found.prior),
        layout=layout,
        term_sd=data.factor.sd[:-1],
        point=found.point,
        posterior=found.posterior,
        notes=notes,
        training=Training(data, settings, linear=(found.model, found.scale_prior)),
    )


def _fit_additive(data: Dataset, layout: Layout, settings: Settings, progress: Progress) -> Trained:
    likelihood = settings.likelihood
    if isinstance(likelihood, GLMLikelihood) and not layout.penalised.all():
        GLM(likelihood=likelihood, layout=layout, rows=data.rows, terms=data.encoding.terms).require_exempt_bounded()
    progress("choosing curves and pairs", 0.0)
    model = model_of_dataset(data, layout, likelihood, settings.sampling.seed)
    model, posterior = fitted(data, model, settings.sampling, progress, None)
    notes = []
    if "sigma" in posterior.parameters and posterior.parameters["sigma"].max() < NOISELESS * data.factor.sd[-1]:
        notes.append("The target is all but an exact function of the columns: there is next to no noise to infer.")
    return Trained(
        **_of_rows(data, settings),
        settings=settings,
        layout=layout,
        basis=model.basis,
        term_sd=model.scaling.sd,
        point=mode_of(model, posterior),
        posterior=posterior,
        notes=tuple(notes),
        training=Training(data, settings, additive=model),
    )


def _of_rows(data: Dataset, settings: Settings) -> dict[str, Any]:
    """The fields of a `Result` that need no draws."""
    return {
        "encoding": data.encoding,
        "target": data.target,
        "count": data.row_count,
        "weight": data.factor.weight,
        "precision": data.precisions.average,
        "precision_unit": data.precisions.unit,
        "target_sd": settings.likelihood.eta_sd(data.rows, float(data.factor.sd[-1])),
        "training_range": training_range(data, settings.likelihood, settings.prior.has_blocks),
        "left_out": data.left_out,
    }


def _undetermined_by_flat_prior(design: Design, all_flat: bool) -> Mask:
    penalised = design.layout.penalised
    undetermined, problem = np.zeros(len(penalised), dtype=bool), design.problem
    undetermined[~penalised] = design.exempt_null_space.diagonal() > 1e-9
    if all_flat:
        undetermined[design.layout.shared] = np.sum(problem.given(problem.priors.means).svd.vt ** 2, axis=0) < 1 - 1e-9
    return undetermined
