"""What a fit's prior claims before the data: draws from it, the targets that they give, and its density.

A flat prior has no draws, so the centred intercept, sigma and any unpenalised terms are held at their posterior ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from priorlens.data.rows import Rows
from priorlens.distributions.dependence_groups import Groups, log_group_prior
from priorlens.distributions.likelihood_glm import GLMLikelihood, Observed
from priorlens.distributions.prior_additive import TYPICAL_SCALE, TYPICAL_SPREAD, largest_scale
from priorlens.distributions.scale_prior import FLAT, Learned
from priorlens.fitting.additive_model import AdditiveModel
from priorlens.fitting.prediction import simulate_targets
from priorlens.fitting.training import Trained
from priorlens.fitting.variables import Values, block_kinds, free_values, reported, top_level_of_blocks
from priorlens.numerics.arrays import Array, Indices
from priorlens.samplers.hyperparameters import Hyperprior, log_hyperprior

# Of a positive variable's logarithm, around where its prior has its mass.
GRID = np.linspace(-16, 16, 1601)
# Under a log link a heavy-tailed prior's eta stops here, so that a count can still be drawn.
LARGEST_ETA = 30.0


class Positive(NamedTuple):
    """The prior of a variable that is about `typical`. `log_density` is that of its logarithm, less a constant."""

    log_density: Callable[[float], float]
    typical: float = 1.0

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        density = np.exp([self.log_density(value) for value in self.typical * np.exp(GRID)])
        cumulative = np.cumsum(density) - density / 2
        return np.asarray(self.typical * np.exp(np.interp(rng.random(shape) * density.sum(), cumulative, GRID)))

    def of(self, values: Array) -> Array:
        return np.asarray(np.vectorize(self.log_density)(values) - np.log(values))


def prior_draws(fit: Trained, kept: Indices, rng: np.random.Generator) -> Values:
    """One beside each of these draws of every chain: coef, intercept, scale and the auxiliary parameters."""
    held, additive = reported(fit, kept), fit.training.additive
    drawn = held | {name: prior.draw(rng, held["scale"].shape) for name, prior in _positives(fit).items()}
    unit, coef = fit.settings.likelihood.unit(drawn)[..., None], held["coef"].copy()
    if additive is not None:
        centre, shared = additive.scaling.centre, additive.term_layout.shared
        drawn |= _block_scales(additive, held["scale"].shape, rng)
        scales = np.repeat(drawn["block_scale"], np.diff(additive.basis.starts)[~additive.is_flat], axis=-1)
        coef[..., shared] = fit.settings.prior.draw(rng, unit * scales, 0) * additive.scaling.widths[shared]
    else:
        design, shared = fit.training.model.design, fit.layout.shared
        centre = design.factor.mean[:-1] * fit.layout.intercept
        if fit.training.scale_prior.tau != FLAT:
            w = fit.settings.prior.draw(rng, unit * drawn["scale"][..., None], int(shared.sum()))
            coef[..., shared] = w / design.scales[shared]
    coef[..., fit.places_of_inputs[fit.layout.priors.places]] = fit.layout.priors.draw(rng, held["scale"].shape)
    if fit.encoding.group is not None:
        drawn["group_sd"] = drawn["group_ratio"] * unit[..., 0] / np.sqrt(Groups(fit.training.data.rows).precision)
        shape = (*held["scale"].shape, len(fit.encoding.group.levels))
        drawn["group_effect"] = drawn["group_sd"][..., None] * rng.standard_normal(shape)
    if fit.ordered:
        drawn["rho"] = rng.uniform(-1, 1, held["scale"].shape)
    return drawn | {"coef": coef, "intercept": held["intercept"] + (held["coef"] - coef) @ centre}


def simulated(
    fit: Trained, drawn: Values, rows: Rows, rng: np.random.Generator, keep_ratios: bool = False
) -> tuple[Array, Array]:
    """By chain, draw and row: what the terms and the offset predict, and a target with its group's part and noise.

    To `keep_ratios` between rows, a draw that passes `LARGEST_ETA` is lowered whole, and not cut off.
    """
    coef, likelihood, precisions = drawn["coef"], fit.settings.likelihood, rows.precisions
    eta = fit.expand(rows.x).times(coef.reshape(-1, coef.shape[-1])).T.reshape(*coef.shape[:2], -1)
    eta += drawn["intercept"][..., None] + rows.offset
    parameters = {name: drawn[name][..., None] for name in fit.posterior.parameters}
    whole = eta + drawn["group_effect"][..., rows.group] if fit.group else eta.copy()
    if fit.ordered:
        whole += _serial_noise(drawn["sigma"], drawn["rho"], rows, rng)
        precisions = np.full(len(precisions), np.inf)
    if likelihood.log_link:
        level = likelihood.level(rows) if likelihood.width_parameter else 0.0
        excess = np.maximum(np.maximum(eta, whole) - level - LARGEST_ETA, 0)
        if keep_ratios:
            excess = excess.max(axis=-1, keepdims=True)
        eta, whole = eta - excess, whole - excess
    mean = likelihood.mean(eta + likelihood.log_mean_noise(parameters, rows.precisions))
    return mean, simulate_targets(fit, rng, whole, parameters, precisions, rows.trials)


def log_prior(fit: Trained, kept: Indices) -> Values:
    """At these posterior draws, the log densities of the priors at the top of the model, each less a constant.

    Only those are power-scaled (Kallioinen and others 2024): where tau is learned its prior is, and not w's given it.
    """
    values, additive = reported(fit, kept), fit.training.additive
    if fit.group:
        unit = fit.settings.likelihood.unit(values) / np.sqrt(Groups(fit.training.data.rows).precision)
        values["group_ratio"] = values["group_sd"] / unit
    found = {}
    if additive is not None:
        top = top_level_of_blocks(fit, additive, kept)
        found["share"] = stats.beta.logpdf(top["share"], 1, block_kinds(additive)[1])
        found["typical"] = stats.lognorm.logpdf(top["typical"], TYPICAL_SPREAD, scale=TYPICAL_SCALE)
    elif isinstance(fit.training.scale_prior.tau, Learned):
        if fit.settings.prior.sparse:  # its prior is that of tau·√k
            values["scale"] = values["scale"] * np.sqrt(np.maximum(np.count_nonzero(values["coef"], axis=-1), 1))
    elif fit.training.scale_prior.tau != FLAT:
        width = fit.settings.likelihood.unit(values) * values["scale"]
        found |= fit.settings.prior.log_densities(
            free_values(fit, values, np.random.default_rng(fit.training.seed)), width
        )
    found |= {name: prior.of(values[name]) for name, prior in _positives(fit).items()}
    own = fit.layout.priors
    found |= own.by_family(own.log_density(values["coef"][..., fit.places_of_inputs[own.places]]))
    return found or {"intercept": np.zeros(values["scale"].shape)}


def _positives(fit: Trained) -> dict[str, Positive]:
    """A learned tau, the likelihood's nu or theta, and the groups' sd over sigma."""
    likelihood, found = fit.settings.likelihood, {}
    if fit.basis is None and isinstance(tau := fit.training.scale_prior.tau, Learned):
        hyperprior = Hyperprior.of(fit.training.scale_prior)
        found["scale"] = Positive(lambda scale: log_hyperprior(hyperprior, scale), tau.cauchy)
    for name in likelihood.parameters.keys() - {likelihood.width_parameter, *likelihood.fixed}:
        assert isinstance(likelihood, GLMLikelihood)
        densities = likelihood.compiled(Observed(*np.ones((3, 1))))
        found[name] = Positive(lambda value: densities.log_prior(np.full(2, value)))  # noqa: B023  (there is one)
    if fit.group:
        found["group_ratio"] = Positive(lambda ratio: log_group_prior(ratio, likelihood.width_parameter is not None))
    return found


def _block_scales(model: AdditiveModel, shape: tuple[int, ...], rng: np.random.Generator) -> Values:
    kinds, absent = block_kinds(model)
    share = rng.beta(1, absent, (*shape, len(absent)))
    typical = rng.lognormal(np.log(TYPICAL_SCALE), TYPICAL_SPREAD, share.shape)
    slab = np.minimum(np.exp(rng.logistic(np.log(typical[..., kinds]), 0.5)), largest_scale(model.likelihood))
    scales = slab * (rng.random(slab.shape) < share[..., kinds])
    return {"share": share, "typical": typical, "block_scale": scales, "scale": np.linalg.norm(scales, axis=-1)}


def _serial_noise(sigma: Array, rho: Array, rows: Rows, rng: np.random.Generator) -> Array:
    noise = rng.standard_normal((len(rows.y), *rho.shape))
    for i, steps in enumerate(np.abs(np.diff(rows.place)).tolist()):
        noise[i + 1] = rho**steps * noise[i] + np.sqrt(1 - rho ** (2 * steps)) * noise[i + 1]
    return np.asarray(np.moveaxis(noise * sigma / np.sqrt(1 - rho**2), 0, -1) / np.sqrt(rows.precisions))
