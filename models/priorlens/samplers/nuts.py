"""NUTS on the PyMC model: the slow, general reference that the fast samplers are tested against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import nutpie

from priorlens.data.standardised import Standardised
from priorlens.distributions.dependence import Dependence
from priorlens.distributions.likelihood import Likelihood
from priorlens.distributions.prior import Prior
from priorlens.distributions.scale_prior import FLAT, Fixed, ScalePrior, Tied
from priorlens.errors import InputError
from priorlens.mode.pymc_model import reduced_model, standardised_model
from priorlens.numerics.arrays import Array
from priorlens.numerics.design import Design
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, available_cores
from priorlens.samplers.chains import Draws, latent_every
from priorlens.samplers.mode_jumping import scan
from priorlens.samplers.sample_stats import ARVIZ_NAMES, MAX_TREE_DEPTH, in_arviz_schema
from priorlens.samplers.spectrum import spectrum_of

# In log density below the highest peak.
NEGLIGIBLE_PEAK = 10


def require_proper(scale_prior: ScalePrior, rank: int, size: int) -> None:
    if scale_prior.tau == FLAT and rank < size:
        raise InputError(
            "With alpha=0 and columns that repeat each other the posterior is improper, so NUTS cannot "
            "sample it. Use the default sampler, or a positive alpha."
        )


def reduced_nuts(
    problem: Problem, prior: Prior, scale_prior: ScalePrior, rngs: list[np.random.Generator], cores: int | None
) -> "NutsChains":
    require_proper(scale_prior, len(problem.svd.s), problem.size)
    # Where the data say little, w follows its width, and the centred form is a funnel that NUTS cannot enter.
    explained = problem.total - problem.least_rss
    strong = explained * (problem.dof - problem.size) > 10 * problem.size * problem.least_rss
    starts: list[dict[str, float]] = [{}]
    if not isinstance(tau := scale_prior.tau, Fixed):
        # NUTS cannot cross between the modes of tau. Started in each that may hold mass, chains at least disagree.
        centres, heights = scan(spectrum_of(problem), scale_prior)
        starts = [
            {"log_sigma": centre + np.log(tau.ratio)} if isinstance(tau, Tied) else {"scale": np.exp(centre)}
            for centre in centres[heights > heights[0] - NEGLIGIBLE_PEAK][: len(rngs)]
        ]
    return NutsChains(reduced_model(problem, prior, scale_prior, centred=strong), "w", ["sigma"], starts, rngs, cores)


def standardised_nuts(
    rows: Standardised,
    design: Design,
    likelihood: Likelihood,
    dependence: Dependence | None,
    prior: Prior,
    scale_prior: ScalePrior,
    level: float,
    centred: bool,
    rngs: list[np.random.Generator],
    cores: int | None,
) -> "NutsChains":
    require_proper(scale_prior, len(rows.svd.s), rows.z.shape[1])
    model = standardised_model(rows, design, likelihood, dependence, prior, scale_prior, level, centred)
    own = [*likelihood.parameters, *([] if dependence is None else [dependence.parameter])]
    return NutsChains(model, "fitted", own, [{}], rngs, cores)


class NutsChains:
    """A model compiled once, and sampled afresh with smaller steps if its first run fails."""

    method = "nuts"
    most_thin = 4

    def __init__(
        self,
        model: Any,
        coefficients: str,
        parameters: Sequence[str],
        starts: Sequence[dict[str, float]],
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        self._models = [
            (nutpie.compile_pymc_model(model, initial_points=start), len(rngs[k :: len(starts)]))
            for k, start in enumerate(starts)
        ]
        self._coefficients, self._parameters = coefficients, parameters
        self._rng, self._cores = rngs[0], cores or available_cores()

    def draw(self, draws: int, thin: int, progress: Progress) -> Draws:
        progress("sampling with NUTS", 0.0)
        traces = [
            nutpie.sample(
                model,
                draws=draws * thin,
                tune=1000,
                chains=chains,
                cores=self._cores,
                seed=int(self._rng.integers(2**31)),
                target_accept=0.9 if thin == 1 else 0.99,
                maxdepth=MAX_TREE_DEPTH,
                save_warmup=False,
                progress_bar=False,
            )
            for model, chains in self._models
        ]

        def kept(name: str) -> Array:
            return np.concatenate([trace.posterior[name].values[:, ::thin] for trace in traces], dtype=float)

        unthinned = in_arviz_schema(
            {name: np.concatenate([trace.sample_stats[name].values for trace in traces]) for name in ARVIZ_NAMES}
        )
        divergences = int(unthinned["diverging"].sum())
        stats = {name: values[:, ::thin] for name, values in unthinned.items()}
        for flag in ("diverging", "reached_max_treedepth"):  # thinning must not hide a fault
            stats[flag] = unthinned[flag].reshape(-1, draws, thin).any(axis=-1)
        latent = kept("group_effect") if "group_sd" in self._parameters else None
        if latent is not None:
            latent = latent[:, :: latent_every(latent[..., 0].size, latent.shape[-1])]
        parameters = {name: kept(name) for name in self._parameters}
        return Draws(kept(self._coefficients), kept("scale"), parameters, divergences, latent, stats)
