r"""Sparse or dense: which prior, and do its intervals hold?

When a few terms matter, or all of them a little, which prior predicts best, and can `compare` tell?

A prior is a bet on how the effects are spread. The Normal expects them all alike, the Laplace a little less so, and the
horseshoe expects most near zero and a few large. Here $y = Xw + \varepsilon$ with unit noise and $\|w\| = 2$. The
columns have correlation $0.5^{|i-j|}$. A sparse $w$ has four equal entries, and a dense one is Normal. "Large"
coefficients are those four, or the largest tenth. All fits use their defaults, and all intervals are 90%.
"""

import numpy as np
import pandas as pd

import priorlens
from page import COLOURS, GREY, Page
from peers import METHODS, answer, covers

page = Page(__file__, __doc__)
repeats, compared = page.size(24, 2), page.size(6, 1)
shapes = [(100, 30), (page.size(40, 24), page.size(80, 26))]
rows, picks = [], []
for n, p in shapes:
    root = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(range(p), range(p))))
    for truth in ("sparse", "dense"):
        setting = f"{truth}, {n} × {p}"
        for seed in range(repeats):
            rng = np.random.default_rng(seed)
            w = rng.normal(size=p) if truth == "dense" else rng.choice([-1.0, 1.0], p) * (rng.permutation(p) < 4)
            w *= 2 / np.linalg.norm(w)
            large = w != 0 if truth == "sparse" else np.abs(w) >= np.quantile(np.abs(w), 0.9)
            x = rng.normal(size=(n + 150, p)) @ root.T
            y = x @ w + rng.normal(size=n + 150)
            answers = {method: answer(method, x[:n], y[:n], x[n:]) for method in METHODS}
            for method, found in answers.items():
                inside = covers(found.coef, w)
                scores = [np.sqrt(np.mean((found.predicted[0] - y[n:]) ** 2)), covers(found.predicted, y[n:]).mean()]
                rows.append(
                    [setting, method, *scores, np.linalg.norm(found.coef[0] - w), inside.mean(), inside[large].mean()]
                )
            if seed < compared:
                verdict = priorlens.compare({prior: answers[prior].fit for prior in COLOURS}, bayes_factors=False)
                picks.append([setting, verdict.table.index[0], verdict.best or "none"])

names = ["RMSE", "prediction coverage", "coefficient error", "coefficient coverage", "coverage of large ones"]
grouped = pd.DataFrame(rows, columns=["setting", "method", *names]).groupby(["setting", "method"], sort=False)
mean, se = grouped.mean(), grouped.sem()
settings = mean.index.unique("setting")
picked = pd.DataFrame(picks, columns=["setting", "first", "clear"]).groupby("setting")

with page.figure(
    "scores", "Error and coverage on new rows, with two standard errors", 6.2, 2, 4, sharey=True, sharex="row"
) as axes:
    for (top, bottom), setting in zip(axes.T, settings, strict=True):
        for each, name in ((top, "RMSE"), (bottom, "prediction coverage")):
            for row, method in enumerate(METHODS):
                each.errorbar(
                    mean.loc[(setting, method), name],
                    -row,
                    xerr=2 * se.loc[(setting, method), name],
                    fmt="o",
                    ms=4,
                    color=COLOURS.get(method, GREY),
                )
            each.set(xlabel=name, yticks=-np.arange(len(METHODS)), yticklabels=METHODS)
        top.set_title(setting)
        bottom.axvspan(0.85, 0.95, color="#eeeeee", zorder=0)

for setting in settings:
    first, clear = (
        ", ".join(f"{name} {count}" for name, count in picked.get_group(setting)[key].value_counts().items())
        for key in ("first", "clear")
    )
    page.text(
        f"## {setting.capitalize()}\n\nMeans of {repeats} data sets. In {compared} of them, `compare` ranked first: "
        f"{first}. Its clear winner was: {clear}."
    )
    page.table(mean.loc[setting], "{:.2f}")

ours = mean[mean.index.isin(list(COLOURS), "method")]
coverage = ours["prediction coverage"]
fair = mean.xs("LassoCV, CV error", level="method")["prediction coverage"]
allowance = 0.15 if page.quick else 0.05  # two data sets cannot pin a coverage down
page.claim(
    (coverage - 0.9).abs().max() <= allowance,
    f"Every prior's prediction intervals cover {coverage.min():.1%} to {coverage.max():.1%} in every setting. "
    "LassoCV's, with its residual sd, cover as little as "
    f"{mean.xs('LassoCV', level='method')['prediction coverage'].min():.0%}; but with its cross-validated error as the "
    f"sd they cover {fair.min():.0%} to {fair.max():.0%}.",
)
for setting in settings[::2]:
    error = mean.loc[setting, "RMSE"]
    page.claim(
        error["horseshoe"] < error["lasso"],
        f"{setting.capitalize()}: the horseshoe's RMSE is {error['horseshoe']:.2f}, "
        f"the Laplace posterior mean's {error['lasso']:.2f}, and that of LassoCV's point estimate "
        f"{error['LassoCV']:.2f}.",
    )
big = ours.loc[settings[2], "coverage of large ones"]
page.claim(
    big["ridge"] < ours.loc[settings[2], "coefficient coverage"]["ridge"],
    "Shrinkage hurts the large coefficients. With a sparse truth and wide data, their intervals cover "
    + ", ".join(f"{share:.0%} under {prior}" for prior, share in big.items())
    + ".",
)
page.finish()
