"""NUTS on the PyMC model: the slow, general reference that the fast samplers are tested against."""

import numpy as np
import nutpie

from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, available_cores
from priorlens.data.problem import Problem
from priorlens.inference.hyper import Draws, Hyper
from priorlens.inference.peaks import scan
from priorlens.inference.pymc_models import reduced_model
from priorlens.inference.spectrum import spectrum_of
from priorlens.priors import Prior

# In log density below the highest peak.
NEGLIGIBLE_PEAK = 10


class NutsChains:
    """A model compiled once, and sampled afresh with smaller steps if its first run fails."""

    def __init__(
        self,
        problem: Problem,
        prior: Prior,
        hyper: Hyper,
        rng: np.random.Generator,
        chains: int,
        cores: int | None,
    ) -> None:
        if hyper.scale == np.inf and len(problem.svd.s) < problem.size:
            raise InputError(
                "With alpha=0 and columns that repeat each other the posterior is improper, so NUTS cannot "
                "sample it. Use the default sampler, or a positive alpha."
            )
        # Where the data say little, w follows its width, and the centred form is a funnel that NUTS cannot enter.
        explained = problem.total - problem.least_rss
        strong = explained * (problem.dof - problem.size) > 10 * problem.size * problem.least_rss
        model = reduced_model(problem, prior, hyper, centred=strong)
        starts: list[dict[str, float]] = [{}]
        if not hyper.scale:
            # NUTS cannot cross between the modes of tau. Started in each that may hold mass, chains at least disagree.
            centres, heights = scan(spectrum_of(problem), hyper)
            starts = [
                {"scale": np.exp(centre)} if hyper.cauchy else {"log_sigma": centre + np.log(hyper.tie)}
                for centre in centres[heights > heights[0] - NEGLIGIBLE_PEAK][:chains]
            ]
        self._models = [
            (nutpie.compile_pymc_model(model, initial_points=start), len(range(k, chains, len(starts))))
            for k, start in enumerate(starts)
        ]
        self._rng, self._cores = rng, cores or available_cores()

    def draw(self, draws: int, thin: int, progress: Progress) -> tuple[Draws, int]:
        """The draws, and the number of divergent transitions."""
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
                save_warmup=False,
                progress_bar=False,
            )
            for model, chains in self._models
        ]
        kept = (
            np.concatenate([trace.posterior[name].values[:, ::thin] for trace in traces], dtype=float)
            for name in Draws._fields
        )
        return Draws(*kept), sum(int(trace.sample_stats["diverging"].sum()) for trace in traces)
