"""Which sampler serves which model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from priorlens.data.standardised import standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood_glm import GLMLikelihood
from priorlens.distributions.prior_normal import NormalPrior
from priorlens.distributions.scale_prior import FLAT, ScalePrior
from priorlens.errors import InputError
from priorlens.fitting.gaussian import Gaussian
from priorlens.fitting.glm import GLM
from priorlens.fitting.hyperprior import is_noiseless, scale_prior_for
from priorlens.fitting.model import Model
from priorlens.fitting.settings import Settings
from priorlens.fitting.streamed import Streamed
from priorlens.numerics.arrays import Vector
from priorlens.numerics.design import Coefficients, Design
from priorlens.numerics.problem import Penalty
from priorlens.numerics.threads import silent
from priorlens.samplers.chains import Draws, Sampler
from priorlens.samplers.exact import ExactSampler, PointMass
from priorlens.samplers.gibbs_coordinate_kernel import CoordinateGibbs, suits_coordinates
from priorlens.samplers.gibbs_dependent_kernel import DependentGibbs
from priorlens.samplers.gibbs_kernel import BlockGibbs
from priorlens.samplers.importance import ImportanceResampler, parameter_grid
from priorlens.samplers.posterior import Sampling
from priorlens.samplers.ridge_gibbs import RidgeGibbs
from priorlens.samplers.spike_slab_kernel import SpikeSlabGibbs
from priorlens.samplers.spike_slab_logistic_kernel import LogisticSpikeSlab
from priorlens.samplers.split_hmc_kernel import SplitHMC
from priorlens.solvers.minimisers import minimisers


class ChosenSampler(NamedTuple):
    """A sampler, and the way from its draws to the user's units. That may overwrite them."""

    sampler: Sampler
    to_user: Callable[[Draws], Coefficients]


def choose_sampler(
    model: Model, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator], rng: np.random.Generator
) -> ChosenSampler:
    """Each chain has one of `rngs`. `rng` draws any unpenalised terms that the sampler integrates out."""
    prior, cores = settings.prior, settings.sampling.cores
    is_flat = scale_prior.tau == FLAT
    if isinstance(model, GLM) and is_flat:
        model.require_bounded()
    has_own = model.layout.priors.size > 0
    if has_own and is_flat and settings.sampling.sampler != "nuts" and not isinstance(model, Streamed):
        model = replace(model, layout=model.layout.where_flat())
    sampler: Sampler
    match model:
        case Gaussian(dependence=None) if scale_prior == ScalePrior(FLAT) and is_noiseless(model.design):
            sampler = PointMass(minimisers(model.design.problem, [Penalty(0.0, 0.0)])[0], len(rngs))
        case _ if settings.sampling.sampler == "nuts":
            return _nuts(model, settings, scale_prior, rngs, rng)
        case Streamed():
            return ChosenSampler(_importance_resampler(model, settings, scale_prior, rngs, rng), Draws.as_coefficients)
        case GLM() if prior.sparse:
            start = model.start(scale_prior)
            sampler = LogisticSpikeSlab(model.fitted, model.design.problem, scale_prior, start, rngs, cores)
        case GLM():
            sampler = SplitHMC(
                model.fitted, prior, scale_prior, model.start(scale_prior), model.design.problem.priors, rngs, cores
            )
        case Gaussian(dependence=Dependence() as dependence):
            rows = standardised(dependence.rows, model.design)
            sampler = DependentGibbs(rows, dependence, model.design.problem, prior, scale_prior, rngs, cores)
            return ChosenSampler(sampler, lambda draws: rows.to_user(draws.flat_theta))
        case Gaussian() if prior.sparse:
            sampler = SpikeSlabGibbs(model.whitened.problem, scale_prior, rngs, cores)
        case Gaussian() if prior.mixture is None or is_flat:
            sampler = (RidgeGibbs if has_own else ExactSampler)(model.whitened.problem, scale_prior, rngs, cores)
        case Gaussian() if prior.mixture is not None:
            kernel = CoordinateGibbs if suits_coordinates(model.whitened.problem, prior.mixture) else BlockGibbs
            sampler = kernel(model.whitened.problem, scale_prior, prior.mixture, rngs, cores)
    if isinstance(model, GLM):
        return ChosenSampler(sampler, lambda draws: model.fitted.to_user(draws.flat_theta))
    assert isinstance(model, Gaussian)
    return ChosenSampler(sampler, partial(_with_free_terms, model.whitened, rng))


def with_pilot_parameters[M: Model](model: M) -> M:
    """The model at the medians of a short run under a learned Ridge prior, if it needs parameters and holds none."""
    if model.parameters or not model.has_aux_params:
        return model
    settings = Settings(NormalPrior(), model.likelihood, None, None, Sampling())
    rng = np.random.default_rng(0)
    sampler, _ = choose_sampler(model, settings, scale_prior_for(model, settings, None)[0], rng.spawn(2), rng)
    draws = _short_run(sampler, 150)
    return model.at({name: float(np.median(values)) for name, values in draws.parameters.items()})


