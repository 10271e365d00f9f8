"""The report's figures. Priors share one, two at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any

from markupsafe import Markup

from priorlens.background import SERIAL, Executor
from priorlens.findings.records import Analysis
from priorlens.fitting.marginal import on_column, partial_dependence
from priorlens.numerics.threads import serial_blas
from priorlens.report.html import inline_svg
from priorlens.report.plot_check import draw_check
from priorlens.report.plot_coefficient import draw_coefficients
from priorlens.report.plot_comparison import comparison, draw_projection
from priorlens.report.plot_effects import draw_dependence
from priorlens.report.plot_explorer import draw_explorer
from priorlens.report.plot_held_out import draw_held_out
from priorlens.report.plot_model_check import draw_model_check
from priorlens.report.plot_pair import draw_pair
from priorlens.report.plot_penalty import draw_penalty
from priorlens.report.plot_style import Canvas
from priorlens.report.plot_typicality import draw_typicality

MOST_PANELS = 4


def svg_figures(analysis: Analysis, level: float, executor: Executor) -> dict[str, list[Markup]]:
    """The SVGs of each section, by its name."""
    reviews, leader = analysis.reviews, analysis.leader

    def shared(name: str, draw: Callable[[Sequence[Any]], Canvas]) -> Iterable[Canvas]:
        each = [(review.fit, getattr(review, name)) for review in reviews if getattr(review, name) is not None]
        return map(draw, batched(each, 2))

    checked = [
        (review.fit, review.fit.check, review.penalty, review.unaided_map)
        for review in reviews
        if review.fit.check is not None and review.unaided_map is not None
    ]
    rows, names = leader.training.data.sample(leader.training.seed), list(analysis.drivers.named)[:MOST_PANELS]
    with serial_blas():
        curves = {name: partial_dependence(on_column(leader, rows, name), None, level) for name in names}
    figures: dict[str, Iterable[Canvas]] = {
        "effects": [draw_dependence(leader, curves, level, 2)] if curves else [],
        "check": map(draw_check, batched(checked, 2)),
        "zeros": shared("zeros", lambda some: draw_coefficients(some, None, level)),
        "pair": shared("pair", draw_pair),
        "penalty": shared("penalty", lambda some: draw_penalty(some, level)),
        "held_out": shared("held_out", draw_held_out),
        "drops": shared("drops", draw_typicality),
        "comparison": [comparison(analysis.comparison)] if analysis.comparison else [],
        "projection": [draw_projection(analysis.projected, analysis.projection)] if analysis.projection else [],
        "model_check": [draw_model_check(leader, analysis.model_check)] if analysis.model_check else [],
    }
    # Most of the time goes in laying a figure out. The first half are handed over while the rest are still being built.
    tasks = {}
    for at, (name, some) in enumerate(figures.items()):
        submit = executor.submit if at < len(figures) // 2 else SERIAL.submit
        tasks[name] = [submit(inline_svg, one, f"{name}{k}") for k, one in enumerate(some)]
    # Backwards, so that this process does its own half before it waits for the other.
    return {name: [task.result() for task in tasks[name]] for name in reversed(tasks)}


def explorer_figure(analysis: Analysis, level: float) -> dict[str, Any] | None:
    """The explorer of the first two fits that have a path, as Plotly takes it."""
    reviews = [review for review in analysis.reviews if review.penalty and review.fit.unit > 0][:2]
    if not reviews:
        return None
    paths = [(review.fit, review.penalty) for review in reviews if review.penalty]
    pairs = [review.pair for review in reviews if review.pair]
    with serial_blas():
        return draw_explorer(paths, pairs[-1] if pairs else None, level)
