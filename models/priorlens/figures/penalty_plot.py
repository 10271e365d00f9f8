"""The uncertainty of the penalty, on the regularisation path and beside cross-validation's choice."""

import numpy as np
from matplotlib.axes import Axes

from priorlens.assessment.discarded import PenaltySpread, by_importance
from priorlens.base.formats import level_name, number
from priorlens.figures.style import GREY, INK, PALE, PALETTE, Canvas, canvas, density, log_ticks, plain
from priorlens.fitting.result import Result

NAMED_TERMS = 5
MOST_TERMS = 60


def draw_penalty(fit: Result, spread: PenaltySpread, level: float) -> Canvas:
    colour, curve = fit.settings.prior.colour, spread.curve
    choice = f"cross-validation's optimum is at {curve.limit}"
    if not curve.limit:
        choice = f"cross-validation picks {number(curve.best, 2)}"
    finding = f"alpha could be anywhere from {number(spread.lower, 2)} to {number(spread.upper, 2)}; {choice}"
    if spread.fixed:
        finding = f"alpha was fixed at {number(fit.alpha)}; {choice}"
    with canvas(finding, 5.6, fit) as figure:
        top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[2.2, 1])
        _draw_path(top, fit, spread)
        band = np.maximum(curve.mean + np.array([[-1], [0], [1]]) * curve.standard_error, 0.0)
        name, (low, loss, high) = fit.settings.likelihood.shown_loss(band)
        bottom.fill_between(curve.values, low, high, color=PALE, alpha=0.6, lw=0)
        bottom.plot(curve.values, loss, color=GREY)
        bottom.set_ylim(top=min(bottom.get_ylim()[1], 1.5 * max(high[0], 2 * high.min())))
        bottom.set(xscale="log", xlim=spread.alphas[[-1, 0]], xlabel="alpha")
        bottom.set_ylabel(f"cross-validated\n{name} of\n{plain(fit.target, 18)}, ± 1 se")
        log_ticks(bottom.xaxis)
        for axes in (top, bottom):
            if not spread.fixed:
                label = f"alpha's posterior and {level_name(level)} interval"
                axes.axvspan(spread.lower, spread.upper, color=colour, alpha=0.13, lw=0, label=label)
            axes.axvline(fit.alpha, color=colour, lw=1.3, label="alpha of the MAP")
            axes.axvline(curve.best, color=INK, lw=1.1, ls="--", label="cross-validation's choice")
        if not spread.fixed:
            x, height = density(np.log(spread.draws))
            top.fill_between(
                np.exp(x),
                0,
                0.16 * height,
                color=colour,
                alpha=0.45,
                lw=0,
                transform=top.get_xaxis_transform(),
            )
        figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _draw_path(axes: Axes, fit: Result, spread: PenaltySpread) -> None:
    effects = spread.coef * fit.term_sd
    named = by_importance(fit)[:NAMED_TERMS]
    others = np.setdiff1d(np.argsort(-np.abs(effects).max(axis=0))[:MOST_TERMS], named)
    if len(others):
        axes.plot(spread.alphas, effects[:, others], color=PALE, lw=0.7)
    # The first two colours of the palette belong to the priors.
    lines = [
        axes.plot(spread.alphas, effects[:, j], color=c, lw=1.4)[0] for j, c in zip(named, PALETTE[2:], strict=False)
    ]
    legend = axes.legend(lines, ["term"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1))
    for text, index in zip(legend.get_texts(), named, strict=True):
        text.set_text(plain(fit.terms[index], 22))  # set afterwards: a legend drops labels that start with _
    low, high = axes.get_ylim()
    axes.set_ylim(low - (not spread.fixed) * 0.16 * (high - low), high)
    axes.set_ylabel(f"change in {plain(fit.settings.likelihood.eta_name(fit.target), 36)}\nfor one sd of the term")
    if len(fit.terms) > MOST_TERMS:
        axes.set_title(f"The {len(others) + len(named)} largest of {len(fit.terms):,} paths")
