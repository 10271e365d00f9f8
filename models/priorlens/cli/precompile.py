"""On the first run, the second process compiles the search's sampler while this one compiles the plain fits'."""

from collections.abc import Callable
from functools import partial

import numpy as np

from priorlens.api.fitting import fit
from priorlens.background import Aside, here
from priorlens.data.dataset import Dataset
from priorlens.numerics.jit import awaits_compiling
from priorlens.samplers import spike_slab, spike_slab_logistic


def rehearsal(data: Dataset, takes_subsets: bool, aside: Aside) -> Callable[[], None]:
    """Call the result to wait for it."""
    sweep = spike_slab_logistic.sweep if data.classes else spike_slab.sweep
    is_independent = not (data.encoding.group or data.encoding.ordered)
    if aside is not here and takes_subsets and is_independent and awaits_compiling(sweep):
        return aside(partial(_rehearse, bool(data.classes)))
    return lambda: None


def _rehearse(has_classes: bool) -> None:
    """A fit of a small made-up table leaves the compiled code in numba's cache."""
    x = np.random.default_rng(0).standard_normal((40, 4))
    y, likelihood = (x[:, 0] > 0, "logistic") if has_classes else (x[:, 0], "normal")
    fit(x[:, 1:], y, "spike-slab", likelihood=likelihood, draws=20, max_thin=1)
