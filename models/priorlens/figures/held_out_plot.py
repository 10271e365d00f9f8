"""Coverage, log score and error of plug-in and posterior predictions on held-out rows."""

import numpy as np
from matplotlib.ticker import SymmetricalLogLocator

from priorlens.assessment.held_out import HeldOut
from priorlens.base.formats import level_name, number, percent
from priorlens.figures.probability_plot import draw_probabilities
from priorlens.figures.style import GREY, INK, Canvas, canvas, plain
from priorlens.fitting.result import Result


def draw_held_out(fit: Result, found: HeldOut) -> Canvas:
    if not found.likelihood.predicts_observations:
        return draw_probabilities(fit, found)
    table = found.table
    covered = table["coverage"].map(percent)
    finding = f"{level_name(found.level)} intervals cover {covered['posterior']} of held-out rows"
    if fit.has_mode:
        finding += (
            f" from the posterior, {covered['map']} from the MAP, and {covered['cv']} from the cross-validated fit"
        )
    if not found.converged:
        finding = "a refit did not converge, so these scores support no conclusion"
    panels = {
        "coverage": f"coverage (dashed: {level_name(found.level)})",
        "log_score": "log score (higher is better)",
        "rmse": f"RMSE of {plain(fit.target, 16)}",
    }
    rows = -np.arange(len(table))
    with canvas(finding, 1.4 + 0.4 * len(table), fit) as figure:
        all_axes = figure.subplots(1, 3, sharey=True)
        for axes, (score, label) in zip(all_axes, panels.items(), strict=True):
            unit = 100 if score == "coverage" else 1
            values, reach = unit * table[score].to_numpy(), 2 * unit * table[f"{score}_se"].to_numpy()
            for row, value, noise, colour in zip(
                rows, values, reach, (fit.settings.prior.colour, INK, GREY, GREY), strict=False
            ):
                axes.errorbar(value, row, xerr=noise, fmt="o", color=colour, ms=5, lw=1.2)
                text = percent(value / 100) if score == "coverage" else number(value)
                axes.annotate(text, (value, row), (0, 6), textcoords="offset points", ha="center", size=8)
            axes.set_xlabel(label)
            axes.locator_params(axis="x", nbins=4)
            if score == "log_score" and values.min() < values.max() - 100:  # intervals of almost no width
                axes.set_xscale("symlog")
                axes.xaxis.set_major_locator(SymmetricalLogLocator(base=1000, linthresh=1))
                axes.xaxis.set_major_formatter(lambda value, _: number(value, 1))
            axes.margins(x=0.15)
            axes.tick_params(axis="y", length=0)
        first = all_axes[0]
        first.axvline(100 * found.level, color=GREY, lw=0.8, ls="--", zorder=0)
        first.set_xlim(max(first.get_xlim()[0], -8), min(first.get_xlim()[1], 103))
        first.set_yticks(rows, [found.labels[method] for method in table.index])
        first.set_ylim(rows[-1] - 0.5, 0.7)
    return figure
