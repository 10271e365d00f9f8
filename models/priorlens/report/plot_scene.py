"""The explorer's every number: for each prior four panels, whose marks move as alpha does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorlens.evaluation.discarded import Pair, PenaltySpread, by_importance
from priorlens.evaluation.marginals import marginals
from priorlens.fitting.model import first_of
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Array, Indices, Mask, Matrix, Vector
from priorlens.numerics.design import Coefficients
from priorlens.report.plot_contours import ball, ellipse
from priorlens.report.plot_style import GREY, INK
from priorlens.wording import counted, number, printable

# The slider's steps on each side of the fit's own alpha.
SIDE, MOST_TERMS = 15, 8
# The slider reaches this many times the fit's alpha, and as far below, unless the estimate stops changing sooner.
REACH = 100


class Mark(NamedTuple):
    """A "line", "area", "point", or point at exactly "zero". If it moves, x and y have a row for each step.

    NaN breaks a line.
    """

    kind: str
    colour: str
    x: Array
    y: Array

    def at(self, step: int) -> tuple[Vector, Vector]:
        return (self.x[step], self.y[step]) if self.x.ndim == 2 else (self.x, self.y)


class Panel(NamedTuple):
    """`ticks` label the heights 0, -1, -2 and so on. `counts` says, at each step, how many zeros there are."""

    title: str
    xlabel: str
    marks: list[Mark]
    xlim: tuple[float, float]
    ylim: tuple[float, float]
    ylabel: str = ""
    log_x: bool = False
    square: bool = False
    ticks: Sequence[str] = ()
    pixels: int = 115
    counts: Sequence[str] = ()


def scene(each: Sequence[tuple[Trained, PenaltySpread]], pair: Pair | None) -> tuple[list[list[Panel]], list[str]]:
    """A column of panels for each fit, and a label for each step of the slider.

    The fits are of the same rows. `pair` names the two terms of the plane, if there are two.
    """
    terms, columns, labels = _shown_terms(each[-1][0]), [], []
    for fit, spread in each:
        least = min(max(spread.alphas[-1], fit.alpha / REACH), fit.alpha / 2)
        most = spread.alphas[0] if fit.l1_ratio > 0 else min(spread.alphas[0], fit.alpha * REACH)
        alphas = np.append(
            np.geomspace(least, fit.alpha, SIDE, endpoint=False), np.geomspace(fit.alpha, most, SIDE + 1)
        )
        points = fit.training.model.modes(fit.settings.prior.penalised(), alphas[::-1])
        points = Coefficients(points.coef[::-1], points.intercept[::-1])
        plane = [] if pair is None else [_plane(fit, pair, alphas, points.coef)]
        posterior = _posterior(fit, terms, alphas, points)
        columns.append([posterior, _path(fit, terms, alphas, points.coef), *plane, _prior(fit, alphas)])
        labels.append([f"{fit.settings.prior.label} {number(alpha, 2)}" for alpha in alphas.tolist()])
    return columns, [", ".join(step) for step in zip(*labels, strict=True)]


def _shown_terms(fit: Trained) -> Indices:
    """The largest effects and the largest of the zeros. A level among many is a last resort: it means little alone."""
    is_level, order = fit.is_level, by_importance(fit)
    order = order[fit.layout.penalised[order]]
    order = order[np.argsort(is_level[order], kind="stable")]
    zeros = order[(fit.point.coef[order] == 0) & ~is_level[order]][:2]
    return np.append(order[~np.isin(order, zeros)][: MOST_TERMS - len(zeros)], zeros)


def _moving(kind: str, colour: str, x: Array, y: Array) -> Mark:
    return Mark(kind, colour, *np.broadcast_arrays(x, y))


def _points(x: Array, y: Array, is_zero: Mask) -> list[Mark]:
    kinds = {"point": ~is_zero, "zero": is_zero}
    return [_moving(kind, INK, np.where(shown, x, np.nan), y) for kind, shown in kinds.items()]


def _around(values: Array) -> tuple[float, float]:
    low, high = min(float(values.min()), 0.0), max(float(values.max()), 0.0)
    margin = 0.08 * (high - low) or 1.0
    return low - margin, high + margin


def _prior(fit: Trained, alphas: Vector) -> Panel:
    prior = fit.settings.prior.penalised()
    penalties = [prior.penalty(alpha, fit.training.model.weight) for alpha in alphas.tolist()]
    reach = 1.3 * float(ball(penalties[SIDE], 5 * fit.unit**2, 5)[0, 0])
    w = reach * np.linspace(-1, 1, 81) * np.abs(np.linspace(-1, 1, 81))
    heights = np.exp(-np.array([l1 * np.abs(w) + l2 * w**2 / 2 for l1, l2 in penalties]) / fit.unit**2)
    marks = [_moving("area", prior.colour, np.pad(w, 1, "edge"), np.pad(heights, [(0, 0), (1, 1)]))]
    title = f"The {prior.family} prior"
    return Panel(title, "a coefficient", marks, (-reach, reach), (0, 1.05), "density", pixels=60)


def _plane(fit: Trained, pair: Pair, alphas: Vector, coef: Matrix) -> Panel:
    """The likelihood's curvature is that at the fit's own mode. The slope at each other mode is the penalty's."""
    model, prior = fit.training.model, fit.settings.prior.penalised()
    design, places = model.quadratic(fit.point.points), np.cumsum(fit.layout.penalised)[list(pair.indices)] - 1
    problem, balls, ellipses = design.problem, [], []
    fitted = design.to_fitted(coef)
    columns, modes = problem.a[:, places], fitted[:, places]
    for alpha, w, mode in zip(alphas.tolist(), fitted, modes, strict=True):
        l1, l2 = penalty = prior.penalty(alpha, model.weight)
        at_zero = np.clip(columns.T @ (problem.a @ w - problem.b), -l1, l1)
        slope = np.where(mode == 0, at_zero, -l1 * np.sign(mode) - l2 * mode)
        balls.append(ball(penalty, float(penalty.value(mode)), 49))
        ellipses.append(ellipse(columns.T @ columns, slope, mode, 81))
    draws = np.abs(fit.coef_draws[:, list(pair.indices)] * design.scales[list(pair.indices)])
    reach = 1.2 * max(float(np.abs(modes).max()), float(np.quantile(draws, 0.9)))
    marks = [
        Mark("area", prior.colour, *np.transpose(balls, (2, 0, 1))),
        Mark("line", GREY, *np.transpose(ellipses, (2, 0, 1))),
        *_points(modes[:, :1], modes[:, 1:], (modes == 0).any(axis=1, keepdims=True)),
    ]
    first, second = (printable(term, 22) for term in pair.terms)
    return Panel(
        "Where the prior touches the likelihood",
        first,
        marks,
        (-reach, reach),
        (-reach, reach),
        second,
        square=True,
        pixels=170,
    )


