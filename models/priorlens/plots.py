"""The reports' figures, one by one. Each takes a fit, or the result it is named after, and returns a figure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from priorlens.api import analyses
from priorlens.api.fit_class import Fit
from priorlens.distributions.registry import prior_named
from priorlens.errors import InputError
from priorlens.evaluation import discarded
from priorlens.evaluation.explained import explained
from priorlens.fitting.training import Trained, fit_dataset
from priorlens.fitting.verify import unaided_map
from priorlens.report.plot_check import draw_check
from priorlens.report.plot_coefficient import draw_coefficients
from priorlens.report.plot_comparison import comparison, draw_projection
from priorlens.report.plot_effects import draw_dependence
from priorlens.report.plot_explorer import draw_explorer
from priorlens.report.plot_held_out import draw_held_out
from priorlens.report.plot_model_check import draw_model_check
from priorlens.report.plot_pair import draw_pair
from priorlens.report.plot_penalty import draw_penalty
from priorlens.report.plot_prior_check import draw_prior_check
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
    "partial_dependence",
    "penalty",
    "prior_check",
    "projection",
    "selection",
    "typicality",
]


def coefficients(fit: Fit, terms: Sequence[str] | None = None, level: float = 0.9) -> Canvas:
    """Draw each coefficient's posterior, with its mean and its MAP, and judge each exact zero.

    Args:
        fit: A fit. Without its training rows, zeros are judged only if its strength was learned.
        terms: The terms to show. By default the largest effects and the least supported zeros, 24 at most, with an
            overview of the rest.
        level: The probability inside each interval.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.coefficients(fit, terms=["bmi", "s1", "s2"]).savefig("coefficients.png")
    """
    zeros = discarded.zeros(fit.trained("Judging zeros") if fit.training else fit, level)
    return draw_coefficients([(fit, zeros)], terms, level)


def partial_dependence(fit: Fit, *columns: str, level: float = 0.9, X: Any = None, offset: Any = None) -> Canvas:
    """Draw the expected y against each of some columns, with its interval.

    Args:
        fit: Any fit.
        *columns: Their names. By default, the six that make most difference.
        level: The probability inside each interval.
        X, offset: As in `Fit.partial_dependence`.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.partial_dependence(fit, "bmi", "bp").savefig("dependence.png")
    """
    names = columns or fit.column_effects().index[:6]
    return draw_dependence(
        fit, {name: fit.partial_dependence(name, level=level, X=X, offset=offset) for name in names}, level
    )


def prior_check(fit: Fit) -> Canvas:
    """Draw the share of the target's variance that the prior expects the terms to explain, beside the posterior's.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.prior_check(fit).savefig("prior_check.png")
    """
    return draw_prior_check([(fit, explained(fit.trained("The prior check")))])


def pair(fit: Fit) -> Canvas:
    """Draw the two most correlated coefficients' draws, beside the contours of their likelihood and prior.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.pair(fit).savefig("pair.png")
    """
    return draw_pair([(fit, discarded.entangled_pair(fit.trained("The entangled pair")))])


def penalty(fit: Fit, level: float = 0.9) -> Canvas:
    """Draw the path of the point estimate over alpha, with alpha's posterior and the cross-validated loss.

    Args:
        fit: A fit that has its training rows.
        level: The probability inside alpha's interval.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.penalty(fit).savefig("penalty.png")
    """
    return draw_penalty([(fit, discarded.penalty_spread(fit.trained("The penalty's path"), level))], level)


def held_out(fit: Fit, level: float = 0.9) -> Canvas:
    """Refit without each of five folds, and draw the posterior's scores and the points' on the rows left out.

    Args:
        fit: A fit that has its training rows.
        level: The probability inside each interval.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.held_out(fit).savefig("held_out.png")
    """
    return draw_held_out([(fit, analyses.held_out(fit, level))])


def typicality(fit: Fit) -> Canvas:
    """Draw a histogram of the draws' log densities, measured from the mode's.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.typicality(fit).savefig("typicality.png")
    """
    return draw_typicality([(fit, discarded.density_drops(fit.trained("The mode's density")))])


def check(*fits: Fit) -> Canvas:
    """Draw PyMC's mode on the solver's path, beside the point where an unaided `pm.find_MAP` stops.

    Args:
        *fits: One or more fits of the same columns, with their training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.check(fit).savefig("check.png")
    """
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
    """Draw each posterior with its MAP, the path, the contours and the prior, with a slider that moves alpha.

    Args:
        fit: A fit that has its training rows. It is shown beside a Ridge or, if it is one, beside a Lasso. For a prior
            that has no mode, those two are shown.
        level: The probability inside alpha's own interval, which the path always spans.

    Returns:
        A Plotly figure.

    Example:
        >>> priorlens.plots.explorer(fit).write_html("explorer.html")
    """
    from plotly.graph_objects import Figure

    own = fit.trained("The explorer")
    discarded.require_spread(own)
    if own.basis is not None:
        own.settings.prior.penalised()

    def under(name: str) -> Trained:
        settings = replace(own.training.settings, prior=prior_named(name), alpha=None, scale=None)
        return fit_dataset(own.training.data, own.layout, settings)

    is_ridge = own.prior == "ridge"
    fits = [own if is_ridge else under("ridge"), own if own.has_mode and not is_ridge else under("lasso")]
    plane = discarded.entangled_pair(fits[1]) if own.layout.shared.sum() > 1 else None
    return Figure(draw_explorer([(each, discarded.penalty_spread(each, level)) for each in fits], plane))


def projection(fit: Fit) -> Canvas:
    """Draw the held-out loss against the number of terms that the posterior is projected onto.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.projection(fit).savefig("projection.png")
    """
    return draw_projection(fit, analyses.project(fit))


def model_check(fit: Fit) -> Canvas:
    """Draw the target against data simulated from the posterior, and the calibration of held-out predictions.

    Args:
        fit: A fit that has its training rows.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.model_check(fit).savefig("model_check.png")
    """
    return draw_model_check(fit, analyses.check_model(fit))
