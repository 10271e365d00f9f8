"""From rows to an additive model's posterior, and its mode: generalised Ridge at the median scales."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.data.duplicates import counted_once
from priorlens.data.folds import SAMPLED_ROWS
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior_additive import KINDS
from priorlens.errors import InputError
from priorlens.fitting.additive_model import AdditiveModel, additive_model
from priorlens.fitting.additive_tall import resampler
from priorlens.fitting.result import Point
from priorlens.limits import MAX_STORED_DRAWS
from priorlens.numerics.arrays import Matrix
from priorlens.numerics.design import Layout
from priorlens.numerics.threads import Progress
from priorlens.numerics.threads import blocks as chunks
from priorlens.samplers.additive_kernel import AdditiveKernel
from priorlens.samplers.chains import Draws, latent_every
from priorlens.samplers.diagnostics import diagnose
from priorlens.samplers.posterior import MOSTLY, SELDOM, Posterior, Sampling, sample

JUDGED_ROWS = 20
# The mean number of copies of a row from which they matter.
MANY_COPIES = 1.1
# A column that matters with less probability is far from being named, so that probability need not be precise.
LIKELY = 0.75


def without_copies(data: Dataset, likelihood: Likelihood) -> Dataset:
    """If rows are repeated whole, with weights that sum to the effective number of different ones (Kish 1965).

    A model that can pass through every different row would find no noise at all. But only what is continuous never
    repeats by chance: the noise or, for classes and counts, some column. Where the target varies at one setting of the
    columns, every row counts.
    """
    if not (data.in_memory and data.weights.are_counts and data.encoding.trials is None):
        return data
    distinct = counted_once(data.rows)
    copies, least = float(np.average(distinct.weights, weights=distinct.weights)), len(distinct.y) / MANY_COPIES
    if copies < MANY_COPIES or len(counted_once(distinct._replace(y=0 * distinct.y)).y) < least:
        return data
    if likelihood.width_parameter is None and all(len(np.unique(column)) < least for column in distinct.x.T):
        return data
    data = data.reweighted(1 / copies)
    return replace(data, weights=data.weights._replace(are_counts=False))


def model_of_dataset(data: Dataset, layout: Layout, likelihood: Likelihood, seed: int) -> AdditiveModel:
    """Of more than SAMPLED_ROWS, so many choose the knots and the pairs. The others are visited a part at a time."""
    if data.in_memory and len(data.rows.y) <= SAMPLED_ROWS:
        return additive_model(data.rows, data.encoding, layout, likelihood)
    chosen = additive_model(data.sampled(seed, SAMPLED_ROWS).rows, data.encoding, layout, likelihood)
    model = replace(chosen, count=data.factor.count, over_rows=data.over_rows, start=chosen.pilot)
    must_hold = data.encoding.ordered or not likelihood.convex or (data.encoding.group and not model.loss.is_quadratic)
    return model.holding(data.rows) if must_hold else model


def fitted(
    data: Dataset, model: AdditiveModel, sampling: Sampling, progress: Progress, watched: Matrix | None
) -> tuple[AdditiveModel, Posterior]:
    """The posterior, and the model that gave it. A tall GLM holds all its rows only if its approximation fails."""
    if model.over_rows is not None and not model.loss.is_quadratic and data.in_memory:
        with suppress(InputError):
            posterior = _posterior(model, replace(sampling, max_thin=min(sampling.max_thin, 8)), progress, watched)
            if not posterior.problems:
                return model, posterior
        model = model.holding(data.rows)
    return model, _posterior(model, sampling, progress, watched)


def _posterior(model: AdditiveModel, sampling: Sampling, progress: Progress, watched: Matrix | None) -> Posterior:
    """`watched` is as in `sample`."""
    if sampling.chains * sampling.draws * model.loss.z.size > MAX_STORED_DRAWS:
        raise InputError(
            f"{sampling.chains * sampling.draws:,} draws of {model.loss.z.size:,} terms are over the limit of "
            f"{MAX_STORED_DRAWS:,} stored values. Ask for fewer draws."
        )
    rng, *rngs = np.random.Generator(np.random.SFC64(sampling.seed)).spawn(sampling.chains + 1)
    finish = partial(_in_user_units, model)
    kernel = AdditiveKernel(model.loss, model.partition, model.pilot, model.count, finish, rngs, sampling.cores)
    sampler = kernel if model.over_rows is None or model.loss.is_quadratic else resampler(model, kernel, rng)
    if watched is not None:
        watched = model.basis.expand(watched).to_dense()
    return sample(sampler, Draws.as_coefficients, sampling, progress, watched, partial(_judged, model, sampling.cores))


def _judged(model: AdditiveModel, cores: int | None, posterior: Posterior) -> Posterior:
    """Diagnose eta at some rows, the auxiliary parameters, the sure lines and levels, and which columns matter."""
    basis, coef, x = model.basis, posterior.coef, model.sample.x
    eta = basis.expand(x[:: -(-len(x) // JUDGED_ROWS)]).times(posterior.points.coef).T.reshape(*coef.shape[:2], -1)
    sure = np.flatnonzero(posterior.inclusion[: len(basis.inputs)] > MOSTLY)
    judged = np.dstack([eta + posterior.intercept[..., None], coef[..., sure], *posterior.parameters.values()])
    is_live = (coef[..., basis.starts[:-1]] != 0).reshape(posterior.scale.size, -1)
    matters = is_live @ basis.columns_of_blocks(len(model.encoding.columns)) > 0
    shares = matters.mean(axis=0)
    unsure = (shares > LIKELY) & (shares < 1 - SELDOM)
    ess = diagnose(matters[:, unsure].reshape(*coef.shape[:2], -1).astype(float), cores).ess
    error = np.sqrt(np.fmax.reduce((shares * (1 - shares))[unsure] / ess, initial=0.0))
    return replace(posterior, judged=diagnose(judged, cores), column_error=float(error))


def mode_of(model: AdditiveModel, posterior: Posterior) -> Point:
    """It holds each block's scale and the auxiliary parameters at their posterior medians."""
    parameters = {name: float(np.median(draws)) for name, draws in posterior.parameters.items()}
    latent = None if posterior.latent is None else posterior.latent.mean(axis=(0, 1))
    start = model.to_fitted(posterior.mean, latent)
    theta = model.loss.minimiser(start, model.precision(median_scales(model, posterior)), parameters)
    point, groups = model.to_user(theta[None])
    if model.encoding.ordered:
        groups = _last_residual(model, theta[None])
    scale, latent = float(np.median(posterior.scale)), None if latent is None else groups[0]
    return Point(point.coef[0], float(point.intercept[0]), np.nan, scale, parameters, latent)


