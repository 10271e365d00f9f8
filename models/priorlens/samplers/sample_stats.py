"""NUTS's statistics, under the names of ArviZ's schema. Opening a saved fit needs them, so this loads no PyMC."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

MAX_TREE_DEPTH = 10
# By nutpie's name, ArviZ's.
ARVIZ_NAMES = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


def in_arviz_schema(stats: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Rename nutpie's statistics, and mark the trees that reached the limit. Any that have ArviZ's names stay."""
    renamed = {ARVIZ_NAMES.get(name, name): values for name, values in stats.items()}
    if "depth" in stats:
        renamed["reached_max_treedepth"] = stats["depth"] >= MAX_TREE_DEPTH
    return renamed
