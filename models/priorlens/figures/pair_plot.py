"""The joint posterior of the most entangled pair, and the geometry that puts the mode where it is."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from priorlens.assessment.discarded import Pair
from priorlens.base.formats import number, printable
from priorlens.figures.style import GREY, INK, PALE, Canvas, canvas, plain
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Matrix, Vector
from priorlens.quadratic.problem import Penalty

MOST_DRAWS = 2000


def draw_pair(fit: Result, found: Pair) -> Canvas:
    first, second = (printable(term, 30) for term in found.terms)
    correlation = number(found.correlation, 2)
    relation = "trade off" if found.correlation < 0 else "rise and fall together"
    finding = f"{first} and {second} {relation} (posterior correlation {correlation})"
    if abs(found.correlation) < 0.2:
        finding = f"no pair is much entangled: {first} and {second} come closest, at {correlation}"
    colour, indices = fit.settings.prior.colour, list(found.indices)
    draws, mode = fit.coef_draws[:, indices], fit.point.coef[indices]
    mean, draws = draws.mean(axis=0), draws[:: -(-len(draws) // MOST_DRAWS)]
    with canvas(finding, 4.7, fit) as figure:
        left, right = figure.subplots(1, 2)
        for axes, units, suffix in ((left, np.ones(2), ""), (right, found.scales, ", on the fitted scale")):
            axes.axhline(0, color=PALE, lw=0.8, zorder=0)
            axes.axvline(0, color=PALE, lw=0.8, zorder=0)
            axes.plot(*(mode * units), "D", color=INK, mec="white", ms=7, zorder=5)
            axes.set(xlabel=plain(first) + suffix, ylabel=plain(second) + suffix, box_aspect=1)
            axes.locator_params(nbins=5)
        left.plot(*draws.T, "o", color=colour, ms=2.2, mew=0, alpha=0.3, rasterized=True, zorder=1)
        left.plot(*mean, "o", color=colour, mec="white", ms=8, zorder=4)
        low, high = np.quantile(draws, [0.001, 0.999], axis=0)
        low, high = np.fmin(low, mode), np.fmax(high, mode)
        xlim, ylim = np.column_stack([low - (high - low) / 12, high + (high - low) / 12])
        left.set(xlim=xlim, ylim=ylim, title="The joint posterior, in the data's units")
        if found.penalty is not None:
            _draw_geometry(right, found, found.penalty, mode * found.scales, draws * found.scales, colour)
        else:
            right.clear()
            right.set_axis_off()
            right.text(
                0.5,
                0.5,
                "This prior has no finite mode,\nso there is no point where\ncontours touch.",
                ha="center",
                color=GREY,
            )
        keys = {
            "draws": Line2D([], [], ls="", marker="o", color=colour, ms=3, alpha=0.5),
            "posterior mean": Line2D([], [], ls="", marker="o", color=colour),
            "MAP": Line2D([], [], ls="", marker="D", color=INK, ms=5),
            "likelihood contours": Line2D([], [], color=GREY, lw=1),
            "prior contours": Line2D([], [], color=colour, lw=1.2, ls="--"),
        }
        shown = list(keys)[: len(keys) if fit.has_mode else 2]
        figure.legend([keys[name] for name in shown], shown, loc="outside lower center", ncols=5)
    return figure


def _draw_geometry(axes: Axes, found: Pair, penalty: Penalty, mode: Vector, draws: Matrix, colour: str) -> None:
    """The mode is where a contour of the likelihood touches one of the prior."""
    reach = 1.6 * max(np.abs(draws).sum(axis=1).mean() / 2, np.abs(mode).sum())
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), title="Contours, with the other terms held at the MAP")
    angle = np.linspace(0, 2 * np.pi, 361)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])

    # Twin columns have no ellipse, only parallel lines: a very long ellipse draws the same.
    curvature, rotation = np.linalg.eigh(found.curvature)
    curvature = np.maximum(curvature, 1e-7 * curvature[-1])
    offset = rotation.T @ found.slope / curvature
    touching = float(np.sqrt(curvature @ offset**2))
    for step in range(4):
        radius = touching + step * max(touching / 2, reach * np.sqrt(curvature[-1]) / 10)
        ellipse = mode + (radius * circle / np.sqrt(curvature) - offset) @ rotation.T
        axes.plot(*ellipse.T, color=GREY, lw=0.6 if step else 1.3, zorder=2)

    if any(penalty):
        through = float(penalty.value(mode))
        for multiple in (1.0, 0.5, 1.5):
            height = through or float(penalty.value(np.array([reach / 2, 0.0])))
            ball = circle * _radius(penalty, circle, multiple * height)[:, None]
            axes.plot(*ball.T, color=colour, ls="--", lw=1.4 if multiple == 1 and through else 0.6, zorder=3)
            axes.fill(*ball.T, color=colour, alpha=0.06, lw=0)


def _radius(penalty: Penalty, directions: Matrix, height: float) -> Vector:
    """How far along each unit direction the penalty reaches `height`."""
    slope = penalty.l1 * np.abs(directions).sum(axis=1)
    return np.asarray(2 * height / (slope + np.sqrt(slope**2 + 2 * penalty.l2 * height)))
