"""Each coefficient's posterior, with the mode and the mean marked."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from priorlens.errors import InputError
from priorlens.evaluation.discarded import Zeros, by_importance
from priorlens.fitting.result import Result
from priorlens.report.plot_style import (
    GREY,
    INK,
    Canvas,
    canvas,
    density,
    effect_label,
    headline,
    legend_below,
    name_rows,
)
from priorlens.wording import counted, level_name, percent, suggestion

MOST_TERMS = 24


def draw_coefficients(
    each: Sequence[tuple[Result, Zeros]], terms: Sequence[str] | None, level: float, most: int = MOST_TERMS
) -> Canvas:
    """A column for each fit. The terms are those of the one with most zeros."""
    lead = max(each, key=lambda pair: len(pair[1].table))
    shown, count = _chosen(*lead, most) if terms is None else _named(lead[0], terms), len(lead[0].terms)
    overview = terms is None and most == MOST_TERMS and len(shown) < count and all(fit.has_mode for fit, _ in each)
    heights = [0.27 * len(shown) + 0.3, *[1.8] * overview]
    title = [headline(fit, _finding(fit, found, level)) for fit, found in each]
    with canvas(title, sum(heights) + 1.4 + 0.6 * overview) as figure:
        grid = figure.subplots(
            len(heights), len(each), height_ratios=heights, squeeze=False, sharey="row", sharex="row"
        )
        for axes, (fit, found) in zip(grid.T, each, strict=True):
            _draw_terms(axes[0], fit, shown, found, level, 36 if most == MOST_TERMS else 18)
            share = f": {len(shown)} of {count:,} terms" if len(shown) < count else ""
            axes[0].set_title(fit.settings.prior.label + share)
            if overview:
                _draw_overview(axes[1], fit)
        legend_below(figure, 4)
    return figure


def _finding(fit: Result, found: Zeros, level: float) -> str:
    if count := len(found.table):
        if found.named("not judged"):
            return f"the MAP has {counted(count, 'exact zero')}, which this fit cannot judge"
        judge = "a posterior with the strength learned" if found.refitted else "the posterior"
        doubted = count - len(found.named("supported"))
        if doubted:
            all_of_them = "it" if count == 1 else "them"
            which = f"{doubted:,} of them" if doubted < count else all_of_them
            return f"the MAP has {counted(count, 'exact zero')}, and {judge} does not support {which}"
        if found.share > 0.25:
            return f"the MAP's {count:,} zeros are each small, but together {percent(found.share)} of all effects"
        return f"{judge} agrees that the MAP's {counted(count, 'exact zero')} can be neglected"
    table = fit.effects(level)
    clear = int(((table["lower"] > 0) | (table["upper"] < 0)).sum())
    return f"the {level_name(level)} interval excludes zero for {clear:,} of {counted(len(table), 'coefficient')}"


def _chosen(fit: Result, found: Zeros, most: int) -> list[int]:
    order = by_importance(fit).tolist()
    doubted = [fit.terms.index(name) for name in found.table.index[: most // 4]]
    kept = set(list(dict.fromkeys(doubted + order))[:most])
    return [index for index in order if index in kept]


def _named(fit: Result, terms: Sequence[str]) -> list[int]:
    names = [terms] if isinstance(terms, str) else list(terms)
    for name in names or [""]:
        if name not in fit.terms:
            raise InputError(f'There is no term "{name}". {suggestion(name, fit.terms)}')
    return [fit.terms.index(name) for name in names]


def _draw_terms(axes: Axes, fit: Result, shown: list[int], found: Zeros, level: float, longest_name: int) -> None:
    colour, sd = fit.settings.prior.colour, fit.term_sd[shown]
    table = fit.effects(level).iloc[shown][["map", "mean", "lower", "upper"]].mul(sd, axis=0)
    rows = -np.arange(len(shown))
    for row, index in zip(rows, shown, strict=True):
        x, height = density(fit.effect_draws(np.array([index]))[:, 0] * fit.term_sd[index])
        axes.fill_between(x, row, row + 0.72 * height, color=colour, alpha=0.3, lw=0)
    axes.hlines(rows, table["lower"], table["upper"], color=colour, lw=2, label=f"{level_name(level)} interval")
    axes.plot(table["mean"], rows, "o", color=colour, ms=6.5, label="posterior mean")
    zero = fit.point.coef[shown] == 0
    for which, face, label in ((~zero & fit.has_mode, INK, "MAP"), (zero, "white", "MAP, exactly zero")):
        if which.any():
            axes.plot(table["map"][which], rows[which], "D", color=INK, mfc=face, ms=4, label=label)
    for row, name in zip(rows[zero], table.index[zero], strict=True):
        verdict = found.table.loc[name, "verdict"]
        ink = GREY if verdict == "supported" else INK
        axes.text(1.01, row, verdict, transform=axes.get_yaxis_transform(), va="center", color=ink, size=8)
    name_rows(axes, rows, table.index, longest_name)
    axes.set_ylim(rows[-1] - 0.5, 0.9)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(effect_label(fit))


def _draw_overview(axes: Axes, fit: Result) -> None:
    table = fit.effects()[["map", "mean"]].mul(fit.term_sd, axis=0)
    colour = fit.settings.prior.colour
    axes.plot(table["mean"], table["map"], "o", color=colour, ms=3, mew=0, alpha=0.6, rasterized=len(table) > 500)
    axes.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--")
    axes.set(title=f"All {len(table):,} terms; dashed where equal")
    axes.set(xlabel="posterior mean", ylabel="MAP")
