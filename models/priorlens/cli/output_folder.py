"""Keeping an output folder to the files of one run."""

import json
from collections.abc import Sequence
from pathlib import Path

from priorlens.analysis.storage import load
from priorlens.base.errors import InputError
from priorlens.priors import PRIORS


def other_fits(folder: Path, writing: Sequence[str]) -> tuple[list[Path], list[Path]]:
    """The saved fits under a prior's name that this run will not replace: the last run's, and all others.

    A fit is the last run's if that run's summary lists it, with the very same sigma.
    """
    try:
        listed = json.loads((folder / "summary.json").read_bytes())["fits"]
        sigmas = {name: entry["sigma"] for name, entry in listed.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        sigmas = {}
    stale: list[Path] = []
    foreign: list[Path] = []
    for name in sorted({kind.name for kind in PRIORS.values()} - set(writing)):
        path = folder / f"{name}.nc"
        try:
            (stale if load(path).sigma == sigmas.get(name) else foreign).append(path)
        except InputError:
            continue
    return stale, foreign
