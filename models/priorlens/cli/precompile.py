"""Loading and compiling in the worker process, ahead of need."""

import numpy as np

from priorlens.api.fitting import fit
from priorlens.background import Executor, Task
from priorlens.data.dataset import Dataset
from priorlens.numerics.jit import awaits_compiling
from priorlens.report.html import inline_svg
from priorlens.samplers import spike_slab, spike_slab_logistic


def precompile(data: Dataset, takes_subsets: bool, executor: Executor) -> Task[None]:
    """On the first run, the worker compiles the spike and slab's sweep while this process compiles the others."""
    sweep = spike_slab_logistic.sweep if data.classes else spike_slab.sweep
    is_independent = not (data.encoding.group or data.encoding.ordered)
    if executor.pool is not None and takes_subsets and is_independent and awaits_compiling(sweep):
        return executor.submit(_fit_small_table, bool(data.classes))
    return Task(lambda: None)


def preload_figures() -> None:
    """Import matplotlib, and draw one figure, which loads the fonts."""
    from priorlens.report.plot_style import canvas

    with canvas("", 1) as figure:
        figure.add_subplot()
    inline_svg(figure, "")


def _fit_small_table(has_classes: bool) -> None:
    """A fit of a small made-up table leaves the compiled code in numba's cache."""
    x = np.random.default_rng(0).standard_normal((40, 4))
    y, likelihood = (x[:, 0] > 0, "logistic") if has_classes else (x[:, 0], "normal")
    fit(x[:, 1:], y, "spike-slab", likelihood=likelihood, draws=20, max_thin=1)
