"""Keeping an output folder to the files of one run."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from priorlens.distributions.registry import PRIORS
from priorlens.errors import InputError
from priorlens.fitting.storage import load


def other_fits(folder: Path, writing: Sequence[str]) -> tuple[list[Path], list[Path]]:
    """The saved fits under a prior's name that this run will not replace: the last run's, and all others.

    A fit is the last run's if that run's summary lists it, with the very same tau and alpha.
    """
    try:
        listed = json.loads((folder / "summary.json").read_bytes())["fits"]
        known = {name: (entry["scale"], entry["alpha"]) for name, entry in listed.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        known = {}
    stale: list[Path] = []
    foreign: list[Path] = []
    for name in sorted({kind.name for kind in PRIORS.values()} - set(writing)):
        path = folder / f"{name}.nc"
        try:
            fit = load(path)
        except InputError:
            continue
        own = tuple(value if math.isfinite(value) else None for value in (fit.scale, fit.alpha))
        (stale if own == known.get(name) else foreign).append(path)
    return stale, foreign
