"""How untypical the mode is: its log density among the draws'."""

import numpy as np

from priorlens.analysis.discarded import density_drops
from priorlens.analysis.result import Fit
from priorlens.base.arrays import Vector
from priorlens.base.formats import number
from priorlens.plots.style import GREY, INK, Canvas, canvas


def typicality(fit: Fit) -> Canvas:
    """The log density of each draw, measured from the mode's."""
    return draw_typicality(fit, density_drops(fit))


def draw_typicality(fit: Fit, drops: Vector) -> Canvas:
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
