r"""Which terms matter?

Given only a table and a target, how often does `study` name a term that does not matter, or miss one that does?

A 90% interval excludes zero for one noise term in ten, and the Lasso keeps more. Under the additive prior each column
has a probability $e_j$ that all its terms are zero. Columns are named, smallest $e_j$ first, while the mean of their
$e_j$ is under 5%. Those probabilities are only as good as the model, so each must also pass a jackknife test.

Every run here is `priorlens.study(X, y)`, with no option. Noise has an sd of 1, and errors are on 1,000 new rows.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

import priorlens
from page import BLUE, ORANGE, Page, short_fit

page = Page(__file__, __doc__)
type Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def runs(full: int, quick: int = 1) -> Iterator[np.random.Generator]:
    return map(np.random.default_rng, range(page.size(full, quick)))


def studied(x: np.ndarray | pd.DataFrame, y: np.ndarray) -> priorlens.Study:
    with warnings.catch_warnings(action="ignore", category=priorlens.PriorlensWarning):
        return priorlens.study(x, y)


def normal(rng: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return eta + rng.normal(size=len(eta))


def table(rng: np.random.Generator, rows: int, w: np.ndarray, draw: Draw = normal) -> tuple[np.ndarray, ...]:
    """Rows to fit, their targets, and the same for new rows."""
    x = rng.normal(size=(rows + 1000, len(w)))
    y = draw(rng, x @ w)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def scored(fit: priorlens.Fit, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    with warnings.catch_warnings(action="ignore", category=priorlens.PriorlensWarning):
        found = fit.predict(x)
    rmse = np.sqrt(np.mean((found["mean"] - y) ** 2))
    coverage = np.mean((found["lower"] <= y) & (y <= found["upper"]))
    return float(rmse), float(coverage)


def lasso(x: np.ndarray, y: np.ndarray) -> LassoCV:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LassoCV().fit(x, y)


def sparse(size: int, real: int, effect: float) -> np.ndarray:
    return np.append(effect * np.resize([1.0, -1.0], real), np.zeros(size - real))


counts, probabilities = [], []
for rng in runs(40, 2):
    x, y, *_ = table(rng, 500, sparse(100, 10, 0.25))
    found = studied(x, y)
    interval = priorlens.fit(x, y, "lasso").summary()[:100]
    chosen = [
        lasso(x, y).coef_ != 0,
        (interval["lower"] > 0) | (interval["upper"] < 0),
        interval.index.isin(found.effects),
    ]
    counts.append([[np.sum(each[:10]), np.sum(each[10:])] for each in map(np.asarray, chosen)])
    probabilities += [found.best.inclusion()[:100]]
real, noise = np.mean(counts, axis=0).T
with page.figure(
    "named", f"Of 10 real terms in 100, study names {real[2]:.1f}, with {noise[2]:.2f} noise terms", 2.6
) as axes:
    ways = ["kept by LassoCV", "90% interval excludes zero", "named by study"]
    axes.barh(ways, real, color=BLUE, label="real")
    axes.bar_label(
        axes.barh(ways, noise, left=real, color=ORANGE, label="noise"),
        [f"{each:.2f} noise" for each in noise],
        padding=4,
    )
    axes.set(xlabel="terms a run, from 500 rows", xlim=(0, 1.25 * (real + noise).max()))
    axes.invert_yaxis()
    axes.legend(loc="lower right")
page.claim(
    noise[2] <= 0.5 and real[2] >= 9.5,
    f"With 10 real terms of 100, a run names {real[2]:.2f} of them and {noise[2]:.2f} noise terms.",
)
sure = np.array(probabilities) > 0.9
page.claim(
    sure[:, :10].sum() >= 0.9 * sure.sum(),
    f"Of the {sure.sum()} terms given a probability over 0.9, {sure[:, :10].sum()} are real.",
)

wide = []
for rng in runs(6):
    x, y, new_x, new_y = table(rng, 80, w := sparse(1000, 6, 1.0))
    best = studied(x, y).best
    ends, theirs = best.summary()[:6], np.sqrt(np.mean((lasso(x, y).predict(new_x) - new_y) ** 2))
    wide.append([np.mean((ends["lower"] <= w[:6]) & (w[:6] <= ends["upper"])), scored(best, new_x, new_y)[0], theirs])
covered, ours, theirs = np.mean(wide, axis=0)
# Of 36 intervals that each cover with probability 0.9, under 29 do so once in 40 times; and of 6, under 4 once in 60.
page.claim(
    covered >= (0.65 if page.quick else 0.8) and ours <= 0.85 * theirs,
    f"With 6 real terms of 1,000 and 80 rows, their intervals cover {covered:.0%}, and the error is "
    f"{ours:.2f} against LassoCV's {theirs:.2f}.",
)

for rows, size in ((300, 40), (50, 100)):
    dense = []
    for rng in runs(12):
        x, y, *new = table(rng, rows, rng.normal(0, 2 / np.sqrt(size), size))
        dense.append([*scored(studied(x, y).best, *new), scored(short_fit(x, y, "ridge", draws=2000), *new)[0]])
    ours, covered, ridge = np.mean(dense, axis=0)
    slack = 0.08 if page.quick else 0.05  # one run's error and coverage vary more than the mean of twelve
    # With more terms than rows the additive prior expects few to matter. Where all do, Ridge wins.
    page.claim(
        ours <= (1 + slack if rows > size else 1.2) * ridge and abs(covered - 0.9) <= slack,
        f"When all {size} terms matter in {rows} rows, the error is {ours / ridge:.3f} times Ridge's, and "
        f"intervals cover {covered:.0%}.{' So Ridge wins.' if ours > 1.02 * ridge else ''}",
    )


noises: dict[str, Draw] = {
    "normal": lambda rng, eta: normal(rng, 10 + eta),
    "log-normal": lambda rng, eta: np.exp(3 + eta + 0.5 * rng.normal(size=len(eta))),
    "student-t": lambda rng, eta: eta + rng.standard_t(3, len(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(2 + eta)),
    "negative-binomial": lambda rng, eta: rng.poisson(np.exp(2.5 + eta) * rng.gamma(3, 1 / 3, len(eta))),
}
for name, draw in list(noises.items())[: page.size(5, 2)]:
    results = []
    for rng in runs(40 if name == "normal" else 10):
        x, y, *new = table(rng, 300, sparse(8, 3, 0.4), draw)
        best = studied(x, y).best
        results.append([best.likelihood == name, scored(best, *new)[1]])
    right, covered = np.mean(results, axis=0)
    page.claim(
        right >= (0.95 if name == "normal" else 0.9) and 0.85 <= covered <= 0.95,
        f"With {name} noise, that likelihood is chosen in {right:.0%} of {len(results)} runs, and intervals "
        f"cover {covered:.0%}.",
    )
page.finish()
