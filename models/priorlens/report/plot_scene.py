"""The explorer's every number: for each prior four panels, whose marks move as alpha does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorlens.evaluation.discarded import Pair, PenaltySpread, by_importance
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Array, Indices, Matrix, Vector
from priorlens.report.plot_contours import ball, ellipse
from priorlens.report.plot_style import GREY, INK
from priorlens.wording import level_name, number, printable

# The slider's steps on each side of the fit's own alpha.
SIDE, MOST_TERMS = 20, 8


class Mark(NamedTuple):
    """A "line", "area", "bar" or "point". If it moves, x and y have a row for each step. NaN breaks a line."""

    kind: str
    colour: str
    x: Array
    y: Array

    def at(self, step: int) -> tuple[Vector, Vector]:
        return (self.x[step], self.y[step]) if self.x.ndim == 2 else (self.x, self.y)


class Panel(NamedTuple):
    """`ticks` label the heights 0, -1, -2 and so on."""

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


def scene(
    each: Sequence[tuple[Trained, PenaltySpread]], pair: Pair | None, level: float
) -> tuple[list[list[Panel]], list[str]]:
    """A column of panels for each fit, and a label for each step of the slider.

    The fits are of the same rows. `pair` names the two terms of the plane, if there are two.
    """
    terms, columns, labels = by_importance(each[-1][0])[:MOST_TERMS], [], []
    for fit, spread in each:
        below = np.geomspace(spread.alphas[-1], fit.alpha, SIDE, endpoint=False)
        alphas = np.append(below, np.geomspace(fit.alpha, spread.alphas[0], SIDE + 1))
        coef = fit.training.model.modes(fit.settings.prior.penalised(), alphas[::-1]).coef[::-1]
        plane = [] if pair is None else [_plane(fit, pair, alphas, coef)]
        columns.append(
            [_prior(fit, alphas), *plane, _path(fit, terms, alphas, coef), _posterior(fit, terms, coef, level)]
        )
        labels.append([f"{fit.settings.prior.label} {number(alpha, 2)}" for alpha in alphas.tolist()])
    return columns, [", ".join(step) for step in zip(*labels, strict=True)]


def _moving(kind: str, colour: str, x: Array, y: Array) -> Mark:
    return Mark(kind, colour, *np.broadcast_arrays(x, y))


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
    marks = [_moving("area", prior.colour, w, heights)]
    title = f"{prior.label}: the {prior.family} prior"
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
    reach = 1.3 * max(float(np.abs(balls[SIDE - 2]).max()), float(np.quantile(draws, 0.9)))
    marks = [
        Mark("area", prior.colour, *np.transpose(balls, (2, 0, 1))),
        Mark("line", GREY, *np.transpose(ellipses, (2, 0, 1))),
        Mark("point", INK, modes[:, :1], modes[:, 1:]),
    ]
    first, second = (printable(term, 22) for term in pair.terms)
    return Panel("Where they touch", first, marks, (-reach, reach), (-reach, reach), second, square=True, pixels=200)


def _path(fit: Trained, terms: Indices, alphas: Vector, coef: Matrix) -> Panel:
    effects, gap = (coef * fit.term_sd)[:, terms], np.full((1, len(terms)), np.nan)
    x = np.tile(np.append(alphas, np.nan), len(terms))
    lines = Mark("line", fit.settings.prior.colour, x, np.vstack([effects, gap]).T.ravel())
    marks = [lines, _moving("point", INK, alphas[:, None], effects)]
    xlim = float(alphas[0] / 1.3), float(alphas[-1] * 1.3)
    return Panel("The point on the path", "alpha", marks, xlim, _around(effects), "effect of one sd", log_x=True)


def _posterior(fit: Trained, terms: Indices, coef: Matrix, level: float) -> Panel:
    ends = fit.summary(level)[["lower", "upper"]].to_numpy()[terms] * fit.term_sd[terms, None]
    rows, effects = -np.arange(len(terms), dtype=float), (coef * fit.term_sd)[:, terms]
    bars = np.column_stack([ends, np.full(len(terms), np.nan)]).ravel()
    marks = [Mark("bar", fit.settings.prior.colour, bars, np.repeat(rows, 3)), _moving("point", INK, effects, rows)]
    title, ticks = f"MAP and {level_name(level)} interval", [printable(fit.terms[k], 14) for k in terms]
    xlim = _around(np.append(ends, effects[SIDE // 2 :]))
    return Panel(title, "effect of one sd", marks, xlim, (rows[-1] - 0.6, 0.6), ticks=ticks)
