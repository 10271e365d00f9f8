"""A fit's posterior draws as the variables of its PyMC model, and their densities. Arrays are by chain and draw."""

import numpy as np
from scipy.special import betaln

from priorlens.distributions.dependence import Dependence
from priorlens.distributions.prior_additive import KINDS, absent_blocks
from priorlens.distributions.registry import dependence_of
from priorlens.distributions.scale_prior import FLAT
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.fitting.result import Result
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Array, Indices
from priorlens.numerics.block_matrix import BlockMatrix

type Values = dict[str, Array]


def evenly_kept(fit: Result, most: int | None) -> Indices:
    """At most so many of each chain's draws, among those that have their latent values."""
    available = np.arange(0, fit.posterior.scale.shape[1], fit.posterior.latent_every)
    count = min(most or len(available), len(available))
    return available[np.arange(count) * len(available) // count]


def reported(fit: Result, kept: Indices | slice) -> Values:
    posterior = fit.posterior
    drawn = {"coef": posterior.coef, "intercept": posterior.intercept, **posterior.parameters, "scale": posterior.scale}
    return {name: each[:, kept] for name, each in drawn.items()}


def dependence_in(fit: Trained) -> Dependence | None:
    kind = dependence_of(fit.encoding)
    return kind(fit.training.data.rows) if kind else None


def every_variable(fit: Trained, kept: Indices, rng: np.random.Generator) -> Values:
    """Those that are `reported`, and the model's free ones."""
    drawn, posterior, additive = reported(fit, kept), fit.posterior, fit.training.additive
    aux_params = {name: drawn[name] for name in posterior.parameters}
    if additive is None:
        drawn |= free_values(fit, drawn, rng)
    else:
        drawn |= _free_values_of_blocks(fit, additive, drawn, kept, rng)
    drawn |= fit.settings.likelihood.free_values(aux_params)
    drawn |= fit.layout.priors.by_family(drawn["coef"][..., fit.places_of_inputs[fit.layout.priors.places]])
    if (dependence := dependence_in(fit)) is not None and posterior.latent is not None:
        drawn |= dependence.free_values(posterior.latent[:, kept // posterior.latent_every], aux_params)
    return drawn


def given_latent(fit: Trained, kept: Indices, terms: BlockMatrix | None = None) -> tuple[Array, Values, Array]:
    """By chain, draw and row: eta, the auxiliary parameters and the precisions, given the group or the row before.

    `terms` are those of the training rows, if they are at hand.
    """
    rows, posterior = fit.training.data.rows, fit.posterior
    coef, terms = posterior.coef[:, kept], terms or fit.expand(rows.x)
    eta = terms.times(coef.reshape(-1, coef.shape[-1])).T.reshape(*coef.shape[:2], -1)
    eta, precisions = eta + posterior.intercept[:, kept, None] + rows.offset, rows.precisions
    by_row = {name: values[:, kept, None] for name, values in posterior.parameters.items()}
    if (dependence := dependence_in(fit)) is not None and posterior.latent is not None:
        eta, precisions = dependence.given(eta, posterior.latent[:, kept // posterior.latent_every], by_row)
    return eta, by_row, precisions


def log_likelihoods(fit: Trained, eta: Array, parameters: Values, precisions: Array) -> Array:
    """Of each training row, with its weight."""
    rows, likelihood = fit.training.data.rows, fit.settings.likelihood
    logs = likelihood.log_density(rows.y, eta, parameters, precisions)
    if fit.encoding.trials is not None:
        successes = np.rint(rows.y * rows.trials)
        logs = logs - (np.log1p(rows.trials) + betaln(successes + 1, rows.trials - successes + 1)) / rows.trials
    return np.asarray(rows.weights * likelihood.power(rows.precisions) * logs)


def block_kinds(model: AdditiveModel) -> tuple[Indices, Array]:
    """The kind of each block that has a scale; and by kind, the second parameter of its share's Beta prior."""
    kinds = model.partition.kinds[: int(np.sum(~model.is_flat))]
    counts = np.bincount(kinds, minlength=len(KINDS)).tolist()
    return kinds, np.array([absent_blocks(*each, model.count) for each in zip(KINDS, counts, strict=True)])


def top_level_of_blocks(fit: Trained, model: AdditiveModel, kept: Indices) -> Values:
    """Each kind's typical scale, and its share, which the sampler integrates out. That has a stream of its own."""
    assert fit.posterior.blocks is not None
    (kinds, absent), (scales, typical) = block_kinds(model), np.split(fit.posterior.blocks, [-len(KINDS)], axis=-1)
    of_kind = (kinds[:, None] == np.arange(len(KINDS))).astype(float)
    live = (scales > 0) @ of_kind
    share = np.random.default_rng(fit.training.seed).beta(1 + live, absent + of_kind.sum(axis=0) - live)
    return {"share": share[:, kept], "typical": typical[:, kept]}


def free_values(fit: Trained, drawn: Values, rng: np.random.Generator) -> Values:
    design, layout, scale_prior = fit.training.model.design, fit.layout, fit.training.scale_prior
    fitted, sigma = drawn["coef"] * design.scales, drawn.get("sigma", 1.0)
    w, width = fitted[..., layout.shared], (sigma * drawn["scale"])[..., None]
    values = {"w": w} if scale_prior.tau == FLAT else fit.settings.prior.free_values(w, width, drawn["scale"], rng)
    if not layout.penalised.all():
        values["w_exempt"] = fitted[..., ~layout.penalised]
    if layout.intercept:
        values["centred_intercept"] = drawn["intercept"] + drawn["coef"] @ design.factor.mean[:-1]
    if "sigma" in drawn and scale_prior.sigma is None:
        values["log_sigma"] = np.log(sigma)
    return values


def _free_values_of_blocks(
    fit: Trained, model: AdditiveModel, drawn: Values, kept: Indices, rng: np.random.Generator
) -> Values:
    """What the sampler integrates out, such as the slab of a block that is zero, is drawn from its conditional."""
    assert fit.posterior.blocks is not None
    scales, typical = np.split(fit.posterior.blocks[:, kept], [-len(KINDS)], axis=-1)
    kinds, live, sigma = block_kinds(model)[0], scales > 0, drawn.get("sigma", np.ones(()))
    is_flat, widths = model.is_flat[model.basis.block_of_term], model.scaling.widths
    w = drawn["coef"] / np.where(widths > 0, widths, np.inf)
    sds = sigma[..., None] * np.repeat(scales, np.diff(model.basis.starts)[~model.is_flat], axis=-1)
    is_known = (sds > 0) & (widths[~is_flat] > 0)
    values = {
        **top_level_of_blocks(fit, model, kept),
        "block_included": live.astype(int),
        "log_slab": np.where(live, np.log(scales + ~live), rng.logistic(np.log(typical[..., kinds]), 0.5)),
        "block_scale": scales,
        "w_unit": np.where(is_known, w[..., ~is_flat] / np.where(is_known, sds, 1.0), rng.standard_normal(sds.shape)),
    }
    if not model.term_layout.penalised.all():
        values["w_exempt"] = w[..., ~model.term_layout.penalised]
    if fit.layout.intercept:
        values["centred_intercept"] = drawn["intercept"] + drawn["coef"] @ model.scaling.centre
    if "sigma" in drawn and "sigma" not in model.likelihood.fixed:
        values["log_sigma"] = np.log(sigma)
    return values
