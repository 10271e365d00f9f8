"""The uncertainty of the penalty, on the regularisation path and beside cross-validation's choice."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from priorlens.evaluation.discarded import PenaltySpread, by_importance
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Indices
from priorlens.report.plot_style import (
    GREY,
    INK,
    PALE,
    PALETTE,
    Canvas,
    canvas,
    density,
    escaped,
    headline,
    legend_below,
    log_ticks,
)
from priorlens.wording import level_name, number

NAMED_TERMS = 5
MOST_TERMS = 60


def draw_penalty(each: Sequence[tuple[Result, PenaltySpread]], level: float) -> Canvas:
    with canvas([headline(fit, _finding(fit, spread)) for fit, spread in each], 5.6) as figure:
        grid = figure.subplots(2, len(each), sharex="col", sharey="row", height_ratios=[2.2, 1], squeeze=False)
        named, tops = by_importance(each[-1][0])[:NAMED_TERMS], []
        for (top, bottom), (fit, spread) in zip(grid.T, each, strict=True):
            draw_path(top, fit, spread, named, is_last=fit is each[-1][0])
            tops.append(_draw_loss(bottom, fit, spread))
            _draw_alphas(top, bottom, fit, spread, level)
            top.label_outer()
            bottom.label_outer()
        low, high = top.get_ylim()
        top.set_ylim(low - 0.16 * (high - low), high)
        bottom.set_ylim(top=min(bottom.get_ylim()[1], max(tops)))
        legend_below(figure, 3)
    return figure


def _finding(fit: Result, spread: PenaltySpread) -> str:
    curve = spread.curve
    choice = f"'s optimum is at {curve.limit}" if curve.limit else f" picks {number(curve.best, 2)}"
    if spread.fixed:
        return f"alpha was fixed at {number(fit.alpha)}; cross-validation{choice}"
    return f"alpha could be from {number(spread.lower, 2)} to {number(spread.upper, 2)}; cross-validation{choice}"


def _draw_loss(axes: Axes, fit: Result, spread: PenaltySpread) -> float:
    """Gives the height beyond which the loss is too wild to show."""
    curve = spread.curve
    band = np.maximum(curve.mean + np.array([[-1], [0], [1]]) * curve.standard_error, 0.0)
    name, (low, loss, high) = fit.settings.likelihood.shown_loss(band)
    axes.fill_between(curve.values, low, high, color=PALE, alpha=0.6, lw=0)
    axes.plot(curve.values, loss, color=GREY)
    axes.set(xlabel="alpha", ylabel=f"CV {name}\n± 1 se")
    return float(1.5 * max(high[0], 2 * high.min()))


def _draw_alphas(top: Axes, bottom: Axes, fit: Result, spread: PenaltySpread, level: float) -> None:
    colour = fit.settings.prior.colour
    for axes in (top, bottom):
        if not spread.fixed:
            label = f"alpha's posterior and {level_name(level)} interval"
            axes.axvspan(spread.lower, spread.upper, color=colour, alpha=0.13, lw=0, label=label)
        axes.axvline(fit.alpha, color=colour, lw=1.3, label="alpha of the MAP")
        axes.axvline(spread.curve.best, color=INK, lw=1.1, ls="--", label="cross-validation's choice")
    if not spread.fixed:
        x, height = density(np.log(spread.draws))
        top.fill_between(
            np.exp(x), 0, 0.16 * height, color=colour, alpha=0.45, lw=0, transform=top.get_xaxis_transform()
        )


def draw_path(axes: Axes, fit: Result, spread: PenaltySpread, named: Indices, is_last: bool) -> None:
    """The last of several has the key to the `named` terms."""
    effects = spread.coef * fit.term_sd
    others = np.setdiff1d(np.argsort(-np.abs(effects).max(axis=0))[:MOST_TERMS], named)
    if len(others):
        axes.plot(spread.alphas, effects[:, others], color=PALE, lw=0.7)
    # The first two colours of the palette belong to the priors.
    lines = [
        axes.plot(spread.alphas, effects[:, j], color=c, lw=1.4)[0] for j, c in zip(named, PALETTE[2:], strict=False)
    ]
    if is_last:
        legend = axes.legend(
            lines,
            ["term"] * len(lines),
            loc="best",
            fontsize=8,
            handlelength=1,
            labelspacing=0.2,
            frameon=True,
            edgecolor="none",
        )
        for text, index in zip(legend.get_texts(), named, strict=True):
            text.set_text(escaped(fit.terms[index], 16))  # set afterwards: a legend drops labels that start with _
    axes.set(xscale="log", xlim=spread.alphas[[-1, 0]])
    log_ticks(axes.xaxis)
    axes.set_ylabel(f"change in {escaped(fit.settings.likelihood.eta_name(fit.target), 24)}\nfor one sd of the term")
    some = f": {len(others) + len(named)} of {len(fit.terms):,} paths" if len(fit.terms) > MOST_TERMS else ""
    axes.set_title(fit.settings.prior.label + some)
