"""Run the benchmarks, each in a process of its own, and write docs/benchmarks.md."""

import argparse
import importlib
import json
import os
import platform
import re
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"


class Section(NamedTuple):
    title: str
    method: str
    call: str
    cores: int = 2


SECTIONS = {
    "laplace": Section(
        "Effective draws a second: Laplace prior",
        "The smallest bulk effective sample size (ArviZ) over the coefficients, sigma and the scale, on one core. "
        "priorlens is timed over a whole converged `fit`. nutpie has its defaults on the plain PyMC model, "
        "and is timed over tuning and sampling. The small sets have four chains, and the median of 11 and 5 runs. "
        "The others have one run, in which nutpie has one chain and at most five minutes. "
        "Where it reaches only a handful of effective draws it has not converged, and the ratio is no more than rough.",
        "samplers.measure lasso",
        cores=1,
    ),
    "horseshoe": Section(
        "Effective draws a second: horseshoe",
        "The same, with nutpie on the non-centred model. On the wide set priorlens is stopped at `max_thin=8`, "
        "converged or not.",
        "samplers.measure horseshoe",
        cores=1,
    ),
    "logistic": Section(
        "Effective draws a second: logistic regression",
        "The same, with the Laplace prior and a learned scale. The real tables have four chains and the median of "
        "7 runs. On the simulated ones nutpie has one chain, and there are 3 runs.",
        "samplers.logistic",
        cores=1,
    ),
    "models": Section(
        "Effective draws a second: other likelihoods, groups and order",
        "The same, over the model's own parameters too. nutpie has the groups' intercepts centred.",
        "samplers.other_models",
        cores=1,
    ),
    "fits": Section(
        "A posterior against a cross-validated point",
        "A converged default `fit`, with a new seed each time, against `LassoCV()` and `RidgeCV` with 100 alphas.",
        "fits.against_cross_validation",
    ),
    "paths": Section(
        "The Lasso path",
        "100 alphas, down to 1/1000 of the largest (1/100 on wide data). A peer counts if its relative duality gap is "
        "1e-6 or better. The peers are `lars_path`, `lasso_path` and celer.",
        "fits.paths",
    ),
    "cores": Section(
        "Two cores against one",
        "A converged default `fit` with `cores=1` and `cores=2`. The second row is work that shares nothing: "
        "it shows what this machine's second core can give.",
        "fits.two_cores",
    ),
    "reading": Section(
        "Reading a CSV file",
        "A million rows of 30 columns, against `pyarrow.csv.read_csv`. The frame has the encoding, the header and each "
        "row's line found. Encoded rows also have the columns' roles, the summary rows and the terms.",
        "reading.against_pyarrow",
    ),
    "start": Section(
        "The command on diabetes",
        "Whole processes with warm caches. `benchmarks/plain_pymc.py` only runs `find_MAP` and `sample` for both "
        "priors.",
        "commands.start_up",
    ),
    "scale": Section(
        "The command at scale",
        "One run of `priorlens fit` on a Parquet file: both priors, the check, the refits and the report.",
        "commands.at_scale",
    ),
    "cluster": Section(
        "A table larger than its processes' memory",
        "One run of `priorlens fit` on 100 Parquet files (8 GB), through a Dask cluster of two worker processes. "
        "Memory is each process's peak.",
        "commands.on_a_cluster",
    ),
}


def introduction() -> str:
    import numpy  # noqa: F401  (loads the BLAS)
    from threadpoolctl import threadpool_info

    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    memory = psutil.virtual_memory().total / 2**30
    blas = threadpool_info()[0]
    packages = ["numpy", "scipy", "numba", "pymc", "nutpie", "scikit-learn", "celer", "dask"]
    wide = "riboflavin, 71 × 4,088" if os.environ.get("PRIORLENS_REFERENCE_DATA") else "simulated, 70 × 4,000"
    return f"""# Benchmarks

`uv run --group benchmarks python benchmarks/run.py` writes this page, in about an hour. Name sections to run
only those. priorlens and its peer take turns on the same data and cores. Times are medians after a first call, so
compilation is left out. A ratio above 1 favours priorlens.

- Data: diabetes, 442 × 10; with its squares and interactions, 64 terms; tall, simulated, 20,000 × 100; wide, {wide}.
  Simulated columns have correlation 0.8 with their neighbours, and ten of them matter.
- Hardware: {named[1] if named else platform.processor()}, {os.cpu_count()} cores, {memory:.0f} GiB; \
{blas["internal_api"]} with {blas.get("architecture")} kernels.
- Versions: Python {platform.python_version()}, {", ".join(f"{name} {version(name)}" for name in packages)}.
"""


def measured(section: Section) -> str:
    threads = {name: str(section.cores) for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")}
    command = [sys.executable, __file__, "--call", section.call, "--cores", str(section.cores)]
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | threads) as child:
        for line in child.stdout or ():
            rows.append(json.loads(line))
            print(*rows[-1].values(), sep=" | ", flush=True)
    if child.returncode:
        sys.exit(f"{section.call} failed.")
    head = list(rows[0])
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *([row.get(name, "") for name in head] for row in rows)]
    return f"{section.title}\n\n{section.method}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--call", help=argparse.SUPPRESS)
    parser.add_argument("--cores", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
        warnings.filterwarnings("ignore", "Sampling did not converge|Objective did not converge")
        name, *arguments = options.call.split()
        module, function = name.split(".")
        for row in getattr(importlib.import_module(module), function)(*arguments):
            print(json.dumps(row), flush=True)
        return
    PAGE.parent.mkdir(exist_ok=True)
    earlier = PAGE.read_text(encoding="utf-8").split("\n## ")[1:] if PAGE.exists() else []
    texts = {text.partition("\n")[0]: text for text in earlier}
    for name in options.sections or SECTIONS:
        texts[SECTIONS[name].title] = measured(SECTIONS[name])
        parts = [texts[section.title] for section in SECTIONS.values() if section.title in texts]
        PAGE.write_text("\n## ".join([introduction(), *parts]), encoding="utf-8")


if __name__ == "__main__":
    main()
