r"""Four ways to charge for complexity

Do structural risk, description length, evidence and cross-validation choose the same model, and which loses least?

Each is a measure of misfit plus a charge for complexity:

| | misfit | charge |
|---|---|---|
| evidence | $-\log p(y \mid \hat w)$ | minus the log Occam factor: the share of the prior that survives the data |
| description length | bits for the residuals | bits for the weights: the same factor, plus 1/4 bit each for rounding |
| structural risk | $\log R_\text{train}$ | $-\log(1 - \sqrt{\rho - \rho\ln\rho + \ln n / 2n})$, with $\rho = h/n$ |
| cross-validation | $R_\text{train}$ | measured, on rows left out |

A criterion's regret is the test error of its choice over that of the best degree, less one. The data are noisy points
on $\sin 2\pi x$, with $x$ uniform.
"""

import numpy as np
import pandas as pd

import priorlens
from page import BLUE, INK, Page
from sine import GRID, NOISE, expected_error, truth

page = Page(__file__, __doc__)
seeds = page.size(300, 25)


def one_problem(seed: int, n: int) -> tuple[priorlens.Selection, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    y = truth(x) + NOISE * rng.normal(size=n)
    found = priorlens.select(x, y, "degree", values=range(11), seed=seed)
    return found, expected_error(np.array([np.polynomial.Legendre.fit(x, y, degree)(GRID) for degree in range(11)]))


first = one_problem(0, 25)[0]
page.show("one_problem", priorlens.plots.selection(first))

regret, chosen = {}, {}
for n in (25, 100):
    problems = [one_problem(seed, n) for seed in range(seeds)]
    chosen[n] = pd.DataFrame(
        [{**found.chosen, "training error": found.table["train_error"].idxmin()} for found, _ in problems]
    )
    errors = np.array([error for _, error in problems])
    regret[n] = chosen[n].apply(lambda degrees, errors=errors: errors[range(seeds), degrees] / errors.min(axis=1) - 1)

with page.figure(
    "regret",
    "Every criterion usually does well; they differ in how often they fail badly",
    3.4,
    1,
    2,
    sharey=True,
    sharex=True,
) as axes:
    for each, (n, table) in zip(axes, regret.items(), strict=True):
        rows = -np.arange(table.shape[1])
        each.hlines(rows, *(1 + table.quantile([0.05, 0.95]).to_numpy()), color=BLUE, lw=1)
        each.hlines(rows, *(1 + table.quantile([0.25, 0.75]).to_numpy()), color=BLUE, lw=5)
        each.plot(1 + table.median(), rows, "|", color=INK, ms=10)
        each.set(
            xscale="log",
            xlim=(0.93, 12),
            title=f"n = {n}: median, 50% and 90% of data sets",
            xlabel="test error / the best degree's",
        )
        each.set_xticks([1, 2, 5, 10], ["1", "2", "5", "10"])
        each.minorticks_off()
        each.set_yticks(rows, table.columns)

columns = {}
for n, table in regret.items():
    columns[f"median degree, n = {n}"] = chosen[n].median().map("{:g}".format)
    columns |= {
        f"{name} regret, n = {n}": table.quantile(share) for name, share in (("median", 0.5), ("95th percentile", 0.95))
    }
page.table(pd.DataFrame(columns).rename_axis("criterion"), "{:,.0%}")

four = ["srm", "mdl", "evidence", "cv"]
page.claim(
    min(first.chosen[name] for name in four) >= 3,
    "On the first problem the choices are " + ", ".join(f"{first.chosen[name]} for {name}" for name in four) + ".",
)
for n, table in regret.items():
    typical = table.median()
    page.claim(
        typical.drop("training error").max() < typical["training error"],
        f"With {n} rows, no criterion's median regret is above {typical.drop('training error').max():.0%}, "
        f"against {typical['training error']:,.0%} for training error. "
        f"The least 95th percentile is that of {table.quantile(0.95).idxmin()}.",
    )
same = np.mean([np.mean(table["mdl"] == table["evidence"]) for table in chosen.values()])
page.claim(same > 0.7, f"Description length and evidence choose the same degree in {same:.0%} of data sets.")
page.finish()
