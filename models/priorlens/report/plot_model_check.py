"""Whether the model fits: replicated data, held-out residuals, and calibration."""

import numpy as np

from priorlens.evaluation.model_checks import FAULTS, ModelCheck
from priorlens.fitting.result import Result
from priorlens.report.plot_probability import draw_calibration
from priorlens.report.plot_style import GREY, INK, PALE, Canvas, canvas, escaped
from priorlens.wording import listed


def draw_model_check(fit: Result, found: ModelCheck) -> Canvas:
    colour, target = fit.settings.prior.colour, escaped(fit.target, 18)
    finding = listed([FAULTS[name] for name in found.problems], 3) or "the checks find no clear fault in the model"
    with canvas(finding, 3.1, fit) as figure:
        if found.calibration is not None:
            left, right = figure.subplots(1, 2)
            left.hist(found.replicated.mean(axis=1), bins=12, color=colour, alpha=0.4)
            left.axvline(found.observed.mean(), color=INK, lw=1.4)
            left.set(title="Data (black) and simulations", xlabel="share of events", ylabel="simulations")
            draw_calibration(right, fit, found.calibration, colour, "", with_noise=True)
            return figure
        left, middle, right = figure.subplots(1, 3)
        shares = np.linspace(0, 1, min(len(found.observed), 200))
        left.plot(np.quantile(found.replicated, shares, axis=1), shares, color=colour, lw=0.5, alpha=0.3)
        left.plot(np.quantile(found.observed, shares), shares, color=INK, lw=1.4)
        left.set(title="Data (black) and simulations", xlabel=target, ylabel="share of rows below")

        rows = found.rows
        middle.axhline(0, color=GREY, lw=0.8)
        middle.plot(rows["mean"], rows["residual"], "o", color=colour, ms=2.8, mew=0, alpha=0.5, rasterized=True)
        middle.set(title="Held-out residuals", xlabel=f"predicted {target}", ylabel="residual")

        levels = np.linspace(0, 1, 101)
        noise = 2 * np.sqrt(levels * (1 - levels) / len(rows))
        right.fill_between(100 * levels, 100 * (levels - noise), 100 * (levels + noise), color=PALE, alpha=0.7, lw=0)
        right.plot(
            100 * levels, 100 * np.mean(np.abs(2 * rows[["pit"]].to_numpy() - 1) <= levels, axis=0), color=colour
        )
        right.set(title="Calibration (grey: ± 2 se)", xlabel="interval's level, %", ylabel="held-out rows covered, %")
        for axes in (left, middle):
            axes.locator_params(nbins=4)
    return figure
