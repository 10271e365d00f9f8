"""How untypical the mode is: its log density among the draws'."""

from collections.abc import Sequence

import numpy as np

from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Vector
from priorlens.report.plot_style import GREY, INK, Canvas, canvas, headline, legend_below
from priorlens.wording import number


def draw_typicality(each: Sequence[tuple[Result, Vector]]) -> Canvas:
    title = [headline(fit, _finding(drops)) for fit, drops in each]
    size = int(each[0][0].layout.penalised.sum())
    reach = max(np.quantile(drops, 0.995) for _, drops in each)
    with canvas(title, 2.7) as figure:
        axes = figure.subplots()
        for fit, drops in each:
            prior = fit.settings.prior
            axes.hist(
                -drops, 70, range=(-reach, 0), histtype="stepfilled", color=prior.colour, alpha=0.45, label=prior.label
            )
        axes.axvline(0, color=INK, lw=1.5, label="MAP")
        axes.axvline(-size / 2, color=GREY, lw=1, ls="--", label=f"mean for a Normal posterior, p = {size:,}")
        axes.set(xlabel="log density, relative to the MAP", ylabel="draws")
        legend_below(figure, 4)
    return figure


def _finding(drops: Vector) -> str:
    typical, nearest = number(float(np.median(drops)), 2), number(float(drops.min()), 2)
    return f"a typical draw's log density is {typical} below the mode's; the nearest, {nearest}"
