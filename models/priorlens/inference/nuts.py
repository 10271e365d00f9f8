"""NUTS on the PyMC model: the slow, general reference that the fast samplers are tested against."""

import numpy as np
import nutpie

from priorlens.base.errors import InputError
from priorlens.base.threads import Progress, available_cores
from priorlens.data.problem import Problem
from priorlens.inference.hyper import Draws, Hyper
from priorlens.inference.pymc_models import reduced_model
from priorlens.priors import Prior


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
        self._model = nutpie.compile_pymc_model(reduced_model(problem, prior, hyper, centred=strong))
        self._rng, self._chains, self._cores = rng, chains, cores or available_cores()

    def draw(self, draws: int, thin: int, progress: Progress) -> tuple[Draws, int]:
        """The draws, and the number of divergent transitions."""
        progress("sampling with NUTS", 0.0)
        trace = nutpie.sample(
            self._model,
            draws=draws * thin,
            tune=1000,
            chains=self._chains,
            cores=self._cores,
            seed=int(self._rng.integers(2**31)),
            target_accept=0.9 if thin == 1 else 0.99,
            save_warmup=False,
            progress_bar=False,
        )
        kept = (np.array(trace.posterior[name].values[:, ::thin], dtype=float) for name in Draws._fields)
        return Draws(*kept), int(trace.sample_stats["diverging"].sum())
