"""Fitting a dataset, and the result that still has its rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from priorlens.base.errors import InputError
from priorlens.base.limits import MAX_STORED_DRAWS
from priorlens.base.wording import quoted
from priorlens.data.dataset import Dataset
from priorlens.fitting.cross_validation import Split, fold_splits
from priorlens.fitting.estimation import estimate
from priorlens.fitting.model import Model
from priorlens.fitting.reduced import Reduced
from priorlens.fitting.result import Result
from priorlens.fitting.row_wise import RowWise
from priorlens.fitting.settings import Settings
from priorlens.likelihoods import Likelihood, RowWiseLikelihood, likelihood_for
from priorlens.numerics.arrays import Mask
from priorlens.numerics.threads import Progress, serial_blas, silent
from priorlens.priors.strength import Strength
from priorlens.quadratic.design import Design, Layout


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit knows of its rows. None of it is saved."""

    data: Dataset
    model: Model
    strength: Strength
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


def model_of(data: Dataset, layout: Layout, asked: Likelihood) -> Model:
    """The one place that decides whether the rows reduce to a factor."""
    likelihood = likelihood_for(asked, data.classes)
    if not isinstance(likelihood, RowWiseLikelihood):
        return Reduced(data.factor, likelihood, layout)
    if np.any(data.rows.precisions != 1):
        raise InputError(
            f"Precisions divide the noise's variance, and the {likelihood.name} likelihood has none. Pass them as "
            'weights, or name the likelihood "normal".'
        )
    return RowWise(data.rows, data.encoding.terms, likelihood, layout)


def fit_dataset(data: Dataset, layout: Layout, settings: Settings, progress: Progress = silent) -> Trained:
    sampling, terms = settings.sampling, data.encoding.terms
    if sampling.chains * sampling.draws * (len(terms) + 3) > MAX_STORED_DRAWS:
        raise InputError(
            f"{sampling.chains * sampling.draws:,} draws of {len(terms):,} terms are over the limit of "
            f"{MAX_STORED_DRAWS:,} stored values. Ask for fewer draws."
        )
    with serial_blas():
        model = model_of(data, layout, settings.likelihood)
        settings, factor = replace(settings, likelihood=model.likelihood), data.factor
        found = estimate(model, settings, lambda: fold_splits(model, data, sampling.seed), progress)
        undetermined = _undetermined_by_flat_prior(model.design, found.point.alpha == 0)
    notes = list(found.notes)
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
        count=factor.count,
        weight=factor.weight,
        precision=data.precisions.average,
        precision_unit=data.precisions.unit,
        term_sd=factor.sd[:-1],
        target_sd=model.likelihood.eta_sd(float(factor.sd[-1])),
        left_out=data.left_out,
        point=found.point,
        posterior=found.posterior,
        notes=tuple(notes),
        training=Training(data, model, found.strength, settings),
    )


def _undetermined_by_flat_prior(design: Design, all_flat: bool) -> Mask:
    penalised = design.layout.penalised
    undetermined = np.zeros(len(penalised), dtype=bool)
    basis = np.linalg.qr(design.free_root).Q if design.free_root.size else design.free_root
    undetermined[~penalised] = np.sum(basis**2, axis=1) < 1 - 1e-9
    if all_flat:
        undetermined[penalised] = np.sum(design.problem.svd.vt**2, axis=0) < 1 - 1e-9
    return undetermined
