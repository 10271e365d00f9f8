"""Loading and compiling in the worker process, ahead of need."""

import numpy as np

from priorlens.api.fitting import fit
from priorlens.background import Executor, Task
from priorlens.data.dataset import Dataset
from priorlens.numerics.jit import awaits_compiling
from priorlens.report.html import inline_figure
from priorlens.samplers.additive_sweep import sweep_corrected, sweep_normal


def precompile(data: Dataset, executor: Executor, will_try_others: bool = False) -> Task[None]:
    """On the first run, the worker compiles the additive prior's sweeps while this process compiles the others."""
    if executor.pool is None or not awaits_compiling(sweep_corrected if data.classes else sweep_normal):
        return Task(lambda: None)
    if data.classes:
        return executor.submit(_fit_small_table, ["logistic"])
    return executor.submit(_fit_small_table, ["normal", "student-t"] if will_try_others else ["normal"])


def preload_figures() -> None:
    """Import matplotlib, and draw one figure, which loads the fonts."""
    from priorlens.report.plot_style import canvas

    with canvas("", 1) as figure:
        figure.add_subplot()
    inline_figure(figure, "")


def _fit_small_table(likelihoods: list[str]) -> None:
    """A fit of a small made-up table leaves the compiled code in numba's cache."""
    x = np.random.default_rng(0).standard_normal((40, 4))
    for likelihood in likelihoods:
        y = x[:, 0] > 0 if likelihood == "logistic" else x[:, 0]
        fit(x[:, 1:], y, "additive", likelihood=likelihood, draws=20, max_thin=1)
