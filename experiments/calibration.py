r"""The samplers are calibrated

How can we know that a sampler draws from the right posterior, when nobody knows that posterior?

Draw the parameters from the prior, and data from them. The true parameters are then themselves a draw from the
posterior, so their rank among a correct sampler's draws is uniform (Talts and others 2018).

That needs a proper prior. Here $\sigma$ and $\tau$ have their default priors, cut to finite ranges, and draws outside
those ranges are dropped. The flat intercept needs no cut, since shifting $y$ only shifts it. Tall data are 20 rows by
5 columns, and wide data 8 by 16, so each prior goes through both of its samplers. The other models have 40 rows by 4
and 14 by 24, and five groups if any. Without a $\sigma$, the intercept is cut to a range too.
"""

import numpy as np
import pandas as pd
from scipy import stats

from page import COLOURS, Page
from ranks import SHAPES, model_ranks, p_values, ranks

OTHERS = [
    ("normal", "lasso", "tall", "group"),
    ("normal", "ridge", "wide", "group"),
    ("normal", "lasso", "tall", "ordered"),
    ("normal", "horseshoe", "wide", "ordered"),
    ("student-t", "lasso", "tall", ""),
    ("student-t", "lasso", "wide", ""),
    ("student-t", "ridge", "tall", "group"),
    ("poisson", "lasso", "tall", ""),
    ("poisson", "ridge", "wide", "group"),
    ("negative-binomial", "lasso", "tall", "group"),
    ("negative-binomial", "ridge", "wide", ""),
    ("logistic", "lasso", "tall", "group"),
]

page = Page(__file__, __doc__)
count = page.size(300, 20)
found = {(prior, shape): ranks(prior, shape, count) for shape in SHAPES for prior in COLOURS}
found |= {
    (prior, f"logistic {shape}"): model_ranks("logistic", prior, shape, count) for shape in SHAPES for prior in COLOURS
}
for likelihood, prior, shape, dependence in OTHERS[: page.size(len(OTHERS), 0)]:
    found[prior, f"{likelihood}\n{shape} {dependence}"] = model_ranks(likelihood, prior, shape, count // 3, dependence)
table = pd.DataFrame(
    {" ".join(f"{prior}, {shape}".split()): p_values(each) for (prior, shape), each in found.items()}
).T
tests = int(table.count().sum())

with page.figure(
    "ranks",
    "The distribution of the truth's rank, less the uniform: a line for each quantity",
    1.9 * len(found) / 4,
    len(found) // 4,
    4,
    sharex=True,
    sharey=True,
) as axes:
    for each, ((prior, shape), values) in zip(axes.ravel(), found.items(), strict=True):
        ordered, reach = np.sort(values, axis=0), stats.kstwo.isf(0.05 / tests, len(values))
        each.axhspan(-reach, reach, color="#eeeeee")
        each.plot(
            ordered, (np.arange(len(values))[:, None] + 0.5) / len(values) - ordered, color=COLOURS[prior], lw=0.7
        )
        each.set(title=f"{prior}, {shape}")
    axes[-1, 0].set(xlabel="rank", ylabel="excess share")

page.text(
    "Correct samplers keep every line inside the grey band in 95% of runs. These are the Kolmogorov–Smirnov p-values:"
)
page.table(table.rename_axis("sampler"), "{:.3f}")
least = table.min().min()
page.claim(
    least > 0.01 / tests,
    f"With {count // 3:,} to {count:,} data sets for each sampler, the least of {tests} p-values is {least:.3f}. "
    f"Chance alone would give about {1 / (tests + 1):.3f}.",
)
page.finish()
