"""The reports' figures, one by one. Each takes a fit, or the result it is named after, and returns a figure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from priorlens.api import analyses
from priorlens.api.fit_class import Fit
from priorlens.distributions.registry import prior_named
from priorlens.errors import InputError
from priorlens.evaluation import discarded
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.fitting.verify import unaided_map
from priorlens.report.plot_check import draw_check
from priorlens.report.plot_coefficient import draw_coefficients
from priorlens.report.plot_comparison import comparison, draw_projection
from priorlens.report.plot_explorer import draw_explorer
from priorlens.report.plot_held_out import draw_held_out
from priorlens.report.plot_model_check import draw_model_check
from priorlens.report.plot_pair import draw_pair
from priorlens.report.plot_penalty import draw_penalty
from priorlens.report.plot_selection import selection
from priorlens.report.plot_style import Canvas, canvas
from priorlens.report.plot_typicality import draw_typicality

__all__ = [
    "canvas",
    "check",
    "coefficients",
    "comparison",
    "explorer",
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
    zeros = discarded.zeros(fit.trained("Judging zeros") if fit.training else fit, level)
    return draw_coefficients([(fit, zeros)], terms, level)


def pair(fit: Fit) -> Canvas:
    """Draws of the two most correlated coefficients, beside the contours of their likelihood and prior."""
    return draw_pair([(fit, discarded.entangled_pair(fit.trained("The entangled pair")))])


def penalty(fit: Fit, level: float = 0.9) -> Canvas:
    """The path of the point estimate over alpha, with alpha's posterior and the cross-validated loss."""
    return draw_penalty([(fit, discarded.penalty_spread(fit.trained("The penalty's path"), level))], level)


def held_out(fit: Fit, level: float = 0.9) -> Canvas:
    """Refit without each of five folds, and compare the posterior with the points on the rows left out."""
    return draw_held_out([(fit, analyses.held_out(fit, level))])


def typicality(fit: Fit) -> Canvas:
    """The log density of each draw, measured from the mode's."""
    return draw_typicality([(fit, discarded.density_drops(fit.trained("The mode's density")))])


def check(*fits: Fit) -> Canvas:
    """PyMC's mode on the solver's path, beside a plain `find_MAP`. Several fits must be of the same columns."""
    trained = [fit.trained("The check") for fit in fits]
    if len({tuple(fit.terms) for fit in fits}) != 1:
        raise InputError("The check's figure takes one fit, or several with the same terms.")
    return draw_check(
        [
            (fit, fit.verify(), discarded.penalty_spread(rows) if fit.alpha else None, unaided_map(rows))
            for fit, rows in zip(fits, trained, strict=True)
        ]
    )


def explorer(fit: Fit, level: float = 0.9) -> Any:
    """A Plotly figure whose slider moves alpha, for this fit beside a Ridge or, if it is one, beside a Lasso.

    For a prior that has no mode, it shows those two.
    """
    from plotly.graph_objects import Figure

    own = fit.trained("The explorer")
    discarded.require_spread(own)

    def under(name: str) -> Trained:
        settings = replace(own.training.settings, prior=prior_named(name), alpha=None, scale=None)
        return fit_dataset(own.training.data, own.layout, settings)

    is_ridge = own.prior == "ridge"
    fits = [own if is_ridge else under("ridge"), own if own.has_mode and not is_ridge else under("lasso")]
    plane = discarded.entangled_pair(fits[1]) if own.layout.penalised.sum() > 1 else None
    return Figure(draw_explorer([(each, discarded.penalty_spread(each, level)) for each in fits], plane, level))


def projection(fit: Fit) -> Canvas:
    """Held-out loss against the number of terms that the posterior is projected onto."""
    return draw_projection(fit, analyses.project(fit))


def model_check(fit: Fit) -> Canvas:
    """The target against data simulated from the posterior, and the calibration of held-out predictions."""
    return draw_model_check(fit, analyses.check_model(fit))