def median_scales(model: AdditiveModel, posterior: Posterior) -> np.ndarray:
    """Of the blocks in the model's partition. The group's is the ratio of two medians, as under other priors."""
    assert posterior.blocks is not None
    scales = np.quantile(posterior.blocks[..., : -len(KINDS)], 0.5, axis=(0, 1), method="lower")
    if not model.scaling.groups:
        return np.asarray(scales)
    medians = {name: np.median(draws) for name, draws in posterior.parameters.items()}
    return np.append(scales, medians["group_sd"] / model.likelihood.unit(medians) / model.scaling.group_width)


def _in_user_units(model: AdditiveModel, draws: Draws) -> Draws:
    """From the kernel's draws, whose θ is followed by the scales."""
    shape, size, scaling = draws.scale.shape, model.loss.z.size, model.scaling
    theta, latent = (
        np.empty((draws.scale.size, len(model.basis.terms) + 1)),
        np.empty((draws.scale.size, scaling.groups)),
    )
    for rows in chunks(len(theta), 200_000 // size):  # so that there is no second copy of all the draws
        (theta[rows, :-1], theta[rows, -1]), latent[rows] = model.to_user(draws.flat_theta[rows])
    parameters = {name: draws.parameters[name] for name in model.pilot.parameters if name in draws.parameters}
    blocks = draws.theta[..., size:]
    if scaling.groups:
        group = len(model.partition.spans) - 1
        parameters["group_sd"] = blocks[..., group] * model.likelihood.unit(parameters) * scaling.group_width
        blocks = np.delete(blocks, group, axis=-1)
    elif model.encoding.ordered:
        latent = _last_residual(model, draws.flat_theta[:, :size])
    found = Draws(theta.reshape(*shape, -1), draws.scale, parameters, blocks=blocks.copy())
    if latent.size:
        every = latent_every(draws.scale.size, latent.shape[-1])
        return found._replace(latent=latent.reshape(*shape, -1)[:, ::every].copy())
    return found


def _last_residual(model: AdditiveModel, theta: Matrix) -> Matrix:
    last = model.rows.take(slice(-1, None))
    fitted = replace(model.loss, rows=last).z.times(theta).T
    return np.asarray((last.response - model.loss.level - fitted) * np.sqrt(last.precisions))
