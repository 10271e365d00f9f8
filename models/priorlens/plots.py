"""The reports' figures, one by one. Each takes a fit, or the result it is named after, and returns a Figure."""

from collections.abc import Sequence

from priorlens.api import analyses
from priorlens.api.fit_class import Fit
from priorlens.assessment import discarded
from priorlens.figures.coefficient_plot import draw_coefficients
from priorlens.figures.comparison_plot import comparison, draw_projection
from priorlens.figures.held_out_plot import draw_held_out
from priorlens.figures.model_check_plot import draw_model_check
from priorlens.figures.pair_plot import draw_pair
from priorlens.figures.penalty_plot import draw_penalty
from priorlens.figures.selection_plot import selection
from priorlens.figures.style import Canvas, canvas
from priorlens.figures.typicality_plot import draw_typicality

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


def coefficients(fit: Fit, terms: Sequence[str] | None = None, level: float = 0.9) -> Canvas:
    """By default the largest effects and the least supported zeros, 24 at most, and an overview of the rest."""
    return draw_coefficients(
        fit, discarded.zeros(fit.trained("Judging zeros") if fit.training else fit, level), terms, level
    )


def pair(fit: Fit) -> Canvas:
    """Draws of the two most correlated coefficients, beside the contours of their likelihood and prior."""
    return draw_pair(fit, discarded.entangled_pair(fit.trained("The entangled pair")))


def penalty(fit: Fit, level: float = 0.9) -> Canvas:
    """The path of the point estimate over alpha, with alpha's posterior and the cross-validated loss."""
    return draw_penalty(fit, discarded.penalty_spread(fit.trained("The penalty's path"), level), level)


def held_out(fit: Fit, level: float = 0.9) -> Canvas:
    """Refit without each of five folds, and compare the posterior with the points on the rows left out."""
    return draw_held_out(fit, analyses.held_out(fit, level))


def typicality(fit: Fit) -> Canvas:
    """The log density of each draw, measured from the mode's."""
    return draw_typicality(fit, discarded.density_drops(fit.trained("The mode's density")))


def projection(fit: Fit) -> Canvas:
    """Held-out loss against the number of terms that the posterior is projected onto."""
    return draw_projection(fit, analyses.project(fit))


def model_check(fit: Fit) -> Canvas:
    """The target against data simulated from the posterior, and the calibration of held-out predictions."""
    return draw_model_check(fit, analyses.check_model(fit))
