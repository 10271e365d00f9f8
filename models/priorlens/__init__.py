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
    from priorlens.adapters.conventions import convert as convert
    from priorlens.adapters.fitted import from_sklearn as from_sklearn
    from priorlens.adapters.regressor import BayesianRegressor as BayesianRegressor
    from priorlens.analysis.fitting import fit as fit
    from priorlens.analysis.held_out import held_out as held_out
    from priorlens.analysis.paths import path as path
    from priorlens.analysis.result import Fit as Fit
    from priorlens.analysis.storage import load as load
    from priorlens.comparison.model_checks import check_model as check_model
    from priorlens.comparison.projection import project as project
    from priorlens.comparison.ranking import compare as compare
    from priorlens.complexity.coding import description_length as description_length
    from priorlens.complexity.descent import early_stopping as early_stopping
    from priorlens.complexity.descent import weight_decay as weight_decay
    from priorlens.complexity.marginal_likelihood import evidence as evidence
    from priorlens.complexity.marginal_likelihood import evidence_curve as evidence_curve
    from priorlens.complexity.marginal_likelihood import mackay as mackay
    from priorlens.complexity.risk import structural_risk as structural_risk
    from priorlens.complexity.risk import vapnik_bound as vapnik_bound
    from priorlens.complexity.selection import Selection as Selection
    from priorlens.complexity.selection import select as select
    from priorlens.complexity.simulation import bias_variance as bias_variance

_HOMES = {
    "convert": "adapters.conventions",
    "from_sklearn": "adapters.fitted",
    "BayesianRegressor": "adapters.regressor",
    "fit": "analysis.fitting",
    "held_out": "analysis.held_out",
    "path": "analysis.paths",
    "Fit": "analysis.result",
    "load": "analysis.storage",
    "check_model": "comparison.model_checks",
    "project": "comparison.projection",
    "compare": "comparison.ranking",
    "description_length": "complexity.coding",
    "early_stopping": "complexity.descent",
    "weight_decay": "complexity.descent",
    "evidence": "complexity.marginal_likelihood",
    "evidence_curve": "complexity.marginal_likelihood",
    "mackay": "complexity.marginal_likelihood",
    "structural_risk": "complexity.risk",
    "vapnik_bound": "complexity.risk",
    "Selection": "complexity.selection",
    "select": "complexity.selection",
    "bias_variance": "complexity.simulation",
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
