"""The joint posterior of the most entangled pair, and the geometry that puts the mode where it is."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from priorlens.evaluation.discarded import Pair
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Vector
from priorlens.numerics.problem import Penalty
from priorlens.report.plot_contours import ball, ellipse
from priorlens.report.plot_style import GREY, INK, PALE, Canvas, canvas, escaped, headline, legend_below, thinned
from priorlens.wording import number, printable

MOST_DRAWS = 2000


def draw_pair(each: Sequence[tuple[Result, Pair]]) -> Canvas:
    """The draws of each fit. One alone, if it has a mode, also gets its contours."""
    fit, found = each[0]
    penalty = found.penalty if len(each) == 1 else None
    with canvas([headline(fit, _finding(found)) for fit, found in each], 4.7) as figure:
        panels = figure.subplots(1, len(each) + (penalty is not None), squeeze=False)[0]
        for axes, pair in zip(panels, each, strict=False):
            _draw_draws(axes, *pair)
        if penalty is not None:
            _draw_geometry(panels[1], fit, found, penalty)
        legend_below(figure, 5)
    return figure


def _finding(found: Pair) -> str:
    (first, second), correlation = (printable(term, 30) for term in found.terms), number(found.correlation, 2)
    if abs(found.correlation) < 0.2:
        return f"no pair is much entangled: {first} and {second} come closest, at {correlation}"
    relation = "trade off" if found.correlation < 0 else "rise and fall together"
    return f"{first} and {second} {relation} (posterior correlation {correlation})"


def _frame(axes: Axes, found: Pair, mode: Vector, suffix: str) -> None:
    axes.axhline(0, color=PALE, lw=0.8, zorder=0)
    axes.axvline(0, color=PALE, lw=0.8, zorder=0)
    if found.penalty is not None:
        axes.plot(*mode, "D", color=INK, mec="white", ms=7, zorder=5, label="MAP")
    axes.set(xlabel=escaped(found.terms[0], 20) + suffix, ylabel=escaped(found.terms[1], 20) + suffix, box_aspect=1)
    axes.locator_params(nbins=5)


def _draw_draws(axes: Axes, fit: Result, found: Pair) -> None:
    prior, indices = fit.settings.prior, list(found.indices)
    draws, mode = fit.coef_draws[:, indices], fit.point.coef[indices]
    _frame(axes, found, mode, "")
    some = draws[thinned(len(draws), MOST_DRAWS)]
    axes.plot(*some.T, "o", color=prior.colour, ms=2.2, mew=0, alpha=0.3, rasterized=True, zorder=1, label="draws")
    axes.plot(*draws.mean(axis=0), "o", color=prior.colour, mec="white", ms=8, zorder=4, label="posterior mean")
    low, high = np.quantile(some, [0.001, 0.999], axis=0)
    low, high = np.fmin(low, mode), np.fmax(high, mode)
    xlim, ylim = np.column_stack([low - (high - low) / 12, high + (high - low) / 12])
    axes.set(xlim=xlim, ylim=ylim, title=f"{prior.label}: the joint posterior")


def _draw_geometry(axes: Axes, fit: Result, found: Pair, penalty: Penalty) -> None:
    """The mode is where a contour of the likelihood touches one of the prior."""
    colour, indices = fit.settings.prior.colour, list(found.indices)
    mode, draws = fit.point.coef[indices] * found.scales, fit.coef_draws[:, indices] * found.scales
    _frame(axes, found, mode, ", scaled")
    reach = 1.6 * max(np.abs(draws).sum(axis=1).mean() / 2, np.abs(mode).sum())
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), title="Contours, with the others at the MAP")
    for further in (3.0, 2.0, 1.0, 0.0):
        line = ellipse(found.curvature, found.slope, mode, 361, further)
        axes.plot(*line.T, color=GREY, lw=0.6 if further else 1.3, zorder=2, label="likelihood contours")
    if not any(penalty):
        return
    through = float(penalty.value(mode))
    for multiple in (0.5, 1.5, 1.0):
        line = ball(penalty, multiple * (through or float(penalty.value(np.array([reach / 2, 0.0])))), 361)
        width = 1.4 if multiple == 1 and through else 0.6
        axes.plot(*line.T, color=colour, ls="--", lw=width, zorder=3, label="prior contours")
        axes.fill(*line.T, color=colour, alpha=0.06, lw=0)
