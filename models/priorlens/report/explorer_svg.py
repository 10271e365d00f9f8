"""The explorer for a page: each panel as the numbers of an SVG, with a path for each step of the slider."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from priorlens.numerics.arrays import Array
from priorlens.report.plot_scene import SIDE, Mark, Panel

WIDTH, BELOW = 340, 36
DIAMOND = "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z"


def laid_out(panel: Panel) -> dict[str, Any]:
    """In pixels: the `box` of its axes, the ticks and zeros of those, and each mark's paths."""
    left, height = 108 if panel.ticks else 68, panel.pixels
    right = WIDTH - 20
    if panel.square:
        left, right = (left + right - height) // 2, (left + right + height) // 2
    scaled = np.log if panel.log_x else np.asarray
    low, high = scaled(panel.xlim)

    def across(x: Any) -> Array:
        return np.asarray(left + (right - left) * (scaled(x) - low) / (high - low))

    def down(y: Any) -> Array:
        return np.asarray(height * (panel.ylim[1] - np.asarray(y)) / (panel.ylim[1] - panel.ylim[0]))

    def paths(mark: Mark) -> list[str]:
        return [
            _path(mark.kind, *each)
            for each in zip(np.atleast_2d(across(mark.x)), np.atleast_2d(down(mark.y)), strict=True)
        ]

    xticks, yticks = _ticks(panel.xlim, panel.log_x), _ticks(panel.ylim, False)
    if panel.ticks:
        yticks = {-float(k): name for k, name in enumerate(panel.ticks)}
    marks = [(mark, paths(mark)) for mark in panel.marks]
    return {
        "panel": panel,
        "size": (WIDTH, height + BELOW),
        "box": (left, right, height),
        "xticks": [(round(float(across(at)), 1), text, at == 0) for at, text in xticks.items()],
        "yticks": [(round(float(down(at)), 1), text, at == 0 or bool(panel.ticks)) for at, text in yticks.items()],
        "marks": [(mark, steps[SIDE if steps[1:] else 0], steps[1:] and steps) for mark, steps in marks],
    }


def _ticks(limits: tuple[float, float], is_log: bool) -> dict[float, str]:
    ticks = (LogLocator(numticks=5) if is_log else MaxNLocator(4)).tick_values(*limits)
    inside = [float(each) + 0.0 for each in ticks if limits[0] <= each <= limits[1]]
    short = EngFormatter(sep="") if max(map(abs, inside), default=0) >= 1e4 else None
    return {each: short(each) if short and abs(each) >= 1 else f"{each:,.6g}".replace("-", "−") for each in inside}


def _path(kind: str, x: Array, y: Array) -> str:
    """NaN lifts the pen. What is far outside the panel is brought nearer, where it is still clipped."""
    parts, is_down = [], False
    for across, down in np.column_stack([x, y]).clip(-5000, 5000).round(1).tolist():
        is_point = not math.isnan(across + down)
        if is_point and kind in ("point", "zero"):
            parts.append(f"M{across:g} {down:g}{DIAMOND}")
        elif is_point:
            parts.append(f"{' ' if is_down else 'M'}{across:g} {down:g}")
        is_down = is_point
    return "".join(parts)
