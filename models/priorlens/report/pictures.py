"""The report's figures. Priors share one, two at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from markupsafe import Markup

from priorlens.base.aside import Aside, here
from priorlens.figures.check_plot import draw_check
from priorlens.figures.coefficient_plot import draw_coefficients
from priorlens.figures.comparison_plot import comparison, draw_projection
from priorlens.figures.effects_plot import draw_effects
from priorlens.figures.explorer import interactive, still
from priorlens.figures.held_out_plot import draw_held_out
from priorlens.figures.model_check_plot import draw_model_check
from priorlens.figures.pair_plot import draw_pair
from priorlens.figures.penalty_plot import draw_penalty
from priorlens.figures.scene import scene
from priorlens.figures.style import Canvas
from priorlens.figures.typicality_plot import draw_typicality
from priorlens.numerics.threads import serial_blas
from priorlens.report.html import inline_svg
from priorlens.workflow.records import Study


def pictures(whole: Study, level: float, aside: Aside) -> tuple[dict[str, list[Markup]], dict[str, Any] | None]:
    """By name, as SVG; and the explorer, as Plotly takes it."""
    reviews, leader = whole.reviews, whole.leader

    def shared(name: str, draw: Callable[[Sequence[Any]], Canvas]) -> Iterable[Canvas]:
        each = [(found.fit, getattr(found, name)) for found in reviews if getattr(found, name) is not None]
        return map(draw, batched(each, 2))

    checked = [
        (found.fit, found.fit.check, found.penalty, found.plain_map)
        for found in reviews
        if found.fit.check is not None and found.plain_map is not None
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
