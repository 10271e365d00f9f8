"""On the first run, a second process compiles the search's sampler while this one compiles the plain fits'.

It fits a small made-up table, which leaves the compiled code in numba's cache. If it fails, nothing is lost but time.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from priorlens.data.dataset import Dataset
from priorlens.numerics.jit import awaits_compiling
from priorlens.numerics.threads import available_cores
from priorlens.samplers import logistic_subsets, subsets


@contextmanager
def rehearsing(data: Dataset, takes_subsets: bool) -> Iterator[None]:
    """It ends when the other process has."""
    sweep = logistic_subsets.sweep if data.classes else subsets.sweep
    is_independent = not (data.encoding.group or data.encoding.ordered)
    if not (takes_subsets and is_independent and available_cores() > 1 and awaits_compiling(sweep)):
        yield
        return
    command = [sys.executable, "-P", "-m", __name__, "logistic" if data.classes else "normal"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


def rehearse(likelihood: str) -> None:
    from priorlens.api.fitting import fit

    x = np.random.default_rng(0).standard_normal((40, 4))
    y = x[:, 0] > 0 if likelihood == "logistic" else x[:, 0]
    fit(x[:, 1:], y, "spike-slab", likelihood=likelihood, draws=20, max_thin=1)


if __name__ == "__main__":
    rehearse(sys.argv[1])