def _path(fit: Trained, terms: Indices, alphas: Vector, coef: Matrix) -> Panel:
    effects, gap = (coef * fit.term_sd)[:, terms], np.full((1, len(terms)), np.nan)
    x = np.tile(np.append(alphas, np.nan), len(terms))
    lines = Mark("line", fit.settings.prior.colour, x, np.vstack([effects, gap]).T.ravel())
    marks = [lines, *_points(alphas[:, None], effects, effects == 0)]
    xlim = float(alphas[0] / 1.3), float(alphas[-1] * 1.3)
    return Panel("The MAP at every alpha", "alpha", marks, xlim, _around(effects), "effect of one sd", log_x=True)


def _posterior(fit: Trained, terms: Indices, alphas: Vector, points: Coefficients) -> Panel:
    """A ridge for each term. A GLM's likelihood is taken as quadratic about each mode."""
    model, prior, rows = fit.training.model, fit.settings.prior.penalised(), -np.arange(len(terms), dtype=float)
    places, found = np.cumsum(fit.layout.penalised)[terms] - 1, None
    grids, heights = list[Matrix](), list[Matrix]()
    for step in reversed(range(len(alphas))):
        design = model.quadratic(first_of(points, step))
        found = marginals(
            design.problem, prior.penalty(alphas[step], model.weight).by_term(design.problem), fit.unit, found
        )
        grid, density = found.densities(places, 31)
        grids.insert(0, grid * (fit.term_sd / design.scales)[terms, None])
        heights.insert(0, rows[:, None] + 0.8 * np.pad(density[:, 1:-1], [(0, 0), (1, 1)]))
    x, y = (
        np.pad(each, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan).reshape(len(alphas), -1)
        for each in (grids, heights)
    )
    effects, size = (points.coef * fit.term_sd)[:, terms], int(fit.layout.shared.sum())
    marks = [Mark("area", prior.colour, x, y), *_points(effects, rows, effects == 0)]
    zeros = np.sum(points.coef[:, fit.layout.shared] == 0, axis=1).tolist()
    counts = [f"{f'{count:,}' if count else 'None'} of {counted(size, 'coefficient')} exactly zero" for count in zeros]
    xlim = _around(np.append(effects, grids[SIDE][:, [4, -5]]))
    ticks, title = [printable(fit.terms[k], 14) for k in terms], f"{prior.label}: the posterior, and its MAP"
    return Panel(
        title,
        "effect of one sd",
        marks,
        xlim,
        (rows[-1] - 0.4, 0.9),
        ticks=ticks,
        pixels=30 + 22 * len(terms),
        counts=counts,
    )
