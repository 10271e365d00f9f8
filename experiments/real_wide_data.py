r"""Real data with more columns than rows

Do the intervals hold on real tables, where no prior is true?

Gasoline (Kalivas 1997) has 60 near-infrared spectra of 401 wavelengths. Riboflavin (DSM; Bühlmann, Kalisch and Meier
2014) has 71 samples of 4,088 genes. Each method is refitted without each of five folds, and gives 90% intervals for the
rows left out. With $n$ rows, a coverage has a standard error of $\sqrt{0.09/n}$, about 4%.

Priors have their defaults. To save time the chains are not extended, which is enough for predictions but not for every
single coefficient. "Uncapped" is the horseshoe with $\tau \sim \text{HalfCauchy}(1/\sqrt{p})$, which expects more free
terms than there are rows. The tables are not part of the project: `PRIORLENS_REFERENCE_DATA` names their folder.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from page import COLOURS, GREY, Page
from peers import METHODS, answer, covers

if not os.environ.get("PRIORLENS_REFERENCE_DATA"):
    print("Skipped: PRIORLENS_REFERENCE_DATA is not set.")
    sys.exit(0)

page = Page(__file__, __doc__)
warnings.filterwarnings("ignore", "Sampling did not converge")
targets = {"gasoline": "octane"} if page.quick else {"gasoline": "octane", "riboflavin": "log_riboflavin"}
tables = {}
for name, target in targets.items():
    frame = pd.read_csv(Path(os.environ["PRIORLENS_REFERENCE_DATA"], "wide", f"{name}.csv"))
    x, y = frame.drop(columns=target).to_numpy()[:, :: page.size(1, 20)], frame[target].to_numpy()
    p = x.shape[1]
    # ARDRegression builds p × p matrices at every iteration.
    runs = {method: (method, {}) for method in METHODS if method != "ARDRegression" or p < 1000}
    runs["horseshoe, uncapped"] = ("horseshoe", {"relevant": p / (1 + np.sqrt(p / (0.8 * len(y))))})
    rows = {}
    for label, (method, keywords) in runs.items():
        predicted, low_sigma = np.empty((3, len(y))), []
        for train, test in KFold(5, shuffle=True, random_state=0).split(x):
            found = answer(method, x[train], y[train], x[test], draws=500, max_thin=1, **keywords)
            predicted[:, test] = found.predicted
            low_sigma.append(np.quantile(found.fit.posterior.parameters["sigma"], 0.05) if found.fit else np.nan)
        error, width = np.sqrt(np.mean((predicted[0] - y) ** 2)), np.mean(predicted[2] - predicted[1])
        rows[label] = {
            "RMSE": error,
            "coverage": covers(predicted, y).mean(),
            "width": width,
            "sigma's 5% point": np.mean(low_sigma),
        }
    table = tables[name] = pd.DataFrame(rows).T.rename_axis(name)
    page.table(table, "{:.3f}")

    coverage, ours = table["coverage"], table["coverage"][list(COLOURS)]
    page.claim(
        (ours - 0.9).abs().max() < 2.5 * np.sqrt(0.09 / len(y)),
        f"On {name} the four priors cover {ours.min():.0%} to {ours.max():.0%}, the horseshoe {ours['horseshoe']:.0%}, "
        f"and LassoCV {coverage['LassoCV']:.0%} with its residual sd or {coverage['LassoCV, CV error']:.0%} with its "
        f"cross-validated error. The least error is that of {table['RMSE'].idxmin()}.",
    )
    if name == "riboflavin":
        capped, uncapped = table["sigma's 5% point"][["horseshoe", "horseshoe, uncapped"]]
        page.claim(
            uncapped < capped,
            f"The horseshoe's small sigmas come from its prior: uncapped, sigma's 5% point falls from {capped:.2f} to "
            f"{uncapped:.2f}. Its intervals then cover {coverage['horseshoe, uncapped']:.0%}.",
        )

with page.figure(
    "coverage", "Coverage of 90% intervals on held-out rows", 3, 1, len(tables), squeeze=False, sharex=True
) as axes:
    for each, (name, table) in zip(axes[0], tables.items(), strict=True):
        colours = [COLOURS.get(label.split(",")[0], GREY) for label in table.index]
        each.barh(table.index, 100 * table["coverage"], color=colours, height=0.6)
        each.invert_yaxis()
        each.axvline(90, color="black", lw=0.8, ls="--")
        each.set(title=name, xlabel="coverage, %")
page.finish()
