"""The reports' figures, one by one. Each takes a fit, or the result it is named after, and returns a Figure."""

from priorlens.plots.coefficient_plot import coefficients
from priorlens.plots.comparison_plot import comparison, projection
from priorlens.plots.held_out_plot import held_out
from priorlens.plots.model_check_plot import model_check
from priorlens.plots.pair_plot import pair
from priorlens.plots.penalty_plot import penalty
from priorlens.plots.selection_plot import selection
from priorlens.plots.style import canvas
from priorlens.plots.typicality_plot import typicality

__all__ = [
    "canvas",
    "coefficients",
    "comparison",
    "held_out",
    "model_check",
    "pair",
    "penalty",
    "projection",
    "selection",
    "typicality",
]
