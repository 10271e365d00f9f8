"""The report's figures, one by one. Each takes a fit and returns a matplotlib Figure."""

from priorlens.plots.coefficient_plot import coefficients
from priorlens.plots.held_out_plot import held_out
from priorlens.plots.pair_plot import pair
from priorlens.plots.penalty_plot import penalty
from priorlens.plots.typicality_plot import typicality

__all__ = ["coefficients", "held_out", "pair", "penalty", "typicality"]
