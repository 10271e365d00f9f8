"""How the expected target goes with each of some columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from priorlens.findings.first_screen import is_in_points
from priorlens.fitting.result import Result
from priorlens.report.plot_style import GREY, WIDTH, Canvas, canvas, escaped
from priorlens.wording import level_name, listed, number, printable

MOST_LEVELS, ACROSS = 10, 3
SMALL = (2.4, 2.1)


def draw_dependence(fit: Result, curves: Mapping[str, pd.DataFrame], level: float) -> Canvas:
    """A panel for each column's partial dependence."""
    name, curve = max(curves.items(), key=lambda each: np.ptp(each[1]["mean"]))
    target = fit.settings.likelihood.mean_name(fit.target)
    ends = listed([number(curve["mean"].min()), number(curve["mean"].max())])
    across = min(ACROSS, len(curves))
    down = -(-len(curves) // across)
    title = f"With {name}, {target} moves between {ends} ({level_name(level)} intervals)"
    with canvas(title, 0.7 + (2.1 if len(curves) > 1 else 2.9) * down) as figure:
        figure.set_figwidth(WIDTH if across > 1 else 5.8)
        panels = figure.subplots(down, across, squeeze=False).ravel()
        for axes, (name, curve) in zip(panels, curves.items(), strict=False):
            _draw(axes, fit, curve, _limits(curves))
            axes.set_title(escaped(_title(name, curve)))
        for axes in panels[len(curves) :]:
            axes.set_visible(False)
    return figure


def draw_each(fit: Result, curves: Mapping[str, pd.DataFrame], marked: Mapping[str, Sequence[Any]]) -> Iterator[Canvas]:
    """A small figure for each column, all on one scale. Its `marked` values, which a report compares, stand out."""
    for name, curve in curves.items():
        with canvas(_title(printable(name, 40), curve), SMALL[1]) as figure:
            figure.set_figwidth(SMALL[0])
            _draw(figure.add_subplot(), fit, curve, _limits(curves), marked[name])
        yield figure


def _title(name: str, curve: pd.DataFrame) -> str:
    is_cut = not _is_continuous(curve) and len(curve) > MOST_LEVELS
    return f"{name}: {MOST_LEVELS} of {len(curve):,} levels" if is_cut else name


def _limits(curves: Mapping[str, pd.DataFrame]) -> tuple[float, float]:
    """One wide interval does not flatten the rest."""
    whole = pd.concat(curves.values())
    reach = np.ptp(whole["mean"]) / 2 + (whole["upper"] - whole["lower"]).median()
    low, high = (
        max(whole["lower"].min(), whole["mean"].min() - reach),
        min(whole["upper"].max(), whole["mean"].max() + reach),
    )
    margin = (high - low) / 20 or 0.5
    return low - margin, high + margin


def _is_continuous(curve: pd.DataFrame) -> bool:
    return curve.index.dtype.kind in "fiM" and len(curve) > 2


def _draw(
    axes: Axes, fit: Result, curve: pd.DataFrame, limits: tuple[float, float], marked: Sequence[Any] = ()
) -> None:
    """A curve with its band, or a row for each level. Of many levels it has the highest, the lowest and the marked."""
    colour, is_logistic = fit.settings.prior.colour, fit.likelihood == "logistic"
    if _is_continuous(curve):
        axes.fill_between(curve.index, curve["lower"], curve["upper"], color=colour, alpha=0.2, lw=0)
        axes.plot(curve.index, curve["mean"], color=colour, lw=2)
        for value in marked:
            axes.axvline(value, color=GREY, lw=0.8, ls=":")
        if curve.index.dtype.kind == "M":
            locator = AutoDateLocator(minticks=2, maxticks=4)  # type: ignore[no-untyped-call]
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
        else:
            axes.locator_params(axis="x", nbins=3)
            axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 7))
            if fit.encoding.units.get(curve.index.name) == "%":
                axes.xaxis.set_major_formatter(PercentFormatter(1.0))
        axes.set_ylim(limits)
        axis: Axis = axes.yaxis
    else:
        if len(curve) > MOST_LEVELS:
            curve, ranks = curve.sort_values("mean", ascending=False), np.arange(len(curve))
            inside = np.where(curve.index.isin(marked), -1, np.minimum(ranks, ranks[::-1]))
            curve = curve.iloc[np.sort(np.argsort(inside, kind="stable")[:MOST_LEVELS])]
        rows = -np.arange(len(curve))
        axes.hlines(rows, curve["lower"], curve["upper"], color=colour, lw=3, alpha=0.35)
        axes.plot(curve["mean"], rows, "o", color=colour, ms=4)
        axes.set_yticks(rows, [escaped(each if isinstance(each, str) else f"{each:g}", 12) for each in curve.index])
        axes.set(xlim=limits, ylim=(rows[-1] - 0.7, 0.7))
        axis = axes.xaxis
    axis.set_major_locator(MaxNLocator(4 if axis is axes.yaxis else 3))
    axis.set_major_formatter(PercentFormatter(1.0) if is_in_points(fit) else StrMethodFormatter("{x:,.7g}"))
    if 2e4 < max(map(abs, limits)) < 1e12:
        axis.set_major_formatter(EngFormatter(sep=""))
    axis.set_label_text("probability" if is_logistic else f"average {escaped(fit.target, 14)}")
