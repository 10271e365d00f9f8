"""The explorer for a notebook: each prior's panels as one Plotly figure, with a slider for alpha."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from priorlens.evaluation.discarded import Pair, PenaltySpread
from priorlens.fitting.training import Trained
from priorlens.numerics.arrays import Vector
from priorlens.report.plot_scene import SIDE, Mark, Panel, scene
from priorlens.report.plot_style import INK, PALE

BETWEEN_ROWS, GAP = 62, 0.1


def draw_explorer(each: Sequence[tuple[Trained, PenaltySpread]], pair: Pair | None) -> dict[str, Any]:
    """Plotly's `data` and `layout`. Each step of the slider holds the numbers that it shows."""
    grid, labels = scene(each, pair)
    traces: list[dict[str, Any]] = []
    moving, notes = {}, []
    layout: dict[str, Any] = {}
    rows, columns = len(grid[0]), len(grid)
    heights = [panel.pixels + BETWEEN_ROWS for panel in grid[0]]
    for column, panels in enumerate(grid):
        for row, panel in enumerate(panels):
            key = str(column * rows + row + 1) if column or row else ""  # Plotly's first axes have no number
            left, top = column * (1 + GAP) / columns, 1 - sum(heights[:row]) / sum(heights)
            bottom = top - (heights[row] - BETWEEN_ROWS) / sum(heights)
            domains = [left, min(left + (1 + GAP) / columns - GAP, 1.0)], [bottom, top]
            layout[f"xaxis{key}"], layout[f"yaxis{key}"] = _axes(panel, key, domains, is_first=column == 0)
            place = {"x": sum(domains[0]) / 2, "y": top, "xref": "paper", "yref": "paper"}
            anchors = {"xanchor": "center", "yanchor": "bottom", "showarrow": False}
            notes.append({"text": _text(panel.title), **place, **anchors})
            for mark in panel.marks:
                if mark.x.ndim == 2:
                    moving[len(traces)] = mark
                traces.append({**_trace(mark), "xaxis": f"x{key}", "yaxis": f"y{key}"})

    def step(index: int, label: str) -> dict[str, Any]:
        x, y = zip(*(map(_numbers, mark.at(index)) for mark in moving.values()), strict=True)
        label += f". {grid[-1][0].counts[index]}{' (fitted)' if index == SIDE else ''}"
        return {"label": label, "method": "restyle", "args": [{"x": x, "y": y}, list(moving)]}

    slider = {
        "steps": [step(index, label) for index, label in enumerate(labels)],
        "active": SIDE,
        "currentvalue": {"prefix": "alpha: ", "font": {"size": 14, "color": INK}},
        "font": {"color": "rgba(0,0,0,0)", "size": 1},
        "ticklen": 0,
        "minorticklen": 0,
        "y": 1,
        "yanchor": "bottom",
        "pad": {"b": 20},
    }
    layout |= {
        "sliders": [slider],
        "annotations": notes,
        "height": 100 + sum(heights),
        "margin": {"l": 50, "r": 8, "t": 100, "b": 0},
        "font": {"size": 11, "color": INK},
        "showlegend": False,
        "plot_bgcolor": "white",
    }
    return {"data": traces, "layout": layout}


def _text(text: str) -> str:
    """Plotly reads some tags in a label, and a notebook reads formulas between dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _numbers(values: Vector) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def _axes(panel: Panel, key: str, domains: tuple[list[float], list[float]], is_first: bool) -> list[dict[str, Any]]:
    def axis(domain: list[float], anchor: str, limits: tuple[float, float], label: str) -> dict[str, Any]:
        style = {
            "fixedrange": True,
            "showgrid": False,
            "zerolinecolor": PALE,
            "automargin": True,
            "constrain": "domain",
        }
        title = {"text": _text(label), "standoff": 3, "font": {"size": 11}}
        return {**style, "domain": domain, "anchor": anchor, "range": list(limits), "title": title}

    x = axis(domains[0], f"y{key}", panel.xlim, panel.xlabel)
    y = axis(domains[1], f"x{key}", panel.ylim, panel.ylabel if is_first or panel.square else "")
    if panel.log_x:
        x |= {"type": "log", "range": np.log10(panel.xlim).tolist(), "exponentformat": "power", "nticks": 5}
        x |= {"dtick": 1} if 30 < panel.xlim[1] / panel.xlim[0] < 1e6 else {}
    if panel.square:
        y["scaleanchor"] = f"x{key}"
    if panel.ticks:
        labels = {"tickvals": [-k for k in range(len(panel.ticks))], "ticktext": list(map(_text, panel.ticks))}
        y |= {**labels, "zeroline": False, "showticklabels": is_first}
    return [x, y]


def _trace(mark: Mark) -> dict[str, Any]:
    x, y = map(_numbers, mark.at(SIDE))
    tint = "rgba({:.0f},{:.0f},{:.0f},0.3)".format(*(255 * part for part in to_rgb(mark.colour)))
    line = {"mode": "lines", "line": {"color": mark.colour, "width": 1.3}, "hoverinfo": "skip"}
    styles: dict[str, dict[str, Any]] = {
        "line": line,
        "area": {**line, "fill": "toself", "fillcolor": tint},
        "zero": {"mode": "markers", "marker": {"color": mark.colour, "symbol": "diamond-open"}, "hoverinfo": "skip"},
        "point": {"mode": "markers", "marker": {"color": mark.colour, "symbol": "diamond"}, "hoverinfo": "x+y"},
    }
    return {"type": "scatter", "x": x, "y": y, **styles[mark.kind]}
