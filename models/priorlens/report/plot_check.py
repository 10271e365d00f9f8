"""The check as a picture: PyMC's mode on the solver's path, and how far off an unaided `find_MAP` is."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from priorlens.evaluation.discarded import PenaltySpread, by_importance
from priorlens.fitting.result import Result
from priorlens.mode.verdict import TOLERANCE, Verification
from priorlens.numerics.arrays import Vector
from priorlens.report.plot_penalty import NAMED_TERMS, draw_path
from priorlens.report.plot_style import GREY, INK, Canvas, canvas, legend_below

MOST_MARKED, FLOOR = 20, 1e-17


def draw_check(each: Sequence[tuple[Result, Verification, PenaltySpread | None, Vector]]) -> Canvas:
    """With each fit come its check, any path, and the coefficients from an unaided `find_MAP`."""
    title = [_finding(fit, check, unaided) for fit, check, _, unaided in each]
    has_paths = all(spread is not None for _, _, spread, _ in each)
    with canvas(title, 4.6 if has_paths else 2.9) as figure:
        heights = [1.5, 1] if has_paths else [1]
        grid = figure.subplots(len(heights), len(each), sharey="row", height_ratios=heights, squeeze=False)
        order = by_importance(each[-1][0])
        for axes, (fit, check, spread, unaided) in zip(grid.T, each, strict=True):
            solver, pymc = (answer.to_numpy()[: len(unaided)] * fit.term_sd for answer in (check.solver, check.pymc))
            answers = {"PyMC's mode (run 2)": pymc[order], "plain find_MAP (run 1)": (unaided * fit.term_sd)[order]}
            if has_paths and spread is not None:
                draw_path(axes[0], fit, spread, order[:NAMED_TERMS], is_last=fit is each[-1][0])
                axes[0].set(xlabel="alpha", title=f"{fit.settings.prior.label}: the solver's path")
                for label, values in answers.items():
                    _mark(axes[0], fit, np.full(len(values), fit.alpha)[:MOST_MARKED], values[:MOST_MARKED], label)
            size = _size(solver, answers["plain find_MAP (run 1)"])
            for label, values in answers.items():
                errors = np.maximum(np.abs(values - solver[order]) / size, FLOOR)[:200]
                _mark(axes[-1], fit, np.arange(1, len(errors) + 1, dtype=float), errors, label)
            axes[-1].axhline(TOLERANCE, color=GREY, lw=0.8, ls="--", label="tolerance")
            axes[-1].set(
                yscale="log", ylim=(FLOOR / 5, 5), yticks=[1e-16, 1e-12, 1e-8, 1e-4, 1], xlabel="terms, by size"
            )
            axes[-1].yaxis.set_major_formatter("{x:.0e}")
            axes[-1].minorticks_off()
            axes[-1].locator_params(axis="x", integer=True, min_n_ticks=1)
            axes[-1].set_ylabel("distance from\nthe solver")
        for axes in grid[:, 1:].ravel():
            axes.set_ylabel("")
        legend_below(figure, 3)
    return figure


def unaided_error(fit: Result, check: Verification, unaided: Vector) -> float:
    """The largest of the distances that the figure shows for a plain `find_MAP`."""
    solver, plain = check.solver.to_numpy()[: len(unaided)] * fit.term_sd, unaided * fit.term_sd
    return float(np.abs(plain - solver).max() / _size(solver, plain))


def _size(solver: Vector, plain: Vector) -> float:
    return float(np.abs(solver).max() or np.abs(plain).max() or 1.0)


def _mark(axes: Axes, fit: Result, x: Vector, y: Vector, label: str) -> None:
    if label.startswith("plain"):
        axes.plot(x, y, "x", color=INK, ms=4, mew=0.9, label=label, zorder=5)
    else:
        axes.plot(x, y, "o", color=fit.settings.prior.colour, mfc="none", ms=6, label=label, zorder=4)


def _finding(fit: Result, check: Verification, unaided: Vector) -> str:
    name, solver = fit.settings.prior.label, check.solver.to_numpy()[: len(unaided)]
    if not check.agrees:
        return f"{name}: the check failed, so PyMC's mode is not confirmed"
    if not (zeros := int(np.sum(solver == 0))):
        return f"{name}: PyMC's mode is the solver's answer"
    found = int(np.sum(unaided[solver == 0] == 0))
    return f"{name}: PyMC's mode is the solver's answer. Zeros: {zeros:,}; by plain find_MAP: {found or 'none'}"
