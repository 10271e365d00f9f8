"""The report's figures. Priors share one, two at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from markupsafe import Markup

from priorlens.background import Aside, here
from priorlens.findings.records import Analysis
from priorlens.numerics.threads import serial_blas
from priorlens.report.html import inline_svg
from priorlens.report.plot_check import draw_check
from priorlens.report.plot_coefficient import draw_coefficients
from priorlens.report.plot_comparison import comparison, draw_projection
from priorlens.report.plot_effects import draw_effects
from priorlens.report.plot_explorer import interactive, still
from priorlens.report.plot_held_out import draw_held_out
from priorlens.report.plot_model_check import draw_model_check
from priorlens.report.plot_pair import draw_pair
from priorlens.report.plot_penalty import draw_penalty
from priorlens.report.plot_scene import scene
from priorlens.report.plot_style import Canvas
from priorlens.report.plot_typicality import draw_typicality


def pictures(whole: Analysis, level: float, aside: Aside) -> tuple[dict[str, list[Markup]], dict[str, Any] | None]:
    """By name, as SVG; and the explorer, as Plotly takes it."""
    reviews, leader = whole.reviews, whole.leader

    def shared(name: str, draw: Callable[[Sequence[Any]], Canvas]) -> Iterable[Canvas]:
        each = [(found.fit, getattr(found, name)) for found in reviews if getattr(found, name) is not None]
        return map(draw, batched(each, 2))

    checked = [
        (found.fit, found.fit.check, found.penalty, found.unaided_map)
        for found in reviews
        if found.fit.check is not None and found.unaided_map is not None
    ]
    sliding = [(found.fit, found.penalty) for found in reviews if found.penalty and found.fit.unit > 0][:2]
    pairs = [found.pair for found in reviews if found.pair and any(found.fit is fit for fit, _ in sliding)]
    with serial_blas():
        explored = scene(sliding, pairs[-1] if pairs else None, level) if sliding else None
    is_sound = leader.converged and leader.unit > 0 and not leader.training.data.leak
    figures: dict[str, Iterable[Canvas]] = {
        "effects": [draw_effects(leader, whole.effects, level)] if is_sound else [],
        "check": map(draw_check, batched(checked, 2)),
        "still": map(still, [explored] if explored else []),
        "zeros": shared("zeros", lambda some: draw_coefficients(some, None, level)),
        "pair": shared("pair", draw_pair),
        "penalty": shared("penalty", lambda some: draw_penalty(some, level)),
        "held_out": shared("held_out", draw_held_out),
        "drops": shared("drops", draw_typicality),
        "comparison": [comparison(whole.comparison)] if whole.comparison else [],
        "projection": [draw_projection(leader, whole.projection)] if whole.projection else [],
        "model_check": [draw_model_check(leader, whole.model_check)] if whole.model_check else [],
    }
    # Most of the time goes in laying a figure out. The first half are handed over while the rest are still being built.
    begun = {}
    for at, (name, some) in enumerate(figures.items()):
        begin = aside if at < len(figures) // 2 else here
        begun[name] = [begin(partial(inline_svg, one, f"{name}{k}")) for k, one in enumerate(some)]
    explorer = interactive(explored) if explored else None
    # Backwards, so that this process does its own half before it waits for the other.
    return {name: [finish() for finish in begun[name]] for name in reversed(begun)}, explorer
