"""The share of the target's variance that the prior expects the terms to explain, beside the posterior's."""

from collections.abc import Sequence

import numpy as np

from priorlens.evaluation.explained import Explained
from priorlens.fitting.result import Result
from priorlens.report.plot_style import GREY, Canvas, canvas, headline, legend_below

BINS = np.linspace(0, 1, 41)


def draw_prior_check(each: Sequence[tuple[Result, Explained]]) -> Canvas:
    title = [headline(fit, f"the prior {found.sentence(fit.target)}") for fit, found in each]
    with canvas(title, 2.2) as figure:
        for axes, (fit, found) in zip(figure.subplots(1, len(each), sharey=True, squeeze=False)[0], each, strict=True):
            colours = {"prior": GREY, "posterior": fit.settings.prior.colour}
            for (label, colour), shares in zip(colours.items(), (found.prior, found.posterior), strict=True):
                weights = np.full(len(shares), 1 / len(shares))
                axes.hist(shares, BINS, weights=weights, histtype="stepfilled", color=colour, alpha=0.5, label=label)
            axes.set(xlim=(0, 1), xlabel="share of the variance explained")
            axes.xaxis.set_major_formatter("{x:.0%}")
            axes.yaxis.set_major_formatter("{x:.0%}")
        figure.axes[0].set_ylabel("share of draws")
        legend_below(figure, 2)
    return figure
