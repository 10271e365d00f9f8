"""The effects that the findings name, and the largest of the others."""

import numpy as np

from priorlens.evaluation.discarded import by_importance
from priorlens.findings.effects import Effects
from priorlens.fitting.result import Result
from priorlens.report.plot_style import GREY, PALETTE, Canvas, canvas, effect_label, legend_below, name_rows
from priorlens.wording import counted, level_name

MOST_TERMS, WIDTH = 12, 5.6


def draw_effects(fit: Result, effects: Effects, level: float) -> Canvas:
    places = {term: place for place, term in enumerate(fit.terms)}
    others = [
        term for term in by_importance(fit)[: 10 * MOST_TERMS].tolist() if fit.terms[term] not in effects.withheld
    ]
    shown = list(dict.fromkeys([*map(places.__getitem__, effects.named), *others]))[:MOST_TERMS]
    count = len(effects.named)
    title = f"{counted(count, 'term')} of {len(places):,} {'has' if count == 1 else 'have'} a clear sign"
    if count > MOST_TERMS:
        title += f": the {MOST_TERMS} largest"
    elif not count:
        title = "No single term has a clear sign"
    table = fit.effects(level).iloc[shown][["mean", "lower", "upper"]].mul(fit.term_sd[shown], axis=0)
    with canvas(title, 1.5 + 0.24 * len(shown)) as figure:
        figure.set_figwidth(WIDTH)
        axes = figure.subplots()
        for row, line in enumerate(table.itertuples()):
            sign = effects.named.get(str(line.Index), "not clear")
            colour = {"higher": PALETTE[2], "lower": "#5D3A9B"}.get(sign, GREY)
            axes.hlines(-row, line.lower, line.upper, color=colour, lw=2)
            axes.plot(line.mean, -row, "o", color=colour, mfc="white" if colour == GREY else colour, label=sign)
        name_rows(axes, -np.arange(len(shown)), table.index, 28)
        axes.set_ylim(0.4 - max(len(shown), 1), 0.6)
        axes.spines["left"].set_visible(False)
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel(f"{effect_label(fit)}, with a {level_name(level)} interval")
        if shown:
            legend_below(figure, 3)
    return figure
