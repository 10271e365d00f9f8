"""How untypical the mode is: its log density among the draws'."""

import numpy as np

from priorlens.base.formats import number
from priorlens.figures.style import GREY, INK, Canvas, canvas
from priorlens.fitting.result import Result
from priorlens.numerics.arrays import Vector


def draw_typicality(fit: Result, drops: Vector) -> Canvas:
    finding = (
        f"a typical draw's log density is {number(float(np.median(drops)), 2)} below the mode's, and the nearest "
        f"of {len(drops):,} is {number(float(drops.min()), 2)} below"
    )
    size = int(fit.layout.penalised.sum())
    with canvas(finding, 2.7, fit) as figure:
        axes = figure.subplots()
        colour = fit.settings.prior.colour
        reach = float(np.quantile(drops, 0.995))
        axes.hist(-drops, bins=70, range=(-reach, 0), histtype="stepfilled", color=colour, alpha=0.5, label="draws")
        axes.axvline(0, color=INK, lw=1.5, label="MAP")
        axes.axvline(-size / 2, color=GREY, lw=1, ls="--", label=f"mean for a Normal posterior, p = {size:,}")
        axes.set(xlabel="log density, relative to the MAP", ylabel="draws")
        figure.legend(loc="outside lower center", ncols=3)
    return figure
