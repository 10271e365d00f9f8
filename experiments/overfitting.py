r"""Overfitting and Occam's razor

Why does the polynomial that fits ten points best predict new ones worst, and what cures it?

Each higher degree contains the last, so training error can only fall. With $k$ coefficients and no bias, at the
training inputs,

$$E[\text{training error}] = \sigma^2 (1 - k/n), \qquad E[\text{test error}] = \sigma^2 (1 + k/n).$$

To pass through the noise, the weights grow huge and cancel. A prior that doubts huge weights prevents that, and so
does a larger $n$. The prior here is Bishop's (2006), with precision 0.005 on each raw power's weight. The curves show
the first data set; the bands and findings cover all of them.
"""

import numpy as np
import pandas as pd

import priorlens
from page import BLUE, GREEN, INK, ORANGE, Page, short_fit
from sine import GRID, NOISE, expected_error, powers, sample, truth

page = Page(__file__, __doc__)
seeds = page.size(200, 20)
RAW = {"standardize": False, "intercept": False}
small, large = ([sample(np.random.default_rng(seed), n) for seed in range(seeds)] for n in (10, 100))


def least_squares(x: np.ndarray, y: np.ndarray, degree: int) -> np.ndarray:
    return np.asarray(priorlens.path(powers(x, degree), y, "ridge", [0], **RAW).coef[0])


def with_prior(**strength: float) -> np.ndarray:
    fits = [short_fit(powers(x, 9), y, "ridge", draws=1000, **strength, **RAW) for x, y in small]
    return np.array([fit.summary()["map"] for fit in fits])


weights = [np.array([least_squares(x, y, degree) for x, y in small]) for degree in range(10)]
train = np.array(
    [np.mean((w @ powers(small[0][0], d).T - [y for _, y in small]) ** 2, axis=1) for d, w in enumerate(weights)]
)
test = np.array([expected_error(w @ powers(GRID, d).T) for d, w in enumerate(weights)])
size = np.array([np.abs(w).max(axis=1) for w in weights])
cures = {
    "a Normal prior": with_prior(sigma=NOISE, scale=0.005**-0.5 / NOISE),
    "100 points": np.array([least_squares(x, y, 9) for x, y in large]),
}
cured = {name: expected_error(w @ powers(GRID, 9).T) for name, w in cures.items()}

with page.figure(
    "fits",
    "Degree 9 hits every point and misses the curve; a prior or more data helps",
    4.4,
    2,
    3,
    sharex=True,
    sharey=True,
) as axes:
    panels = [(f"degree {d}", weights[d], small) for d in (0, 1, 3, 9)]
    panels += [(f"degree 9, {name}", w, data) for (name, w), data in zip(cures.items(), (small, large), strict=True)]
    for each, (title, w, data) in zip(axes.ravel(), panels, strict=True):
        curves = powers(GRID, w.shape[1] - 1) @ w.T
        each.fill_between(GRID, *np.quantile(curves, [0.05, 0.95], axis=1), color=ORANGE, alpha=0.15, lw=0)
        each.plot(GRID, truth(GRID), color=GREEN, lw=1.2, label="truth")
        each.plot(GRID, curves[:, 0], color=ORANGE, label="fit")
        each.plot(*data[0], "o", color=INK, ms=2.5)
        each.set(title=title, ylim=(-2, 2))
    axes[0, 0].legend()
    axes[1, 1].set_xlabel("x (bands hold 90% of data sets)")

with page.figure("errors", "Training error always falls; test error turns back up as the weights explode", 3, 1, 2) as (
    left,
    right,
):
    for each, values, colour, label in (
        (left, np.sqrt(train), BLUE, "training"),
        (left, np.sqrt(test), ORANGE, "test"),
        (right, size, INK, ""),
    ):
        each.fill_between(range(10), *np.quantile(values, [0.1, 0.9], axis=1), color=colour, alpha=0.15, lw=0)
        each.plot(np.median(values, axis=1), "o-", color=colour, ms=3, label=label)
    left.set(xlabel="degree", ylabel="RMSE", title="Median, and 80% of data sets")
    left.legend()
    right.set(xlabel="degree", ylabel="largest weight", yscale="log")

shown = [0, 1, 3, 9]
medians = {"training RMSE": np.sqrt(train), "test RMSE": np.sqrt(test), "largest weight": size}
page.table(
    pd.DataFrame(
        {f"median {name}": np.median(v[shown], axis=1) for name, v in medians.items()}, pd.Index(shown, name="degree")
    ),
    "{:,.2f}",
)
learned = np.median(expected_error(with_prior() @ powers(GRID, 9).T)) ** 0.5
page.text(
    "If the prior's width and the noise must both be learned from the ten points, "
    f"the median test RMSE is {learned:.2f}."
)
page.claim(np.all(np.diff(train, axis=0) < 1e-12), f"Training error falls with every degree in all {seeds} data sets.")
worse = np.mean(test[9] > test[3])
page.claim(
    worse > 0.8,
    f"Degree 9 predicts worse than degree 3 in {worse:.0%} of them, "
    f"and its largest weight is typically {np.median(size[9] / size[3]):,.0f} times as large.",
)
for name, error in cured.items():
    better = np.mean(error < test[9])
    page.claim(
        better > 0.6,
        f"With {name}, degree 9 improves in {better:.0%} of data sets: "
        f"its median test RMSE goes from {np.median(test[9]) ** 0.5:.2f} to {np.median(error) ** 0.5:.2f}.",
    )
page.finish()
