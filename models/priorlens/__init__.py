"""The posterior behind a Ridge or Lasso fit, and what the point estimate throws away.

    fit = priorlens.fit(X, y, prior="lasso")
    fit.summary()
    fit.report("report.html")

Names load on first use, so importing priorlens loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from priorlens.base.errors import InputError as InputError
from priorlens.base.errors import PriorlensWarning as PriorlensWarning

if TYPE_CHECKING:
    from priorlens import plots as plots
    from priorlens.analysis.fitting import fit as fit
    from priorlens.analysis.held_out import held_out as held_out
    from priorlens.analysis.paths import path as path
    from priorlens.analysis.result import Fit as Fit
    from priorlens.analysis.storage import load as load

_HOMES = {
    "Fit": "analysis.result",
    "fit": "analysis.fitting",
    "held_out": "analysis.held_out",
    "load": "analysis.storage",
    "path": "analysis.paths",
}
__all__ = ["InputError", "PriorlensWarning", "plots"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("priorlens")
    if name == "plots":
        return import_module("priorlens.plots")
    if name in _HOMES:
        return getattr(import_module(f"priorlens.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'priorlens' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
