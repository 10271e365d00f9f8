"""Each criterion against complexity, with its choice marked."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from priorlens.complexity.nested import Curves
from priorlens.complexity.selection import Scores
from priorlens.report.plot_style import (
    GREY,
    INK,
    PALE,
    PALETTE,
    Canvas,
    canvas,
    escaped,
    legend_below,
    log_ticks,
    thinned,
)
from priorlens.wording import printable

PANELS = {
    "cv": "cv, ± 1 se (hollow: cv_1se)",
    "loo": "loo: leave one out",
    "srm": "srm: structural risk",
    "aic": "aic, corrected",
    "bic": "bic",
    "evidence": "evidence (log; higher is better)",
    "mdl": "mdl: description length, in bits",
}


def selection(found: Scores) -> Canvas:
    """Draw each criterion, and the degrees of freedom, against the candidates. Each choice is marked.

    Args:
        found: The result of `priorlens.select`.

    Returns:
        A matplotlib figure.

    Example:
        >>> priorlens.plots.selection(priorlens.select(X, y)).savefig("selection.png")
    """
    table = found.table
    with canvas(printable(found.finding), 7.4) as figure:
        grid = figure.subplots(4, 2, sharex=True)
        panels = dict(zip([*PANELS, "df"], grid.ravel()[[0, 1, 2, 4, 5, 6, 7, 3]], strict=True))
        for name, title in PANELS.items():
            panels[name].set_title(title)
            if name in found.undefined:
                panels[name].text(
                    0.5, 0.5, "undefined on these data", ha="center", color=GREY, transform=panels[name].transAxes
                )
                panels[name].set_yticks([])
            else:
                _draw_criterion(panels[name], found, name)
        panels["df"].plot(table.index, table["df"], color=INK, lw=1.2)
        panels["df"].set_title("effective degrees of freedom")
        for axes in grid.ravel():
            axes.tick_params(labelbottom=True)
        for axes in grid[-1]:
            axes.set_xlabel(f"{found.over} (more complex to the right)")
        if found.over == "alpha":
            grid[0, 0].set_xscale("log")
            grid[0, 0].invert_xaxis()
            log_ticks(grid[0, 0].xaxis)
        else:
            grid[0, 0].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _draw_criterion(axes: Axes, found: Scores, name: str) -> None:
    table, colour = found.table, PALETTE[0]
    values = table[name].where(np.isfinite(table[name]))
    axes.plot(table.index, values, color=colour, lw=1.4, marker="." if len(table) < 30 else "")
    axes.plot(found.chosen[name], values[found.chosen[name]], "o", color=PALETTE[1], ms=7, zorder=4)
    axes.ticklabel_format(axis="y", useOffset=False)
    if name in ("cv", "loo", "srm"):
        axes.plot(table.index, table["train_error"], color=GREY, lw=1, ls="--", label="training error")
        # An overfitted model's error can be thousands of times the best, which would flatten the rest.
        low, high = table["train_error"].min(), min(values.max(), 1.5 * max(values.dropna().iloc[0], 2 * values.min()))
        axes.set_ylim(low - 0.05 * (high - low), high + 0.08 * (high - low) or 1.0)
        axes.set_ylabel(f"{found.loss} of {escaped(found.target, 14)}")
    if name == "cv":
        axes.fill_between(table.index, values - table["cv_se"], values + table["cv_se"], color=colour, alpha=0.15, lw=0)
        axes.plot(
            found.chosen["cv_1se"], values[found.chosen["cv_1se"]], "o", color=PALETTE[1], mfc="white", ms=5, zorder=5
        )
        axes.legend(loc="best")


def polynomials(found: Scores, curves: Curves) -> Canvas:
    chosen = sorted({degree for degree in found.chosen.values() if degree is not None})
    highest = found.table.index[-1]
    with canvas(printable(f"The chosen polynomials in {curves.column}, beside the most complex"), 3.4) as figure:
        axes = figure.subplots()
        some = thinned(len(curves.x), 5000)
        axes.plot(curves.x[some], curves.y[some], "o", color=GREY, ms=3.5, mew=0, alpha=0.7, rasterized=True)
        axes.set(ylim=np.array(axes.get_ylim()) + np.ptp(curves.y) * np.array([-0.1, 0.1]))
        for degree in dict.fromkeys([*chosen, highest]):
            style = {"lw": 1.8} if degree in chosen else {"color": PALE, "lw": 1.2, "zorder": 1}
            axes.plot(
                curves.grid, curves.fitted[:, found.table.index.get_loc(degree)], label=f"degree {degree}", **style
            )
        axes.set(xlabel=escaped(curves.column), ylabel=escaped(found.target))
        legend_below(figure, 6)
    return figure
