"""Run every experiment, and write the index of their pages."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from page import arguments

COURSE = [
    "first_lesson",
    "least_squares",
    "prior_as_penalty",
    "loss_as_likelihood",
    "map_along_the_path",
    "what_the_point_discards",
    "overfitting",
    "weight_decay",
    "criteria",
    "bias_and_variance",
    "calibration",
    "sparse_or_dense",
    "real_wide_data",
    "curve_as_penalty",
    "which_terms_matter",
    "false_findings",
    "example_report",
]


def write_index(folder: Path) -> None:
    lines = [
        "# A short course in priors and penalties",
        "",
        "Each page asks one question, and answers it by computing.",
        "",
    ]
    for number, name in enumerate(COURSE, start=1):
        if (folder / name / "README.md").exists():
            title, question, *_ = (folder / name / "README.md").read_text(encoding="utf-8").split("\n\n")
            lines.append(f"{number}. [{title.removeprefix('# ')}]({name}/README.md). {' '.join(question.split())}")
    lines += ["", "`python experiments/run_all.py` makes them all again, and fails if any claim does."]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def run(name: str) -> bool:
    start = time.perf_counter()
    command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *sys.argv[1:]]
    # Two run at once, and an idle BLAS thread would spin on the other's core.
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    print(f"{name}: {'FAILED' if done.returncode else 'ok'} in {time.perf_counter() - start:.0f} s", flush=True)
    if done.returncode:
        print(done.stdout, done.stderr, sep="\n")
    return done.returncode == 0


if __name__ == "__main__":
    out = arguments(__doc__).out
    with ThreadPoolExecutor(2) as pool:
        passed = list(pool.map(run, COURSE[::-1]))  # the longest first
    write_index(out)
    sys.exit(0 if all(passed) else 1)
