"""Coverage, log score and error of plug-in and posterior predictions on held-out rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from priorlens.evaluation.held_out import HeldOut
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Vector
from priorlens.report.plot_probability import draw_probabilities
from priorlens.report.plot_style import GREY, INK, Canvas, canvas, escaped, headline, tame_range
from priorlens.wording import level_name, number, percent


def draw_held_out(each: Sequence[tuple[Result, HeldOut]]) -> Canvas:
    """Of probabilities, only those of the fit with the best log score are drawn."""
    first, level = each[0][0], each[0][1].level
    if not first.settings.likelihood.predicts_observations:
        return draw_probabilities(*max(each, key=lambda pair: pair[1].table["log_score"]["posterior"]))
    table = pd.concat(
        found.table.assign(
            label=[f"{fit.settings.prior.label}: {found.labels[method]}" for method in found.table.index],
            colour=[fit.settings.prior.colour, INK, GREY, GREY][: len(found.table)],
        )
        for fit, found in each
    )
    panels = {
        "coverage": f"coverage (dashed: {level_name(level)})",
        "log_score": "log score (higher is better)",
        "rmse": f"RMSE of {escaped(first.target, 16)}",
    }
    rows = -np.arange(len(table)) - 0.5 * np.cumsum(table.index == "posterior")
    with canvas([headline(fit, _finding(found)) for fit, found in each], 1.4 + 0.36 * len(table)) as figure:
        all_axes = figure.subplots(1, 3, sharey=True)
        for axes, (score, label) in zip(all_axes, panels.items(), strict=True):
            _draw_scores(axes, rows, table, score)
            axes.set_xlabel(label)
        axes = all_axes[0]
        axes.axvline(100 * level, color=GREY, lw=0.8, ls="--", zorder=0)
        axes.set_xlim(
            max(min(axes.get_xlim()[0], 100 * level - 2), -8), min(max(axes.get_xlim()[1], 100 * level + 2), 103)
        )
        axes.set_yticks(rows, table["label"])
        axes.set_ylim(rows[-1] - 0.5, 0.3)
    return figure


def _finding(found: HeldOut) -> str:
    if not found.converged:
        return "a refit did not converge, so these scores support no conclusion"
    covered = found.table["coverage"].map(percent)
    finding = f"{level_name(found.level)} intervals cover {covered['posterior']}"
    if "map" not in covered:
        return f"{finding} of held-out rows"
    peer = " or ".join(dict.fromkeys(covered.filter(["cv", "cv_error"])))
    return f"{finding}; around the MAP, {covered['map']}; around the CV fit, {peer}"


def _draw_scores(axes: Axes, rows: Vector, table: pd.DataFrame, score: str) -> None:
    """A wild score is an arrow at the edge, with its value."""
    unit = 100 if score == "coverage" else 1
    values, reach = unit * table[score].to_numpy(), 2 * unit * table[f"{score}_se"].to_numpy()
    low, high = tame_range(values, reach, np.inf if score == "coverage" else 10)
    for row, value, noise, colour in zip(rows, values, reach, table["colour"], strict=True):
        shown = min(max(value, low), high)
        arrow = "<" if value < low else ">"
        marker = "o" if shown == value else arrow
        axes.errorbar(shown, row, xerr=noise if shown == value else None, fmt=marker, color=colour, ms=5, lw=1.2)
        text = percent(value / 100) if score == "coverage" else number(value)
        axes.annotate(text, (shown, row), (0, 6), textcoords="offset points", ha="center", size=8)
    axes.set_xlim(low - 0.15 * (high - low), high + 0.15 * (high - low))
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(axis="y", length=0)
