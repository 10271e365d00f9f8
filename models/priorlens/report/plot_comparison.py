"""Fits side by side, and the loss along a projection-predictive selection."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from priorlens.distributions.registry import PRIORS
from priorlens.evaluation.comparison import Comparison
from priorlens.evaluation.projection import Projection
from priorlens.fitting.result import Result
from priorlens.report.plot_style import GREY, INK, Canvas, canvas, escaped, name_rows, tame_range
from priorlens.wording import counted, number


def comparison(found: Comparison) -> Canvas:
    """Draw each fit's elpd less the leader's, with two standard errors of that difference.

    Args:
        found: The result of `priorlens.compare`.

    Returns:
        A matplotlib figure.

    Example:
        >>> ranking = priorlens.compare({"lasso": fit, "ridge": priorlens.fit(X, y, "ridge")})
        >>> priorlens.plots.comparison(ranking).savefig("comparison.png")
    """
    table = found.table
    title = f"{found.best} predicts new rows best" if found.best else "No prior clearly predicts new rows best"
    with canvas(title, 1.2 + 0.3 * len(table)) as figure:
        axes = figure.subplots()
        low, high = tame_range(table["difference"].to_numpy(), 2 * table["difference_se"].to_numpy(), 50)
        axes.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        for row, line in enumerate(table.itertuples()):
            colour = PRIORS[line.prior].colour
            face = colour if line.kind == "posterior" else "white"
            if line.difference >= low:
                axes.errorbar(
                    line.difference, -row, xerr=2 * line.difference_se, fmt="o", color=colour, mfc=face, lw=1.2
                )
            else:
                axes.plot(low, -row, "<", color=colour, mfc=face)
                axes.annotate(number(line.difference), (low, -row), (6, 0), textcoords="offset points", va="center")
        name_rows(axes, -np.arange(len(table)), table.index, 40)
        axes.set_ylim(0.5 - len(table), 0.5)
        axes.set_xlabel(f"log density of held-out rows, minus that of {escaped(str(table.index[0]))}")
    return figure


def draw_projection(fit: Result, found: Projection) -> Canvas:
    size, colour = len(found.terms), fit.settings.prior.colour
    finding = f"{counted(size, 'term')} of {len(fit.terms):,} can predict about as well as all of them"
    if not found.enough:
        finding = f"even {counted(size, 'term')} predict worse than the whole posterior"
    curve = found.curve.iloc[: max(3 * size, 12)]
    with canvas(finding, 2.7, fit) as figure:
        axes = figure.subplots()
        axes.axhline(0, color=GREY, lw=0.8)
        axes.errorbar(curve.index + found.exempt, curve["excess"], curve["se"], fmt="o-", color=colour, ms=3.5, lw=1)
        axes.axvline(size, color=INK, lw=1, ls="--")
        # The smallest submodels can be so bad that they would flatten the rest.
        near = curve.iloc[(size - found.exempt) // 2 :]
        low, high = min((near["excess"] - near["se"]).min(), 0.0), (near["excess"] + near["se"]).max()
        if 0 < 3 * (high - low) < curve["excess"].max():
            axes.set_ylim(low - 0.2 * (high - low), high + 2 * (high - low))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("number of terms")
        axes.set_ylabel(f"held-out {fit.settings.likelihood.mean_loss}\nabove the posterior's, ± 1 se")
    return figure
