"""How the expected target goes with each of some columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from priorlens.fitting.result import Result
from priorlens.report.plot_style import WIDTH, Canvas, canvas, escaped
from priorlens.wording import level_name, listed, number

MOST_LEVELS, ACROSS = 10, 3


def draw_dependence(fit: Result, curves: Mapping[str, pd.DataFrame], level: float, across: int = ACROSS) -> Canvas:
    """A panel for each column's partial dependence. Of many levels it has the highest and the lowest."""
    name, curve = max(curves.items(), key=lambda each: np.ptp(each[1]["mean"]))
    target = fit.settings.likelihood.mean_name(fit.target)
    ends = listed([number(curve["mean"].min()), number(curve["mean"].max())])
    across = min(across, len(curves))
    down = -(-len(curves) // across)
    title = f"With {name}, {target} moves between {ends}"
    with canvas(title, 0.7 + (2.1 if len(curves) > 1 else 2.9) * down) as figure:
        figure.set_figwidth(WIDTH if across > 2 else 5.8)
        panels, colour = figure.subplots(down, across, squeeze=False, sharey=True).ravel(), fit.settings.prior.colour
        for axes, (name, curve) in zip(panels, curves.items(), strict=False):
            axes.set_xlabel(escaped(name))
            if curve.index.dtype.kind in "fiM" and len(curve) > 2:
                axes.fill_between(curve.index, curve["lower"], curve["upper"], color=colour, alpha=0.2, lw=0)
                axes.plot(curve.index, curve["mean"], color=colour, lw=2)
                axes.tick_params(axis="x", rotation=30 if curve.index.dtype.kind == "M" else 0)
                continue
            if len(curve) > MOST_LEVELS:
                axes.set_xlabel(f"{escaped(name, 20)}: {MOST_LEVELS} extremes of {len(curve):,}")
                curve = curve.sort_values("mean").iloc[np.r_[: MOST_LEVELS // 2, -MOST_LEVELS // 2 : 0]]
            places = np.arange(len(curve))
            axes.vlines(places, curve["lower"], curve["upper"], color=colour, lw=2, alpha=0.5)
            axes.plot(places, curve["mean"], "o", color=colour, ms=4)
            labels = [escaped(each if isinstance(each, str) else f"{each:g}", 14) for each in curve.index]
            is_crowded = sum(map(len, labels)) > 20
            axes.set_xticks(places, labels, rotation=45 if is_crowded else 0, ha="right" if is_crowded else "center")
            axes.set_xlim(-0.6, len(curve) - 0.4)
        for axes in panels[len(curves) :]:
            axes.set_visible(False)
        figure.supylabel(f"expected {escaped(fit.target, 24)}, with a {level_name(level)} interval", fontsize=9)
    return figure