def _short_run(sampler: Sampler, draws: int) -> Draws:
    sampler.warm_up(silent)
    sampler.switch_method(1, silent)
    return sampler.finish(sampler.run_chains(draws, 1, silent))


def _with_free_terms(design: Design, rng: np.random.Generator, draws: Draws) -> Coefficients:
    return design.to_user(draws.flat_theta, draws.parameters["sigma"].ravel(), rng)


def _nuts(
    model: Model, settings: Settings, scale_prior: ScalePrior, rngs: list[np.random.Generator], rng: np.random.Generator
) -> ChosenSampler:
    from priorlens.mode.pymc_model import regression_model, summarised_model
    from priorlens.samplers.nuts import Nuts, starts_in_each_mode

    design, problem, prior, cores = model.design, model.design.problem, settings.prior, settings.sampling.cores
    shared = problem.given(problem.priors.means)
    if scale_prior.tau == FLAT and len(shared.svd.s) < shared.size:
        raise InputError(
            "With alpha=0 and columns that repeat each other the posterior is improper, so NUTS cannot "
            "sample it. Use the default sampler, or a positive alpha."
        )
    # Where the data say little, w follows its width, and the centred form is a funnel that NUTS cannot enter.
    explained = problem.total - problem.least_rss
    centred = explained * (problem.dof - problem.size) > 10 * problem.size * problem.least_rss
    if isinstance(model, GLM):
        rows = model.distinct
        information = model.start(scale_prior).scale * float(np.median(model.fitted.column_norms))
        centred = model.weight > 10 * problem.size and information > 4
    elif isinstance(model.likelihood, GLMLikelihood):
        raise InputError(f"NUTS needs the rows of a {model.likelihood.name} fit in memory. Use the default sampler.")
    elif model.dependence is not None:
        rows = model.dependence.rows
    else:
        summarised = summarised_model(problem, prior, scale_prior, centred)
        sampler = Nuts(
            summarised,
            ["every_w" if problem.priors.size else "w"],
            ["sigma"],
            starts_in_each_mode(problem, scale_prior),
            rngs,
            cores,
        )
        return ChosenSampler(sampler, partial(_with_free_terms, design, rng))
    names = list(model.likelihood.parameters)
    if model.dependence is not None:
        names.append(model.dependence.parameter)
    on_rows = regression_model(rows, design, model.likelihood, prior, scale_prior, model.dependence, centred=centred)
    sampler = Nuts(on_rows, ["coef", "intercept"], names, [{}], rngs, cores)
    return ChosenSampler(sampler, lambda draws: design.shortest(draws.as_coefficients()))


def _importance_resampler(
    model: Streamed,
    settings: Settings,
    scale_prior: ScalePrior,
    rngs: list[np.random.Generator],
    rng: np.random.Generator,
) -> ImportanceResampler:
    """First the approximation is moved to the middle of the posterior."""

    def proposal(approx: Gaussian, streams: list[np.random.Generator]) -> ChosenSampler:
        return choose_sampler(approx, settings, scale_prior, streams, streams[0].spawn(1)[0])

    def draws_of(approx: Gaussian) -> Coefficients:
        sampler, to_user = proposal(approx, rngs[0].spawn(2))
        return to_user(_short_run(sampler, 100))

    def centre(approx: Gaussian) -> Coefficients:
        return draws_of(approx).mean

    tolerance, grid = model.design.problem.size + 5.0, None
    model.converge(centre, tolerance, model.anchor.approx.parameters)
    if model.parameters.keys() - model.likelihood.fixed.keys():
        # Given a draw, and not the mean, which fits the rows better than any draw and so understates their noise.
        coef, intercept = draws_of(model.anchor.approx)
        ((name, guess),) = model.parameters.items()

        def log_likelihood_at(values: Vector) -> Vector:
            points = Coefficients(np.repeat(coef[-1:], len(values), axis=0), np.repeat(intercept[-1], len(values)))
            return model.log_likelihoods(points, {name: values})

        grid = parameter_grid(name, float(guess), log_likelihood_at, model.likelihood)
        model.converge(centre, tolerance, {name: float(grid.quantile(0.5))})
    approx = model.anchor.approx
    sampler, to_user = proposal(approx, rngs)

    def approximate(points: Coefficients) -> Vector:
        return -approx.weighted.mean_squared_error(*points) * approx.weighted.weight / 2

    return ImportanceResampler(sampler, to_user, approximate, approx.parameters, grid, model.log_likelihoods, rng)
