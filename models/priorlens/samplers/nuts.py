"""NUTS on the PyMC model, by nutpie: the slow, general reference that the fast samplers are tested against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import nutpie

from priorlens.distributions.scale_prior import Fixed, ScalePrior, Tied
from priorlens.numerics.arrays import Array
from priorlens.numerics.problem import Problem
from priorlens.numerics.threads import Progress, available_cores
from priorlens.samplers.chains import Draws, Sampler, latent_every
from priorlens.samplers.mode_jumping import scan
from priorlens.samplers.sample_stats import ARVIZ_NAMES, MAX_TREE_DEPTH, in_arviz_schema
from priorlens.samplers.spectrum import spectrum_of

# In log density below the highest peak.
NEGLIGIBLE_PEAK = 10


def starts_in_each_mode(problem: Problem, scale_prior: ScalePrior) -> list[dict[str, float]]:
    """NUTS cannot cross between the modes of tau. Started in each that may hold mass, chains at least disagree."""
    if isinstance(scale_prior.tau, Fixed):
        return [{}]
    centres, logps = scan(spectrum_of(problem), scale_prior)
    centres = centres[logps > logps[0] - NEGLIGIBLE_PEAK]
    if isinstance(scale_prior.tau, Tied):
        return [{"log_sigma": centre + np.log(scale_prior.tau.ratio)} for centre in centres]
    return [{"scale": np.exp(centre)} for centre in centres]


class Nuts(Sampler):
    """A model compiled once, and sampled afresh with smaller steps if its first run fails.

    Its θ joins the variables that `coefficients` names. nutpie drives the chains itself.
    """

    method = "nuts"
    max_thin = 4

    def __init__(
        self,
        model: Any,
        coefficients: Sequence[str],
        parameters: Sequence[str],
        starts: Sequence[dict[str, float]],
        rngs: list[np.random.Generator],
        cores: int | None,
    ) -> None:
        starts = starts[: len(rngs)]
        self._models = [
            (nutpie.compile_pymc_model(model, initial_points=start, freeze_model=True), len(rngs[k :: len(starts)]))
            for k, start in enumerate(starts)
        ]
        self._coefficients, self._parameters = coefficients, parameters
        self._rng, self._cores = rngs[0], cores or available_cores()

    def run_chains(self, draws: int, thin: int, progress: Progress) -> Draws:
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
        theta = np.dstack([kept(name) for name in self._coefficients])
        return Draws(theta, kept("scale"), parameters, latent, divergences, stats)
