"""Findings that are not there

How often does `study` name a column that has no effect, or miss one that has, in tables that are built to mislead it?

Most false findings come from a wrong model and not from chance: a curve that a line cannot follow, a trend that two
columns share, rows that are not independent. The additive prior has a block for many of those. For the others, a column
must still be clear under a jackknife over rows or groups of rows and, if it wanders with the target, in their changes.

Every run is `priorlens.study(X, y)`, with no option. experiments/designs.py makes the tables. A direction that is
wrong counts as a false finding. For comparison, a Lasso names a column if one of its 90% intervals excludes zero.
"""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import priorlens
from designs import DESIGNS
from page import BLUE, GREY, Page

# No rule was tried on the seeds from here on.
FIRST_SEED = 2000


def verdicts(make, seed: int) -> list[bool]:
    """Whether the study has a false finding, whether it misses a real effect, and whether the Lasso has a false one."""
    design = make(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=priorlens.PriorlensWarning):
        drivers = priorlens.study(design.x, design.y, "ridge", cores=1).drivers
        lasso = priorlens.fit(design.x, design.y, "lasso", draws=250, max_thin=1, cores=1).effects()
    named = {term.partition("[")[0] for term in lasso.index[lasso["lower"] * lasso["upper"] > 0]}
    return [*design.verdict(drivers), bool(named - design.real.keys() - set(design.allowed))]


page = Page(__file__, __doc__)
seeds = range(FIRST_SEED, FIRST_SEED + page.size(100, 1))
found = Parallel(page.size(2, 1))(delayed(verdicts)(make, seed) for make in DESIGNS.values() for seed in seeds)
rates = pd.DataFrame(
    100 * np.reshape(found, (len(DESIGNS), len(seeds), 3)).mean(axis=1),
    pd.Index(DESIGNS, name="design"),
    ["study: false, %", "study: missed, %", "Lasso: false, %"],
)
false, missed, by_lasso = (rates[name] for name in rates)
title = (
    f"A study has a false finding in {false.mean():.0f}% of runs, and the Lasso's intervals in {by_lasso.mean():.0f}%"
)
with page.figure("false", title, 5.2) as axes:
    places = np.arange(len(rates))
    axes.barh(places - 0.2, by_lasso, 0.4, color=GREY, label="the Lasso's 90% intervals")
    axes.bar_label(axes.barh(places + 0.2, false, 0.4, color=BLUE, label="study"), fmt="%.0f%%", padding=3)
    axes.set(yticks=places, yticklabels=rates.index, xlabel="runs with a false finding, %", xlim=(0, 100))
    axes.invert_yaxis()
    axes.legend(loc="center right", bbox_to_anchor=(1, 0.42))
page.table(rates, "{:.0f}")
# The quick form has one run of each design, so only their mean can be judged. Three of 14 would be a surprise.
for name, values in (("has a false finding", false), ("misses a real effect", missed)):
    page.claim(
        values.mean() < 20 if page.quick else values.max() <= 10,
        f"In the worst design, {values.idxmax()}, a study {name} in {values.max():.0f}% of {len(seeds)} runs.",
    )
page.finish()
