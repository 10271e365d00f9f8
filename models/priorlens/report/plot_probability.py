"""Held-out probabilities: are they calibrated, and where is the point surer than the posterior?"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit, logit

from priorlens.evaluation.calibration import CONFIDENT, calibration, confident_calibration
from priorlens.evaluation.held_out import HeldOut
from priorlens.fitting.result import Result
from priorlens.report.plot_style import GREY, INK, PALE, Canvas, canvas, escaped, thinned
from priorlens.wording import counted, level_name, percent

MOST_ROWS = 400
EXTREME = 1e-6


def draw_probabilities(fit: Result, found: HeldOut) -> Canvas:
    sure, colour = confident_calibration(found), fit.settings.prior.colour
    finding = f"the posterior is {percent(CONFIDENT)} sure of {counted(sure['rows']['posterior'], 'row')}"
    finding += f" ({sure['wrong']['posterior']:,.0f} wrong)"
    if fit.has_mode:
        finding += f", the MAP of {sure['rows']['map']:,.0f} ({sure['wrong']['map']:,.0f} wrong)"
    if not found.converged:
        finding = "a refit did not converge, so these scores support no conclusion"
    with canvas(finding, 4.3, fit) as figure:
        axes = figure.subplots(1, 1 + fit.has_mode, squeeze=False)[0]
        for method, ink in zip(found.scores, (colour, INK, GREY), strict=False):
            draw_calibration(axes[0], fit, calibration(found, method), ink, found.labels[method], method == "posterior")
        axes[0].legend(loc="upper left")
        if fit.has_mode:
            _draw_rows(axes[1], found, colour)
    return figure


def draw_calibration(axes: Axes, fit: Result, bins: pd.DataFrame, colour: str, label: str, with_noise: bool) -> None:
    predicted, reach = bins["predicted"], 2 * bins["se"]
    if with_noise:
        axes.fill_between(
            predicted, (predicted - reach).clip(0), (predicted + reach).clip(upper=1), color=PALE, alpha=0.6, lw=0
        )
        axes.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--")
    size, width = (4, 1.4) if with_noise else (2.5, 0.8)
    axes.plot(predicted, bins["observed"], "o-", color=colour, ms=size, lw=width, label=label)
    event = escaped(fit.settings.likelihood.mean_name(fit.target).removeprefix("the "), 34)
    axes.set(title="Calibration (grey: ± 2 se)", xlabel=f"predicted {event}", ylabel="share of held-out rows with it")


def _draw_rows(axes: Axes, found: HeldOut, colour: str) -> None:
    some = thinned(len(found.weights), MOST_ROWS)
    posterior = logit(found.scores["posterior"][["mean", "lower", "upper"]].iloc[some].clip(EXTREME, 1 - EXTREME))
    point = logit(found.scores["map"]["mean"].to_numpy()[some].clip(EXTREME, 1 - EXTREME))
    wrong = (point > 0) != (found.rows.y[some] > 0.5)
    label = f"posterior mean and {level_name(found.level)} interval"
    axes.vlines(point, posterior["lower"], posterior["upper"], color=colour, lw=0.6, alpha=0.25)
    axes.plot(point, posterior["mean"], "o", color=colour, ms=2.5, mew=0, label=label)
    axes.plot(point[wrong], posterior["mean"][wrong], "x", color=INK, ms=3.5, mew=0.7, label="the MAP called it wrong")
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--")
    ticks = np.array(
        [1e-5, 1e-3, 0.05, 0.5, 0.95, 0.999, 0.99999]
        if np.ptp(point) > 9
        else [0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999]
    )
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        shown = ticks[(low <= logit(ticks)) & (logit(ticks) <= high)]
        if len(shown) < 3:
            shown = expit(np.linspace(low, high, 5)[1:-1])
        axis.set_ticks(logit(shown), [f"{100 * tick:.{5 if tick > 0.99 else 2}g}%" for tick in shown], size=8)
    axes.legend(loc="upper left")
    axes.set(title="Each row, on a scale of log odds", xlabel="the MAP's probability", ylabel="the posterior's")
