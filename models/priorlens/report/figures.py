"""The report's figures. Each is of one fit and is narrow, so that a page sets two abreast and a phone stacks them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from markupsafe import Markup

from priorlens.background import SERIAL, Executor
from priorlens.findings.records import Analysis, Conclusion
from priorlens.fitting.marginal import on_column, partial_dependence
from priorlens.numerics.threads import serial_blas
from priorlens.report.explorer_svg import laid_out
from priorlens.report.html import inline_figure
from priorlens.report.plot_check import draw_check
from priorlens.report.plot_coefficient import draw_coefficients
from priorlens.report.plot_effects import draw_each
from priorlens.report.plot_model_check import draw_model_check
from priorlens.report.plot_pair import draw_pair
from priorlens.report.plot_penalty import draw_penalty
from priorlens.report.plot_prior_check import draw_prior_check
from priorlens.report.plot_scene import SIDE, scene
from priorlens.report.plot_style import Canvas
from priorlens.report.plot_typicality import draw_typicality

MOST_TERMS = 12


def column_figures(found: Conclusion, level: float) -> Iterable[Canvas]:
    """A small one for each column of the first screen."""
    fit, marked = found.leader, {each.column: [each.first, each.second] for each in found.sizes.leading}
    rows = fit.training.data.sample(fit.training.seed)
    with serial_blas():
        curves = {name: partial_dependence(on_column(fit, rows, name), None, level) for name in marked}
    return draw_each(fit, curves, marked)


def svg_figures(analysis: Analysis, executor: Executor) -> dict[str, list[Markup]]:
    """Those of each section, by its name."""
    reviews, level = analysis.reviews, analysis.level

    def of_each(name: str, draw: Callable[[Sequence[Any]], Canvas]) -> Iterable[Canvas]:
        return (draw([(review.fit, getattr(review, name))]) for review in reviews if getattr(review, name) is not None)

    figures: dict[str, Iterable[Canvas]] = {
        "check": (
            draw_check([(review.fit, review.fit.check, review.penalty, review.unaided_map)])
            for review in reviews
            if review.fit.check is not None and review.unaided_map is not None
        ),
        "zeros": of_each("zeros", lambda one: draw_coefficients(one, None, level, MOST_TERMS))
        if reviews[0].fit.basis is None
        else [],
        "penalty": of_each("penalty", lambda one: draw_penalty(one, level)),
        "pair": of_each("pair", draw_pair),
        "columns": column_figures(analysis, level),
        "explained": of_each("explained", draw_prior_check),
        "drops": of_each("drops", draw_typicality),
        "model_check": [draw_model_check(analysis.leader, analysis.model_check)] if analysis.model_check else [],
    }
    # Most of the time goes in laying a figure out. The first half are handed over while the rest are still being built.
    tasks = {}
    for at, (name, some) in enumerate(figures.items()):
        submit = executor.submit if at < len(figures) // 2 else SERIAL.submit
        tasks[name] = [submit(inline_figure, one, f"{name}{k}") for k, one in enumerate(some)]
    # Backwards, so that this process does its own half before it waits for the other.
    return {name: [task.result() for task in tasks[name]] for name in reversed(tasks)}


def explorer(analysis: Analysis) -> dict[str, Any] | None:
    """Of the first two fits that have a path: a column of panels for each, and a label for each step of the slider."""
    reviews = [review for review in analysis.reviews if review.penalty and review.fit.unit > 0][:2]
    if not reviews:
        return None
    pairs = [review.pair for review in reviews if review.pair]
    with serial_blas():
        grid, labels = scene(
            [(each.fit, each.penalty) for each in reviews if each.penalty], pairs[-1] if pairs else None
        )
    labels[SIDE] += ", as fitted"
    return {"columns": [list(map(laid_out, panels)) for panels in grid], "labels": labels, "fitted": SIDE}
